//! One link of a Service's chain, and the findings that links make.

use serde::Serialize;

use super::Binding;
use crate::model::{Finding, Severity};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Broken,
    /// Partly broken, or only by inference.
    Suspect,
    Unread,
    Fine,
}

#[derive(Clone, Debug, Serialize)]
pub struct Link {
    pub name: &'static str,
    pub state: LinkState,
    pub detail: String,
    pub fix: Option<String>,
    /// The finding that it makes. A link that another finding tells of has none.
    #[serde(skip)]
    pub(super) raises: Option<(&'static str, Severity)>,
    #[serde(skip)]
    pub(super) cause: Option<String>,
}

use LinkState::{Broken, Fine, Suspect, Unread};

impl Link {
    pub const HEALTH: &str = "target health";
    pub const POD_NETWORK: &str = "pod network";
    pub const TARGET_PORT: &str = "targetPort";

    /// Pods need not declare their ports, so a targetPort that cannot be judged is not a failure to read.
    pub fn lacks_evidence(&self) -> bool {
        self.state == Unread && self.name != Self::TARGET_PORT
    }

    pub(super) fn new(name: &'static str, state: LinkState, detail: impl Into<String>) -> Self {
        Self { name, state, detail: detail.into(), fix: None, raises: None, cause: None }
    }

    pub(super) fn raising(self, code: &'static str, severity: Severity, fix: impl Into<String>) -> Self {
        Self { raises: Some((code, severity)), fix: Some(fix.into()), ..self }
    }

    pub(super) fn told_by(name: &'static str, state: LinkState, finding: &Finding) -> Self {
        Self {
            fix: Some(finding.fix.clone()),
            cause: Some(finding.id.clone()),
            ..Self::new(name, state, &finding.summary)
        }
    }
}

impl LinkState {
    pub fn word(self) -> &'static str {
        match self {
            Broken => "broken",
            Suspect => "suspect",
            Unread => "unread",
            Fine => "fine",
        }
    }
}

/// Unhealthy targets and missing endpoints follow from an earlier link that explains them.
pub fn findings(binding: &Binding) -> Vec<Finding> {
    let (key, mut all) = (&binding.service.key, Vec::<(Finding, LinkState)>::new());
    for link in &binding.links {
        let Some((code, severity)) = link.raises else { continue };
        let explains = |(earlier, state): &&(Finding, LinkState)| match (code, earlier.code) {
            ("lb-unhealthy", "lb-security-group") => *state <= link.state,
            ("lb-unhealthy", "lb-no-endpoints") => binding.service.is_local,
            ("lb-unhealthy", "lb-stopped" | "lb-no-targets") | ("lb-no-endpoints", "lb-target-port") => {
                *state == Broken
            }
            _ => false,
        };
        let cause = all.iter().find(explains).map(|(cause, _)| cause);
        let severity = cause.map_or(severity, |cause| severity.max(cause.severity));
        let rest = binding.links.iter().map(|it| format!("{}: {}.", it.name, it.detail));
        let finding = Finding::new(code, severity, format!("Service/{key}"), format!("Service {key}: {}", link.detail));
        let finding = Finding {
            caused_by: cause.map(|cause| cause.id.clone()).or(link.cause.clone()),
            inferred: severity == Severity::Info,
            ..finding.evidence(rest).fix(link.fix.clone().unwrap_or_default())
        };
        all.push((finding, link.state));
    }
    all.into_iter().map(|(finding, _)| finding).collect()
}
