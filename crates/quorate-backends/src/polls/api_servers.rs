//! Asks for `/readyz` at the kubeconfig's address, and at each API server's own.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use quorate_core::analysis::Facts;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, PodRole, Time, Version, World, json, seconds_between};
use quorate_core::sources::api_servers::{self, Route, State};
use quorate_core::sources::leader_leases::Lease;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{Access, Answers, Load, Poll, seconds};
use crate::address::Address;
use crate::kubernetes::{Api, Direct};

const MAX_SERVERS: usize = 7;
const MAX_CONNECTIONS: usize = 6;
/// How many rounds look for a bad server on suspicion, although `/readyz` passes.
const MAX_SEARCHES: u8 = 3;
/// Private addresses are often out of reach, and must not hold a command up.
const FIRST_CONTACT: Duration = Duration::from_millis(1_500);
const CONTACT: Duration = seconds(3);
/// Its check of etcd may take 2 s, and so may that of a key service.
const READYZ_TIMEOUT: Duration = seconds(6);
const SLOW_START: Duration = seconds(5);
const REFRESH_EVERY: Duration = seconds(60);
/// A load balancer needs some time to notice that a server is back.
const BALANCER_DELAY: Duration = seconds(20);
const STARTING_CHECKS: [&str; 3] = ["poststarthook/", "informer-sync", "autoregister-completion"];

#[derive(Default)]
pub struct ApiServers {
    front: Option<Contact>,
    /// By address. One stays after the cluster has stopped listing it, since a balancer may not have.
    servers: BTreeMap<String, Contact>,
    /// The endpoints of the Service `kubernetes`, and when they were read.
    listed: Option<(Vec<String>, Instant)>,
    returned_at: Option<Instant>,
    /// Since the suspicion began.
    searches: u8,
    first_round: Option<Instant>,
}

struct Contact {
    direct: Direct,
    route: Route,
    asked: Option<Instant>,
    answered: Option<Instant>,
    version_read: Option<Instant>,
}

#[derive(Clone, PartialEq)]
pub struct Question {
    known: Vec<(String, Option<String>)>,
    /// For each Lease of an API server, whether it is late.
    leases: Vec<bool>,
    is_api_down: bool,
    suspects_one_server: bool,
}

impl Poll for ApiServers {
    type Answer = Route;
    type Question = Question;
    const LOAD: Load = Load::None;

    fn question(&mut self, facts: &Facts) -> Option<Question> {
        let port =
            self.listed.iter().flat_map(|(all, _)| all).find_map(|address| address.rsplit_once(':')?.1.parse().ok());
        let leases = facts
            .world
            .all::<Lease>()
            .filter(|it| it.api_server_host.is_some())
            .map(|it| it.late_since.is_some())
            .collect();
        let known = api_servers::known_servers(facts.world, port);
        let (is_api_down, suspects_one_server) = (facts.api_server_failed, self.suspects_one_server(facts));
        facts.world.server.is_some().then_some(Question { known, leases, is_api_down, suspects_one_server })
    }

    fn pause(&self, facts: &Facts, _: Duration) -> Duration {
        seconds(if self.is_undecided(facts) {
            1
        } else if facts.api_server_failed {
            3
        } else {
            6
        })
    }

    fn is_undecided(&self, facts: &Facts) -> bool {
        if self.front.as_ref().is_some_and(|front| self.should_search(&front.route, self.suspects_one_server(facts))) {
            return true;
        }
        let has_ready = self.servers.values().any(|it| it.route.is_ready());
        let routes = self.front.iter().chain(self.servers.values()).map(|contact| &contact.route);
        let matters = |route: &Route| has_ready || route.answers() || route.is_partly_ready;
        routes.filter(|it| it.since.is_some() && !it.is_confirmed).any(matters)
            && self.returned_at.is_none_or(|at| at.elapsed() > BALANCER_DELAY)
    }

