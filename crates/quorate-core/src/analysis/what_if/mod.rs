//! What a proposed change would cause, kept apart from what is wrong already.

mod dependents;
mod imagined;
mod patches;
pub mod proposal;
mod routes;
mod shift;
mod steps;
mod upgrade;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::network::Network;
use super::selector_uses::{self, SelectorUse};
use super::upgrade::Route;
use super::{Analysis, findings, unchecked};
use crate::model::text::{count, names};
use crate::model::{
    About, Failure, Finding, Node, Objects, Problem, Proposal, Selects, Severity, Time, Unchecked, World,
};
use shift::Shift;
use steps::Step;

#[derive(Clone, Debug)]
pub struct Forecast {
    /// The findings after the change. Those that it causes are marked `introduced`.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// What happens to the nodes, a line for each step.
    pub steps: Vec<String>,
}

/// The label names that a proposal takes away or changes.
pub fn labels_at_stake(world: &World, proposal: &Proposal) -> Vec<String> {
    let steps = steps::all(proposal, Route::of(world, proposal).as_ref());
    steps.iter().flat_map(Step::labels).map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Fails if the proposal makes no sense for this cluster.
pub fn forecast(world: &World, present: &Analysis, proposal: &Proposal, now: Time) -> Result<Forecast, Failure> {
    let route = Route::of(world, proposal);
    proposal::check_against(world, proposal, route.as_ref())?;
    let steps = steps::all(proposal, route.as_ref());
    let uses = selector_uses::parsed(world);
    let mut forecast = Forecast { findings: Vec::new(), unchecked: present.unchecked.clone(), steps: Vec::new() };

    let mut nodes = world.nodes.objects();
    for (i, step) in steps.iter().enumerate() {
        let after: Objects<Node> =
            Arc::new(nodes.iter().filter_map(|(name, node)| Some((name.clone(), step.apply(node)?))).collect());
        let pairs = nodes.values().map(|node| (node.clone(), after.get(&node.name).cloned()));
        let touched: Vec<_> = pairs.filter(|(before, after)| after.as_ref() != Some(before)).collect();
        let listed = names(&touched.iter().map(|(node, _)| &node.name).collect::<Vec<_>>(), 5);
        // Files may hold no nodes, or only some. Then each selector is tried on nodes imagined for it.
        let imagine = world.is_from_files() && touched.is_empty() && !step.names_any_of(&nodes);
        forecast.steps.push(match touched.len() {
            0 if imagine => {
                format!("{}: no such node is in the files, so each selector is tried on nodes like them.", step.title)
            }
            0 => format!("{}: no node changes.", step.title),
            n => format!("{}: {} ({}).", step.title, count(n, "node"), listed),
        });
        let scene = Scene {
            world,
            uses: &uses,
            steps: &steps[..=i],
            before: &nodes,
            after: &after,
            touched: &touched,
            imagine,
        };
        for finding in scene.consequences(present).into_iter().map(|finding| Finding { introduced: true, ..finding }) {
            match forecast.findings.iter_mut().find(|earlier| earlier.id == finding.id) {
                Some(earlier) if finding.severity < earlier.severity => *earlier = finding,
                Some(_) => {}
                None => forecast.findings.push(finding),
            }
        }
        nodes = after;
    }
    forecast.findings.extend(mentions(world));
    if let Some(route) = &route {
        if let Some(from) = route.from.filter(|from| (from.major, from.minor) == (route.to.major, route.to.minor)) {
            forecast.steps.push(format!(
                "The cluster is at {from} already, so no minor release lies on the way to {}.",
                route.to
            ));
        }
        forecast.findings.extend(upgrade::findings(world, present, &uses, route));
        forecast.unchecked.extend(upgrade::gaps(world, route));
    }
    if !world.is_from_files()
        && world.inventory.value.as_ref().is_none_or(|inventory| !inventory.thorough)
        && world.inventory.failure.is_none()
    {
        let why = match world.server.is_some() || world.source_label().is_some() {
            _ if world.is_recorded => Failure::new(
                Problem::NotConfigured,
                "pods, volumes and other objects were not being read at this moment of the recording",
                "Try it on the cluster.",
            ),
            true => Failure::new(
                Problem::TimedOut,
                "pods, volumes and other objects have not been read yet",
                "Wait for them.",
            ),
            false => Failure::new(Problem::NotConfigured, "there is no kubeconfig", "Pass --kubeconfig."),
        };
        forecast.unchecked.push(Unchecked::new(About::Other, "Workloads", &why));
    }
    carry_over(&mut forecast, world, present, nodes, now);
    forecast.findings = findings::in_order(world, forecast.findings);
    Ok(forecast)
}

/// One step, with the nodes on either side of it.
struct Scene<'a> {
    world: &'a World,
    uses: &'a [SelectorUse],
    /// Those so far; the last is the one being taken.
    steps: &'a [Step],
    before: &'a Objects<Node>,
    after: &'a Objects<Node>,
    touched: &'a [shift::Pair],
    imagine: bool,
}

