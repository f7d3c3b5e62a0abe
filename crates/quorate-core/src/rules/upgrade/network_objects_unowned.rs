use super::*;

rule! {
    /// No GitOps tool, Helm release or operator owns some of the network's objects.
    ///
    /// It is a warning, because there may be no copy to restore them from.
    ///
    /// What to do: save them with `quorate export > network-objects.yaml`.
    code: "network-objects-unowned",
    needs: [WORKLOADS],
    runs: [check_upgrade],
}

fn check_upgrade(upgrade: &Upgrade) -> Option<Finding> {
    let unowned = upgrade.context.world.objects().filter(|it| it.network && it.owner.is_none() && it.id.file.is_none());
    let unowned: Vec<_> = unowned.map(|object| object.id.to_string()).collect();
    let all = count(unowned.len(), "network object");
    let summary = format!("No GitOps tool or Helm release owns {all}, so there may be no copy to restore");
    let finding = Finding::new(CODE, Warning, unowned.first()?, summary);
    Some(finding.evidence([format!("They are {}.", names(&unowned, 20))]).fix("quorate export > network-objects.yaml"))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let owned_by = |owner: Option<&str>| {
        let object = Object { network: true, owner: owner.map(Into::into), ..object("BGPPeer", "it") };
        move |world: &mut World| world.edit_inventory(|inventory| inventory.objects.push(object.into()))
    };
    test.propose_upgrade("1.24");
    test.fires(Warning, "owns 1 network object", owned_by(None));
    test.quiet("Argo CD owns it", owned_by(Some("Argo CD")));
}
