//! What the controller made and no longer keeps: balancers without a Service, and routes that lead astray.

use super::{Comparison, Scene, is_settling};
use crate::model::text::{count, shell_word};
use crate::model::{Balancer, Finding, NodeRoute, Severity, Time, World, seconds_between};

/// The Services were read at another moment than the balancers.
const YOUNG_SECONDS: f64 = 120.0;

pub fn balancers(scene: &Scene, ours: &[Comparison]) -> Vec<Finding> {
    let Some(cloud) = scene.cloud else { return Vec::new() };
    let is_made_for_a_service = |it: &Balancer| {
        let hex =
            it.name.strip_prefix('a').filter(|rest| rest.len() == 31 && rest.bytes().all(|c| c.is_ascii_hexdigit()));
        hex.is_some() || it.labels.contains_key("service-uid")
    };
    // Another cluster in the folder names its balancers alike, but has its own targets.
    let leads_here = |it: &Balancer| {
        it.attached.iter().filter_map(|it| cloud.group(&it.group)).any(|group| {
            ours.iter().any(|own| own.group.id == group.id)
                || group.targets.iter().any(|target| matches!(scene.fleet.behind(target), (Some(_), Some(_))))
        })
    };
    let is_orphan = |it: &&Balancer| {
        is_made_for_a_service(it)
            && leads_here(it)
            && it.status != "DELETING"
            && it.created.is_none_or(|at| seconds_between(at, scene.now) > YOUNG_SECONDS)
            && scene.balancers().all(|(_, bound)| bound.id != it.id)
    };
    let finding = |it: &Balancer| {
        let summary = format!("The balancer {} leads to this cluster, but belongs to no Service", it.name);
        let listeners = it
            .listeners
            .iter()
            .map(|it| format!("{}:{} still goes to the nodes' port {}.", it.address, it.port, it.target_port));
        Finding::new("lb-orphan", Severity::Warning, format!("NetworkLoadBalancer/{}", it.name), summary)
            .evidence(listeners)
            .evidence(
                ["A Service that is made again, or lost to a restore of etcd, leaves its balancer behind.".into()],
            )
            .fix(format!(
                "If nothing uses its address: yc load-balancer network-load-balancer delete {}",
                shell_word(&it.id)
            ))
    };
    cloud.balancers.iter().filter(is_orphan).map(finding).collect()
}

pub fn routes(scene: &Scene, world: &World, now: Time) -> Vec<Finding> {
    let nodes = scene.fleet.nodes;
    let fault = |route: &NodeRoute| {
        let NodeRoute { node: name, destination, next_hop } = route;
        let Some(node) = nodes.get(name).map(|node| &node.cloud) else {
            return Some(format!("{destination} goes to {name}, which is no node."));
        };
        match (&node.pod_cidr, &node.internal_ip) {
            (Some(own), _) if own != destination => {
                Some(format!("{destination} goes to {name}, whose pods are in {own}."))
            }
            (_, Some(own)) if own != next_hop => {
                Some(format!("{destination} goes to {next_hop}, but {name} is at {own}."))
            }
            _ => None,
        }
    };
    let of_table = |(table, routes): (&String, &Vec<NodeRoute>)| {
        routes.iter().find(|route| nodes.contains_key(&route.node))?;
        let stale: Vec<_> =
            routes.iter().filter(|route| !is_settling(world, &route.node, now)).filter_map(fault).collect();
        let summary = format!(
            "The route table {table} has {}: {}",
            count(stale.len(), "stale route"),
            stale.first()?.trim_end_matches('.')
        );
        let fix = format!(
            "The controller never checks a next hop. Remove those routes, and it makes them anew: yc vpc route-table get {}",
            shell_word(table)
        );
        Some(
            Finding::new("vpc-route-stale", Severity::Warning, format!("RouteTable/{table}"), summary)
                .evidence(stale.into_iter().take(20))
                .fix(fix),
        )
    };
    scene.cloud.iter().flat_map(|cloud| &cloud.routes).filter_map(of_table).collect()
}
