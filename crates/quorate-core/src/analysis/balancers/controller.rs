//! Whether the cloud controller can work at all.

use super::Scene;
use crate::model::text::shell_word;
use crate::model::{CONTROL_PLANE, Finding, MASTER, Node, Offer, Severity};

pub fn finding(scene: &Scene) -> Option<Finding> {
    let (controller, nodes) = (scene.exposure.controller.as_ref()?, scene.fleet.nodes);
    let fits = |node: &Node| controller.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value));
    let (kind, rest) = controller.subject.split_once('/')?;
    let (namespace, name) = rest.split_once('/')?;
    let look = format!("kubectl -n {} describe {} {}", shell_word(namespace), kind.to_lowercase(), shell_word(name));
    let mut offer = None;
    let (code, what, fix) = match &controller.unschedulable {
        _ if !nodes.is_empty() && !nodes.values().any(|node| fits(node)) => {
            let selector: Vec<_> =
                controller.node_selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
            offer = controller.node_selector.get(MASTER).map(|value| {
                let words = ["node", "label", "-l", CONTROL_PLANE, &format!("{MASTER}={value}")].map(str::to_owned);
                Offer::new("Give the control-plane nodes the master label back", words)
            });
            let fix = "Give it a nodeSelector and tolerations that fit, or put the label back.".to_owned();
            ("controller-unschedulable", format!("cannot be scheduled: no node has {}", selector.join(",")), fix)
        }
        Some(why) if controller.running == 0 => {
            ("controller-unschedulable", format!("cannot be scheduled: {why}"), look)
        }
        // A current Lease outweighs a pod's status, which lags.
        _ if controller.has_leader == Some(true) => return None,
        _ if controller.running == 0 => ("controller-leaderless", "has no ready pod".into(), look),
        _ if controller.has_leader == Some(false) => (
            "controller-leaderless",
            "has no leader: its Lease is not renewed".into(),
            format!("Read its log, and: {look}"),
        ),
        _ => return None,
    };
    let finding = Finding::new(code, Severity::Warning, &controller.subject, format!("The cloud controller {what}"))
        .evidence([
            "Traffic goes on, but balancers, targets and routes stay as they are, and new nodes stay tainted.".into()
        ]);
    Some(finding.fix(fix).offer(offer))
}
