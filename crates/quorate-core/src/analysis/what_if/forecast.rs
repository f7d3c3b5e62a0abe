//! Takes a proposal's steps in turn, and asks the rules about each.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Outcome, Shift, Upgrade, WhatIf, proposal, steps};
use crate::analysis::network::Network;
use crate::analysis::sessions::Sessions;
use crate::analysis::upgrade::{Route, data};
use crate::analysis::{Analysis, Facts, selector_uses};
use crate::model::text::{count, names};
use crate::model::{Failure, Finding, Node, Objects, Problem, Proposal, Selects, Time, Unchecked, World};
use crate::rules::routes::{self, ip_pool_missing, is_outage, no_bgp_address};
use crate::rules::selectors::label_leaves_next_upgrade;
use crate::rules::{self, Context, Rule, upgrade};
use crate::sources::{CALICO, NODES, ROUTE_REACH, WORKLOADS, route_reach, workloads};

#[derive(Clone, Debug)]
pub struct Forecast {
    /// The findings after the change. Those that it causes are marked `introduced`.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// What happens to the nodes, a line for each step.
    pub steps: Vec<String>,
}

/// Fails if the proposal makes no sense for this cluster.
pub fn forecast(world: &World, present: &Analysis, proposal: &Proposal, now: Time) -> Result<Forecast, Failure> {
    let present = present.unsilenced();
    let route = Route::of(world, proposal);
    proposal::check_against(world, proposal, route.as_ref())?;
    let (steps, uses) = (steps::all(world, proposal, route.as_ref()), &selector_uses::parsed(world));
    let context = &Context::new(present.facts(world, now), &present.sources);
    let mut forecast = Forecast { findings: Vec::new(), unchecked: present.unchecked.clone(), steps: Vec::new() };

    let mut nodes = world.nodes.objects();
    for (i, step) in steps.iter().enumerate() {
        let after: Objects<Node> =
            Arc::new(nodes.iter().filter_map(|(name, node)| Some((name.clone(), step.apply(node)?))).collect());
        let pairs = nodes.values().map(|node| (node.clone(), after.get(&node.name).cloned()));
        let touched: &Vec<_> = &pairs.filter(|(before, after)| after.as_ref() != Some(before)).collect();
        let listed = names(touched.iter().map(|(node, _)| &node.name), 5);
        // Files may hold no nodes, or only some. Then each selector is tried on nodes imagined for it.
        let imagine = world.is_from_files() && touched.is_empty() && !step.names_any_of(&nodes);
        let effect = match touched.len() {
            0 if imagine => {
                "the files hold no Node that it changes, so each selector is tested on every combination of its labels"
                    .into()
            }
            0 => "no node changes".into(),
            n => format!("{} ({listed})", count(n, "node")),
        };
        forecast.steps.push(format!("{}: {effect}.", step.title));
        let (steps, shifts) = (&steps[..=i], Vec::new());
        let what_if = WhatIf { context, uses, steps, before: &nodes, after: &after, touched, shifts, routes: None };
        let of_earlier_steps = forecast.findings.len();
        for finding in check_step(what_if, imagine) {
            match forecast.findings[..of_earlier_steps].iter_mut().find(|earlier| earlier.key() == finding.key()) {
                Some(earlier) if finding.severity < earlier.severity => *earlier = finding,
                Some(_) => {}
                None => forecast.findings.push(finding),
            }
        }
        nodes = after;
    }
    if let Some(route @ Route { from, to, .. }) = &route {
        if let Some(from) = from.filter(|from| (from.major, from.minor) == (to.major, to.minor)) {
            let step = format!("The cluster is at {from} already, so no minor release lies on the way to {to}.");
            forecast.steps.push(step);
        }
        let checks = rules::all().filter(|rule| context.can_run(rule)).filter_map(|rule| rule.check_upgrade);
        forecast.findings.extend(checks.flat_map(|check| check(&Upgrade { context, uses, route })));
        forecast.unchecked.extend(upgrade_gaps(world, route));
    }
    forecast.unchecked.extend(why_shallow(world).map(|why| Unchecked::new(workloads::LABEL, &why)));
    carry_over(&mut forecast, context, present, nodes, route.is_some());
    forecast.findings = rules::order(world, forecast.findings);
    Ok(forecast)
}

fn check_step(mut what_if: WhatIf, imagine: bool) -> Vec<Finding> {
    let on_nodes = what_if.uses.iter().filter(|usage| usage.dependency.selects <= Selects::HostEndpoints);
    what_if.shifts = on_nodes.filter_map(|usage| Shift::of(&what_if, usage, imagine)).collect();
    let routing = what_if.network.routing.as_ref().filter(|_| !imagine && !what_if.network.planes.is_empty());
    what_if.routes = routing.map(|routing| Outcome::worst(&what_if, routing));

    let runnable = rules::all().filter(|rule| what_if.can_run(rule));
    let of_step: Vec<_> =
        runnable.clone().filter_map(|rule| rule.check_step).flat_map(|check| check(&what_if)).collect();
    let of_shift = |shift| runnable.clone().find_map(|rule| rule.check_shift?((&what_if, shift)).pop());
    let is_new = |it: &Finding| of_step.iter().all(|other| (&other.subject, &other.parts) != (&it.subject, &it.parts));
    let of_shifts: Vec<_> = what_if.shifts.iter().filter_map(of_shift).filter(is_new).collect();
    let mut findings: Vec<_> = of_step.into_iter().chain(of_shifts).map(Finding::introduced).collect();
    rules::link(&what_if, &mut findings);
    findings
}

