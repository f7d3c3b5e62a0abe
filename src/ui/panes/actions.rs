//! The list of actions, a plan, a run and the journal.

use std::sync::Arc;

use quorate_backends::listing::Listed;
use quorate_core::analysis::briefing::{self, Weight, blocked_by};
use quorate_core::analysis::report;
use quorate_core::model::text::{age, clean, clock, count, meter};
use quorate_core::model::{Offer, Outcome, Pace, Progress, RunRecord, Severity, StepState, Verdict};
use quorate_engine::View;

use super::render_context::Context;
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row};
use crate::ui::screen::{Planning, Screen};

/// What each does, its first words, and the words to add.
const CATALOGUE: [(&str, &str, &str); 35] = [
    ("Roll an object back", "rollback", "KIND/[NAMESPACE/]NAME"),
    ("Bring a deleted object back", "undelete", "KIND/[NAMESPACE/]NAME [--snapshot FILE]"),
    ("Throttle a client", "throttle", "USER"),
    ("Stop throttling a client", "unthrottle", "USER"),
    ("Suspend an admission policy", "policy suspend", "POLICY"),
    ("Resume suspended policies", "policy resume", ""),
    ("Remove a dead APIService", "apiservice remove", "NAME"),
    ("Approve the CSRs of existing nodes", "csr approve", ""),
    ("Remove a taint", "node untaint", "KEY[=VALUE][:EFFECT]"),
    ("Set or remove node labels", "node label", "NODE... KEY=VALUE|KEY-"),
    ("Cordon nodes", "node cordon", "NODE..."),
    ("Uncordon nodes", "node uncordon", "NODE..."),
    ("Rewrite a BGPPeer's selector", "bgp set-selector", "PEER --peer-selector|--node-selector 'EXPR'"),
    ("Bypass a dead webhook", "webhook bypass", "CONFIGURATION"),
    ("Put bypassed webhooks back", "webhook restore", ""),
    ("Pause the cluster autoscaler", "autoscaler pause", ""),
    ("Resume the cluster autoscaler", "autoscaler resume", ""),
    ("Restart a program on a node", "restart", "PROGRAM HOST"),
    ("Renew the control plane's certificates", "certs renew", ""),
    ("Scale etcd", "etcd scale", "[NAMESPACE/NAME] --limits memory=2Gi [--mode in-place]"),
    ("Restart etcd", "etcd restart", "[NAMESPACE/NAME]"),
    ("Save a snapshot of etcd", "etcd save", "FILE"),
    ("Restore etcd from a snapshot", "etcd restore", "FILE | --kubedb NAMESPACE/NAME"),
    ("Back up KubeDB's etcd", "etcd backup", "NAMESPACE/NAME"),
    ("Get etcd's quorum back", "etcd recover", ""),
    ("Move etcd's leader", "etcd move-leader", ""),
    ("Defragment etcd", "etcd defrag", ""),
    ("Compact etcd", "etcd compact", ""),
    ("Get etcd out of NOSPACE", "etcd reclaim", ""),
    ("Remove a dead etcd member", "etcd remove-member", "MEMBER"),
    ("Take nodes out of the balancers", "lb exclude", "NODE..."),
    ("Put nodes back in the balancers", "lb include", "NODE..."),
    ("Sync a target group", "lb sync", ""),
    ("Set a route's share of traffic", "traffic set", "NAME PERCENT"),
    ("Ramp a route's traffic up", "traffic ramp", "NAME"),
];

/// Only the first action of the worst cause, or what the walkthrough asks for. An undo may bring an outage back.
fn is_recommended(view: &View, offer: &Offer) -> bool {
    let findings = &view.analysis.findings;
    let worst = findings.iter().map(|finding| finding.severity).min().filter(|worst| *worst < Severity::Info);
    let causes = findings.iter().filter(|it| Some(it.severity) == worst && it.caused_by.is_none());
    let of_findings = causes.filter_map(|it| it.actions.first());
    let of_step = view.world.guide.iter().flat_map(|guide| guide.step()).flat_map(|step| &step.offers);
    offer.arguments.first().is_some_and(|word| word != "undo")
        && of_findings.chain(of_step).any(|it| it.arguments == offer.arguments)
}

