//! Finds out whether an admission webhook answers now, also while it is bypassed.
//!
//! A bypass hides a failure from the writer. So a dry run makes the API server call the webhook, and its counters say
//! how the call went.

use std::time::Duration;

use quorate_backends::json::{items, text};
use quorate_backends::kubernetes::{Api, Rejection, Write, endpoints};
use quorate_backends::polls::Metrics;
use quorate_core::model::{Failure, ObjectRef};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::admission::covers;
use crate::{Env, selects};

const CALLS: &str = "apiserver_admission_webhook_request_total";
const BYPASS_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_OBJECTS_TRIED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Yes,
    No,
    Unknown,
}

/// Each with a sentence. `objects` are tried before the usual ones.
pub async fn probe_all(
    env: &Env,
    configuration: &ObjectRef,
    names: &[String],
    objects: &[&ObjectRef],
) -> Result<Vec<(Answer, String)>, Failure> {
    let api = env.api()?;
    let read = api.object(configuration).await?.unwrap_or_default();
    let mut all = Vec::new();
    for hook in items(&read["webhooks"]).iter().filter(|hook| names.iter().any(|name| hook["name"] == **name)) {
        let name = text(&hook["name"]).unwrap_or_default();
        all.push(match probe(env, api, hook, &name, objects).await {
            Ok(true) => (Answer::Yes, format!("The webhook {name} answers again.")),
            Ok(false) => (Answer::No, format!("The webhook {name} still does not answer.")),
            Err(why) => (Answer::Unknown, format!("Whether the webhook {name} answers is not known: {why}.")),
        });
    }
    Ok(all)
}

async fn probe(env: &Env, api: &Api, hook: &Value, name: &str, objects: &[&ObjectRef]) -> Result<bool, &'static str> {
    let service = &hook["clientConfig"]["service"];
    if let Some((namespace, service)) = service["namespace"].as_str().zip(service["name"].as_str())
        && let Ok(Some(backend)) = endpoints::backend(api, namespace, service).await
        && backend.ready == 0
    {
        return Ok(false);
    }
    env.gate.read_only.is_none().then_some(()).ok_or("no dry run is sent in read-only mode")?;
    let write = harmless_write(env, api, hook, objects).await.ok_or("no harmless write that it checks was found")?;
    // The counters are a large page, so they are read only if the webhook is not plainly silent.
    if is_held_up(env, api, &write, name).await {
        return Ok(false);
    }
    let counters = async || timeout(env.patience(), Metrics::of_api_server(api, &[CALLS])).await.ok()?.ok();
    let unread = "it delays no write, but the API server's /metrics cannot be read";
    let before = counters().await.ok_or(unread)?;
    if is_held_up(env, api, &write, name).await {
        return Ok(false);
    }
    let calls = counters().await.and_then(|after| after.since(&before)).ok_or(unread)?;
    let own = |passed: bool| calls.sum(CALLS, |it| it.label("name") == name && (it.label("code") == "200") == passed);
    let denied = calls.sum(CALLS, |it| it.label("name") == name && it.label("rejected") == "true");
    match (own(true) + denied > 0.0, own(false) > 0.0) {
        (true, _) => Ok(true),
        (false, true) => Ok(false),
        (false, false) => Err("it delays no write, but the API server counted no call to it"),
    }
}

async fn is_held_up(env: &Env, api: &Api, write: &Write, name: &str) -> bool {
    let (began, latency) = (Instant::now(), env.world().api.probe.value.unwrap_or_default());
    match api.dry_run(write, env.patience()).await {
        Err(Rejection::Silent(_)) => true,
        Err(Rejection::Refused { message, .. }) if message.contains(&format!("failed calling webhook \"{name}\"")) => {
            true
        }
        _ => latency < BYPASS_TIMEOUT / 2 && began.elapsed() >= BYPASS_TIMEOUT,
    }
}

/// It is only ever sent as a dry run.
async fn harmless_write(env: &Env, api: &Api, hook: &Value, objects: &[&ObjectRef]) -> Option<Write> {
    let node = env.world().nodes.iter().next().map(|node| ObjectRef::node(&node.name));
    for object in objects.iter().copied().take(MAX_OBJECTS_TRIED).chain(&node) {
        let Ok(Some(read)) = api.object(object).await else { continue };
        // Without operations of its own, a patch is an update that changes nothing.
        let write = Write::patch(object, &read, Vec::new());
        if !crate::admission::KINDS.contains(&object.kind.as_str()) && covers(hook, &write, &read["metadata"]["labels"])
        {
            return Some(write);
        }
    }
    let namespaces = api.list(&ObjectRef::of("v1", "Namespace", None, ""), None).await.ok()?;
    let selector = &hook["namespaceSelector"];
    let namespace = namespaces.iter().find(|it| selector.is_null() || selects(selector, &it["metadata"]["labels"]))?;
    let pod = ObjectRef::of("v1", "Pod", namespace["metadata"]["name"].as_str(), "quorate-probe");
    let spec = json!({ "containers": [{ "name": "probe", "image": "probe" }] });
    let write = Write::create(
        &pod,
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": pod.name }, "spec": spec }),
    );
    covers(hook, &write, &Value::Null).then_some(write)
}
