//! `quorate status lb` and `quorate status traffic`.

use quorate_core::analysis::balancers::{Binding, Fleet, LinkState, report};
use quorate_core::analysis::traffic;
use quorate_core::analysis::weights::real_share;
use quorate_core::model::{Attachment, Failure, Instance, Route};
use quorate_core::rules;
use quorate_engine::View;
use serde_json::{Value, json};

use super::Answer;
use crate::cli::output::{finding_line, table};

const TARGETS_SHOWN: usize = 20;

pub(super) fn answer(view: &View) -> Answer {
    let (world, bindings) = (&view.world, &view.analysis.balancers);
    let rows = report::tree(world, bindings, None, TARGETS_SHOWN);
    let headline =
        if world.exposure.value.is_some() { report::headline(bindings) } else { "the Services were not read".into() };
    let mut text = vec![format!("Load balancers: {headline}")];
    text.extend((!rows.is_empty()).then(|| table(report::COLUMNS, rows.into_iter().map(|row| row.cells))));
    let findings: Vec<_> = view.analysis.findings_of(&rules::balancers::AREA).collect();
    text.extend(findings.iter().map(|it| finding_line(it)));

    let nodes = world.nodes.objects();
    let fleet = Fleet::new(&nodes, world.cloud.value.as_deref(), None);
    let group = |attachment: &Attachment| {
        let target = |it: &report::TargetRow| {
            json!({
                "address": it.target.address, "subnet": it.target.subnet, "health": it.state.map(|it| &it.status),
                "vm": it.vm.map(|vm| &vm.id), "vm_status": it.vm.map(|vm| &vm.status), "zone": it.vm.map(|vm| &vm.zone),
                "node": it.node, "found_by": it.rule,
            })
        };
        let compared = bindings.groups.iter().find(|it| it.group.id == attachment.group);
        json!({
            "id": attachment.group,
            "name": compared.map(|it| &it.group.name),
            "expected": compared.filter(|it| it.is_compared).map(|it| it.wanted),
            "targets": report::targets(world, &fleet, attachment).iter().map(target).collect::<Vec<_>>(),
        })
    };
    let service = |it: &Binding| {
        let balancer = it.balancer.as_ref().map(|(it, rule)| {
            json!({
                "id": it.id, "name": it.name, "status": it.status, "found_by": rule, "listeners": it.listeners,
                "target_groups": it.attached.iter().map(group).collect::<Vec<_>>(),
            })
        });
        json!({
            "name": it.service.key,
            "addresses": it.service.addresses,
            "state": it.weakest().map_or(LinkState::Fine, |link| link.state),
            "links": it.links,
            "balancer": balancer,
        })
    };
    let services = world.exposure.value.as_ref().map(|_| bindings.services.iter().map(service).collect::<Vec<_>>());
    Answer { json: json!({ "services": services, "findings": findings }), text }
}

pub(super) fn routes(view: &View) -> Answer {
    let (world, rows) = (&view.world, traffic::rows(&view.world));
    let findings: Vec<_> = view.analysis.findings_of(&rules::traffic::AREA).collect();
    let mut text = vec![match rows.len() {
        0 => "Traffic: the settings have no [traffic.NAME]".into(),
        _ => table(traffic::COLUMNS, rows.into_iter().map(|(_, cells)| cells)),
    }];
    text.extend(findings.iter().copied().map(finding_line));
    let instance = |route: &Route, place: String, outcome: Option<&Result<Instance, Failure>>| match outcome {
        Some(Ok(it)) => {
            let down: Vec<_> = route.servers().filter(|name| it.is_down(name)).collect();
            json!({ "name": place, "percent": real_share(route, it, &it.weights(route)), "weights": it.weights(route), "down": down })
        }
        Some(Err(why)) => json!({ "name": place, "percent": null, "error": why.detail }),
        None => json!({ "name": place, "percent": null }),
    };
    let routes = world.traffic.values().map(|(route, reading)| {
        let places = route.edge.instances().into_iter().enumerate();
        let all = places.map(|(i, place)| instance(route, place, reading.value.as_ref().and_then(|all| all.get(i))));
        json!({ "name": route.name, "instances": all.collect::<Value>() })
    });
    Answer { json: json!({ "routes": routes.collect::<Value>(), "findings": findings }), text }
}
