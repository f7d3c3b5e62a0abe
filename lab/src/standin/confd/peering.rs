//! From Nodes, BGPPeers and BGPConfigurations to one node's IPv4 sessions, pair by pair.

use std::net::{Ipv4Addr, SocketAddrV4};

use serde_json::Value;

use super::selector::{self, Labels};
use crate::api::{name_of, text};

const DEFAULT_AS: u32 = 64512;

/// A Node as Calico sees it.
pub struct Speaker {
    pub name: String,
    pub address: Option<Ipv4Addr>,
    pub as_number: u32,
    pub port: Option<u16>,
    pub labels: Labels,
    cluster_id: Option<Ipv4Addr>,
}

#[derive(Clone, Debug)]
pub struct Session {
    pub name: String,
    pub address: Ipv4Addr,
    pub port: Option<u16>,
    pub remote_as: u32,
    pub local_as: u32,
    pub passive: bool,
    /// The local cluster ID, when the neighbour is a route reflector client.
    pub reflects_as: Option<Ipv4Addr>,
}

/// The far end of an explicit peering.
struct Remote {
    address: Ipv4Addr,
    port: Option<u16>,
    as_number: u32,
    cluster_id: Option<Ipv4Addr>,
    node_by_address: bool,
}

pub struct Topology {
    pub speakers: Vec<Speaker>,
    peers: Vec<Value>,
    mesh: bool,
    global_as: u32,
}

impl Speaker {
    fn selected_by(&self, selector: &str) -> bool {
        selector::matches(selector, &self.labels) == Some(true)
    }

    fn as_remote(&self) -> Option<Remote> {
        let Self { port, as_number, cluster_id, .. } = *self;
        Some(Remote { address: self.address?, port, as_number, cluster_id, node_by_address: false })
    }

    fn is_local_side_of(&self, peer: &Value) -> bool {
        match (text(peer, "/nodeSelector"), text(peer, "/node")) {
            ("", "") => true,
            ("", node) => node == self.name,
            (selector, _) => self.selected_by(selector),
        }
    }
}

impl Topology {
    pub fn new(nodes: &[Value], peers: &[Value], configurations: &[Value]) -> Self {
        let setting = |name: &str, field: &str| {
            configurations.iter().find(|object| name_of(object) == name).map_or(&Value::Null, |it| &it["spec"][field])
        };
        let port = |name: &str| u16::try_from(setting(name, "listenPort").as_u64()?).ok().filter(|&port| port != 0);
        let global_as = as_number(setting("default", "asNumber")).unwrap_or(DEFAULT_AS);
        let speaker = |node: &Value| {
            let annotation = |key: &str| &node["metadata"]["annotations"][format!("projectcalico.org/{key}")];
            let mut labels: Labels = serde_json::from_str(text(annotation("labels"), "")).unwrap_or_default();
            labels.extend(serde_json::from_value::<Labels>(node["metadata"]["labels"].clone()).unwrap_or_default());
            Speaker {
                name: name_of(node).to_owned(),
                address: text(annotation("IPv4Address"), "").split('/').next().and_then(|ip| ip.parse().ok()),
                as_number: as_number(annotation("ASNumber")).unwrap_or(global_as),
                port: port(&format!("node.{}", name_of(node))).or(port("default")),
                labels,
                cluster_id: text(annotation("RouteReflectorClusterID"), "").parse().ok(),
            }
        };
        let between_nodes = |spec: &Value| text(spec, "/localWorkloadSelector").is_empty();
        Self {
            speakers: nodes.iter().map(speaker).collect(),
            peers: peers.iter().map(|peer| peer["spec"].clone()).filter(between_nodes).collect(),
            mesh: setting("default", "nodeToNodeMeshEnabled").as_bool().unwrap_or(true),
            global_as,
        }
    }

    pub fn speaker(&self, name: &str) -> Option<&Speaker> {
        self.speakers.iter().find(|speaker| speaker.name == name)
    }

