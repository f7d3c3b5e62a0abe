//! What a step means for BGP sessions and pod routes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::dependents::told;
use super::shift::Shift;
use super::{Scene, patches};
use crate::analysis::Analysis;
use crate::analysis::findings::routes::cut_off_nodes;
use crate::analysis::install::{Install, Programmer};
use crate::analysis::planes::{Plane, needed_routes_missing, node_pairs};
use crate::analysis::routing::Routing;
use crate::model::text::{count, names, number};
use crate::model::{BgpConfig, Finding, NodeEdit, Severity};

struct Outcome {
    before: Vec<Plane>,
    after: Vec<Plane>,
    doubt: Option<Doubt>,
}

/// What might carry the routes after all, but is not taken on trust.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    /// The files do not say whether it is on.
    DefaultMesh,
    OutsideRouters,
}

impl Outcome {
    /// An assumption never clears a risk, so each is also tried the other way.
    fn worst(scene: &Scene, routing: &Routing) -> Self {
        let plain = Self::of(scene, routing, None);
        let doubts = [
            plain
                .after
                .iter()
                .flat_map(|plane| &plane.reach)
                .any(|reach| reach.unknowable > 0)
                .then_some(Doubt::OutsideRouters),
            (scene.world.is_from_files() && !routing.configs.contains_key("default")).then_some(Doubt::DefaultMesh),
        ];
        let mut doubted = doubts
            .into_iter()
            .flatten()
            .filter(|_| !plain.loses_routes())
            .map(|doubt| Self::of(scene, routing, Some(doubt)));
        doubted.find(Self::loses_routes).unwrap_or(plain)
    }

    fn of(scene: &Scene, routing: &Routing, doubt: Option<Doubt>) -> Self {
        let mut before = routing.with_nodes(scene.before.values().cloned());
        if doubt.is_some() {
            before = before.without_outside_help();
        }
        if doubt == Some(Doubt::DefaultMesh) {
            let config = BgpConfig { name: "default".into(), mesh: Some(false), ..BgpConfig::default() };
            Arc::make_mut(&mut before.configs).insert(config.name.clone(), Arc::new(config));
        }
        Self { after: before.with_nodes(scene.after.values().cloned()).planes(), before: before.planes(), doubt }
    }

    /// Counted by node, so that mending some routes cannot hide the loss of others.
    fn loses_routes(&self) -> bool {
        needed_routes_missing(&self.after) > 0
            && self.after.iter().any(|plane| {
                let earlier = self.before.iter().find(|other| other.topology.family == plane.topology.family);
                plane
                    .topology
                    .nodes
                    .iter()
                    .any(|node| plane.lacks(&node.name) > earlier.and_then(|other| other.lacks(&node.name)).or(Some(0)))
            })
    }

    fn sessions(&self) -> [usize; 2] {
        [&self.before, &self.after].map(|planes| planes.iter().map(|plane| plane.topology.session_count()).sum())
    }
}

