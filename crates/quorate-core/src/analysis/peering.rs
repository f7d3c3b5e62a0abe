//! The sessions that Calico derives from BGPPeers, BGPConfigurations and Nodes.
//!
//! Nodes that peer alike form a class, and sessions are held between classes: a mesh of 5,000 nodes is one entry.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use super::install::Programmer;
use super::routing::Routing;
use super::selector::Selector;
use crate::model::{BgpPeer, Family, IpPool, Node};

const DEFAULT_AS: u32 = 64512;
const BGP_PORT: u16 = 179;
const MAX_ENTRIES: usize = 500_000;

#[derive(Debug, Default)]
pub struct Topology {
    pub family: Family,
    /// The nodes that have an address in this family, by name.
    pub nodes: Vec<Arc<Node>>,
    pub class_of: Vec<usize>,
    pub classes: Vec<Class>,
    /// For each node, its peers that are not nodes.
    pub outside: Vec<BTreeMap<IpAddr, Arc<BgpPeer>>>,
    /// More class pairs than we are willing to hold; the entries are incomplete.
    pub too_intricate: bool,
}

#[derive(Debug, PartialEq)]
pub struct Class {
    pub members: Vec<usize>,
    pub traits: Traits,
    /// What each member has configured towards each member of another class, or of its own.
    pub entries: BTreeMap<usize, Vec<Entry>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Traits {
    pub as_number: u32,
    pub cluster_id: Option<u32>,
    port: Option<u16>,
    pub peers_outside: bool,
    /// Other nodes reach its pods only through routes that BIRD carries.
    pub needs_bird: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// `None` for the mesh.
    pub via: Option<Arc<BgpPeer>>,
    port: Option<u16>,
    pub local_as: u32,
    pub remote_as: u32,
    /// It takes routes that have been through its own AS.
    allows_own_as: bool,
    /// The far end is our route reflector client.
    pub client: bool,
}

/// A session that comes up, as one end sees it.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub to: usize,
    pub local_as: u32,
    pub remote_as: u32,
    /// The far end takes routes that have been through its own AS.
    pub allows_loops: bool,
    pub to_is_client: bool,
    pub from_is_client: bool,
}

impl Link {
    pub fn is_external(self) -> bool {
        self.local_as != self.remote_as
    }
}

pub struct Neighbour<'a> {
    pub address: IpAddr,
    pub node: Option<&'a Node>,
    pub via: Option<&'a BgpPeer>,
}

/// One BGPPeer between nodes, with its two sides resolved to node indexes.
struct Sides {
    peer: Arc<BgpPeer>,
    /// `None` is a global peer.
    local: Option<Rc<[usize]>>,
    remote: Rc<[usize]>,
}

impl Topology {
    pub fn of(routing: &Routing, family: Family) -> Self {
        let takes_part = |node: &&Arc<Node>| routing.install.runs_bird() && node.address(family).is_some();
        let nodes: Vec<_> = routing.nodes.values().filter(takes_part).cloned().collect();
        let mut topology = Self { family, outside: vec![BTreeMap::new(); nodes.len()], nodes, ..Self::default() };
        let sides = topology.resolve(routing);
        topology.classify(routing, &sides);
        topology.add_explicit(routing, &sides);
        if routing.mesh() {
            let meshed: Vec<_> =
                (0..topology.classes.len()).filter(|c| topology.traits(*c).cluster_id.is_none()).collect();
            let mut budget = MAX_ENTRIES;
            topology.connect(&meshed, &meshed, &mut budget, |near, far| Entry {
                via: None,
                port: far.port,
                local_as: near.as_number,
                remote_as: far.as_number,
                allows_own_as: false,
                client: false,
            });
        }
        topology
    }

