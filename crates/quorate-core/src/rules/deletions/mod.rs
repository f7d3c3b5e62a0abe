//! Deletions that take much with them.

use super::prelude::*;

area! { "Deletions":
    namespaces_deleted,
    crds_deleted,
}

/// After this, a deletion that is complete is only a note, and after four times as long it is forgotten.
const URGENT_SECONDS: f64 = 900.0;
const MAX_OFFERS: usize = 8;

fn way_back(subject: &str) -> String {
    format!(
        "within 5 minutes, while etcd has its history: quorate undelete {}. Later, add --snapshot FILE",
        shell_word(subject)
    )
}
