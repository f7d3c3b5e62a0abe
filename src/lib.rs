//! quorate is a terminal incident console for Kubernetes control planes.
//!
//! The library's surface is small on purpose: [`Selector`] parses and evaluates label selectors, and [`run`] is the
//! whole command line.
#![warn(missing_docs)]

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
mod model;
mod ops;
mod recording;
#[cfg(feature = "tui")]
mod ui;
mod walkthrough;

pub use analysis::selector::{Selector, SelectorError};
pub use cli::run;
