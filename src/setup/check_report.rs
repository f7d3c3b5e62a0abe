//! One cluster's check, judged by the user's criteria. It keeps nothing else of the cluster, so many fit in memory.

use quorate_core::analysis::report;
use quorate_core::model::{Failure, Finding, Problem, Severity, Time, Unchecked};
use quorate_core::sources::{API_SERVER, NODES, Source, is_from};
use quorate_engine::View;

use super::Checked;

/// What fails a check.
#[derive(Clone)]
pub struct Criteria {
    pub fail_on: Severity,
    pub required: Vec<&'static Source>,
}

impl Default for Criteria {
    fn default() -> Self {
        Self { fail_on: Severity::Critical, required: Vec::new() }
    }
}

/// A verdict under `Criteria`. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// With the severity of the worst finding.
    Failed(Severity),
    Incomplete,
    Fine,
}

impl Grade {
    pub fn word(self) -> &'static str {
        match self {
            Self::Failed(severity) => severity.word(),
            Self::Incomplete => "incomplete",
            Self::Fine => "fine",
        }
    }
}

pub struct CheckReport {
    pub context: Option<String>,
    pub server: Option<String>,
    /// Of a recording, the moment that was checked.
    pub time: Time,
    pub grade: Grade,
    /// The cause of the grade, in one line.
    pub summary: String,
    pub is_complete: bool,
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// What a tested change does to the nodes.
    pub steps: Option<Vec<String>>,
    pub objects_from: Option<&'static str>,
}

impl CheckReport {
    pub fn of(view: &View, checked: &Checked, fail_on: Severity) -> Self {
        // Of equally severe findings the first counts, and causes come first.
        let worst = checked.findings.iter().filter(|it| it.accepted.is_none()).min_by_key(|it| it.severity);
        let (grade, summary) = match worst {
            Some(worst) if worst.severity <= fail_on => (Grade::Failed(worst.severity), worst.summary.clone()),
            _ if !checked.is_complete => (Grade::Incomplete, first_gap(&checked.unchecked)),
            Some(worst) if worst.severity < Severity::Info => (Grade::Fine, format!("Warning: {}", worst.summary)),
            _ if checked.forecast.is_some() => (Grade::Fine, "The change causes no problem in what was checked".into()),
            _ => (Grade::Fine, report::all_clear(&view.analysis).unwrap_or("No problem in what was checked".into())),
        };
        let cluster = view.world.cluster_id();
        Self {
            context: cluster.context,
            server: Some(cluster.server).filter(|server| !server.is_empty()),
            time: view.now(),
            grade,
            summary,
            is_complete: checked.is_complete,
            findings: checked.findings.to_vec(),
            unchecked: checked.unchecked.clone(),
            steps: checked.forecast.map(|forecast| forecast.steps.clone()),
            objects_from: Some(view.world.source_name()),
        }
    }

    /// For a check that could not be made at all.
    pub fn failed(context: Option<String>, server: Option<String>, why: &Failure) -> Self {
        let problem = if why.problem.is_absence() { Problem::NoData } else { why.problem };
        Self {
            context,
            server,
            time: Time::now(),
            grade: Grade::Incomplete,
            summary: format!("Not checked: {}", why.detail),
            is_complete: false,
            findings: Vec::new(),
            unchecked: vec![Unchecked { problem, ..Unchecked::new("Everything", why) }],
            steps: None,
            objects_from: None,
        }
    }
}

fn first_gap(unchecked: &[Unchecked]) -> String {
    let gap = unchecked.iter().min_by_key(|gap| (gap.problem.is_absence(), !is_from(gap, &[&API_SERVER, &NODES])));
    gap.map_or("Not checked: the Nodes".into(), |gap| format!("Not checked: {}: {}", gap.source, gap.reason))
}
