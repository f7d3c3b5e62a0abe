//! Each target group against what the controller should have put in it.

use std::collections::{BTreeMap, BTreeSet};

use super::nodes::Eligible;
use super::{Scene, is_settling, recent_edits};
use crate::model::text::{count, names, number};
use crate::model::{Cloud, Finding, MAX_TARGETS, Offer, ProviderId, Severity, Target, TargetGroup, Time, World};

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub group: TargetGroup,
    /// What shows that it is this cluster's.
    pub rule: &'static str,
    pub services: Vec<String>,
    /// False without the VMs or their subnets. The rest is then empty.
    pub is_compared: bool,
    pub wanted: usize,
    pub missing: BTreeSet<Target>,
    /// Missing, and in this other group.
    pub claimed: BTreeMap<Target, String>,
    /// A node that should be out, or an address that no VM has.
    pub stale: BTreeSet<Target>,
    /// A VM that is no node of this cluster.
    pub foreign: BTreeSet<Target>,
}

pub fn compare(scene: &Scene) -> Vec<Comparison> {
    let Some(cloud) = scene.cloud else { return Vec::new() };
    let networks: BTreeSet<_> = cloud.subnets.values().map(|subnet| &subnet.network).collect();
    let prefixes: BTreeSet<_> =
        scene.fleet.nodes.values().filter_map(|it| it.cloud.group_prefix.as_deref()).chain([""]).collect();
    let one = |group: &TargetGroup| {
        let users = scene.balancers().filter(|(_, balancer)| balancer.attached.iter().any(|it| it.group == group.id));
        let users: Vec<_> = users.map(|(service, _)| service).collect();
        let by_name = networks.iter().find_map(|network| {
            let prefix = group.name.strip_suffix(network.as_str())?.strip_suffix(scene.cluster_name()?.as_str())?;
            prefixes.contains(prefix).then_some((prefix, Some(*network), "its name"))
        });
        let network = || {
            let in_name = networks.iter().copied().find(|network| group.name.ends_with(network.as_str()));
            in_name.or_else(|| group.targets.iter().find_map(|target| cloud.network_of(target)))
        };
        let (prefix, network, rule) =
            by_name.or_else(|| Some((users.first()?.group_prefix.as_str(), network(), "being attached")))?;
        let services = users.iter().map(|service| service.key.clone()).collect();
        let mut found = Comparison { group: group.clone(), rule, services, ..Comparison::default() };
        let only_network = networks.first().copied().filter(|_| networks.len() == 1);
        network
            .or(only_network)
            .filter(|_| cloud.places_every_vm())
            .into_iter()
            .for_each(|it| fill(scene, cloud, &mut found, prefix, it));
        Some(found)
    };
    cloud.groups.iter().filter_map(one).collect()
}

fn fill(scene: &Scene, cloud: &Cloud, found: &mut Comparison, prefix: &str, network: &String) {
    let (fleet, mut tolerated, is_managed) = (&scene.fleet, BTreeSet::new(), scene.is_managed());
    let holder: BTreeMap<_, _> =
        cloud.groups.iter().flat_map(|group| group.targets.iter().map(move |it| (it, group))).collect();
    for node in fleet.nodes.values().filter(|node| node.cloud.group_prefix.as_deref().unwrap_or_default() == prefix) {
        let (Some((vm, _)), eligible @ (Eligible::Yes | Eligible::Perhaps)) =
            (fleet.vm(&node.name), fleet.eligible(node))
        else {
            continue;
        };
        let targets = vm.interfaces.iter().map(|it| &it.target).filter(|it| cloud.network_of(it) == Some(network));
        for (i, target) in targets.enumerate() {
            tolerated.insert(target);
            // What managed Kubernetes does with further interfaces is not published.
            if eligible == Eligible::Perhaps || (is_managed && i > 0) {
                continue;
            }
            found.wanted += 1;
            match holder.get(target) {
                _ if found.group.targets.contains(target) => {}
                Some(other) => drop(found.claimed.insert(target.clone(), other.name.clone())),
                None => drop(found.missing.insert(target.clone())),
            }
        }
    }
    for target in found.group.targets.iter().filter(|target| !tolerated.contains(target)) {
        match fleet.behind(target) {
            // Its VM may be in another folder.
            (None, Some(node))
                if fleet.eligible(node) != Eligible::No
                    && matches!(node.provider_id(), ProviderId::Named { folder, .. } if folder != cloud.folder) =>
            {
                false
            }
            (Some(_), None) => found.foreign.insert(target.clone()),
            _ => found.stale.insert(target.clone()),
        };
    }
    found.is_compared = true;
}

