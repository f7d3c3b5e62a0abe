//! A postmortem draft: what the responders saw and did, and how long it took.

use std::sync::Arc;

use super::timeline::timeline_since;
use super::{Analysis, episodes, upgrade};
use crate::model::markdown::{code, code_block, sentence};
use crate::model::text::{clock, count, lasting};
use crate::model::{Episode, EpisodeEnd, Finding, Moment, RunRecord, Severity, Time, World};
use crate::rules::routes::routes_missing;
use crate::rules::selectors::label_leaves_next_upgrade;

pub struct Postmortem {
    /// At the end, with the recording's episodes.
    pub world: World,
    pub span: (Time, Time),
    /// What the recording lacks.
    pub gaps: Vec<String>,
}

/// From outside text, with a full stop.
fn statement(text: &str) -> String {
    let text = text.strip_prefix("the ").map_or(text.into(), |rest| format!("The {rest}"));
    let text = sentence(&text);
    if text.ends_with(['.', '!', '?']) { text } else { format!("{text}.") }
}

fn bullets(lines: &[String]) -> String {
    lines.iter().map(|line| format!("- {}", statement(line))).collect::<Vec<_>>().join("\n")
}

/// The console shows the topic in a column. Here it has to lead into the sentence.
fn lead(topic: &str) -> &'static str {
    match topic {
        "critical" => "Critical: ",
        "warning" => "Warning: ",
        "inferred" => "Inferred afterwards: ",
        "symptom" => "Symptom: ",
        "cleared" => "Cleared ",
        "unknown" => "Not known to be over, because ",
        "note" => "Note by ",
        "label" => "The label ",
        "taint" => "The taint ",
        "node" => "Nodes ",
        "bgp" => "BGP: ",
        "etcd" => "etcd: ",
        _ => "",
    }
}

/// The warning names the label whose removal then cost the routes. A recording has it only in the summaries.
fn warns_of(warning: &Finding, outage: &Finding) -> bool {
    let both_name = |label| warning.summary.contains(label) && outage.summary.contains(label);
    (warning.code, outage.code) == (label_leaves_next_upgrade::CODE, routes_missing::CODE)
        && upgrade::data().removed_labels().any(both_name)
}

impl Postmortem {
    /// `episodes` come from the recorded findings, and have the evidence. Where the console kept an episode too, its
    /// times apply, so that the report and the console's timeline agree.
    pub fn new(mut world: World, span: (Time, Time), mut episodes: Vec<Episode>, gaps: Vec<String>) -> Self {
        for episode in &mut episodes {
            let is_same = |it: &&Episode| {
                (&it.finding.id, it.finding.severity) == (&episode.finding.id, episode.finding.severity)
                    && it.from < episode.until.unwrap_or(Time::MAX)
                    && it.until.is_none_or(|until| until > episode.from)
            };
            if let Some(kept) = world.episodes.iter().find(is_same) {
                (episode.from, episode.finding.since) = (kept.from, kept.finding.since);
                episode.end = kept.until.map_or(episode.end, |_| kept.end);
            }
        }
        world.episodes = Arc::new(episodes);
        Self { world, span, gaps }
    }

    fn critical(&self) -> impl Iterator<Item = &Episode> {
        self.world.episodes.iter().filter(|it| it.finding.severity == Severity::Critical)
    }

    /// An outage may have begun before the console was opened.
    fn since(&self) -> Time {
        self.critical().map(|it| episodes::began(&self.world, it)).fold(self.span.0, Time::min)
    }

    fn time(&self, at: Time) -> String {
        clock(at, self.span.0)
    }

    fn runs(&self) -> impl Iterator<Item = &RunRecord> {
        let (since, until) = (self.since(), self.span.1);
        self.world
            .runs()
            .filter(move |run| run.ended.as_ref().map_or(run.began, |it| it.0) >= since && run.began <= until)
    }

    pub fn moments(&self) -> Vec<Moment> {
        timeline_since(&self.world, &Analysis::of(&self.world, self.span.1, None), self.since())
    }

    fn durations(&self) -> Option<String> {
        let first = self.critical().min_by_key(|it| episodes::began(&self.world, it))?;
        let began = episodes::began(&self.world, first);
        let last = self.critical().max_by_key(|it| (it.until.unwrap_or(Time::MAX), it.end != EpisodeEnd::Cleared))?;
        let acted: Vec<_> = self.runs().filter(|run| run.may_have_changed_things() && run.began >= began).collect();
        let ending = match (last.until, last.end) {
            (None, _) => "The recording ends, with a critical finding open,",
            (_, EpisodeEnd::Unseen) => "The last critical finding could no longer be checked",
            _ => "The last critical finding cleared",
        };
        let marks = [
            ("The console showed it", Some(first.from).filter(|at| at.as_second() > began.as_second())),
            ("The first action began", acted.first().map(|run| run.began)),
            (ending, last.until.or(Some(self.span.1))),
            ("The last action ended", acted.last().and_then(|run| Some(run.ended.as_ref()?.0))),
        ];
        let mut marks: Vec<_> = marks.into_iter().filter_map(|(what, at)| Some((what, at?))).collect();
        marks.sort_by_key(|(_, at)| *at);
        let opening = match &first.finding {
            Finding { inferred: true, .. } => format!("The outage began at {} (inferred)", self.time(began)),
            Finding { since: None, .. } => format!("The outage was first seen at {}", self.time(began)),
            _ => format!("The outage began at {}", self.time(began)),
        };
        let later =
            marks.iter().map(|(what, at)| format!("{what} at {}, after {}", self.time(*at), lasting(began, *at)));
        Some(bullets(&[opening].into_iter().chain(later).collect::<Vec<_>>()))
    }

