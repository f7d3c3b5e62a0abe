//! Which VM each Node is, and whether the controller makes it a target.

use std::collections::BTreeMap;

use crate::model::{Cloud, Controller, EXCLUDED_FROM_BALANCERS, MASTER, Node, Objects, ProviderId, Target, Vm};

pub struct Fleet<'a> {
    pub nodes: &'a Objects<Node>,
    controller_minor: Option<u32>,
    /// By node, with the rule that found it.
    vm_of: BTreeMap<&'a str, (&'a Vm, &'static str)>,
    node_of: BTreeMap<&'a str, &'a Node>,
    vm_at: BTreeMap<&'a Target, &'a Vm>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Eligible {
    Yes,
    /// It depends on the controller's version, or on when it last looked.
    Perhaps,
    No,
}

impl<'a> Fleet<'a> {
    pub fn new(nodes: &'a Objects<Node>, cloud: Option<&'a Cloud>, controller: Option<&Controller>) -> Self {
        let vms = || cloud.into_iter().flat_map(|cloud| cloud.vms.iter().flatten());
        let by_id: BTreeMap<_, _> = vms().map(|vm| (vm.id.as_str(), vm)).collect();
        let by_name: BTreeMap<_, _> = vms().map(|vm| (vm.name.as_str(), vm)).collect();
        let vm_at: BTreeMap<_, _> = vms().flat_map(|vm| vm.interfaces.iter().map(move |it| (&it.target, vm))).collect();
        let by_address: BTreeMap<_, _> = vm_at.iter().map(|(target, vm)| (target.address.as_str(), *vm)).collect();
        let find = |node: &Node| match node.provider_id() {
            ProviderId::Instance(id) => by_id.get(id).map(|vm| (*vm, "providerID")),
            ProviderId::Named { name, .. } => by_name.get(name).map(|vm| (*vm, "the name in its providerID")),
            ProviderId::Empty | ProviderId::Other(_) => (by_name.get(node.name.as_str()).map(|vm| (*vm, "its name")))
                .or_else(|| by_address.get(node.cloud.internal_ip.as_deref()?).map(|vm| (*vm, "its InternalIP"))),
        };
        let vm_of: BTreeMap<_, _> = nodes.values().filter_map(|node| Some((node.name.as_str(), find(node)?))).collect();
        let node_of = vm_of.iter().map(|(name, (vm, _))| (vm.id.as_str(), &*nodes[*name])).collect();
        Self { nodes, controller_minor: controller.and_then(|it| it.minor), vm_of, node_of, vm_at }
    }

    pub fn vm(&self, node: &str) -> Option<(&'a Vm, &'static str)> {
        self.vm_of.get(node).copied()
    }

    pub fn behind(&self, target: &Target) -> (Option<&'a Vm>, Option<&'a Node>) {
        let vm = self.vm_at.get(target).copied();
        let by_address = || self.nodes.values().find(|node| node.cloud.internal_ip.as_ref() == Some(&target.address));
        let node = match vm {
            Some(vm) => self.node_of.get(vm.id.as_str()).copied(),
            None => by_address().map(|node| &**node),
        };
        (vm, node)
    }

    /// `worker-1 (10.0.0.5)`.
    pub fn describe(&self, target: &Target) -> String {
        match self.behind(target) {
            (_, Some(node)) => format!("{} ({})", node.name, target.address),
            (Some(vm), None) => format!("the VM {} ({})", vm.name, target.address),
            (None, None) => target.address.clone(),
        }
    }

    pub fn eligible(&self, node: &Node) -> Eligible {
        let before = |minor| self.controller_minor.is_some_and(|own| own < minor);
        let may_skip_unready = self.controller_minor.is_none_or(|minor| minor < 30);
        match node.provider_id() {
            _ if node.labels.contains_key(EXCLUDED_FROM_BALANCERS) && !before(21) => Eligible::No,
            ProviderId::Empty | ProviderId::Other(_) => Eligible::Perhaps,
            _ if node.cloud.leaving || (!node.ready && may_skip_unready) => Eligible::Perhaps,
            _ if before(21) && [MASTER, EXCLUDED_FROM_BALANCERS].iter().any(|it| node.labels.contains_key(it)) => {
                Eligible::Perhaps
            }
            _ => Eligible::Yes,
        }
    }
}
