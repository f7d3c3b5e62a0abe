use super::*;
use crate::sources::api_services::ApiService;

rule! {
    /// An APIService that `quorate apiservice remove` deleted from this machine has not come back.
    ///
    /// It is a warning for a day, and then info, since it may be gone for good. Whatever used that API gets no answer.
    ///
    /// What to do: once its backend works again, run `quorate undo ID`, or install it again.
    code: "api-service-removed",
    needs: [JOURNAL, API_SERVICES],
}

fn check(cx: &Context) -> Vec<Finding> {
    let mut seen = std::collections::BTreeSet::new();
    let finding = |run: &RunRecord| {
        let Op::Delete { object, .. } = &run.recipe.steps.first()?.op else { return None };
        let is_back = cx.world.all::<ApiService>().any(|it| it.name == object.name);
        (object.kind == "APIService" && !is_back && seen.insert(object.name.clone())).then_some(())?;
        let severity = if seconds_between(run.began, cx.now) < 86_400.0 { Warning } else { Info };
        let summary =
            format!("The aggregated API {} is removed (by {}, at {})", object.name, run.who, clock(run.began, cx.now));
        let finding = Finding::new(CODE, severity, text::clean(&object.to_string()), text::clean(&summary));
        let finding = finding.fix_after("Bring its backend back", format!("run: quorate undo {}", run.id));
        Some(finding.offer(run.offers()).since(Some(run.began)))
    };
    cx.world.runs().rev().filter(|run| run.is_done() && !run.undone).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let remove = |world: &mut World| {
        let object = ObjectRef::of("apiregistration.k8s.io/v1", "APIService", None, "v1.a.io");
        let steps = vec![Step::new("Delete it", Op::Delete { object, uid: None, saved: None })];
        world.put(Event::Journal(vec![run(Recipe { steps, ..plan(Vec::new()).recipe }, Outcome::Done)]));
    };
    test.fires(Warning, "The aggregated API v1.a.io is removed", remove);
    test.quiet("it was installed again", |world| {
        remove(world);
        world.keep([ApiService { name: "v1.a.io".into(), ..ApiService::default() }]);
    });
}
