//! What a proposed change to the nodes would do. For one selector, only the first rule that finds something is heard.

use super::prelude::*;
use super::routes::outage::came_through;
use super::routes::{routes_in_doubt, routes_missing};
use crate::analysis::selector_uses::SelectorUse;
use crate::analysis::what_if::{Shift, WhatIf};

area! {
    "What-if":
    peering_at_risk,
    daemon_pods_deleted,
    daemon_pods_stranded,
    pods_evicted,
    workload_unschedulable,
    volume_unreachable,
    announcement_lost,
    pool_without_nodes,
    host_policy_changes,
    sessions_lost,
    selector_shrinks,
    selector_starts_matching,
    service_loses_pods,
    control_plane_untainted,
    label_mentioned,
}

/// The step takes the label `rack` from these nodes. Both workers have it.
#[cfg(test)]
fn unlabel(test: &mut Scenarios, nodes: &str) {
    test.propose(&format!("kubernetes.io/hostname in ({nodes})"), NodeEdit::RemoveLabel("rack".into()));
}

#[cfg(test)]
fn taint(test: &mut Scenarios, nodes: &str, effect: &str) {
    let taint = Taint { key: "repair".into(), value: String::new(), effect: effect.into() };
    test.propose(&format!("kubernetes.io/hostname in ({nodes})"), NodeEdit::SetTaint(taint));
}

#[cfg(test)]
fn on_racks(kind: &'static str, effect: Effect) -> impl FnOnce(&mut World) {
    move |world| world.add_workload(kind, effect, "rack")
}
