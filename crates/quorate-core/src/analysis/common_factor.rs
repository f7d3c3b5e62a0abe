//! What sets failing nodes apart from healthy ones: a zone, a pool, a version, a taint, a DaemonSet's revision, any label.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::text::{count, number};
use crate::model::{Node, World, ZONE_LABELS};
use crate::sources::suspect_pods::SuspectPod;

/// Parts of the names of the labels that providers give a pool.
const POOL_WORDS: [&str; 5] = ["pool", "nodegroup", "node-group", "instancegroup", "deckhouse.io/group"];

/// Of two that fit equally well, the earlier is the likelier cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Aspect<'a> {
    /// With the DaemonSet, as a subject.
    Revision(&'a str),
    Zone,
    Kernel,
    Runtime,
    Kubelet,
    System,
    Pool(&'a str),
    /// With its key. The value is its effect.
    Taint(&'a str),
    Label(&'a str),
}

type Trait<'a> = (Aspect<'a>, &'a str);
type Revisions<'a> = BTreeMap<&'a str, Vec<Trait<'a>>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Factor {
    /// `Zone/b`.
    pub subject: String,
    /// `all in zone b`.
    pub description: String,
    pub evidence: Vec<String>,
}

/// How well some traits tell the failing nodes from the healthy ones.
#[derive(Clone)]
struct Fit<'a> {
    /// One, or two that fit only together.
    traits: Vec<Trait<'a>>,
    /// How many failing nodes have them, and how many healthy ones.
    failing: usize,
    healthy: usize,
    /// The failing nodes that lack them.
    unexplained: usize,
    /// Others that fit just as well.
    ties: Vec<Trait<'a>>,
}

fn traits<'a>(node: &'a Node, revisions: &Revisions<'a>) -> impl Iterator<Item = Trait<'a>> {
    let own = [
        (Aspect::Zone, node.zone()),
        (Aspect::Kernel, node.health.kernel.as_deref()),
        (Aspect::Runtime, node.runtime.as_deref()),
        (Aspect::Kubelet, node.kubelet.as_deref()),
        (Aspect::System, node.health.system.as_deref()),
    ];
    let labels = node.labels.iter().filter(|(key, _)| !ZONE_LABELS.contains(key)).map(|(key, value)| {
        (if POOL_WORDS.iter().any(|word| key.contains(word)) { Aspect::Pool(key) } else { Aspect::Label(key) }, value)
    });
    let taints = node.taints.iter().map(|taint| (Aspect::Taint(&taint.key), taint.effect.as_str()));
    let revisions = revisions.get(node.name.as_str()).into_iter().flatten().copied();
    own.into_iter().filter_map(|(aspect, value)| Some((aspect, value?))).chain(labels).chain(taints).chain(revisions)
}

fn has(node: &Node, (aspect, value): Trait, revisions: &Revisions) -> bool {
    match aspect {
        Aspect::Revision(_) => revisions.get(node.name.as_str()).is_some_and(|all| all.contains(&(aspect, value))),
        Aspect::Zone => node.zone() == Some(value),
        Aspect::Kernel => node.health.kernel.as_deref() == Some(value),
        Aspect::Runtime => node.runtime.as_deref() == Some(value),
        Aspect::Kubelet => node.kubelet.as_deref() == Some(value),
        Aspect::System => node.health.system.as_deref() == Some(value),
        Aspect::Pool(key) | Aspect::Label(key) => node.labels.get(key) == Some(value),
        Aspect::Taint(key) => node.taints.iter().any(|taint| taint.key == key && taint.effect == value),
    }
}

/// Only of DaemonSets whose pods were seen in more than one revision.
fn revisions(world: &World) -> Revisions<'_> {
    let pods = || world.all::<SuspectPod>().filter(|pod| pod.owner.starts_with("DaemonSet/"));
    let seen: BTreeSet<_> = pods().map(|pod| (&pod.owner, &pod.revision)).collect();
    let mut all = Revisions::new();
    for pod in pods().filter(|pod| seen.iter().filter(|(owner, _)| **owner == pod.owner).count() > 1) {
        if let Some((node, revision)) = pod.node.as_deref().zip(pod.revision.as_deref()) {
            all.entry(node).or_default().push((Aspect::Revision(&pod.owner), revision));
        }
    }
    all
}

/// Among all the nodes.
pub fn of_nodes(world: &World, failing: &[&Node]) -> Option<Factor> {
    let names: BTreeSet<_> = failing.iter().map(|node| &node.name).collect();
    let healthy = world.nodes.iter().filter(|node| !names.contains(&node.name) && node.health.unready.is_none());
    between(world, failing, &healthy.map(|node| &**node).collect::<Vec<_>>())
}

