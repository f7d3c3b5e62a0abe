//! Stands in for the kubelets beside real controllers: it renews Leases, reports the nodes, and runs any pod.

mod kubelets;
mod machine;
mod pods;
mod restarting;
mod running_pod;
mod sandbox;
mod status;

pub use kubelets::Kubelets;
pub use machine::Health;
pub use restarting::{Program, Restarting};