/// The Services that have a target that takes traffic, and would have none without `leaving`.
/// The error is a Service whose targets' health is unread.
pub fn last_healthy(scene: &Scene, group: Option<&str>, leaving: &BTreeSet<&Target>) -> Result<Vec<String>, String> {
    let (mut stranded, mut unread) = (Vec::new(), None);
    for (service, balancer) in scene.balancers() {
        if balancer.attached.iter().any(|it| it.states.is_none()) {
            unread = Some(service.key.clone());
            continue;
        }
        let serving = || balancer.attached.iter().flat_map(|it| it.serving().map(move |target| (&it.group, target)));
        let leaves = |(own, target): (&String, &Target)| group.is_none_or(|id| id == own) && leaving.contains(target);
        if serving().next().is_some() && serving().all(leaves) {
            stranded.push(service.key.clone());
        }
    }
    unread.filter(|_| stranded.is_empty()).map_or(Ok(stranded), Err)
}

pub fn findings(
    scene: &Scene,
    it: &Comparison,
    world: &World,
    controller: Option<&Finding>,
    now: Time,
) -> Vec<Finding> {
    let (name, fleet) = (&it.group.name, &scene.fleet);
    let shared =
        format!("It serves {}.", if it.services.is_empty() { "no Service".into() } else { names(&it.services, 8) });
    let finding = |code, summary: String, fix: &str| {
        Finding::new(code, Severity::Warning, format!("TargetGroup/{name}"), summary)
            .evidence([shared.clone()])
            .fix(fix)
    };
    if it.wanted > MAX_TARGETS {
        let summary =
            format!("The target group {name} needs {} targets, and holds at most {MAX_TARGETS}", number(it.wanted));
        return vec![finding(
            "lb-target-limit",
            summary,
            "Every sync fails until some nodes are left out: quorate lb exclude -l SELECTOR",
        )];
    }
    let settled = |targets: &mut dyn Iterator<Item = &Target>| -> Vec<_> {
        let just_left = |target: &Target| {
            recent_edits(world, now)
                .flat_map(|edit| &edit.before)
                .any(|it| it.cloud.internal_ip.as_ref() == Some(&target.address))
        };
        let is_due = |target: &&Target| {
            controller.is_some()
                || !fleet.behind(target).1.map_or_else(|| just_left(target), |node| is_settling(world, &node.name, now))
        };
        targets.filter(is_due).map(|target| fleet.describe(target)).collect()
    };
    let (fix, offer) = match controller {
        _ if scene.is_managed() => {
            ("Managed Kubernetes owns this group. If it stays so, ask Yandex Cloud's support.".into(), None)
        }
        Some(_) => {
            let offer = Offer::new(format!("Bring the target group {name} in line"), ["lb", "sync", name]);
            (format!("Mend the controller; until then: quorate {}", offer.words()), Some(offer))
        }
        None => (
            "Restart the cloud controller: it compares targets only when it starts or the set of nodes changes."
                .to_owned(),
            None,
        ),
    };
    let differences = [
        ("lb-target-missing", &it.missing, "lacks", ""),
        ("lb-target-stale", &it.stale, "still holds", " that should be out or that no VM has"),
        ("lb-target-foreign", &it.foreign, "holds", " of no node of this cluster"),
    ];
    let mut all = Vec::new();
    for (code, targets, verb, which) in differences {
        let targets = settled(&mut targets.iter());
        if !targets.is_empty() {
            let summary = format!(
                "The target group {name} {verb} {}{which}: {}",
                count(targets.len(), "target"),
                names(&targets, 3)
            );
            all.push(Finding {
                caused_by: controller.map(|it| it.id.clone()),
                ..finding(code, summary, &fix).offer(offer.clone())
            });
        }
    }
    if let Some((target, other)) = it.claimed.first_key_value() {
        let summary = format!("{} cannot join the target group {name}: {other} holds it", fleet.describe(target));
        let exclude = fleet
            .behind(target)
            .1
            .map(|it| Offer::new(format!("Leave {} out of the load balancers", it.name), ["lb", "exclude", &it.name]));
        let fix = "A target can be in only one group, and this fails the sync of all. Take it out of the other, or exclude the node.";
        let each =
            it.claimed.iter().take(20).map(|(target, other)| format!("{} is in {other}.", fleet.describe(target)));
        all.push(finding("lb-target-claimed", summary, fix).evidence(each).offer(exclude));
    }
    all
}
