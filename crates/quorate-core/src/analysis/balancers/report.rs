//! The tree in words, the same for the console and the command line.

use std::collections::BTreeSet;

use super::{Binding, Bindings, Fleet, LinkState};
use crate::model::text::count;
use crate::model::{Attachment, Balancer, Target, TargetState, Vm, World};

pub const COLUMNS: [&str; 4] = ["LINK", "STATE", "WHERE", "FOUND BY"];

pub struct Branch {
    /// `None` for a row that passes no judgement.
    pub state: Option<LinkState>,
    pub cells: [String; 4],
    pub service: Option<String>,
    pub node: Option<String>,
}

pub struct TargetRow<'a> {
    pub target: &'a Target,
    pub state: Option<&'a TargetState>,
    pub vm: Option<&'a Vm>,
    pub node: Option<&'a str>,
    /// What ties the node to the target.
    pub rule: Option<&'static str>,
}

pub fn headline(bindings: &Bindings) -> String {
    let with =
        |state| bindings.services.iter().filter(|it| it.weakest().is_some_and(|link| link.state == state)).count();
    let bound = bindings.services.iter().filter(|it| it.balancer.is_some()).count();
    let parts = [(bound, "bound"), (with(LinkState::Broken), "broken"), (with(LinkState::Suspect), "suspect")];
    let parts: String = parts.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!(", {n} {word}")).collect();
    format!("{}{parts}", count(bindings.services.len(), "Service"))
}

pub fn verdict(binding: &Binding) -> (LinkState, String) {
    let of_health = binding.links.iter().find(|link| link.name == super::Link::HEALTH);
    let link = binding.weakest().filter(|link| link.state < LinkState::Unread || of_health.is_none()).or(of_health);
    (binding.weakest().map_or(LinkState::Fine, |it| it.state), link.map(|link| link.detail.clone()).unwrap_or_default())
}

pub fn targets<'a>(world: &'a World, fleet: &Fleet<'a>, attachment: &'a Attachment) -> Vec<TargetRow<'a>> {
    let group = world.cloud.value.as_ref().and_then(|cloud| cloud.group(&attachment.group));
    let states = attachment.states.as_ref();
    let all: BTreeSet<_> =
        group.iter().flat_map(|it| &it.targets).chain(states.iter().flat_map(|it| it.keys())).collect();
    let row = |target| {
        let (vm, node) = fleet.behind(target);
        let rule =
            node.map(|node| fleet.vm(&node.name).filter(|_| vm.is_some()).map_or("its InternalIP", |(_, rule)| rule));
        let state = states.and_then(|it| it.get(target));
        TargetRow { target, state, vm, node: node.map(|it| it.name.as_str()), rule }
    };
    all.into_iter().map(row).collect()
}

/// With `max_targets` at 0 it is one row for each Service. Without the Services, it is the folder's balancers.
pub fn tree(world: &World, bindings: &Bindings, only: Option<&str>, max_targets: usize) -> Vec<Branch> {
    let nodes = world.nodes.objects();
    let fleet = Fleet::new(&nodes, world.cloud.value.as_deref().filter(|_| max_targets > 0), None);
    let mut rows = Vec::new();
    for binding in bindings.services.iter().filter(|it| only.is_none_or(|key| key == it.service.key)) {
        let ((state, detail), service, first) = (verdict(binding), &binding.service, rows.len());
        let place = format!("{}{}", service.addresses.join(", "), if service.is_local { " Local" } else { "" });
        rows.push(branch(Some(state), [&service.key, &detail, place.trim(), ""]));
        if let Some((balancer, rule)) = binding.balancer.as_ref().filter(|_| max_targets > 0) {
            rows.push(branch(None, [&format!("└ {}", balancer.name), &balancer.status, &balancer.id, rule]));
            rows.extend(below(world, bindings, &fleet, balancer, service.is_local, max_targets));
        }
        rows[first..].iter_mut().for_each(|row| row.service = Some(service.key.clone()));
    }
    let cloud = world.cloud.value.as_ref().filter(|_| world.exposure.value.is_none());
    for balancer in cloud.iter().flat_map(|cloud| &cloud.balancers) {
        let serving: usize = balancer.attached.iter().map(|it| it.serving().count()).sum();
        rows.push(branch(None, [&balancer.name, &format!("{}, {serving} healthy", balancer.status), &balancer.id, ""]));
        if max_targets > 0 {
            rows.extend(below(world, bindings, &fleet, balancer, true, max_targets));
        }
    }
    rows
}

fn branch(state: Option<LinkState>, cells: [&str; 4]) -> Branch {
    Branch { state, cells: cells.map(Into::into), service: None, node: None }
}

fn below<'a>(
    world: &'a World,
    bindings: &Bindings,
    fleet: &Fleet<'a>,
    balancer: &'a Balancer,
    may_be_unhealthy: bool,
    most: usize,
) -> Vec<Branch> {
    let mut rows: Vec<_> =
        balancer.listeners.iter().map(|it| branch(None, ["  ├ listener", &it.to_string(), "", ""])).collect();
    for attachment in &balancer.attached {
        let (compared, mut all) =
            (bindings.groups.iter().find(|it| it.group.id == attachment.group), targets(world, fleet, attachment));
        let name = compared.map_or(&attachment.group, |it| &it.group.name);
        let wanted =
            compared.filter(|it| it.is_compared).map(|it| format!(", {} expected", it.wanted)).unwrap_or_default();
        let tally = format!("{}{wanted}", count(all.len(), "target"));
        let rule = compared.map_or("being attached", |it| it.rule);
        rows.push(branch(None, [&format!("  └ {name}"), &tally, &attachment.group, rule]));
        // What is out of the ordinary comes first, so that a long list can be cut.
        for target in compared.iter().flat_map(|it| it.missing.iter().chain(it.claimed.keys())).take(most) {
            let name = format!("    · {}", fleet.describe(target));
            rows.push(branch(Some(LinkState::Suspect), [&name, "expected, but missing", "", ""]));
        }
        all.sort_by_key(|it| (it.state.is_some_and(TargetState::takes_traffic) != may_be_unhealthy, it.node));
        for it in all.iter().take(most) {
            let health = it.state.map_or("unread".into(), |it| {
                format!("{}{}", it.status, if it.zone_shifted { ", zone disabled" } else { "" })
            });
            let state = match it.state {
                None => Some(LinkState::Unread),
                Some(state) if state.takes_traffic() => Some(LinkState::Fine),
                Some(_) => (!may_be_unhealthy).then_some(LinkState::Suspect),
            };
            let vm = it.vm.map_or("no VM".into(), |vm| format!("{} {} {}", vm.zone, vm.id, vm.status));
            let name = format!("    · {} {}", it.node.unwrap_or("no node"), it.target.address);
            let row = branch(state, [&name, &health, &vm, it.rule.unwrap_or_default()]);
            rows.push(Branch { node: it.node.map(Into::into), ..row });
        }
        if all.len() > most {
            rows.push(branch(None, [&format!("    · and {} more", all.len() - most), "", "", ""]));
        }
    }
    rows
}
