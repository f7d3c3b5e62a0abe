//! Checks peering by classes against the plain way: every node, every pair, every path.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::analysis::selector::Selector;

const AS: u32 = 64_512;

/// What one node has configured towards another: the far AS, and whether it is a client.
type Configured = BTreeMap<(usize, usize), Vec<(u32, bool)>>;

fn as_of(node: &Node) -> u32 {
    node.as_number.unwrap_or(AS)
}

fn configure(nodes: &[Node], peers: &[BgpPeer], mesh: bool) -> Configured {
    let selects = |text: &String, node: &Node| Selector::calico(text).unwrap().selects(node);
    let is_local = |peer: &BgpPeer, node: &Node| match (&peer.node_selector, &peer.node) {
        (Some(text), _) => selects(text, node),
        (None, name) => name.as_ref().is_none_or(|name| *name == node.name),
    };
    let is_remote = |peer: &BgpPeer, node: &Node| {
        peer.peer_selector.as_ref().map_or(peer.peer_ip == node.ipv4, |t| selects(t, node))
    };
    let mut configured = Configured::new();
    for (a, near) in nodes.iter().enumerate() {
        for (b, far) in nodes.iter().enumerate().filter(|(b, _)| *b != a) {
            let forward = |global: bool| {
                let scoped =
                    peers.iter().filter(move |peer| (peer.node.is_none() && peer.node_selector.is_none()) == global);
                scoped.filter(|peer| is_local(peer, near) && is_remote(peer, far)).map(|peer| {
                    match peer.peer_selector {
                        Some(_) => (as_of(far), far.cluster_id),
                        None => (peer.as_number, None),
                    }
                })
            };
            let reverse = peers
                .iter()
                .filter(|peer| !peer.manual_reverse && is_remote(peer, near) && is_local(peer, far))
                .filter(|peer| peer.peer_selector.is_some() || peer.as_number == as_of(near))
                .map(|_| (as_of(far), far.cluster_id));
            let explicit = forward(true).chain(forward(false)).chain(reverse).next().map(|(far_as, far_id)| {
                (far_as, near.cluster_id.is_some() && far_as == as_of(near) && far_id != near.cluster_id)
            });
            let meshed = (mesh && near.cluster_id.is_none() && far.cluster_id.is_none()).then_some((as_of(far), false));
            let entries: Vec<_> = explicit.into_iter().chain(meshed).collect();
            configured.extend((!entries.is_empty()).then_some(((a, b), entries)));
        }
    }
    configured
}

/// Follows one route along every path that BGP allows.
fn flood(nodes: &[Node], configured: &Configured, path: &mut Vec<usize>, ids: &[u32], learners: &mut BTreeSet<usize>) {
    let client = |a: usize, b: usize| {
        configured.get(&(a, b))?.iter().find(|(far_as, _)| *far_as == as_of(&nodes[b])).map(|e| e.1)
    };
    let here = path[path.len() - 1];
    let internal = |other: usize| as_of(&nodes[other]) == as_of(&nodes[here]);
    let came_internally = path.len().checked_sub(2).map(|i| path[i]).filter(|from| internal(*from));
    for next in 0..nodes.len() {
        let Some((to_client, from_client)) =
            client(here, next).zip(client(next, here)).filter(|_| !path.contains(&next))
        else {
            continue;
        };
        let mut ids = ids.to_vec();
        if !internal(next) {
            if path.iter().any(|hop| as_of(&nodes[*hop]) == as_of(&nodes[next])) {
                continue;
            }
            ids.clear();
        } else if let Some(from) = came_internally {
            let Some(id) = nodes[here].cluster_id.filter(|_| to_client || client(here, from) == Some(true)) else {
                continue;
            };
            if to_client && ids.contains(&id) {
                continue;
            }
            ids.push(id);
        }
        if from_client && nodes[next].cluster_id.is_some_and(|id| ids.contains(&id)) {
            continue;
        }
        learners.insert(next);
        path.push(next);
        flood(nodes, configured, path, &ids, learners);
        path.pop();
    }
}

fn random_cluster(rng: &mut Rng) -> (Vec<Node>, Vec<BgpPeer>, bool) {
    let size = rng.usize(2..8);
    let several_as = rng.u8(..3) == 0;
    let nodes: Vec<_> = (0..size)
        .map(|n| {
            let cluster_id = rng.choice([None, None, None, Some(1), Some(1), Some(2)]).unwrap();
            let as_number = rng.choice([None, None, Some(1), Some(2)]).unwrap().filter(|_| several_as);
            let plain = labelled(
                Node { cluster_id, as_number, ..node(&format!("n{n}"), n) },
                "rack",
                rng.choice(["a", "b"]).unwrap(),
            );
            if cluster_id.is_some() { labelled(plain, "rr", "") } else { plain }
        })
        .collect();
    let selectors = ["all()", "has(rr)", "!has(rr)", "rack == 'a'", "rack == 'b'", "rack == 'a' && has(rr)"];
    let peers = (0..rng.usize(..4)).map(|n| {
        let mut peer = BgpPeer { name: format!("p{n}"), manual_reverse: rng.u8(..6) == 0, ..BgpPeer::default() };
        match rng.u8(..4) {
            0 => {}
            1 => peer.node = Some(format!("n{}", rng.usize(..size))),
            _ => peer.node_selector = rng.choice(selectors).map(Into::into),
        }
        match rng.u8(..4) {
            0 => (peer.peer_ip, peer.as_number) = (Some(address(rng.usize(..size))), rng.choice([AS, AS, 1]).unwrap()),
            _ => peer.peer_selector = rng.choice(selectors).map(Into::into),
        }
        peer
    });
    (nodes, peers.collect(), rng.u8(..4) == 0)
}

#[test]
fn classes_give_the_same_sessions_and_reach_as_pairs() {
    let mut partly_connected = 0;
    for seed in 0..2_000 {
        let (nodes, peers, mesh) = random_cluster(&mut Rng::with_seed(seed));
        let configured = configure(&nodes, &peers, mesh);
        let analysis = analyse(&cluster(nodes.clone(), peers, mesh), 0);
        let mut learns = vec![0; nodes.len()];
        for origin in 0..nodes.len() {
            let mut learners = BTreeSet::new();
            flood(&nodes, &configured, &mut vec![origin], &[], &mut learners);
            learners.into_iter().for_each(|learner| learns[learner] += 1);
        }
        for (n, node) in nodes.iter().enumerate() {
            let row = analysis.sessions.row(&node.name).unwrap();
            let ours: Vec<_> = row.sessions(&analysis.network).iter().map(|session| session.peer).collect();
            let plain: Vec<_> = configured.keys().filter(|(a, _)| *a == n).map(|(_, b)| address(*b)).collect();
            assert_eq!(ours, plain, "seed {seed}, {}", node.name);
            assert_eq!(row.reach, Some((learns[n], nodes.len() - 1 - learns[n])), "seed {seed}, {}", node.name);
        }
        let pairs: BTreeSet<_> = configured.keys().map(|(a, b)| (a.min(b), a.max(b))).collect();
        assert_eq!(analysis.network.expected_sessions(), pairs.len(), "seed {seed}");
        let learned: usize = learns.iter().sum();
        partly_connected += usize::from(learned > 0 && analysis.network.missing_routes() > Some(0));
    }
    assert!(partly_connected > 500, "the generator makes too few interesting clusters: {partly_connected}");
}