impl Scene<'_> {
    fn consequences(&self, present: &Analysis) -> Vec<Finding> {
        let on_nodes = self.uses.iter().filter(|usage| usage.dependency.selects <= Selects::HostEndpoints);
        let shifts: Vec<_> = on_nodes.filter_map(|usage| Shift::of(self, usage, self.imagine)).collect();
        let mut findings = routes::findings(self, present, &shifts);
        findings.extend(
            shifts
                .iter()
                .filter(|shift| !shift.usage.is_peering())
                .filter_map(|shift| dependents::finding(self, shift)),
        );
        findings.extend(dependents::services(self, &shifts));
        findings.extend(dependents::etcd(self, present));
        findings
    }

    fn step(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }
}

/// Adds what is wrong already, less what the change mends, and the weaknesses that the change leaves behind.
fn carry_over(forecast: &mut Forecast, world: &World, present: &Analysis, nodes: Objects<Node>, now: Time) {
    let mut later = world.clone();
    later.departed.extend(
        world.nodes.iter().filter(|node| !nodes.contains_key(&node.name)).flat_map(|n| [n.ipv4, n.ipv6]).flatten(),
    );
    later.nodes.value = world.nodes.value.as_ref().map(|_| nodes);
    let network = Network::of(&later);
    let (before, after) = (
        findings::of_configuration(world, &present.network, None, now),
        findings::of_configuration(&later, &network, None, now),
    );
    let same =
        |a: &Finding, b: &Finding| a.id == b.id || [a, b].iter().all(|finding| finding.code.starts_with("routes-"));
    let mended = |finding: &Finding| {
        before.iter().any(|other| same(finding, other)) && !after.iter().any(|other| same(finding, other))
    };
    let is_mended_symptom = |finding: &Finding| {
        present.findings.iter().any(|cause| Some(&cause.id) == finding.caused_by.as_ref() && mended(cause))
    };

    if let Some(gap) = unchecked::reach(&network).map(|why| Unchecked::new(About::Reach, "Route reach", &why)) {
        forecast.unchecked.retain(|other| other.about != About::Reach);
        forecast.unchecked.extend((!network.planes.is_empty() || present.unchecked.contains(&gap)).then_some(gap));
    }
    let outage = forecast.findings.iter().any(|finding| finding.code.starts_with("routes-"));
    let new_flaws = network.flaws.iter().filter(|flaw| !outage && before.iter().all(|other| other.id != flaw.id));
    forecast.findings.extend(new_flaws.map(|flaw| Finding { introduced: true, ..flaw.clone() }));
    let standing = present.findings.iter().filter(|finding| finding.code != findings::selectors::NEXT_UPGRADE);
    forecast.findings.extend(standing.filter(|finding| !mended(finding) && !is_mended_symptom(finding)).cloned());
}

fn mentions(world: &World) -> impl Iterator<Item = Finding> {
    world.inventory.value.iter().flat_map(|inventory| &inventory.mentions).map(|mention| {
        let summary = format!("{} mentions {} at {}", mention.object, mention.label, mention.pointer);
        let finding = Finding::new("label-mentioned", Severity::Warning, mention.object.to_string(), summary)
            .part(&mention.pointer)
            .evidence(mention.object.file.iter().map(|file| format!("It is in {file}.")))
            .fix(
                "Check what that field means. If it is a selector, add its kind to the selectors file in the settings.",
            );
        Finding { introduced: true, ..finding }
    })
}
