use super::*;
use crate::model::text::span;
use crate::rules::hosts::host_clock_skew;
use crate::sources::api_servers::{self, Route};
use crate::sources::leader_leases::{CLOCK_TOLERANCE_SECONDS, Lease};
use crate::sources::node_leases::NodeLease;

rule! {
    /// The clock of a node, a leader or an API server is over 30 s off from the others.
    ///
    /// It is a warning, and critical from 5 minutes, when new tokens and certificates are refused. It shows in the
    /// times that they write into Leases. This machine's own clock does not count.
    ///
    /// What to do: fix the time service there. Then restart the pods whose tokens were issued at the wrong time.
    code: "clock-skew",
    also_reads: [NODE_LEASES, LEADER_LEASES, API_SERVERS],
    caused_by: [host_clock_skew] if |_, symptom, cause| symptom.subject.rsplit('/').next() == cause.subject.rsplit('/').next(),
}

/// Each subject with the seconds by which it is ahead.
fn offsets(cx: &Context) -> Vec<(String, i64)> {
    let nodes: Vec<_> = cx
        .world
        .all::<NodeLease>()
        .filter(|it| it.clock_offset != 0)
        .map(|it| (format!("Node/{}", it.node), it.clock_offset))
        .collect();
    let is_alike = |offset: i64| nodes.iter().filter(|(_, own)| (own - offset).abs() <= 20).count();
    if let Some((_, offset)) = nodes
        .first()
        .filter(|(_, offset)| is_alike(*offset) >= 3 && is_alike(*offset) * 5 >= cx.world.nodes.count().min(500) * 4)
    {
        return vec![("APIServer/kube-apiserver".into(), -offset)];
    }
    let mut servers: Vec<_> = api_servers::direct_routes(cx.world).filter(|route| route.answers()).collect();
    // Of two, the one that agrees with us is taken to be right.
    servers.sort_by_key(|route| route.clock_offset.abs());
    let usual = servers.get(servers.len().saturating_sub(1) / 2).map_or(0, |route| route.clock_offset);
    let server = |route: &&Route| (format!("APIServer/{}", route.name()), route.clock_offset - usual);
    let servers = servers.iter().map(server).filter(|(_, offset)| offset.abs() as f64 > CLOCK_TOLERANCE_SECONDS);
    // A leader's clock is its node's.
    let leaders =
        cx.world.all::<Lease>().filter(|it| it.is_leader() && it.clock_offset != 0 && is_alike(it.clock_offset) == 0);
    nodes.iter().cloned().chain(servers).chain(leaders.map(|it| (links::lease_of(&it.name), it.clock_offset))).collect()
}

fn check(cx: &Context) -> Option<Finding> {
    let mut all = offsets(cx);
    all.sort_by_key(|(_, offset)| std::cmp::Reverse(offset.abs()));
    let describe = |(subject, offset): &(String, i64)| {
        let whose = subject
            .replace("Lease/kube-system/", "the leader of ")
            .replace("APIServer/", "API server ")
            .replace("Node/", "node ");
        format!(
            "The clock of {whose} is {} {}",
            span(offset.unsigned_abs()),
            if *offset > 0 { "ahead" } else { "behind" }
        )
    };
    let worst = all.first()?;
    let more = if all.len() > 1 {
        format!(
            ", and {} wrong too",
            if all.len() == 2 { "another is".into() } else { format!("{} others are", all.len() - 1) }
        )
    } else {
        String::new()
    };
    let mut finding = Finding::new(CODE, if worst.1.abs() >= 300 { Critical } else { Warning }, &worst.0, describe(worst) + &more)
        .evidence(all.iter().take(8).map(|it| describe(it) + ", by the time in its Lease or its answers."))
        .fix("Check the time service there, as with `timedatectl`. Then restart the pods whose tokens were issued at the wrong time.");
    finding.other_subjects.extend(all.into_iter().map(|(subject, _)| subject));
    Some(finding)
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let skew = |nodes: &'static [&str], clock_offset| {
        move |world: &mut World| {
            world.keep(nodes.iter().map(|node| NodeLease {
                node: (*node).into(),
                clock_offset,
                ..NodeLease::default()
            }))
        }
    };
    let servers = |offsets: [i64; 3]| {
        move |world: &mut World| {
            world.keep(
                NODE_NAMES
                    .into_iter()
                    .zip(offsets)
                    .map(|(node, clock_offset)| Route { clock_offset, ..direct_route(node, Default::default()) }),
            )
        }
    };
    test.fires(Critical, "The clock of node worker-1 is 15m ahead", skew(&["worker-1"], 900));
    test.fires(Warning, "The clock of API server kube-apiserver is 60s ahead", skew(&NODE_NAMES, -60));
    test.fires(Critical, "API server cp-3 is 10m behind", servers([0, 0, -600]));
    test.quiet("our own clock is wrong", servers([600; 3]));
}
