//! One link of a Service's chain.

use serde::Serialize;

use crate::model::{Code, Finding, Severity};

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
    /// The finding that it makes. A link that another finding explains has none.
    #[serde(skip)]
    pub(crate) raises: Option<(Code, Severity)>,
    /// The ID of the finding that explains it.
    #[serde(skip)]
    pub(crate) cause: Option<String>,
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

    pub(crate) fn new(name: &'static str, state: LinkState, detail: impl Into<String>) -> Self {
        Self { name, state, detail: detail.into(), fix: None, raises: None, cause: None }
    }

    pub(crate) fn raising(self, code: Code, severity: Severity, fix: impl Into<String>) -> Self {
        Self { raises: Some((code, severity)), fix: Some(fix.into()), ..self }
    }

    pub(crate) fn explained_by(name: &'static str, state: LinkState, finding: &Finding) -> Self {
        let link = Self::new(name, state, &finding.summary);
        Self { fix: Some(finding.fix.clone()), cause: Some(finding.id.clone()), ..link }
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
