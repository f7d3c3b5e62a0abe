//! The edges that split traffic by weight, and what judges a step.

mod alb;
mod alb_history;
mod command;
pub mod haproxy;
pub mod httproute;
pub mod prometheus;

use std::time::Duration;

use futures::future::join_all;
use quorate_core::model::{Edge, EdgeReading, Failure, Instance, Route, Weights, invalid, public_url};

use super::http;
use super::kubernetes::{Api, WRITE_TIMEOUT};
use super::yandex::Client;
use crate::gate::Permit;

pub use haproxy::is_name as is_haproxy_name;

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Edges {
    pub api: Result<Api, Failure>,
    pub cloud: Result<Client, Failure>,
    pub writable: bool,
}

/// New weights for one instance.
pub struct WeightChange<'a> {
    pub instance: usize,
    /// What was read a moment ago. An edge that is written whole refuses if it holds anything else.
    pub before: Weights,
    /// In the order in which to make them, where they cannot be made at once.
    pub writes: &'a [(String, u32)],
    pub limit: Duration,
}

/// What a write did to someone else's change, on an edge that takes no precondition. Each holds whole sentences.
pub enum Conflict {
    Overwrote(String),
    Unchecked(String),
}

fn write_conflict() -> Failure {
    invalid("someone changed the weights just before our write", "Look at `quorate status traffic`.")
}

impl Edges {
    /// Empty for an edge that cannot be read at all.
    pub async fn read(&self, route: &Route) -> EdgeReading {
        let one = match &route.edge {
            Edge::Haproxy { sockets, backend } => {
                return join_all(sockets.iter().map(|socket| haproxy::read(socket, backend, route))).await;
            }
            Edge::YandexAlb { backend_group, load_balancer } => {
                async { alb::read(&self.cloud.clone()?, backend_group, load_balancer.as_deref()).await }.await
            }
            Edge::Httproute { .. } => async { httproute::read(&self.api.clone()?, route).await }.await,
            Edge::Command { get: Some(words), .. } => command::read(words, route).await,
            Edge::Command { get: None, .. } | Edge::Manual => return Vec::new(),
        };
        vec![one.and_then(|instance| complete(instance, route))]
    }

    pub async fn write(
        &self,
        permit: &Permit,
        route: &Route,
        change: &WeightChange<'_>,
    ) -> Result<Option<Conflict>, Failure> {
        if !self.writable {
            return Err(Failure::stopped_by_read_only("the write"));
        }
        match &route.edge {
            Edge::Haproxy { sockets, backend } => {
                haproxy::write(permit, &sockets[change.instance], backend, change).await
            }
            Edge::YandexAlb { backend_group, .. } => {
                alb::write(permit, &self.cloud.clone()?, backend_group, change).await
            }
            Edge::Httproute { .. } => {
                let api = self.api.clone()?;
                for _ in 0..4 {
                    let (write, _) = httproute::patch(&api, route, &change.before, change.writes).await?;
                    match api.write(permit, &write, WRITE_TIMEOUT).await {
                        // Its controller writes the status.
                        Err(rejection) if rejection.code() == Some(409) => {}
                        outcome => return outcome.map(|_| None).map_err(|rejection| rejection.failure()),
                    }
                }
                Err(invalid("the HTTPRoute kept changing under the write", "Try again."))
            }
            Edge::Command { set, .. } => command::write(permit, set, route, change).await.map(|()| None),
            Edge::Manual => Ok(None),
        }
    }
}

fn complete(instance: Instance, route: &Route) -> Result<Instance, Failure> {
    let Some(name) = route.servers().find(|name| !instance.servers.contains_key(*name)) else { return Ok(instance) };
    let known = quorate_core::model::text::names(instance.servers.keys(), 12);
    Err(invalid(format!("the edge has no server {name}, only {known}"), "Correct `live` and `standby`."))
}

/// The status that a URL answers with.
pub async fn probe(url: &str) -> Result<u16, Failure> {
    http::get(&public_url(url), url, &[], PROBE_TIMEOUT).await.map(|(status, _)| status)
}
