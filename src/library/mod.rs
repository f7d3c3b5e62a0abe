//! What other tools use. These types are copies of ours, so that ours stay free to change.

mod answers;
mod cluster;
mod plan;

pub use answers::{Bgp, BgpNode, Etcd, Finding, Member, Report, Unchecked};
pub use cluster::Cluster;
pub use plan::{Ending, Guard, Plan};

use quorate_core::model::Failure;

/// Why there is no answer, and what to do about it. Nothing was changed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}. {next_step}")]
#[non_exhaustive]
pub struct Error {
    /// The cause.
    pub detail: String,
    /// It names options as on the command line.
    pub next_step: String,
}

impl Error {
    fn of(Failure { detail, next_step, .. }: Failure) -> Self {
        Self { detail, next_step }
    }
}
