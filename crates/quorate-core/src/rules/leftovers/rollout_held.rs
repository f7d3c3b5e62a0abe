use super::*;

rule! {
    /// A StatefulSet that `quorate etcd scale` set to OnDelete is still on it.
    ///
    /// It is a warning, or info if something else has reverted the change and left its annotation. A run in this
    /// machine's journal is reported as `run-unfinished` instead.
    ///
    /// What to do: unless that run is still going, run `quorate etcd scale` again with the size that it should have.
    code: "rollout-held",
    needs: [DNS_AND_WEBHOOKS],
}

fn check(cx: &Context) -> Vec<Finding> {
    let is_ours = |mark: &Mark| {
        let mut open = cx.world.runs().filter(|run| run.live || run.is_unfinished());
        open.any(|run| run.recipe.job.host().is_some_and(|host| host.key() == mark.name))
    };
    let finding = |mark: &Mark| {
        let name = &mark.name;
        about(cx, mark, CODE, format!("The StatefulSet {name} is held on OnDelete for scaling"), None).fix(format!(
            "Unless that run is still going, finish it: quorate etcd scale {name} with the size that it should have."
        ))
    };
    marks(cx, MarkKind::Held).filter(|mark| !is_ours(mark)).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Warning, "ns/it is held on OnDelete", marked(MarkKind::Held, true));
    test.quiet("another emergency change", marked(MarkKind::Paused, true));
}
