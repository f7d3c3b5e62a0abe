//! A control-plane node as a machine: what starts and stops its processes once logins can change it.

mod etcd_service;
mod file_cache;
mod mirror;
mod process_monitor;
mod requests;
mod static_pods;
mod systemctl;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::daemon::Daemon;
use crate::journal::note;
use crate::real::sshd::Sshd;
use etcd_service::EtcdService;
use requests::Requests;
pub use static_pods::StaticPods;

pub const PREFIX: &str = "host/";
const TICK: Duration = Duration::from_millis(100);

pub struct Host {
    pub name: String,
    pub sshd: Sshd,
    pub kubelet: StaticPods,
    cluster: Rc<Cluster>,
    /// Absent where etcd is a static pod.
    service: Option<EtcdService>,
    requests: Requests,
    on: Cell<bool>,
}

impl Host {
    /// Writes the files that describe what runs on the node now.
    pub fn new(cluster: &Rc<Cluster>, member: usize, sshd: Sshd, etcd_service: bool) -> Result<Self> {
        let name = cluster.etcd.members[member].node.name.clone();
        Ok(Self {
            kubelet: StaticPods::new(cluster, member, !etcd_service)?,
            service: etcd_service.then(|| EtcdService::new(cluster, member)).transpose()?,
            requests: Requests::new(&cluster.dir, &name)?,
            on: Cell::new(true),
            cluster: cluster.clone(),
            name,
            sshd,
        })
    }

    pub fn is_on(&self) -> bool {
        self.on.get()
    }

    pub fn has_etcd_service(&self) -> bool {
        self.service.is_some()
    }

    pub fn daemons(&self) -> impl Iterator<Item = &Daemon> {
        let (suffix, has_api) = (format!("/{}", self.name), self.name == self.cluster.network.api_node().name);
        let runs_here = move |daemon: &&Daemon| daemon.name.ends_with(&suffix) || (has_api && daemon.name == "api");
        self.cluster.daemons().filter(runs_here).chain([&self.sshd.daemon])
    }

    /// Never waits, so no command finds it half done.
    pub fn tick(&self) {
        if self.is_on() {
            self.kubelet.tick(&self.cluster);
            self.service.iter().for_each(|service| service.tick(&self.cluster));
            let answered = self.requests.answer(&self.kubelet, self.service.as_ref(), &self.cluster);
            answered.unwrap_or_else(|error| note(format!("systemd on {}: {error:#}", self.name)));
        }
    }

    /// From here on nothing starts its processes. Killing them is up to the caller.
    pub fn switch_off(&self) {
        self.on.set(false);
        self.daemons().for_each(|daemon| daemon.should_run.set(false));
        self.cluster.kubernetes.iter().for_each(|kubernetes| kubernetes.kubelet.set_reachable(&self.name, false));
    }

    /// Starts what the manifests and the enabled units specify. sshd and BIRD are up to the caller.
    pub fn switch_on(&self) -> Result<()> {
        if !self.is_on() {
            self.requests.clear()?;
            self.on.set(true);
            self.daemons().for_each(|daemon| daemon.should_run.set(!daemon.is_main()));
            self.cluster.kubernetes.iter().for_each(|kubernetes| kubernetes.kubelet.set_reachable(&self.name, true));
            self.kubelet.boot();
            self.service.iter().for_each(|service| service.boot(&self.cluster));
        }
        self.tick();
        Ok(())
    }

    /// Refuses a fault that sets etcd's flags where that would overwrite the work of a login.
    pub fn ensure_etcd_is_unmodified(&self) -> Result<()> {
        ensure!(self.is_on(), "{PREFIX}{} is down; revive it first", self.name);
        let untouched =
            self.service.as_ref().map_or_else(|| self.kubelet.etcd_is_untouched(), |it| it.is_untouched(&self.cluster));
        ensure!(untouched, "a login has stopped or reconfigured etcd on {}; undo that first", self.name);
        Ok(())
    }

    /// Saves the flags that such a fault has set.
    pub fn record_etcd(&self) -> Result<()> {
        self.service
            .as_ref()
            .map_or_else(|| self.kubelet.record_etcd(&self.cluster), |service| service.record(&self.cluster))
    }
}

/// Spawns the hosts' background tasks, which run until the lab ends.
pub fn follow(cluster: Rc<Cluster>, hosts: Rc<[Host]>) {
    spawn_local(mirror::follow(cluster.clone()));
    spawn_local(async move {
        loop {
            sleep(TICK).await;
            hosts.iter().for_each(Host::tick);
        }
    });
    spawn_local(async move {
        loop {
            sleep(2 * TICK).await;
            cluster.etcd.detect_single_member().await;
        }
    });
}
