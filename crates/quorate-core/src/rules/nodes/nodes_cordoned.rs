use super::*;

rule! {
    /// Four in five workers are cordoned, so new pods find no node.
    ///
    /// It is a warning, from two workers up, and critical if it is all of them.
    ///
    /// What to do: stop whatever cordons them, and uncordon those that are well.
    code: "nodes-cordoned",
    needs: [NODES],
}

fn check(cx: &Context) -> Option<Finding> {
    let workers = || cx.world.nodes.iter().filter(|node| !node.is_control_plane() && !cx.world.is_offline());
    // Labels are slow to read on thousands of nodes.
    cx.world.node_summary().cordoned.first()?;
    let (cordoned, all): (Vec<_>, _) =
        (workers().filter(|node| node.cordoned).map(|node| &node.name).collect(), workers().count());
    (cordoned.len() >= 2 && cordoned.len() * 5 >= all * 4).then_some(())?;
    let summary =
        format!("{} of {} are cordoned, so new pods find no node", number(cordoned.len()), count(all, "worker"));
    let finding = Finding::new(
        CODE,
        if cordoned.len() == all { Critical } else { Warning },
        format!("Node/{}", cordoned[0]),
        summary,
    )
    .evidence([format!("The nodes are {}.", names(&cordoned, 8))])
    .fix(format!("Stop whatever cordons them. Then, for each: kubectl uncordon {}", shell_word(cordoned[0])));
    Some(finding.also_about("Node", cordoned).affects([SCHEDULING]))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let cordon = |names: &'static [&str]| {
        move |world: &mut World| names.iter().for_each(|name| world.edit_node(name, |it| it.cordoned = true))
    };
    test.fires(Critical, "2 of 2 workers are cordoned", cordon(&["worker-1", "worker-2"]));
    test.quiet("one is being drained", cordon(&["worker-1"]));
}
