use super::*;
use crate::analysis::install::WhyNotBird;
use crate::analysis::pools;
use crate::analysis::routing::Routing;
use crate::rules::admission::webhook_dead::{fails_in_an_outage, set_policy_command, webhooks};

rule! {
    /// By Calico's configuration, nodes lack the routes to other nodes' pods.
    ///
    /// It is critical. Either the BGP sessions do not carry routes that only BIRD can carry, or neither BIRD nor Felix
    /// programs an IPPool's routes. calico-node stays Ready through this. The finding names the change that caused it,
    /// if undoing that change in the model brings the routes back.
    ///
    /// In a what-if, the change takes pod routes from some node.
    ///
    /// What to do: undo that change. The finding gives the command, and offers it as a guarded action.
    code: "routes-missing",
    needs: [NODES, CALICO],
    also_reads: [ROUTE_REACH],
    runs: [check, check_step],
}

fn check(cx: &Context) -> Vec<Finding> {
    let outage = match &cx.network.in_doubt {
        None => outage::finding(cx, CODE, Critical, None),
        Some(_) if cx.sessions.outside_helps(cx.network) == Some(false) => {
            let why = "Routers outside the cluster could carry the routes, but no session to one brings any in.";
            outage::finding(cx, CODE, Critical, None).map(|finding| finding.evidence([why.into()]))
        }
        Some(_) => None,
    };
    let outage = outage.map(|finding| step_around_webhooks(cx, finding));
    outage.into_iter().chain(cx.network.cached(CODE, of_pools)).collect()
}

fn check_step(what_if: &WhatIf) -> Option<Finding> {
    outage_forecast::finding(what_if, CODE, false)
}

/// A webhook that died with the network also refuses the label that would fix the network.
fn step_around_webhooks(cx: &Context, mut outage: Finding) -> Finding {
    let sets_label = !outage.fix_parts.is_empty();
    let in_the_way = webhooks(cx).filter(|hook| sets_label && hook.covers_nodes);
    let (dead, doubtful): (Vec<_>, Vec<_>) = in_the_way.partition(|hook| fails_in_an_outage(cx, hook));
    let warnings = doubtful.iter().map(|hook| {
        let (name, command) = (&hook.name, set_policy_command(hook, "Ignore"));
        format!("The webhook {name} checks this fix and may be cut off too. If it blocks the fix, first run: {command}")
    });
    outage.evidence.splice(..0, warnings);
    if !dead.is_empty() {
        let all = |policy| dead.iter().map(|hook| set_policy_command(hook, policy)).collect::<Vec<_>>().join(" && ");
        outage.fix = format!("{} && {}; {}", all("Ignore"), outage.fix, all("Fail"));
        let why = "A dead webhook would refuse the label, so the fix steps around it and then puts it back.";
        outage.evidence.insert(0, why.into());
    }
    outage
}

fn of_pools(routing: &Routing) -> Vec<Finding> {
    let finding = |(pool, why, users): (&IpPool, _, usize)| {
        let (reason, fix) = match why {
            WhyNotBird::NotRunning => (
                format!("it needs BIRD, and the backend is {}", routing.install.backend_without_bird.as_deref()?),
                "Set Calico's backend to bird, or switch the pool to VXLAN.".into(),
            ),
            WhyNotBird::TurnedOff => (
                "programClusterRoutes is off for both BIRD and Felix".into(),
                "Set programClusterRoutes to Enabled in the BGPConfiguration default, or in the FelixConfiguration default.".into(),
            ),
            WhyNotBird::NotExported => ("it has disableBGPExport".into(), pools::patch_command(pool, r#""disableBGPExport":false"#)),
        };
        let summary = format!("Pods of IPPool {} cannot be reached from other nodes: {reason}", pool.name);
        let users = count(users, "node");
        let may_be_routed = "If the network under the nodes routes this range by itself, accept this finding.";
        let finding = Finding::new(CODE, Critical, format!("IPPool/{}", pool.name), summary)
            .evidence([format!("Neither BIRD nor Felix programs its routes, and {users} take addresses from it.")])
            .evidence((!pool.ipip).then(|| may_be_routed.into()))
            .evidence(routing.assumed_version())
            .evidence(pool.source.file.as_ref().map(|file| format!("It is in {file}.")));
        Some(finding.fix(fix))
    };
    pools::unrouted(routing).into_iter().filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let outage =
        test.fires(Critical, "Pod network down: node-role.kubernetes.io/master left cp-1, cp-2, cp-3", |world| {
            world.remove_the_label();
            crate::rules::admission::webhook_dead::kill(world);
        });
    assert_eq!(outage.actions, [Offer::new("Restore the label on cp-1, cp-2, cp-3", ["fix", &outage.id])]);
    assert_eq!(outage.fix_parts[0].words(), format!("node label cp-1 cp-2 cp-3 {MASTER}="));
    test.fires(Critical, "it has disableBGPExport", |world| world.put_pool(IpPool { exported: false, ..pool() }));
    test.quiet("Felix programs the routes of a VXLAN pool", |world| {
        world.put_pool(IpPool { vxlan: true, ipip: false, ..pool() });
        world.remove_the_label();
    });

    test.propose_upgrade("1.24");
    test.fires(Critical, "Upgrading to 1.24 would take the pod network down", |_| {});
    test.propose("kubernetes.io/hostname=cp-1", NodeEdit::RemoveLabel(MASTER.into()));
    test.quiet("two reflectors are left", |world| world.edit_node("cp-1", |node| node.cluster_id = None));
}
