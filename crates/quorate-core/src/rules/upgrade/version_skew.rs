use std::collections::BTreeMap;
use std::sync::Arc;

use super::*;
use crate::sources::api_servers::Route;

rule! {
    /// Kubelets are newer than the API server, or too old for it.
    ///
    /// A newer kubelet is critical, except by one minor on a control-plane node, as during an upgrade. One that is too
    /// old is a warning. In a what-if, kubelets that are too old for the next minor are critical, and for a later one a
    /// warning. Before 1.29, kubeadm only upgrades if no kubelet would be left more than one minor behind. The skew of kube-proxy and of the controllers is not checked.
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
    if cx.world.is_offline() {
        return Upgrade::staying(cx, ahead);
    }
    let servers = cx
        .world
        .all::<Route>()
        .flat_map(|route| &route.version)
        .chain(&cx.world.version)
        .filter_map(|it| Version::parse(it));
    let Some(oldest) = servers.map(|it| it.minor).min() else { return Vec::new() };
    let mut skewed: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    for version in &cx.world.node_summary().kubelet_versions {
        let minor = Version::parse(version).map(|it| it.minor);
        let Some(minor) = minor.filter(|minor| *minor > oldest || oldest >= first_too_new(*minor)) else { continue };
        let nodes = cx.world.nodes.iter().filter(|node| node.kubelet.as_ref() == Some(version));
        for node in nodes.filter(|node| minor != oldest + 1 || !node.is_control_plane()) {
            skewed.entry(minor).or_default().push(&node.name);
        }
    }
    skewed.values_mut().for_each(|nodes| nodes.sort());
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

fn by_minor<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> BTreeMap<u32, Vec<&'a str>> {
    let mut by_minor: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    for node in nodes {
        if let Some(version) = node.kubelet.as_deref().and_then(Version::parse) {
            by_minor.entry(version.minor).or_default().push(&node.name);
        }
    }
    by_minor
}

/// The workers in files or in a snapshot whose kubelet is newer than the control plane.
fn ahead(&Upgrade { context, route, .. }: &Upgrade) -> Vec<Finding> {
    let Some(from) = route.from.filter(|_| context.world.is_offline()) else { return Vec::new() };
    let finding = |(minor, nodes): (u32, Vec<&str>)| {
        let listed = names(&nodes, 3);
        let summary =
            format!("Version skew: the kubelet 1.{minor} on {listed} is newer than the API server, which is {from}");
        let doubt = "That version is only the one of the control plane's kubelets.".to_owned();
        Finding::new(CODE, Critical, format!("Node/{}", nodes[0]), summary)
            .part("now")
            .in_doubt(Some(&doubt).filter(|_| route.is_from_guessed && minor == from.minor + 1))
            .also_about("Node", nodes)
            .fix("Put the older kubelet back, or upgrade every API server before any other node.")
    };
    let workers = by_minor(context.world.nodes.iter().filter(|node| !node.is_control_plane()));
    workers.into_iter().filter(|(minor, _)| *minor > from.minor).map(finding).collect()
}

fn check_upgrade(upgrade @ &Upgrade { context, route, .. }: &Upgrade) -> Vec<Finding> {
    let finding = |(minor, nodes): (u32, Vec<&str>)| {
        let supported_until = first_too_new(minor);
        let on_the_way = |minor: u32| minor.max(*route.minors().start());
        let by_kubeadm = Some(on_the_way(minor.saturating_add(2))).filter(|it| route.platform.uses_kubeadm && *it < 29);
        let too_new = by_kubeadm.unwrap_or(on_the_way(supported_until));
        route.minors().contains(&too_new).then_some(())?;
        // Between two minors there is time to upgrade the kubelets; before the first there is none.
        let severity = if too_new == *route.minors().start() { Critical } else { Warning };
        let what = if too_new < supported_until { "kubeadm to upgrade to" } else { "an API server at" };
        let summary = format!("The kubelet 1.{minor} on {} is too old for {what} 1.{too_new}", names(&nodes, 3));
        let fix = format!("Upgrade those kubelets before the control plane moves to 1.{too_new}.");
        Some(Finding::new(CODE, severity, format!("Node/{}", nodes.first()?), summary).fix(fix).introduced())
    };
    by_minor(context.world.nodes.iter()).into_iter().filter_map(finding).chain(ahead(upgrade)).collect()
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
    test.fires(Critical, "1.22 on worker-1 is too old for kubeadm to upgrade to 1.24", kubelet("v1.22.9"));
    let ahead = test.fires(Critical, "1.25 on worker-1 is newer than the API server", |world| {
        world.read_as_files();
        kubelet("v1.25.3")(world);
    });
    assert!(!ahead.introduced);
    test.propose_upgrade("v1.24.3+k3s1");
    test.quiet("without kubeadm, two minors behind is allowed", kubelet("v1.22.9"));
    test.propose_upgrade("1.29");
    test.quiet("from 1.29, kubeadm allows three", |world| {
        world.version = Some("v1.28.4".into());
        NODE_NAMES.into_iter().for_each(|name| world.edit_node(name, |it| it.kubelet = Some("v1.26.9".into())));
    });
}
