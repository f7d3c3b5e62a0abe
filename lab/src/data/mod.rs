//! The namespace `data`, where etcd clusters run as pods. Nothing in here runs until a command asks for a cluster.

pub mod cluster;
pub mod event_log;
pub mod faults;
pub mod member;
pub mod provisioner;
pub mod writer;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::api::{Api, Mirror, condition, is_terminating};
use crate::cli::Up;
use crate::dir::{self, LabDir};
use crate::network::{Network, Node};
use crate::real::etcd;
use crate::standin::kubelet::Kubelet;
use cluster::EtcdCluster;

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
    clusters: RefCell<Vec<Rc<EtcdCluster>>>,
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
        }))
    }

    pub fn resizes_in_place(&self) -> bool {
        self.server_version == "1.34"
    }

    pub fn clusters(&self) -> Vec<Rc<EtcdCluster>> {
        self.clusters.borrow().clone()
    }

    pub fn cluster(&self, name: &str) -> Result<Rc<EtcdCluster>> {
        let found = self.clusters().into_iter().find(|cluster| cluster.name == name);
        found.with_context(|| format!("there is no cluster {name}; create it with `quorate-lab etcd-pods {name}`"))
    }

    pub fn pod_is_ready(&self, name: &str) -> bool {
        self.pods.get(name).is_some_and(|pod| {
            !is_terminating(&pod) && condition(&pod, "Ready").is_some_and(|ready| ready["status"] == "True")
        })
    }

    /// A worker's allocatable resources, from its current Node.
    pub fn allocatable(&self, node: &str) -> Value {
        self.nodes.get(node).map(|node| node["status"]["allocatable"].clone()).unwrap_or_default()
    }
}
