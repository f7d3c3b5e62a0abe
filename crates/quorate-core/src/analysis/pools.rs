//! IPPools that cannot work, however well the nodes peer.

use std::sync::Arc;

use super::install::{Programmer, WhyNotBird};
use super::routing::Routing;
use super::selector::Selector;
use crate::model::text::{count, names, shell_word};
use crate::model::{Finding, IpPool, Node, Severity, World, group_of};

/// A pool that pods can take addresses from, with its node selector.
struct OpenPool<'a>(&'a IpPool, Option<Selector>);

impl OpenPool<'_> {
    fn serves(&self, node: &Node) -> bool {
        node.address(self.0.family).is_some() && self.1.as_ref().is_none_or(|selector| selector.selects(node))
    }
}

pub fn findings(world: &World, routing: &Routing) -> Vec<Finding> {
    let open = routing.pools.values().filter(|pool| pool.for_workloads && !pool.disabled);
    let open: Vec<_> = open
        .map(|pool| OpenPool(pool, pool.node_selector.as_deref().and_then(|text| Selector::calico(text).ok())))
        .collect();
    // Calico gives a node an address only where it runs the pod network.
    let nodes: Vec<_> = routing.nodes.values().filter(|node| node.ipv4.or(node.ipv6).is_some()).collect();
    let unrouted = open.iter().filter_map(|pool| unrouted(routing, pool, &nodes));
    unrouted.chain(no_pool(world, routing, &open, &nodes)).collect()
}

fn patch(pool: &IpPool, spec: &str) -> String {
    let group = pool.source.api_version.as_deref().map(|it| format!(".{}", group_of(it))).unwrap_or_default();
    let [kind, name] = [&format!("ippools{group}"), &pool.name].map(|word| shell_word(word));
    format!(r#"kubectl patch {kind} {name} --type=merge -p '{{"spec":{{{spec}}}}}'"#)
}

fn unrouted(routing: &Routing, open: &OpenPool, nodes: &[&Arc<Node>]) -> Option<Finding> {
    let (pool, install) = (open.0, &routing.install);
    let Programmer::Nobody(why) = routing.programmer(pool) else { return None };
    let in_family = || nodes.iter().filter(|node| node.address(pool.family).is_some());
    let users = in_family().filter(|node| open.serves(node)).count();
    (!pool.manual && users > 0 && in_family().count() > 1).then_some(())?;
    let (reason, fix) = match why {
        WhyNotBird::NotRunning => (
            format!("it needs BIRD, and the backend is {}", install.backend_without_bird.as_deref()?),
            "Set Calico's backend to bird, or switch the pool to VXLAN.".into(),
        ),
        WhyNotBird::TurnedOff => (
            "programClusterRoutes is off for both BIRD and Felix".into(),
            "Set programClusterRoutes to Enabled in the BGPConfiguration default, or in the FelixConfiguration default."
                .into(),
        ),
        WhyNotBird::NotExported => ("it has disableBGPExport".into(), patch(pool, r#""disableBGPExport":false"#)),
    };
    let summary = format!("Pods of IPPool {} cannot be reached from other nodes: {reason}", pool.name);
    let evidence = [
        Some(format!(
            "Neither BIRD nor Felix programs its routes, and {} take addresses from it.",
            count(users, "node")
        )),
        (!pool.ipip).then(|| "If the network under the nodes routes this range by itself, accept this finding.".into()),
        routing.assumed_version(),
        pool.source.file.as_ref().map(|file| format!("It is in {file}.")),
    ];
    let finding = Finding::new("routes-missing", Severity::Critical, format!("IPPool/{}", pool.name), summary);
    Some(finding.evidence(evidence.into_iter().flatten()).fix(fix))
}

fn no_pool(world: &World, routing: &Routing, open: &[OpenPool], nodes: &[&Arc<Node>]) -> Option<Finding> {
    // Files may leave the pools out, and a cluster may have left Calico.
    let should_have_one = !world.is_from_files() && world.ip_pools.value.is_some() && world.has_calico_node();
    (!routing.install.is_policy_only() && (should_have_one || !routing.pools.is_empty())).then_some(())?;
    let has_pool = |node: &Node, manual: bool| open.iter().any(|pool| pool.0.manual == manual && pool.serves(node));
    let bare: Vec<_> = nodes.iter().filter(|node| !has_pool(node, false)).collect();
    let first = bare.first()?;
    let disabled: Vec<_> = routing.pools.values().filter(|pool| pool.for_workloads && pool.disabled).collect();
    let named =
        |subject: String, severity, summary: String| Finding::new("ip-pool-missing", severity, subject, summary);
    let finding = match disabled.first() {
        Some(pool) if open.is_empty() => {
            let all = names(&disabled.iter().map(|pool| &pool.name).collect::<Vec<_>>(), 3);
            let summary = format!("New pods get no address: every IPPool is disabled ({all})");
            named(format!("IPPool/{}", pool.name), Severity::Critical, summary).fix(patch(pool, r#""disabled":false"#))
        }
        None if open.is_empty() => {
            let summary = "New pods get no address: Calico has no IPPool for pods".into();
            named("IPPool/default-ipv4-ippool".into(), Severity::Critical, summary)
                .fix("Create the IPPool again, with the CIDR that the running pods have.")
        }
        _ => {
            // A node that is kept for pods on the host's network needs no pool, and pods may ask for a manual one.
            let is_reserved = |node: &Node| node.taints.iter().any(|it| it.effect != "PreferNoSchedule");
            let may_be_meant = bare.iter().all(|node| is_reserved(node) || has_pool(node, true));
            let all: Vec<_> = bare.iter().map(|node| &node.name).collect();
            let summary =
                format!("New pods on {} get no address: no enabled, automatic IPPool is for them", names(&all, 3));
            named(
                format!("Node/{}", first.name),
                if may_be_meant { Severity::Warning } else { Severity::Critical },
                summary,
            )
            .also_about("Node", all)
            .evidence(disabled.iter().map(|pool| format!("IPPool {} is disabled.", pool.name)))
            .fix("Enable or add a pool of their IP family, or give them the label that a pool's nodeSelector asks for.")
        }
    };
    Some(finding.evidence(["Running pods keep the addresses that they have.".into()]))
}
