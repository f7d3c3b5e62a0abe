use super::*;
use crate::rules::links;

rule! {
    /// Admission webhooks that `quorate webhook bypass` set to fail open still do.
    ///
    /// It is a warning, or info if something else has reverted the change and left its annotation. While a backend
    /// has no ready endpoint, the finding says so and does not offer to restore the webhooks.
    ///
    /// What to do: once their backends answer again, run `quorate webhook restore`.
    code: "webhook-bypassed",
    needs: [DNS_AND_WEBHOOKS],
}

fn dead_backend<'a>(cx: &Context<'a>, mark: &Mark) -> Option<&'a Backend> {
    let bypassed = cx.world.vitals.iter().flat_map(|vitals| &vitals.fail_open).filter(|it| it.subject == subject(mark));
    bypassed.flat_map(|hook| &hook.backend).find(|backend| backend.ready == 0)
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |mark: &Mark| {
        let title = format!("Put back the admission webhooks of {}", mark.name);
        let undo = Offer::new(title, ["webhook", "restore", &subject(mark)]);
        let what = format!("The admission webhooks of {} are bypassed", mark.name);
        let Some(backend) = dead_backend(cx, mark) else { return about(cx, mark, CODE, what, Some(undo)) };
        let mut finding = about(cx, mark, CODE, what, None);
        finding.summary += ", and the backend is still down";
        let first = links::fix_of_service(cx, &backend.service).unwrap_or_else(|| "Bring the backend back".into());
        finding.evidence([backend.describe()]).fix(format!("{first}. Then: quorate {}", undo.words()))
    };
    marks(cx, MarkKind::Bypassed).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    assert_eq!(
        test.fires(Warning, "are bypassed", marked(MarkKind::Bypassed, true)).fix,
        "quorate webhook restore Kind/ns/it"
    );
    let still_dead = test.fires(Warning, "the backend is still down", |world| {
        marked(MarkKind::Bypassed, true)(world);
        world.edit_vitals(|it| {
            let hook = it.webhooks.remove(0);
            it.fail_open.push(Webhook { subject: "Kind/ns/it".into(), backend: Some(backend("opa/opa", 0)), ..hook });
        });
    });
    assert!(still_dead.actions.is_empty() && still_dead.fix.starts_with("Bring the backend back"), "{still_dead:?}");
    test.fires(Info, "something has reverted that", marked(MarkKind::Bypassed, false));
    test.quiet("another emergency change", marked(MarkKind::Paused, true));
}
