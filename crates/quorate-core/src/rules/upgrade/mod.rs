//! What an upgrade breaks apart from labels and taints. `assets/upgrades.toml` has the facts.

use super::prelude::*;
use crate::analysis::upgrade::data;
use crate::analysis::what_if::Upgrade;

area! {
    "Upgrades":
    api_removed,
    api_removed_in_use,
    version_skew,
    runtime_unsupported,
    upgrade_notes,
    etcd_version_floor,
    network_objects_unowned,
    label_deprecated,
}
