use super::*;
use crate::analysis::routing::Routing;

rule! {
    /// Without this one route reflector, other nodes would lose routes.
    ///
    /// It is a warning.
    ///
    /// What to do: add a second reflector for its clients before you restart or upgrade it.
    code: "reflector-single-point",
    needs: [NODES, CALICO],
}

const MAX_REFLECTORS_TRIED: usize = 24;

fn check(cx: &Context) -> Vec<Finding> {
    let planes = &cx.network.planes;
    cx.network.cached(CODE, |routing| {
        let topologies =
            planes.iter().take(1).filter(|_| needed_routes_missing(planes) == 0).map(|plane| &plane.topology);
        // A reflector with a twin in its class is never the only way.
        let lone = topologies.flat_map(|topology| {
            let classes = topology.classes.iter().filter(|it| it.traits.cluster_id.is_some() && it.members.len() == 1);
            classes.map(|class| &topology.nodes[class.members[0]].name)
        });
        lone.take(MAX_REFLECTORS_TRIED).filter_map(|name| without(routing, name)).collect()
    })
}

fn without(routing: &Routing, name: &str) -> Option<Finding> {
    let others = routing.nodes.values().filter(|other| other.name != name).cloned();
    let lost = Some(needed_routes_missing(&routing.with_nodes(others).planes())).filter(|lost| *lost > 0)?;
    let summary = format!("Reflector {name} is a single point of failure for {}", count(lost, "route"));
    let finding = Finding::new(CODE, Warning, format!("Node/{name}"), summary)
        .evidence(["With it taken out of the model, other nodes no longer learn each other's routes.".into()]);
    Some(finding.fix("Add a second reflector for its clients before you restart or upgrade it."))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let delete = |gone: &'static [&str]| {
        move |world: &mut World| gone.iter().for_each(|name| world.put(Event::Nodes(Update::Deleted((*name).into()))))
    };
    test.fires(Warning, "Reflector cp-1 is a single point of failure", delete(&["cp-2", "cp-3"]));
    test.quiet("two reflectors are left", delete(&["cp-3"]));
}
