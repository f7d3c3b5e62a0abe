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
    not(feature = "tui"),
    allow(dead_code, unused_imports, reason = "the whole build finds what is really unused")
)]

mod analysis;
mod backend;
mod cli;
mod config;
mod engine;
#[cfg(test)]
mod fixtures;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod gate;
mod library;
mod model;
mod ops;
mod recording;
#[cfg(test)]
mod released_formats;
mod sources;
#[cfg(feature = "tui")]
mod ui;
mod walkthrough;

pub use analysis::quorum::Quorum;
pub use analysis::selector::{Selector, SelectorError};
pub use cli::run;
pub use library::{Bgp, BgpNode, Cluster, Ending, Error, Etcd, Finding, Guard, Member, Plan, Report, Unchecked};
pub use model::{Outcome, Severity};
pub use sources::Verdict;
