//! Calico's resources. Direct writes skip Calico's validator, so any field may hold anything.

pub mod install;
pub(super) mod watch;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use quorate_core::model::{
    BgpConfig, BgpPeer, CalicoSettings, Family, IpPool, Labels, Node, NodeStatus, Provenance, Session,
};
use serde_json::Value;

use crate::json::{items, labels, text, time};

fn name(object: &Value) -> String {
    text(&object["metadata"]["name"]).unwrap_or_default()
}

/// Decimal, or dotted as `high.low`.
pub fn as_number(text: &str) -> Option<u32> {
    match text.split_once('.') {
        Some((high, low)) => Some(u32::from(high.parse::<u16>().ok()?) << 16 | u32::from(low.parse::<u16>().ok()?)),
        None => text.parse().ok(),
    }
}

/// Without its prefix length.
pub fn interface_address(text: &str) -> Option<IpAddr> {
    text.split('/').next()?.parse().ok()
}

pub fn cluster_id(text: &str) -> Option<u32> {
    text.parse::<Ipv4Addr>().ok().map(u32::from)
}

pub fn as_field(value: &Value) -> Option<u32> {
    value.as_str().map_or_else(|| value.as_u64()?.try_into().ok(), as_number)
}

pub fn bgp_peer(object: &Value) -> BgpPeer {
    let spec = &object["spec"];
    let address = spec["peerIP"].as_str().unwrap_or_default();
    let with_port = address.parse::<SocketAddr>().ok();
    BgpPeer {
        name: name(object),
        node: text(&spec["node"]),
        node_selector: text(&spec["nodeSelector"]),
        peer_selector: text(&spec["peerSelector"]),
        workload_selector: text(&spec["localWorkloadSelector"]),
        peer_ip: with_port.map(|address| address.ip()).or_else(|| address.parse().ok()),
        peer_port: with_port.map(|address| address.port()),
        as_number: as_field(&spec["asNumber"]).unwrap_or(0),
        local_as_number: as_field(&spec["localASNumber"]),
        allows_own_as: spec["numAllowedLocalASNumbers"].as_u64().is_some_and(|allowed| allowed > 0),
        manual_reverse: spec["reversePeering"] == "Manual",
        has_filters: !items(&spec["filters"]).is_empty(),
        source: Provenance { api_version: text(&object["apiVersion"]), file: None },
    }
}

pub fn bgp_config(object: &Value) -> BgpConfig {
    let spec = &object["spec"];
    BgpConfig {
        name: name(object),
        mesh: spec["nodeToNodeMeshEnabled"].as_bool(),
        as_number: as_field(&spec["asNumber"]),
        listen_port: spec["listenPort"].as_u64().and_then(|port| port.try_into().ok()).filter(|port| *port != 0),
        announces_services: ["serviceClusterIPs", "serviceExternalIPs", "serviceLoadBalancerIPs"]
            .iter()
            .any(|list| spec[*list].get(0).is_some()),
        program_cluster_routes: text(&spec["programClusterRoutes"]),
    }
}

pub fn ip_pool(object: &Value) -> IpPool {
    let spec = &object["spec"];
    let on = |mode: &Value| mode == "Always" || mode == "CrossSubnet";
    let uses = items(&spec["allowedUses"]);
    IpPool {
        name: name(object),
        family: if spec["cidr"].as_str().is_some_and(|cidr| cidr.contains(':')) { Family::V6 } else { Family::V4 },
        cidr: text(&spec["cidr"]),
        block_size: spec["blockSize"].as_u64().and_then(|size| size.try_into().ok()).filter(|size| *size > 0),
        node_selector: text(&spec["nodeSelector"]),
        namespace_selector: text(&spec["namespaceSelector"]),
        source: Provenance { api_version: text(&object["apiVersion"]), file: None },
        disabled: spec["disabled"] == true,
        vxlan: on(&spec["vxlanMode"]),
        ipip: on(&spec["ipipMode"]),
        exported: spec["disableBGPExport"] != true,
        manual: spec["assignmentMode"] == "Manual",
        for_workloads: uses.is_empty() || uses.iter().any(|it| it == "Workload"),
    }
}

