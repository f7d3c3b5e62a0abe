//! Which VM each Node is, and whether the controller makes it a target.

use std::collections::BTreeMap;

use super::Scene;
use crate::model::text::{names, shell_word};
use crate::model::{
    Cloud, Controller, EXCLUDED_FROM_BALANCERS, Finding, MASTER, Node, Objects, Offer, ProviderId, Severity, Target, Vm,
};

const ZONE: &str = "topology.kubernetes.io/zone";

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

/// One finding for all nodes that share a fault. Each comes with what is wrong with it.
fn about(code: &'static str, all: Vec<(&Node, String)>, what: &str, fix: impl Fn(&Node) -> String) -> Option<Finding> {
    let (first, _) = all.first()?;
    let who = names(&all.iter().map(|(node, _)| &node.name).collect::<Vec<_>>(), 3);
    let finding = Finding::new(code, Severity::Warning, format!("Node/{}", first.name), format!("{what}: {who}"))
        .also_about("Node", all.iter().skip(1).map(|(node, _)| &node.name));
    Some(finding.evidence(all.iter().take(20).map(|(node, fact)| format!("{} {fact}.", node.name))).fix(fix(first)))
}

pub fn findings(scene: &Scene, controller: Option<&Finding>) -> Vec<Finding> {
    let fleet = &scene.fleet;
    let those = |fault: &dyn Fn(&Node) -> Option<String>| -> Vec<_> {
        fleet.nodes.values().filter_map(|node| Some((&**node, fault(node)?))).collect()
    };
    let vm = |node: &Node| fleet.vm(&node.name).map(|(vm, _)| vm);
    let is_in_yandex = scene.exposure.controller.is_some() || fleet.nodes.values().any(|node| node.is_in_yandex());

    let tainted = those(&|node| {
        node.cloud.uninitialized.then(|| "has the taint node.cloudprovider.kubernetes.io/uninitialized".into())
    });
    let uninitialized = about("node-uninitialized", tainted, "The cloud controller has not initialized", |_| {
        "The VM must have the Node's name and be in the controller's folder. Read the controller's log.".into()
    });
    let unidentified = those(&|node| match node.provider_id() {
        ProviderId::Empty
            if !node.cloud.uninitialized
                && (vm(node).is_some() || (is_in_yandex && fleet.eligible(node) != Eligible::No)) =>
        {
            Some(
                "has an empty providerID, at which v0.33.0 to v0.33.5 of the controller stop the sync of every Service"
                    .into(),
            )
        }
        // Another provider's node, in a hybrid cluster, is rightly passed over.
        ProviderId::Other(id) if node.is_in_yandex() || vm(node).is_some() => {
            Some(format!("has the providerID {id}, not yandex://ID"))
        }
        _ => None,
    });
    let provider_id = about("node-provider-id", unidentified, "A providerID is empty or wrong", |node| {
        let patch = format!(r#"{{"spec":{{"providerID":"yandex://{}"}}}}"#, vm(node).map_or("ID", |vm| &vm.id));
        match node.cloud.provider_id {
            None => format!("kubectl patch node {} -p {}", shell_word(&node.name), shell_word(&patch)),
            Some(_) => "A providerID cannot be changed: delete the Node, and let its kubelet register again.".into(),
        }
    });
    let vanished = those(&|node| match (node.provider_id(), scene.cloud.filter(|it| it.vms.is_some())?) {
        (ProviderId::Instance(id), cloud) => {
            cloud.gone_vms.contains(id).then(|| format!("names the VM {id}, which does not exist"))
        }
        (ProviderId::Named { folder, name }, cloud) => (folder == cloud.folder && vm(node).is_none())
            .then(|| format!("names the VM {name}, which the folder lacks")),
        _ => None,
    });
    let gone = about("vm-gone", vanished, "A Node's VM is gone", |node| {
        format!("kubectl delete node {}", shell_word(&node.name))
    });
    let halted = those(&|node| {
        let vm = vm(node).filter(|vm| vm.is_halted())?;
        Some(format!("is the VM {}, which is {}", vm.id, vm.status))
    });
    let take_out = halted.iter().find(|(node, _)| fleet.eligible(node) != Eligible::No).map(|(node, _)| {
        Offer::new(format!("Take {} out of the load balancers", node.name), ["lb", "exclude", &node.name])
    });
    let stopped = about("vm-stopped", halted, "A Node's VM does not run", |node| {
        format!("yc compute instance start {}", shell_word(vm(node).map_or("", |vm| &vm.id)))
    });
    let misplaced = those(&|node| {
        let (vm, label) = (vm(node)?, node.labels.get(ZONE)?);
        (*label != vm.zone).then(|| format!("is labelled {label}, but its VM is in {}", vm.zone))
    });
    let label = |node: &Node| format!("{ZONE}={}", vm(node).map_or("", |vm| &vm.zone));
    let relabel = misplaced.first().map(|(node, _)| {
        Offer::new(format!("Correct the zone label of {}", node.name), ["node", "label", &node.name, &label(node)])
    });
    let zone = about("node-zone", misplaced, "A zone label is wrong", |node| {
        format!("quorate node label {} {}", shell_word(&node.name), shell_word(&label(node)))
    });
    let uninitialized = uninitialized.map(|it| Finding { caused_by: controller.map(|it| it.id.clone()), ..it });
    [uninitialized, provider_id, gone, stopped.map(|it| it.offer(take_out)), zone.map(|it| it.offer(relabel))]
        .into_iter()
        .flatten()
        .collect()
}
