//! Looks for the usual symptoms: dead webhook backends, DNS without endpoints, slow writes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use quorate_core::model::text::clean;
use quorate_core::model::{
    ContainerRef, FailedCall, Failure, Mark, MarkKind, ObjectRef, Problem, Time, Vitals, Webhook, invalid,
};
use regex::Regex;
use serde_json::Value;

use super::kubernetes::endpoints::backend;
use super::kubernetes::{Api, marks};
use crate::json::{items, time};
use crate::logs;

const MAX_BACKENDS: usize = 40;
const LOGS_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
const RECENT_LOGS: &str = "sinceSeconds=600&tailLines=3000";
const SLOW_WRITE_SECONDS: f64 = 2.5;

static FAILED_CALL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"failed calling webhook \\?"([^"\\]+)\\?"(.*)"#).ok());
static TRACED_WRITE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"Trace\[\d+\]: "(?:Create|Update|Patch|Delete)" .*\(total time: (\d+)ms\)"#).ok());

pub async fn read(api: &Api, api_servers: &[ContainerRef]) -> Vitals {
    let mut vitals = Vitals::default();
    let (dns, webhooks, paused, held) = tokio::join!(
        backend(api, "kube-system", "kube-dns"),
        webhooks(api, &mut vitals.marks),
        marked(api, "Deployment", MarkKind::Paused),
        marked(api, "StatefulSet", MarkKind::Held),
    );
    for outcome in [paused, held] {
        match outcome {
            Ok(marks) => vitals.marks.extend(marks),
            // The inventory reports that these kinds may not be listed.
            Err(failure) if failure.problem == Problem::Forbidden => {}
            Err(failure) => vitals.unread.push(("Paused workloads", failure)),
        }
    }
    match dns {
        Ok(dns) => vitals.dns = dns.filter(|dns| dns.exists),
        Err(failure) => vitals.unread.push(("DNS endpoints", failure)),
    }
    match webhooks {
        Ok((webhooks, all_seen)) => {
            let detail = format!("only {MAX_BACKENDS} of their Services were looked at");
            let too_many = invalid(detail, "Check the rest by hand.");
            vitals.unread.extend((!all_seen).then_some(("Admission webhooks", too_many)));
            vitals.webhooks = webhooks;
        }
        Err(failure) => vitals.unread.push(("Admission webhooks", failure)),
    }
    // Logs and Events only add evidence. The Logs pane says when they cannot be read.
    let scans = async {
        for container in api_servers {
            let _ = logs::scan(api, container, RECENT_LOGS, |at, text| note(&mut vitals, at, text)).await;
        }
    };
    let _ = tokio::time::timeout(LOGS_TIMEOUT, scans).await;
    if !vitals.webhooks.is_empty() {
        let events =
            api.json("/api/v1/events?fieldSelector=type%3DWarning&limit=500").await.ok().flatten().unwrap_or_default();
        for event in items(&events["items"]) {
            let at = time(&event["lastTimestamp"]).or_else(|| time(&event["eventTime"]));
            at.zip(event["message"].as_str()).into_iter().for_each(|(at, text)| note(&mut vitals, at, text));
        }
    }
    vitals
}

fn note(vitals: &mut Vitals, at: Time, text: &str) {
    if let Some((_, [name, cause])) =
        FAILED_CALL.as_ref().and_then(|pattern| pattern.captures(text)).map(|found| found.extract())
        // The client hung up, which says nothing about the webhook.
        && !cause.contains("context canceled")
    {
        let signs = ["deadline exceeded", "imeout", "no route to host", "no endpoints available"];
        let unanswered = signs.iter().any(|sign| cause.contains(sign));
        // One failure is logged on several lines.
        if vitals.failed_calls.last().is_none_or(|last| last.webhook != name || last.at.as_second() != at.as_second()) {
            vitals.failed_calls.push(FailedCall { webhook: clean(name), at, unanswered });
        }
    }
    let millis = TRACED_WRITE.as_ref().and_then(|pattern| pattern.captures(text)?[1].parse::<f64>().ok());
    let seconds = millis.map(|millis| millis / 1_000.0).filter(|seconds| *seconds >= SLOW_WRITE_SECONDS);
    vitals.slow_writes.extend(seconds.map(|seconds| (at, seconds)));
}

async fn marked(api: &Api, kind: &str, mark: MarkKind) -> Result<Vec<Mark>, Failure> {
    let all = api.list(&ObjectRef::of("apps/v1", kind, None, ""), Some(("labelSelector", marks::key(mark)))).await?;
    Ok(all.iter().filter_map(|object| marks::read(object, kind, mark)).collect())
}

/// Also returns whether every backend was looked at.
async fn webhooks(api: &Api, found: &mut Vec<Mark>) -> Result<(Vec<Webhook>, bool), Failure> {
    let mut all_seen = true;
    let mut all = Vec::new();
    let mut backends = BTreeMap::new();
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{}s", kind.to_lowercase());
        let list = api.json(&path).await?.unwrap_or_default();
        found.extend(items(&list["items"]).iter().filter_map(|object| marks::read(object, kind, MarkKind::Bypassed)));
        for configuration in items(&list["items"]) {
            let subject = clean(&format!("{kind}/{}", configuration["metadata"]["name"].as_str().unwrap_or_default()));
            for (index, hook) in items(&configuration["webhooks"]).iter().enumerate() {
                if hook["failurePolicy"] == "Ignore" || items(&hook["rules"]).is_empty() {
                    continue;
                }
                let field = |key: &str| hook["clientConfig"]["service"][key].as_str().map(str::to_owned);
                let service = field("namespace").zip(field("name"));
                if let Some(key) = service.as_ref().filter(|key| !backends.contains_key(*key)) {
                    if backends.len() < MAX_BACKENDS {
                        backends.insert(key.clone(), backend(api, &key.0, &key.1).await?);
                    } else {
                        all_seen = false;
                    }
                }
                all.push(Webhook {
                    subject: subject.clone(),
                    name: clean(hook["name"].as_str().unwrap_or_default()),
                    index,
                    covers_nodes: covers(hook, "nodes"),
                    covers_pods: covers(hook, "pods"),
                    backend: service.and_then(|key| backends.get(&key)?.clone()),
                });
            }
        }
    }
    Ok((all, all_seen))
}

fn covers(hook: &Value, wanted: &str) -> bool {
    // An object selector usually narrows a webhook to the few objects that ask for it.
    let opt_in = hook["objectSelector"].get("matchLabels").is_some();
    let core = |rule: &&Value| items(&rule["apiGroups"]).iter().any(|group| group == "" || group == "*");
    let mut resources = items(&hook["rules"]).iter().filter(core).flat_map(|rule| items(&rule["resources"]));
    !opt_in && resources.any(|resource| ["*", "*/*", wanted].iter().any(|name| resource == name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_hangs_up_is_not_a_failed_webhook_call() {
        let failures = |cause: &str| {
            let mut vitals = Vitals::default();
            let line = format!(r#"failed calling webhook "policy": failed to call webhook: Post "https://a": {cause}"#);
            note(&mut vitals, Time::default(), &line);
            vitals.failed_calls.len()
        };
        assert_eq!(["context canceled", "context deadline exceeded", "connection refused"].map(failures), [0, 1, 1]);
    }
}