    pub fn broken_selectors(&self) -> impl Iterator<Item = &str> {
        let selectors = self.peers.iter().flat_map(|peer| [text(peer, "/nodeSelector"), text(peer, "/peerSelector")]);
        selectors.filter(|selector| selector::matches(selector, &Labels::new()).is_none())
    }

    pub fn sessions_of(&self, local: &Speaker) -> Vec<Session> {
        let Some(own_address) = local.address else { return vec![] };
        let waits_for = |address: Ipv4Addr| address.to_string() > own_address.to_string();

        let mut explicit: Vec<Session> = Vec::new();
        let mut add = |kind: &str, remote: Remote, local_as: Option<u32>| {
            if explicit.iter().any(|known| (known.address, known.port) == (remote.address, remote.port)) {
                return;
            }
            let local_as = local_as.unwrap_or(local.as_number);
            let suffix = remote.port.map(|port| format!("_port_{port}")).unwrap_or_default();
            explicit.push(Session {
                name: protocol_name(kind, remote.address) + &suffix,
                address: remote.address,
                port: remote.port,
                remote_as: remote.as_number,
                local_as,
                passive: kind == "Global" && remote.node_by_address && waits_for(remote.address),
                reflects_as: local
                    .cluster_id
                    .filter(|&id| remote.as_number == local_as && remote.cluster_id != Some(id)),
            });
        };
        let (global, scoped): (Vec<_>, Vec<_>) = self
            .peers
            .iter()
            .partition(|peer| text(peer, "/nodeSelector").is_empty() && text(peer, "/node").is_empty());
        for (kind, peers) in [("Global", global), ("Node", scoped)] {
            for peer in peers.into_iter().filter(|peer| local.is_local_side_of(peer)) {
                // confd reads it only beside a peerIP.
                let local_as = as_number(&peer["localASNumber"]).filter(|_| text(peer, "/peerSelector").is_empty());
                self.remotes(peer).into_iter().for_each(|remote| add(kind, remote, local_as));
            }
        }
        for peer in self.peers.iter().filter(|peer| self.owes_reverse_of(local, peer)) {
            let origins = self.speakers.iter().filter(|origin| origin.is_local_side_of(peer));
            origins.filter_map(Speaker::as_remote).for_each(|remote| add("Node", remote, None));
        }

        let in_mesh = |speaker: &Speaker| self.mesh && speaker.cluster_id.is_none();
        let meshed = self.speakers.iter().filter(|other| in_mesh(local) && in_mesh(other));
        let mesh = meshed.filter_map(Speaker::as_remote).map(|remote| Session {
            name: protocol_name("Mesh", remote.address),
            address: remote.address,
            port: remote.port,
            remote_as: remote.as_number,
            local_as: local.as_number,
            passive: waits_for(remote.address),
            reflects_as: None,
        });
        mesh.chain(explicit).filter(|session| session.address != own_address).collect()
    }

    fn remotes(&self, peer: &Value) -> Vec<Remote> {
        let selector = text(peer, "/peerSelector");
        if !selector.is_empty() {
            return self.speakers.iter().filter(|it| it.selected_by(selector)).filter_map(Speaker::as_remote).collect();
        }
        let Some((address, port)) = peer_ip(peer) else { return vec![] };
        let node = self.speakers.iter().find(|speaker| self.is_named_by(speaker, peer));
        vec![Remote {
            address,
            port: port.or(node.and_then(|node| node.port)),
            as_number: as_number(&peer["asNumber"]).unwrap_or(0),
            cluster_id: None,
            node_by_address: self.speakers.iter().any(|speaker| speaker.address == Some(address)),
        }]
    }

    /// Whether `peerIP` and `asNumber` describe this node.
    fn is_named_by(&self, speaker: &Speaker, peer: &Value) -> bool {
        peer_ip(peer).is_some_and(|(address, port)| {
            speaker.address == Some(address)
                && speaker.as_number == as_number(&peer["asNumber"]).unwrap_or(self.global_as)
                && port.zip(speaker.port).is_none_or(|(asked, listening)| asked == listening)
        })
    }

