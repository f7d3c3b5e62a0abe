use super::*;

rule! {
    /// On a route in the settings, no server that has a weight is up.
    ///
    /// It is critical.
    ///
    /// What to do: bring a server back, or give the weight to a side that is up with `quorate traffic set`.
    code: "traffic-unserved",
    needs: [TRAFFIC],
}

fn check(cx: &Context) -> Vec<Finding> {
    let serves_nothing =
        |it: &Instance| it.servers.values().all(|server| server.weight == 0 || server.up == Some(false));
    let finding = |(route, reading, _): (&Route, _, _)| {
        let (name, (place, instance)) = (&route.name, instances(route, reading).find(|(_, it)| serves_nothing(it))?);
        let down: Vec<_> = route.servers().filter(|server| instance.is_down(server)).collect();
        let summary = format!("Traffic {name}: on {place}, no server that has a weight is up");
        let finding = Finding::new(CODE, Critical, route.subject(), summary)
            .evidence([format!("The weights are {}.", weights_text(&instance.weights(route)))])
            .evidence((!down.is_empty()).then(|| format!("Down: {}.", names(&down, 8))));
        let command = format!("quorate traffic set {name} PERCENT");
        Some(finding.fix(format!("Bring a server back, or give the weight to a side that is up: {command}")))
    };
    routes(cx).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "no server that has a weight is up", |world| world.edge_shows([(100, false), (0, true)]));
    test.quiet("the server that is down has no weight", |world| world.edge_shows([(100, true), (0, false)]));
}
