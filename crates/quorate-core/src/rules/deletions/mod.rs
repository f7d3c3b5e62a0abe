//! Deletions that take much with them.

use super::prelude::*;

area! { "Deletions":
    namespaces_deleted,
    crds_deleted,
}

/// After this, a deletion that is complete is only a note, and after four times as long it is forgotten.
const URGENT_SECONDS: f64 = 900.0;
const SNAPSHOT_FIRST: &str = "Save a snapshot of etcd now, before it compacts them away (quorate etcd save FILE)";
