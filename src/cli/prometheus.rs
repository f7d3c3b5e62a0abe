//! `check -o prometheus`: the text format that the node exporter's textfile collector reads.
//!
//! No label holds the name of an object, so the number of series does not grow with the cluster.

use std::collections::BTreeMap;

use quorate_core::model::{Finding, Proposal, Severity};

use crate::setup::{CheckReport, Grade};

/// Each series of a metric for one cluster: its own labels, and a number. Series with the same labels are added up.
type Samples = Vec<(Vec<(&'static str, String)>, i64)>;

struct Metric {
    name: &'static str,
    help: &'static str,
    samples: fn(&CheckReport) -> Samples,
}

const METRICS: [Metric; 7] = [
    Metric {
        name: "quorate_check_timestamp_seconds",
        help: "When the check ended. The other metrics are as old as this.",
        samples: |report| vec![(Vec::new(), report.time.as_second())],
    },
    Metric {
        name: "quorate_check_passed",
        help: "1 if every source was read and no finding fails the check.",
        samples: |report| vec![(Vec::new(), (report.grade == Grade::Fine).into())],
    },
    Metric {
        name: "quorate_check_complete",
        help: "1 if every source that is there or is required was read.",
        samples: |report| vec![(Vec::new(), report.is_complete.into())],
    },
    Metric {
        name: "quorate_findings",
        help: "Findings that are neither accepted nor silenced. An incomplete check reports no zero.",
        samples: by_severity,
    },
    Metric {
        name: "quorate_findings_by_code",
        help: "The same findings by code. The role is cause or symptom.",
        samples: by_code,
    },
    Metric {
        name: "quorate_findings_accepted",
        help: "Findings that are accepted or silenced.",
        samples: |report| vec![(Vec::new(), (report.findings.len() - open_findings(report).count()) as i64)],
    },
    Metric { name: "quorate_unchecked", help: "Parts of a source that were not checked.", samples: by_source },
];

fn open_findings(report: &CheckReport) -> impl Iterator<Item = &Finding> {
    report.findings.iter().filter(|finding| finding.accepted.is_none())
}

fn by_severity(report: &CheckReport) -> Samples {
    let sample = |severity: Severity| {
        let count = open_findings(report).filter(|finding| finding.severity == severity).count();
        (count > 0 || report.is_complete).then(|| (vec![("severity", severity.word().into())], count as i64))
    };
    [Severity::Critical, Severity::Warning, Severity::Info].into_iter().filter_map(sample).collect()
}

fn by_code(report: &CheckReport) -> Samples {
    let severities: BTreeMap<_, _> = open_findings(report).map(|it| (&it.id, it.severity)).collect();
    let sample = |finding: &Finding| {
        // Alerts leave out symptoms, so a finding is one only if its cause would raise as loud an alert.
        let cause = finding.caused_by.as_ref().and_then(|id| severities.get(id));
        let role = if cause.is_some_and(|cause| *cause <= finding.severity) { "symptom" } else { "cause" };
        let labels = [("code", finding.code.as_str()), ("severity", finding.severity.word()), ("role", role)];
        (labels.map(|(name, value)| (name, value.into())).into(), 1)
    };
    open_findings(report).map(sample).collect()
}

fn by_source(report: &CheckReport) -> Samples {
    let labels = report.unchecked.iter().map(|gap| {
        let source = if gap.source_name.is_empty() { "other" } else { gap.source_name };
        let problem = serde_json::json!(gap.problem).as_str().unwrap_or_default().to_owned();
        vec![("source", source.into()), ("problem", problem)]
    });
    labels.map(|labels| (labels, 1)).collect()
}

/// A forecast must not raise the alerts of an outage, nor share its series.
fn what_if(proposal: &Proposal) -> String {
    let upgrade = proposal.upgrade_to.map(|version| format!("upgrade to {version}"));
    let parts: Vec<_> = upgrade.into_iter().chain((!proposal.edits.is_empty()).then(|| "node change".into())).collect();
    parts.join(", ")
}

/// If two reports have the same labels, only the first is kept. A duplicate series would spoil the whole file.
pub fn metrics<'a>(reports: impl IntoIterator<Item = &'a CheckReport>, proposal: Option<&Proposal>) -> String {
    let mut clusters = BTreeMap::new();
    for report in reports {
        let labels = [("context", &report.context), ("server", &report.server)];
        let mut labels: Vec<_> = labels.map(|(name, value)| (name, value.clone().unwrap_or_default())).into();
        labels.extend(proposal.map(|proposal| ("what_if", what_if(proposal))));
        clusters.entry(labels).or_insert(report);
    }
    let mut lines = Vec::new();
    for Metric { name, help, samples } in METRICS {
        let mut series = BTreeMap::<String, i64>::new();
        for (cluster, report) in &clusters {
            for (own, value) in samples(report) {
                let labels: Vec<_> = cluster.iter().chain(&own).map(|(name, value)| label(name, value)).collect();
                *series.entry(labels.join(",")).or_default() += value;
            }
        }
        lines.extend([format!("# HELP {name} {help}"), format!("# TYPE {name} gauge")]);
        lines.extend(series.iter().map(|(labels, value)| format!("{name}{{{labels}}} {value}")));
    }
    lines.join("\n")
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
