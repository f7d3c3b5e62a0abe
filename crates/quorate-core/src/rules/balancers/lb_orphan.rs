use super::*;

rule! {
    /// A balancer that a controller made leads to this cluster, and belongs to no Service.
    ///
    /// It is a warning. A Service that is made again, or lost to a restore of etcd, leaves its balancer behind.
    ///
    /// What to do: if nothing uses its address, delete it with `yc load-balancer network-load-balancer delete`.
    code: "lb-orphan",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
}

/// The Services were read at another moment than the balancers.
const YOUNG_SECONDS: f64 = 120.0;

fn check(cx: &Context) -> Vec<Finding> {
    let Some(lb @ LbState { cloud: Some(cloud), is_current: true, .. }) = &cx.balancers else { return Vec::new() };
    let is_made_for_a_service = |it: &Balancer| {
        let is_uid = |rest: &str| rest.len() == 31 && rest.bytes().all(|c| c.is_ascii_hexdigit());
        it.name.strip_prefix('a').is_some_and(is_uid) || it.labels.contains_key("service-uid")
    };
    // Another cluster in the folder names its balancers alike, but has its own targets.
    let is_ours = |group: &TargetGroup| {
        cx.target_groups().iter().any(|own| own.group.id == group.id)
            || group.targets.iter().any(|target| matches!(lb.fleet.behind(target), (Some(_), Some(_))))
    };
    let is_orphan = |it: &&Balancer| {
        is_made_for_a_service(it)
            && it.attached.iter().filter_map(|it| cloud.group(&it.group)).any(is_ours)
            && it.status != "DELETING"
            && it.created.is_none_or(|at| seconds_between(at, lb.read_at) > YOUNG_SECONDS)
            && lb.balancers().all(|(_, bound)| bound.id != it.id)
    };
    let describe =
        |it: &Listener| format!("{}:{} still goes to the nodes' port {}.", it.address, it.port, it.target_port);
    let finding = |Balancer { id, name, listeners, .. }: &Balancer| {
        let summary = format!("The balancer {name} leads to this cluster, but belongs to no Service");
        let why = "A Service that is made again, or lost to a restore of etcd, leaves its balancer behind.";
        let delete = format!("yc load-balancer network-load-balancer delete {}", shell_word(id));
        Finding::new(CODE, Warning, format!("NetworkLoadBalancer/{name}"), summary)
            .evidence(listeners.iter().map(describe))
            .evidence([why.into()])
            .fix(format!("If nothing uses its address: {delete}"))
    };
    cloud.balancers.iter().filter(is_orphan).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let delete_service = |world: &mut World| world.edit_exposure(|exposure| exposure.services.clear());
    test.fires(Warning, "belongs to no Service", delete_service);
    test.quiet("someone made it by hand", |world| {
        delete_service(world);
        world.edit_balancer(|balancer| balancer.name = "api".into());
    });
}
