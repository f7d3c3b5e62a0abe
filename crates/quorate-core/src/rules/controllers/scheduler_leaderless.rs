use super::*;

rule! {
    /// No scheduler holds the leader Lease, so new pods stay Pending.
    ///
    /// It is critical. Running pods are not affected. It is raised 7 s after the Lease has expired, when another
    /// scheduler would have taken over, but not just after the API server or the scheduler has started. A cluster
    /// without that Lease raises nothing.
    ///
    /// What to do: read the scheduler's last log lines, then restart it. If a stopped scheduler holds the Lease for
    /// more than 5 minutes, delete the Lease instead.
    code: "scheduler-leaderless",
    needs: [LEADER_LEASES],
    caused_by: [component_crashing] + STOPS_LEASES if stops_its_lease,
}

fn check(cx: &Context) -> Option<Finding> {
    Some(
        leaderless(cx, CODE, SCHEDULER, "kube-scheduler has no leader, so new pods stay Pending")?
            .affects([links::SCHEDULING]),
    )
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "kube-scheduler has no leader", |world| world.expire_lease(SCHEDULER));
    test.follows(component_crashing::CODE, |world| {
        world.expire_lease(SCHEDULER);
        component_crashing::crash(world, SCHEDULER, "OOMKilled");
    });
    test.follows(crate::rules::etcd::etcd_alarm::CODE, |world| {
        world.expire_lease(SCHEDULER);
        world.edit_etcd(|round| round.endpoints[0].status.as_mut().unwrap().alarms.push(NOSPACE.into()));
    });
    let held = test.fires(Critical, "old-cp holds its Lease for", |world| {
        world.expire_lease(SCHEDULER);
        let lease = leader_leases::of(world, SCHEDULER).unwrap().clone();
        world.keep([leader_leases::Lease { holder: Some("old-cp".into()), long_duration: Some(86_400), ..lease }]);
    });
    assert!(held.fix.ends_with("delete lease/kube-scheduler"));
    let logged = test.fires(Critical, "has no leader", |world| {
        world.expire_lease(SCHEDULER);
        let pod = pod(SCHEDULER, "cp-1");
        let lines = [(at(-900), "old".into()), (at(-1), "new".into())];
        world.keep([LastLog::of(format!("{}/{}", pod.namespace, pod.name), &lines)]);
        world.put(Event::Pods(pods_with_role(PodRole::ControlPlane), Update::Put(pod)));
    });
    assert_eq!(logged.log, ["new"]);
    test.quiet("a managed cluster hides the Lease", |world| world.keep::<leader_leases::Lease>([]));
    test.quiet("the API server has only just come back", |world| {
        world.expire_lease(SCHEDULER);
        world.apply(Event::Probe(Err(failure(Problem::Refused))), at(-10));
        probe(world, 0);
    });
    test.fires(Critical, "has no leader", |world| {
        // It renewed its Lease once more after the API server had come back.
        world.keep([leader_leases::Lease {
            name: SCHEDULER.into(),
            late_since: Some(at(-25)),
            is_expired: true,
            ..Default::default()
        }]);
        world.apply(Event::Probe(Err(failure(Problem::Refused))), at(-32));
        probe(world, 0);
    });
    test.quiet("it has just been restarted", |world| {
        world.expire_lease(SCHEDULER);
        let pod = Pod { started: Some(at(-10)), ..pod(SCHEDULER, "cp-1") };
        world.put(Event::Pods(pods_with_role(PodRole::ControlPlane), Update::Put(pod)));
    });
}
