use super::*;

rule! {
    /// The upgrade takes the last taint from control-plane nodes, so that any pod may run there.
    ///
    /// It is a warning. kubeadm 1.25 removes the old taint, and relies on 1.24 having added the new one.
    ///
    /// What to do: add the new taint before the upgrade.
    code: "control-plane-untainted",
    needs: [NODES],
    runs: [check_step],
}

fn check_step(what_if: &WhatIf) -> Option<Finding> {
    what_if.step().by_platform?;
    let is_reserved = |node: &Node| node.taints.iter().any(|taint| taint.effect != "PreferNoSchedule");
    let opened = what_if
        .touched
        .iter()
        .filter(|(before, after)| is_reserved(before) && after.as_ref().is_some_and(|after| !is_reserved(after)));
    let nodes: Vec<_> = opened.map(|(node, _)| &node.name).collect();
    let summary =
        format!("{} would leave {} with no taint, so any pod may run there", what_if.title(), names(&nodes, 3));
    let words: Vec<_> = nodes.iter().map(|node| shell_word(node)).collect();
    let finding = Finding::new(CODE, Warning, format!("Node/{}", nodes.first()?), summary).also_about("Node", nodes);
    let fix = format!("kubectl taint node {} {CONTROL_PLANE}:NoSchedule", words.join(" "));
    Some(finding.evidence(what_if.step().explanation()).fix(fix))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let tainted_at = |version: &'static str| {
        move |world: &mut World| {
            world.version = Some(version.into());
            world.edit_node("cp-1", |node| {
                node.labels.set(CONTROL_PLANE, Some(""));
                node.taints = vec![Taint { key: MASTER.into(), value: String::new(), effect: "NoSchedule".into() }];
            });
        }
    };
    test.propose_upgrade("1.25");
    test.fires(Warning, "Upgrading to 1.25 would leave cp-1 with no taint", tainted_at("v1.24.3"));
    test.quiet("1.24 adds the new taint first", tainted_at("v1.23.6"));
}
