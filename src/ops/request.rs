//! What can be asked for. The command line, the console's prompt and the offers in findings share this one grammar.

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::model::resources::quantity;
use crate::model::text::clean;
use crate::model::{GUARDS, Overrides};

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Request {
    /// Scale, maintain, save, restore and recover etcd
    Etcd(With<EtcdAction>),
    /// Label, cordon and uncordon nodes
    Node(With<NodeAction>),
    /// Rewrite a BGPPeer's selectors
    Bgp(With<BgpAction>),
    /// Bypass a dead admission webhook, and put it back
    Webhook(With<WebhookAction>),
    /// Pause and resume the cluster autoscaler
    Autoscaler(With<AutoscalerAction>),
    /// Carry on with a run that did not finish
    Resume(OfRun),
    /// Reverse a run, or roll back one that did not finish
    Undo(OfRun),
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct With<T: Subcommand> {
    #[command(subcommand)]
    pub action: T,
    #[command(flatten)]
    how: How,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct OfRun {
    /// The run's ID, or the end of it [default: this cluster's latest that allows it]
    pub run: Option<String>,
    #[command(flatten)]
    pub fenced: Fenced,
    #[command(flatten)]
    how: How,
}

#[derive(Clone, Debug, PartialEq, Args)]
#[command(next_help_heading = "Options of every action")]
pub struct How {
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
    /// How long one step may wait for its effect
    #[arg(long, global = true, value_name = "SECONDS", default_value = "10m", value_parser = seconds)]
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
    /// Let them back on
    Uncordon(Nodes),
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
    /// Let writes past after 1 s without an answer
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
pub enum EtcdAction {
    /// Change the members' CPU and memory, or with KubeDB their number
    Scale {
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        size: Size,
    },
    /// Restart the members one at a time, the leader last
    Restart {
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Hand leadership to another member
    MoveLeader {
        #[command(flatten)]
        cluster: Cluster,
        /// [default: the follower that is furthest along]
        #[arg(long, value_name = "NAME")]
        to: Option<String>,
    },
    /// Defragment the members one at a time, the leader last
    #[command(alias = "defragment")]
    Defrag {
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Drop the history of keys
    Compact {
        #[command(flatten)]
        cluster: Cluster,
        /// Drop what is older than this [default: the current one]
        #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
        revision: Option<i64>,
    },
    /// Get out of NOSPACE: compact, defragment, disarm, test a write
    Reclaim {
        #[command(flatten)]
        cluster: Cluster,
        /// Take no member down; enough where they are below their quota already
        #[arg(long)]
        skip_defrag: bool,
    },
    /// Save a verified snapshot and its side file; it asks for no confirmation
    Save {
        /// A new file, or a folder
        file: std::path::PathBuf,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Back up a KubeDB Etcd to its KubeStash repository
    Backup {
        #[arg(value_name = "NAMESPACE/NAME")]
        kubedb: String,
    },
    /// Restore the control plane's etcd from a snapshot, on the nodes in --ssh
    Restore(Restore),
    /// Get quorum back without a snapshot: start the stopped members, or rebuild from a survivor
    Recover {
        /// A KubeDB Etcd [default: the control plane's etcd]
        #[arg(value_name = "NAMESPACE/NAME", conflicts_with_all = ["rebuild", "from", "fenced"])]
        kubedb: Option<String>,
        /// Rebuild although a stopped member's host answers
        #[arg(long)]
        rebuild: bool,
        /// Rebuild from the data on this host, even if its member does not answer
        #[arg(long, value_name = "HOST")]
        from: Option<String>,
        #[command(flatten)]
        fenced: Fenced,
    },
    /// Take a dead member out of the cluster
    RemoveMember {
        /// Its name, or its ID in hex
        member: String,
        #[command(flatten)]
        cluster: Cluster,
    },
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Restore {
    #[arg(required_unless_present = "kubedb")]
    pub file: Option<std::path::PathBuf>,
    /// Restore on this host alone, and let the other members join as learners
    #[arg(long, value_name = "HOST")]
    pub onto: Option<String>,
    /// Start the API servers and controllers from the manifests that were saved with the snapshot
    #[arg(long)]
    pub saved_manifests: bool,
    /// Also bypass this admission webhook before the controllers start; may be repeated
    #[arg(long, value_name = "WEBHOOK")]
    pub bypass: Vec<String>,
    /// Do not bypass again the webhooks that are bypassed now
    #[arg(long)]
    pub no_bypass: bool,
    #[command(flatten)]
    pub fenced: Fenced,
    #[command(flatten)]
    pub from_backup: FromBackup,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct FromBackup {
    /// Restore this KubeDB Etcd from its backups, instead of the control plane's from a file
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with_all = ["file", "onto", "saved_manifests", "bypass", "no_bypass", "fenced"])]
    pub kubedb: Option<String>,
    /// With --kubedb: the newest backup up to then, as in 2023-03-14T19:00:00Z [default: now]
    #[arg(long, value_name = "TIME", conflicts_with = "file")]
    pub at: Option<crate::model::Time>,
    /// With --kubedb: its KubeStash repository [default: NAME-full]
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    pub repository: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Fenced {
    /// For a restore or recovery: hosts or members that you have made sure stay off
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub fenced: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Args)]
pub struct Cluster {
    /// A KubeDB Etcd or a StatefulSet [default: the control plane's etcd]
    #[arg(value_name = "NAMESPACE/NAME")]
    pub name: Option<String>,
    /// For a StatefulSet: a Secret with ca.crt, tls.crt and tls.key [default: the --etcd-* certificates]
    #[arg(long, value_name = "NAME", requires = "name")]
    pub tls_secret: Option<String>,
    /// For a StatefulSet: a Secret with username and password
    #[arg(long, value_name = "NAME", requires = "name")]
    pub auth_secret: Option<String>,
    /// For KubeDB: call etcd itself instead of asking the operator
    #[arg(long, requires = "name")]
    pub direct: bool,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Size {
    /// As in cpu=1,memory=2Gi; what is not named stays
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = amount)]
    pub requests: Vec<(String, String)>,
    /// Likewise
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = amount)]
    pub limits: Vec<(String, String)>,
    /// Replace each pod, or resize it while it runs
    #[arg(long, default_value = "restart", ignore_case = true)]
    pub mode: Mode,
    /// With KubeDB: the number of members
    #[arg(long, value_name = "N", conflicts_with_all = ["requests", "limits", "mode"], value_parser = clap::value_parser!(u32).range(1..=15))]
    pub replicas: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Mode {
    Restart,
    #[value(alias = "inplace")]
    InPlace,
}

pub fn seconds(text: &str) -> Result<u64, &'static str> {
    let (number, unit) = text.strip_suffix('m').map_or((text.trim_end_matches('s'), 1), |minutes| (minutes, 60));
    let seconds = number.parse::<u64>().ok().and_then(|number| number.checked_mul(unit));
    seconds.filter(|seconds| (1..=3_600).contains(seconds)).ok_or("write it as 30, 30s or 2m, up to an hour")
}

fn amount(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as cpu=500m or memory=2Gi")?;
    let (name, value) = (name.trim(), value.trim());
    // `memory=512m` is half a byte, and `cpu=2Gi` two billion cores. Kubernetes takes both.
    match (name, quantity(value).ok_or("the amount is not a quantity such as 500m, 2 or 2Gi")?) {
        ("cpu", 1..=1_024_000) | ("memory", 16_777_216_000..) => Ok((name.into(), value.into())),
        ("cpu", _) => Err("that is not between 1m and 1024 cores"),
        ("memory", _) => Err("that is under 16Mi; megabytes are written Mi or M"),
        _ => Err("only cpu and memory can be scaled"),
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
                return "it needs more words; the list of actions shows them".into();
            }
            let text = error.to_string();
            let lines = text.lines().take_while(|line| !line.is_empty()).map(str::trim);
            clean(lines.collect::<Vec<_>>().join(" ").trim_start_matches("error: "))
        })
    }

    pub fn how(&self) -> &How {
        match self {
            Self::Etcd(With { how, .. })
            | Self::Node(With { how, .. })
            | Self::Bgp(With { how, .. })
            | Self::Webhook(With { how, .. })
            | Self::Autoscaler(With { how, .. })
            | Self::Resume(OfRun { how, .. })
            | Self::Undo(OfRun { how, .. }) => how,
        }
    }
}

impl How {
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

impl EtcdAction {
    pub fn cluster(&self) -> Option<&Cluster> {
        match self {
            Self::Scale { cluster, .. }
            | Self::Restart { cluster }
            | Self::MoveLeader { cluster, .. }
            | Self::Defrag { cluster }
            | Self::Compact { cluster, .. }
            | Self::Save { cluster, .. }
            | Self::Reclaim { cluster, .. }
            | Self::RemoveMember { cluster, .. } => Some(cluster),
            Self::Backup { .. } | Self::Restore(_) | Self::Recover { .. } => None,
        }
    }
}