    async fn read(&mut self, access: &Access, _: &World, question: &Question) -> Answers<Self> {
        let (api, began) = (access.api()?, Instant::now());
        if Address::parse(&api.target().server(), true).is_err() {
            return Ok(Vec::new());
        }
        let mut front = self.front.take().unwrap_or_else(|| {
            Contact::new(api, None, Route { address: api.target().address(), is_kubeconfig: true, ..Route::default() })
        });
        let connections = self.connections(&front, question);
        let is_search = self.should_search(&front.route, question.suspects_one_server);
        self.first_round.get_or_insert(began);
        self.searches = if question.suspects_one_server { self.searches + u8::from(is_search) } else { 0 };
        let were_down = self.servers.values().all(|it| !it.route.is_ready())
            && self.servers.values().any(|it| it.route.since.is_some());
        let lists = !question.is_api_down && self.listed.as_ref().is_none_or(|(_, at)| at.elapsed() > REFRESH_EVERY);
        let listing = async { if lists { timeout(CONTACT, endpoints(api)).await.ok().flatten() } else { None } };

        // A server that fails is slow to say so, so none waits for another.
        self.learn_servers(api, question, &[], &mut front.route);
        let front_answered = front.route.answers();
        let ((), listed, ()) = tokio::join!(front.ask(connections), listing, self.ask_servers(front_answered, began));
        if lists {
            self.listed = Some((listed.unwrap_or_default(), Instant::now()));
        }
        let remembered = if front.route.answers() { &[][..] } else { &access.remembered_servers };
        let known = self.learn_servers(api, question, remembered, &mut front.route);
        self.servers.retain(|address, it| {
            known.contains(address)
                || question.is_api_down
                || it.answered.is_some_and(|at| at.elapsed() < REFRESH_EVERY)
        });
        self.ask_servers(front.route.answers(), began).await;

        if self.servers.len() == 1 && front.route.answers() {
            self.servers.values_mut().for_each(|it| {
                (it.route.state, it.route.since, it.route.certificates) = (State::NotAsked, None, Vec::new())
            });
        } else if were_down && self.servers.values().any(|it| it.route.is_ready()) {
            self.returned_at = Some(Instant::now());
        }
        front.route.is_confirmed &=
            front.route.answers() || self.returned_at.is_none_or(|at| at.elapsed() > BALANCER_DELAY);
        let routes = [&front].into_iter().chain(self.servers.values()).map(|contact| contact.route.clone()).collect();
        self.front = Some(front);
        Ok(routes)
    }
}

impl ApiServers {
    /// A read that hangs is slow to fail, so one that is late counts too. It may be the one that says how many servers there are.
    fn suspects_one_server(&self, facts: &Facts) -> bool {
        let world = facts.world;
        let is_loading = world.kinds.values().any(|it| it.is_loading())
            || world.pods_loading(PodRole::ControlPlane)
            || world.inventory.is_loading();
        facts.api_server_failed || is_loading && self.first_round.is_some_and(|at| at.elapsed() > SLOW_START)
    }

    /// A balancer may have led our requests to a bad server, and `/readyz` to a good one.
    fn should_search(&self, front: &Route, suspects_one_server: bool) -> bool {
        suspects_one_server && front.state == State::Ready && self.searches < MAX_SEARCHES && !self.has_unready_server()
    }

    fn has_unready_server(&self) -> bool {
        self.servers.values().any(|it| it.route.answers() && !it.route.is_ready())
    }

    /// How many to open to the kubeconfig's address. Each may lead to a server that we cannot ask directly.
    fn connections(&self, front: &Contact, question: &Question) -> usize {
        let servers = self.servers.len().max(question.leases.len());
        let is_hidden = servers > 1 && self.servers.values().filter(|it| it.answered.is_some()).count() < servers;
        let is_in_doubt = front.asked.is_none() || !front.route.is_ready() || question.leases.contains(&true);
        let is_new = self.listed.as_ref().is_none_or(|(_, at)| at.elapsed() < seconds(3));
        let may_be_one_of_several = matches!(front.route.state, State::Failing(_))
            && (front.route.is_partly_ready || !front.route.is_confirmed)
            && !self.has_unready_server();
        if may_be_one_of_several || self.should_search(&front.route, question.suspects_one_server) {
            MAX_CONNECTIONS
        } else if is_hidden && (is_in_doubt || is_new) {
            (servers * 2).min(MAX_CONNECTIONS)
        } else {
            1
        }
    }

    /// Returns every address that is known now.
    fn learn_servers(&mut self, api: &Api, question: &Question, more: &[String], front: &mut Route) -> Vec<String> {
        let unnamed = self.listed.iter().flat_map(|(all, _)| all).chain(more).map(|address| (address.clone(), None));
        let known: BTreeMap<_, _> = unnamed.chain(question.known.iter().cloned()).collect();
        front.node = known.get(&front.address).map(|node| node.clone().unwrap_or_else(|| front.address.clone()));
        // A node's loopback is not ours, and credentials go only to a server that proves who it is.
        let is_local = Address::parse(&api.target().server(), true).is_ok_and(|own| own.is_loopback());
        let is_usable = |address: &String| {
            api.target().verifies_server()
                && Address::parse(address, true).is_ok_and(|it| is_local || !it.is_loopback())
        };
        for (address, node) in known.iter().filter(|(address, _)| is_usable(address)).take(MAX_SERVERS) {
            let route = Route { address: address.clone(), state: State::NotAsked, ..Route::default() };
            let new = || Contact::new(api, Some(address.clone()), route);
            let route = &mut self.servers.entry(address.clone()).or_insert_with(new).route;
            route.node = node.clone().or(route.node.take());
        }
        known.into_keys().collect()
    }

