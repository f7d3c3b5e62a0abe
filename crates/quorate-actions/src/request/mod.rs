//! What can be asked for. The command line, the console's prompt and the offers in findings share this one grammar.

mod etcd;
mod ways_back;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};

pub use etcd::*;
pub use ways_back::*;

use crate::traffic::{RampSettings, RouteSettings};
use quorate_core::model::program::{CONTROL_PLANE, KUBELET, RUNTIMES};
use quorate_core::model::text::clean;
use quorate_core::model::{GUARDS, Overrides, parse_percent, parse_seconds};

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Request {
    /// Plan and run the whole fix of a finding
    Fix(FixArgs),
    /// Give a workload its previous revision, or any other object its value before the last edit
    Rollback(RollbackArgs),
    /// Create a deleted object again; a Namespace or a CRD with what it held
    Undelete(UndeleteArgs),
    /// Confine one client of the API server to a small priority level
    Throttle(ClientArgs),
    /// Let a throttled client go, whoever throttled it
    Unthrottle(ClientArgs),
    /// Suspend and resume an admission policy
    Policy(WithOptions<PolicyAction>),
    /// Remove a dead aggregated API
    Apiservice(WithOptions<ApiServiceAction>),
    /// Approve the certificate requests of kubelets
    Csr(WithOptions<CsrAction>),
    /// Restart a control-plane component, the kubelet or the runtime on one node
    Restart(RestartArgs),
    /// List the certificates by expiry, or renew them
    Certs(WithOptions<CertsAction>),
    /// Scale, maintain, save, restore and recover etcd
    Etcd(WithOptions<EtcdAction>),
    /// Label, cordon, uncordon and untaint nodes
    Node(WithOptions<NodeAction>),
    /// Rewrite a BGPPeer's selectors
    Bgp(WithOptions<BgpAction>),
    /// Bypass a dead admission webhook, and put it back
    Webhook(WithOptions<WebhookAction>),
    /// Pause and resume the cluster autoscaler
    Autoscaler(WithOptions<AutoscalerAction>),
    /// Explain a Service's load balancer, and change its targets
    Lb(WithOptions<LbAction>),
    /// Set the share of traffic that a route's live side gets, or ramp it up
    Traffic(WithOptions<TrafficAction>),
    /// Continue a run that did not finish
    Resume(RunArgs),
    /// Reverse a run, or roll back one that did not finish
    Undo(RunArgs),
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct WithOptions<T: Subcommand> {
    #[command(subcommand)]
    pub action: T,
    #[command(flatten)]
    how: ActionOptions,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct FixArgs {
    /// Its code or its ID, as `quorate check` prints them [default: the worst]
    pub finding: Option<String>,
    #[command(flatten)]
    how: ActionOptions,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct RunArgs {
    /// The run's ID, or the end of it [default: this cluster's latest that allows it]
    pub run: Option<String>,
    #[command(flatten)]
    pub fenced: Fenced,
    #[command(flatten)]
    how: ActionOptions,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct RestartArgs {
    #[arg(value_parser = PossibleValuesParser::new(CONTROL_PLANE.into_iter().chain([KUBELET]).chain(RUNTIMES)))]
    pub program: String,
    /// One of --ssh
    pub host: String,
    #[command(flatten)]
    how: ActionOptions,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum CertsAction {
    /// Renew them with kubeadm, and restart what has to read them again
    Renew {
        /// [default: all in --ssh]
        #[arg(value_name = "HOST")]
        hosts: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Args)]
#[command(next_help_heading = "Options of every action")]
pub struct ActionOptions {
    /// Print the plan and its guards, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// Confirm without being asked; --dry-run prints the TARGET
    #[arg(long, global = true, value_name = "TARGET")]
    pub confirm: Option<String>,
    /// Pass this guard although it blocks; may be repeated
    #[arg(long = "override", global = true, value_name = "GUARD", value_delimiter = ',', value_parser = GUARDS, hide_possible_values = true)]
    pub overrides: Vec<String>,
    /// Why, for the journal
    #[arg(long, global = true, value_name = "TEXT")]
    pub reason: Option<String>,
    /// If a dead admission webhook blocks it, bypass that first and restore it afterwards
    #[arg(long, global = true)]
    pub bypass_dead_webhooks: bool,
    /// How long one step may wait for its effect
    #[arg(long, global = true, value_name = "SECONDS", default_value = "10m", value_parser = parse_seconds)]
    pub step_timeout: u64,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum NodeAction {
    /// Set or remove labels
    #[command(override_usage = "quorate node label [OPTIONS] <NODE>... <KEY=VALUE|KEY->...")]
    Label {
        /// Nodes, then KEY=VALUE to set a label and KEY- to remove one
        #[arg(required = true, value_name = "NODE|CHANGE")]
        words: Vec<String>,
        /// The nodes, as for kubectl -l
        #[arg(short = 'l', long)]
        selector: Option<String>,
    },
    /// Keep new pods off nodes
    Cordon(Nodes),
    /// Allow new pods on nodes again
    Uncordon(Nodes),
    /// Remove a taint from the nodes that have it, or only from those that are named
    Untaint {
        #[arg(value_name = "KEY[=VALUE][:EFFECT]")]
        taint: String,
        #[command(flatten)]
        nodes: Nodes,
    },
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Nodes {
    #[arg(value_name = "NODE")]
    pub names: Vec<String>,
    /// The nodes, as for kubectl -l
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum BgpAction {
    /// Give a BGPPeer other selectors, in Calico's syntax
    #[command(group(clap::ArgGroup::new("selectors").required(true).multiple(true)))]
    SetSelector {
        peer: String,
        /// The nodes that have this peering
        #[arg(long, value_name = "EXPR", group = "selectors")]
        node_selector: Option<String>,
        /// The nodes that they peer with
        #[arg(long, value_name = "EXPR", group = "selectors")]
        peer_selector: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum WebhookAction {
    /// Allow writes after 1 s without an answer
    Bypass {
        /// Webhooks, or whole configurations by name or as KIND/NAME
        #[arg(required = true, value_name = "CONFIGURATION")]
        names: Vec<String>,
        /// Only this webhook of theirs; may be repeated
        #[arg(long, value_name = "WEBHOOK")]
        only: Vec<String>,
    },
    /// Put back what a bypass changed, whoever made it
    Restore {
        /// [default: all that are bypassed]
        #[arg(value_name = "CONFIGURATION")]
        names: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum AutoscalerAction {
    /// Scale it to zero
    Pause(Autoscaler),
    /// Give it its replicas back, whoever paused it
    Resume(Autoscaler),
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Autoscaler {
    /// Its Deployment [default: the one there is]
    #[arg(value_name = "NAMESPACE/NAME")]
    pub deployment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum LbAction {
    /// Take nodes out of every load balancer, by their label
    Exclude(Nodes),
    /// Put them back
    Include(Nodes),
    /// Sync a target group with the nodes, while the controller is down
    Sync {
        /// Its name or ID [default: the one there is]
        group: Option<String>,
        /// Remove no target
        #[arg(long)]
        add_only: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum TrafficAction {
    /// Give the live side this share at once; nothing blocks a step down
    Set {
        name: String,
        #[arg(value_parser = parse_percent)]
        percent: f64,
        #[command(flatten)]
        route: Box<RouteSettings>,
    },
    /// Raise it step by step, each behind gates
    Ramp {
        name: String,
        #[command(flatten)]
        route: Box<RouteSettings>,
        #[command(flatten)]
        ramp: Box<RampSettings>,
    },
}

impl TrafficAction {
    pub fn route(&self) -> (&str, &RouteSettings) {
        let (Self::Set { name, route, .. } | Self::Ramp { name, route, .. }) = self;
        (name, route)
    }
}

#[derive(Parser)]
#[command(name = "do", no_binary_name = true, disable_help_flag = true, disable_help_subcommand = true)]
struct Line {
    #[command(subcommand)]
    request: Request,
}

impl Request {
    /// The error is one line.
    pub fn parse(words: &[String]) -> Result<Self, String> {
        Line::try_parse_from(words).map(|line| line.request).map_err(|error| {
            if error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
                return "it needs more arguments; the list of actions shows them".into();
            }
            let text = error.to_string();
            let lines = text.lines().take_while(|line| !line.is_empty()).map(str::trim);
            clean(lines.collect::<Vec<_>>().join(" ").trim_start_matches("error: "))
        })
    }

    /// The words of each action, with what it does.
    pub fn all() -> Vec<(String, String)> {
        let about = |command: &clap::Command| command.get_about().map(ToString::to_string).unwrap_or_default();
        let line = <Line as clap::CommandFactory>::command();
        let of_family = |family: &clap::Command| {
            let own =
                family.get_subcommands().map(|it| (format!("{} {}", family.get_name(), it.get_name()), about(it)));
            own.chain((!family.has_subcommands()).then(|| (family.get_name().into(), about(family))))
                .collect::<Vec<_>>()
        };
        line.get_subcommands().flat_map(of_family).collect()
    }

    pub fn how(&self) -> &ActionOptions {
        match self {
            Self::Etcd(WithOptions { how, .. })
            | Self::Node(WithOptions { how, .. })
            | Self::Bgp(WithOptions { how, .. })
            | Self::Webhook(WithOptions { how, .. })
            | Self::Autoscaler(WithOptions { how, .. })
            | Self::Lb(WithOptions { how, .. })
            | Self::Traffic(WithOptions { how, .. })
            | Self::Policy(WithOptions { how, .. })
            | Self::Apiservice(WithOptions { how, .. })
            | Self::Csr(WithOptions { how, .. })
            | Self::Certs(WithOptions { how, .. })
            | Self::Fix(FixArgs { how, .. })
            | Self::Restart(RestartArgs { how, .. })
            | Self::Rollback(RollbackArgs { how, .. })
            | Self::Undelete(UndeleteArgs { how, .. })
            | Self::Throttle(ClientArgs { how, .. })
            | Self::Unthrottle(ClientArgs { how, .. })
            | Self::Resume(RunArgs { how, .. })
            | Self::Undo(RunArgs { how, .. }) => how,
        }
    }
}

impl ActionOptions {
    pub fn overrides(&self) -> Result<Overrides, &'static str> {
        match (self.reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty()), self.overrides.is_empty()) {
            (None, true) => Ok(Overrides::new()),
            (None, false) => Err("an override needs a reason"),
            (Some(_), true) => Err("a reason is given, but no guard to override"),
            (Some(reason), false) => {
                Ok(self.overrides.iter().map(|guard| (guard.clone(), reason.to_owned())).collect())
            }
        }
    }
}
