//! Who learns whose routes, under BGP's reflection and loop rules.
//!
//! Calico turns on add-paths, so every valid path is passed on and reach is the existence of one.

use std::collections::VecDeque;

use super::peering::{Link, Topology};

/// In looks at a link. Building a path counts as several.
const MAX_STEPS: usize = 300_000_000;
const COST_OF_A_PATH: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub struct Reach {
    /// Ordered pairs of nodes.
    pub pairs: usize,
    /// Pairs (a, b) where a certainly does not learn b's routes.
    pub missing: usize,
    /// Those of them where only BIRD could have carried the route.
    pub needed_missing: usize,
    /// Pairs that depend on something we cannot see, such as a router outside the cluster.
    pub unknowable: usize,
    pub classes: Vec<ClassReach>,
}

/// Counts of other nodes, as one member of a class sees them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ClassReach {
    pub learns: usize,
    pub lacks: usize,
}

/// How a route came to a node, which decides where it may go next. Earlier variants may go further.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Arrival {
    OwnOrExternal,
    FromClient,
    FromPeer,
}

impl Arrival {
    fn by(link: Link) -> Self {
        match (link.is_external(), link.from_is_client) {
            (true, _) => Self::OwnOrExternal,
            (false, true) => Self::FromClient,
            (false, false) => Self::FromPeer,
        }
    }
}

#[derive(Clone)]
struct Path {
    arrival: Arrival,
    cluster_list: Vec<u32>,
    as_path: Vec<u32>,
}

const FRESH: Path = Path { arrival: Arrival::OwnOrExternal, cluster_list: Vec::new(), as_path: Vec::new() };

impl Path {
    fn goes_as_far_as(&self, other: &Self) -> bool {
        let within = |ours: &[u32], theirs: &[u32]| ours.iter().all(|id| theirs.contains(id));
        self.arrival <= other.arrival
            && within(&self.cluster_list, &other.cluster_list)
            && within(&self.as_path, &other.as_path)
    }

    fn across(&self, topology: &Topology, from: usize, link: Link) -> Option<Self> {
        let (near, far) = (topology.classes[from].traits, topology.classes[link.to].traits);
        if !link.allows_loops && self.as_path.contains(&link.remote_as) {
            return None;
        } else if link.is_external() {
            return Some(Self { as_path: [&self.as_path[..], &[link.local_as]].concat(), ..FRESH });
        }
        let looped = |list: &[u32], id: Option<u32>| id.is_some_and(|id| list.contains(&id));
        if (self.arrival == Arrival::FromPeer && !link.to_is_client)
            || (link.to_is_client && looped(&self.cluster_list, near.cluster_id))
        {
            return None;
        }
        let mut next = self.clone();
        if self.arrival != Arrival::OwnOrExternal {
            next.cluster_list.extend(near.cluster_id);
        }
        next.arrival = Arrival::by(link);
        (!(link.from_is_client && looped(&next.cluster_list, far.cluster_id))).then_some(next)
    }
}

struct Search<'a> {
    topology: &'a Topology,
    links: Vec<Vec<Link>>,
    steps: usize,
}

/// Which paths a search keeps.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    /// For each class, only the first that may go furthest. That can miss routes, but invents none.
    First,
    /// The same, forgetting where each has been. That can invent routes, but misses none.
    FirstIgnoringLoops,
    Every,
}