/// Three in four failing nodes must have it. Of the nodes that have it, half must fail, and twice the share of the others.
pub fn between<'a>(world: &'a World, failing: &[&'a Node], healthy: &[&Node]) -> Option<Factor> {
    (failing.len() >= 2 && !healthy.is_empty()).then_some(())?;
    let revisions = revisions(world);
    let mut shared: BTreeMap<Trait, usize> = BTreeMap::new();
    failing.iter().flat_map(|node| traits(node, &revisions)).for_each(|it| *shared.entry(it).or_default() += 1);
    let measure = |traits: Vec<Trait<'a>>| {
        let with =
            |nodes: &[&Node]| nodes.iter().filter(|node| traits.iter().all(|it| has(node, *it, &revisions))).count();
        let (failing, healthy, unexplained) = (with(failing), with(healthy), failing.len() - with(failing));
        Fit { traits, failing, healthy, unexplained, ties: Vec::new() }
    };
    let common = shared.into_iter().filter(|(_, count)| *count >= 2 && count * 4 >= failing.len() * 3);
    let singles: Vec<_> = common.map(|(it, _)| measure(vec![it])).filter(|it| it.healthy < healthy.len()).collect();
    let mistakes = |fit: &Fit| fit.healthy + fit.unexplained;
    let mut best = singles.iter().min_by_key(|it| mistakes(it))?.clone();
    best.ties = singles
        .iter()
        .filter(|it| mistakes(it) == mistakes(&best) && it.traits != best.traits)
        .map(|it| it.traits[0])
        .collect();
    // Among few nodes, some pair always fits.
    if failing.len() >= 5 {
        let pairs = singles.iter().map(|other| measure(vec![best.traits[0], other.traits[0]]));
        best = pairs.min_by_key(mistakes).filter(|pair| mistakes(pair) * 4 < mistakes(&best)).unwrap_or(best);
    }
    let share = |failing: usize, healthy: usize| failing as f64 / (failing + healthy).max(1) as f64;
    let (with, without) = (share(best.failing, best.healthy), share(best.unexplained, healthy.len() - best.healthy));
    let is_telling = if best.failing == 2 { best.healthy == 0 } else { with >= 0.5 && with >= 2.0 * without };
    is_telling.then(|| Factor { subject: best.subject(), description: best.describe(), evidence: best.evidence() })
}

fn describe((aspect, value): &Trait) -> String {
    match aspect {
        Aspect::Revision(owner) => format!("with revision {value} of {}", owner.replacen('/', " ", 1)),
        Aspect::Zone => format!("in zone {value}"),
        Aspect::Kernel => format!("with kernel {value}"),
        Aspect::Runtime => format!("with runtime {value}"),
        Aspect::Kubelet => format!("with kubelet {value}"),
        Aspect::System => format!("with {value}"),
        Aspect::Pool(_) => format!("in pool {value}"),
        Aspect::Taint(key) => format!("with the taint {key}:{value}"),
        Aspect::Label(key) => format!("with the label {key}={value}"),
    }
}

impl Fit<'_> {
    fn subject(&self) -> String {
        match self.traits[0] {
            (Aspect::Revision(owner), _) => owner.into(),
            (Aspect::Zone, zone) => format!("Zone/{zone}"),
            (Aspect::Kernel, version) => format!("Kernel/{version}"),
            (Aspect::Runtime, version) => format!("Runtime/{}", version.replace("://", "-")),
            (Aspect::Kubelet, version) => format!("Kubelet/{version}"),
            (Aspect::System, name) => format!("OS/{name}"),
            (Aspect::Pool(_), pool) => format!("NodePool/{pool}"),
            (Aspect::Taint(key), _) => format!("Taint/{key}"),
            (Aspect::Label(key), value) => format!("Label/{key}={value}"),
        }
    }

    fn describe(&self) -> String {
        let share = if self.unexplained == 0 { "all".into() } else { format!("{} of them", number(self.failing)) };
        format!("{share} {}", self.traits.iter().map(describe).collect::<Vec<_>>().join(" and "))
    }

    fn evidence(&self) -> Vec<String> {
        let traits = self.traits.iter().map(describe).collect::<Vec<_>>().join(" and ");
        let others = if self.unexplained == 0 {
            "No other node is".into()
        } else {
            format!("{} others are", number(self.unexplained))
        };
        let all = count(self.failing + self.healthy, "node");
        let ties = self.ties.iter().take(3).map(|tie| format!("They are also the nodes {}.", describe(tie)));
        [format!("{} of the {all} {traits} are affected. {others}.", number(self.failing))]
            .into_iter()
            .chain(ties)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{labelled, node};

    /// Of 60 nodes in three zones and five racks, every second with a new kernel.
    fn factor(fails: impl Fn(usize) -> bool) -> Option<String> {
        let make = |n: usize| {
            let mut it = labelled(
                labelled(node(&format!("n{n}"), n), ZONE_LABELS[0], ["a", "b", "c"][n % 3]),
                "rack",
                &(n % 5).to_string(),
            );
            it.health.kernel = Some(["old", "new"][n % 2].into());
            labelled(it, "kubernetes.io/os", "linux")
        };
        let (world, nodes): (_, Vec<_>) = (World::default(), (0..60).map(make).collect());
        let chosen = |wanted: bool| {
            nodes.iter().enumerate().filter(|(n, _)| fails(*n) == wanted).map(|(_, it)| it).collect::<Vec<_>>()
        };
        between(&world, &chosen(true), &chosen(false)).map(|factor| factor.description)
    }

    #[test]
    fn any_trait_or_pair_is_found_despite_a_few_exceptions() {
        assert_eq!(factor(|n| n % 3 == 1).unwrap(), "all in zone b");
        assert_eq!(factor(|n| (n % 5 == 4 && n > 4) || n == 0).unwrap(), "11 of them with the label rack=4");
        assert_eq!(factor(|n| n % 6 == 5).unwrap(), "all in zone c and with kernel new");
    }

    #[test]
    fn chance_and_what_all_nodes_share_explain_nothing() {
        assert_eq!([factor(|n| n < 20), factor(|n| n == 0 || n == 30), factor(|_| true)], [None, None, None]);
        let mut random = fastrand::Rng::with_seed(7);
        let mut by_chance = || {
            let failing: Vec<_> = (0..random.usize(2..30)).map(|_| random.usize(..60)).collect();
            factor(|n| failing.contains(&n))
        };
        assert!((0..300).filter_map(|_| by_chance()).count() <= 15);
    }
}
