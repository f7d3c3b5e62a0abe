//! What actions have left behind: emergency changes that are still in force, and runs that did not finish.

use crate::analysis::traffic;
use crate::model::text::{clean, clock, count, percent};
use crate::model::{Finding, Job, Mark, MarkKind, Offer, RunRecord, Severity, Time, World};

pub fn all(world: &World, now: Time) -> Vec<Finding> {
    let unfinished = world.runs().filter(|run| run.is_unfinished());
    // A StatefulSet that one of our own runs holds is told of by that run.
    let is_ours = |mark: &Mark| {
        let holds = |run: &RunRecord| run.recipe.job.host().is_some_and(|host| host.key() == mark.name);
        mark.kind == MarkKind::Held && world.runs().any(|run| (run.live || run.is_unfinished()) && holds(run))
    };
    let marks = world.vitals.iter().flat_map(|vitals| &vitals.marks).filter(|mark| !is_ours(mark));
    unfinished.map(|run| of_run(run, now)).chain(marks.map(|mark| of_mark(mark, now))).collect()
}

fn of_run(run: &RunRecord, now: Time) -> Finding {
    let steps = format!("{} of {}", run.finished.len(), count(run.recipe.steps.len(), "step"));
    let summary = clean(&format!("An action did not finish: {} ({} after {steps})", run.recipe.title, run.state()));
    let undo =
        if run.can_be_undone() { format!(", or roll it back with `quorate undo {}`", run.id) } else { String::new() };
    let stepped_back = of_traffic(run);
    // To resume or roll back a ramp that its gates stopped would send traffic to what has just failed.
    let offers = if stepped_back.is_some() { Vec::new() } else { run.offers() };
    let (summary, fix) =
        stepped_back.unwrap_or((summary, format!("Carry it on with `quorate resume {}`{undo}.", run.id)));
    let finding = Finding::new("run-unfinished", Severity::Warning, clean(&run.recipe.target), summary)
        .part(&run.id)
        .evidence([format!("{} began it at {}.", run.who, clock(run.began, now))])
        .evidence(
            run.writes.last().map(|(at, write)| format!("Its last write, at {}, was to {write}.", clock(*at, now))),
        )
        .evidence(run.ended.iter().map(|(_, _, detail)| detail.clone()))
        .evidence([format!("If it was dealt with otherwise: quorate journal --dismiss {}", run.id)])
        .fix(fix)
        .offer(offers);
    Finding { since: Some(run.began), ..finding }
}

/// A ramp that ended in good order holds a share, and to stay there is often the best choice.
fn of_traffic(run: &RunRecord) -> Option<(String, String)> {
    let (Job::Traffic(job), [left]) = (&run.recipe.job, &traffic::meant_by(run)[..]) else { return None };
    let (share, (_, _, why)) = (percent(left.percent?), run.ended.as_ref()?);
    // Any other ending may have left some instance elsewhere.
    let why = why.split_once(" Stepped back to ")?.0;
    let fix = format!("It can stay at {share}. Once the cause is mended: `quorate resume {}`.", run.id);
    Some((clean(&format!("The ramp of {} stepped back to {share}. {why}", job.route.name)), fix))
}

fn of_mark(mark: &Mark, now: Time) -> Finding {
    let (subject, name) = (format!("{}/{}", mark.object_kind, mark.name), mark.name.as_str());
    let (code, what, offer) = match mark.kind {
        MarkKind::Bypassed => (
            "webhook-bypassed",
            format!("The admission webhooks of {name} are bypassed"),
            Some(Offer::new(format!("Put back the admission webhooks of {name}"), ["webhook", "restore", &subject])),
        ),
        MarkKind::Paused => (
            "autoscaler-paused",
            format!("The autoscaler {name} is paused"),
            Some(Offer::new(format!("Resume the autoscaler {name}"), ["autoscaler", "resume", name])),
        ),
        MarkKind::Held => ("rollout-held", format!("The StatefulSet {name} is held on OnDelete for scaling"), None),
    };
    let made =
        mark.made.as_ref().map(|(by, at)| format!(" (by {by}, planned at {})", clock(*at, now))).unwrap_or_default();
    let (severity, summary) = match mark.in_force {
        true => (Severity::Warning, format!("{what}{made}")),
        false => (
            Severity::Info,
            format!("{subject} was changed in an emergency{made}; something has reverted that, and left the record"),
        ),
    };
    let fix = match &offer {
        Some(offer) => format!("quorate {}", offer.words()),
        None => format!(
            "Unless that run is still going, finish it: quorate etcd scale {name} with the size that it should have."
        ),
    };
    let finding = Finding::new(code, severity, subject, summary)
        .evidence([format!("Before, it had {}.", mark.original)])
        .fix(fix)
        .offer(offer);
    Finding { since: mark.made.as_ref().map(|(_, at)| *at), ..finding }
}
