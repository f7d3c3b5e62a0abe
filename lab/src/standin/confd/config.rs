//! The text of `bird.cfg`.

use std::net::Ipv4Addr;

use super::peering::{Session, Speaker, Topology};
use crate::network::Node;
use crate::real::bird::Version;

/// What one BIRD is told to do. It never names an address outside 127.0.0.0/8.
#[derive(Clone)]
pub struct Plan {
    pub address: Ipv4Addr,
    pub port: u16,
    pub sessions: Vec<Session>,
    /// Stands for port 179, which needs root.
    default_port: u16,
}

impl Plan {
    pub fn new(topology: &Topology, node: &Node, default_port: u16) -> Self {
        let on_loopback = |speaker: &&Speaker| speaker.address.is_some_and(|address| address.is_loopback());
        let speaker = topology.speaker(&node.name).filter(on_loopback);
        let mut sessions = speaker.map(|speaker| topology.sessions_of(speaker)).unwrap_or_default();
        sessions.retain(|session| session.address.is_loopback());
        Self {
            address: speaker.and_then(|speaker| speaker.address).unwrap_or(node.address),
            port: speaker.and_then(|speaker| speaker.port).unwrap_or(default_port),
            sessions,
            default_port,
        }
    }

    pub fn add_synthetic_peers(&mut self, model: Ipv4Addr, synthetic_peers: &[Ipv4Addr]) {
        let Some(model) = self.sessions.iter().find(|session| session.address == model).cloned() else { return };
        let in_name = |address: Ipv4Addr| address.to_string().replace('.', "_");
        self.sessions.extend(synthetic_peers.iter().map(|&address| Session {
            name: model.name.replace(&in_name(model.address), &in_name(address)),
            address,
            passive: true,
            ..model.clone()
        }));
    }

    /// Whether both ends are configured for each other and agree on ports and AS numbers.
    pub fn pairs_with(&self, other: &Self) -> bool {
        let agree =
            |(here, there): (&Session, &Session)| here.remote_as == there.local_as && here.local_as == there.remote_as;
        self.session_to(other).zip(other.session_to(self)).is_some_and(agree)
    }

    fn session_to(&self, other: &Self) -> Option<&Session> {
        self.sessions.iter().find(|session| session.address == other.address && self.port_of(session) == other.port)
    }

    fn port_of(&self, session: &Session) -> u16 {
        session.port.unwrap_or(self.default_port)
    }

    pub fn render(&self, version: Version, pod_block: &str) -> String {
        let Self { address, port, .. } = self;
        let (listen, channel) = match version {
            Version::One => (format!("listen bgp address {address} port {port};\n"), ""),
            Version::Two => (String::new(), "ipv4; "),
        };
        let mut config = format!(
            "\
# Written by the lab's stand-in for confd.
log stderr all;
debug protocols {{ states }};
router id {address};
{listen}protocol device {{ }}
protocol static {{ {channel}route {pod_block} blackhole; }}
"
        );
        config.extend(self.sessions.iter().map(|session| self.render_session(version, session)));
        config
    }

    fn render_session(&self, version: Version, session: &Session) -> String {
        let Self { address, port, .. } = self;
        let Session { name, local_as, remote_as, .. } = session;
        let routes = "import all; export all; add paths on;";
        let mut lines = match version {
            Version::One => vec![format!("local {address} as {local_as};"), routes.to_owned()],
            Version::Two => {
                vec![
                    format!("local {address} port {port} as {local_as}; strict bind;"),
                    format!("ipv4 {{ {routes} }};"),
                ]
            }
        };
        // On loopback, two ends that dial at the same moment collide again and again, and the session flaps.
        let delay = if *address < session.address { 1 } else { 3 };
        lines.extend([
            format!("neighbor {} port {} as {remote_as};", session.address, self.port_of(session)),
            "description \"Connection to BGP peer\";".to_owned(),
            "multihop; graceful restart;".to_owned(),
            // Shorter than Calico's, so that healing takes seconds.
            format!("connect delay time {delay}; connect retry time 2; error wait time 1, 2;"),
        ]);
        lines.extend(session.passive.then(|| "passive on;".to_owned()));
        lines.extend(session.reflects_as.map(|id| format!("rr client; rr cluster id {id};")));
        format!("\nprotocol bgp {name} {{\n  {}\n}}\n", lines.join("\n  "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::network::Network;
    use crate::objects;

    #[test]
    fn no_session_leaves_loopback() {
        let network = Network::claim().unwrap();
        let node = network.shop_node();
        let peer = |ip| json!({"spec": {"peerIP": ip, "asNumber": 65000}});
        let nodes = [objects::cluster::node(node, true)];
        let topology = Topology::new(&nodes, &[peer("192.0.2.1"), peer("127.0.0.9")], &[]);
        let config = Plan::new(&topology, node, 1179).render(Version::One, &node.pod_block);
        assert!(config.contains("neighbor 127.0.0.9 port 1179 as 65000;"));
        assert!(!config.contains("192.0.2.1"));
    }
}
