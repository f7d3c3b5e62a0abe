use super::*;

rule! {
    /// A Node's providerID is empty, or is not `yandex://ID`.
    ///
    /// It is a warning. At an empty one, v0.33.0 to v0.33.5 of the controller stop the sync of every Service.
    ///
    /// What to do: patch an empty providerID. A wrong one cannot be changed: delete the Node, and let its kubelet
    /// register again.
    code: "node-provider-id",
    needs: [SERVICES, NODES],
    also_reads: [YANDEX_CLOUD],
}

fn check(cx: &Context) -> Option<Finding> {
    let lb @ LbState { fleet, exposure, .. } = cx.balancers.as_ref()?;
    let is_in_yandex = exposure.controller.is_some() || fleet.nodes.values().any(|node| node.is_in_yandex());
    let has_vm = |node: &Node| fleet.vm(&node.name).is_some();
    let fault = |node: &Node| match node.provider_id() {
        ProviderId::Empty if node.cloud.uninitialized => None,
        ProviderId::Empty if has_vm(node) || (is_in_yandex && fleet.eligible(node) != Eligible::No) => Some(
            "has an empty providerID, at which v0.33.0 to v0.33.5 of the controller stop the sync of every Service"
                .into(),
        ),
        // Another provider's node, in a hybrid cluster, is rightly passed over.
        ProviderId::Other(id) if node.is_in_yandex() || has_vm(node) => {
            Some(format!("has the providerID {id}, not yandex://ID"))
        }
        _ => None,
    };
    let (finding, node) = about_nodes(lb, CODE, "A providerID is empty or wrong", fault)?;
    let patch =
        format!(r#"{{"spec":{{"providerID":"yandex://{}"}}}}"#, fleet.vm(&node.name).map_or("ID", |(vm, _)| &vm.id));
    Some(finding.fix(match node.cloud.provider_id {
        None => format!("kubectl patch node {} -p {}", shell_word(&node.name), shell_word(&patch)),
        Some(_) => "A providerID cannot be changed: delete the Node, and let its kubelet register again.".into(),
    }))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let empty = test.fires(Warning, "empty or wrong: worker-1", |world| {
        world.edit_node("worker-1", |it| it.cloud.provider_id = None)
    });
    assert!(empty.fix.contains("yandex://vm-worker-1"));
    test.quiet("another provider's node in a hybrid cluster", |world| {
        let cloud = NodeInCloud { provider_id: Some("aws:///eu-west-1a/i-1".into()), ..NodeInCloud::default() };
        world.put(Event::Nodes(Update::Put(Node { cloud, ..node("far", 99) })));
    });
}
