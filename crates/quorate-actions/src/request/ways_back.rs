//! The arguments of the actions that take a change back, or lift its effect.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::ActionOptions;

#[derive(Clone, Debug, PartialEq, Args)]
pub struct RollbackArgs {
    #[arg(value_name = "KIND/[NAMESPACE/]NAME")]
    pub object: String,
    /// Its namespace, if that is not part of its name
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Take back this one edit, as `quorate changes` names it, and keep the later ones
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["to_revision", "last_edit", "snapshot"], value_parser = clap::value_parser!(i64).range(2..))]
    pub edit: Option<i64>,
    /// For a workload: this revision [default: the previous one]
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["last_edit", "snapshot"])]
    pub to_revision: Option<u64>,
    /// For a workload: take back its last edit, such as of its replicas
    #[arg(long, conflicts_with = "snapshot")]
    pub last_edit: bool,
    /// Take its earlier value from this etcd snapshot
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    #[command(flatten)]
    pub(super) how: ActionOptions,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct UndeleteArgs {
    #[arg(value_name = "KIND/[NAMESPACE/]NAME")]
    pub object: String,
    /// Its namespace, if that is not part of its name
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Take it from this etcd snapshot [default: etcd's history of the last 5 to 10 minutes]
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// Leave these out of a Namespace's or a CRD's objects; may be repeated
    #[arg(long, value_name = "KIND[/NAME]")]
    pub exclude: Vec<String>,
    #[command(flatten)]
    pub(super) how: ActionOptions,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct ClientArgs {
    /// As the API server knows it, such as system:serviceaccount:NAMESPACE:NAME
    pub user: String,
    #[command(flatten)]
    pub(super) how: ActionOptions,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum PolicyAction {
    /// Make it warn instead of deny
    Suspend {
        /// ValidatingAdmissionPolicies, or single bindings
        #[arg(required = true, value_name = "POLICY")]
        names: Vec<String>,
    },
    /// Make it deny again, whoever suspended it
    Resume {
        /// [default: all that are suspended]
        #[arg(value_name = "POLICY")]
        names: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum ApiServiceAction {
    /// Delete one that is unavailable, and keep a copy
    Remove { name: String },
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum CsrAction {
    /// Approve those that existing nodes have made for themselves
    Approve {
        /// [default: all that are pending]
        #[arg(value_name = "CSR")]
        names: Vec<String>,
    },
}