/// Calico's own Node kind, as calicoctl prints it and its etcd datastore holds it.
pub fn stored_node(object: &Value) -> Node {
    let (metadata, spec, bgp) = (&object["metadata"], &object["spec"], &object["spec"]["bgp"]);
    let address = |field: &str| interface_address(bgp[field].as_str()?);
    let synced = metadata["annotations"]["projectcalico.org/kube-labels"]
        .as_str()
        .and_then(|json| serde_json::from_str::<Labels>(json).ok());
    let all = labels(&metadata["labels"]);
    let (labels, calico_labels): (Vec<_>, Vec<_>) =
        all.iter().partition(|(key, _)| synced.as_ref().is_some_and(|synced| synced.contains_key(key)));
    let in_kubernetes = items(&spec["orchRefs"]).iter().find(|known| known["orchestrator"] == "k8s");
    Node {
        name: in_kubernetes.and_then(|known| text(&known["nodeName"])).unwrap_or_else(|| name(object)),
        labels: labels.into_iter().collect(),
        calico_labels: calico_labels.into_iter().collect(),
        ipv4: address("ipv4Address").filter(IpAddr::is_ipv4),
        ipv6: address("ipv6Address").filter(IpAddr::is_ipv6),
        as_number: as_field(&bgp["asNumber"]),
        cluster_id: bgp["routeReflectorClusterID"].as_str().and_then(cluster_id),
        only_vxlan_tunnel: spec["ipv4VXLANTunnelAddr"].is_string() && !bgp["ipv4IPIPTunnelAddr"].is_string(),
        ..Node::default()
    }
}

pub fn node_status(object: &Value) -> NodeStatus {
    let (spec, status) = (&object["spec"], &object["status"]);
    let mut report = NodeStatus {
        name: name(object),
        node: text(&spec["node"]).unwrap_or_default(),
        updated: time(&status["lastUpdated"]),
        refreshing: spec["updatePeriodSeconds"].as_u64().is_some_and(|period| period > 0),
        ..NodeStatus::default()
    };
    for (family, peers) in [(Family::V4, "peersV4"), (Family::V6, "peersV6")] {
        // Calico zeroes the whole report when a socket will not open, so an empty list proves nothing.
        let Some(peers) = status["bgp"][peers].as_array().filter(|peers| !peers.is_empty()) else { continue };
        report.families.push(family);
        report.sessions.extend(peers.iter().filter_map(|peer| {
            let address: IpAddr = peer["peerIP"].as_str()?.parse().ok()?;
            Some(Session::new(address, text(&peer["state"]).unwrap_or_else(|| "Passive or Down".into())))
        }));
    }
    report
}

pub fn settings(object: &Value) -> CalicoSettings {
    let data = &object["data"];
    let etcd_datastore = text(&data["etcd_endpoints"]).is_some();
    CalicoSettings { name: name(object), backend: text(&data["calico_backend"]), etcd_datastore, ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_are_read_in_every_spelling() {
        let peer =
            |spec: &str| bgp_peer(&format!(r#"{{"metadata": {{"name": "p"}}, "spec": {spec}}}"#).parse().unwrap());
        let with_port = peer(r#"{"peerIP": "[fd00::1]:1179", "asNumber": "1.2"}"#);
        assert_eq!(
            (with_port.peer_ip, with_port.peer_port, with_port.as_number),
            ("fd00::1".parse().ok(), Some(1179), 65_538)
        );
        let unset = BgpPeer { name: "p".into(), ..BgpPeer::default() };
        assert_eq!(peer(r#"{"peerIP": "", "asNumber": 0, "nodeSelector": ""}"#), unset);
        assert_eq!(peer(r#"{"peerIP": 7, "asNumber": [], "node": {}}"#), unset);
        assert_eq!(peer("null"), unset);
    }
}
