use std::collections::BTreeMap;

use super::*;
use crate::sources::api_servers::Route;

rule! {
    /// Kubelets are newer than the API server, or too old for it.
    ///
    /// A newer kubelet is critical, except by one minor on a control-plane node, as during an upgrade. One that is too
    /// old is a warning. In a what-if, kubelets that are too old for the next minor are critical, and for a later one a
    /// warning. The skew of kube-proxy and of the controllers is not checked.
    ///
    /// What to do: stop the rollout of nodes, and upgrade the API servers first. Upgrade old kubelets before the
    /// control plane moves on.
    code: "version-skew",
    needs: [NODES],
    also_reads: [API_SERVER],
    runs: [check, check_upgrade],
}

/// The first minor of the API server that a kubelet is too old for.
fn first_too_new(kubelet: u32) -> u32 {
    kubelet.saturating_add(if kubelet < 25 { 3 } else { 4 })
}

fn check(cx: &Context) -> Vec<Finding> {
    let servers = cx
        .world
        .all::<Route>()
        .flat_map(|route| &route.version)
        .chain(&cx.world.version)
        .filter_map(|it| Version::parse(it));
    let Some(oldest) = servers.map(|it| it.minor).min().filter(|_| !cx.world.is_offline()) else { return Vec::new() };
    let mut skewed: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    let mut parsed = (None, None);
    for node in cx.world.nodes.iter() {
        // Most nodes have the version of the one before.
        if parsed.0 != node.kubelet.as_ref() {
            parsed = (node.kubelet.as_ref(), node.kubelet.as_deref().and_then(Version::parse));
        }
        let is_newer = |minor| minor > oldest && (minor > oldest + 1 || !node.is_control_plane());
        if let Some(minor) =
            parsed.1.map(|it| it.minor).filter(|minor| is_newer(*minor) || oldest >= first_too_new(*minor))
        {
            skewed.entry(minor).or_default().push(&node.name);
        }
    }
    let finding = |(minor, nodes): (u32, Vec<&str>)| {
        let (severity, how, fix) = match minor > oldest {
            true => (
                Critical,
                "newer than",
                "Stop the rollout of nodes. Upgrade every API server first, or put the older kubelet back.",
            ),
            false => (Warning, "too old for", "Upgrade those kubelets."),
        };
        let summary = format!(
            "Version skew: the kubelet 1.{minor} on {} is {how} the API server, which is 1.{oldest}",
            names(&nodes, 3)
        );
        let finding = Finding::new(CODE, severity, format!("Node/{}", nodes[0]), summary).part("now");
        finding
            .evidence([format!("Kubernetes does not support that. It is so on {}.", count(nodes.len(), "node"))])
            .also_about("Node", nodes)
            .fix(fix)
    };
    skewed.into_iter().map(finding).collect()
}

fn check_upgrade(&Upgrade { context, route, .. }: &Upgrade) -> Vec<Finding> {
    let mut by_minor: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    for node in context.world.nodes.iter() {
        if let Some(version) = node.kubelet.as_deref().and_then(Version::parse) {
            by_minor.entry(version.minor).or_default().push(&node.name);
        }
    }
    let finding = |(minor, nodes): (u32, Vec<&str>)| {
        let too_new = first_too_new(minor).max(*route.minors().start());
        route.minors().contains(&too_new).then_some(())?;
        // Between two minors there is time to upgrade the kubelets; before the first there is none.
        let severity = if too_new == *route.minors().start() { Critical } else { Warning };
        let summary =
            format!("The kubelet 1.{minor} on {} is too old for an API server at 1.{too_new}", names(&nodes, 3));
        let fix = format!("Upgrade those kubelets before the control plane moves to 1.{too_new}.");
        Some(Finding::new(CODE, severity, format!("Node/{}", nodes.first()?), summary).fix(fix).introduced())
    };
    by_minor.into_iter().filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let kubelet = |version: &'static str| {
        move |world: &mut World| world.edit_node("worker-1", |it| it.kubelet = Some(version.into()))
    };
    test.fires(Critical, "the kubelet 1.24 on worker-1 is newer than the API server", kubelet("v1.24.3"));
    test.fires(Warning, "too old for the API server", kubelet("v1.20.3"));
    test.quiet("the first control-plane node is upgraded", |world| {
        world.edit_node("cp-1", |it| it.kubelet = Some("v1.24.3".into()))
    });
    test.propose_upgrade("1.24");
    test.fires(Critical, "The kubelet 1.21 on worker-1 is too old", kubelet("v1.21.3"));
    test.quiet("two minors behind is allowed", kubelet("v1.22.9"));
}
