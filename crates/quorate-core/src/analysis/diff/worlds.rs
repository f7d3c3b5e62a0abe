//! Compares two Worlds, for a side that has no stored objects: a recording.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::{
    CALICO_STORAGE, Comparison, Failure, FieldChange, Freshness, Named, Node, Object, ObjectChange, ObjectRef, Problem,
    Time, Verb, Watched, World,
};

const ANOTHER_MOMENT: &str = "Try another moment: FILE@TIME.";

type Fields = BTreeMap<Vec<String>, String>;
type Side = BTreeMap<String, (ObjectRef, Fields)>;

fn path(parts: &[&str]) -> Vec<String> {
    parts.iter().map(ToString::to_string).collect()
}

fn of_node(node: &Node) -> Fields {
    let labels = node.labels.iter().map(|(key, value)| (path(&["metadata", "labels", key]), value.to_owned()));
    let taints = node.taints.iter().map(|it| (path(&["spec", "taints", &it.key]), it.to_string()));
    let calico = |key: &str| path(&["metadata", "annotations", &format!("projectcalico.org/{key}")]);
    let others = [
        (calico("IPv4Address"), node.ipv4.map(|it| it.to_string())),
        (calico("IPv6Address"), node.ipv6.map(|it| it.to_string())),
        (calico("ASNumber"), node.as_number.map(|it| it.to_string())),
        (calico("RouteReflectorClusterID"), node.cluster_id.map(|it| std::net::Ipv4Addr::from(it).to_string())),
        (calico("labels"), (!node.calico_labels.is_empty()).then(|| format!("{:?}", node.calico_labels))),
        (path(&["spec", "unschedulable"]), node.cordoned.then(|| "true".into())),
        (path(&["status", "ready"]), Some(node.ready.to_string())),
        (path(&["status", "nodeInfo", "kubeletVersion"]), node.kubelet.clone()),
    ];
    labels.chain(taints).chain(others.into_iter().filter_map(|(path, value)| Some((path, value?)))).collect()
}

/// Under our own names for them.
fn of_summary(summary: &impl Serialize) -> Fields {
    let fields = serde_json::to_value(summary).ok().and_then(|it| it.as_object().cloned()).unwrap_or_default();
    let set = fields.into_iter().filter(|(_, value)| !value.is_null());
    set.map(|(key, value)| (vec![key], value.as_str().map_or_else(|| value.to_string(), Into::into))).collect()
}

fn of_object(object: &Object) -> Fields {
    let terms = object.dependencies.iter().flat_map(|it| &it.terms);
    terms.map(|term| (term.pointer.split('/').skip(1).map(Into::into).collect(), term.raw.to_string())).collect()
}

fn side<T: Named>(kind: &Watched<T>, name: &str, fields: fn(&T) -> Fields) -> Option<Side> {
    let id = |it: &T| ObjectRef::of(if name == "Node" { "v1" } else { CALICO_STORAGE }, name, None, it.name());
    kind.is_answered().then(|| kind.iter().map(|it| (it.name().to_owned(), (id(it), fields(it)))).collect())
}

