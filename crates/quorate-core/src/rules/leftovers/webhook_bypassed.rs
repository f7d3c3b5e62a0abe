use super::*;

rule! {
    /// Admission webhooks that `quorate webhook bypass` set to fail open still do.
    ///
    /// It is a warning, or info if something else has reverted the change and left its annotation.
    ///
    /// What to do: once their backends answer again, run `quorate webhook restore`.
    code: "webhook-bypassed",
    needs: [DNS_AND_WEBHOOKS],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |mark: &Mark| {
        let title = format!("Put back the admission webhooks of {}", mark.name);
        let undo = Offer::new(title, ["webhook", "restore", &subject(mark)]);
        about(cx, mark, CODE, format!("The admission webhooks of {} are bypassed", mark.name), Some(undo))
    };
    marks(cx, MarkKind::Bypassed).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    assert_eq!(
        test.fires(Warning, "are bypassed", marked(MarkKind::Bypassed, true)).fix,
        "quorate webhook restore Kind/ns/it"
    );
    test.fires(Info, "something has reverted that", marked(MarkKind::Bypassed, false));
    test.quiet("another emergency change", marked(MarkKind::Paused, true));
}
