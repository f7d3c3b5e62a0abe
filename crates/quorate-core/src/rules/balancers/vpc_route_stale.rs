use super::*;

rule! {
    /// A route that the controller made names no Node, or the wrong pod CIDR or next hop.
    ///
    /// It is a warning. The controller never checks a next hop.
    ///
    /// What to do: remove those routes from the route table, and the controller makes them again.
    code: "vpc-route-stale",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
}

fn check(cx: &Context) -> Vec<Finding> {
    let Some(LbState { cloud: Some(cloud), is_current: true, fleet, .. }) = &cx.balancers else { return Vec::new() };
    let fault = |NodeRoute { node, destination, next_hop }: &NodeRoute| match fleet.nodes.get(node).map(|it| &it.cloud)
    {
        _ if recent_edits(cx).any(|edit| edit.name == *node) => None,
        None => Some(format!("{destination} goes to {node}, which is not a node")),
        Some(NodeInCloud { pod_cidr: Some(own), .. }) if own != destination => {
            Some(format!("{destination} goes to {node}, whose pods are in {own}"))
        }
        Some(NodeInCloud { internal_ip: Some(own), .. }) if own != next_hop => {
            Some(format!("{destination} goes to {next_hop}, but {node} is at {own}"))
        }
        _ => None,
    };
    let of_table = |(table, routes): (&String, &Vec<NodeRoute>)| {
        // A table that names none of our nodes is another cluster's.
        routes.iter().find(|route| fleet.nodes.contains_key(&route.node))?;
        let stale: Vec<_> = routes.iter().filter_map(fault).collect();
        let summary = format!("The route table {table} has {}: {}", count(stale.len(), "stale route"), stale.first()?);
        let fix = format!(
            "The controller never checks a next hop. Remove those routes, and it makes them again: yc vpc route-table get {}",
            shell_word(table)
        );
        let finding = Finding::new(CODE, Warning, format!("RouteTable/{table}"), summary);
        Some(finding.evidence(stale.into_iter().take(20).map(|fault| fault + ".")).fix(fix))
    };
    cloud.routes.iter().filter_map(of_table).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let route_to = |node: &str| {
        let route = NodeRoute { node: node.into(), destination: "10.244.1.0/24".into(), next_hop: "10.0.0.99".into() };
        move |world: &mut World| world.edit_cloud(|cloud| cloud.routes = [("rt".into(), vec![route])].into())
    };
    test.fires(Warning, "goes to 10.0.0.99, but worker-1 is at", route_to("worker-1"));
    test.quiet("the table is another cluster's", route_to("stranger"));
}
