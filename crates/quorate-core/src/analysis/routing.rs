//! The input of every question about routes.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::install::{Install, Programmer};
use crate::model::{BgpConfig, BgpPeer, IpPool, Node, Objects, World};

/// The objects that routing depends on. A changed copy answers "what if".
#[derive(Clone, Debug, Default)]
pub struct Routing {
    pub nodes: Objects<Node>,
    pub peers: Objects<BgpPeer>,
    pub configs: Objects<BgpConfig>,
    pub pools: Objects<IpPool>,
    pub install: Install,
    /// As if Calico applied a `localASNumber` beside a `peerSelector`, as its documentation says.
    pub local_as_with_selectors: bool,
    /// Addresses of nodes that are gone. A BGPPeer that names one leads nowhere, not to an outside router.
    pub departed: BTreeSet<IpAddr>,
}

impl Routing {
    pub(super) fn of(world: &World) -> Option<Self> {
        (world.bgp_configs.is_answered() && !world.ip_pools.is_loading()).then_some(())?;
        Some(Self {
            nodes: world.nodes.value.clone()?,
            peers: world.bgp_peers.value.clone()?,
            configs: world.bgp_configs.objects(),
            pools: world.ip_pools.objects(),
            install: Install::of(world),
            local_as_with_selectors: false,
            departed: world.departed.clone(),
        })
    }

    pub fn with_nodes(&self, nodes: impl Iterator<Item = Arc<Node>>) -> Self {
        let mut changed =
            Self { nodes: Arc::new(nodes.map(|node| (node.name.clone(), node)).collect()), ..self.clone() };
        let gone = self.nodes.values().filter(|node| !changed.nodes.contains_key(&node.name));
        changed.departed.extend(gone.flat_map(|node| [node.ipv4, node.ipv6]).flatten());
        changed
    }

    /// As if no router outside the cluster passed a pod route on.
    pub fn without_outside_help(&self) -> Self {
        let mut alone = self.clone();
        alone.departed.extend(self.peers.values().filter_map(|peer| peer.peer_ip));
        alone
    }

    pub fn programmer(&self, pool: &IpPool) -> Programmer {
        self.install.programmer(pool, self.configs.get("default").map(Arc::as_ref))
    }

    /// Said where a finding rests on it.
    pub fn assumed_version(&self) -> Option<String> {
        let matters = self.install.version.is_none() && self.pools.values().any(|pool| pool.ipip);
        matters.then(|| "Calico's version is not known. From 3.33, Felix programs IPIP routes by default.".into())
    }

    pub fn mesh(&self) -> bool {
        self.configs.get("default").and_then(|config| config.mesh).unwrap_or(true)
    }
}
