//! Conditions on what runs on nodes.

use quorate_actions::selects;
use quorate_backends::json::{controlling_owner, is_ready, items, text};
use quorate_core::model::Judgement::{Fails, Holds, Unknown, Warns};
use quorate_core::model::text::{count, names};
use quorate_core::model::{Judged, Node, Version, tag_version};
use serde_json::Value;

use super::{Judge, Verdict, either, listed, listing, reaches};
use crate::walkthrough::evidence::Question;

const COMPONENTS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

impl Judge<'_> {
    /// All of them if none is named. One that was deleted no longer counts.
    pub(super) fn each_node(&self, wanted: &[String], what: &str, holds: impl Fn(&Node) -> bool) -> Verdict {
        self.current(&self.ctx.world.nodes)?;
        self.ctx.world.nodes.iter().next().ok_or_else(|| Judged::new(Unknown, "The cluster has no nodes."))?;
        let behind = self.ctx.nodes_where(|it| (wanted.is_empty() || wanted.contains(&it.name)) && !holds(it));
        let absent: Vec<_> = wanted.iter().filter(|name| self.ctx.world.nodes.get(name).is_none()).collect();
        if behind.is_empty() && !absent.is_empty() {
            // With none of them there, it is more likely a typing mistake.
            let verdict = if absent.len() == wanted.len() { Unknown } else { Warns };
            return Ok(Judged::new(verdict, format!("There is no node {}.", listed(absent))));
        }
        let who = if wanted.is_empty() { "Every node".into() } else { listed(wanted) };
        either(behind.is_empty(), format!("{who}: {what}."), format!("{}: not yet {what}.", listed(&behind)))
    }

    /// Those that were not Ready at the baseline do not count.
    pub(super) fn enough_nodes_ready(&self) -> Verdict {
        self.current(&self.ctx.world.nodes)?;
        let unready = self.ctx.nodes_where(|it| !it.ready && !self.was_unready(it));
        Ok(match self.ctx.too_many_unready(&unready) {
            Some(why) => Judged::new(Fails, format!("{why}.")),
            None if unready.is_empty() && self.baseline.is_some() => Judged::new(Holds, "No node has become NotReady."),
            None if unready.is_empty() => Judged::new(Holds, "Every node is Ready."),
            None => Judged::new(Warns, format!("NotReady: {}.", listed(&unready))),
        })
    }

    pub(super) fn control_plane(&self, wanted: Version, nodes: &[String]) -> Verdict {
        for node in nodes {
            let all = self.objects(&Question::Pods(node.clone()))?;
            let in_system = all.iter().filter(|it| it["metadata"]["namespace"] == "kube-system");
            let pods: Vec<_> = in_system.filter_map(|pod| Some((component_of(pod)?, pod))).collect();
            pods.first().ok_or_else(|| Judged::new(Unknown, format!("{node} shows no pod of the control plane.")))?;
            // kubeadm replaces them in this order, and each pod is gone for a moment.
            let [.., last] = COMPONENTS;
            if pods.iter().all(|(component, _)| *component != last) {
                return Ok(Judged::new(Fails, format!("{last} on {node} has no pod.")));
            }
            for (component, pod) in pods {
                let version = text(&pod["spec"]["containers"][0]["image"]).and_then(|image| tag_version(&image));
                if !reaches(version.as_deref().and_then(Version::parse), wanted) {
                    let version = version.as_deref().unwrap_or("an unknown version");
                    return Ok(Judged::new(Fails, format!("{component} on {node} is at {version}.")));
                } else if !is_ready(pod) {
                    return Ok(Judged::new(Fails, format!("{component} on {node} is not Ready.")));
                }
            }
        }
        // kubeadm stores it after the pods are up, just before it edits the nodes.
        let version = |config: &Value| config["kubernetesVersion"].as_str().and_then(Version::parse);
        let is_stored = self.objects(&Question::KubeadmConfig)?.iter().all(|config| reaches(version(config), wanted));
        let done = format!("The control plane on {} is at {wanted}.", listed(nodes));
        either(is_stored, done, "kubeadm has not stored the new version yet.")
    }

    pub(super) fn drained(&self, nodes: &[String]) -> Verdict {
        let cordoned = self.each_node(nodes, "cordoned", |it| it.cordoned)?;
        let mut staying = Vec::new();
        for node in nodes {
            staying.extend(self.objects(&Question::Pods(node.clone()))?.iter().filter(|pod| is_evictable(pod)));
        }
        let key =
            |it: &Value| ["namespace", "name"].map(|part| text(&it["metadata"][part]).unwrap_or_default()).join("/");
        let budgets = self.objects(&Question::Budgets).unwrap_or_default();
        let obstacle = |pod: &&Value| {
            let covers = |it: &&Value| {
                it["metadata"]["namespace"] == pod["metadata"]["namespace"]
                    && selects(&it["spec"]["selector"], &pod["metadata"]["labels"])
            };
            match budgets.iter().filter(covers).find(|it| it["status"]["disruptionsAllowed"].as_u64().unwrap_or(0) == 0)
            {
                Some(budget) => {
                    Some(format!("The budget {} allows no eviction of {} now. Do not force it.", key(budget), key(pod)))
                }
                None if controlling_owner(pod).is_none() => {
                    Some(format!("{} has no controller, so nothing would replace it.", key(pod)))
                }
                None if items(&pod["spec"]["volumes"]).iter().any(|it| it["emptyDir"].is_object()) => {
                    Some(format!("{} has an emptyDir. To delete its data, add --delete-emptydir-data.", key(pod)))
                }
                None => None,
            }
        };
        let keys: Vec<_> = staying.iter().map(|it| key(it)).collect();
        let left = format!("{} still to leave: {}.", count(keys.len(), "pod"), names(&keys, 3));
        Ok(match (staying.is_empty(), cordoned.verdict) {
            (true, Holds) => Judged::new(Holds, format!("{}: drained.", listed(nodes))),
            (true, _) => cordoned,
            (false, _) => listing(Judged::new(Fails, left), staying.iter().filter_map(obstacle)),
        })
    }
}

fn component_of(pod: &Value) -> Option<&'static str> {
    COMPONENTS.into_iter().find(|name| pod["metadata"]["labels"]["component"] == *name)
}

/// As `kubectl drain --ignore-daemonsets` sees it.
fn is_evictable(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null()
        && controlling_owner(pod).is_none_or(|owner| owner["kind"] != "DaemonSet")
        && !["Succeeded", "Failed"].iter().any(|phase| pod["status"]["phase"] == *phase)
}