impl Search<'_> {
    /// The classes whose members get a route that starts at one node of `origin`, or else comes from outside.
    fn spread(&mut self, origin: Option<usize>) -> Option<Vec<usize>> {
        // The two quick bounds nearly always meet, and following every path is costly among many reflectors.
        let surely = self.spread_keeping(Keep::First, origin)?;
        if surely.len() == self.topology.classes.len()
            || surely.len() == self.spread_keeping(Keep::FirstIgnoringLoops, origin)?.len()
        {
            return Some(surely);
        }
        self.spread_keeping(Keep::Every, origin)
    }

    fn spread_keeping(&mut self, keep: Keep, origin: Option<usize>) -> Option<Vec<usize>> {
        let classes = &self.topology.classes;
        // The origin stands apart from its class: a class here means its other members.
        let size = |class: usize| classes[class].members.len() - usize::from(origin == Some(class));
        let reachable = classes.len() - usize::from(origin.is_some_and(|class| size(class) == 0));
        let mut best: Vec<Vec<Path>> = vec![Vec::new(); classes.len()];
        let mut reached: Vec<_> =
            (0..classes.len()).filter(|class| origin.is_none() && classes[*class].traits.peers_outside).collect();
        reached.iter().for_each(|class| best[*class].push(FRESH));
        let starts = origin.map(|class| (class, FRESH, true)).into_iter();
        let mut queue: VecDeque<_> = starts.chain(reached.iter().map(|class| (*class, FRESH, false))).collect();
        while let Some((from, path, is_origin)) = queue.pop_front().filter(|_| reached.len() < reachable) {
            self.steps += self.links[from].len();
            for &link in &self.links[from] {
                let known = &mut best[link.to];
                let no_better =
                    keep != Keep::Every && known.last().is_some_and(|last| last.arrival <= Arrival::by(link));
                if no_better || size(link.to) <= usize::from(link.to == from && !is_origin) {
                    continue;
                }
                let Some(next) = path.across(self.topology, from, link) else { continue };
                let next =
                    if keep == Keep::FirstIgnoringLoops { Path { arrival: next.arrival, ..FRESH } } else { next };
                self.steps += COST_OF_A_PATH + known.len();
                if !known.iter().any(|path| path.goes_as_far_as(&next)) {
                    reached.extend(known.is_empty().then_some(link.to));
                    known.push(next.clone());
                    queue.push_back((link.to, next, false));
                }
            }
            if self.steps > MAX_STEPS {
                return None;
            }
        }
        Some(reached)
    }
}

/// Origins that a class hears from, split by what matters about them.
#[derive(Clone, Copy, Default)]
struct Tally {
    all: usize,
    needed: usize,
    leave: usize,
    needed_and_leave: usize,
}

impl Tally {
    fn of(nodes: usize, needed: bool, leave: bool) -> Self {
        let some = |yes: bool| if yes { nodes } else { 0 };
        Self { all: nodes, needed: some(needed), leave: some(leave), needed_and_leave: some(needed && leave) }
    }

    fn add(&mut self, other: Self) {
        self.all += other.all;
        self.needed += other.needed;
        self.leave += other.leave;
        self.needed_and_leave += other.needed_and_leave;
    }
}

impl Reach {
    pub fn of(topology: &Topology) -> Option<Self> {
        if topology.too_intricate {
            return None;
        }
        let classes = &topology.classes;
        let mut search = Search { topology, links: (0..classes.len()).map(|c| topology.links(c)).collect(), steps: 0 };
        let mut hears_outside = vec![false; classes.len()];
        search.spread(None)?.into_iter().for_each(|class| hears_outside[class] = true);

        let mut everyone = Tally::default();
        let mut heard = vec![Tally::default(); classes.len()];
        for (origin, class) in classes.iter().enumerate() {
            let reached = search.spread(Some(origin))?;
            let leaves = class.traits.peers_outside || reached.iter().any(|c| classes[*c].traits.peers_outside);
            let tally = |nodes| Tally::of(nodes, class.traits.needs_bird, leaves);
            everyone.add(tally(class.members.len()));
            heard[origin].add(tally(1));
            for listener in reached {
                heard[listener].add(tally(class.members.len() - usize::from(listener == origin)));
            }
        }

        let nodes = topology.nodes.len();
        let mut reach = Self { pairs: nodes * nodes.saturating_sub(1), ..Self::default() };
        for ((class, heard), hears_outside) in classes.iter().zip(heard).zip(hears_outside) {
            let (unheard, needed) = (everyone.all - heard.all, everyone.needed - heard.needed);
            let (unknowable, needed_unknowable) = if hears_outside {
                (everyone.leave - heard.leave, everyone.needed_and_leave - heard.needed_and_leave)
            } else {
                (0, 0)
            };
            let members = class.members.len();
            reach.missing += members * (unheard - unknowable);
            reach.needed_missing += members * (needed - needed_unknowable);
            reach.unknowable += members * unknowable;
            reach.classes.push(ClassReach { learns: heard.all - 1, lacks: unheard - unknowable });
        }
        Some(reach)
    }
}
