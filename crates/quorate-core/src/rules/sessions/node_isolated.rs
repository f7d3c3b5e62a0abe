use super::*;
use crate::analysis::sessions::NODE_STATUS;

rule! {
    /// A Ready node has no BGP session, and its pod routes are gone or about to expire.
    ///
    /// It is critical. Either the node has had no session for 8 s and graceful restart no longer holds its routes, or
    /// the BIRDs of all its peers have been dead for 20 s.
    ///
    /// What to do: check the calico-node pod and its log on that node, and that the BGP port is open between the nodes.
    code: "node-isolated",
    needs: [NODES, CALICO],
    also_reads: [BGP_SESSIONS],
}

/// A calico-node that is only being replaced is back by then.
const ORDINARY_RESTART_SECONDS: f64 = 20.0;
/// BIRD's default, which Calico keeps.
const GRACEFUL_RESTART: jiff::SignedDuration = jiff::SignedDuration::from_secs(120);

fn check(cx: &Context) -> Option<Finding> {
    let (trouble, now) = (Trouble::of(cx)?, cx.now);
    let (dead, since) = (&trouble.dead_birds, trouble.since(now));
    let not_running = format!("BIRD is not running on {}", names(dead, 3));
    let isolated: Vec<_> = trouble.isolated.iter().copied().filter(|node| needs_routes(cx, node)).collect();
    let cut_off: Vec<_> = isolated.iter().copied().filter(|node| has_lost_routes(cx, node, &trouble)).collect();
    if let Some(first) = cut_off.first() {
        let why = if dead.is_empty() { "no BGP session is up" } else { &not_running };
        let summary = format!("Pod network cut off from {}: {why}{since}", names(&cut_off, 3));
        let subject = dead.first().unwrap_or(first);
        return Some(trouble.finding(cx, CODE, Critical, subject, summary).also_about("Node", &cut_off));
    }
    // Living nodes whose every peer is dead keep their routes only until graceful restart runs out.
    let living: Vec<_> = isolated.into_iter().filter(|node| !dead.contains(node)).collect();
    let began =
        trouble.began.filter(|at| !living.is_empty() && seconds_between(*at, now) > ORDINARY_RESTART_SECONDS)?;
    let deadline = clock(began.checked_add(GRACEFUL_RESTART).unwrap_or(began), now);
    let summary = format!("Pod routes of {} expire at about {deadline}: {not_running}{since}", names(&living, 3));
    Some(trouble.finding(cx, CODE, Critical, dead.first()?, summary))
}

/// A node that is itself down has no pods to reach.
fn needs_routes(cx: &Context, node: &str) -> bool {
    let needs_bird = cx.network.planes.iter().map(|plane| &plane.topology).any(|topology| {
        topology.nodes.len() > 1
            && topology.index_of(node).is_some_and(|i| topology.classes[topology.class_of[i]].traits.needs_bird)
    });
    needs_bird && cx.world.nodes.get(node).is_some_and(|node| node.ready)
}

/// Graceful restart keeps routes through a restart of calico-node.
fn has_lost_routes(cx: &Context, node: &str, trouble: &Trouble) -> bool {
    // A one-line listing does not say whether routes are held. The node's own BIRD does, and so does time.
    let holds_none = |since: Time| {
        let own = cx.sessions.row(node).and_then(|row| row.latest()).filter(|it| it.current && it.at > since);
        let is_lost = |it: &Session| !it.is_established() && !it.is_brief && !it.holding_routes;
        own.is_some_and(|it| it.source != NODE_STATUS && it.sample.sessions.iter().all(is_lost))
    };
    let is_certain = |session: &Session| {
        let has_run_out = |since| cx.now.duration_since(since) > GRACEFUL_RESTART;
        !session.holding_routes
            && session.since.is_some_and(|since| !session.is_brief || has_run_out(since) || holds_none(since))
    };
    trouble.by_node[node].iter().all(|down| down.row.session.as_ref().is_some_and(is_certain))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let reflectors_see = |session: Session| move |world: &mut World| world.reflectors_see(session);
    test.fires(Critical, "cut off from worker-1: no BGP session is up", reflectors_see(down(11, -50)));
    test.quiet("graceful restart holds its routes", reflectors_see(Session { holding_routes: true, ..down(11, -50) }));
    test.quiet("the node itself is down", |world| {
        world.edit_node("worker-1", |node| node.ready = false);
        world.reflectors_see(down(11, -50));
    });
}
