//! Makes the cluster large and busy. The synthetic nodes have no processes: one real worker answers for them all.

mod objects;
mod speakers;

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use hyper::Method;
use serde_json::{Value, json};
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{MissedTickBehavior, interval};

use crate::api::{self, Api, Connection};
use crate::cli::Fill;
use crate::cluster::Cluster;

const WRITERS: usize = 8;
const LOG_BURSTS_PER_SECOND: u32 = 100;

#[derive(Default)]
pub struct SyntheticLoad {
    nodes: Cell<usize>,
    pods: Cell<usize>,
    churn: RefCell<JoinSet<Result<()>>>,
    chatter: RefCell<JoinSet<()>>,
    storm: RefCell<JoinSet<()>>,
}

fn address(index: usize) -> Ipv4Addr {
    Ipv4Addr::new(127, 251, (index / 250) as u8, (index % 250) as u8 + 1)
}

/// A request's method, path and content.
type Write = (Method, String, Value);

fn creation(object: Value) -> Write {
    let path = api::path_of(&object);
    (Method::POST, path.rsplit_once('/').unwrap_or_default().0.into(), object)
}

async fn write_all(api: &Api, count: usize, nth: impl Fn(usize) -> Write) -> Result<()> {
    let writer = async |first: usize| {
        let mut connection = Connection::open(api).await?;
        for (method, path, content) in (first..count).step_by(WRITERS).map(&nth) {
            connection.send(method, &path, &content).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..WRITERS).map(writer)).await.map(drop)
}

impl SyntheticLoad {
    pub async fn fill(&self, cluster: &Cluster, wanted: &Fill) -> Result<()> {
        let (kubernetes, confd) =
            (cluster.writable()?, cluster.confd.as_ref().context("fill requires a lab with Calico")?);
        let (api, model) = (&kubernetes.api, cluster.network.synthetic_model_node());
        let nodes = usize::from(wanted.nodes) - cluster.network.nodes.len();
        ensure!([0, nodes].contains(&self.nodes.get()), "this lab is already filled, and can get only more pods");
        let workloads = usize::from(wanted.workloads);
        let pods = (wanted.pods as usize).saturating_sub(nodes + kubernetes.kubelet.pods.len()).max(self.pods.get());
        let (is_first, earlier) = (self.nodes.replace(nodes) == 0, self.pods.replace(pods));

        // It would double the time that each write takes.
        api.delete(&api::path_of(&kubernetes.webhook_registration), &json!({})).await?;
        if is_first {
            let release = kubernetes.server.release().await?;
            let status = crate::objects::cluster::node_status(model, cluster.network.ports.kubelet, &release);
            write_all(api, nodes, |i| creation(objects::node(i, address(i), &status))).await?;
            write_all(api, nodes, |i| creation(objects::node_lease(i))).await?;
            write_all(api, objects::NAMESPACES, |i| creation(objects::namespace(i))).await?;
            write_all(api, workloads, |i| creation(objects::deployment(i))).await?;
            write_all(api, nodes, |i| creation(objects::calico_pod(i))).await?;
            let running = |i| (Method::PATCH, api::path_of(&objects::calico_pod(i)) + "/status", objects::running());
            write_all(api, nodes, running).await?;
        }
        write_all(api, pods - earlier, |i| creation(objects::pod(earlier + i, i % workloads, i % nodes))).await?;
        api.apply(&kubernetes.webhook_registration).await?;
        if !is_first {
            return Ok(());
        }

        let addresses: Rc<[_]> = (0..nodes).map(address).collect();
        confd.add_synthetic_peers(model.address, addresses.clone()).await?;
        for reflector in cluster.network.control_planes() {
            spawn_local(speakers::keep_sessions(confd.clone(), reflector.clone(), addresses.clone()));
        }
        speakers::wait_for_sessions(confd, cluster.network.control_planes(), nodes).await
    }

    /// Kubelets' heartbeats. One update in a hundred changes a label instead.
    pub fn churn(&self, cluster: &Cluster, rate: u32) -> Result<()> {
        let (api, nodes, mut tasks) = (cluster.writable()?.api.clone(), self.nodes.get(), JoinSet::new());
        ensure!(nodes > 0, "run `quorate-lab fill` first");
        for _ in (0..WRITERS).filter(|_| rate > 0) {
            let api = api.clone();
            tasks.spawn_local(async move {
                let period = Duration::from_secs(WRITERS as u64) / rate;
                tokio::time::sleep(period.mul_f64(fastrand::f64())).await;
                let (mut connection, mut ticks) = (Connection::open(&api).await?, interval(period));
                loop {
                    ticks.tick().await;
                    let node = format!("/api/v1/nodes/{}", objects::node_name(fastrand::usize(..nodes)));
                    let (path, patch) = match fastrand::u8(..100) {
                        0 => (
                            node,
                            json!({"metadata": {"labels": {"example.com/rollout": fastrand::u32(..).to_string()}}}),
                        ),
                        _ => (node + "/status", objects::heartbeat()),
                    };
                    connection.send(Method::PATCH, &path, &patch).await?;
                }
            });
        }
        self.churn.replace(tasks);
        Ok(())
    }

    /// Each client has the API server read the pods of kube-system from etcd, again and again, to return none.
    /// With the pods of all namespaces, it would need over 12 GB.
    pub async fn storm(&self, cluster: &Cluster, clients: u32) -> Result<()> {
        self.storm.take().abort_all();
        let api = &cluster.kubernetes()?.api;
        for object in objects::pod_reader().iter().filter(|_| clients > 0) {
            api.apply(object).await?;
        }
        for _ in 0..clients {
            let client = Api { token: api.token_for("default", objects::POD_READER).await?, ..api.clone() };
            self.storm.borrow_mut().spawn_local(async move {
                loop {
                    let _ = client.page("/api/v1/namespaces/kube-system/pods?labelSelector=app=none").await;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            });
        }
        Ok(())
    }

    /// Spread over the reflectors' calico-node pods. No two lines are alike.
    pub fn chatter(&self, cluster: &Cluster, rate: u32) {
        let logs: Vec<_> =
            cluster.birds().iter().filter(|it| it.node.control_plane).map(|it| it.daemon.container.clone()).collect();
        let mut tasks = JoinSet::new();
        tasks.spawn_local(async move {
            let (mut ticks, began, mut written) =
                (interval(Duration::from_secs(1) / LOG_BURSTS_PER_SECOND), tokio::time::Instant::now(), 0);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                let due = ((ticks.tick().await - began).as_secs_f64() * f64::from(rate)) as usize;
                for (number, log) in (written..due).zip(logs.iter().cycle()) {
                    log.log(format!(
                        "[INFO][71] felix/int_dataplane.go 1836: Received a workload endpoint update, number {number}"
                    ));
                }
                written = due;
            }
        });
        self.chatter.replace(if rate > 0 { tasks } else { JoinSet::new() });
    }
}