    fn owes_reverse_of(&self, speaker: &Speaker, peer: &Value) -> bool {
        text(peer, "/reversePeering") != "Manual"
            && match text(peer, "/peerSelector") {
                "" => self.is_named_by(speaker, peer),
                selector => speaker.selected_by(selector),
            }
    }
}

fn protocol_name(kind: &str, address: Ipv4Addr) -> String {
    format!("{kind}_{}", address.to_string().replace('.', "_"))
}

fn peer_ip(peer: &Value) -> Option<(Ipv4Addr, Option<u16>)> {
    let written = text(peer, "/peerIP");
    match written.parse::<SocketAddrV4>() {
        Ok(socket) => Some((*socket.ip(), Some(socket.port()))),
        Err(_) => Some((written.parse().ok()?, None)),
    }
}

/// A number, a decimal string or `high.low`. Zero means unset.
fn as_number(value: &Value) -> Option<u32> {
    let number = match value.as_str().map(|written| (written, written.split_once('.'))) {
        None => value.as_u64()?.try_into().ok()?,
        Some((written, None)) => written.parse().ok()?,
        Some((_, Some((high, low)))) => {
            u32::from(high.parse::<u16>().ok()?) << 16 | u32::from(low.parse::<u16>().ok()?)
        }
    };
    (number != 0).then_some(number)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The sessions of nodes 1 to 3, of which 1 is a reflector. A star marks a client.
    fn sessions(mesh: bool, peers: &[Value]) -> Vec<String> {
        let node = |number: u8| {
            json!({"metadata": {"name": format!("n{number}"), "labels": {"n": number.to_string()}, "annotations": {
                "projectcalico.org/IPv4Address": format!("127.0.0.{number}/24"),
                "projectcalico.org/RouteReflectorClusterID": if number == 1 { "127.255.0.1" } else { "" },
            }}})
        };
        let peers: Vec<_> = peers.iter().map(|spec| json!({"spec": spec})).collect();
        let configuration = json!({"metadata": {"name": "default"}, "spec": {"nodeToNodeMeshEnabled": mesh}});
        let topology = Topology::new(&[1, 2, 3].map(node), &peers, &[configuration]);
        let short = |it: Session| it.name.replace("_127_0_0_", "") + it.reflects_as.map_or("", |_| "*");
        let of = |speaker| topology.sessions_of(speaker).into_iter().map(short).collect::<Vec<_>>().join(" ");
        topology.speakers.iter().map(of).collect()
    }

    #[test]
    fn a_reflector_is_out_of_the_mesh() {
        assert_eq!(sessions(true, &[]), ["", "Mesh3", "Mesh2"]);
    }

    #[test]
    fn selected_peers_get_the_reverse_peering() {
        let global = json!({"peerSelector": "n == '1'"});
        let scoped = json!({"nodeSelector": "all()", "peerSelector": "n == '1'"});
        assert_eq!(sessions(false, std::slice::from_ref(&scoped)), ["Node2* Node3*", "Node1", "Node1"]);
        assert_eq!(sessions(false, &[scoped, global]), ["Node2* Node3*", "Global1", "Global1"]);
        let manual = json!({"node": "n2", "peerSelector": "n == '1'", "reversePeering": "Manual"});
        assert_eq!(sessions(false, &[manual]), ["", "Node1", ""]);
    }

    #[test]
    fn a_peer_ip_is_reversed_only_with_the_right_as() {
        let peer = |number| json!({"node": "n2", "peerIP": "127.0.0.3:1179", "asNumber": number});
        assert_eq!(sessions(false, &[peer("0.64512")]), ["", "Node3_port_1179", "Node2"]);
        assert_eq!(sessions(false, &[peer("65000")]), ["", "Node3_port_1179", ""]);
    }
}
