//! The top line: what is wrong, why, since when, and what to do.

use quorate_core::analysis::{Analysis, handover, report};
use quorate_core::model::text::{age, clock, count, names, span};
use quorate_core::model::{Code, Finding, Offer, Severity, Silence, Time, Unchecked};
use quorate_core::rules::etcd::etcd_member_down;
use quorate_core::rules::nodes::{nodes_lost, nodes_not_ready};
use quorate_core::rules::selectors::label_leaves_next_upgrade;
use quorate_core::rules::{api_server, without_api_server};
use quorate_core::sources::{API_SERVER, ETCD_QUORUM, is_from};
use quorate_engine::{PlayState, View};

use super::panes::severity_tone;
use super::screen::Screen;
use crate::config::theme::Tone;

pub struct Diagnosis {
    pub tone: Tone,
    pub text: String,
    /// What to do, or what was left out.
    pub advice: String,
    /// The fix in that advice, to copy.
    pub fix: Option<String>,
    /// The action that carries out that advice.
    pub action: Option<Offer>,
    /// What must be done before that action ends a temporary fix.
    pub first: Option<&'static str>,
    /// A critical finding that has to wait until the API server is back.
    pub waiting: Option<String>,
    /// What else there is to see.
    pub more: Option<String>,
    pub explained_by: Screen,
}

/// With what an old source takes away from it, or can add.
pub fn of_view(view: &View, now: Time) -> Diagnosis {
    let mut diagnosis = diagnose(&view.analysis);
    if let Some(PlayState::Silent { seconds, is_closed }) = view.playhead.as_ref().map(|it| it.motion) {
        let how = if is_closed { "The responder closed the feed" } else { "The feed went silent" };
        let text = format!("{how} {} ago, so all of this is as of {}", span(seconds), clock(view.at, view.at));
        let advice = format!("Then: {}", diagnosis.text);
        return Diagnosis { tone: Tone::Stale, text, advice, action: None, more: None, ..diagnosis };
    }
    let last =
        view.last_known.as_deref().filter(|last| last.analysis.has_critical() && diagnosis.tone == Tone::Unknown);
    if let Some(last) = last {
        diagnosis.advice = format!("Last known, {} ago: {}", age(last.at, now), diagnose(&last.analysis).text);
    }
    diagnosis
}

pub fn diagnose(analysis: &Analysis) -> Diagnosis {
    let causes = || analysis.findings.iter().filter(|f| f.caused_by.is_none() && f.severity < Severity::Info);
    let gaps = || analysis.unchecked.iter().filter(|gap| !gap.problem.is_absence());
    // Without the API server or a known quorum we are half blind, which matters more than any warning.
    let blinding = gaps().find(|gap| is_from(gap, &[&API_SERVER, &ETCD_QUORUM]));
    // Nothing else can be fixed without the API server, so only what may explain its absence comes before it.
    let is_all_down = |it: &Finding| it.code == api_server::api_server_down::CODE && it.severity == Severity::Critical;
    let lacks_api = blinding.is_some_and(|gap| API_SERVER.owns(gap)) || analysis.findings.iter().any(is_all_down);
    let can_lead = |finding: &&Finding| !lacks_api || without_api_server::may_explain(finding, &analysis.findings);
    let mut diagnosis = match (causes().find(can_lead), blinding, gaps().next()) {
        (Some(finding), ..) if finding.severity == Severity::Critical => of_finding(finding),
        // It says why we are blind.
        (Some(finding), Some(gap), _) if API_SERVER.owns(gap) && api_server::AREA.has(finding.code) => {
            of_finding(finding)
        }
        (_, Some(gap), _) | (None, None, Some(gap)) => of_gap(gap, analysis.from_etcd),
        (Some(finding), ..) => of_finding(finding),
        (None, None, None) => return calm(analysis),
    };
    // What is wrong with etcd is the likeliest reason for a silent API server.
    if let Some(etcd) = causes()
        .find(|finding| finding.code == etcd_member_down::CODE)
        .filter(|_| diagnosis.tone == Tone::Unknown && blinding.is_some())
    {
        diagnosis.advice = format!("Perhaps because of {}", etcd.summary.replacen("etcd ", "etcd: ", 1));
    }
    let waiting = causes().find(|finding| finding.severity == Severity::Critical && !can_lead(finding));
    diagnosis.waiting = waiting.map(|finding| finding.summary.clone());
    let others = (causes().count() + gaps().count()).saturating_sub(1 + usize::from(waiting.is_some()));
    diagnosis.more = match blinding.filter(|_| diagnosis.tone == Tone::Critical) {
        Some(gap) if API_SERVER.owns(gap) => Some("no API server".into()),
        _ if others > 0 => Some(format!("+{others} more")),
        _ => (!analysis.silenced.is_empty()).then(|| format!("{} silenced", analysis.silenced.len())),
    };
    diagnosis
}

fn of_finding(finding: &Finding) -> Diagnosis {
    Diagnosis {
        tone: severity_tone(finding.severity),
        text: finding.summary.clone(),
        advice: format!("Fix: {}", finding.fix),
        fix: Some(finding.fix.clone()),
        action: finding.actions.first().cloned(),
        first: finding.precaution.filter(|_| handover::is_left_in_force(finding)),
        waiting: None,
        more: None,
        explained_by: Screen::Finding(finding.id.clone()),
    }
}

fn of_gap(gap: &Unchecked, from_etcd: bool) -> Diagnosis {
    let what = match API_SERVER.owns(gap) {
        true if from_etcd => "everything",
        true => "the cluster",
        false => &gap.source,
    };
    Diagnosis {
        tone: Tone::Unknown,
        text: format!("Cannot check {what}: {}", gap.reason),
        advice: gap.fix.clone(),
        fix: None,
        action: None,
        first: None,
        waiting: None,
        more: None,
        explained_by: Screen::Unchecked(gap.source.clone()),
    }
}

fn calm(analysis: &Analysis) -> Diagnosis {
    let left_out: Vec<_> =
        analysis.unchecked.iter().map(|gap| format!("{} ({})", gap.source, gap.problem.label())).collect();
    let note = |codes: &[Code]| {
        let found = analysis.findings.iter().find(|it| it.accepted.is_none() && codes.contains(&it.code));
        found.map(|finding| finding.summary.clone())
    };
    // A few nodes are no alarm, but an outage may begin with them.
    let nodes = note(&[nodes_lost::CODE, nodes_not_ready::CODE]);
    let left_out = (!left_out.is_empty()).then(|| format!("Not checked: {}", names(&left_out, 4)));
    let (tone, text) = match report::all_clear(analysis) {
        _ if !analysis.pending.is_empty() => (Tone::Loading, format!("Reading {}", analysis.pending.join(", "))),
        Some(text) if !analysis.silenced.is_empty() => (Tone::Stale, text),
        Some(text) => (Tone::Fine, text),
        None => (Tone::Absent, report::NOTHING_CHECKED.into()),
    };
    let silenced = analysis.findings.iter().find_map(|it| analysis.silence_of(&it.id));
    let until = |it: &Silence| format!("Silenced until {}: {}", clock(it.until, it.at), it.scope.summary);
    let advice = [silenced.map(until), nodes, left_out, note(&[label_leaves_next_upgrade::CODE])];
    let advice = advice.into_iter().flatten().collect::<Vec<_>>().join(". ");
    let more = (!analysis.findings.is_empty()).then(|| count(analysis.findings.len(), "note"));
    Diagnosis {
        tone,
        text,
        advice,
        fix: None,
        action: None,
        first: None,
        waiting: None,
        more,
        explained_by: Screen::Findings,
    }
}
