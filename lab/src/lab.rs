//! A whole lab: the cluster, and the parts that commands add to it later.

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::Result;
use futures::future::try_join_all;

use crate::cluster::Cluster;
use crate::daemon::Daemon;
use crate::dir;
use crate::edge::Edge;
use crate::outages::Damage;
use crate::ssh::Ssh;
use crate::standin::cloud::Cloud;
use crate::synthetic::SyntheticLoad;

pub struct Lab {
    pub cluster: Rc<Cluster>,
    pub ssh: Ssh,
    pub edge: OnceCell<Edge>,
    pub cloud: OnceCell<Cloud>,
    pub synthetic: SyntheticLoad,
    pub damage: Damage,
}

impl Lab {
    pub fn new(cluster: Cluster) -> Self {
        let (ssh, edge, cloud, synthetic, damage) = Default::default();
        Self { cluster: Rc::new(cluster), ssh, edge, cloud, synthetic, damage }
    }

    pub async fn stop(&self) -> Result<()> {
        try_join_all(self.cluster.kubernetes.iter().map(|kubernetes| kubernetes.provisioner.stop())).await?;
        try_join_all(self.daemons().map(Daemon::kill)).await?;
        dir::remove(&self.cluster.dir.path(dir::MANIFEST))
    }

    pub fn daemons(&self) -> impl Iterator<Item = &Daemon> {
        self.cluster.daemons().chain(self.ssh.servers().map(|server| &server.daemon)).chain(self.outside_daemons())
    }

    /// Those that nothing has to wait for: the edge's, the cloud's, and what `--controllers` adds.
    pub fn outside_daemons(&self) -> impl Iterator<Item = &Daemon> {
        let components = self.cluster.control_plane.iter().flat_map(|plane| plane.components()).map(|it| &*it.daemon);
        self.edge
            .get()
            .into_iter()
            .flat_map(Edge::daemons)
            .chain(self.cloud.get().map(|cloud| &cloud.daemon))
            .chain(components)
    }
}
