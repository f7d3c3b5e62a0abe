//! What each release of Kubernetes changes, and which releases lie on a cluster's way.

mod data;
mod route;

pub use data::*;
pub use route::Route;