    fn causes(&self) -> String {
        let (mut blocks, all) = (Vec::new(), &self.world.episodes);
        for episode in all.iter().filter(|it| episodes::is_cause(&self.world, it)) {
            let (Episode { finding, from, until, end }, began) = (episode, episodes::began(&self.world, episode));
            let span = match (until, end) {
                (None, _) => "was still there at the end of the recording".into(),
                (Some(at), EpisodeEnd::Unseen) => format!("could not be checked after {}", self.time(*at)),
                (Some(at), _) => format!("cleared at {}, after {}", self.time(*at), lasting(began, *at)),
            };
            blocks.push(format!("**{}**", sentence(&finding.summary)));
            let verb = if finding.since.is_some() { "began" } else { "was first seen" };
            let mut lines = vec![format!("It {verb} at {}, and {span}", self.time(began))];
            lines.extend(finding.evidence.iter().cloned());
            let is_during = |it: &Episode| it.from >= *from && until.is_none_or(|until| it.from < until);
            let symptoms = all.iter().filter(|it| it.finding.caused_by.as_ref() == Some(&finding.id) && is_during(it));
            lines.extend(symptoms.map(|it| format!("As a result: {}", it.finding.summary)));
            if let Some(it) = all.iter().find(|it| it.from < *from && warns_of(&it.finding, finding)) {
                lines.push(format!(
                    "The console had warned of it since {}: {}",
                    self.time(it.from),
                    it.finding.summary
                ));
            }
            blocks.push(bullets(&lines));
            blocks.extend(["The fix that was offered:".into(), code_block("text", std::slice::from_ref(&finding.fix))]);
        }
        if blocks.is_empty() {
            blocks.push("The recording shows no critical finding. That says nothing of what was not checked.".into());
        }
        blocks.join("\n\n")
    }

    fn action(&self, run: &RunRecord) -> String {
        let (began, title) = (self.time(run.began), statement(&run.recipe.title));
        let mut lines = vec![format!("- At {began}, {} ran: {title}", sentence(&run.who))];
        let outcome = match &run.ended {
            Some((at, ..)) if run.is_done() => format!("succeeded, and took {}", lasting(run.began, *at)),
            Some((at, ..)) => format!("ended as {} after {}", run.state(), lasting(run.began, *at)),
            None if run.live => "was still running".into(),
            None => "was interrupted".into(),
        };
        lines.push(format!("Run {} {outcome}.", code(&run.id)));
        lines.extend(run.settled.iter().map(|how| statement(&format!("It was {how}"))));
        let overrides = run.overrides.iter();
        lines.extend(
            overrides.map(|(guard, why)| format!("The guard {} was overridden: {}", code(guard), statement(why))),
        );
        lines.extend(
            run.can_be_undone().then(|| format!("To undo it, run {}.", code(&format!("quorate undo {}", run.id)))),
        );
        lines.join("\n  - ")
    }

    fn actions(&self) -> String {
        let all = self.runs().map(|run| self.action(run)).collect::<Vec<_>>().join("\n");
        match self.runs().any(|run| !run.overrides.is_empty()) {
            _ if all.is_empty() => "No action was run through quorate on this machine in that time.".into(),
            true => all,
            false => format!("{all}\n\nNo guard was overridden."),
        }
    }

    pub fn markdown(&self) -> String {
        let ((began, ends), id) = (self.span, self.world.cluster_id());
        let name = code(id.context.as_ref().unwrap_or(&id.server));
        let nodes =
            self.world.nodes.value.as_ref().map(|all| format!(" The cluster had {}.", count(all.len(), "node")));
        let (from, to, nodes) = (self.time(began), self.time(ends), nodes.unwrap_or_default());
        let mut gaps = self.gaps.clone();
        for gap in Analysis::of(&self.world, ends, None).unchecked {
            gaps.push(format!("Not checked at the end: {} ({}).", gap.source, gap.problem.label()));
        }
        let entry =
            |it: Moment| format!("- **{}** {}", self.time(it.at), statement(&format!("{}{}", lead(it.topic), it.text)));
        let moments: Vec<_> = self.moments().into_iter().map(entry).collect();
        let prompts = "- The impact on users\n- What went well, and what did not\n- What will be changed, and by whom";
        let sections = [
            ("Cause", Some(self.causes())),
            ("Durations", self.durations()),
            ("Timeline", (!moments.is_empty()).then(|| moments.join("\n"))),
            ("Actions", Some(self.actions())),
            ("What the recording lacks", (!gaps.is_empty()).then(|| bullets(&gaps))),
            ("For people to write", Some(prompts.into())),
        ];
        let mut blocks = vec![
            format!("# Postmortem draft: {name}, {}", began.strftime("%F")),
            format!("The recording runs from {from} to {to}.{nodes} Times are in UTC."),
        ];
        blocks.extend(sections.into_iter().filter_map(|(heading, body)| Some(format!("## {heading}\n\n{}", body?))));
        blocks.join("\n\n")
    }
}
