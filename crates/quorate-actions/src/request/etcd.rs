//! The arguments of the actions on etcd.

use clap::{Args, Subcommand, ValueEnum};
use quorate_core::model::resources::quantity;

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
    pub at: Option<quorate_core::model::Time>,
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
