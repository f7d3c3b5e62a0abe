use std::collections::BTreeSet;

use super::*;
use crate::sources::events::What;
use crate::sources::preemptions::{self, PreemptionParty};

rule! {
    /// Pods were preempted by pods of a higher priority, and their replacements find no node.
    ///
    /// It is critical from two such pods, and a warning for one. Pods of Jobs and pods with a negative priority are
    /// meant to give way, and do not count. Three preemptions in 10 minutes with no such pod left waiting are info.
    ///
    /// What to do: scale the preempting workload down, and then correct the PriorityClasses. Existing pods keep
    /// their old priority.
    code: "pods-preempted",
    needs: [EVENTS, PREEMPTIONS],
}

fn check(cx: &Context) -> Option<Finding> {
    let (notices, parties) = (preemptions::notices(cx), cx.world.all::<PreemptionParty>());
    let newest = notices.first()?;
    let waiting: Vec<_> =
        parties.clone().filter(|it| !it.is_preemptor && it.priority >= 0 && !it.owner.starts_with("Job/")).collect();
    let severity = match waiting.len() {
        0 => (notices.iter().filter(|it| cx.seconds_since(it.last) < 600.0).count() >= 3).then_some(Info)?,
        1 => Warning,
        _ => Critical,
    };
    let preemptor = parties.clone().find(|it| it.is_preemptor);
    let named = if let What::Preempted(Some(pod)) = &newest.what { pod } else { &newest.object };
    let subject = preemptor.map_or(named.to_string(), |it| it.owner.clone());
    let who = if *named == newest.object && preemptor.is_none() {
        "A pod with a higher priority".into()
    } else {
        spoken(&subject)
    };
    let class =
        preemptor.and_then(|it| it.class.as_ref()).map(|class| format!(" (PriorityClass {class})")).unwrap_or_default();
    let victims: BTreeSet<_> = waiting.iter().map(|it| spoken(&it.owner)).collect();
    let left = if victims.is_empty() {
        String::new()
    } else {
        format!(", and {} of {} found no other node", number(waiting.len()), names(&victims, 2))
    };
    let priorities = preemptor
        .zip(waiting.first())
        .map(|(high, low)| format!("Its priority is {}, and theirs {}.", high.priority, low.priority));
    let fix = match subject.starts_with("Deployment/") || subject.starts_with("StatefulSet/") {
        true => format!("Scale it down, then correct the PriorityClasses: {}", kubectl("scale --replicas=0", &subject)),
        false => "Stop the preempting pods, then correct the PriorityClasses.".into(),
    };
    let finding =
        Finding::new(CODE, severity, &subject, format!("{who}{class} preempted {}{left}", count(notices.len(), "pod")))
            .evidence(
                [format!("The last was {} at {}.", newest.object, clock(newest.last, cx.now))]
                    .into_iter()
                    .chain(priorities),
            );
    Some(finding.since(notices.last().map(|it| it.first)).fix(fix))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let preempt = |owner: &'static str, priority| {
        move |world: &mut World| {
            (1..=2).for_each(|n| world.report(&format!("Pod/shop/web-{n}"), "Preempted", ""));
            let high = PreemptionParty {
                owner: "Deployment/a/big".into(),
                is_preemptor: true,
                priority: 1_000,
                class: Some("urgent".into()),
            };
            let low = PreemptionParty { owner: owner.into(), priority, ..PreemptionParty::default() };
            world.keep([high, low.clone(), low]);
        }
    };
    test.fires(
        Critical,
        "Deployment a/big (PriorityClass urgent) preempted 2 pods, and 2 of Deployment shop/web found",
        preempt("Deployment/shop/web", 0),
    );
    test.quiet("placeholders give way", preempt("Deployment/shop/web", -10));
    test.quiet("so do Jobs", preempt("Job/shop/web", 0));
}
