use super::*;

rule! {
    /// Route reflectors share a cluster ID, but not their clients.
    ///
    /// It is a warning. Reflectors with one ID do not pass each other's reflected routes to their clients.
    ///
    /// What to do: peer every client with all reflectors of that ID, or give each group an ID of its own.
    code: "reflector-clients-differ",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Vec<Finding> {
    cx.network.cached(CODE, |_| for_each_family(cx, find))
}

fn find(topology: &Topology) -> Vec<Finding> {
    let mut by_id: BTreeMap<u32, Vec<(usize, BTreeSet<usize>)>> = BTreeMap::new();
    let classes = topology.classes.iter().enumerate().filter(|_| !topology.too_intricate);
    for (class, id) in classes.filter_map(|(i, class)| Some((i, class.traits.cluster_id?))) {
        let links = topology.links(class);
        let to_clients = links.iter().filter(|link| link.to_is_client).map(|link| link.to);
        let clients: BTreeSet<_> =
            to_clients.filter(|to| topology.classes[*to].traits.cluster_id != Some(id)).collect();
        by_id.entry(id).or_default().extend((!clients.is_empty()).then_some((class, clients)));
    }
    let finding = |(id, reflectors): (u32, Vec<(usize, BTreeSet<usize>)>)| {
        let (first, clients) = reflectors.first()?;
        let (other, others) = reflectors.iter().find(|(_, others)| others != clients)?;
        let ([one, another], id) =
            ([first, other].map(|class| members(topology, [*class])), std::net::Ipv4Addr::from(id));
        let summary = format!("Reflectors {one} and {another} share the cluster ID {id} but not their clients");
        let subject = format!("Node/{}", topology.nodes[topology.classes[*first].members[0]].name);
        let one_sided = members(topology, clients.symmetric_difference(others).copied());
        let evidence = format!("Only one side serves {one_sided}.");
        let fix =
            "Peer every client with all reflectors of that ID, or give each group of reflectors an ID of its own.";
        Some(Finding::new(CODE, Warning, subject, summary).evidence([evidence]).fix(fix))
    };
    by_id.into_iter().filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let one_reflector_each = |id_of_cp_2| {
        move |world: &mut World| {
            world.put(Event::Nodes(Update::Deleted("cp-3".into())));
            world.edit_node("cp-2", |node| node.cluster_id = Some(id_of_cp_2));
            let named = |name: &str| format!("kubernetes.io/hostname == '{name}'");
            world.put_peer(peering("rr-clients", &named("worker-1"), &named("cp-1")));
            world.put_peer(peering("more-clients", &named("worker-2"), &named("cp-2")));
        }
    };
    test.fires(Warning, "cp-1 and cp-2 share the cluster ID 0.0.0.1", one_reflector_each(1));
    test.quiet("each has an ID of its own", one_reflector_each(2));
}
