//! Signs of trouble that a network failure brings with it, and that can also stand alone.

use serde::{Deserialize, Serialize};

use super::{Failure, LastChange, Time, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    /// `None` if the cluster has no kube-dns Service.
    pub dns: Option<Backend>,
    /// Only those that refuse writes when they fail.
    pub webhooks: Vec<Webhook>,
    /// Those that are skipped when they fail. Their backends are not looked at.
    pub fail_open: Vec<Webhook>,
    /// By the API server's log.
    pub failed_calls: Vec<FailedCall>,
    /// When each ended, and its seconds.
    pub slow_writes: Vec<(Time, f64)>,
    /// When the API server last logged that it could not fill one of its caches.
    pub last_failed_list: Option<Time>,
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
    /// Where it sends UDP on its pods.
    pub udp_port: Option<u16>,
    /// When we first saw it with nothing ready.
    pub dead_since: Option<Time>,
    /// When we first saw it ready after that.
    pub back_since: Option<Time>,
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
    /// Those of the scheduler, the controller manager or the nodes.
    pub covers_leases: bool,
    /// Known only while its backend is down.
    pub selects_no_namespace: bool,
    pub timeout_seconds: u64,
    /// Set once every CA in its bundle has expired.
    pub ca_expired: Option<Time>,
    pub changed: Option<LastChange>,
    /// `None` for one that is called by URL.
    pub backend: Option<Backend>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedCall {
    pub webhook: String,
    pub at: Time,
    /// Nothing came back, as opposed to a refusal or a bad certificate.
    pub unanswered: bool,
    pub bad_certificate: bool,
    /// The tunnel from the API server to the nodes is down.
    pub no_tunnel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CallFailure {
    Unanswered,
    BadCertificate,
    NoTunnel,
    Other,
}

/// What konnectivity says when it has no way to the nodes.
pub const NO_TUNNEL: &str = "No agent available";

impl CallFailure {
    /// With the webhook's name, if a line of a log or an Event tells of such a call.
    pub fn in_text(line: &str) -> Option<(String, Self)> {
        let (name, cause) =
            line.split_once("failed calling webhook ")?.1.trim_start_matches(['\\', '"']).split_once(['\\', '"'])?;
        let says = |signs: &[&str]| signs.iter().any(|sign| cause.contains(sign));
        let how = match () {
            // The client hung up, which says nothing about the webhook.
            () if says(&["context canceled"]) => return None,
            () if says(&[NO_TUNNEL]) => Self::NoTunnel,
            () if says(&["x509:", "tls:", "unable to load root certificates"]) => Self::BadCertificate,
            () if says(&["deadline exceeded", "imeout", "no route to host", "no endpoints available"]) => {
                Self::Unanswered
            }
            () => Self::Other,
        };
        Some((text::clean(name), how))
    }
}

impl FailedCall {
    pub fn new(webhook: String, how: CallFailure, at: Time) -> Self {
        let [unanswered, bad_certificate, no_tunnel] =
            [CallFailure::Unanswered, CallFailure::BadCertificate, CallFailure::NoTunnel].map(|it| it == how);
        Self { webhook, at, unanswered, bad_certificate, no_tunnel }
    }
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
    pub fn all_webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.webhooks.iter().chain(&self.fail_open)
    }

    fn backends(&mut self) -> impl Iterator<Item = &mut Backend> {
        self.dns.iter_mut().chain(self.webhooks.iter_mut().flat_map(|webhook| &mut webhook.backend))
    }

    /// Carries over since when each backend has been dead, or back.
    pub fn following(mut self, mut earlier: Self, at: Time) -> Self {
        for backend in self.backends() {
            let before = earlier.backends().find(|other| other.service == backend.service);
            if backend.ready == 0 {
                backend.dead_since = before.and_then(|other| other.dead_since).or(Some(at));
            } else {
                backend.back_since = before.and_then(|other| other.dead_since.map(|_| at).or(other.back_since));
            }
        }
        self
    }
}
