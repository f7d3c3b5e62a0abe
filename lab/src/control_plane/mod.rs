//! What `up --controllers` adds: the real scheduler and controller manager, kubelets for any pod, and add-ons.

mod programs;

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use serde_json::{Value, json};

pub use programs::{Component, api_server_flags, write_encryption_key};

use crate::api::{self, Api};
use crate::balancer::Balancer;
use crate::daemon::Daemon;
use crate::dir::{self, LabDir};
use crate::network::Network;
use crate::objects::pods;
use crate::standin::nodes::{Kubelets, Program, Restarting};
use crate::standin::{kubelet::Kubelet, relay::Relay, services, tunnel::Tunnel};
use crate::{subprocess, tools, wait};

const ADD_ONS: &str = include_str!("add_ons.yaml");

pub struct ControlPlane {
    pub api: Api,
    pub kubelets: Rc<Kubelets>,
    pub tunnel: Rc<Tunnel>,
    pub controller_manager: Component,
    /// On cp-1 and cp-2.
    pub schedulers: Vec<Component>,
    /// Those on cp-2 and cp-3, each with its way to etcd. They run only after `api-servers`.
    pub api_servers: Vec<(Component, Rc<Relay>)>,
    dir: LabDir,
    kubectl: PathBuf,
}

impl ControlPlane {
    pub async fn prepare(
        dir: &LabDir,
        network: &Network,
        api: &Api,
        first_server: &Daemon,
        kubelet: Rc<Kubelet>,
    ) -> Result<Self> {
        let kubelets = Kubelets::new(dir, network, api.clone(), kubelet)?;
        services::start(dir, network).await?;
        let mut api_servers = Vec::new();
        for node in &network.control_planes()[1..] {
            let address = node.at(network.outside(0, programs::ETCD_RELAY_PORT).port());
            let relay = Relay::start(address, node.at(network.ports.etcd_client)).await?;
            api_servers.push((programs::api_server(dir, node, first_server, address), relay));
        }
        let scheduler = |node| programs::scheduler(dir, network, node);
        Ok(Self {
            api: api.clone(),
            tunnel: Tunnel::start(dir, network, &kubelets)?,
            kubelets,
            controller_manager: programs::controller_manager(dir, network)?,
            schedulers: network.control_planes()[..2].iter().map(scheduler).collect::<Result<_>>()?,
            api_servers,
            dir: dir.clone(),
            kubectl: tools::find("kubectl-1.34")?,
        })
    }

    pub async fn start(&self, network: &Network) -> Result<()> {
        for component in self.schedulers.iter().chain([&self.controller_manager]) {
            self.run(component, network).await?;
        }
        self.restore_objects(network).await
    }

    /// Creates the add-ons or undoes changes to them, and waits until they work.
    pub async fn restore_objects(&self, network: &Network) -> Result<()> {
        let taint =
            json!({"spec": {"taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]}});
        for node in network.control_planes() {
            self.api.merge(&format!("/api/v1/nodes/{}", node.name), &taint).await?;
        }
        let objects = self.objects(ADD_ONS)?;
        let (webhooks, others): (Vec<_>, Vec<_>) = objects.iter().partition(|it| it.get("webhooks").is_some());
        for object in &others {
            self.api.apply(object).await?;
        }
        self.kubelets.start().await?;
        try_join_all(others.iter().map(|object| self.wait_until_available(object))).await?;
        try_join_all(webhooks.iter().map(|object| self.api.apply(object))).await.map(drop)
    }

    pub async fn wait_until_available(&self, object: &Value) -> Result<()> {
        wait::until(api::name_of(object), async || {
            let stored = self.api.get(&api::path_of(object)).await?;
            let (status, is_seen) =
                (&stored["status"], stored["status"]["observedGeneration"] == stored["metadata"]["generation"]);
            let all_equal =
                |wanted: &Value, counts: &[&str]| is_seen && counts.iter().all(|count| status[count] == *wanted);
            let is_available = match api::text(object, "/kind") {
                "Deployment" => {
                    all_equal(&stored["spec"]["replicas"], &["replicas", "updatedReplicas", "availableReplicas"])
                }
                "DaemonSet" => {
                    all_equal(&status["desiredNumberScheduled"], &["updatedNumberScheduled", "numberAvailable"])
                }
                "APIService" => api::condition(&stored, "Available").is_some_and(|it| it["status"] == "True"),
                _ => true,
            };
            ensure!(is_available, "its status is {status}");
            Ok(())
        })
        .await
    }

    /// The documents of a YAML text, with `$CA` for the cluster's CA bundle.
    pub fn objects(&self, yaml: &str) -> Result<Vec<Value>> {
        let ca = BASE64_STANDARD.encode(fs::read(self.dir.pki("ca.crt"))?);
        Ok(serde_saphyr::from_multiple(&yaml.replace("$CA", &ca))?)
    }

    /// Starts the process as a kubelet would after a change of its manifest, with a new mirror pod.
    pub async fn run(&self, component: &Component, network: &Network) -> Result<()> {
        let Component { name, node, daemon, process } = component;
        daemon.kill().await?;
        daemon.should_run.set(true);
        daemon.killed.set(false);
        let started = Restarting::start(Program::Real(daemon.clone()));
        process.replace(Some(started.clone()));
        let pod = pods::component(name, daemon, node, network);
        self.kubelets.adopt(api::name_of(&pod), started);
        // It is there only if the component ran before.
        let _ = self.api.delete(&api::path_of(&pod), &json!({"gracePeriodSeconds": 0})).await;
        self.api.apply(&pod).await
    }

    pub async fn start_api_servers(&self, network: &Network, balancer: &Balancer) -> Result<()> {
        for (server, _) in self.api_servers.iter().filter(|(server, _)| !server.daemon.should_run.get()) {
            self.run(server, network).await?;
            let mut api = self.api.clone();
            api.client.address = server.node.at(network.ports.api);
            wait::until(&server.daemon.name, async || api.ready().await).await?;
            balancer.add_server(api.client.address);
        }
        Ok(())
    }

    pub fn components(&self) -> impl Iterator<Item = &Component> {
        let api_servers = self.api_servers.iter().map(|(server, _)| server).filter(|it| it.daemon.should_run.get());
        self.schedulers.iter().chain([&self.controller_manager]).chain(api_servers)
    }

    /// As the admin. The words are split at spaces.
    pub async fn kubectl(&self, words: &str) -> Result<String> {
        let own = [
            format!("--kubeconfig={}", self.dir.path(dir::KUBECONFIG)),
            format!("--cache-dir={}", self.dir.on_node("cp-1", "kubectl")),
        ];
        let arguments: Vec<_> = own.into_iter().chain(words.split(' ').map(Into::into)).collect();
        subprocess::run(&self.kubectl, &arguments).await.with_context(|| format!("kubectl {words}"))
    }
}
