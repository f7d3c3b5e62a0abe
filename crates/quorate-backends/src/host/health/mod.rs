//! Checks one node's health. What takes several nodes to judge is left to the caller.

pub mod certificates;
mod disks;
mod faults;
mod keys;
mod routes;

use std::collections::{BTreeMap, BTreeSet};

use quorate_core::model::program::{API_SERVER, CONTROL_PLANE, ETCD};
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Problem, Time};
use quorate_core::sources::host_checks::{Fault, HostCheck};

use super::inspect::Answer;
use super::sockets::Listening;
use super::{Facts, Host, Script};
use crate::address::Address;
use crate::etcd::api_server_is_ready;
use certificates::Certificates;
pub use faults::Running;
pub use keys::{Digests, number_keys};

const SCRIPT: Script = Script { shell: "sh", text: concat!(include_str!("../functions.sh"), include_str!("read.sh")) };
/// A balancer may still lead some connections to a server that is down.
const BALANCER_TRIES: usize = 4;

pub struct Health {
    /// Without its certificates and its keys, which are judged with those of the other hosts.
    pub check: HostCheck,
    pub certificates: Certificates,
    pub digests: Digests,
    /// Where its etcd listens for peers, if it does.
    pub peer_address: Option<Address>,
    /// When each file in the manifests folder was written.
    pub manifests: BTreeMap<String, Time>,
}

fn argument(kind: &str, what: impl AsRef<str>) -> String {
    format!("{kind}:{}", what.as_ref())
}

impl Host {
    async fn read(&self, facts: &Facts, arguments: &[String]) -> Result<Answer, Failure> {
        self.ask(&SCRIPT, &arguments.iter().map(String::as_str).collect::<Vec<_>>(), facts.summary.uses_sudo).await
    }

    pub async fn certificates(&self, facts: &Facts) -> Result<Certificates, Failure> {
        let answer = self.read(facts, &certificates::arguments(facts)).await?;
        self.denial(&answer).map_or_else(|| Ok(Certificates::of(facts, &answer)), Err)
    }

    pub async fn running(&self, facts: &Facts) -> Result<Running, Failure> {
        Ok(Running::of(&self.read(facts, &faults::arguments(facts)).await?))
    }

    /// On the assumption that its API server is not ready.
    pub async fn faults(&self, facts: &Facts) -> Result<Vec<Fault>, Failure> {
        faults::find(self, facts, &self.running(facts).await?, false).await
    }

    pub async fn health(&self, facts: &Facts) -> Result<Health, Failure> {
        let parts = [faults::arguments, certificates::arguments, keys::arguments, disks::arguments];
        let (arguments, asked) = (parts.iter().flat_map(|part| part(facts)).collect::<Vec<_>>(), Time::now());
        let own_url = facts.api_server_url();
        let is_ready = async { Some(api_server_is_ready(self, own_url.as_ref()?).await == Ok(true)) };
        let read = async { self.read(facts, &arguments).await.map(|answer| (answer, Time::now())) };
        let (read, is_ready, routes) = tokio::join!(read, is_ready, routes::missing(self, facts));
        let (answer, answered) = read?;
        let (certificates, running) = (Certificates::of(facts, &answer), Running::of(&answer));
        let fronts = certificates.servers.iter().filter(|url| Some(*url) != own_url.as_ref());
        let balancers =
            futures::future::join_all(fronts.map(async |url| (clean(url), self.why_unreachable(url).await)));
        let (faults, balancers) = tokio::join!(faults::find(self, facts, &running, is_ready == Some(true)), balancers);
        let (etcd, listening) = (facts.component(ETCD), Listening::of(answer.all("socket")));
        let peer_address = etcd.and_then(|etcd| etcd.addresses("initial-advertise-peer-urls").pop());
        let programs =
            CONTROL_PLANE.into_iter().filter(|it| facts.component(it).is_some() || facts.manifest_file(it).is_some());
        let check = HostCheck {
            host: self.name().into(),
            hostname: facts.summary.hostname.clone(),
            failure: self.denial(&answer).or(routes.as_ref().err().cloned()),
            programs: programs.map(Into::into).collect(),
            etcd_member: etcd.and_then(|etcd| etcd.setting("name")).into_iter().chain(facts.own_etcd_urls()).collect(),
            is_api_server_ready: is_ready == Some(true),
            clock_offset: clock_offset(&answer, asked, answered),
            faults: faults?,
            full_disks: disks::full(facts, &answer),
            duplicate_manifests: duplicates(facts),
            manifests_folder: clean(&facts.manifests_folder),
            balancers,
            missing_routes: routes.unwrap_or_default(),
            ..HostCheck::default()
        };
        Ok(Health {
            check,
            certificates,
            digests: Digests::of(facts.component(API_SERVER), &answer),
            peer_address: peer_address.filter(|address| listening.serves(&address.url)),
            manifests: running.manifests,
        })
    }

    /// Any answer will do, since it comes from behind the balancer.
    async fn why_unreachable(&self, url: &str) -> Option<Failure> {
        let mut failure = None;
        for _ in 0..BALANCER_TRIES {
            failure = api_server_is_ready(self, url).await.err().filter(|why| why.problem.is_transient());
            if failure.as_ref().is_none_or(|why| why.problem == Problem::TimedOut) {
                break;
            }
        }
        failure
    }
}

/// Its clock was read at some moment between the two.
fn clock_offset(answer: &Answer, asked: Time, answered: Time) -> i64 {
    let theirs = answer.number("time").map_or(asked.as_second(), u64::cast_signed);
    let offset = theirs.saturating_sub(theirs.clamp(asked.as_second(), answered.max(asked).as_second()));
    (offset as f64 / 10.0).round() as i64 * 10
}

fn duplicates(facts: &Facts) -> Vec<(String, Vec<String>)> {
    let pods: BTreeSet<_> = facts.static_pods.iter().map(|(_, pod)| pod).collect();
    let files =
        |pod: &String| facts.static_pods.iter().filter(|it| it.1 == *pod).map(|it| it.0.clone()).collect::<Vec<_>>();
    pods.into_iter().map(|pod| (pod.clone(), files(pod))).filter(|(_, files)| files.len() > 1).collect()
}
