//! What edits of node labels and BGPPeers do to pod routes and to other selectors.

use std::sync::Arc;

use quorate_backends::objects::unescaped;
use quorate_core::analysis::network::Network;
use quorate_core::analysis::planes::needed_routes_missing;
use quorate_core::analysis::routing::Routing;
use quorate_core::model::text::{count, number};
use quorate_core::model::{Guard, Node, ObjectEdit, Objects, Problem, Selects, Time, World};

use crate::Env;

const SELECTORS_SHOWN: usize = 8;

/// Each label that an edit of a Node sets or removes.
fn labels(edit: &ObjectEdit) -> impl Iterator<Item = (String, Option<&str>)> {
    edit.fields
        .iter()
        .filter(|_| edit.object.kind == "Node")
        .filter_map(|field| Some((unescaped(field.pointer.strip_prefix("/metadata/labels/")?), field.after.as_str())))
}

fn relabelled(mut nodes: Objects<Node>, edits: &[&ObjectEdit]) -> Objects<Node> {
    for (edit, (key, value)) in edits.iter().flat_map(|edit| labels(edit).map(move |label| (edit, label))) {
        if let Some(node) = Arc::make_mut(&mut nodes).get_mut(&edit.object.name).map(Arc::make_mut) {
            node.labels.set(&key, value);
        }
    }
    nodes
}

fn edited(routing: &Routing, edits: &[&ObjectEdit]) -> Routing {
    let mut after = Routing { nodes: relabelled(routing.nodes.clone(), edits), ..routing.clone() };
    for edit in edits.iter().filter(|edit| edit.object.kind == "BGPPeer") {
        let Some(peer) = Arc::make_mut(&mut after.peers).get_mut(&edit.object.name).map(Arc::make_mut) else {
            continue;
        };
        for field in &edit.fields {
            let selector =
                if field.pointer.ends_with("nodeSelector") { &mut peer.node_selector } else { &mut peer.peer_selector };
            *selector = field.after.as_str().filter(|text| !text.is_empty()).map(Into::into);
        }
    }
    after
}

/// `None` for edits that cannot touch routes.
pub fn guard(world: &World, network: &Network, edits: &[&ObjectEdit], now: Time) -> Option<Guard> {
    let keys: Vec<_> = edits.iter().flat_map(|edit| labels(edit)).map(|(key, _)| key).collect();
    let edits_peers = edits.iter().any(|edit| edit.object.kind == "BGPPeer");
    (edits_peers || !keys.is_empty()).then_some(())?;
    if world.bgp_peers.problem() == Some(Problem::NotInstalled) {
        let absence = quorate_core::sources::calico::absence(world).filter(|why| !why.problem.is_absence());
        let Some(why) = absence else { return Some(Guard::pass("routes", "Calico is not installed.")) };
        return Some(Guard::unread("routes", &why));
    }
    if let Some(why) = world.freshness(&world.bgp_peers, now).worse(world.freshness(&world.nodes, now)).failure() {
        return Some(Guard::unread("routes", &why));
    }
    let are_used = network.selectors.iter().any(|usage| usage.is_peering() && keys.iter().any(|key| usage.reads(key)));
    if !edits_peers && world.bgp_peers.value.is_some() && !are_used {
        return Some(Guard::pass("routes", "No BGPPeer selects by these labels."));
    }
    let Some(before) = network.routing.as_ref() else {
        return Some(Guard::unknown("routes", "Calico's configuration has not all been read."));
    };
    let after = edited(before, edits);
    let missing = |routing: &Routing| {
        let planes = routing.planes();
        planes.iter().all(|plane| plane.reach.is_some()).then(|| needed_routes_missing(&planes))
    };
    let told = |from: usize, to: usize| format!("Missing pod routes would go from {} to {}.", number(from), number(to));
    Some(match missing(before).zip(missing(&after)) {
        None => Guard::unknown("routes", "The nodes peer in too many different ways to work out their routes."),
        Some((from, to)) if to > from => Guard::fail("routes", told(from, to)),
        Some((from, to)) if to < from => Guard::pass("routes", told(from, to)),
        Some(_) if missing(&after.without_outside_help()) > missing(&before.without_outside_help()) => Guard::unknown(
            "routes",
            "Pod routes would depend on routers outside the cluster, which cannot be seen from here.",
        ),
        Some((0, _)) => Guard::pass("routes", "No pod route is lost."),
        Some((still, _)) => {
            Guard::pass("routes", format!("No more are lost, but {} would still be missing.", count(still, "route")))
        }
    })
}

/// The selectors that would match another number of nodes.
pub fn shifted_selectors(env: &Env, edits: &[&ObjectEdit]) -> Vec<String> {
    let (world, network) = (env.watched)();
    let (before, after) = (world.nodes.objects(), relabelled(world.nodes.objects(), edits));
    let of_nodes = network.selectors.iter().filter(|usage| usage.dependency.selects <= Selects::HostEndpoints);
    let mut lines: Vec<_> = of_nodes
        .filter_map(|usage| {
            let selector = usage.parsed.as_ref().ok()?;
            let among = |nodes: &Objects<Node>| {
                edits.iter().filter_map(|edit| nodes.get(&edit.object.name)).filter(|it| selector.selects(it)).count()
            };
            let (was, is, all) = (among(&before), among(&after), usage.matches?);
            (was != is).then(|| {
                format!("{} matches {} → {}.", usage.key(), number(all), count((all + is).saturating_sub(was), "node"))
            })
        })
        .collect();
    let rest = lines.len().saturating_sub(SELECTORS_SHOWN);
    lines.truncate(SELECTORS_SHOWN);
    lines.extend((rest > 0).then(|| format!("So do {}; what-if lists them.", count(rest, "more selector"))));
    if world.inventory.value.is_none() {
        lines.push("Workloads have not been read, so their selectors are not listed here.".into());
    } else if lines.is_empty() {
        lines.push("No known selector matches other nodes afterwards.".into());
    }
    lines
}

#[cfg(test)]
mod tests {
    use quorate_core::fixtures::{NODE_NAMES, at, healthy, take_away};
    use quorate_core::model::{Field, MASTER, ObjectRef, Verdict};
    use quorate_core::sources::{ALL, API_SERVER, CALICO, NODES};

    use super::*;

    fn verdict(world: &World, label: &str) -> Verdict {
        let pointer = format!("/metadata/labels/{}", label.replace('/', "~1"));
        let fields = vec![Field { pointer, before: "".into(), after: serde_json::Value::Null }];
        let edits = NODE_NAMES.map(|name| ObjectEdit {
            object: ObjectRef::node(name),
            uid: String::new(),
            fields: fields.clone(),
        });
        guard(world, &Network::of(world), &edits.each_ref(), at(0)).unwrap().verdict
    }

    #[test]
    fn without_a_source_that_it_needs_the_guard_does_not_pass() {
        assert_eq!([MASTER, "rack"].map(|label| verdict(&healthy(), label)), [Verdict::Fail, Verdict::Pass]);
        for source in ALL {
            let world = take_away(&healthy(), source);
            let is_needed = [&API_SERVER, &NODES, &CALICO].contains(source);
            let wanted = if is_needed { [Verdict::Unknown; 2] } else { [Verdict::Fail, Verdict::Pass] };
            assert_eq!([MASTER, "rack"].map(|label| verdict(&world, label)), wanted, "without {}", source.name);
        }
    }
}