    /// Whether the same nodes have the same sessions, as after most changes of a label.
    pub fn is_like(&self, other: &Self) -> bool {
        let Self { family, nodes, class_of, classes, outside, too_intricate } = self;
        let is_same = |(a, b): (&Arc<Node>, &Arc<Node>)| {
            Arc::ptr_eq(a, b) || (&a.name, a.address(*family)) == (&b.name, b.address(*family))
        };
        (family, class_of, classes, outside) == (&other.family, &other.class_of, &other.classes, &other.outside)
            && *too_intricate == other.too_intricate
            && nodes.iter().zip(&other.nodes).all(is_same)
    }

    fn traits(&self, class: usize) -> Traits {
        self.classes[class].traits
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()
    }

    /// Returns the peerings between nodes, and files the others under `outside`.
    fn resolve(&mut self, routing: &Routing) -> Vec<Sides> {
        let nodes = self.nodes.clone();
        let by_address: HashMap<_, _> = nodes.iter().enumerate().map(|(i, n)| (n.address(self.family), i)).collect();
        let mut known: HashMap<String, Rc<[usize]>> = HashMap::new();
        let mut matching = |text: &String| {
            let select = || {
                let selector = Selector::calico(text);
                (0..nodes.len()).filter(|i| selector.as_ref().is_ok_and(|s| s.selects(&nodes[*i]))).collect()
            };
            known.entry(text.clone()).or_insert_with(select).clone()
        };
        let mut sides = Vec::new();
        for peer in routing.peers.values().filter(|peer| peer.workload_selector.is_none()) {
            let local = match (&peer.node_selector, &peer.node) {
                (Some(selector), _) => Some(matching(selector)),
                (None, Some(name)) => Some(self.index_of(name).into_iter().collect()),
                (None, None) => None,
            };
            let remote = match (&peer.peer_selector, peer.peer_ip.filter(|ip| Family::of(*ip) == self.family)) {
                (Some(selector), _) => matching(selector),
                (None, None) => continue,
                (None, Some(address)) => match by_address.get(&Some(address)) {
                    Some(node) => Rc::from([*node]),
                    None if routing.departed.contains(&address) => continue,
                    None => {
                        for node in local.as_deref().map_or_else(|| (0..nodes.len()).collect(), <[usize]>::to_vec) {
                            self.outside[node].entry(address).or_insert_with(|| peer.clone());
                        }
                        continue;
                    }
                },
            };
            sides.push(Sides { peer: peer.clone(), local, remote });
        }
        sides
    }

    fn classify(&mut self, routing: &Routing, sides: &[Sides]) {
        let mut memberships = vec![Vec::new(); self.nodes.len()];
        for (i, side) in sides.iter().enumerate() {
            side.local.iter().flat_map(|nodes| nodes.iter()).for_each(|node| memberships[*node].push(2 * i));
            side.remote.iter().for_each(|node| memberships[*node].push(2 * i + 1));
        }
        let global = routing.configs.get("default");
        let pools = Pools::of(routing, self.family);
        let mut known = HashMap::new();
        for (i, (node, membership)) in self.nodes.iter().zip(memberships).enumerate() {
            let own = routing.configs.get(&format!("node.{}", node.name));
            let traits = Traits {
                // In a mesh alone every pair talks directly, so an AS for each node need not make a class for each.
                as_number: node.as_number.filter(|_| !sides.is_empty()).unwrap_or_else(|| global_as(routing)),
                cluster_id: node.cluster_id,
                port: own.and_then(|config| config.listen_port).or(global.and_then(|config| config.listen_port)),
                peers_outside: !self.outside[i].is_empty(),
                needs_bird: pools.need_bird(node),
            };
            let class = *known.entry((membership, traits)).or_insert_with(|| {
                self.classes.push(Class { members: Vec::new(), traits, entries: BTreeMap::new() });
                self.classes.len() - 1
            });
            self.classes[class].members.push(i);
            self.class_of.push(class);
        }
    }

