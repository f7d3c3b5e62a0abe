//! The namespace `data`, where etcd clusters run as pods. Nothing in here runs until a command asks for a cluster.

pub mod cluster;
pub mod faults;
pub mod judge;
pub mod member;
pub mod writer;

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_local};

use crate::api::{Api, Mirror, name_of, path_of, text};
use crate::cli::{EtcdPods, Up};
use crate::daemon::Daemon;
use crate::dir::{self, LabDir};
use crate::network::{Network, Node};
use crate::objects::etcd_pods;
use crate::real::{controller_manager, etcd};
use crate::standin::kubelet::{Kubelet, worker};
use crate::standin::scheduler;
use cluster::{Cluster, Shape};

pub const NAMESPACE: &str = "data";
pub const CORE: &str = "/api/v1/namespaces/data";

pub struct Data {
    pub api: Api,
    pub dir: LabDir,
    pub kubelet: Rc<Kubelet>,
    pub workers: Vec<Node>,
    pub pods: Rc<Mirror>,
    pub nodes: Rc<Mirror>,
    pub etcd: PathBuf,
    pub etcd_release: &'static str,
    server_version: String,
    clusters: RefCell<Vec<Rc<Cluster>>>,
    pod_workers: RefCell<Vec<JoinHandle<()>>>,
    controller_manager: OnceCell<Daemon>,
}

impl Data {
    pub fn new(dir: &LabDir, network: &Network, api: &Api, kubelet: &Rc<Kubelet>, options: &Up) -> Result<Rc<Self>> {
        dir::write(&dir.path(dir::PODS_LOG), "")?;
        Ok(Rc::new(Self {
            api: api.clone(),
            dir: dir.clone(),
            kubelet: kubelet.clone(),
            workers: network.nodes.iter().filter(|node| !node.control_plane).cloned().collect(),
            pods: Rc::default(),
            nodes: Rc::default(),
            etcd: etcd::program(&options.etcd)?,
            etcd_release: if options.etcd == "3.4" { "3.4.23" } else { "3.5.16" },
            server_version: options.kubernetes.clone(),
            clusters: RefCell::default(),
            pod_workers: RefCell::default(),
            controller_manager: OnceCell::new(),
        }))
    }

    pub fn resizes_in_place(&self) -> bool {
        self.server_version == "1.34"
    }

    pub fn clusters(&self) -> Vec<Rc<Cluster>> {
        self.clusters.borrow().clone()
    }

    pub fn cluster(&self, name: &str) -> Result<Rc<Cluster>> {
        let found = self.clusters().into_iter().find(|cluster| cluster.name == name);
        found.with_context(|| format!("there is no cluster {name}; create it with `quorate-lab etcd-pods {name}`"))
    }

    pub fn pod_is_ready(&self, name: &str) -> bool {
        self.pods.get(name).is_some_and(|pod| {
            !is_terminating(&pod) && condition(&pod, "Ready").is_some_and(|ready| ready["status"] == "True")
        })
    }

    /// What a worker has to offer, as its Node says now.
    pub fn allocatable(&self, node: &str) -> Value {
        self.nodes.get(node).map(|node| node["status"]["allocatable"].clone()).unwrap_or_default()
    }

    pub async fn create_etcd_pods(self: &Rc<Self>, options: &EtcdPods) -> Result<()> {
        let &EtcdPods { members, empty_dir, tls, ordered, .. } = options;
        let cluster = self.admit(&options.name, members, Shape { empty_dir, tls, ordered, kubedb: false }).await?;
        self.launch(&cluster, etcd_pods::stateful_set(&cluster, self.etcd_release)).await
    }

    /// Gives a new cluster its addresses, its certificates and its kubelet workers.
    pub async fn admit(self: &Rc<Self>, name: &str, members: u8, shape: Shape) -> Result<Rc<Cluster>> {
        ensure!(self.cluster(name).is_err(), "there is a cluster {name} already; choose another name");
        self.start().await?;
        let cluster = Rc::new(Cluster::new(self, name, members.into(), shape)?);
        self.clusters.borrow_mut().push(cluster.clone());
        for member in &cluster.slots {
            let worker = spawn_local(worker::run(self.clone(), cluster.clone(), member.clone()));
            self.pod_workers.borrow_mut().push(worker);
        }
        Ok(cluster)
    }

    async fn start(self: &Rc<Self>) -> Result<()> {
        if self.controller_manager.get().is_none() {
            let daemon = controller_manager::prepare(&self.dir, &self.api, &self.server_version)?;
            self.controller_manager.get_or_init(|| daemon);
            let changed = Rc::new(Notify::new());
            spawn_local(self.pods.clone().follow(self.api.clone(), format!("{CORE}/pods"), changed.clone()));
            spawn_local(self.nodes.clone().follow(self.api.clone(), "/api/v1/nodes".into(), changed.clone()));
            spawn_local(scheduler::run(self.clone(), changed));
        }
        self.controller_manager.get().map(Daemon::ensure_running).transpose()?;
        self.api.apply(&etcd_pods::namespace()).await
    }

    /// Creates the cluster's objects, and waits until their statuses have nothing more to say.
    pub async fn launch(&self, cluster: &Cluster, stateful_set: Value) -> Result<()> {
        let budget = etcd_pods::budget(cluster);
        let mut objects = etcd_pods::certificates(cluster, &self.dir)?;
        objects.extend([etcd_pods::service(cluster), stateful_set.clone()]);
        objects.extend(budget.clone());
        try_join_all(objects.iter().map(|object| self.api.apply(object))).await?;

        let size = cluster.members().len();
        let counts = async |object: &Value, field: &str| {
            let current = self.api.get(&path_of(object)).await?;
            ensure!(current["status"][field] == size, "{field} of {} is not {size}", name_of(object));
            Ok(())
        };
        let manager = self.controller_manager.get().context("the controller manager has not started")?;
        let settled = async || {
            for member in cluster.members() {
                let healthy = member.instance().is_some_and(|instance| instance.is_healthy());
                ensure!(healthy && self.pod_is_ready(&member.name), "pod {} is not Ready", member.name);
            }
            cluster.formed.set(true);
            counts(&stateful_set, "readyReplicas").await?;
            try_join_all(budget.iter().map(|budget| counts(budget, "currentHealthy"))).await.map(drop)
        };
        manager.wait_for(settled).await.with_context(|| format!("cluster {} did not come up", cluster.name))
    }

    pub async fn stop(&self) -> Result<()> {
        self.pod_workers.take().iter().for_each(JoinHandle::abort);
        try_join_all(self.controller_manager.get().map(Daemon::kill)).await?;
        let instances = faults::all(self);
        try_join_all(instances.iter().map(|instance| instance.kill())).await.map(drop)
    }
}

pub fn uid_of(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}
