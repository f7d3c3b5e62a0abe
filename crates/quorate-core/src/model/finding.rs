//! The verdicts of analysis.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::text::names;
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

/// The stable name of a kind of finding, such as `routes-missing`. Each rule declares one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Code(&'static str);

impl Code {
    /// Only for a rule, and for a recording, which may hold the codes of another release.
    pub const fn declare(code: &'static str) -> Self {
        Self(code)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// `code:subject[:part]`.
    pub id: String,
    pub code: Code,
    pub severity: Severity,
    /// `Kind/[namespace/]name`.
    pub subject: String,
    /// The others that it speaks for. It is accepted only if they all are.
    #[serde(skip)]
    pub other_subjects: Vec<String>,
    /// What tells it apart from others of its code and subject, such as a selector's field.
    #[serde(skip)]
    pub parts: Vec<String>,
    /// The KubeDB database that it is about. Such a finding comes after the control plane's.
    #[serde(skip)]
    pub database: Option<String>,
    /// The subjects that suffer from it, by which their own findings are linked to it.
    #[serde(skip)]
    pub affects: BTreeSet<String>,
    /// Where it is written, if it comes from a file.
    pub file: Option<String>,
    pub line: Option<usize>,
    pub summary: String,
    pub evidence: Vec<String>,
    /// Lines of a container's log or of Events. Unlike the evidence, they are not recorded.
    pub log: Vec<String>,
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
    /// Guarded actions that would fix it, the best first.
    pub actions: Vec<Offer>,
    /// The actions that `quorate fix` joins into one plan, in order.
    #[serde(skip)]
    pub fix_parts: Vec<Offer>,
    /// What a person should do before the actions, so that it does not happen again. `fix` starts with it.
    #[serde(skip)]
    pub precaution: Option<&'static str>,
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
    pub fn new(code: Code, severity: Severity, subject: impl Into<String>, summary: impl Into<String>) -> Self {
        let subject = subject.into();
        Self {
            id: format!("{code}:{subject}"),
            code,
            severity,
            subject,
            other_subjects: Vec::new(),
            parts: Vec::new(),
            database: None,
            file: None,
            line: None,
            summary: summary.into(),
            affects: BTreeSet::new(),
            evidence: Vec::new(),
            log: Vec::new(),
            fix: String::new(),
            caused_by: None,
            introduced: false,
            inferred: false,
            since: None,
            patches: Vec::new(),
            accepted: None,
            actions: Vec::new(),
            fix_parts: Vec::new(),
            precaution: None,
        }
    }

    pub fn part(mut self, part: &str) -> Self {
        self.id = format!("{}:{part}", self.id);
        self.parts.push(part.into());
        self
    }

    /// Objects of one name in several files share an ID until the findings are put in order.
    pub fn key(&self) -> (&str, Option<&str>, Option<usize>) {
        (&self.id, self.file.as_deref(), self.line)
    }

    pub fn introduced(self) -> Self {
        Self { introduced: true, ..self }
    }

    /// `place` is `path:line`.
    pub fn at(self, place: Option<&str>) -> Self {
        let Some((file, line)) = place.and_then(|place| place.rsplit_once(':')) else { return self };
        Self { file: Some(file.into()), line: line.parse().ok(), ..self }
    }

    /// With a doubt, which is a sentence, it is a warning at most.
    pub fn in_doubt(self, doubt: Option<&String>) -> Self {
        let Some(doubt) = doubt else { return self };
        Self { severity: self.severity.max(Severity::Warning), ..self }.evidence([doubt.clone()])
    }

    pub fn since(self, since: Option<Time>) -> Self {
        Self { since, ..self }
    }

    pub fn also_about(mut self, kind: &str, names: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        self.other_subjects.extend(names.into_iter().map(|name| format!("{kind}/{name}")));
        self
    }

    pub fn evidence(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(lines);
        self
    }

    pub fn log(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.log.extend(lines.into_iter().filter(|line| !line.is_empty()));
        self
    }

    pub fn affects(mut self, subjects: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.affects.extend(subjects.into_iter().map(Into::into));
        self
    }

    pub fn offer(mut self, offers: impl IntoIterator<Item = Offer>) -> Self {
        self.actions.extend(offers);
        self
    }

    /// Offers one plan with all of these actions, before any other. The ID must be complete by now.
    pub fn offer_together(mut self, title: impl Into<String>, parts: impl IntoIterator<Item = Offer>) -> Self {
        self.fix_parts = parts.into_iter().collect();
        if !self.fix_parts.is_empty() {
            self.actions.insert(0, Offer::new(title, ["fix", &self.id]));
        }
        self
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = fix.into();
        self
    }

    pub fn fix_after(self, precaution: &'static str, fix: impl fmt::Display) -> Self {
        Self { precaution: Some(precaution), fix: format!("{precaution}. Then {fix}"), ..self }
    }

    /// The command of its first action, or else its fix.
    pub fn next_step(&self) -> String {
        let Some(offer) = self.actions.first() else { return self.fix.clone() };
        let precaution = self.precaution.map(|it| format!("{it}. Then run: ")).unwrap_or_default();
        format!("{precaution}quorate {}", offer.words())
    }
}

/// Something that was not checked, and so is not known to be fine.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unchecked {
    pub source: String,
    pub problem: Problem,
    pub reason: String,
    pub fix: String,
    /// The rules that could not be checked because of it.
    pub rules: Vec<Code>,
    /// The name of its source, or empty. Decisions go by this, and `source` is only for reading.
    #[serde(skip)]
    pub source_name: &'static str,
}

impl Unchecked {
    pub fn new(label: impl Into<String>, failure: &Failure) -> Self {
        let Failure { problem, detail, next_step } = failure.clone();
        Self { source: label.into(), problem, reason: detail, fix: next_step, rules: Vec::new(), source_name: "" }
    }

    /// Parts that fail alike are one gap, which names the first `max_named` of them.
    pub fn grouped<'a>(parts: impl Iterator<Item = (&'a str, &'a Failure)>, max_named: usize) -> Vec<Self> {
        let mut parts: Vec<_> = parts.collect();
        parts.sort_by_key(|(_, failure)| failure.problem.label());
        let groups = parts.chunk_by(|a, b| a.1.problem == b.1.problem);
        groups.map(|alike| Self::new(names(alike.iter().map(|it| it.0), max_named), alike[0].1)).collect()
    }

    pub fn failure(&self) -> Failure {
        Failure { problem: self.problem, detail: self.reason.clone(), next_step: self.fix.clone() }
    }
}
