//! Sessions observed, laid beside sessions expected.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use super::network::Network;
use crate::model::{BirdId, BirdSample, Failure, Family, Problem, Session, Time, World, seconds_between};

/// Older samples are shown with their age, but no longer counted.
const CURRENT_SECONDS: f64 = 60.0;

/// One look at one daemon.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub source: &'static str,
    pub at: Time,
    pub current: bool,
    pub sample: Arc<BirdSample>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRow {
    pub name: String,
    pub reflector: bool,
    pub expected: usize,
    /// Other nodes whose routes it learns, and certainly lacks, in the worse family.
    pub reach: Option<(usize, usize)>,
    pub sightings: Vec<Sighting>,
    pub failure: Option<Failure>,
    /// Neighbours with an established session, expected or not.
    pub up: usize,
    /// Expected neighbours seen without one.
    pub down: usize,
}

#[derive(Clone, Debug)]
pub struct SessionRow<Text = String, Seen = Session> {
    pub peer: IpAddr,
    pub peer_node: Option<Text>,
    /// `mesh` or a BGPPeer's name; `None` if the configuration does not expect it.
    pub via: Option<Text>,
    /// When the daemon of this family was looked at.
    pub seen: Option<Time>,
    pub session: Option<Seen>,
}

/// A reflector has thousands, so they are copied only where they are kept or shown.
pub type BorrowedRow<'a> = SessionRow<&'a str, &'a Session>;

/// An expected session that the latest look at either end found not working.
#[derive(Clone, Debug)]
pub struct DownSession {
    pub node: String,
    pub row: SessionRow,
}

#[derive(Clone, Debug, Default)]
pub struct Sessions {
    /// Nodes in trouble first, then reflectors.
    pub rows: Vec<NodeRow>,
    pub nodes_seen: usize,
    /// Sessions that current samples show established, each pair once.
    pub established: usize,
    pub down: Vec<DownSession>,
    /// The rows of the nodes that were looked at, before anything was counted.
    looks: BTreeMap<String, NodeRow>,
}

impl BorrowedRow<'_> {
    pub fn owned(&self) -> SessionRow {
        let Self { peer, peer_node, via, seen, session } = *self;
        SessionRow {
            peer,
            peer_node: peer_node.map(Into::into),
            via: via.map(Into::into),
            seen,
            session: session.cloned(),
        }
    }
}

impl<Text, Seen: Borrow<Session>> SessionRow<Text, Seen> {
    pub fn is_up(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.borrow().is_established())
    }

    pub fn is_down(&self) -> bool {
        self.via.is_some() && self.seen.is_some() && !self.is_up()
    }

    pub fn state(&self) -> &str {
        match (&self.session, self.seen) {
            (Some(session), _) => &session.borrow().state,
            (None, Some(_)) => "absent",
            (None, None) => "not seen",
        }
    }
}

impl NodeRow {
    /// A current sighting wins over a later stale one.
    pub fn latest(&self) -> Option<&Sighting> {
        self.sightings.iter().max_by_key(|sighting| (sighting.current, sighting.at))
    }

    pub fn is_seen(&self) -> bool {
        self.sightings.iter().any(|sighting| sighting.current)
    }