pub fn findings(scene: &Scene, present: &Analysis, shifts: &[Shift]) -> Vec<Finding> {
    let routing = present.network.routing.as_ref().filter(|_| !scene.imagine && !present.network.planes.is_empty());
    let outcome = routing.map(|routing| Outcome::worst(scene, routing));
    let peerings: Vec<_> = shifts
        .iter()
        .filter(|shift| shift.usage.is_peering() && (shift.by_labels() || shift.is_left_empty()))
        .collect();
    let unmended = peerings.iter().filter(|shift| !shift.is_mended(scene));
    let mut findings: Vec<_> = unmended.map(|shift| peering(scene, shift, outcome.as_ref())).collect();

    let judged_on_named_nodes = scene.step().names_any_of(scene.before) && (outcome.is_some() || peerings.is_empty());
    if let Some(outcome) = outcome.as_ref().filter(|outcome| outcome.loses_routes()) {
        let mut cause = outage(scene, outcome, &peerings, &findings);
        if outcome.doubt == Some(Doubt::OutsideRouters)
            && present.sessions.outside_helps(&present.network) == Some(true)
        {
            cause.severity = Severity::Warning;
            cause.evidence.push(
                "Those routers do send routes today, though we cannot tell whether pod routes are among them.".into(),
            );
        }
        findings.iter_mut().for_each(|finding| finding.caused_by = Some(cause.id.clone()));
        findings.push(cause);
    } else if scene.world.is_from_files() && carries_pod_routes(scene) && !judged_on_named_nodes {
        // To show a BGPPeer harmless, files must hold nodes that it selects, and others whose routes are seen to survive.
        let has_bystanders = outcome.is_some()
            && scene.before.len() > 1
            && (scene.touched.len() < scene.before.len() || peerings.is_empty());
        let unproven = scene.uses.iter().filter(|usage| usage.is_peering()).filter_map(|usage| {
            let selects_some =
                usage.parsed.as_ref().is_ok_and(|selector| scene.before.values().any(|node| selector.selects(node)));
            Shift::of(scene, usage, true)
                .filter(|shift| shift.by_labels() && !shift.is_mended(scene) && !(has_bystanders && selects_some))
        });
        for shift in unproven {
            let finding = at_risk(scene, &shift);
            findings.retain(|other| other.id.strip_prefix(other.code) != finding.id.strip_prefix(finding.code));
            findings.push(finding);
        }
    }
    findings
}

fn carries_pod_routes(scene: &Scene) -> bool {
    let mut pools = scene.world.ip_pools.iter().filter(|pool| pool.for_workloads).peekable();
    let (install, config) = (Install::of(scene.world), scene.world.bgp_configs.get("default").map(Arc::as_ref));
    install.runs_bird()
        && (pools.peek().is_none() || pools.any(|pool| install.programmer(pool, config) != Programmer::Felix))
}

fn peering(scene: &Scene, shift: &Shift, outcome: Option<&Outcome>) -> Finding {
    let key = shift.usage.key();
    let announces = scene.world.bgp_configs.iter().any(|config| config.announces_services);
    let has_uplink =
        |planes: &[Plane]| planes.iter().any(|plane| plane.topology.outside.iter().any(|peers| !peers.is_empty()));
    let to_router = scene.world.bgp_peers.get(&shift.usage.object().name).is_some_and(|peer| peer.peer_ip.is_some());
    let silenced = announces
        && to_router
        && outcome.is_some_and(|outcome| has_uplink(&outcome.before) && !has_uplink(&outcome.after));
    let (code, what) = match shift.lost() {
        _ if silenced => (
            "announcement-lost",
            format!("end the last session to a router, through {key}, so that no Service is announced"),
        ),
        _ if shift.is_left_empty() => ("selector-empty", format!("leave {key} matching no node")),
        lost if lost.is_empty() => {
            ("selector-starts-matching", format!("make {key} start to match {}", shift.name(&shift.gained)))
        }
        lost => ("sessions-lost", format!("end the sessions that {key} gives {}", shift.name(&lost))),
    };
    let sessions = outcome
        .map(Outcome::sessions)
        .map(|[before, after]| format!("BGP sessions go from {} to {}.", number(before), number(after)));
    patches::attach(
        told(scene, shift, code, if silenced { Severity::Critical } else { Severity::Warning }, &what)
            .evidence(sessions),
        scene,
        shift,
    )
}

fn at_risk(scene: &Scene, shift: &Shift) -> Finding {
    let labels: Vec<_> = scene.step().labels().filter(|key| shift.usage.reads(key)).collect();
    let what = format!(
        "change which nodes {} selects, because it reads {}; pod routes may go with their sessions",
        shift.usage.key(),
        names(&labels, 3)
    );
    let finding = told(scene, shift, "peering-at-risk", Severity::Critical, &what).evidence([
        "The files do not show this to be harmless. Add the Nodes, BGPConfiguration and IPPools for a full answer."
            .into(),
    ]);
    patches::attach(finding, scene, shift)
}

