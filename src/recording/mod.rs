//! The flight recorder: Events to and from a file. docs/reference/formats.md describes the format.

mod bastion;
mod capped_file;
mod cursor;
mod fields;
pub mod frame;
pub mod notes;
mod recorder;
mod reel;
pub mod shelf;
pub mod source;
#[cfg(test)]
mod tests;
mod wire;

pub use bastion::Bastion;
pub use capped_file::CappedFile;
pub use cursor::Cursor;
pub use frame::{Marks, Planned};
pub use recorder::{Outlet, Recorder, RecorderState, Stdout, Turn};
pub use reel::Reel;
pub use wire::as_recorded;
