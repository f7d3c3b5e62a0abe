//! Follows the warnings and critical findings over time, for the timeline.

use super::Analysis;
use crate::model::{Episode, EpisodeEnd, Finding, Severity, Time, World, seconds_between};
use crate::rules::{self, leftovers};

/// What `World::episodes` lacks. `is_first_look` if the open ones come from an earlier console.
pub fn changes(world: &World, analysis: &Analysis, now: Time, is_first_look: bool) -> Vec<Episode> {
    let alarms = analysis.unsilenced().findings.iter().filter(|it| it.severity < Severity::Info);
    let alarms: Vec<_> = alarms.map(in_brief).collect();
    let is_blind = analysis.unchecked.iter().any(|gap| !gap.problem.is_absence());
    let end = |finding: &Finding| match rules::find(finding.code.as_str()) {
        Some(rule) if is_blind && analysis.why_unchecked(rule).is_some() => EpisodeEnd::Unseen,
        _ if is_first_look => EpisodeEnd::Unwatched,
        _ => EpisodeEnd::Cleared,
    };
    // One that the cluster dates later than an earlier console saw it has cleared and come back since then.
    let has_returned = |old: &Episode| {
        let since = alarms.iter().find(|it| it.id == old.finding.id)?.since?;
        (is_first_look && old.until.is_none() && since > old.from).then(|| Episode {
            until: Some(since.min(now)),
            end: EpisodeEnd::Unwatched,
            ..old.clone()
        })
    };
    let ended: Vec<_> = world.episodes.iter().filter_map(has_returned).collect();
    if ended.is_empty() {
        return Episode::changes(&world.episodes, &alarms, now, end);
    }
    let mut known = world.episodes.to_vec();
    Episode::merge(&mut known, ended.clone());
    [ended, Episode::changes(&known, &alarms, now, end)].concat()
}

fn in_brief(finding: &Finding) -> Finding {
    let Finding { id, code, severity, subject, summary, caused_by, inferred, since, .. } = finding;
    let brief = Finding::new(*code, *severity, subject, summary).since(*since);
    Finding { id: id.clone(), caused_by: caused_by.clone(), inferred: *inferred, ..brief }
}

/// A symptom may outlast its cause by this long.
const AFTERMATH_SECONDS: f64 = 60.0;

/// Critical, and neither a symptom nor the short rest of one whose cause was fixed.
pub fn is_cause(world: &World, episode: &Episode) -> bool {
    let Episode { finding, from, until, end } = episode;
    let was_symptom =
        |it: &Episode| it.finding.code == finding.code && it.finding.caused_by.is_some() && it.until == Some(*from);
    let is_short =
        *end == EpisodeEnd::Cleared && until.is_some_and(|at| seconds_between(*from, at) < AFTERMATH_SECONDS);
    finding.severity == Severity::Critical
        && finding.caused_by.is_none()
        && !(is_short && world.episodes.iter().any(was_symptom))
}

/// The one time that an episode has everywhere: when the cluster says that it began, or else when it was first seen.
pub fn began(world: &World, episode: &Episode) -> Time {
    let Episode { finding, from, .. } = episode;
    let is_repeat = |since: &Time| {
        world.episodes.iter().any(|it| it.finding.id == finding.id && it.from < *from && it.until > Some(*since))
    };
    let Some(since) = finding.since.filter(|since| since < from && !is_repeat(since)) else { return *from };
    // An emergency change carries the time of its plan, which ran later.
    let run = || world.runs().find(|run| (since..=*from).contains(&run.began));
    leftovers::AREA.has(finding.code).then(run).flatten().map_or(since, |run| run.began)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::timeline::timeline;
    use crate::fixtures::*;
    use crate::model::Event;
    use crate::sources::DNS_AND_WEBHOOKS;

    /// The topics in the timeline after DNS was down, and then the cluster looked like `later`.
    fn topics(later: World, is_first_look: bool) -> Vec<&'static str> {
        let mut world = healthy();
        world.edit_vitals(|it| it.dns = Some(backend("kube-system/kube-dns", 0)));
        world.put(Event::Episodes(changes(&world, &Analysis::of(&world, at(0), None), at(0), true)));
        let mut world = World { episodes: world.episodes, ..later };
        let analysis = Analysis::of(&world, at(0), None);
        world.put(Event::Episodes(changes(&world, &analysis, at(30), is_first_look)));
        let about_dns = timeline(&world, &analysis).into_iter().filter(|it| it.text.contains("DNS"));
        about_dns.map(|it| if it.text.contains("no console") { "unwatched" } else { it.topic }).collect()
    }

    #[test]
    fn an_outage_that_returned_unwatched_is_not_dated_from_the_first_one() {
        let mut world = healthy();
        remove_the_label(&mut world, 0);
        let analysis = Analysis::of(&world, at(0), None);
        let finding = analysis.findings[0].clone().since(Some(at(-9_000)));
        world.put(Event::Episodes(vec![Episode { finding, from: at(-9_000), until: None, end: EpisodeEnd::Cleared }]));
        world.put(Event::Episodes(changes(&world, &analysis, at(30), true)));
        let own = world.episodes.iter().filter(|it| it.finding.id == analysis.findings[0].id);
        let spans: Vec<_> = own.map(|it| (began(&world, it), it.until)).collect();
        assert_eq!(spans, [(at(-9_000), Some(at(0))), (at(0), None)]);
    }

    #[test]
    fn objects_that_come_back_one_by_one_are_one_episode() {
        let mut known = Vec::new();
        for (second, left) in
            [(0, Some(("a", -1))), (30, Some(("b", 1))), (31, Some(("b", 1))), (40, Some(("c", 39))), (50, None)]
        {
            let code = rules::deletions::namespaces_deleted::CODE;
            let found =
                left.map(|(name, since)| Finding::new(code, Severity::Critical, name, "").since(Some(at(since))));
            let changes = Episode::changes(&known, &found, at(second), |_| EpisodeEnd::Cleared);
            Episode::merge(&mut known, changes);
        }
        let spans: Vec<_> = known.iter().map(|it| (it.from, it.until)).collect();
        assert_eq!(spans, [(at(0), Some(at(40))), (at(40), Some(at(50)))]);
    }

    #[test]
    fn a_finding_is_called_cleared_only_if_that_was_seen() {
        assert_eq!(topics(healthy(), false), ["critical", "cleared"]);
        assert_eq!(topics(healthy(), true), ["critical", "unwatched"]);
        assert_eq!(topics(take_away(&healthy(), &DNS_AND_WEBHOOKS), false), ["critical", "unknown"]);
    }
}
