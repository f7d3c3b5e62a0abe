use super::*;

rule! {
    /// The cluster autoscaler that `quorate autoscaler pause` stopped is still stopped.
    ///
    /// It is a warning, or info if something else has reverted the change and left its annotation.
    ///
    /// What to do: once the incident is over, run `quorate autoscaler resume`.
    code: "autoscaler-paused",
    needs: [DNS_AND_WEBHOOKS],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |mark: &Mark| {
        let undo = Offer::new(format!("Resume the autoscaler {}", mark.name), ["autoscaler", "resume", &mark.name]);
        about(cx, mark, CODE, format!("The autoscaler {} is paused", mark.name), Some(undo))
    };
    marks(cx, MarkKind::Paused).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    assert_eq!(test.fires(Warning, "is paused", marked(MarkKind::Paused, true)).fix, "quorate autoscaler resume ns/it");
    test.quiet("another emergency change", marked(MarkKind::Bypassed, true));
}