    pub fn bird_is_dead(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.problem == Problem::Refused)
    }

    pub fn lacks_routes(&self) -> bool {
        self.reach.is_some_and(|(_, lacks)| lacks > 0)
    }

    /// The best look at a family: a current one, and then the newest.
    fn sighting(&self, family: Family) -> Option<&Sighting> {
        let covering = self.sightings.iter().filter(|sighting| sighting.sample.families.contains(&family));
        covering.max_by_key(|sighting| (sighting.current, sighting.at))
    }

    /// One row for each neighbour, however many protocols BIRD holds for it.
    pub fn sessions(&self, network: &Network) -> Vec<SessionRow> {
        self.borrowed_sessions(network).iter().map(BorrowedRow::owned).collect()
    }

    pub fn borrowed_sessions<'a>(&'a self, network: &'a Network) -> Vec<BorrowedRow<'a>> {
        let mut rows = self.unsorted_sessions(network);
        rows.sort_by_cached_key(|row| (!row.is_down(), row.peer));
        rows
    }

    fn unsorted_sessions<'a>(&'a self, network: &'a Network) -> Vec<BorrowedRow<'a>> {
        let mut rows = Vec::with_capacity(self.expected);
        for family in Family::BOTH {
            let sighting = self.sighting(family);
            let (seen, all) = (sighting.map(|it| it.at), sighting.map_or(&[][..], |it| &it.sample.sessions));
            let mut observed: HashMap<IpAddr, &Session> = HashMap::with_capacity(all.len());
            for session in all.iter().filter(|session| Family::of(session.peer) == family) {
                let best = observed.entry(session.peer).or_insert(session);
                if session.is_established() {
                    *best = session;
                }
            }
            let topology = network.plane(family).map(|plane| &plane.topology);
            let neighbours = topology.and_then(|topology| Some(topology.neighbours(topology.index_of(&self.name)?)));
            rows.extend(neighbours.into_iter().flatten().map(|neighbour| SessionRow {
                peer: neighbour.address,
                peer_node: neighbour.node.map(|node| node.name.as_str()),
                via: Some(neighbour.via.map_or("mesh", |peer| &peer.name)),
                seen,
                session: observed.remove(&neighbour.address),
            }));
            let nodes = topology.filter(|_| !observed.is_empty()).into_iter().flat_map(|topology| &topology.nodes);
            let names = nodes.filter_map(|node| Some((node.address(family)?, node.name.as_str())));
            let names: HashMap<_, _> = names.filter(|(address, _)| observed.contains_key(address)).collect();
            rows.extend(observed.into_iter().map(|(peer, session)| SessionRow {
                peer,
                peer_node: names.get(&peer).copied(),
                via: None,
                seen,
                session: Some(session),
            }));
        }
        rows
    }
}

impl Sessions {
    /// `earlier` must be of the same network. It serves again if no daemon has been looked at since.
    pub fn of(world: &World, network: &Network, now: Time, earlier: Option<&Arc<Self>>) -> Arc<Self> {
        let looks = looks(world, network, now);
        if let Some(earlier) = earlier.filter(|earlier| earlier.looks == looks) {
            return earlier.clone();
        }
        let (mut sessions, mut rows) = (Self::default(), looks.clone());
        let by_name: HashMap<_, _> = looks.iter().map(|(name, row)| (name.as_str(), row)).collect();
        for row in rows.values_mut().filter(|row| !row.sightings.is_empty()) {
            let (mut up, mut down, first_down) = (0, 0, sessions.down.len());
            for session in row.unsorted_sessions(network) {
                let looked = |row: &NodeRow| row.sighting(Family::of(session.peer)).filter(|s| s.current).map(|s| s.at);
                let far = session.peer_node.and_then(|name| by_name.get(name).copied());
                // An older sample may still show a session to a BIRD that has died since.
                let ended = session.is_up() && far.is_some_and(NodeRow::bird_is_dead);
                up += usize::from(session.is_up() && !ended);
                down += usize::from(session.is_down() || ended);
                // The end that was looked at last speaks for the pair.
                if looked(row).is_none() || far.is_some_and(|far| (looked(far), &far.name) > (looked(row), &row.name)) {
                    continue;
                }
                if session.is_down() {
                    sessions.down.push(DownSession { node: row.name.clone(), row: session.owned() });
                } else if session.is_up() && !ended {
                    sessions.established += 1;
                }
            }
            sessions.down[first_down..].sort_by_key(|down| down.row.peer);
            (row.up, row.down) = (up, down);
        }
        sessions.nodes_seen = rows.values().filter(|row| row.is_seen()).count();
        sessions.rows = with_configuration(rows, network);
        sessions
            .rows
            .sort_by_cached_key(|row| (!row.bird_is_dead(), row.down == 0, !row.lacks_routes(), !row.reflector));
        Arc::new(Self { looks, ..sessions })
    }

    /// Whether routers outside the cluster are seen to bring routes in. `None` if no such session was looked at.
    pub fn outside_helps(&self, network: &Network) -> Option<bool> {
        let seen = self.rows.iter().filter(|row| row.is_seen()).flat_map(|row| row.unsorted_sessions(network));
        let outside =
            seen.filter(|session| session.peer_node.is_none() && session.via.is_some() && session.seen.is_some());
        outside
            .map(|row| row.is_up() && row.session.is_some_and(|session| session.imported != Some(0)))
            .reduce(|a, b| a || b)
    }

