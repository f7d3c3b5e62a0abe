//! Signs of trouble that a network failure brings with it, and that can also stand alone.

use super::{Failure, Time, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    /// `None` if the cluster has no kube-dns Service.
    pub dns: Option<Backend>,
    /// Only those that refuse writes when they fail.
    pub webhooks: Vec<Webhook>,
    pub failed_calls: Vec<FailedCall>,
    /// When each ended, and its seconds.
    pub slow_writes: Vec<(Time, f64)>,
    pub marks: Vec<Mark>,
    pub unread: Vec<(&'static str, Failure)>,
}

/// An emergency change that is recorded on its object.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub kind: MarkKind,
    pub object_kind: String,
    /// `[namespace/]name`.
    pub name: String,
    /// Who and when, unless the record is damaged.
    pub made: Option<(String, Time)>,
    pub original: String,
    /// False if something has reverted the change and left the record.
    pub in_force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MarkKind {
    Bypassed,
    Paused,
    /// A StatefulSet is on OnDelete while its members are scaled.
    Held,
}

/// A Service, as its endpoints show it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backend {
    /// `namespace/name`.
    pub service: String,
    pub exists: bool,
    pub ready: usize,
    pub unready: usize,
    pub nodes: Vec<String>,
    pub ready_nodes: Vec<String>,
    /// When we first saw it with nothing ready.
    pub dead_since: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Webhook {
    /// `Kind/name` of its configuration.
    pub subject: String,
    pub name: String,
    /// Its place in that configuration's list.
    pub index: usize,
    pub covers_nodes: bool,
    pub covers_pods: bool,
    /// `None` for one that is called by URL.
    pub backend: Option<Backend>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedCall {
    pub webhook: String,
    pub at: Time,
    /// Nothing came back, as opposed to a refusal or a bad certificate.
    pub unanswered: bool,
}

impl Backend {
    pub fn describe(&self) -> String {
        let Self { service, ready, unready, .. } = self;
        if !self.exists {
            return format!("The Service {service} does not exist.");
        }
        format!("The Service {service} has {} ready and {unready} not ready.", text::count(*ready, "endpoint"))
    }
}

impl Vitals {
    fn backends(&mut self) -> impl Iterator<Item = &mut Backend> {
        self.dns.iter_mut().chain(self.webhooks.iter_mut().flat_map(|webhook| &mut webhook.backend))
    }

    /// Carries over since when each backend has been dead.
    pub fn following(mut self, mut earlier: Self, at: Time) -> Self {
        for backend in self.backends().filter(|backend| backend.ready == 0) {
            let before = earlier.backends().find(|other| other.service == backend.service);
            backend.dead_since = before.and_then(|other| other.dead_since).or(Some(at));
        }
        self
    }
}
