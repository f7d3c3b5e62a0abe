//! quorate is a terminal incident console for Kubernetes control planes. This library gives other tools its checks and
//! its guarded actions. With `default-features = false` it has no console, and depends on no terminal crate.
//!
//! ```no_run
//! use quorate::{Cluster, Verdict};
//!
//! let report = Cluster::new().context("prod").check_upgrade("1.24")?;
//! for finding in &report.findings {
//!     println!("{}: {}", finding.code, finding.summary);
//! }
//! assert_eq!(report.verdict, Verdict::Fine);
//! # Ok::<(), quorate::Error>(())
//! ```
//!
//! - [`Cluster`] says where to look. It checks, reads etcd and BGP, and makes a [`Plan`].
//! - [`Plan::run`] is the only way to write. It passes the guards, lock and journal that the command line passes.
//! - [`Selector`] parses and evaluates label selectors.
//! - [`run`] is the whole command line.
//!
//! Every call blocks, on threads and an async runtime of its own. From async code, use `spawn_blocking`.
#![warn(missing_docs)]
#![cfg_attr(
    not(all(feature = "tui", feature = "mcp")),
    allow(dead_code, unused_imports, reason = "the whole build finds what is really unused")
)]

mod cli;
mod config;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod library;
#[cfg(test)]
mod released_formats;
mod setup;
#[cfg(feature = "tui")]
mod ui;

pub use cli::run;
pub use library::{Bgp, BgpNode, Cluster, Ending, Error, Etcd, Finding, Guard, Member, Plan, Report, Unchecked};
pub use quorate_core::analysis::quorum::Quorum;
pub use quorate_core::analysis::selector::{Selector, SelectorError};
pub use quorate_core::model::{Outcome, Severity};
pub use setup::Verdict;
