//! Looks for the usual symptoms: dead webhook backends, DNS without endpoints, slow writes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use quorate_core::analysis::selector::Selector;
use quorate_core::model::text::clean;
use quorate_core::model::{
    CallFailure, ContainerRef, FailedCall, Failure, LastChange, Mark, MarkKind, ObjectRef, Problem, Time, Update,
    Vitals, Webhook, invalid,
};
use regex::Regex;
use serde_json::Value;

use super::kubernetes::endpoints::backend;
use super::kubernetes::{Api, Resource, encode, marks, watch};
use crate::json::{self, items};
use crate::logs;
use crate::webhook_certificates::last_authority_ends;

const KINDS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
const MAX_BACKENDS: usize = 40;
const LOGS_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
const RECENT_LOGS: &str = "sinceSeconds=600&tailLines=3000";
const SLOW_WRITE_SECONDS: f64 = 2.5;

static TRACED_WRITE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"Trace\[\d+\]: "(?:Create|Update|Patch|Delete)" .*\(total time: (\d+)ms\)"#).ok());

pub async fn read(api: &Api, dns_service: &str, api_servers: &[ContainerRef]) -> Vitals {
    let (dns_namespace, dns_name) = dns_service.split_once('/').unwrap_or_default();
    let mut vitals = Vitals::default();
    let (dns, webhooks, paused, held) = tokio::join!(
        backend(api, dns_namespace, dns_name),
        webhooks(api, &mut vitals.marks, &mut vitals.fail_open),
        marked(api, "Deployment", MarkKind::Paused),
        marked(api, "StatefulSet", MarkKind::Held),
    );
    let mut unread = None;
    for outcome in [paused, held] {
        match outcome {
            Ok(marks) => vitals.marks.extend(marks),
            // The inventory reports that these kinds may not be listed.
            Err(failure) if failure.problem == Problem::Forbidden => {}
            Err(failure) => unread = Some(("Paused workloads", failure)),
        }
    }
    vitals.unread.extend(unread);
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
    // Logs only add evidence. The Logs pane says when they cannot be read.
    let scans = async {
        for container in api_servers {
            let _ = logs::scan(api, container, RECENT_LOGS, |at, text| note(&mut vitals, at, text)).await;
        }
    };
    let _ = tokio::time::timeout(LOGS_TIMEOUT, scans).await;
    vitals
}

/// Calls `changed` whenever a webhook's configuration or the endpoints of one of those Services change.
pub async fn watch_for_changes(api: Api, services: Vec<String>, changed: impl Fn()) {
    let names: Vec<_> = services.iter().filter_map(|key| key.rsplit('/').next()).collect();
    let by_service =
        format!("labelSelector={}", encode(&format!("kubernetes.io/service-name in ({})", names.join(","))));
    let configurations = KINDS.map(|kind| (configurations(kind), String::new()));
    let watches = configurations
        .into_iter()
        .chain([("/apis/discovery.k8s.io/v1/endpointslices".into(), by_service)])
        .map(|(path, filter)| {
            let resource = Resource { filter, is_patient: true, only_metadata: true, ..Resource::at(path) };
            watch(
                &api,
                resource,
                |_| Ok(()),
                |update| std::future::ready(matches!(update, Update::Put(()) | Update::Deleted(_)).then(&changed)),
            )
        });
    futures::future::join_all(watches).await;
}

fn configurations(kind: &str) -> String {
    format!("/apis/admissionregistration.k8s.io/v1/{}s", kind.to_lowercase())
}