/// Why the objects that are read only for a what-if are missing.
fn why_shallow(world: &World) -> Option<Failure> {
    let is_thorough = world.inventory.value.as_ref().is_some_and(|inventory| inventory.thorough);
    (!world.is_from_files() && !is_thorough && world.inventory.failure.is_none()).then_some(())?;
    Some(if world.is_recorded {
        let detail = "pods, volumes and other objects were not being read at this moment of the recording";
        Failure::new(Problem::NotConfigured, detail, "Try it on the cluster.")
    } else if world.server.is_some() || world.source_label().is_some() {
        Failure::new(Problem::TimedOut, "pods, volumes and other objects have not been read yet", "Wait for them.")
    } else {
        Failure::new(Problem::NotConfigured, "no kubeconfig was found", "Pass --kubeconfig.")
    })
}

fn upgrade_gaps(world: &World, &Route { from, to, platform, .. }: &Route) -> Vec<Unchecked> {
    let (oldest, newest, mut gaps) = (data().oldest, data().newest, Vec::new());
    let mut add = |label, problem, detail: String, next_step| {
        gaps.push(Unchecked::new(label, &Failure::new(problem, detail, next_step)));
    };
    let read_notes = "Read the release notes: no data does not mean safe.";
    if to.major > 1 || to.minor > newest {
        let detail = format!("there is no data past 1.{newest}, and the target is {to}");
        add("Upgrade", Problem::NoData, detail, read_notes);
    }
    if from.map_or(to.minor, |from| from.minor.saturating_add(1)) < oldest && to.major == 1 {
        add("Upgrade", Problem::NoData, format!("there is no data before 1.{oldest}"), read_notes);
    }
    if from.is_none() {
        let detail = format!("the current version is not known, so every release from 1.{oldest} is checked");
        add("Current version", Problem::NotConfigured, detail, "Pass --upgrade-from.");
    }
    if platform.label_change.is_none() && !platform.is_managed {
        let unknown = || format!("this is {}, so kubeadm's label and taint changes are not applied", platform.name);
        let detail = platform.label_note.clone().unwrap_or_else(unknown);
        add("Node labels", Problem::NotInstalled, detail, "Check your distribution's notes, and try --remove-label.");
    }
    let metric =
        world.inventory.value.as_ref().and_then(|inventory| inventory.deprecated_calls.as_ref()?.as_ref().err());
    gaps.extend(metric.map(|failure| Unchecked::new("Calls to removed APIs", failure)));
    gaps.extend(world.left_out().filter(|_| !world.is_from_files()).map(|(what, why)| Unchecked::new(what, why)));
    gaps
}

/// Adds what is wrong already, less what the change fixes, and the weaknesses that the change leaves behind.
fn carry_over(forecast: &mut Forecast, facts: &Facts, present: &Analysis, nodes: Objects<Node>, is_upgrade: bool) {
    let mut later = facts.world.clone();
    let gone = facts.world.nodes.iter().filter(|node| !nodes.contains_key(&node.name));
    later.departed.extend(gone.flat_map(|node| [node.ipv4, node.ipv6]).flatten());
    later.nodes.value = facts.world.nodes.value.as_ref().map(|_| nodes);
    let network = Network::of(&later);

    // Only what follows from objects alone can be worked out for nodes that do not exist yet.
    let reads_only_objects =
        |rule: &Rule| rule.sources().all(|it| [&NODES, &CALICO, &ROUTE_REACH, &WORKLOADS].contains(&it));
    let [before, after] = [(facts.world, facts.network), (&later, &network)].map(|(world, network)| {
        let sessions = &Sessions::default();
        Context::new(Facts { world, network, sessions, ..*facts }, &present.sources).check(reads_only_objects)
    });
    let is_among = |it: &Finding, all: &[Finding]| {
        all.iter().any(|other| it.id == other.id || (is_outage(it.code) && is_outage(other.code)))
    };
    let is_fixed = |finding: &Finding| is_among(finding, &before) && !is_among(finding, &after);
    let has_fixed_cause = |symptom: &Finding| {
        present.findings.iter().any(|cause| Some(&cause.id) == symptom.caused_by.as_ref() && is_fixed(cause))
    };

    if let Some(why) = route_reach::why_unknown(&network) {
        let gap = ROUTE_REACH.claim(Unchecked::new(route_reach::LABEL, &why), facts);
        forecast.unchecked.retain(|other| !ROUTE_REACH.owns(other));
        forecast.unchecked.extend((!network.planes.is_empty() || present.unchecked.contains(&gap)).then_some(gap));
    }
    // The steps have reported lost routes and pools in their own words.
    let is_weakness = |it: &&Finding| {
        routes::AREA.has(it.code)
            && !is_outage(it.code)
            && ![ip_pool_missing::CODE, no_bgp_address::CODE].contains(&it.code)
    };
    if !forecast.findings.iter().any(|finding| is_outage(finding.code)) {
        let new = after.iter().filter(is_weakness).filter(|it| !is_among(it, &before));
        forecast.findings.extend(new.cloned().map(Finding::introduced));
    }
    // The upgrade has judged some of them again, with what is right for its target.
    let again: HashSet<_> = forecast.findings.iter().map(|finding| finding.id.clone()).collect();
    let is_standing =
        |it: &&Finding| it.code != label_leaves_next_upgrade::CODE && (is_outage(it.code) || !again.contains(&it.id));
    let is_judged_again =
        |it: &Finding| is_upgrade && facts.world.is_from_files() && upgrade::BY_VERSION.contains(&it.code);
    let standing = present.findings.iter().filter(is_standing).filter(|it| !is_judged_again(it));
    forecast.findings.extend(standing.filter(|finding| !is_fixed(finding) && !has_fixed_cause(finding)).cloned());
}
