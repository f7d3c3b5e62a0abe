//! Fills CalicoNodeStatus objects from the real BIRDs.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::api::{self, Api, Mirror, text};
use crate::objects::{self, calico::API_PATH};
use crate::real::bird::{Bird, Protocol, Route, neighbor_of};

const TICK: Duration = Duration::from_millis(250);
/// BIRD's `Passive` and `Down` have no name in the API.
const STATES: [&str; 7] = ["Idle", "Connect", "Active", "OpenSent", "OpenConfirm", "Established", "Close"];

pub async fn report(birds: Rc<[Bird]>, api: Api) {
    let (mirror, changed) = (Rc::new(Mirror::default()), Rc::new(Notify::new()));
    let path = format!("{API_PATH}/caliconodestatuses");
    tokio::task::spawn_local(mirror.clone().follow(api.clone(), path, changed.clone()));
    let mut reported: HashMap<String, Instant> = HashMap::new();
    loop {
        let _ = tokio::time::timeout(TICK, changed.notified()).await;
        for object in mirror.objects() {
            let Some(bird) = birds.iter().find(|bird| bird.node.name == text(&object, "/spec/node")) else {
                continue;
            };
            let key = format!("{} {}", object["metadata"]["uid"], object["metadata"]["generation"]);
            let period = Duration::from_secs(object["spec"]["updatePeriodSeconds"].as_u64().unwrap_or(0));
            let due = reported.get(&key).is_none_or(|last| !period.is_zero() && last.elapsed() >= period);
            if due && update(&api, bird, &object).await.is_ok() {
                reported.insert(key, Instant::now());
            }
        }
    }
}

/// As in Calico, `lastUpdated` moves only when the content does.
async fn update(api: &Api, bird: &Bird, object: &Value) -> Result<()> {
    let mut status = json!({"lastUpdated": object["status"]["lastUpdated"]});
    for class in object["spec"]["classes"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        match class {
            "Agent" => status["agent"] = json!({"birdV4": agent(bird).await, "birdV6": {}}),
            "BGP" => status["bgp"] = bgp(&bird.protocols().await.unwrap_or_default()),
            "Routes" => {
                let routes: Vec<_> = bird.routes().await.unwrap_or_default().iter().map(route).collect();
                status["routes"] = if routes.is_empty() { json!({}) } else { json!({"routesV4": routes}) };
            }
            _ => {}
        }
    }
    if status == object["status"] {
        return Ok(());
    }
    status["lastUpdated"] = objects::now().into();
    api.replace_status(&api::path_of(object), &status).await
}

async fn agent(bird: &Bird) -> Value {
    let Ok(lines) = bird.ask("show status").await else { return json!({"state": "NotReady"}) };
    let after = |prefix: &str| lines.iter().find_map(|line| line.strip_prefix(prefix)).unwrap_or_default();
    json!({
        "state": "Ready",
        "version": after("BIRD "),
        "routerID": after("Router ID is "),
        "lastBootTime": after("Last reboot on "),
        "lastReconfigurationTime": after("Last reconfiguration on "),
    })
}

fn bgp(protocols: &[Protocol]) -> Value {
    let peer = |protocol: &Protocol| {
        let kind = match protocol.name.split('_').next() {
            Some("Mesh") => "NodeMesh",
            Some("Global") => "GlobalPeer",
            _ => "NodePeer",
        };
        let mut peer = json!({"peerIP": protocol.neighbor, "type": kind, "since": protocol.since});
        if STATES.contains(&protocol.state.as_str()) {
            peer["state"] = protocol.state.as_str().into();
        }
        peer
    };
    let established = protocols.iter().filter(|protocol| protocol.state == "Established").count();
    let mut bgp = json!({
        "numberEstablishedV4": established, "numberNotEstablishedV4": protocols.len() - established,
        "numberEstablishedV6": 0, "numberNotEstablishedV6": 0,
    });
    if !protocols.is_empty() {
        bgp["peersV4"] = protocols.iter().map(peer).collect();
    }
    bgp
}

fn route(route: &Route) -> Value {
    let source = match neighbor_of(&route.protocol) {
        Some(peer) if route.protocol.starts_with("Mesh") => json!({"sourceType": "NodeMesh", "peerIP": peer}),
        Some(peer) => json!({"sourceType": "BGPPeer", "peerIP": peer}),
        None => json!({"sourceType": "Static"}),
    };
    json!({"type": if route.best { "FIB" } else { "RIB" }, "destination": route.destination, "learnedFrom": source})
}
