//! What an upgrade breaks apart from labels and taints. `assets/upgrades.toml` and `components.toml` have the facts.

use super::prelude::*;
use crate::analysis::upgrade::data;
use crate::analysis::what_if::Upgrade;

area! {
    "Upgrades":
    setting_removed,
    config_api_removed,
    kubelet_label_refused,
    api_removed,
    api_removed_in_use,
    version_skew,
    runtime_unsupported,
    volume_plugin_removed,
    dns_plugin_removed,
    budget_blocks_drain,
    upgrade_plan_empty,
    upgrade_notes,
    etcd_version_floor,
    network_objects_unowned,
    label_deprecated,
}

/// They judge files by the version that those show. An upgrade check knows the version better, and asks them again.
pub const BY_VERSION: [Code; 5] = [
    setting_removed::CODE,
    config_api_removed::CODE,
    api_removed::CODE,
    version_skew::CODE,
    volume_plugin_removed::CODE,
];

/// kubeadm's stored configuration, from which it writes the static pods.
fn is_kubeadm_config(object: &Object) -> bool {
    object.id.kind == "ConfigMap" && object.id.name == "kubeadm-config"
}
