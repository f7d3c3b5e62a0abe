//! The verdicts of analysis.

use serde::Serialize;

use super::{Failure, Offer, Problem, Time};

/// How much a finding matters. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something is broken. It fails a check.
    Critical,
    /// Something is at risk.
    Warning,
    /// It is worth knowing, or has been accepted.
    Info,
}

impl Severity {
    pub fn word(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub id: String,
    pub code: &'static str,
    pub severity: Severity,
    /// `Kind/[namespace/]name`.
    pub subject: String,
    /// The others that it speaks for. It is accepted only if they all are.
    #[serde(skip)]
    pub other_subjects: Vec<String>,
    pub summary: String,
    pub evidence: Vec<String>,
    pub fix: String,
    pub caused_by: Option<String>,
    /// It comes from a proposed change, not from the cluster as it is.
    pub introduced: bool,
    /// Part of the summary was worked out afterwards, not seen to happen.
    pub inferred: bool,
    pub since: Option<Time>,
    /// Changes that make the subject right both before and after a proposed change.
    pub patches: Vec<Patch>,
    /// The reason given in the settings for living with it.
    pub accepted: Option<String>,
    /// Guarded actions that would mend it, the best first.
    pub actions: Vec<Offer>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Patch {
    pub subject: String,
    /// RFC 6902.
    pub json_patch: serde_json::Value,
    /// A command that has to run first.
    pub prepare: Option<String>,
    /// `None` where the object is in a file, or cannot be patched.
    pub command: Option<String>,
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    pub code: String,
    pub subject: String,
    pub reason: String,
}

impl Finding {
    pub fn new(code: &'static str, severity: Severity, subject: impl Into<String>, summary: impl Into<String>) -> Self {
        let subject = subject.into();
        Self {
            id: format!("{code}:{subject}"),
            code,
            severity,
            subject,
            other_subjects: Vec::new(),
            summary: summary.into(),
            evidence: Vec::new(),
            fix: String::new(),
            caused_by: None,
            introduced: false,
            inferred: false,
            since: None,
            patches: Vec::new(),
            accepted: None,
            actions: Vec::new(),
        }
    }

    /// Tells apart findings of one code about one subject.
    pub fn part(mut self, part: &str) -> Self {
        self.id = format!("{}:{part}", self.id);
        self
    }

    pub fn also_about(mut self, kind: &str, names: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        self.other_subjects.extend(names.into_iter().map(|name| format!("{kind}/{name}")));
        self
    }

    pub fn evidence(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(lines);
        self
    }

    pub fn offer(mut self, offers: impl IntoIterator<Item = Offer>) -> Self {
        self.actions.extend(offers);
        self
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = fix.into();
        self
    }
}

/// Something that was not checked, and so is not known to be fine.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unchecked {
    pub source: String,
    pub problem: Problem,
    pub reason: String,
    pub fix: String,
    #[serde(skip)]
    pub about: About,
}

/// What a gap hides. Decisions go by this, and `source` is only for reading.
#[derive(Clone, Debug, PartialEq)]
pub enum About {
    ApiServer,
    Hosts,
    Nodes,
    Calico,
    Reach,
    Sessions,
    Etcd,
    Quorum,
    KubeDb,
    /// One of KubeDB's, by its key.
    Database(String),
    Balancers,
    Traffic,
    Journal,
    /// Logs that need no API server: a file's or a host's.
    DirectLogs,
    /// The list of the pods whose logs are wanted.
    LoggedPods,
    PodLogs,
    Events,
    Other,
}

impl About {
    pub fn is_kubedb(&self) -> bool {
        matches!(self, Self::KubeDb | Self::Database(_))
    }

    /// The control plane's or KubeDB's.
    pub fn is_etcd(&self) -> bool {
        matches!(self, Self::Etcd | Self::Quorum) || self.is_kubedb()
    }
}

impl Unchecked {
    pub fn new(about: About, source: impl Into<String>, failure: &Failure) -> Self {
        let Failure { problem, detail, next_step } = failure.clone();
        Self { source: source.into(), problem, reason: detail, fix: next_step, about }
    }
}
