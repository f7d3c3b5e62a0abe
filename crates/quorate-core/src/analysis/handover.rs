//! The state now and what is still in force, short enough for a chat message.

use super::timeline::{since, who};
use super::{Analysis, episodes, report};
use crate::model::text::secrets::hide_secrets;
use crate::model::text::{clean, clock, date_time, lasting, names, number};
use crate::model::{EpisodeEnd, Finding, RunRecord, Severity, Time, World};
use crate::rules::kubedb::kubedb_paused;
use crate::rules::leftovers;
use crate::rules::traffic::traffic_reduced;

const MAX_ITEMS: usize = 5;

/// Plain text, with secrets hidden. A line of a list starts with `- `.
pub fn lines(world: &World, analysis: &Analysis, now: Time) -> Vec<String> {
    let id = world.cluster_id();
    let mut lines = vec![format!("{} at {}", id.context.unwrap_or(id.server), date_time(now))];
    let done = world.runs().rev().filter(|run| run.began >= since(world) && !run.writes.is_empty());
    let notes = world.notes.iter().rev().map(|it| format!("{} {}: {}", clock(it.at, now), who(&it.who), it.text));
    let sections = [
        ("Now", state(world, analysis, now)),
        ("Still in force", in_force(world, analysis, now)),
        ("Critical findings that are over, newest first", shortened(over(world, now))),
        ("Done, newest first", shortened(done.map(|run| of_run(run, now)).collect())),
        ("Notes, newest first", shortened(notes.collect())),
    ];
    for (heading, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("{heading}:"));
        lines.extend(items.iter().map(|item| format!("- {item}")));
    }
    lines.iter().map(|line| clean(&hide_secrets(line))).collect()
}

fn shortened(mut items: Vec<String>) -> Vec<String> {
    let rest = items.len().saturating_sub(MAX_ITEMS);
    items.truncate(MAX_ITEMS);
    items.extend((rest > 0).then(|| format!("and {} more", number(rest))));
    items
}

pub fn is_left_in_force(finding: &Finding) -> bool {
    leftovers::AREA.has(finding.code) || [traffic_reduced::CODE, kubedb_paused::CODE].contains(&finding.code)
}

fn with_next_step(finding: &Finding) -> String {
    format!("{}. Next: {}", finding.summary, finding.next_step())
}

fn state(world: &World, analysis: &Analysis, now: Time) -> Vec<String> {
    let is_cause = |it: &&Finding| it.severity < Severity::Info && it.caused_by.is_none() && !is_left_in_force(it);
    let describe = |finding: &Finding| {
        let episode = world.episodes.iter().rfind(|it| it.finding.id == finding.id && it.until.is_none());
        let since = match episode.map(|it| episodes::began(world, it)).or(finding.since) {
            Some(at) if finding.since.is_some() => format!(" since {} ({})", clock(at, now), lasting(at, now)),
            Some(at) => format!(", first seen at {}", clock(at, now)),
            None => String::new(),
        };
        let silenced = if analysis.silence_of(&finding.id).is_some() { " (silenced)" } else { "" };
        format!("{}{silenced}{since}: {}", finding.severity.word().to_uppercase(), with_next_step(finding))
    };
    let mut items = shortened(analysis.unsilenced().findings.iter().filter(is_cause).map(describe).collect());
    let gaps = analysis.unchecked.iter().filter(|gap| !gap.problem.is_absence());
    let gaps: Vec<_> = gaps.map(|gap| format!("{} ({})", gap.source, gap.problem.label())).collect();
    items.extend((!gaps.is_empty()).then(|| format!("Not checked: {}", names(&gaps, MAX_ITEMS))));
    items.extend((!analysis.pending.is_empty()).then(|| format!("Still reading {}", analysis.pending.join(", "))));
    if items.is_empty() {
        let has_leftovers = analysis.unsilenced().findings.iter().any(|it| it.severity < Severity::Info);
        items.push(match report::all_clear(analysis) {
            Some(_) if has_leftovers => "No problem found, except what is still in force".into(),
            all_clear => all_clear.unwrap_or_else(|| report::NOTHING_CHECKED.into()),
        });
    }
    items
}

