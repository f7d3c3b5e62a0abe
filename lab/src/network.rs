//! The nodes, their loopback addresses and the lab's ports.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};

use anyhow::{Context, Result};

/// BIRD ignores routes inside 127.0.0.0/8, so pod blocks come from a documentation range. Nothing dials them.
pub const POD_NETWORK: &str = "198.51.100.0/24";
pub const SERVICE_NETWORK: &str = "203.0.113.0/24";
const CONTROL_PLANES: u8 = 3;
const WORKERS: u8 = 6;

#[derive(Clone)]
pub struct Node {
    pub name: String,
    pub address: Ipv4Addr,
    pub zone: &'static str,
    pub pod_block: String,
    pub control_plane: bool,
}

impl Node {
    pub fn at(&self, port: u16) -> SocketAddr {
        (self.address, port).into()
    }
}

#[derive(Clone, Copy)]
pub struct Ports {
    pub api: u16,
    pub bgp: u16,
    pub etcd_client: u16,
    pub etcd_peer: u16,
    pub etcd_split_peer: u16,
    pub kubelet: u16,
    pub ssh: u16,
    pub webhook: u16,
}

pub struct Network {
    pub nodes: Vec<Node>,
    pub ports: Ports,
    /// The load balancer in front of the API server.
    pub front: SocketAddr,
    /// An abstract socket named after the /24. The kernel frees it however the lab ends.
    _claim: UnixDatagram,
}

impl Network {
    pub fn claim() -> Result<Self> {
        (0..100).find_map(|_| Self::try_claim()).context("found no free addresses and ports in 127.0.0.0/8")
    }

    fn try_claim() -> Option<Self> {
        let (a, b) = (fastrand::u8(16..250), fastrand::u8(..));
        let name = net::SocketAddr::from_abstract_name(format!("quorate-lab/127.{a}.{b}.0")).ok()?;
        let claim = UnixDatagram::bind_addr(&name).ok()?;
        let host = |last| Ipv4Addr::new(127, a, b, last);

        // Below the ephemeral range, so that no outgoing connection takes a port while its daemon is down.
        let first = fastrand::u16(20_000..30_000);
        let all: [u16; 8] = std::array::from_fn(|offset| first + offset as u16);
        all.iter().try_for_each(|&port| TcpListener::bind((host(1), port)).map(drop)).ok()?;
        let [api, bgp, etcd_client, etcd_peer, etcd_split_peer, kubelet, ssh, webhook] = all;

        let node = |index: u8| {
            let control_plane = index < CONTROL_PLANES;
            let (role, number, base) =
                if control_plane { ("cp", index + 1, 10) } else { ("worker", index + 1 - CONTROL_PLANES, 20) };
            Node {
                name: format!("{role}-{number}"),
                address: host(base + number),
                zone: ["zone-a", "zone-b", "zone-c"][usize::from(index % 3)],
                pod_block: format!("198.51.100.{}/28", index * 16),
                control_plane,
            }
        };
        Some(Self {
            nodes: (0..CONTROL_PLANES + WORKERS).map(node).collect(),
            ports: Ports { api, bgp, etcd_client, etcd_peer, etcd_split_peer, kubelet, ssh, webhook },
            front: (host(100), api).into(),
            _claim: claim,
        })
    }

    pub fn control_planes(&self) -> &[Node] {
        &self.nodes[..CONTROL_PLANES.into()]
    }

    pub fn api_node(&self) -> &Node {
        &self.nodes[0]
    }

    /// The worker that runs the shop and the admission webhook.
    pub fn shop_node(&self) -> &Node {
        &self.nodes[usize::from(CONTROL_PLANES)]
    }

    /// The worker that answers for the nodes which `fill` adds.
    pub fn synthetic_model_node(&self) -> &Node {
        &self.nodes[self.nodes.len() - 1]
    }

    pub fn api(&self) -> SocketAddr {
        self.api_node().at(self.ports.api)
    }

    /// For what runs beside the cluster. `port` counts on from the lab's other ports.
    pub fn outside(&self, host: u8, port: u16) -> SocketAddr {
        let [a, b, c, _] = self.nodes[0].address.octets();
        ([a, b, c, host], self.ports.webhook + 1 + port).into()
    }

    pub fn webhook(&self) -> SocketAddr {
        self.shop_node().at(self.ports.webhook)
    }
}