    /// Those that have not been asked in the round that `began` then.
    async fn ask_servers(&mut self, front_answers: bool, began: Instant) {
        let is_needed = self.servers.len() > 1 || !front_answers;
        let is_due = |it: &Contact| {
            let is_out_of_reach = it.answered.is_none() && it.route.is_confirmed && front_answers;
            it.asked.is_none_or(|at| at < began && (!is_out_of_reach || at.elapsed() > REFRESH_EVERY))
        };
        join_all(self.servers.values_mut().filter(|it| is_needed && is_due(it)).map(|contact| contact.ask(1))).await;
    }
}

/// From the cache, so that a server that has lost etcd answers too.
async fn endpoints(api: &Api) -> Option<Vec<String>> {
    let path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes?resourceVersion=0";
    let slice = api.json(path).await.ok()??;
    let (port, hosts) = (
        slice["ports"][0]["port"].as_u64()?,
        json::items(&slice["endpoints"]).iter().filter_map(|it| json::text(&it["addresses"][0])),
    );
    Some(
        hosts
            .map(|host| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
            .collect(),
    )
}

impl Contact {
    fn new(api: &Api, address: Option<String>, route: Route) -> Self {
        Self { direct: Direct::new(api.clone(), address), route, asked: None, answered: None, version_read: None }
    }

    /// `/version` needs no etcd, so it tells a server that is out of reach from one that is slow to say that it is not ready.
    async fn readiness(&self, with_version: bool) -> Result<(State, Option<String>, Option<Time>), Failure> {
        let mut version = None;
        if with_version {
            let limit = if self.answered.is_some() || self.route.is_kubeconfig { CONTACT } else { FIRST_CONTACT };
            let answer = self.direct.get("/version", limit).await?;
            version = serde_json::from_slice::<Value>(&answer.body).ok().and_then(|it| json::text(&it["gitVersion"]));
        }
        // From 1.25 it checks etcd twice, which takes twice as long if that fails.
        let release = version.as_ref().or(self.route.version.as_ref()).and_then(|it| Version::parse(it));
        let path = if release.is_some_and(|it| it.minor >= 25) { "/readyz?exclude=etcd-readiness" } else { "/readyz" };
        let answer = self.direct.get(path, READYZ_TIMEOUT).await?;
        let text = String::from_utf8_lossy(&answer.body);
        let failing: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next()).map(clean).collect();
        let (starting, others): (Vec<_>, Vec<_>) =
            failing.into_iter().partition(|check| STARTING_CHECKS.iter().any(|it| check.starts_with(it)));
        let state = match answer.status {
            200 => State::Ready,
            _ if others.iter().any(|check| check == "shutdown") => State::Stopping,
            _ if !others.is_empty() => State::Failing(others),
            _ if !starting.is_empty() => State::Starting,
            502..=504 => return Err(answer.refusal()),
            _ => State::Answers,
        };
        Ok((state, version, answer.date))
    }

    async fn ask(&mut self, connections: usize) {
        let with_version = !self.route.is_ready()
            || connections > 1
            || self.version_read.is_none_or(|at| at.elapsed() > REFRESH_EVERY);
        let mut outcomes = join_all((0..connections).map(|_| self.readiness(with_version))).await;
        let is_ready = |it: &Result<(State, _, _), _>| matches!(it, Ok((State::Ready | State::Answers, ..)));
        outcomes.sort_by_key(|outcome| (is_ready(outcome), outcome.is_err()));
        let route = &mut self.route;
        route.is_partly_ready = outcomes.iter().any(is_ready) && !outcomes.iter().all(is_ready);
        route.version =
            outcomes.iter().flatten().filter_map(|(_, version, _)| version.clone()).min().or(route.version.take());
        if let Some(date) = outcomes.iter().flatten().find_map(|(.., date)| *date) {
            let offset = seconds_between(Time::now(), date) as i64;
            // The header has whole seconds, so a small change is none.
            route.clock_offset = if (offset - route.clock_offset).abs() > 3 { offset } else { route.clock_offset };
            self.answered = Some(Instant::now());
        }
        route.state = outcomes.swap_remove(0).map_or_else(State::NoAnswer, |(state, ..)| state);
        route.is_confirmed = route.since.is_some() && !route.is_ready();
        route.since = (!route.is_ready()).then(|| route.since.unwrap_or_else(Time::now));
        route.certificates = self.direct.certificates(route.answers());
        self.asked = Some(Instant::now());
        self.version_read = with_version.then(Instant::now).or(self.version_read);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_server_is_searched_for_only_on_suspicion_and_while_readyz_passes() {
        let searches = |searches, state, suspects_one_server| {
            ApiServers { searches, ..ApiServers::default() }
                .should_search(&Route { state, ..Route::default() }, suspects_one_server)
        };
        assert!(searches(0, State::Ready, true));
        assert!(!searches(0, State::Ready, false));
        assert!(!searches(MAX_SEARCHES, State::Ready, true), "an overloaded server must be left alone");
        assert!(!searches(0, State::Answers, true), "a rejected login is the same on every server");
    }
}