fn changes(before: &Side, after: &Side) -> Vec<ObjectChange> {
    let one = |key: &String| {
        let (object, verb, fields) = match (before.get(key), after.get(key)) {
            (Some((object, old)), Some((_, new))) => {
                let differing =
                    old.keys().chain(new.keys()).filter(|it| old.get(*it) != new.get(*it)).collect::<BTreeSet<_>>();
                let field = |path: &Vec<String>| FieldChange {
                    path: path.clone(),
                    before: old.get(path).cloned(),
                    after: new.get(path).cloned(),
                };
                (object, Verb::Changed, Some(differing).filter(|it| !it.is_empty())?.into_iter().map(field).collect())
            }
            (Some((object, _)), None) => (object, Verb::Deleted, Vec::new()),
            (None, created) => (&created?.0, Verb::Created, Vec::new()),
        };
        Some(ObjectChange { object: object.clone(), verb, fields, routine: false, balancer: [None, None] })
    };
    before.keys().chain(after.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(one).collect()
}

/// What a side holds only from an earlier time, or was not allowed to read.
fn gaps(world: &World, at: Time) -> Vec<(String, Failure)> {
    let watched = [
        ("Nodes", world.freshness(&world.nodes, at)),
        ("BGPPeers", world.freshness(&world.bgp_peers, at)),
        ("BGPConfigurations", world.freshness(&world.bgp_configs, at)),
        ("IPPools", world.freshness(&world.ip_pools, at)),
    ];
    let stale = watched.into_iter().filter_map(|(name, freshness)| {
        let Freshness::Stale { why, .. } = freshness else { return None };
        let detail = format!("one side had only an earlier reading: {}", why.detail);
        Some((name.into(), Failure::new(why.problem, detail, ANOTHER_MOMENT)))
    });
    stale.chain(world.inventory.value.iter().flat_map(|it| it.unread.clone())).collect()
}

pub fn compare(worlds: [&World; 2], times: [Time; 2]) -> Comparison {
    // A kind that only one side has read would look created or deleted whole.
    let kinds = worlds.map(|world| world.objects().map(|it| &it.id.kind).collect::<BTreeSet<_>>());
    let extents = worlds.map(|world| {
        let inventory = world.inventory.value.as_ref();
        (inventory.map(|it| (it.thorough, it.deprecated_calls.is_some())), world.calico_store.value.is_some())
    });
    let unread: BTreeSet<_> =
        worlds.iter().flat_map(|it| &it.inventory.value).flat_map(|it| &it.unread).map(|(kind, _)| kind).collect();
    // Settings can add custom kinds, and a what-if reads those that its upgrade removes.
    let are_alike = extents[0] == extents[1] && extents[0].0.is_some_and(|(_, is_for_upgrade)| !is_for_upgrade);
    let is_read_by_both = |it: &ObjectRef| {
        let is_built_in = !it.group().contains('.') || it.group().ends_with("projectcalico.org");
        kinds.iter().all(|own| own.contains(&it.kind)) || (are_alike && is_built_in && !unread.contains(&it.kind))
    };
    let others = |world: &World| {
        world.inventory.value.as_ref().filter(|it| it.unread.iter().all(|(_, why)| !why.problem.is_transient()))?;
        let shared = world.objects().filter(|it| it.controller.is_none() && is_read_by_both(&it.id));
        Some(shared.map(|it| (it.id.to_string(), (it.id.clone(), of_object(it)))).collect())
    };
    let all = [
        ("Nodes", worlds.map(|it| side(&it.nodes, "Node", of_node))),
        ("BGPPeers", worlds.map(|it| side(&it.bgp_peers, "BGPPeer", of_summary))),
        ("BGPConfigurations", worlds.map(|it| side(&it.bgp_configs, "BGPConfiguration", of_summary))),
        ("IPPools", worlds.map(|it| side(&it.ip_pools, "IPPool", of_summary))),
        ("Workloads", worlds.map(others)),
    ];
    let partial = Failure::new(
        Problem::NotConfigured,
        "a recording holds only nodes, Calico's routing and selectors",
        "A snapshot holds all.",
    );
    let not_read = Failure::new(Problem::NoData, "one side had not read them", ANOTHER_MOMENT);
    let mut comparison = Comparison { changes: Vec::new(), unread: vec![("Other objects and fields".into(), partial)] };
    for (name, sides) in all {
        match sides {
            [Some(before), Some(after)] => comparison.changes.extend(changes(&before, &after)),
            _ => comparison.unread.push((name.into(), not_read.clone())),
        }
    }
    for gap in worlds.into_iter().zip(times).flat_map(|(world, at)| gaps(world, at)) {
        if comparison.unread.iter().all(|(name, _)| *name != gap.0) {
            comparison.unread.push(gap);
        }
    }
    comparison
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_object_of_a_kind_is_missed_only_if_one_side_did_not_read_that_kind() {
        use crate::fixtures::{at, reflected};
        use crate::model::{Event, Inventory};
        let with = |inventory| {
            let mut world = reflected(1, true);
            world.apply(Event::Inventory(Ok(inventory)), at(0));
            world
        };
        let agent = Object { id: ObjectRef::of("apps/v1", "DaemonSet", Some("a"), "agent"), ..Object::default() };
        let before = with(Inventory { objects: vec![agent.into()], ..Inventory::default() });
        assert_eq!(compare([&before, &with(Inventory::default())], [at(0); 2]).changes[0].verb, Verb::Deleted);
        let unread = vec![("DaemonSet".into(), crate::fixtures::failure(Problem::Forbidden))];
        let partial = compare([&before, &with(Inventory { unread, ..Inventory::default() })], [at(0); 2]);
        assert!(partial.changes.is_empty() && partial.unread.iter().any(|(kind, _)| kind == "DaemonSet"));
        let silent = compare([&before, &before], [at(0), at(60)]);
        assert!(silent.unread.iter().any(|(kind, why)| kind == "Nodes" && why.problem == Problem::TimedOut));
    }
}