/// Never shortened: whoever takes over has to end each of these.
fn in_force(world: &World, analysis: &Analysis, now: Time) -> Vec<String> {
    let findings = analysis.unsilenced().findings.iter();
    let left = findings.filter(|it| is_left_in_force(it) && (it.severity < Severity::Info || it.accepted.is_some()));
    let mut items: Vec<_> = left.map(with_next_step).collect();
    items.extend(world.runs().filter(|run| run.live).map(|run| format!("Running: {}", run.recipe.title)));
    items.extend(analysis.silences.iter().map(|it| format!("Silence of \"{}\" {}", it.scope.summary, it.terms(now))));
    match leftovers::AREA.rules.iter().find_map(|rule| analysis.why_unchecked(rule)) {
        Some(why) => items.push(format!("This list may be incomplete: {why}")),
        None if items.is_empty() => items.push("No bypass, pause, throttle, unfinished run or silence".into()),
        None => {}
    }
    items
}

fn over(world: &World, now: Time) -> Vec<String> {
    let is_open = |id: &String| world.episodes.iter().any(|it| it.finding.id == *id && it.until.is_none());
    let outages = world.episodes.iter().rev().filter(|it| episodes::is_cause(world, it) && !is_open(&it.finding.id));
    let lines = outages.filter_map(|it| {
        let (began, until) = (episodes::began(world, it), it.until?);
        let how = match it.end {
            EpisodeEnd::Cleared => format!("to {} ({})", clock(until, now), lasting(began, until)),
            EpisodeEnd::Unwatched => format!("to some time before {}", clock(until, now)),
            _ => format!("and not known to be over, because it could not be checked at {}", clock(until, now)),
        };
        Some(format!("From {} {how}: {}", clock(began, now), it.finding.summary))
    });
    lines.collect()
}

fn of_run(run: &RunRecord, now: Time) -> String {
    let state = if run.undone { "undone" } else { run.state() };
    format!("{} {} ({state}, by {}, run {})", clock(run.began, now), run.recipe.title, who(&run.who), run.id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;
    use crate::model::{Episode, Event, Mark, MarkKind, Outcome, Problem};

    fn text(world: &World) -> String {
        lines(world, &Analysis::of(world, at(0), None), at(0)).join("\n")
    }

    #[test]
    fn it_names_the_cause_what_was_done_and_what_is_left() {
        let mut world = healthy();
        assert!(
            text(&world).contains("- No problem found in") && text(&world).contains("- No bypass"),
            "{}",
            text(&world)
        );
        remove_the_label(&mut world, 0);
        world.put(Event::Journal(vec![run(plan(Vec::new()).recipe, Outcome::Failed)]));
        let (object_kind, name, original) = ("Kind".into(), "policy".into(), String::new());
        let mark = Mark { kind: MarkKind::Bypassed, object_kind, name, made: None, original, in_force: true };
        world.edit_vitals(|vitals| vitals.marks.push(mark));
        let text = text(&world);
        for part in ["- CRITICAL since 19:00:00Z", "Next: quorate webhook restore", "did not finish", "(failed, by "] {
            assert!(text.contains(part), "{part}: {text}");
        }
        assert!(text.lines().any(|it| it.starts_with("- CRITICAL") && it.contains(". Next: quorate ")), "{text}");
    }

    #[test]
    fn a_symptom_that_briefly_outlasts_its_cause_is_no_outage_of_its_own() {
        let is_listed = |lasts: i64| {
            let rest =
                Finding::new(crate::rules::dns::dns_down::CODE, Severity::Critical, "Service/a/b", "DNS is down");
            let symptom = Finding { caused_by: Some("routes-missing".into()), ..rest.clone() };
            let ended = |finding, from, until| Episode {
                finding,
                from: at(from),
                until: Some(at(until)),
                end: EpisodeEnd::Cleared,
            };
            let mut world = healthy();
            world.put(Event::Episodes(vec![ended(symptom, -400, -300), ended(rest, -300, lasts - 300)]));
            text(&world).contains("DNS is down")
        };
        assert_eq!([is_listed(5), is_listed(200)], [false, true]);
    }

    #[test]
    fn it_does_not_say_that_nothing_is_in_force_when_it_cannot_see() {
        let mut world = World::default();
        world.put(Event::NoCluster(failure(Problem::Refused)));
        let text = text(&world);
        assert!(
            text.contains("may be incomplete") && !text.contains("No bypass") && !text.contains("No problem"),
            "{text}"
        );
    }
}