pub fn list(context: &Context, offers: &[Offer]) -> Content {
    let mut content = Content { wrap: true, ..Content::table("Actions", ["ACTION", "COMMAND"], [0, 0]) };
    for offer in offers {
        let tone = if is_recommended(context.view, offer) { Tone::Accent } else { Tone::Plain };
        let title = clean(&format!("{}{}", offer.title, if offer.is_stopgap() { " (temporary)" } else { "" }));
        content.rows.push(Row::new(offer.words(), tone, [title]).opening(Screen::Plan(offer.arguments.clone())));
    }
    if context.view.playhead.is_some() {
        content.columns.truncate(1);
        content.headline = format!("{} that the responder looked at", count(offers.len(), "plan"));
        return content;
    }
    for (title, words, rest) in CATALOGUE {
        let opens = match rest {
            _ if words == "etcd scale" => Screen::Listing(Listed::Etcds, None),
            "" => Screen::Plan(words.split(' ').map(Into::into).collect()),
            _ => Screen::Typing(format!("do {words} ")),
        };
        content.rows.push(Row::new(title, Tone::Plain, [title.into(), format!("{words} {rest}")]).opening(opens));
    }
    content.headline = "each opens a plan, and changes nothing yet".into();
    if let Some(why) = &context.view.world.read_only {
        content.note(Tone::Warning, format!("Read-only: {why}. Plans can only be previewed."));
    }
    content
}

pub fn plan(context: &Context, words: &[String], planning: &Planning, width: usize) -> Content {
    let mut content = Content::text("Plan", width);
    let plan = match &planning.plan {
        Some(Ok(plan)) => plan,
        other => {
            let mut offers = context.view.analysis.findings.iter().flat_map(|finding| &finding.actions);
            let offer = offers.find(|offer| offer.arguments == words);
            content.note(Tone::Heading, clean(&offer.map_or(words.join(" "), |offer| offer.title.clone())));
            return match other {
                Some(Err(failure)) => content.with_failure(Tone::Warning, "it cannot be planned", failure),
                _ => content.with_verdict(Tone::Loading, "checking the guards"),
            };
        }
    };
    let (recipe, blocked) = (&plan.recipe, blocked_by(plan, &planning.overrides));
    let nowhere = if recipe.job.is_outside_the_cluster() { "" } else { "no kubeconfig" };
    content.badge = Badge::Text(Tone::Heading, clean(recipe.cluster.context.as_deref().unwrap_or(nowhere)));
    content.clipboard = Some(format!("quorate {}", Offer::new("", words).words()));
    let resumed = if plan.resumes.is_some() { "Resume: " } else { "" };
    content.note(Tone::Heading, clean(&format!("{resumed}{}", recipe.title)));
    if recipe.steps.is_empty() {
        return content.with_verdict(Tone::Fine, "no change is needed");
    }
    let recorded = context.view.playhead.iter().flat_map(|it| it.plans.iter()).find(|it| Arc::ptr_eq(&it.plan, plan));
    match &blocked {
        _ if let Some(it) = recorded => {
            content.verdict(Tone::Stale, format!("as it was planned at {}", clock(it.at, context.now)))
        }
        _ if context.view.world.read_only.is_some() => {
            content.verdict(Tone::Warning, "a preview: this console is read-only")
        }
        Some(_) if plan.first.is_some() => content.verdict(Tone::Critical, "blocked until another action has run"),
        Some(guards) => content.verdict(Tone::Critical, format!("blocked by {guards}")),
        None if planning.overrides.is_empty() => content.verdict(Tone::Fine, "every guard passes"),
        None => content.verdict(Tone::Warning, format!("ready, with {}", count(planning.overrides.len(), "override"))),
    }
    if let Some(first) = plan.first.as_ref().filter(|_| blocked.is_some()) {
        let key = context.key(Command::Open);
        content.note(Tone::Accent, clean(&format!("First: {}. Press {key} for that plan.", first.title)));
    }
    content.write(Tone::Faint, "", &clean(&format!("On {}", recipe.cluster.name())));
    let mut sections = briefing::sections(plan, &planning.overrides);
    // Whatever blocks must be visible without scrolling.
    let is_urgent = |weight: &Weight| !matches!(weight, Weight::Plain | Weight::Guard(Verdict::Pass));
    let urgent: Vec<_> = sections
        .iter_mut()
        .flat_map(|it| it.lines.extract_if(.., |line| is_urgent(&line.0)).collect::<Vec<_>>())
        .collect();
    let (guards, warnings) = urgent.into_iter().partition(|line| line.0 != Weight::Warning);
    let on_top = [
        briefing::Section { heading: "Guards that do not pass", lines: guards },
        briefing::Section { heading: "Warnings", lines: warnings },
    ];
    for section in on_top.into_iter().chain(sections).filter(|section| !section.lines.is_empty()) {
        content.write(Tone::Heading, "", section.heading);
        for (weight, lead, text) in section.lines {
            let tone = match weight {
                Weight::Plain | Weight::Guard(Verdict::Pass) => Tone::Plain,
                Weight::Warning | Weight::Overridden => Tone::Warning,
                Weight::Guard(Verdict::Unknown) => Tone::Unknown,
                Weight::Guard(Verdict::Fail) => Tone::Critical,
            };
            content.write(tone, &format!("  {lead}"), &text);
        }
    }
    content
}

fn outcome_tone(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Done => Tone::Fine,
        Outcome::Blocked | Outcome::Aborted => Tone::Warning,
        _ => Tone::Critical,
    }
}

