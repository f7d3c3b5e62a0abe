//! Polls the two halves of the load balancers, once the cluster is seen to need it, and the traffic routes.

use std::time::Duration;

use quorate_backends::Sink;
use quorate_backends::kubernetes::{Api, exposure};
use quorate_backends::traffic::Edges;
use quorate_backends::yandex::{Client, Surveyor};
use quorate_core::model::{Edge, Event, Failure, Freshness, Node, Objects, Route, Time};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::world_store::WorldStore;

const POLL_EVERY: Duration = Duration::from_secs(20);
/// A slow source is asked for no more than one part in this many of the time.
const REST_FACTOR: u32 = 10;
const MAX_REST: Duration = Duration::from_secs(75);
const HAPROXY_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct BalancerOptions {
    /// Read them even if no node is seen to be in Yandex Cloud.
    pub insist: bool,
    pub routes: Vec<Route>,
}

pub struct BalancerSource {
    edges: Edges,
    insist: bool,
    /// The World's, when its nodes were last searched for one in the cloud.
    generation: u64,
    sink: Sink,
    nodes: watch::Sender<Objects<Node>>,
    refresh: watch::Sender<()>,
    tasks: JoinSet<()>,
}

impl BalancerSource {
    pub fn start(options: BalancerOptions, edges: Edges, sink: Sink, world: &mut WorldStore) -> Self {
        let mut tasks = JoinSet::new();
        for route in options.routes {
            world.note(Event::RouteWanted(route.clone()));
            let (edges, sink) = (edges.clone(), sink.clone());
            tasks.spawn(async move {
                loop {
                    // Stamped before it is read, so that it never seems to be from after a run's last write.
                    let asked = Time::now();
                    let reading = edges.read(&route).await;
                    sink.send(Event::Route { name: route.name.clone(), reading, asked }).await;
                    sleep(if matches!(route.edge, Edge::Haproxy { .. }) { HAPROXY_EVERY } else { POLL_EVERY }).await;
                }
            });
        }
        let (nodes, refresh) = Default::default();
        Self { edges, insist: options.insist, generation: 0, sink, nodes, refresh, tasks }
    }

    pub fn refresh(&self) {
        self.refresh.send_replace(());
    }

    pub fn reconcile(&mut self, world: &mut WorldStore) {
        let has_nodes_or_never = world.freshness(&world.nodes, Time::now()) != Freshness::Loading;
        let is_changed = std::mem::replace(&mut self.generation, world.routing_generation) != world.routing_generation;
        if world.wants_balancers {
            self.nodes.send_replace(world.nodes.objects());
        } else if (self.insist && has_nodes_or_never)
            || (is_changed && world.nodes.iter().any(|node| node.is_in_yandex()))
        {
            world.note(Event::BalancersWanted);
            self.nodes.send_replace(world.nodes.objects());
            let (Edges { api, cloud, .. }, refresh) = (self.edges.clone(), self.refresh.subscribe());
            self.tasks.spawn(poll_services(api, refresh.clone(), self.sink.clone()));
            self.tasks.spawn(poll_cloud(cloud, self.nodes.subscribe(), refresh, self.sink.clone()));
        }
    }
}

async fn rest(began: Instant, refresh: &mut watch::Receiver<()>) {
    let wait = (began.elapsed() * REST_FACTOR).clamp(POLL_EVERY, MAX_REST).mul_f64(0.9 + fastrand::f64() / 5.0);
    let _ = timeout(wait, refresh.changed()).await;
}

async fn poll_services(api: Result<Api, Failure>, mut refresh: watch::Receiver<()>, sink: Sink) {
    loop {
        let began = Instant::now();
        sink.send(Event::Exposure(async { exposure::read(&api.clone()?).await }.await)).await;
        rest(began, &mut refresh).await;
    }
}

async fn poll_cloud(
    client: Result<Client, Failure>,
    nodes: watch::Receiver<Objects<Node>>,
    mut refresh: watch::Receiver<()>,
    sink: Sink,
) {
    let mut surveyor = match client {
        Ok(client) => Surveyor::new(client),
        Err(failure) => return sink.send(Event::Cloud(Err(failure))).await,
    };
    loop {
        let (began, nodes) = (Instant::now(), nodes.borrow().clone());
        sink.send(Event::Cloud(surveyor.read(&nodes).await)).await;
        rest(began, &mut refresh).await;
    }
}
