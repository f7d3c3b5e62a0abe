use std::collections::BTreeMap;

use super::*;

rule! {
    /// Kubelets are too old for an API server on the way to the target release.
    ///
    /// It is critical for the next minor, and a warning for a later one. The skew of kube-proxy and of the controllers
    /// is not checked.
    ///
    /// What to do: upgrade those kubelets before the control plane moves to that minor.
    code: "version-skew",
    needs: [NODES],
    runs: [check_upgrade],
}

fn check_upgrade(&Upgrade { context, route, .. }: &Upgrade) -> Vec<Finding> {
    let mut by_minor: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    for node in context.world.nodes.iter() {
        if let Some(version) = node.kubelet.as_deref().and_then(Version::parse) {
            by_minor.entry(version.minor).or_default().push(&node.name);
        }
    }
    let finding = |(minor, nodes): (u32, Vec<&str>)| {
        let too_new = minor.saturating_add(if minor < 25 { 3 } else { 4 }).max(*route.minors().start());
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
    test.propose_upgrade("1.24");
    test.fires(Critical, "The kubelet 1.21 on worker-1 is too old", kubelet("v1.21.3"));
    test.quiet("two minors behind is allowed", kubelet("v1.22.9"));
}
