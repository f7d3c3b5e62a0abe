use super::*;

rule! {
    /// Targets of a Service's balancer fail their health check.
    ///
    /// It is critical if none is healthy, and otherwise a warning. Under `externalTrafficPolicy: Local`, only nodes with
    /// a ready pod count. The check asks kube-proxy on the node, so healthy targets say nothing about the pod network.
    ///
    /// What to do: check that those nodes run, and that kube-proxy there answers `/healthz`.
    code: "lb-unhealthy",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    caused_by: [
        lb_stopped, lb_no_targets, lb_security_group, lb_no_endpoints, node_uninitialized, node_provider_id, vm_gone,
        vm_stopped, lb_target_missing, lb_target_claimed,
    ] if chain::follows,
    runs: [check = chain::findings],
}

pub(super) fn link(&Chain { lb, service, .. }: &Chain, Balancer { attached, .. }: &Balancer) -> Link {
    let (link, fleet) = (|state, detail: &str| Link::new(Link::HEALTH, state, detail), &lb.fleet);
    if attached.iter().any(|it| it.states.is_none()) {
        return link(Unread, "the health of its targets could not be read");
    }
    let states: Vec<_> = attached.iter().flat_map(|it| it.states.iter().flatten()).collect();
    let has_a_pod = |target: &Target| {
        let (_, node) = fleet.behind(target);
        node.zip(service.endpoints.as_ref()).is_some_and(|(node, it)| it.ready_nodes.contains(&node.name))
    };
    // Under Local, only the nodes with a pod should pass. Which those are may be unread.
    let is_selective = service.is_local && service.endpoints.is_some();
    let sick =
        states.iter().filter(|(target, state)| state.status == "UNHEALTHY" && (!service.is_local || has_a_pod(target)));
    let sick: Vec<_> = sick.map(|(target, _)| fleet.describe(target)).collect();
    let (healthy, all) = (states.iter().filter(|(_, state)| state.is_healthy()).count(), states.len());
    let port =
        attached.iter().find_map(|it| it.check_port).map_or("its health check".into(), |port| format!("port {port}"));
    let (tally, nodes) =
        (format!("{healthy} of {all} healthy"), if sick.is_empty() { "the nodes".into() } else { names(&sick, 3) });
    let fix = format!("Check that {nodes} run, and that kube-proxy there answers /healthz on {port}.");
    match healthy {
        0 if states.iter().any(|(_, state)| state.status == "INITIAL") => {
            link(Suspect, "the first checks are still running")
        }
        0 if is_selective && !states.iter().any(|(target, _)| has_a_pod(target)) => {
            let fix = "Run its pods on nodes that are targets, or put their nodes back: quorate lb include NODE";
            link(Broken, "no target has a ready pod, which Local needs").raising(CODE, Critical, fix)
        }
        0 => link(Broken, &format!("no target is healthy, of {all}")).raising(CODE, Critical, fix),
        _ if !sick.is_empty() => link(Suspect, &format!("{tally}; failing: {nodes}")).raising(CODE, Warning, fix),
        _ if !service.is_local => link(Fine, &format!("{tally}, which shows only that kube-proxy answers")),
        _ if healthy == all => link(Fine, &tally),
        _ if is_selective => link(Fine, &format!("{tally}, rightly: under Local, nodes without a pod fail the check")),
        _ => link(Unread, &format!("{tally}; whether the others should be depends on its endpoints")),
    }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let fail = |world: &mut World, but: usize| {
        world.edit_target_states(|it, state| {
            state.status = if *it == target(but) { "HEALTHY" } else { "UNHEALTHY" }.into()
        });
    };
    test.fires(Critical, "no target is healthy, of 5", |world| fail(world, 0));
    test.fires(Warning, "1 of 5 healthy", |world| fail(world, 11));
    test.follows(lb_security_group::CODE, |world| {
        fail(world, 0);
        lb_security_group::admit_only(world, "198.51.100.0/24");
    });
    test.quiet("under Local, nodes without a pod rightly fail", |world| {
        fail(world, 11);
        world.edit_service(|service| service.is_local = true);
    });
}
