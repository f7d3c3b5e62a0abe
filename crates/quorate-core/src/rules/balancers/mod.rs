//! From each Service to its balancer, targets, VMs and Nodes, against what the cloud controller should have built.

pub mod chain;
mod targets;

use super::prelude::*;
use crate::analysis::balancers::LinkState::{Broken, Fine, Suspect, Unread};
use crate::analysis::balancers::{Comparison, ControllerFault, Eligible, LbState, Link};
use chain::Chain;

area! {
    "Load balancers":
    controller_unschedulable,
    controller_leaderless,
    node_uninitialized,
    node_provider_id,
    vm_gone,
    vm_stopped,
    node_zone,
    lb_target_limit,
    lb_target_missing,
    lb_target_stale,
    lb_target_foreign,
    lb_target_claimed,
    lb_no_nodes,
    lb_missing,
    lb_stopped,
    lb_sync_failed,
    lb_listener,
    lb_no_targets,
    lb_zone_disabled,
    lb_security_group,
    lb_target_port,
    lb_no_endpoints,
    lb_unhealthy,
    lb_orphan,
    vpc_route_stale,
}

/// For a symptom that any finding of its possible causes explains.
fn always(_: &Context, _: &Finding, _: &Finding) -> bool {
    true
}

fn about_controller(cx: &Context, code: Code, fault: &ControllerFault) -> Option<Finding> {
    let subject = &cx.balancers.as_ref()?.exposure.controller.as_ref()?.subject;
    let [kind, namespace, name] = subject.splitn(3, '/').collect::<Vec<_>>()[..] else { return None };
    let effect = "Traffic goes on, but balancers, targets and routes stay as they are, and new nodes stay tainted.";
    let fix = format!("kubectl -n {} describe {} {}", shell_word(namespace), kind.to_lowercase(), shell_word(name));
    Some(Finding::new(code, Warning, subject, fault.to_string()).evidence([effect.into()]).fix(fix))
}

/// One finding for all nodes that share a fault, and the first of them. `fault` says what is wrong with a node.
fn about_nodes<'a>(
    lb: &LbState<'a>,
    code: Code,
    what: &str,
    fault: impl Fn(&Node) -> Option<String>,
) -> Option<(Finding, &'a Node)> {
    let (nodes, facts): (Vec<_>, Vec<_>) =
        lb.fleet.nodes.values().filter_map(|node| Some((&**node, fault(node)?))).unzip();
    let (first, all) = (*nodes.first()?, nodes.iter().map(|node| &node.name).collect::<Vec<_>>());
    let finding = Finding::new(code, Warning, format!("Node/{}", first.name), format!("{what}: {}", names(&all, 3)))
        .also_about("Node", &all[1..])
        .evidence(all.iter().zip(facts).take(20).map(|(name, fact)| format!("{name} {fact}.")));
    Some((finding, first))
}

/// The changes to nodes that the controller has had no time yet to follow.
fn recent_edits<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a Edit<Node>> {
    let recent = cx.world.changes.iter().rev().take_while(|change| seconds_between(change.at, cx.now) < 60.0);
    recent.filter_map(|change| if let Changed::Node(edit) = &change.what { Some(edit) } else { None })
}
