//! Each target group against what the controller should have put in it.

use std::collections::{BTreeMap, BTreeSet};

use super::LbState;
use super::nodes::Eligible;
use crate::model::{Cloud, Node, ProviderId, Target, TargetGroup};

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
    /// A VM that is not a node of this cluster.
    pub foreign: BTreeSet<Target>,
}

pub fn compare(lb: &LbState) -> Vec<Comparison> {
    let Some(cloud) = lb.cloud else { return Vec::new() };
    let networks: BTreeSet<_> = cloud.subnets.values().map(|subnet| &subnet.network).collect();
    let prefixes: BTreeSet<_> =
        lb.fleet.nodes.values().filter_map(|it| it.cloud.group_prefix.as_deref()).chain([""]).collect();
    let one = |group: &TargetGroup| {
        let users = lb.balancers().filter(|(_, balancer)| balancer.attached.iter().any(|it| it.group == group.id));
        let users: Vec<_> = users.map(|(service, _)| service).collect();
        let by_name = networks.iter().find_map(|network| {
            let prefix = group.name.strip_suffix(network.as_str())?.strip_suffix(lb.cluster_name()?.as_str())?;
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
        if let Some(network) = network.or(only_network).filter(|_| cloud.places_every_vm()) {
            fill(lb, cloud, &mut found, prefix, network);
        }
        Some(found)
    };
    cloud.groups.iter().filter_map(one).collect()
}

fn fill(lb: &LbState, cloud: &Cloud, found: &mut Comparison, prefix: &str, network: &String) {
    let (fleet, mut tolerated, is_managed) = (&lb.fleet, BTreeSet::new(), lb.is_managed());
    let holder: BTreeMap<_, _> =
        cloud.groups.iter().flat_map(|group| group.targets.iter().map(move |it| (it, group))).collect();
    for node in fleet.nodes.values().filter(|node| node.cloud.group_prefix.as_deref().unwrap_or_default() == prefix) {
        let eligible = fleet.eligible(node);
        let Some((vm, _)) = fleet.vm(&node.name).filter(|_| eligible != Eligible::No) else { continue };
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
    let names_another_folder =
        |node: &Node| matches!(node.provider_id(), ProviderId::Named { folder, .. } if folder != cloud.folder);
    for target in found.group.targets.iter().filter(|target| !tolerated.contains(target)) {
        match fleet.behind(target) {
            // Its VM may be in another folder.
            (None, Some(node)) if fleet.eligible(node) != Eligible::No && names_another_folder(node) => continue,
            (Some(_), None) => found.foreign.insert(target.clone()),
            _ => found.stale.insert(target.clone()),
        };
    }
    found.is_compared = true;
}

/// The Services that have a target that takes traffic, and would have none without `leaving`.
/// The error is a Service whose targets' health is unread.
pub fn last_healthy(lb: &LbState, group: Option<&str>, leaving: &BTreeSet<&Target>) -> Result<Vec<String>, String> {
    let (mut stranded, mut unread) = (Vec::new(), None);
    for (service, balancer) in lb.balancers() {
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
