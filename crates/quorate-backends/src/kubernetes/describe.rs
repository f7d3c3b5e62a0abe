//! One object as `kubectl describe` would show it: its state, its Events, and its worst pod with the last log.

use std::fmt::Write;

use quorate_core::model::text::{age, clock};
use quorate_core::model::{Failure, LastChange, ObjectRef, Time, json};
use serde_json::Value;

use super::{Api, EventRow, decode, encode};
use crate::{logs, polls};

const MAX_EVENTS: usize = 15;
const LOG_LINES: usize = 30;

pub async fn describe(api: &Api, id: &ObjectRef) -> Result<String, Failure> {
    let (mut text, object) = (String::new(), api.object(id).await?);
    let Some(object) = object else {
        events(api, id, &mut text).await;
        return Ok(format!("It does not exist.\n{text}"));
    };
    summary(&object, &mut text);
    events(api, id, &mut text).await;
    let selector = json::selector(&object["spec"]["selector"]);
    let pod = match id.namespace.as_deref().filter(|_| !selector.is_empty()) {
        Some(namespace) => {
            let pods = polls::selected(api, namespace, &selector, id.kind == "DaemonSet").await?;
            let restarts = |pod: &Value| {
                json::items(&pod["status"]["containerStatuses"]).iter().map(|it| json::count(&it["restartCount"])).max()
            };
            let worst = pods
                .into_iter()
                .filter(|pod| !json::is_ready(pod) || restarts(pod) > Some(0))
                .max_by_key(|pod| (!json::is_ready(pod), restarts(pod)));
            if let Some(pod) = &worst {
                let name = json::text(&pod["metadata"]["name"]).unwrap_or_default();
                let _ = writeln!(text, "\nIts worst pod is {name}.");
                summary(pod, &mut text);
                events(api, &ObjectRef::of("v1", "Pod", Some(namespace), &name), &mut text).await;
            }
            worst
        }
        None => Some(object).filter(|_| id.kind == "Pod"),
    };
    if let Some(pod) = pod {
        last_log(api, &pod, &mut text).await;
    }
    Ok(text)
}

fn summary(object: &Value, text: &mut String) {
    let (metadata, spec, status, now) = (&object["metadata"], &object["spec"], &object["status"], Time::now());
    let dated = |value: &Value| json::time(value).map(|at| format!("{}, {} ago", clock(at, now), age(at, now)));
    let joined = |all: Vec<String>| Some(all.join(", ")).filter(|all| !all.is_empty());
    let label = |(key, value): (&String, &Value)| json::known(&format!("{key}={}", value.as_str()?));
    let taint = |it: &Value| Some(format!("{}:{}", json::text(&it["key"])?, json::text(&it["effect"])?));
    let counts = status
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| value.is_number())
        .filter_map(|(name, value)| Some(format!("{} {value}", json::known(name)?)));
    let containers = [spec, &spec["template"]["spec"]].into_iter().flat_map(|pod| json::items(&pod["containers"]));
    let service = |it: &Value| Some(format!("{}/{}", json::text(&it["namespace"])?, json::text(&it["name"])?));
    let webhook = |it: &Value| {
        let place = service(&it["clientConfig"]["service"]).map_or("a URL".into(), |key| format!("Service {key}"));
        Some(format!(
            "{} (calls {place}; failurePolicy {})",
            json::text(&it["name"])?,
            json::text(&it["failurePolicy"])?
        ))
    };
    let facts = [
        ("Created", dated(&metadata["creationTimestamp"])),
        ("Deleted", dated(&metadata["deletionTimestamp"])),
        (
            "Last change",
            LastChange::if_recorded(object, "/f:spec").filter(|it| it.by.is_some()).map(|it| it.describe(now)),
        ),
        ("Owner", json::controller(object)),
        ("Node", json::text(&spec["nodeName"])),
        ("Holder", json::text(&spec["holderIdentity"])),
        ("Renewed", dated(&spec["renewTime"])),
        ("Labels", joined(metadata["labels"].as_object().into_iter().flatten().filter_map(label).collect())),
        ("Taints", joined(json::items(&spec["taints"]).iter().filter_map(taint).collect())),
        ("Images", joined(containers.filter_map(|it| json::text(&it["image"])).collect())),
        (
            "Service",
            service(&spec["service"]).or_else(|| service(&spec["conversion"]["webhook"]["clientConfig"]["service"])),
        ),
        (
            "Selector",
            json::known(&json::selector(&spec["selector"]))
                .or_else(|| json::known(&json::selector(&spec["podSelector"]))),
        ),
        ("Webhooks", joined(json::items(&object["webhooks"]).iter().filter_map(webhook).collect())),
        ("Phase", json::text(&status["phase"])),
        ("Status", joined(counts.collect())),
    ];
    for (name, fact) in facts.into_iter().filter_map(|(name, fact)| Some((name, fact?))) {
        let _ = writeln!(text, "{name}: {fact}");
    }
    for (index, condition) in json::items(&status["conditions"]).iter().enumerate() {
        let [kind, holds, reason, message] =
            ["type", "status", "reason", "message"].map(|field| json::message(&condition[field]).unwrap_or_default());
        let since = json::time(&condition["lastTransitionTime"])
            .map(|at| format!(" since {}", clock(at, now)))
            .unwrap_or_default();
        let _ = writeln!(
            text,
            "{}- {kind} is {holds}{since}. {reason} {message}",
            if index == 0 { "\nConditions:\n" } else { "" }
        );
    }
}

async fn events(api: &Api, id: &ObjectRef, text: &mut String) {
    // The Events of an object without a namespace are in `default`.
    let selector = encode(&format!("involvedObject.kind={},involvedObject.name={}", id.kind, id.name));
    let path = format!(
        "/api/v1/namespaces/{}/events?limit=200&fieldSelector={selector}",
        encode(id.namespace.as_deref().unwrap_or("default"))
    );
    let list = match api.json(&path).await {
        Ok(list) => list.unwrap_or_default(),
        Err(why) => return *text += &format!("\nEvents: not read: {}\n", why.detail),
    };
    let mut all: Vec<_> = json::items(&list["items"]).iter().filter_map(EventRow::read).collect();
    all.sort_by_key(|event| event.time);
    *text += if all.is_empty() { "\nEvents: none\n" } else { "\nEvents:\n" };
    for EventRow { time, level, reason, message } in &all[all.len().saturating_sub(MAX_EVENTS)..] {
        let _ = writeln!(text, "- {} {level} {reason}: {message}", clock(*time, Time::now()));
    }
}

async fn last_log(api: &Api, object: &Value, text: &mut String) {
    let Ok(pod) = decode::pod(&object.to_string()) else { return };
    let (container, has_exited) = (pod.worst_container(), pod.fault.as_ref().is_some_and(|fault| fault.exit.is_some()));
    text.extend(pod.fault.iter().map(|fault| format!("\nThe {}.\n", fault.describe(Time::now()))));
    let _ = match logs::last_lines(api, &container, has_exited, LOG_LINES).await {
        Ok(lines) => {
            let lines: String =
                lines.iter().map(|line| format!("{} {}\n", clock(line.time, Time::now()), line.text)).collect();
            write!(
                text,
                "\nLast log of {}{}:\n{lines}",
                container.name,
                if has_exited { ", before it exited" } else { "" }
            )
        }
        Err(why) => writeln!(text, "\nLast log: not read: {}", why.detail),
    };
}
