//! The network plugin and the other system workloads, and the addresses of pods, nodes and Services.

use std::collections::BTreeSet;

use super::prelude::*;
use crate::sources::events::{self, Notice, SandboxFailure, What};
use crate::sources::stuck_objects;
use crate::sources::system_workloads::{self, Workload};

area! { "Network and system workloads":
    network_policy_blocks,
    network_daemonset_empty,
    node_ranges_exhausted,
    cni_unauthorized,
    pod_addresses_exhausted,
    system_workload_failing,
    pod_sandbox_failing,
    service_range_exhausted,
}

/// Pods that get no network for one reason.
struct Sandboxes<'a> {
    /// The Events, from the last 10 minutes on.
    notices: Vec<&'a Notice>,
    pods: usize,
    nodes: BTreeSet<&'a String>,
    owners: Vec<&'a String>,
}

impl<'a> Sandboxes<'a> {
    /// `None` unless such a pod is still stuck, and it was more than a single failure that a retry may clear.
    fn failing(cx: &Context<'a>, why: SandboxFailure) -> Option<Self> {
        let is_it = |notice: &Notice| notice.what == What::SandboxFailed(why);
        let (stuck, last): (Vec<_>, Vec<_>) =
            stuck_objects::with_reasons(cx).filter(|(_, notice)| is_it(notice)).unzip();
        let notices: Vec<_> = events::recent(cx, 600.0).filter(|it| is_it(it)).chain(last.iter().copied()).collect();
        let repeats = notices.len() > 2 || last.iter().any(|it| it.count > 1 || cx.seconds_since(it.first) > 20.0);
        let pods = notices.iter().map(|it| (&it.object.namespace, &it.object.name)).collect::<BTreeSet<_>>().len();
        let (nodes, owners) =
            (notices.iter().flat_map(|it| &it.node).collect(), stuck.iter().map(|it| &it.owner).collect());
        (repeats && !stuck.is_empty()).then_some(Self { notices, pods, nodes, owners })
    }

    /// `on worker-1`, `on 40 nodes`.
    fn place(&self) -> String {
        match self.nodes.len() {
            0 => "on some nodes".into(),
            1..=3 => format!("on {}", names(&self.nodes, 3)),
            many => format!("on {}", count(many, "node")),
        }
    }

    /// Without a `subject`, it is about what the nodes share, or the first of them.
    fn finding(
        &self,
        cx: &Context,
        code: Code,
        severity: Severity,
        subject: Option<String>,
        summary: String,
    ) -> Finding {
        let nodes: Vec<_> = self.nodes.iter().filter_map(|name| Some(&**cx.world.nodes.get(name)?)).collect();
        let factor = crate::analysis::common_factor::of_nodes(cx.world, &nodes).filter(|_| nodes.len() > 3);
        let node = self.nodes.first().map_or(self.notices[0].object.to_string(), |name| format!("Node/{name}"));
        Finding::new(code, severity, subject.or(factor.as_ref().map(|it| it.subject.clone())).unwrap_or(node), summary)
            .evidence([format!(
                "{} failed to get a sandbox, and stay in ContainerCreating. One is {}.",
                count(self.pods, "pod"),
                self.notices[0].object
            )])
            .evidence(factor.into_iter().flat_map(|factor| factor.evidence))
            .log([self.notices[0].message.clone()])
            .affects(self.owners.iter().copied())
            .since(self.notices.iter().map(|notice| notice.first).min())
    }
}

/// The network plugin's DaemonSet.
fn plugin<'a>(cx: &Context<'a>) -> Option<&'a Workload> {
    cx.world.all::<Workload>().find(|it| it.is_network && !it.name.contains("kube-proxy"))
}

#[cfg(test)]
fn fail_sandbox(world: &mut World, message: &str) {
    world.report("Pod/shop/web-1", "FailedCreatePodSandBox", message);
}
