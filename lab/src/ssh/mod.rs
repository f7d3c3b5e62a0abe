//! `ssh`: logins to the control-plane nodes, which then look as kubeadm left them.

mod client;
pub mod files;
pub mod keys;
mod manifests;
mod pod_logs;
mod yaml;

use std::cell::OnceCell;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::dir::{self, LabDir};
use crate::lab::Lab;
use crate::real::sshd::Sshd;
use manifests::Manifests;

pub fn path(dir: &LabDir, file: &str) -> String {
    dir.path(&format!("{}/{file}", dir::SSH))
}

#[derive(Default)]
pub struct Ssh {
    /// Set once all of them run, so that `heal` does not retry what this machine cannot do.
    servers: OnceCell<Vec<Sshd>>,
    manifests: Manifests,
}

impl Ssh {
    pub fn servers(&self) -> &[Sshd] {
        self.servers.get().map_or(&[], Vec::as_slice)
    }

    /// The client to run, once there is something to log in to.
    pub fn command(&self, dir: &LabDir) -> Option<String> {
        self.servers.get().map(|_| path(dir, client::COMMAND))
    }

    /// Says how to log in. Only the first call starts anything, so later ones leave faults in place.
    pub async fn start(&self, lab: &Lab) -> Result<Value> {
        if self.servers.get().is_none() {
            let servers = self.boot(lab).await?;
            self.servers.get_or_init(|| servers);
        }
        let hosts: Vec<_> = lab.network.control_planes().iter().map(|node| &node.name).collect();
        Ok(json!({"command": self.command(&lab.dir), "config": path(&lab.dir, client::CONFIG), "hosts": hosts}))
    }

    async fn boot(&self, lab: &Lab) -> Result<Vec<Sshd>> {
        let Lab { dir, network, .. } = lab;
        // ssh puts the path of its configuration, unquoted, into the shell command of a jump.
        let plain = dir.root().chars().all(|it| it.is_alphanumeric() || "/._-+@".contains(it));
        ensure!(plain, "ssh needs a --dir of letters, digits and /._-+@ only, which {} is not", dir.root());

        keys::generate(dir, network).await?;
        client::write(dir, network)?;
        let nodes = network.control_planes();
        nodes.iter().try_for_each(|node| files::write(lab, node))?;
        self.manifests.write(lab)?;
        let servers: Vec<_> =
            nodes.iter().map(|node| Sshd::new(dir, node, network.ports.ssh)).collect::<Result<_>>()?;
        let started = try_join_all(servers.iter().map(Sshd::start)).await;
        started.context("cannot start the nodes' sshds, which need unprivileged user namespaces")?;
        pod_logs::start(lab)?;
        Ok(servers)
    }

    /// Brings the static pods' files up to date.
    pub fn refresh(&self, lab: &Lab) -> Result<()> {
        self.servers.get().map_or(Ok(()), |_| self.manifests.write(lab))
    }
}
