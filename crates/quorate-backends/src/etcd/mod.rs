//! Asks every etcd member directly, so that it works with the API server down.

mod admin;
pub mod calico;
mod credentials;
mod dial;
mod endpoint;
mod fence;
pub mod hosted;
pub mod kubeadm;
mod metrics;
pub mod objects;
mod peer_port;
pub mod scratch;
pub mod stateful_set;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;

pub use super::address::Address;
pub use admin::{Admin, Peer, TEST_KEY};
pub use credentials::{CredentialFiles, Credentials};
pub use dial::{api_server_is_ready, certificate, served_certificate};
use endpoint::Endpoint;
pub use metrics::metrics_page;
pub use peer_port::members_at_peer_port;
pub use stateful_set::StatefulSet;

use super::Sink;
use quorate_core::model::{EndpointReport, EtcdRound, Event, Failure, Member, Problem};

const EVERY: Duration = Duration::from_secs(1);
/// Once every member has served for `CALM_ROUNDS` in a row.
const EVERY_WHEN_CALM: Duration = Duration::from_secs(2);
const CALM_ROUNDS: usize = 10;
const MAX_ENDPOINTS: usize = 32;

/// Where to start. The members that these endpoints list are asked too.
#[derive(Clone, Debug, PartialEq)]
pub struct Seeds {
    pub origin: String,
    pub addresses: Vec<Address>,
}

/// `None` while it is not yet known where etcd is.
pub type EtcdLocation = Option<Result<Seeds, Failure>>;

/// `members` are those remembered from an earlier run.
pub async fn monitor(
    credentials: Credentials,
    mut location: watch::Receiver<EtcdLocation>,
    members: Vec<Member>,
    sink: Sink,
) {
    let mut poller = Poller::new(credentials, members);
    let (mut first, mut earlier, mut calm_rounds) = (true, EtcdRound::default(), 0);
    loop {
        let current = location.borrow_and_update().clone();
        match current {
            Some(Ok(seeds)) => {
                let mut round = poller.round_now(&seeds).await;
                // A command that asks once needs a verdict. Later rounds must not hold the pane up.
                if std::mem::take(&mut first) && is_undecided(&round) {
                    round = poller.round(&seeds).await;
                }
                calm_rounds = if round.is_as_healthy_as(&earlier) { calm_rounds + 1 } else { 0 };
                earlier = round.clone();
                sink.send(Event::Etcd(Ok(round))).await;
                tokio::time::sleep(if calm_rounds < CALM_ROUNDS { EVERY } else { EVERY_WHEN_CALM }).await;
                continue;
            }
            Some(Err(failure)) => sink.send(Event::Etcd(Err(failure))).await,
            None => {}
        }
        if location.changed().await.is_err() {
            return;
        }
    }
}

/// Members answer but none serves, and too few refuse connections to settle it.
fn is_undecided(round: &EtcdRound) -> bool {
    let all = &round.endpoints;
    let refusing = all.iter().filter(|it| it.status.as_ref().is_err_and(|why| why.problem == Problem::Refused));
    all.iter().any(|it| it.status.is_ok()) && all.iter().all(|it| it.read.is_err()) && refusing.count() * 2 <= all.len()
}

pub struct Poller {
    pub credentials: Credentials,
    endpoints: BTreeMap<String, Endpoint>,
    members: Vec<Member>,
}

impl Poller {
    pub fn new(credentials: Credentials, members: Vec<Member>) -> Self {
        Self { credentials, endpoints: BTreeMap::new(), members }
    }

    /// Sits out an election, if one may be under way.
    pub async fn round(&mut self, seeds: &Seeds) -> EtcdRound {
        let round = self.round_now(seeds).await;
        let waited = is_undecided(&round)
            && join_all(self.endpoints.values_mut().map(Endpoint::await_election)).await.contains(&true);
        if waited { self.round_now(seeds).await } else { round }
    }

    async fn round_now(&mut self, seeds: &Seeds) -> EtcdRound {
        let mut reports = Vec::new();
        // The second pass asks members that the first one learned of.
        for _ in 0..2 {
            let wanted = self.wanted(seeds);
            self.endpoints.retain(|url, _| wanted.iter().any(|address| address.url == *url));
            for address in wanted {
                self.endpoints.entry(address.url.clone()).or_insert_with(|| Endpoint::new(address));
            }
            let unasked =
                self.endpoints.iter_mut().filter(|(url, _)| reports.iter().all(|r: &EndpointReport| r.url != **url));
            let polls: Vec<_> = unasked.map(|(_, endpoint)| endpoint.poll(&self.credentials)).collect();
            reports.extend(join_all(polls).await);
            if reports.iter().any(|report| report.members.is_some()) {
                self.members = reports.iter().flat_map(|report| &report.members).flatten().cloned().collect();
            }
        }
        reports.retain(|report| self.endpoints.contains_key(&report.url));
        EtcdRound {
            origin: seeds.origin.clone(),
            endpoints: reports,
            client_certificate_expires: self.credentials.borrowed(None).ok().and_then(|it| it.expires),
        }
    }

    fn wanted(&self, seeds: &Seeds) -> Vec<Address> {
        // A member's "localhost" is only ours if we reach the cluster over loopback ourselves.
        let local = seeds.addresses.iter().any(Address::is_loopback);
        // A password must not follow a member's advice onto a plain connection.
        let plain = seeds.addresses.iter().any(|address| !address.tls);
        let advertised =
            self.members.iter().flat_map(|member| &member.client_urls).filter_map(|url| Address::parse(url, true).ok());
        let mut wanted = seeds.addresses.clone();
        for address in advertised.filter(|address| (local || !address.is_loopback()) && (plain || address.tls)) {
            if wanted.len() < MAX_ENDPOINTS && !wanted.contains(&address) {
                wanted.push(address);
            }
        }
        wanted
    }
}