fn outage(scene: &Scene, outcome: &Outcome, peerings: &[&Shift], symptoms: &[Finding]) -> Finding {
    let step = scene.step();
    let missing = needed_routes_missing(&outcome.after);
    let pairs = node_pairs(&outcome.after);
    let cut_off = cut_off_nodes(&outcome.after);
    let lacking = outcome
        .after
        .iter()
        .flat_map(|plane| plane.topology.nodes.iter().filter(|node| plane.lacks(&node.name) > Some(0)));
    let lacking: Vec<_> = lacking.map(|node| node.name.as_str()).collect::<BTreeSet<_>>().into_iter().collect();
    let effect = match cut_off.len() {
        _ if missing == pairs => "take the pod network down".to_owned(),
        0 => format!("take pod routes from {} node pairs", number(missing)),
        _ => format!("cut {} off the pod network", names(&cut_off, 3)),
    };

    let peers: Vec<_> =
        peerings.iter().map(|shift| &shift.usage.object().name).collect::<BTreeSet<_>>().into_iter().collect();
    let touched: Vec<_> = scene.touched.iter().map(|(node, _)| &node.name).collect();
    let label = step.rules.iter().find_map(|rule| match &rule.edit {
        NodeEdit::RemoveLabel(key) if peerings.iter().any(|shift| shift.usage.reads(key)) => {
            Some(format!("{key} leaves"))
        }
        NodeEdit::SetLabel(key, _) if peerings.iter().any(|shift| shift.usage.reads(key)) => {
            Some(format!("{key} changes on"))
        }
        _ => None,
    });
    let why = match (label, peers.len()) {
        (Some(label), 1) => format!("{label} {}, and BGPPeer {} selects by it", names(&touched, 3), peers[0]),
        (Some(label), _) => format!("{label} {}, and BGPPeers {} select by it", names(&touched, 3), names(&peers, 4)),
        (None, _) => format!("routes pass through {}", names(&touched, 3)),
    };
    let subject = peers.first().map_or_else(
        || format!("Node/{}", names(&touched[..touched.len().min(1)], 1)),
        |peer| format!("BGPPeer/{peer}"),
    );
    let [before, after] = outcome.sessions();
    let evidence = [
        Some(format!("{} would lose routes: {}.", count(lacking.len(), "node"), names(&lacking, 20))),
        Some(format!("BGP sessions go from {} to {}, and {} of {} ordered node pairs lack a route.", number(before), number(after), number(missing), number(pairs))),
        step.explanation(),
        outcome.doubt.map(|doubt| match doubt {
            Doubt::DefaultMesh => "The files hold no BGPConfiguration. Calico's default mesh would carry the routes, but that is not taken on trust.".into(),
            Doubt::OutsideRouters => "That leaves out routers outside the cluster. They might carry the routes, but today nothing rests on them.".into(),
        }),
    ];
    let (code, unless) = match outcome.doubt {
        Some(Doubt::OutsideRouters) => ("routes-in-doubt", ", unless outside routers step in"),
        _ => ("routes-missing", ""),
    };
    let mut finding =
        Finding::new(code, Severity::Critical, subject, format!("{} would {effect}{unless}: {why}", step.title))
            .part("proposed")
            .evidence(evidence.into_iter().flatten());
    finding.patches = symptoms.iter().flat_map(|symptom| symptom.patches.clone()).collect();
    finding.fix = match finding.patches.as_slice() {
        [] => "Make other nodes route reflectors for the same clients first.".into(),
        all if all.iter().all(|patch| patch.command.is_some()) => patches::commands(all),
        _ => symptoms.iter().map(|symptom| symptom.fix.as_str()).collect::<Vec<_>>().join("; "),
    };
    finding
}
