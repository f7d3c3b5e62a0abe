//! A control-plane node as a machine: what starts and stops its processes once logins can change it.

mod etcd_service;
mod keeper;
mod mirror;
mod reader;
mod requests;
mod static_pods;
mod systemctl;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::daemon::Daemon;
use crate::journal::note;
use crate::lab::Lab;
use etcd_service::EtcdService;
use requests::Requests;
pub use static_pods::StaticPods;

pub const PREFIX: &str = "host/";
const TICK: Duration = Duration::from_millis(100);

pub struct Host {
    pub name: String,
    pub kubelet: StaticPods,
    /// Absent where etcd is a static pod.
    service: Option<EtcdService>,
    requests: Requests,
    on: Cell<bool>,
}

impl Host {
    /// Writes the files that describe what runs on the node now.
    pub fn new(lab: &Lab, member: usize, etcd_service: bool) -> Result<Self> {
        let name = lab.etcd.members[member].node.name.clone();
        Ok(Self {
            kubelet: StaticPods::new(lab, member, !etcd_service)?,
            service: etcd_service.then(|| EtcdService::new(lab, member)).transpose()?,
            requests: Requests::new(&lab.dir, &name)?,
            on: Cell::new(true),
            name,
        })
    }

    pub fn is_on(&self) -> bool {
        self.on.get()
    }

    pub fn has_etcd_service(&self) -> bool {
        self.service.is_some()
    }

    pub fn daemons<'a>(&self, lab: &'a Lab) -> impl Iterator<Item = &'a Daemon> {
        let (suffix, has_api) = (format!("/{}", self.name), self.name == lab.network.api_node().name);
        lab.daemons().filter(move |daemon| daemon.name.ends_with(&suffix) || (has_api && daemon.name == "api"))
    }

    /// Never waits, so no command finds it half done.
    pub fn tick(&self, lab: &Lab) {
        if self.is_on() {
            self.kubelet.tick(lab);
            self.service.iter().for_each(|service| service.tick(lab));
            let answered = self.requests.answer(self, lab);
            answered.unwrap_or_else(|error| note(format!("systemd on {}: {error:#}", self.name)));
        }
    }

    /// From here on nothing starts its processes. Killing them is up to the caller.
    pub fn switch_off(&self, lab: &Lab) {
        self.on.set(false);
        self.daemons(lab).for_each(|daemon| daemon.called_for.set(false));
        lab.kubernetes.iter().for_each(|kubernetes| kubernetes.kubelet.set_reachable(&self.name, false));
    }

    /// Starts what the manifests and the enabled units call for. sshd and BIRD are up to the caller.
    pub fn switch_on(&self, lab: &Lab) -> Result<()> {
        if !self.is_on() {
            self.requests.clear()?;
            self.on.set(true);
            self.daemons(lab).for_each(|daemon| daemon.called_for.set(!daemon.is_main()));
            lab.kubernetes.iter().for_each(|kubernetes| kubernetes.kubelet.set_reachable(&self.name, true));
            self.kubelet.boot();
            self.service.iter().for_each(|service| service.boot(lab));
        }
        self.tick(lab);
        Ok(())
    }

    /// Refuses a fault that sets etcd's flags where that would overwrite the work of a login.
    pub fn ensure_etcd_is_the_labs(&self, lab: &Lab) -> Result<()> {
        ensure!(self.is_on(), "{PREFIX}{} is down; revive it first", self.name);
        let untouched =
            self.service.as_ref().map_or_else(|| self.kubelet.etcd_is_untouched(), |it| it.is_untouched(lab));
        ensure!(untouched, "a login has stopped or reconfigured etcd on {}; undo that first", self.name);
        Ok(())
    }

    /// Writes down the flags that such a fault has set.
    pub fn record_etcd(&self, lab: &Lab) -> Result<()> {
        self.service.as_ref().map_or_else(|| self.kubelet.record_etcd(lab), |service| service.record(lab))
    }
}

/// Keeps the hosts going for the rest of the lab's life.
pub fn follow(lab: &Rc<Lab>) {
    spawn_local(mirror::follow(lab.clone()));
    let (ticked, counted) = (lab.clone(), lab.clone());
    spawn_local(async move {
        loop {
            sleep(TICK).await;
            ticked.ssh.hosts().iter().for_each(|host| host.tick(&ticked));
        }
    });
    spawn_local(async move {
        loop {
            sleep(2 * TICK).await;
            counted.etcd.learn_whether_alone().await;
        }
    });
}
