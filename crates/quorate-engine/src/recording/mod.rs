//! The flight recorder: Events to and from a file. docs/reference/formats.md describes the format.

mod bastion;
mod buffer;
mod capped_file;
mod cursor;
mod fields;
pub mod folder;
pub mod frame;
pub mod notes;
mod recorder;
pub mod source;
#[cfg(test)]
mod tests;
mod wire;

pub use bastion::Bastion;
pub use buffer::RecordingBuffer;
pub use capped_file::CappedFile;
pub use cursor::Cursor;
pub use frame::{Marks, Planned};
pub use recorder::{Destination, Recorder, RecorderState, Stdout, Turn};
pub use wire::as_recorded;
