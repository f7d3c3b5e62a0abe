//! Plain data. Nothing here does I/O or reads a clock.

mod apply;
mod bird;
mod difference;
mod etcd;
mod event;
mod finding;
mod host;
mod inventory;
mod kubedb;
mod log;
mod moments;
mod objects;
mod plan;
mod proposal;
mod reading;
mod rebuild;
mod recipe;
pub mod resources;
mod run;
mod snapshot;
pub mod text;
mod vitals;
mod watched;
mod world;

pub use bird::*;
pub use difference::*;
pub use etcd::*;
pub use event::*;
pub use finding::*;
pub use host::*;
pub use inventory::*;
pub use kubedb::*;
pub use log::*;
pub use moments::Moment;
pub use objects::*;
pub use plan::*;
pub use proposal::*;
pub use reading::*;
pub use rebuild::*;
pub use recipe::*;
pub use run::*;
pub use snapshot::*;
pub use vitals::*;
pub use watched::*;
pub use world::*;

pub type Time = jiff::Timestamp;

/// Seconds from `earlier` to `later`, negative when the clocks disagree.
pub fn seconds_between(earlier: Time, later: Time) -> f64 {
    later.duration_since(earlier).as_secs_f64()
}
