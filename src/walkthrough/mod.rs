//! Walkthroughs: steps that are loaded from TOML, and advanced by what the cluster shows. docs/reference/walkthroughs.md has the format.

mod condition;
mod definition;
mod disruption;
pub mod evidence;
mod hand_edits;
mod judge;
pub mod markdown;
mod progress;
mod scene;
mod steps;
mod template;
#[cfg(test)]
mod tests;
mod walk;

pub use definition::Task;
pub use definition::{Definition, listing};
pub use progress::Keeper;
pub use scene::Scene;
pub use steps::{Inputs, parse_inputs};
pub use walk::{Order, Walk};