fn note(vitals: &mut Vitals, at: Time, text: &str) {
    // One failure is logged on several lines.
    let is_new = |(name, _): &(String, _)| {
        vitals.failed_calls.last().is_none_or(|last| last.webhook != *name || last.at.as_second() != at.as_second())
    };
    if let Some((name, how)) = CallFailure::in_text(text).filter(is_new) {
        vitals.failed_calls.push(FailedCall::new(name, how, at));
    }
    if text.contains("] cacher (") && text.contains("failed to list") {
        vitals.last_failed_list = vitals.last_failed_list.max(Some(at));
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
async fn webhooks(
    api: &Api,
    found: &mut Vec<Mark>,
    fail_open: &mut Vec<Webhook>,
) -> Result<(Vec<Webhook>, bool), Failure> {
    let mut all_seen = true;
    let mut all = Vec::new();
    let mut backends = BTreeMap::new();
    for kind in KINDS {
        let list = api.json(&configurations(kind)).await?.unwrap_or_default();
        for configuration in items(&list["items"]) {
            let mark = marks::read(configuration, kind, MarkKind::Bypassed);
            let is_bypassed = mark.is_some();
            found.extend(mark);
            let subject = clean(&format!("{kind}/{}", configuration["metadata"]["name"].as_str().unwrap_or_default()));
            for (index, hook) in items(&configuration["webhooks"]).iter().enumerate() {
                if items(&hook["rules"]).is_empty() {
                    continue;
                }
                let field = |key: &str| hook["clientConfig"]["service"][key].as_str().map(str::to_owned);
                let fails_open = hook["failurePolicy"] == "Ignore";
                let service = field("namespace").zip(field("name")).filter(|_| !fails_open || is_bypassed);
                if let Some(key) = service.as_ref().filter(|key| !backends.contains_key(*key)) {
                    if backends.len() < MAX_BACKENDS {
                        backends.insert(key.clone(), backend(api, &key.0, &key.1).await?);
                    } else {
                        all_seen = false;
                    }
                }
                let backend = service.and_then(|key| backends.get(&key)?.clone());
                let is_down = backend.as_ref().is_some_and(|it| it.ready == 0);
                if fails_open { &mut *fail_open } else { &mut all }.push(Webhook {
                    subject: subject.clone(),
                    name: clean(hook["name"].as_str().unwrap_or_default()),
                    index,
                    covers_nodes: covers(hook, "", "nodes"),
                    covers_pods: covers(hook, "", "pods"),
                    covers_leases: covers(hook, "coordination.k8s.io", "leases") && !leaves_out_the_system(hook),
                    timeout_seconds: hook["timeoutSeconds"].as_u64().unwrap_or(10),
                    ca_expired: last_authority_ends(&hook["clientConfig"]).filter(|at| *at < Time::now()),
                    changed: LastChange::if_recorded(configuration, "/f:webhooks"),
                    selects_no_namespace: is_down && selects_no_namespace(api, hook).await,
                    backend,
                });
            }
        }
    }
    Ok((all, all_seen))
}

/// Whether its namespaceSelector matches neither kube-system nor kube-node-lease, judged by their names alone.
fn leaves_out_the_system(hook: &Value) -> bool {
    let Ok(selector) = Selector::kubernetes(&json::selector(&hook["namespaceSelector"])) else { return false };
    !["kube-system", "kube-node-lease"]
        .into_iter()
        .any(|name| selector.matches(|key| (key == "kubernetes.io/metadata.name").then_some(name)))
}

async fn selects_no_namespace(api: &Api, hook: &Value) -> bool {
    let selector = json::selector(&hook["namespaceSelector"]);
    let path = format!("/api/v1/namespaces?limit=1&labelSelector={}", encode(&selector));
    !selector.is_empty()
        && matches!(api.json(&path).await, Ok(Some(list)) if items(&list["items"]).is_empty() && list["metadata"]["continue"].is_null())
}

fn covers(hook: &Value, group: &str, wanted: &str) -> bool {
    // An object selector usually narrows a webhook to the few objects that ask for it.
    let opt_in = Selector::kubernetes(&json::selector(&hook["objectSelector"])).is_ok_and(|it| !it.matches(|_| None));
    let is_of_group = |rule: &&Value| items(&rule["apiGroups"]).iter().any(|own| own == group || own == "*");
    let mut resources = items(&hook["rules"]).iter().filter(is_of_group).flat_map(|rule| items(&rule["resources"]));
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
