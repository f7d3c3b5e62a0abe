//! Creates etcd clusters of pods, and owns the tasks and the controller manager that keep them running.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_local};

use super::cluster::{EtcdCluster, Shape};
use super::{CORE, Data, faults};
use crate::api::{name_of, path_of};
use crate::cli::EtcdPods;
use crate::daemon::Daemon;
use crate::objects::etcd_pods;
use crate::real::controller_manager;
use crate::standin::{kubelet::worker, scheduler};

pub struct Provisioner {
    pub data: Rc<Data>,
    pod_workers: RefCell<Vec<JoinHandle<()>>>,
    controller_manager: OnceCell<Daemon>,
}

impl Provisioner {
    pub fn new(data: &Rc<Data>) -> Rc<Self> {
        Rc::new(Self { data: data.clone(), pod_workers: RefCell::default(), controller_manager: OnceCell::new() })
    }

    pub async fn create_etcd_pods(&self, options: &EtcdPods) -> Result<()> {
        let &EtcdPods { members, empty_dir, tls, ordered, .. } = options;
        let cluster = self.register(&options.name, members, Shape { empty_dir, tls, ordered, kubedb: false }).await?;
        self.launch(&cluster, etcd_pods::stateful_set(&cluster, self.data.etcd_release)).await
    }

    /// Gives a new cluster its addresses, its certificates and its kubelet workers.
    pub async fn register(&self, name: &str, members: u8, shape: Shape) -> Result<Rc<EtcdCluster>> {
        ensure!(self.data.cluster(name).is_err(), "cluster {name} already exists; choose another name");
        self.start().await?;
        let (subnet, index) = (self.data.workers[0].address, self.data.clusters().len());
        let cluster = Rc::new(EtcdCluster::new(&self.data.dir, subnet, index, name, members.into(), shape)?);
        self.data.clusters.borrow_mut().push(cluster.clone());
        for member in &cluster.slots {
            let worker = spawn_local(worker::run(self.data.clone(), cluster.clone(), member.clone()));
            self.pod_workers.borrow_mut().push(worker);
        }
        Ok(cluster)
    }

    async fn start(&self) -> Result<()> {
        let Data { api, dir, pods, nodes, server_version, .. } = &*self.data;
        if self.controller_manager.get().is_none() {
            let daemon = controller_manager::prepare(dir, api, server_version)?;
            self.controller_manager.get_or_init(|| daemon);
            let changed = Rc::new(Notify::new());
            spawn_local(pods.clone().follow(api.clone(), format!("{CORE}/pods"), changed.clone()));
            spawn_local(nodes.clone().follow(api.clone(), "/api/v1/nodes".into(), changed.clone()));
            spawn_local(scheduler::run(self.data.clone(), changed));
        }
        self.controller_manager.get().map(Daemon::ensure_running).transpose()?;
        api.apply(&etcd_pods::namespace()).await
    }

    /// Creates the cluster's objects, and waits until their statuses are up to date.
    pub async fn launch(&self, cluster: &EtcdCluster, stateful_set: Value) -> Result<()> {
        let budget = etcd_pods::budget(cluster);
        let mut objects = etcd_pods::certificates(cluster, &self.data.dir)?;
        objects.extend([etcd_pods::service(cluster), stateful_set.clone()]);
        objects.extend(budget.clone());
        try_join_all(objects.iter().map(|object| self.data.api.apply(object))).await?;

        let size = cluster.members().len();
        let counts = async |object: &Value, field: &str| {
            let current = self.data.api.get(&path_of(object)).await?;
            ensure!(current["status"][field] == size, "{field} of {} is not {size}", name_of(object));
            Ok(())
        };
        let manager = self.controller_manager.get().context("the controller manager has not started")?;
        let settled = async || {
            for member in cluster.members() {
                let healthy = member.instance().is_some_and(|instance| instance.is_healthy());
                ensure!(healthy && self.data.pod_is_ready(&member.name), "pod {} is not Ready", member.name);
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
        let instances = faults::all(&self.data);
        try_join_all(instances.iter().map(|instance| instance.kill())).await.map(drop)
    }
}