    /// The first entry for an address and port stays: global peers, then node peers, then reverse peerings.
    fn add_explicit(&mut self, routing: &Routing, sides: &[Sides]) {
        let mut budget = MAX_ENTRIES;
        let names_as = |peer: &BgpPeer, node: Traits| {
            node.as_number == if peer.as_number == 0 { global_as(routing) } else { peer.as_number }
        };
        let (global, scoped): (Vec<_>, Vec<_>) = sides.iter().partition(|side| side.local.is_none());
        for Sides { peer, local, remote } in global.into_iter().chain(scoped) {
            let (from, to) = (self.classes_of(local.as_deref()), self.classes_of(Some(remote)));
            self.connect(&from, &to, &mut budget, |near, far| match peer.peer_selector {
                Some(_) if routing.local_as_with_selectors => explicit(peer, in_local_as(peer, near), far),
                // confd reads localASNumber and numAllowedLocalASNumbers only beside a peerIP.
                Some(_) => explicit(peer, near, far),
                None => {
                    let port = peer.peer_port.or(far.port.filter(|_| names_as(peer, far)));
                    let named = Traits { port, as_number: peer.as_number, cluster_id: None, ..far };
                    Entry { allows_own_as: peer.allows_own_as, ..explicit(peer, in_local_as(peer, near), named) }
                }
            });
        }
        for Sides { peer, local, remote } in sides.iter().filter(|side| !side.peer.manual_reverse) {
            let mut owners = self.classes_of(Some(remote));
            owners.retain(|class| {
                let owner = self.traits(*class);
                let port_agrees = peer.peer_port.zip(owner.port).is_none_or(|(named, real)| named == real);
                peer.peer_selector.is_some() || (names_as(peer, owner) && port_agrees)
            });
            let to = self.classes_of(local.as_deref());
            self.connect(&owners, &to, &mut budget, |near, far| explicit(peer, near, far));
        }
    }

    fn classes_of(&self, nodes: Option<&[usize]>) -> Vec<usize> {
        let Some(nodes) = nodes else { return (0..self.classes.len()).collect() };
        let mut classes: Vec<_> = nodes.iter().map(|node| self.class_of[*node]).collect();
        classes.sort_unstable();
        classes.dedup();
        classes
    }

    fn connect(&mut self, from: &[usize], to: &[usize], budget: &mut usize, entry: impl Fn(Traits, Traits) -> Entry) {
        let Some(left) = budget.checked_sub(from.len() * to.len()) else {
            self.too_intricate = true;
            return;
        };
        *budget = left;
        for &near in from {
            for &far in to {
                if near == far && self.classes[near].members.len() == 1 {
                    continue;
                }
                let entry = entry(self.traits(near), self.traits(far));
                let entries = self.classes[near].entries.entry(far).or_default();
                if entry.via.is_none() || entries.iter().all(|earlier| earlier.port != entry.port) {
                    entries.push(entry);
                }
            }
        }
    }

    /// The sessions of a class that both ends have configured compatibly.
    pub fn links(&self, from: usize) -> Vec<Link> {
        let near = &self.classes[from];
        let link = |(&to, ours): (&usize, &Vec<Entry>)| {
            let far = &self.classes[to];
            let theirs = far.entries.get(&from)?;
            let dials =
                |entry: &Entry, end: &Class| entry.port.unwrap_or(BGP_PORT) == end.traits.port.unwrap_or(BGP_PORT);
            let mut pairs = ours.iter().flat_map(|ours| theirs.iter().map(move |theirs| (ours, theirs)));
            let (ours, theirs) = pairs.find(|(ours, theirs)| {
                let numbers_agree = ours.remote_as == theirs.local_as && theirs.remote_as == ours.local_as;
                numbers_agree && (dials(ours, far) || dials(theirs, near))
            })?;
            Some(Link {
                to,
                local_as: ours.local_as,
                remote_as: ours.remote_as,
                allows_loops: theirs.allows_own_as,
                to_is_client: ours.client,
                from_is_client: theirs.client,
            })
        };
        near.entries.iter().filter_map(link).collect()
    }

