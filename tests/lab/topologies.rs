//! Predicted route reach, held against what real BIRDs learn on generated topologies.

use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, within};

const STEADY_FOR: Duration = Duration::from_secs(3);

const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];

fn generate(lab: &Lab, rng: &mut Rng) {
    let names: Vec<_> = (0..9).map(|i| lab.fact(&format!("/nodes/{i}/name"))).collect();
    let several_as = rng.u8(..3) == 0;
    let mut nodes: Value = lab.kubectl(&["get", "nodes", "-o", "json"], "").parse().unwrap();
    for node in nodes["items"].as_array_mut().unwrap() {
        let id = rng.choice(["", "", "", "1.0.0.1", "1.0.0.1", "1.0.0.2"]).unwrap();
        let metadata = &mut node["metadata"];
        metadata["resourceVersion"].take();
        metadata["labels"]["rr"] = (!id.is_empty()).to_string().into();
        metadata["annotations"]["projectcalico.org/RouteReflectorClusterID"] = id.into();
        metadata["annotations"]["projectcalico.org/ASNumber"] =
            if several_as && rng.u8(..3) == 0 { "64513" } else { "64512" }.into();
    }
    lab.kubectl(&["delete", "bgppeers", "--all"], "");
    lab.kubectl(&["replace", "--validate=false", "-f", "-"], &nodes.to_string());
    let mesh = json!({ "spec": { "nodeToNodeMeshEnabled": rng.u8(..4) == 0 } });
    lab.kubectl(&["patch", "bgpconfiguration", "default", "--type=merge", "-p", &mesh.to_string()], "");

    let zone = |zone: &str| format!("topology.kubernetes.io/zone == '{zone}'");
    let mut specs: Vec<_> = ZONES
        .iter()
        .map(|own| json!({ "nodeSelector": zone(own), "peerSelector": format!("rr == 'true' && {}", zone(own)) }))
        .collect();
    specs.extend((rng.u8(..4) > 0).then(|| json!({ "nodeSelector": "rr == 'true'", "peerSelector": "rr == 'true'" })));
    specs.push(match rng.u8(..3) {
        0 => json!({ "node": rng.choice(&names), "peerIP": lab.fact(&format!("/nodes/{}/address", rng.usize(..9))), "asNumber": 64_512 }),
        1 => json!({ "nodeSelector": zone(ZONES[0]), "peerSelector": zone(ZONES[1]), "reversePeering": "Manual" }),
        _ => json!({ "node": rng.choice(&names), "peerSelector": "rr == 'true'" }),
    });
    // One pair of nodes meets in other AS numbers than their own. At times they disagree on which.
    let (a, b) = (rng.usize(..4), rng.usize(4..9));
    let (theirs, ours) = (rng.choice([64_512, 64_513, 64_601]).unwrap(), rng.choice([64_512, 64_600]).unwrap());
    // A peerIP gets a node's listenPort only in the node's own AS.
    let port = lab.get("bgpconfiguration default")["spec"]["listenPort"].take();
    let end = |from: usize, to: usize, local: u32, remote: u32| {
        let address = format!("{}:{port}", lab.fact(&format!("/nodes/{to}/address")));
        json!({ "node": names[from], "peerIP": address, "localASNumber": local, "asNumber": remote, "reversePeering": "Manual" })
    };
    specs.extend([end(a, b, ours, theirs), end(b, a, theirs, if rng.u8(..4) == 0 { 64_999 } else { ours })]);
    let peer = |(i, spec)| json!({ "apiVersion": "crd.projectcalico.org/v1", "kind": "BGPPeer", "metadata": { "name": format!("p{i}") }, "spec": spec });
    lab.create(&json!({ "apiVersion": "v1", "kind": "List", "items": specs.into_iter().enumerate().map(peer).collect::<Vec<_>>() }));
}

#[test]
fn real_birds_learn_exactly_the_routes_that_are_predicted() {
    let lab = Lab::up(&[]);
    let user = lab.observer();
    let mut totals = Vec::new();
    for seed in 0..8 {
        generate(&lab, &mut Rng::with_seed(seed));
        let (_, ours) = user.json(&["status", "bgp"]);
        // While routes still spread, the counts could agree by chance, so they must go on agreeing.
        let mut differed = Instant::now();
        within(PATIENCE, || {
            let real: Value = lab.run(&["routes"]).parse().unwrap();
            let agrees = |node: &Value| {
                node["lacks_routes_of"] == 8 - real[node["name"].as_str().unwrap()].as_array().unwrap().len()
            };
            if !ours["nodes"].as_array().unwrap().iter().all(agrees) {
                differed = Instant::now();
            }
            (differed.elapsed() > STEADY_FOR).then_some(()).ok_or_else(|| format!("seed {seed}: {ours:#}\n{real:#}"))
        });
        totals.push(ours["missing_routes"].as_u64().unwrap());
    }
    totals.sort_unstable();
    totals.dedup();
    assert!(totals.len() >= 5, "the topologies are too alike: {totals:?}");
}
