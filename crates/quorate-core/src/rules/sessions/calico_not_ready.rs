use super::*;
use crate::rules::routes::routes_missing;

rule! {
    /// calico-node has been unready for a minute on a Ready node.
    ///
    /// It is a warning. It follows from a BGP finding if all those nodes lack routes or sessions.
    ///
    /// What to do: read the pod's Unhealthy Events and its log, in the Logs pane or with `quorate logs`.
    code: "calico-not-ready",
    needs: [NODES],
    also_reads: [CALICO, BGP_SESSIONS],
    caused_by: [routes_missing, node_isolated, bird_down, sessions_down] if follows,
}

/// A pod is unready for a while at each restart, and for good on a node that is down.
fn unready<'a>(cx: &Context<'a>) -> Vec<(&'a Pod, &'a str)> {
    let now = cx.world.snapshot.as_ref().map_or(Some(cx.now), |snapshot| snapshot.as_of);
    let has_lasted = |pod: &Pod| pod.unready_since.zip(now).is_some_and(|(at, now)| seconds_between(at, now) > 60.0);
    let node = |pod: &Pod| cx.world.nodes.get(pod.node.as_ref()?).filter(|node| node.ready);
    let pods = cx.world.unready_calico.iter().filter(|pod| has_lasted(pod));
    pods.filter_map(|pod| Some((&**pod, node(pod)?.name.as_str()))).collect()
}

fn check(cx: &Context) -> Option<Finding> {
    let (pods, nodes): (Vec<_>, Vec<_>) = unready(cx).into_iter().unzip();
    let keys: Vec<_> = pods.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name)).collect();
    let summary = format!("calico-node is not ready on {}", names(&nodes, 3));
    let finding = Finding::new(CODE, Warning, format!("Pod/{}", keys.first()?), summary)
        .also_about("Pod", keys)
        .fix("Read its Unhealthy Events and its log, in the Logs pane.");
    Some(finding.since(pods.iter().filter_map(|pod| pod.unready_since).min()))
}

fn follows(cx: &Context, _: &Finding, _: &Finding) -> bool {
    unready(cx).into_iter().all(|(_, node)| {
        cx.sessions.row(node).is_some_and(|row| row.lacks_routes() || row.bird_is_dead() || row.down > 0)
            || cx.sessions.down.iter().any(|down| down.row.peer_node.as_deref() == Some(node))
    })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let unready_since = |second| {
        let pod = Pod { unready_since: Some(at(second)), ..pod("calico-node", "worker-1") };
        move |world: &mut World| world.put(Event::Pods(pods_with_role(PodRole::Calico), Update::Put(pod)))
    };
    test.fires(Warning, "calico-node is not ready on worker-1", unready_since(-61));
    test.follows(node_isolated::CODE, |world| {
        unready_since(-61)(world);
        world.reflectors_see(down(11, -70));
    });
    test.quiet("a pod that has just restarted", unready_since(-20));
}
