//! What quorate knows about a cluster, and what follows from it. Nothing here does I/O or reads a clock.

pub mod analysis;
#[cfg(any(test, feature = "fixtures"))]
pub mod fixtures;
pub mod model;
pub mod rules;
pub mod sources;
