//! A postmortem draft: what the responders saw and did, and how long it took.

use serde::Serialize;

use super::timeline::{moment, timeline};
use super::{Analysis, upgrade};
use crate::model::markdown::{code_block, plain, table};
use crate::model::text::{clock, count};
use crate::model::{Finding, Moment, RunRecord, Severity, Time, World, seconds_between};
use crate::rules::routes::routes_missing;
use crate::rules::selectors::label_leaves_next_upgrade;

/// One unbroken stretch of a finding.
#[derive(Serialize)]
pub struct Episode {
    /// At its worst, and with the last wording that it had then.
    #[serde(flatten)]
    pub finding: Finding,
    pub from: Time,
    /// `None` if it was still there at the end.
    pub until: Option<Time>,
}

#[derive(Default)]
pub struct Episodes(pub Vec<Episode>);

impl Episodes {
    pub fn see(&mut self, findings: &[Finding], at: Time) {
        let mut new: Vec<_> = findings.iter().collect();
        for open in self.0.iter_mut().filter(|it| it.until.is_none()) {
            match new.iter().position(|it| it.id == open.finding.id).map(|i| new.remove(i)) {
                None => open.until = Some(at),
                // Later on, its wording follows the repair.
                Some(now)
                    if now.severity < open.finding.severity
                        || (now.severity == open.finding.severity && seconds_between(open.from, at) < 5.0) =>
                {
                    open.finding = now.clone();
                }
                Some(_) => {}
            }
        }
        self.0.extend(new.into_iter().map(|it| Episode { finding: it.clone(), from: at, until: None }));
    }
}

pub struct Postmortem {
    /// At the end.
    pub world: World,
    pub span: (Time, Time),
    pub episodes: Vec<Episode>,
    /// What the recording lacks.
    pub gaps: Vec<String>,
}

fn lasting(from: Time, until: Time) -> String {
    match seconds_between(from, until).max(0.0).round() as u64 {
        s @ ..60 => format!("{s} s"),
        s @ ..3_600 => format!("{} min {} s", s / 60, s % 60),
        s => format!("{} h {} min", s / 3_600, s % 3_600 / 60),
    }
}

fn bullets(lines: &[String]) -> String {
    lines.iter().map(|line| format!("- {}", plain(line))).collect::<Vec<_>>().join("\n")
}

/// The warning names the label whose removal then cost the routes. A recording has it only in the summaries.
fn warns_of(warning: &Finding, outage: &Finding) -> bool {
    let both_name = |label| warning.summary.contains(label) && outage.summary.contains(label);
    (warning.code, outage.code) == (label_leaves_next_upgrade::CODE, routes_missing::CODE)
        && upgrade::data().removed_labels().any(both_name)
}

impl Postmortem {
    fn critical(&self) -> impl Iterator<Item = &Episode> {
        self.episodes.iter().filter(|it| it.finding.severity == Severity::Critical)
    }

    fn runs(&self) -> impl Iterator<Item = &RunRecord> {
        self.world
            .runs()
            .filter(|run| run.ended.as_ref().map_or(run.began, |it| it.0) >= self.span.0 && run.began <= self.span.1)
    }

    pub fn moments(&self) -> Vec<Moment> {
        let mut all = timeline(&self.world, &Analysis::of(&self.world, self.span.1, None));
        for Episode { finding, from, until } in self.episodes.iter().filter(|it| it.finding.severity < Severity::Info) {
            let what = if finding.caused_by.is_some() { "symptom" } else { finding.severity.word() };
            all.push(moment(*from, what, finding.severity, finding.summary.clone()));
            let cleared =
                |at| moment(at, "cleared", Severity::Info, format!("{} of {}", finding.code, finding.subject));
            all.extend(until.map(cleared));
        }
        all.sort_by_key(|moment| moment.at);
        all
    }

    fn durations(&self) -> Option<String> {
        let first = self.critical().next()?;
        let began = first.finding.since.filter(|since| *since < first.from).unwrap_or(first.from);
        let is_over = self.critical().all(|it| it.until.is_some());
        let acted = self.runs().filter(|run| run.may_have_changed_things() && run.began >= began);
        let (first_action, last_action) =
            acted.fold((None, None), |(first, _), run| (first.or(Some(run.began)), run.ended.as_ref().map(|it| it.0)));
        let marks = [
            (if first.finding.inferred { "It began (inferred)" } else { "It began" }, Some(began)),
            ("The console showed it", Some(first.from)),
            ("The first action began", first_action),
            ("The last critical finding cleared", self.critical().filter_map(|it| it.until).max().filter(|_| is_over)),
            ("The last action ended", last_action),
            ("The recording ends, with a critical finding open", (!is_over).then_some(self.span.1)),
        ];
        let mut marks: Vec<_> = marks.into_iter().filter_map(|(what, at)| Some((what, at?))).collect();
        marks.sort_by_key(|(_, at)| *at);
        let rows = marks.into_iter().map(|(what, at)| [what.into(), clock(at, self.span.0), lasting(began, at)]);
        Some(table(["What", "When", "After"], rows))
    }

