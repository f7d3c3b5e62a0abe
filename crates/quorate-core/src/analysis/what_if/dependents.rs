//! What a shift means for workloads, pools, volumes, policies and Services.

use super::shift::{Shift, is_automatic_host_endpoint};
use super::{Scene, patches};
use crate::analysis::Analysis;
use crate::analysis::findings::selectors::about;
use crate::analysis::quorum::{MemberState, needed};
use crate::analysis::selector_uses::SelectorUse;
use crate::model::text::{count, names};
use crate::model::{Effect, Finding, Node, Object, Selects, Severity};

pub fn finding(scene: &Scene, shift: &Shift) -> Option<Finding> {
    let (code, severity, what) = loss(scene, shift).or_else(|| gain(scene, shift))?;
    let severity = if shift.usage.holder.idle { severity.max(Severity::Warning) } else { severity };
    Some(patches::attach(told(scene, shift, code, severity, &what), scene, shift))
}

pub fn told(scene: &Scene, shift: &Shift, code: &'static str, severity: Severity, what: &str) -> Finding {
    about(shift.usage, code, severity, format!("{} would {what}", scene.step().title)).part("proposed")
}

type Verdict = Option<(&'static str, Severity, String)>;

fn loss(scene: &Scene, shift: &Shift) -> Verdict {
    use Severity::{Critical, Info, Warning};
    let (id, lost, empty) = (shift.usage.object(), shift.lost(), shift.is_left_empty());
    let (unmatched, anywhere) = (shift.name(&shift.unmatched), shift.name(&lost));
    let evicts = shift.taints.iter().any(|taint| taint.effect == "NoExecute");
    let by_labels = !shift.unmatched.is_empty();
    Some(match shift.usage.dependency.effect {
        _ if lost.is_empty() => return None,
        Effect::Daemon if by_labels => {
            ("daemon-pods-deleted", Critical, format!("delete the pods of {id} at once, on {unmatched}"))
        }
        Effect::Daemon if evicts => {
            ("daemon-pods-deleted", Critical, format!("evict the pods of {id} at once, on {anywhere}"))
        }
        Effect::Daemon if !shift.repelled.is_empty() => (
            "daemon-pods-stranded",
            if empty { Critical } else { Warning },
            format!("keep {id} from replacing its pods on {}", shift.name(&shift.repelled)),
        ),
        Effect::Schedule if empty => {
            let when = if evicts || !shift.gone.is_empty() {
                "its pods go at once, and cannot return"
            } else {
                "its pods fail at their next reschedule"
            };
            ("workload-unschedulable", Critical, format!("leave {id} with no node: {when}"))
        }
        Effect::Pod
            if shift
                .usage
                .holder
                .node
                .as_ref()
                .is_some_and(|node| shift.gone.contains(node) || (evicts && shift.repelled.contains(node))) =>
        {
            ("pods-evicted", Warning, format!("delete {id} at once, and no controller would create it again"))
        }
        Effect::Pod if empty => {
            ("workload-unschedulable", Warning, format!("leave {id} with no node, should it be created again"))
        }
        Effect::Schedule if evicts => ("pods-evicted", Warning, format!("evict any pods of {id} from {anywhere}")),
        Effect::Storage if empty => {
            ("volume-unreachable", Critical, format!("leave {id} with no node that can use it"))
        }
        // Retiring a rack retires its own configuration with it.
        Effect::Announce if empty && !by_labels && others_go_on(scene, shift) => {
            ("announcement-lost", Warning, format!("leave {id} with no node"))
        }
        Effect::Announce if empty => {
            ("announcement-lost", Critical, format!("stop {id} announcing, at once and from every node"))
        }
        Effect::Announce if by_labels => {
            ("announcement-lost", Warning, format!("stop {id} announcing from {unmatched}"))
        }
        Effect::Pool if by_labels || empty => match without_a_pool(scene, shift) {
            bare if bare.is_empty() && empty => ("pool-without-nodes", Warning, format!("leave {id} with no node")),
            bare if bare.is_empty() => ("selector-shrinks", Info, format!("take {unmatched} out of {id}")),
            bare => {
                // Files may not hold every pool.
                let severity = if shift.imagined { Warning } else { Critical };
                let also = if empty { format!("{id} with no node, and ") } else { String::new() };
                (
                    "pool-without-nodes",
                    severity,
                    format!("leave {also}{} with no pool, so that new pods there get no address", shift.name(&bare)),
                )
            }
        },
        Effect::Policy if by_labels => {
            return policy(scene, shift, format!("take {unmatched} out of {}", shift.usage.key()));
        }
        Effect::Config if by_labels => ("selector-shrinks", Warning, format!("stop {id} applying to {unmatched}")),
        Effect::Preference if by_labels && empty => {
            ("selector-shrinks", Info, format!("leave {} with nothing to prefer", shift.usage.key()))
        }
        Effect::Schedule | Effect::Storage if by_labels => {
            ("selector-shrinks", if shift.imagined { Warning } else { Info }, format!("keep {id} off {unmatched}"))
        }
        _ => return None,
    })
}

fn gain(scene: &Scene, shift: &Shift) -> Verdict {
    let (key, gained) = (shift.usage.key(), shift.name(&shift.gained));
    let code = "selector-starts-matching";
    match shift.usage.dependency.effect {
        Effect::Preference | Effect::Pod => None,
        Effect::Policy if !shift.gained.is_empty() => policy(scene, shift, format!("bring {gained} under {key}")),
        _ if shift.is_mended(scene) && !shift.gained.is_empty() => {
            Some((code, Severity::Info, format!("give {key} {gained}")))
        }
        _ if !shift.gained.is_empty() => Some((code, Severity::Warning, format!("make {key} start to match {gained}"))),
        _ if !shift.nearly_gained.is_empty() => Some((
            code,
            Severity::Info,
            format!("make {key} start to match {}, where only a taint keeps it off", shift.name(&shift.nearly_gained)),
        )),
        Effect::Daemon if !shift.admitted.is_empty() => Some((
            code,
            Severity::Info,
            format!("start pods of {} on {}", shift.usage.object(), shift.name(&shift.admitted)),
        )),
        _ => None,
    }
}

fn others_go_on(scene: &Scene, shift: &Shift) -> bool {
    let mut alike = scene.uses.iter().filter(|usage| {
        usage.object().kind == shift.usage.object().kind && usage.dependency.effect == Effect::Announce
    });
    alike.any(|usage| {
        usage.parsed.as_ref().is_ok_and(|selector| scene.after.values().any(|node| selector.selects(node)))
    })
}

/// A node's labels reach policy only through automatic host endpoints.
fn policy(scene: &Scene, shift: &Shift, what: String) -> Verdict {
    // A namespaced policy's rule is about pods, unless it says otherwise in a way that we do not follow.
    let is_global = shift.usage.object().kind != "NetworkPolicy";
    let automatic = is_global
        && scene.world.objects().any(|object| object.makes_host_endpoints || is_automatic_host_endpoint(object));
    Some(match (automatic, shift.usage.dependency.selects) {
        (true, Selects::HostEndpoints) => {
            ("host-policy-changes", Severity::Critical, format!("{what}, which changes the host firewall at once"))
        }
        _ => (
            "host-policy-changes",
            Severity::Warning,
            format!("{what}, if it reaches host endpoints that copy the node's labels"),
        ),
    })
}

fn without_a_pool(scene: &Scene, shift: &Shift) -> Vec<String> {
    let pools = scene.uses.iter().filter(|usage| {
        usage.dependency.effect == Effect::Pool && usage.dependency.selects == Selects::Nodes && !usage.holder.idle
    });
    let family = |usage: &SelectorUse| {
        scene
            .world
            .ip_pools
            .get(&usage.object().name)
            .filter(|_| usage.object().kind == "IPPool")
            .map(|pool| pool.family)
    };
    let pools = pools.filter(|usage| family(usage) == family(shift.usage));
    let covered = |node: &Node| pools.clone().flat_map(|usage| &usage.parsed).any(|selector| selector.selects(node));
    let bare = shift
        .pairs
        .iter()
        .filter(|(before, after)| covered(before) && after.as_ref().is_some_and(|after| !covered(after)));
    bare.map(|(node, _)| node.name.clone()).collect()
}

/// Services whose every pod is on a node that goes, or belongs to a DaemonSet that leaves its node.
pub fn services(scene: &Scene, shifts: &[Shift]) -> Vec<Finding> {
    let daemons: Vec<_> = shifts
        .iter()
        .filter(|shift| shift.usage.dependency.effect == Effect::Daemon && !shift.unmatched.is_empty())
        .collect();
    if scene.before.len() == scene.after.len() && daemons.is_empty() {
        return Vec::new();
    }
    let goes = |pod: &Object| {
        let Some(node) = &pod.node else { return false };
        let deletes = |shift: &&Shift| {
            let id = shift.usage.object();
            id.namespace == pod.id.namespace
                && pod.controller == Some(format!("{}/{}", id.kind, id.name))
                && shift.unmatched.contains(node)
        };
        (scene.before.contains_key(node) && !scene.after.contains_key(node)) || daemons.iter().any(deletes)
    };
    let services = scene.uses.iter().filter(|usage| usage.object().kind == "Service");
    let finding = |usage: &SelectorUse| {
        let pods: Vec<_> = usage.candidates(scene.world).filter(|pod| usage.selects_object(pod)).collect();
        (!pods.is_empty() && pods.iter().all(|pod| goes(pod))).then(|| {
            let summary = format!("{} would take every pod from behind {}", scene.step().title, usage.object());
            about(usage, "service-loses-pods", Severity::Warning, summary)
                .evidence([format!("They are {}.", names(&pods.iter().map(|pod| &pod.id.name).collect::<Vec<_>>(), 8))])
                .fix("Move or add pods first, or expect a gap until they are rescheduled.")
        })
    };
    services.filter_map(finding).collect()
}

/// kubeadm names each member after its node.
pub fn etcd(scene: &Scene, present: &Analysis) -> Option<Finding> {
    let cluster = present.etcd.first()?;
    cluster.can_lose?;
    // One that we cannot ask may well be serving, as when there is a tunnel to only one member.
    let voters_in = |states: &[MemberState]| -> Vec<_> {
        let voters = cluster.members.iter().filter(|it| it.id.is_some() && !it.learner && states.contains(&it.state));
        voters.map(|member| &member.name).collect()
    };
    let goes = |name: &&String| scene.before.contains_key(*name) && !scene.after.contains_key(*name);
    let costs_quorum = |able: Vec<_>| {
        let spare = able.len().saturating_sub(needed(cluster.voters));
        Some((able.into_iter().filter(goes).collect::<Vec<_>>(), spare)).filter(|(gone, spare)| gone.len() > *spare)
    };
    let (gone, spare) = costs_quorum(voters_in(&[MemberState::Serving]))
        .or_else(|| costs_quorum(voters_in(&[MemberState::Serving, MemberState::Unseen])))?;
    let summary = format!(
        "{} would cost etcd its quorum: {} go, and it can lose {}",
        scene.step().title,
        names(&gone, 5),
        count(spare, "member")
    );
    let finding = Finding::new("etcd-quorum-lost", Severity::Critical, format!("Etcd/{}", cluster.name), summary);
    Some(finding.part("proposed").fix("Remove the members from etcd one at a time, before their nodes go."))
}