    /// Everyone that a node is configured to talk to, once each.
    pub fn neighbours(&self, node: usize) -> impl Iterator<Item = Neighbour<'_>> {
        let inside = self.classes[self.class_of[node]].entries.iter().flat_map(move |(class, entries)| {
            let via = entries.first().and_then(|entry| entry.via.as_deref());
            self.classes[*class].members.iter().filter(move |other| **other != node).filter_map(move |other| {
                let other = &*self.nodes[*other];
                Some(Neighbour { address: other.address(self.family)?, node: Some(other), via })
            })
        });
        let outside = self.outside[node].iter();
        inside.chain(outside.map(|(address, peer)| Neighbour { address: *address, node: None, via: Some(peer) }))
    }

    pub fn neighbour_count(&self, node: usize) -> usize {
        let own = self.class_of[node];
        let others = |class: &usize| self.classes[*class].members.len() - usize::from(*class == own);
        self.classes[own].entries.keys().map(others).sum::<usize>() + self.outside[node].len()
    }

    /// Pairs of routers of which at least one is configured for the other.
    pub fn session_count(&self) -> usize {
        let mut sessions: usize = self.outside.iter().map(BTreeMap::len).sum();
        for (from, near) in self.classes.iter().enumerate() {
            for &to in near.entries.keys() {
                let (n, far) = (near.members.len(), &self.classes[to]);
                if from == to {
                    sessions += n * (n - 1) / 2;
                } else if from < to || !far.entries.contains_key(&from) {
                    sessions += n * far.members.len();
                }
            }
        }
        sessions
    }
}

fn global_as(routing: &Routing) -> u32 {
    routing.configs.get("default").and_then(|config| config.as_number).unwrap_or(DEFAULT_AS)
}

fn in_local_as(peer: &BgpPeer, node: Traits) -> Traits {
    Traits { as_number: peer.local_as_number.filter(|number| *number != 0).unwrap_or(node.as_number), ..node }
}

fn explicit(peer: &Arc<BgpPeer>, near: Traits, far: Traits) -> Entry {
    let Traits { port, as_number: remote_as, cluster_id, .. } = far;
    let client = near.cluster_id.is_some() && remote_as == near.as_number && cluster_id != near.cluster_id;
    Entry { via: Some(peer.clone()), port, local_as: near.as_number, remote_as, allows_own_as: false, client }
}

/// The pools that pods take addresses from, each with whether its routes are BIRD's to carry.
struct Pools(Vec<(Option<Selector>, bool)>);

impl Pools {
    fn of(routing: &Routing, family: Family) -> Self {
        let by_bird = |pool: &IpPool| routing.programmer(pool) == Programmer::Bird;
        let usable = || routing.pools.values().filter(|pool| pool.for_workloads);
        let mut pools: Vec<_> = usable().filter(|pool| pool.family == family).collect();
        if pools.iter().any(|pool| !pool.disabled) {
            pools.retain(|pool| !pool.disabled);
        }
        if pools.is_empty() && usable().next().is_some() {
            return Self(vec![(None, false)]);
        }
        let selector = |pool: &IpPool| Selector::calico(pool.node_selector.as_deref()?).ok();
        Self(pools.into_iter().map(|pool| (selector(pool), by_bird(pool))).collect())
    }

    fn need_bird(&self, node: &Node) -> bool {
        if self.0.is_empty() {
            // With no pool to go by, Calico's default applies unless the node itself shows otherwise.
            return !node.only_vxlan_tunnel;
        }
        let mut own =
            self.0.iter().filter(|(selector, _)| selector.as_ref().is_none_or(|s| s.selects(node))).peekable();
        // A node that no pool selects may still run pods from any of them.
        if own.peek().is_some() { own.any(|(_, by_bird)| *by_bird) } else { self.0.iter().any(|(_, by_bird)| *by_bird) }
    }
}
