//! What the cluster remembers of its past.
//!
//! etcd keeps every revision until its next compaction, and the API server serves them to a list that asks for one.
//! The API server's watch cache keeps each kind's last events, for a quiet kind much longer. Objects record who wrote
//! which field, and workloads keep their earlier pod templates.

pub mod audit;
pub mod changes;
pub mod deleted;
pub mod edits;
mod extras;
pub mod kinds;
mod leads;
mod lives;
pub mod past;
pub mod revisions;
pub mod settings;

/// Requests in flight.
const MAX_CONCURRENT: usize = 10;