    pub fn row(&self, name: &str) -> Option<&NodeRow> {
        self.rows.iter().find(|row| row.name == name)
    }
}

fn row_for<'a>(rows: &'a mut BTreeMap<String, NodeRow>, name: &str) -> &'a mut NodeRow {
    rows.entry(name.to_owned()).or_insert_with(|| NodeRow { name: name.to_owned(), ..NodeRow::default() })
}

/// By name.
fn with_configuration(observed: BTreeMap<String, NodeRow>, network: &Network) -> Vec<NodeRow> {
    let mut rows: Vec<_> = observed.into_values().collect();
    for plane in &network.planes {
        // Both are in the order of their names.
        let mut earlier = std::mem::take(&mut rows).into_iter().peekable();
        rows.reserve(plane.topology.nodes.len());
        for (i, node) in plane.topology.nodes.iter().enumerate() {
            rows.extend(std::iter::from_fn(|| earlier.next_if(|row| row.name < node.name)));
            let known = earlier.next_if(|row| row.name == node.name);
            let mut row = known.unwrap_or_else(|| NodeRow { name: node.name.clone(), ..NodeRow::default() });
            row.reflector = node.cluster_id.is_some();
            row.expected += plane.topology.neighbour_count(i);
            let reach = plane.reach.as_ref().map(|reach| reach.classes[plane.topology.class_of[i]]);
            if let Some(reach) = reach.filter(|reach| row.reach.is_none_or(|(_, lacks)| reach.lacks > lacks)) {
                row.reach = Some((reach.learns, reach.lacks));
            }
            rows.push(row);
        }
        rows.extend(earlier);
    }
    rows
}

fn looks(world: &World, network: &Network, now: Time) -> BTreeMap<String, NodeRow> {
    let mut rows = BTreeMap::new();
    let api_current = world.api.freshness(now).is_current();
    for (id, reading) in &world.birds {
        let (name, source, reachable) = match id {
            BirdId::Pod { node, .. } if world.nodes.value.is_some() && world.nodes.get(node).is_none() => continue,
            BirdId::Pod { node, .. } => (node, "exec", api_current),
            BirdId::Host { .. } if world.hosts_are_foreign() => continue,
            BirdId::Host { host, .. } => {
                let router = reading.value.as_ref().and_then(|sample| sample.router_id);
                let by_router = || world.nodes.iter().find(|node| router.is_some() && node.ipv4 == router);
                let is_reached = world.reached_hosts().any(|(name, _)| name == host);
                (world.node_of_host(host).or_else(by_router).map_or(host, |node| &node.name), "ssh", is_reached)
            }
            BirdId::Socket(path) => {
                let router = reading.value.as_ref().and_then(|sample| sample.router_id);
                let node = world.nodes.iter().find(|node| router.is_some() && node.ipv4 == router);
                (node.map_or(path, |node| &node.name), "socket", true)
            }
        };
        let Some(at) = reading.at else { continue };
        let recent = seconds_between(at, now) < CURRENT_SECONDS;
        let row = row_for(&mut rows, name);
        if recent && !row.bird_is_dead() && reading.failure.is_some() {
            row.failure.clone_from(&reading.failure);
        }
        if let Some(sample) = reading.value.clone() {
            row.sightings.push(Sighting {
                source,
                at,
                current: recent && reachable && reading.failure.is_none(),
                sample,
            });
        }
    }
    for status in world.node_statuses.iter().filter(|status| !status.families.is_empty()) {
        let takes_part = network.planes.iter().any(|plane| plane.topology.index_of(&status.node).is_some());
        let Some(at) = status.updated.filter(|_| takes_part || rows.contains_key(&status.node)) else { continue };
        let row = row_for(&mut rows, &status.node);
        if !row.is_seen() && !row.bird_is_dead() {
            let sample =
                BirdSample { router_id: None, families: status.families.clone(), sessions: status.sessions.clone() };
            let current = status.refreshing && world.freshness(&world.node_statuses, now).is_current();
            row.sightings.push(Sighting { source: "CalicoNodeStatus", at, current, sample: Arc::new(sample) });
        }
    }
    rows
}
