//! A recipe together with what fresh evidence says about running it.

use serde::Serialize;

use super::text::{clean, names, shell_word, spoken};
use super::{Failure, Recipe, RunRecord};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub recipe: Recipe,
    pub guards: Vec<Guard>,
    pub warnings: Vec<String>,
    /// What has to be done before this can pass.
    pub first: Option<Offer>,
    pub lock: Locking,
    /// The unfinished run that this carries on.
    pub resumes: Option<String>,
    /// The run that this resumes or undoes, if it was found outside the journal. It is copied there once this runs.
    pub adopted: Option<RunRecord>,
    /// The steps that are finished. What the cluster shows counts for more than the journal.
    pub finished: Vec<bool>,
    /// The steps whose effect the cluster already shows.
    pub in_effect: Vec<bool>,
}

/// How other responders are kept out.
#[derive(Clone, Debug, PartialEq)]
pub enum Locking {
    /// By this Lease, `namespace/name`.
    Lease(String),
    /// Only on this machine, for this reason.
    Local(String),
    /// It conflicts with nothing.
    None,
}

impl Locking {
    /// What a plan and a run say when no Lease keeps others out.
    pub fn warning(why: &str) -> String {
        format!("Others can run an action at the same time, because {why}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Unknown,
    Fail,
}

/// Every guard's name. Scripts pass them to `--override`, so none is ever renamed.
pub const GUARDS: [&str; 49] = [
    "read-only",
    "journal",
    "lock",
    "identity",
    "evidence",
    "credentials",
    "unchanged",
    "rbac",
    "dry-run",
    "routes",
    "webhook",
    "quorum",
    "members",
    "corrupt",
    "successor",
    "dead",
    "space",
    "owner",
    "storage",
    "template",
    "order",
    "node",
    "fit",
    "qos",
    "resize",
    "budget",
    "supported",
    "queue",
    "redundancy",
    "file",
    "hosts",
    "alone",
    "stopped",
    "snapshot",
    "version",
    "etcd-version",
    "manifests",
    "encryption",
    "tools",
    "runtime",
    "certificates",
    "calm",
    "ready",
    "targets",
    "controller",
    "edge",
    "standby",
    "share",
    "gates",
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Guard {
    pub name: &'static str,
    pub verdict: Verdict,
    pub detail: String,
    pub overridable: bool,
}

/// An action that is proposed, as the words of its command.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Offer {
    pub title: String,
    pub arguments: Vec<String>,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Unknown => "unknown",
            Self::Fail => "fail",
        }
    }
}

impl Guard {
    pub fn new(name: &'static str, verdict: Verdict, detail: impl AsRef<str>) -> Self {
        debug_assert!(GUARDS.contains(&name));
        Self { name, verdict, detail: clean(detail.as_ref()), overridable: true }
    }

    pub fn pass(name: &'static str, detail: impl AsRef<str>) -> Self {
        Self::new(name, Verdict::Pass, detail)
    }

    pub fn fail(name: &'static str, detail: impl AsRef<str>) -> Self {
        Self::new(name, Verdict::Fail, detail)
    }

    pub fn unknown(name: &'static str, detail: impl AsRef<str>) -> Self {
        Self::new(name, Verdict::Unknown, detail)
    }

    pub fn unread(name: &'static str, failure: &Failure) -> Self {
        Self::unknown(name, failure.to_string())
    }

    /// No reason is good enough to pass it.
    pub fn absolute(self) -> Self {
        Self { overridable: false, ..self }
    }

    /// The reason for which it is passed although it blocks.
    pub fn overridden<'a>(&self, overrides: &'a Overrides) -> Option<&'a String> {
        overrides.get(self.name).filter(|_| self.overridable && !self.passes())
    }

    pub fn passes(&self) -> bool {
        self.verdict == Verdict::Pass
    }
}

impl Offer {
    pub fn new(title: impl Into<String>, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { title: title.into(), arguments: arguments.into_iter().map(Into::into).collect() }
    }

    /// Each webhook is given as its configuration's `Kind/name`, and its own name.
    pub fn bypass<'a>(webhooks: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let (mut configurations, hooks): (Vec<_>, Vec<_>) = webhooks.into_iter().unzip();
        configurations.dedup();
        let only = hooks.iter().flat_map(|hook| ["--only", hook]);
        let arguments = ["webhook", "bypass"].into_iter().chain(configurations).chain(only);
        Self::new(format!("Bypass the admission webhook {}", names(&hooks, 3)), arguments)
    }

    /// Each selector is given as its pointer in the BGPPeer, and its new text.
    pub fn set_selectors<'a>(
        title: String,
        peer: &str,
        selectors: impl IntoIterator<Item = (&'a str, &'a serde_json::Value)>,
    ) -> Self {
        let flag =
            |pointer: &str| if pointer.ends_with("nodeSelector") { "--node-selector" } else { "--peer-selector" };
        let flags =
            selectors.into_iter().flat_map(|(pointer, text)| [flag(pointer), text.as_str().unwrap_or_default()]);
        Self::new(title, ["bgp", "set-selector", peer].into_iter().chain(flags.collect::<Vec<_>>()))
    }

    pub fn rollback(subject: &str) -> Self {
        Self::new(format!("Roll back {}", spoken(subject)), ["rollback", subject])
    }

    pub fn undelete(subject: &str) -> Self {
        Self::new(format!("Undelete {}", spoken(subject)), ["undelete", subject])
    }

    pub fn suspend_policy(name: &str) -> Self {
        Self::new(format!("Suspend the admission policy {name}"), ["policy", "suspend", name])
    }

    fn begins_with(&self, words: &str) -> bool {
        let words: Vec<_> = words.split(' ').collect();
        self.arguments.iter().take(words.len()).eq(words)
    }

    /// It lifts an effect and leaves the cause, so it has to be ended later.
    pub fn is_stopgap(&self) -> bool {
        ["webhook bypass", "policy suspend", "throttle", "autoscaler pause", "apiservice remove"]
            .iter()
            .any(|words| self.begins_with(words))
    }

    /// The others go through ssh, etcd, an edge or the journal.
    pub fn needs_the_api_server(&self) -> bool {
        !["etcd", "restart", "certs", "traffic", "resume", "undo"].iter().any(|word| self.begins_with(word))
    }

    /// The arguments, quoted for a shell.
    pub fn words(&self) -> String {
        self.arguments.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
    }
}

/// The guards that a person has chosen to pass, each with their reason.
pub type Overrides = std::collections::BTreeMap<String, String>;

/// The guards that stand in the way. Unknown blocks as failure does.
pub fn blocking<'a>(guards: &'a [Guard], overrides: &Overrides) -> Vec<&'a Guard> {
    guards.iter().filter(|guard| !guard.passes() && guard.overridden(overrides).is_none()).collect()
}