/// `running 2/5`.
pub fn standing(run: &Progress) -> (Tone, String) {
    let (tone, word) = match (&run.ending, run.pace) {
        (Some(ending), _) => (outcome_tone(ending.outcome), ending.outcome.word()),
        (None, Pace::Go) => (Tone::Loading, "running"),
        (None, Pace::Pause) if run.ramp.is_some() => (Tone::Warning, "held"),
        (None, Pace::Pause) => (Tone::Warning, if run.paused { "paused" } else { "pausing" }),
        (None, Pace::Abort) => (Tone::Warning, "aborting"),
    };
    let done = run.steps.iter().filter(|(_, state)| *state == StepState::Done).count();
    (tone, format!("{word} {done}/{}", run.steps.len()))
}

pub fn run(context: &Context, width: usize) -> Content {
    let (mut content, now) = (Content::text("Run", width), context.now);
    let own = context.view.world.run.as_ref();
    let is_elsewhere = |run: &&RunRecord| run.live && own.is_none_or(|own| own.ending.is_some() && own.run != run.id);
    if let Some(other) = context.view.world.runs().rfind(is_elsewhere) {
        return past_run(context, &other.id, width);
    }
    let Some(run) = own else {
        return content.with_verdict(Tone::Absent, "no action has been started in this console");
    };
    (content.tone, content.headline) = standing(run);
    let elapsed = age(run.began, run.ending.as_ref().map_or(now, |ending| ending.at));
    content.badge = Badge::Text(Tone::Faint, format!("{}, {elapsed}", run.run));
    content.note(Tone::Heading, &run.title);
    if let Some(ending) = &run.ending {
        content.note(outcome_tone(ending.outcome), &ending.detail);
        if ending.outcome != Outcome::Done && !ending.next.is_empty() {
            let key = context.key(Command::Actions);
            content.note(Tone::Accent, format!("Press {key} to resume it or roll it back."));
        }
    }
    match &run.ramp {
        Some(ramp) => super::ramp::write(context, run, ramp, &mut content),
        None => write_steps(context, run, &mut content),
    }
    content.section("Newest first");
    for (at, text) in run.log.iter().rev().take(500) {
        content.write(Tone::Plain, &format!("{} ", clock(*at, now)), text);
    }
    content
}

fn write_steps(context: &Context, run: &Progress, content: &mut Content) {
    // A long list shows the part where the work is.
    let front = run.steps.iter().position(|(_, state)| *state != StepState::Done).unwrap_or(run.steps.len());
    for (i, (title, state)) in run.steps.iter().enumerate().skip(front.saturating_sub(8)).take(13) {
        let (mark, tone) = match state {
            StepState::Waiting => (Tone::Plain, Tone::Faint),
            StepState::Running => (Tone::Loading, Tone::Accent),
            StepState::Done => (Tone::Fine, Tone::Plain),
            StepState::Stopped => (Tone::Critical, Tone::Critical),
        };
        content.write(tone, &format!("{:1} {}. ", context.config.theme.symbol(mark), i + 1), title);
    }
    let copying = run.meter.iter().filter(|(done, total)| done < total);
    copying.for_each(|(done, total)| content.write(Tone::Accent, "     ", &meter(*done, *total)));
}

fn record_tone(run: &RunRecord) -> Tone {
    match &run.ended {
        _ if run.live => Tone::Loading,
        _ if run.is_unfinished() => Tone::Warning,
        Some((_, Outcome::Done, _)) if run.settled.is_none() => Tone::Fine,
        _ => Tone::Info,
    }
}

pub fn journal(context: &Context) -> Content {
    let mut content = Content::table("Journal", report::RUN_COLUMNS, [0, 2, 1, 0, 0]);
    for run in context.view.world.runs().rev() {
        let row = Row::new(&run.id, record_tone(run), report::run_cells(run));
        content.rows.push(row.opening(Screen::PastRun(run.id.clone())));
    }
    content.headline = format!("{} from this machine, newest first", count(content.rows.len(), "run"));
    content
}

pub fn past_run(context: &Context, id: &str, width: usize) -> Content {
    let mut content = Content::text(format!("Run {id}"), width);
    let Some(run) = context.view.world.runs().find(|run| run.id == id) else {
        return content.with_verdict(Tone::Absent, "it is no longer in the journal");
    };
    content.verdict(record_tone(run), run.state());
    for (name, fact) in report::run_facts(run, context.now) {
        content.write(Tone::Plain, &format!("{name:10}"), &fact);
    }
    content
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_catalogue_holds_every_action_that_starts_a_run() {
        let mut all: Vec<_> = quorate_actions::Request::all().into_iter().map(|(words, _)| words).collect();
        all.retain(|words| !["fix", "resume", "undo"].contains(&words.as_str()));
        all.sort();
        let mut listed = CATALOGUE.map(|(_, words, _)| words);
        listed.sort_unstable();
        assert_eq!(all, listed);
    }
}
