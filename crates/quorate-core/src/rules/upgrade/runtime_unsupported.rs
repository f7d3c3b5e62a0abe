use super::*;
use crate::analysis::upgrade::RuntimeRule;

rule! {
    /// Nodes run a container runtime that a release on the way drops.
    ///
    /// It is critical: dockershim goes at 1.24, and containerd below 1.6 at 1.26. It is a warning if the node may be
    /// using cri-dockerd.
    ///
    /// What to do: move those nodes to a supported runtime before you upgrade their kubelets.
    code: "runtime-unsupported",
    needs: [NODES],
    runs: [check_upgrade],
}

fn check_upgrade(&Upgrade { context, route, .. }: &Upgrade) -> Vec<Finding> {
    let minors = route.minors();
    let dropped = data().releases(&minors).flat_map(|release| release.runtimes.iter().map(|it| (release.minor, it)));
    dropped.filter_map(|(minor, rule)| judge(context.world, minor, rule)).collect()
}

fn judge(world: &World, minor: u32, rule: &RuntimeRule) -> Option<Finding> {
    let socket_has = |node: &Node, part: &Option<String>| {
        node.runtime_socket.as_ref().zip(part.as_ref()).is_some_and(|(socket, part)| socket.contains(part))
    };
    let is_below = |version: &str, floor| Version::parse(version).is_some_and(|own| Some(own) < Version::parse(floor));
    let is_too_old = |version: &str| rule.below.as_deref().is_none_or(|floor| is_below(version, floor));
    let is_affected = |node: &&Node| {
        let version = node.runtime.as_ref().and_then(|runtime| runtime.strip_prefix(&rule.name)?.strip_prefix("://"));
        version.is_some_and(is_too_old) && !socket_has(node, &rule.unless_socket)
    };
    let nodes: Vec<_> = world.nodes.iter().map(|node| &**node).filter(is_affected).collect();
    let (first, listed) = (nodes.first()?, names(nodes.iter().map(|node| &node.name), 3));
    // cri-dockerd reports the same runtime as dockershim does, so only the socket can settle it.
    let is_sure = rule.sure_socket.is_none() || nodes.iter().any(|node| socket_has(node, &rule.sure_socket));
    let verb = if nodes.len() == 1 { "runs" } else { "run" };
    let summary = format!("At 1.{minor} {}, and {listed} {verb} {}", rule.why, first.runtime.as_deref()?);
    let shim = rule.unless_socket.as_ref().filter(|_| !is_sure);
    let finding = Finding::new(CODE, if is_sure { Critical } else { Warning }, format!("Node/{}", first.name), summary)
        .part(&rule.name)
        .evidence(shim.map(|shim| format!("They are fine if they use {shim}, which cannot be seen from here.")))
        .fix(format!("Move those nodes to a supported runtime before their kubelets reach 1.{minor}."));
    Some(finding.introduced())
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let docker_at = |socket: &'static str| {
        let edit = |node: &mut Node| {
            (node.runtime, node.runtime_socket) = (Some("docker://20.10.7".into()), Some(socket.into()))
        };
        move |world: &mut World| world.edit_node("worker-1", edit)
    };
    test.propose_upgrade("1.24");
    test.fires(Critical, "worker-1 runs docker://20.10.7", docker_at("/var/run/dockershim.sock"));
    test.quiet("cri-dockerd is supported", docker_at("unix:///var/run/cri-dockerd.sock"));
}
