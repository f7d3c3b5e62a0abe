//! All the machines and their pods.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Notify;
use tokio::task::spawn_local;

use super::machine::Machine;
use super::restarting::Restarting;
use super::running_pod::RunningPod;
use crate::api::{Api, Mirror};
use crate::dir::LabDir;
use crate::network::{Network, Node};
use crate::standin::kubelet::Kubelet;
use crate::{objects, tools};

const TICK: Duration = Duration::from_millis(250);

pub struct Kubelets {
    pub machines: RefCell<Vec<Rc<Machine>>>,
    pub nodes: Rc<Mirror>,
    pub pods: Rc<Mirror>,
    /// By their UID.
    pub(super) running: RefCell<BTreeMap<String, Rc<RunningPod>>>,
    /// The processes of static pods, by the name of their mirror pod.
    pub(super) adopted: RefCell<BTreeMap<String, Rc<Restarting>>>,
    /// With which the network plugin calls the API server for each new pod.
    pub(super) cni_token: RefCell<String>,
    /// It serves the logs, and reports the pods that every lab has.
    pub(super) server: Rc<Kubelet>,
    is_started: Cell<bool>,
    pub(super) api: Api,
    pub(super) dir: LabDir,
    pub(super) port: u16,
    pub(super) busybox: PathBuf,
    pub(super) coredns: PathBuf,
}

impl Kubelets {
    pub fn new(dir: &LabDir, network: &Network, api: Api, server: Rc<Kubelet>) -> Result<Rc<Self>> {
        let (nodes, pods, running, adopted, cni_token, is_started) = Default::default();
        Ok(Rc::new(Self {
            machines: RefCell::new(network.nodes.iter().cloned().map(Machine::new).collect()),
            nodes,
            pods,
            running,
            adopted,
            cni_token,
            server,
            is_started,
            api,
            dir: dir.clone(),
            port: network.ports.kubelet,
            busybox: tools::find("busybox")?,
            coredns: tools::find("coredns")?,
        }))
    }

    /// Gives the network plugin a new token, and begins to work if this is the first call.
    pub async fn start(self: &Rc<Self>) -> Result<()> {
        self.cni_token.replace(self.api.token_for("kube-system", "cni").await?);
        if !self.is_started.replace(true) {
            let changed = Rc::new(Notify::new());
            spawn_local(self.nodes.clone().follow(self.api.clone(), "/api/v1/nodes".into(), changed.clone()));
            spawn_local(self.pods.clone().follow(self.api.clone(), "/api/v1/pods".into(), changed));
            self.machines.borrow().iter().for_each(|machine| self.keep_reporting(machine.clone()));
            let kubelets = self.clone();
            spawn_local(async move {
                loop {
                    tokio::time::sleep(TICK).await;
                    kubelets.sync_pods().await;
                }
            });
        }
        Ok(())
    }

    fn keep_reporting(self: &Rc<Self>, machine: Rc<Machine>) {
        let (kubelets, machine) = (self.clone(), Rc::downgrade(&machine));
        spawn_local(async move {
            while let Some(machine) = machine.upgrade() {
                // What fails now is tried again at the next tick.
                let _ = machine.report(&kubelets).await;
                tokio::time::sleep(TICK).await;
            }
        });
    }

    pub fn adopt(&self, pod: &str, process: Rc<Restarting>) {
        self.adopted.borrow_mut().insert(pod.to_owned(), process);
    }

    pub fn machine(&self, name: &str) -> Result<Rc<Machine>> {
        self.machines
            .borrow()
            .iter()
            .find(|it| it.node.name == name)
            .cloned()
            .with_context(|| format!("there is no node {name}"))
    }

    /// A new worker, whose logs the kubelet of `model` serves.
    pub async fn join(self: &Rc<Self>, name: &str, model: &Node) -> Result<Rc<Machine>> {
        let machine = Machine::new(Node { name: name.into(), ..model.clone() });
        self.api.apply(&objects::cluster::node(&machine.node, false)).await?;
        self.machines.borrow_mut().push(machine.clone());
        self.keep_reporting(machine.clone());
        Ok(machine)
    }

    /// Switches the machine off for good, and deletes its Node.
    pub async fn remove(&self, name: &str) -> Result<()> {
        self.machines.borrow_mut().retain(|machine| machine.node.name != name);
        self.api.delete(&format!("/api/v1/nodes/{name}"), &serde_json::json!({})).await
    }

    /// Whether a running pod has that address.
    pub fn serves(&self, address: IpAddr) -> bool {
        self.running.borrow().values().any(|pod| IpAddr::V4(pod.address) == address && pod.answers())
    }
}