    fn causes(&self) -> String {
        let mut blocks = Vec::new();
        for Episode { finding, from, until } in self.critical().filter(|it| it.finding.caused_by.is_none()) {
            let span =
                until.map_or("to the end of the recording".into(), |until| format!("for {}", lasting(*from, until)));
            blocks.push(format!("**{}**", plain(&finding.summary)));
            let symptoms = self.episodes.iter().filter(|it| it.finding.caused_by.as_ref() == Some(&finding.id));
            let mut lines = vec![format!("Shown from {}, {span}.", clock(*from, self.span.0))];
            lines.extend(finding.evidence.iter().cloned());
            lines.extend(symptoms.map(|it| format!("Symptom: {}.", it.finding.summary)));
            if let Some(it) = self.episodes.iter().find(|it| it.from < *from && warns_of(&it.finding, finding)) {
                lines.push(format!("Shown beforehand, from {}: {}.", clock(it.from, self.span.0), it.finding.summary));
            }
            blocks.push(bullets(&lines));
            blocks.extend(["The fix that was offered:".into(), code_block("text", std::slice::from_ref(&finding.fix))]);
        }
        if blocks.is_empty() {
            blocks.push("The recording shows no critical finding. That says nothing of what was not checked.".into());
        }
        blocks.join("\n\n")
    }

    fn actions(&self) -> String {
        if self.runs().next().is_none() {
            return "No action was run through quorate on this machine in that time.".into();
        }
        let row = |run: &RunRecord| {
            let took = run.ended.as_ref().map(|(at, ..)| lasting(run.began, *at)).unwrap_or_default();
            let outcome =
                format!("{}{}", run.state(), run.settled.as_ref().map(|it| format!(", {it}")).unwrap_or_default());
            [clock(run.began, self.span.0), run.who.clone(), run.recipe.title.clone(), outcome, took, run.id.clone()]
        };
        let overrides = self.runs().flat_map(|run| {
            run.overrides.iter().map(|(guard, reason)| [run.recipe.title.clone(), guard.clone(), reason.clone()])
        });
        let overrides: Vec<_> = overrides.collect();
        let overridden = match overrides.is_empty() {
            true => "No guard was overridden.".into(),
            false => table(["Action", "Guard overridden", "Reason"], overrides),
        };
        format!("{}\n\n{overridden}", table(["Began", "Who", "What", "Outcome", "Took", "Run"], self.runs().map(row)))
    }

    pub fn markdown(&self) -> String {
        let ((began, ends), id) = (self.span, self.world.cluster_id());
        let name = plain(id.context.as_ref().unwrap_or(&id.server));
        let nodes = self.world.nodes.value.as_ref().map(|all| format!(", with {}", count(all.len(), "node")));
        let (from, to, nodes) = (clock(began, began), clock(ends, began), nodes.unwrap_or_default());
        let mut gaps = self.gaps.clone();
        for gap in Analysis::of(&self.world, ends, None).unchecked {
            gaps.push(format!("Not checked at the end: {} ({}).", gap.source, gap.problem.label()));
        }
        let moments = self.moments().into_iter().map(|it| [clock(it.at, began), it.topic.into(), it.text]);
        let prompts = "- The impact on users\n- What went well, and what did not\n- What will be changed, and by whom";
        let sections = [
            ("Cause", Some(self.causes())),
            ("Durations", self.durations()),
            ("Timeline", Some(table(["Time", "About", "What"], moments))),
            ("Actions", Some(self.actions())),
            ("What the recording lacks", (!gaps.is_empty()).then(|| bullets(&gaps))),
            ("For people to write", Some(prompts.into())),
        ];
        let mut blocks = vec![
            format!("# Postmortem draft: {name}, {}", began.strftime("%F")),
            format!("Recorded from {from} to {to}{nodes}. Times are in UTC."),
        ];
        blocks.extend(sections.into_iter().filter_map(|(heading, body)| Some(format!("## {heading}\n\n{}", body?))));
        blocks.join("\n\n")
    }
}
