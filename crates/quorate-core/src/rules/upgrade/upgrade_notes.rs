use super::*;

rule! {
    /// Releases on the way have changes that quorate cannot check.
    ///
    /// It is info.
    ///
    /// What to do: check each note in its evidence against your cluster.
    code: "upgrade-notes",
    also_reads: [NODES],
    runs: [check_upgrade],
}

fn check_upgrade(&Upgrade { route, .. }: &Upgrade) -> Option<Finding> {
    let (minors, upgrades) = (route.minors(), route.from.map_or(0, |from| route.to.minor.saturating_sub(from.minor)));
    let several = format!("This is {upgrades} upgrades: no minor may be skipped, and the kubelets follow after each.");
    let of_releases =
        data().releases(&minors).flat_map(|it| it.notes.iter().map(|note| format!("1.{}: {note}.", it.minor)));
    let notes: Vec<_> = (upgrades > 1).then_some(several).into_iter().chain(of_releases).collect();
    let summary =
        format!("{} on the way to {}, which cannot be checked from here", count(notes.len(), "note"), route.to);
    let finding = Finding::new(CODE, Info, "Cluster/kubernetes", summary).fix("Check each against your cluster.");
    (!notes.is_empty()).then(|| finding.evidence(notes).introduced())
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.propose_upgrade("1.25");
    assert!(test.fires(Info, "on the way to 1.25", |_| {}).evidence[0].starts_with("This is 2 upgrades"));
    test.propose_upgrade("1.23.17");
    test.quiet("a patch release has no notes", |_| {});
}
