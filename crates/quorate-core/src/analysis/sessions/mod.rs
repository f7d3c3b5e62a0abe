//! Sessions observed, laid beside sessions expected.

mod rows;
mod samples;

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use rows::Configured;
pub use rows::Rows;

use super::network::Network;
use crate::model::{BirdSample, Failure, Family, Problem, Session, Time, World};

pub const NODE_STATUS: &str = "CalicoNodeStatus";

/// One sample of one daemon.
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

/// An expected session that the latest sample of either end found not working.
#[derive(Clone, Debug)]
pub struct DownSession {
    pub node: String,
    pub row: SessionRow,
}

#[derive(Clone, Debug, Default)]
pub struct Sessions {
    pub rows: Rows,
    pub nodes_seen: usize,
    /// Sessions that current samples show established, each pair once.
    pub established: usize,
    pub down: Vec<DownSession>,
    /// The rows of the nodes that were looked at, before anything was counted.
    samples: BTreeMap<String, NodeRow>,
    tallies: BTreeMap<String, Arc<Tally>>,
}

/// What a node's samples come to. It holds for as long as they say the same.
#[derive(Debug)]
struct Tally {
    samples: [Option<Arc<BirdSample>>; 2],
    /// In order, so IPv4 first.
    up: Vec<IpAddr>,
    down: Vec<SessionRow>,
}

impl Tally {
    fn of(row: &NodeRow, network: &Network, earlier: Option<&Arc<Self>>) -> Arc<Self> {
        let samples = Family::BOTH.map(|family| row.sighting(family).map(|it| it.sample.clone()));
        earlier.filter(|earlier| earlier.samples == samples).cloned().unwrap_or_else(|| {
            let all = row.unsorted_sessions(network);
            let mut up: Vec<_> = all.iter().filter(|it| it.is_up()).map(|it| it.peer).collect();
            let mut down: Vec<_> = all.iter().filter(|it| it.is_down()).map(BorrowedRow::owned).collect();
            up.sort_unstable();
            down.sort_by_key(|it| it.peer);
            Arc::new(Self { samples, up, down })
        })
    }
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

    /// The best sample of a family: a current one, and then the newest.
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
        let mut rows = Vec::with_capacity(self.latest().map_or(self.expected, |it| it.sample.sessions.len()));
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
    /// `earlier` must be of a network that peers alike. It serves again if no daemon has been looked at since.
    pub fn of(world: &World, network: &Network, now: Time, earlier: Option<&Arc<Self>>) -> Arc<Self> {
        let samples = samples::by_node(world, network, now);
        if let Some(earlier) = earlier.filter(|earlier| earlier.samples == samples) {
            return earlier.clone();
        }
        let (mut sessions, mut observed) = (Self::default(), Vec::from_iter(samples.values().cloned()));
        let addresses = |row: &NodeRow| {
            let planes = network.planes.iter().map(|plane| &plane.topology);
            planes.filter_map(|it| it.nodes[it.index_of(&row.name)?].address(it.family)).collect::<Vec<_>>()
        };
        let by_address: BTreeMap<_, _> =
            samples.values().flat_map(|row| addresses(row).into_iter().map(move |it| (it, row))).collect();
        for row in observed.iter_mut().filter(|row| !row.sightings.is_empty()) {
            let tally = Tally::of(row, network, earlier.and_then(|earlier| earlier.tallies.get(&row.name)));
            let looked = |row: &NodeRow, peer| row.sighting(Family::of(peer)).filter(|it| it.current).map(|it| it.at);
            // The end that was looked at last speaks for the pair.
            let speaks = |peer| {
                let is_later = |far: &&NodeRow| (looked(far, peer), &far.name) > (looked(row, peer), &row.name);
                looked(row, peer).is_some() && !by_address.get(&peer).is_some_and(is_later)
            };
            let both_seen = || by_address.iter().filter(|(peer, _)| tally.up.binary_search(peer).is_ok());
            // An older sample may still show a session to a BIRD that has died since.
            let ended = both_seen().filter(|(_, far)| far.bird_is_dead()).count();
            let families = <[_; 2]>::from(tally.up.split_at(tally.up.partition_point(IpAddr::is_ipv4)));
            let current =
                families.iter().filter(|peers| peers.first().is_some_and(|peer| looked(row, *peer).is_some()));
            let is_counted_here =
                |peer, far: &NodeRow| looked(row, peer).is_none() || (speaks(peer) && !far.bird_is_dead());
            sessions.established += current.map(|peers| peers.len()).sum::<usize>();
            sessions.established -= both_seen().filter(|(peer, far)| !is_counted_here(**peer, far)).count();
            sessions.down.extend(tally.down.iter().filter(|down| speaks(down.peer)).map(|down| DownSession {
                node: row.name.clone(),
                row: SessionRow { seen: looked(row, down.peer), ..down.clone() },
            }));
            (row.up, row.down) = (tally.up.len() - ended, tally.down.len() + ended);
            sessions.tallies.insert(row.name.clone(), tally);
        }
        sessions.nodes_seen = observed.iter().filter(|row| row.is_seen()).count();
        let configured = earlier.map_or_else(|| Arc::new(Configured::of(network)), |it| it.rows.configured.clone());
        let rows = Rows::new(configured, observed);
        Arc::new(Self { rows, samples, ..sessions })
    }

    /// Whether routers outside the cluster are seen to bring routes in. `None` if their route counts were not read.
    pub fn outside_helps(&self, network: &Network) -> Option<bool> {
        let seen = self.rows.observed().filter(|row| row.is_seen()).flat_map(|row| row.unsorted_sessions(network));
        let outside =
            seen.filter(|session| session.peer_node.is_none() && session.via.is_some() && session.seen.is_some());
        let helps = |row: BorrowedRow| match row.session.filter(|_| row.is_up()) {
            Some(session) if session.is_brief => None,
            session => Some(session.is_some_and(|session| session.imported != Some(0))),
        };
        let answers: Vec<_> = outside.map(helps).collect();
        [Some(true), None, Some(false)].into_iter().find(|answer| answers.contains(answer))?
    }

    pub fn row(&self, name: &str) -> Option<&NodeRow> {
        self.rows.get(name)
    }
}
