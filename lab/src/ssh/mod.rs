//! `ssh`: logins to the control-plane nodes, which then look as kubeadm left them.

mod client;
pub mod files;
pub mod keys;
pub mod manifests;
mod pod_logs;
mod yaml;

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::daemon::State;
use crate::dir::LabDir;
use crate::host::{self, Host};
use crate::real::sshd::Sshd;

#[derive(Default)]
pub struct Ssh {
    /// Set once all their sshds run, so that `heal` does not retry what this machine cannot do.
    hosts: OnceCell<Rc<[Host]>>,
}

impl Ssh {
    pub fn servers(&self) -> impl Iterator<Item = &Sshd> {
        self.hosts().iter().map(|host| &host.sshd)
    }

    pub fn hosts(&self) -> &[Host] {
        self.hosts.get().map_or(&[], Rc::as_ref)
    }

    /// The client to run, once there is something to log in to.
    pub fn command(&self, dir: &LabDir) -> Option<String> {
        self.hosts.get().map(|_| dir.ssh(client::COMMAND))
    }

    /// Returns how to log in. Only the first call starts anything, so later ones leave faults in place.
    pub async fn start(&self, cluster: &Rc<Cluster>, etcd_service: bool) -> Result<Value> {
        if self.hosts.get().is_none() {
            let servers = Self::boot(cluster).await?;
            let host = |(member, sshd)| Host::new(cluster, member, sshd, etcd_service);
            let hosts = servers.into_iter().enumerate().map(host).collect::<Result<_>>()?;
            pod_logs::start(cluster, etcd_service)?;
            host::follow(cluster.clone(), self.hosts.get_or_init(|| hosts).clone());
            if etcd_service {
                self.hand_etcd_to_systemd(cluster).await?;
            }
        }
        let granted = !etcd_service || self.hosts().iter().all(Host::has_etcd_service);
        ensure!(granted, "etcd is already a static pod; pass --etcd-service to a lab's first ssh");
        let hosts: Vec<_> = cluster.network.control_planes().iter().map(|node| &node.name).collect();
        Ok(json!({"command": self.command(&cluster.dir), "config": cluster.dir.ssh(client::CONFIG), "hosts": hosts}))
    }

    async fn boot(cluster: &Cluster) -> Result<Vec<Sshd>> {
        let Cluster { dir, network, .. } = cluster;
        // ssh puts the path of its configuration, unquoted, into the shell command of a jump.
        let plain = dir.root().chars().all(|it| it.is_alphanumeric() || "/._-+@".contains(it));
        ensure!(plain, "ssh needs a --dir of letters, digits and /._-+@ only, which {} is not", dir.root());

        keys::generate(dir, network).await?;
        client::write(dir, network)?;
        let nodes = network.control_planes();
        nodes.iter().try_for_each(|node| files::write(cluster, node))?;
        let servers: Vec<_> =
            nodes.iter().map(|node| Sshd::new(dir, node, network.ports.ssh)).collect::<Result<_>>()?;
        let started = try_join_all(servers.iter().map(Sshd::start)).await;
        started.context("cannot start the nodes' sshds, which need unprivileged user namespaces")?;
        Ok(servers)
    }

    /// Restarts the running members, so that their settings come from the environment and not from flags.
    async fn hand_etcd_to_systemd(&self, cluster: &Cluster) -> Result<()> {
        let members: Vec<_> = cluster.etcd.members.iter().filter(|it| it.daemon.state() == State::Running).collect();
        try_join_all(members.iter().map(|member| member.daemon.kill())).await?;
        // A tick reads the settings of a member that is down.
        self.hosts().iter().for_each(Host::tick);
        members.iter().try_for_each(|member| member.daemon.ensure_running())?;
        cluster.etcd.wait_until_serving(members).await?;
        // Writes need a quorum, and may be cut off; the pods then go later.
        if let Ok(kubernetes) = cluster.writable() {
            for pod in kubernetes.kubelet.pods.iter().filter(|pod| pod.is_withdrawn()) {
                let _ = pod.mirror(&kubernetes.api).await;
            }
        }
        Ok(())
    }
}
