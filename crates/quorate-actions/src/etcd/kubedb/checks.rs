//! The guards of a request.

use quorate_backends::json::items;
use quorate_backends::kubedb::{decode, definition_ref, request_ref};
use quorate_backends::kubernetes::Api;
use quorate_core::analysis::quorum::Quorum;
use quorate_core::model::text::names;
use quorate_core::model::{Failure, Guard, Host, OpsRequest, Shift, resources};
use serde_json::Value;

use super::is_in_place;
use super::spec::{CONTAINER, replicas, size};
use crate::etcd::link::{EtcdView, MemberRole, pod_of};
use crate::etcd::{capacity, guards};
use crate::work::Assessment;

pub async fn of_members(
    api: &Api,
    found: &mut Assessment,
    request: &Value,
    change: Option<&Shift>,
    database: &Value,
    view: &EtcdView,
) {
    let kind = request["spec"]["type"].as_str().unwrap_or_default();
    if kind == "MoveLeader" {
        let to = request["spec"]["moveLeader"]["newLeader"].as_str().and_then(|pod| view.member(pod));
        return found.guards.extend([guards::held(view), guards::successor(to)]);
    }
    found.guards.push(guards::corrupt(&view.cluster));
    let vertical = change.filter(|_| kind == "VerticalScaling");
    let pods: Vec<_> = view.pods.iter().map(|(_, object)| object).collect();
    let evicts = kind == "Restart" || (vertical.is_some() && !is_in_place(request));
    let restarts =
        evicts || vertical.is_some_and(|shift| pods.iter().any(|pod| capacity::resize_restarts(pod, CONTAINER, shift)));
    // The operator keeps its own order, so any healthy member may be the first.
    found.guards.push(match change.and_then(|change| change.after.as_u64()) {
        Some(stay) => {
            let ordinal = |pod: &str| pod.rsplit('-').next()?.parse::<u64>().ok();
            let mut leaving: Vec<_> = view.voters().filter(|it| pod_of(it).and_then(ordinal) >= Some(stay)).collect();
            leaving.sort_by_key(|it| std::cmp::Reverse(pod_of(it).and_then(ordinal)));
            if leaving.is_empty() { guards::held(view) } else { guards::after_removal(view, &leaving) }
        }
        _ if vertical.is_some() => for_resizing(view, restarts),
        _ if restarts || kind == "Defragment" => guards::without(view, None),
        _ => guards::held(view),
    });
    found.guards.extend((kind != "Compact").then(|| guards::members(view, None)));
    // The operator ends it by disarming every alarm.
    let disarms = kind == "Defragment" && view.cluster.alarms().contains(quorate_core::model::NOSPACE);
    found.guards.extend(disarms.then(|| guards::room_to_disarm(&view.cluster, |status| status.size_in_use)));
    if let Some(Shift { before, after }) = change.filter(|change| change.after.as_u64().is_some_and(|n| n < 3)) {
        let detail = format!("With {after} members instead of {before}, the loss of one is an outage.");
        found.guards.extend((before.as_u64() >= Some(3)).then(|| Guard::fail("redundancy", detail)));
    }
    if evicts || vertical.is_some() {
        found.guards.push(match database["spec"]["storageType"] == "Ephemeral" {
            true => Guard::fail("storage", "Its storage is Ephemeral. A member that is restarted comes back empty."),
            false => Guard::pass("storage", "Its storage is Durable."),
        });
    }
    if let Some(shift) = vertical {
        let (qos, warnings) =
            capacity::qos(pods.first().map_or(&Value::Null, |pod| &pod["spec"]), CONTAINER, &shift.after, !evicts);
        found.guards.extend([capacity::fit(api, &pods, CONTAINER, &shift.after).await, qos]);
        found.warnings.extend(warnings);
        if !evicts {
            found.guards.push(capacity::resize_support(api).await);
            let exposed = !guards::without(view, None).passes();
            found.warnings.extend(exposed.then(|| {
                "If a resize is Infeasible the operator restarts that pod, which now would be an outage.".into()
            }));
        }
    }
    if let Some(pod) = view.pods.iter().find(|(pod, _)| pod.ready).filter(|_| evicts) {
        found.guards.extend([capacity::node(api, &pods).await, capacity::budget(api, pod).await]);
    }
}

