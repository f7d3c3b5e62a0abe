use super::*;
use crate::analysis::traffic;
use crate::model::text::{clean, percent};

rule! {
    /// The journal on this machine has a run that wrote something and did not finish.
    ///
    /// It is a warning. A traffic ramp that stepped back can stay where it is.
    ///
    /// What to do: run `quorate resume ID` or `quorate undo ID`. If it was dealt with in another way, run
    /// `quorate journal --dismiss ID`.
    code: "run-unfinished",
    needs: [JOURNAL],
}

fn check(cx: &Context) -> Vec<Finding> {
    cx.world.runs().filter(|run| run.is_unfinished()).map(|run| of_run(run, cx.now)).collect()
}

fn of_run(run: &RunRecord, now: Time) -> Finding {
    let (id, steps) = (&run.id, format!("{} of {}", run.finished.len(), count(run.recipe.steps.len(), "step")));
    let (summary, fix, offers) = match stepped_back(run) {
        // To resume or roll back a ramp that its gates stopped would send traffic to what has just failed.
        Some((route, share, why)) => (
            format!("The ramp of {route} stepped back to {share}. {why}"),
            format!("It can stay at {share}. Once the cause is fixed: `quorate resume {id}`."),
            Vec::new(),
        ),
        None => {
            let undo =
                if run.can_be_undone() { format!(", or roll it back with `quorate undo {id}`") } else { String::new() };
            let summary = format!("An action did not finish: {} ({} after {steps})", run.recipe.title, run.state());
            (summary, format!("Continue it with `quorate resume {id}`{undo}."), run.offers())
        }
    };
    let last_write =
        run.writes.last().map(|(at, write)| format!("Its last write, at {}, was to {write}.", clock(*at, now)));
    Finding::new(CODE, Warning, clean(&run.recipe.target), clean(&summary))
        .part(id)
        .evidence([format!("{} began it at {}.", run.who, clock(run.began, now))])
        .evidence(last_write)
        .evidence(run.ended.iter().map(|(_, _, detail)| detail.clone()))
        .evidence([format!("If it was dealt with otherwise: quorate journal --dismiss {id}")])
        .fix(fix)
        .offer(offers)
        .since(Some(run.began))
}

/// The route, the share that it holds, and why. After any other ending, some instance may have other weights.
fn stepped_back(run: &RunRecord) -> Option<(&str, String, &str)> {
    let (Job::Traffic(job), [left]) = (&run.recipe.job, &traffic::meant_by(run)[..]) else { return None };
    let (why, _) = run.ended.as_ref()?.2.split_once(STEPPED_BACK)?;
    Some((&job.route.name, percent(left.percent?), why))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let journal = |run| move |world: &mut World| world.put(Event::Journal(vec![run]));
    let failed = || run(plan(Vec::new()).recipe, Outcome::Failed);
    assert_eq!(test.fires(Warning, "did not finish: Cordon cp-1", journal(failed())).actions.len(), 2);
    test.quiet("it was stopped before its first write", journal(RunRecord { writes: Vec::new(), ..failed() }));
}