/// More memory is the cure for members that run out of it, so a quorum that is already gone must not forbid it.
fn for_resizing(view: &EtcdView, restarts: bool) -> Guard {
    let all_down = !view.pods.is_empty() && view.pods.iter().all(|(pod, _)| view.turn(&pod.name) == MemberRole::Down);
    let is_gone = view.cluster.quorum == Quorum::Lost || all_down;
    match (is_gone, restarts) {
        (true, false) => Guard::pass("quorum", "Quorum is already lost, and resizing takes no member down."),
        (true, true) => {
            Guard::fail("quorum", "Quorum is already lost, and the operator would restart any survivors too.")
        }
        (false, false) => guards::held(view),
        (false, true) => match guards::without(view, None) {
            guard if guard.passes() => guard,
            guard => Guard { detail: format!("{} --mode in-place restarts nobody.", guard.detail), ..guard },
        },
    }
}

pub fn unchanged(database: &Value, change: &Shift) -> Guard {
    let same = if change.before.is_u64() {
        replicas(database) == change.before
    } else {
        resources::same(size(database), &change.before)
    };
    match same {
        true => Guard::pass("unchanged", "Its size is still what the diff starts from."),
        false => Guard::fail("unchanged", "Its size has been changed since the plan was made."),
    }
    .absolute()
}

pub async fn supported(api: &Api, request: &Value) -> Guard {
    let definition = match api.object(&definition_ref()).await {
        Ok(Some(definition)) => definition,
        Ok(None) => return Guard::fail("supported", "KubeDB's EtcdOpsRequest kind is not installed."),
        Err(failure) => return Guard::unread("supported", &failure),
    };
    let kind = request["spec"]["type"].as_str().unwrap_or_default();
    let modes = &decode::spec_schema(&definition)["verticalScaling"]["properties"]["mode"];
    match decode::request_types(&definition) {
        Some(types) if !types.iter().any(|known| known == kind) => {
            let can_be_direct = matches!(kind, "MoveLeader" | "Defragment" | "Compact");
            let direct = if can_be_direct { " --direct does it without the operator." } else { "" };
            Guard::fail("supported", format!("The installed CRD has no {kind}, only {}.{direct}", names(&types, 14)))
        }
        // An unknown field is dropped without a word, and the members would be restarted after all.
        _ if is_in_place(request) && !items(&modes["enum"]).iter().any(|mode| mode == "InPlace") => {
            Guard::fail("supported", "The installed CRD has no InPlace mode. Use --mode restart.")
        }
        Some(_) => Guard::pass("supported", format!("The installed CRD lists {kind}.")),
        None => Guard::unknown("supported", "The installed CRD does not list its types."),
    }
}

pub async fn open_request(api: &Api, host: &Host) -> Result<Option<OpsRequest>, Failure> {
    let all = api.list(&request_ref(host.namespace(), ""), None).await?;
    Ok(all.iter().map(decode::request).find(|other| other.database == host.key() && !other.is_over()))
}

/// For calls that go past the operator, which may be taking a member down at the same moment.
pub async fn operator_is_idle(api: &Api, host: &Host) -> Guard {
    match open_request(api, host).await {
        Ok(Some(open)) => Guard::fail(
            "queue",
            format!("{} ({}) has not finished, and may take a member down meanwhile.", open.key, open.kind),
        ),
        Ok(None) => Guard::pass("queue", "No request is waiting or running."),
        Err(failure) => Guard::unread("queue", &failure),
    }
}

pub async fn queue(api: &Api, host: &Host, database: &Value) -> Guard {
    match open_request(api, host).await {
        Ok(Some(other)) => Guard::fail(
            "queue",
            format!("{} ({}) has not ended. This one would wait, then run unguarded.", other.key, other.kind),
        ),
        Ok(None) if decode::database(database).paused_since.is_some() => {
            Guard::fail("queue", "The database was left Paused, so its operator does not manage it.")
        }
        Ok(None) => Guard::pass("queue", "No other request is waiting or running."),
        Err(failure) => Guard::unread("queue", &failure),
    }
}
