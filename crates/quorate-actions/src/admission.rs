//! The `rbac` and `dry-run` guards of every Kubernetes write, and naming the webhook that holds one up.

use futures::StreamExt;
use quorate_backends::json::items;
use quorate_backends::kubernetes::{Api, Rejection, Write};
use quorate_core::model::text::names;
use quorate_core::model::{Failure, Guard, ObjectRef, Offer};
use serde_json::Value;

use super::edit::Draft;
use super::fixes::undelete::is_address_taken;
use super::{Env, MAX_CONCURRENT, selects};

pub const API: &str = "admissionregistration.k8s.io/v1";
pub const KINDS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];

pub struct Admission {
    pub rbac: Guard,
    pub dry_run: Guard,
    /// The bypass that would let the write through.
    pub first: Option<Offer>,
    /// What a disruption budget said against it. That is the `budget` guard's to report.
    pub budget: Option<String>,
}

/// Each write comes with the labels of its object.
pub async fn judge(env: &Env, api: &Api, writes: Vec<(Write, Value)>) -> Admission {
    let mut found = Admission {
        rbac: Guard::pass("rbac", "This user may make the writes."),
        dry_run: Guard::pass("dry-run", "The API server would accept the writes."),
        first: None,
        budget: None,
    };
    if writes.is_empty() {
        (found.rbac, found.dry_run) =
            (Guard::pass("rbac", "No write is needed."), Guard::pass("dry-run", "No write is needed."));
    } else if env.gate.read_only.is_some() {
        found.dry_run = Guard::unknown("dry-run", "No write is sent in read-only mode.");
        found.rbac = review(env, api, &writes).await.unwrap_or(found.rbac);
    } else {
        // A dry run is authorized like the write itself. An access review would only be one more thing to hang.
        let limit = env.patience();
        let tries: Vec<_> =
            writes.iter().map(|pair| async move { (pair, api.dry_run(&pair.0, limit).await) }).collect();
        let mut tries = futures::stream::iter(tries).buffered(MAX_CONCURRENT);
        while let Some(((write, labels), outcome)) = tries.next().await {
            match outcome {
                Err(Rejection::Refused { message, by_budget: true, .. }) => found.budget = Some(message),
                // The object moved on since it was read; the real write reads it again.
                Err(Rejection::Refused { code: 409, .. }) | Ok(_) => {}
                Err(rejection) if is_too_large_for_node(&rejection) || is_address_taken(&rejection) => {}
                Err(rejection) => return explain(env, api, found, write, labels, rejection).await,
            }
        }
    }
    found
}

/// Newer servers refuse such a resize outright, where older ones let the kubelet call it Infeasible.
pub fn is_too_large_for_node(rejection: &Rejection) -> bool {
    matches!(rejection, Rejection::Refused { code: 403, message, .. } if message.contains("enough allocatable"))
}

fn denied(write: &Write) -> Guard {
    let place = write.object.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let (verb, resource) = (write.verb().0, write.resource());
    Guard::fail("rbac", format!("This user may not {verb} {resource}{place}. The operator role grants it."))
}

pub async fn review(env: &Env, api: &Api, writes: &[(Write, Value)]) -> Option<Guard> {
    for alike in writes.chunk_by(|a, b| a.0.resource() == b.0.resource()) {
        let write = &alike[0].0;
        match api.may(write, env.patience()).await {
            Ok(true) => {}
            Ok(false) => return Some(denied(write)),
            Err(why) => return Some(Guard::unknown("rbac", format!("The access review failed: {}.", why.detail))),
        }
    }
    None
}

async fn explain(env: &Env, api: &Api, found: Admission, write: &Write, labels: &Value, why: Rejection) -> Admission {
    let (rbac, dry_run, suspects) = match why {
        Rejection::Refused { code: 403, message, .. }
            if message.contains(" cannot ") && !message.contains("admission webhook") =>
        {
            (denied(write), Guard::unknown("dry-run", "RBAC refused it."), Vec::new())
        }
        Rejection::Refused { message, .. } if message.contains("failed calling webhook") => {
            let mut hooks = covering(env, api, write, labels).await;
            hooks.retain(|hook| message.contains(&format!("\"{}\"", hook.name)));
            let name = hooks.first().map_or("that it calls", |hook| &hook.name);
            let detail =
                format!("The admission webhook {name} is dead and refuses this write. Bypass it first. ({message})");
            (found.rbac, Guard::fail("dry-run", detail), hooks)
        }
        Rejection::Refused { code, message, .. } => {
            let detail = format!("The API server answers {code}: {message}");
            let verdict = if matches!(code, 429 | 500..) { Guard::unknown } else { Guard::fail };
            (found.rbac, verdict("dry-run", detail), Vec::new())
        }
        Rejection::Silent(failure) => {
            let waited = env.patience().as_secs();
            let mut hooks = covering(env, api, write, labels).await;
            hooks.retain(|hook| hook.seconds > waited.min(2) && env.api_answers());
            // Where some are known to be dead, the healthy ones are left alone.
            if hooks.iter().any(|hook| hook.known_dead) {
                hooks.retain(|hook| hook.known_dead);
            }
            let detail = match hooks.iter().map(|hook| hook.seconds).max() {
                Some(longest) => format!(
                    "Reads work, but this write got no answer in {waited} s. It must pass the admission webhook {}, which, if it is down, delays each write for {longest} s. Bypass it first.",
                    names(hooks.iter().map(|hook| &hook.name), 4),
                ),
                None => failure.to_string(),
            };
            let rbac = Guard::unknown("rbac", "It shows in the dry run, which got no answer.");
            (rbac, Guard::unknown("dry-run", detail), hooks)
        }
    };
    let first = (!suspects.is_empty())
        .then(|| Offer::bypass(suspects.iter().map(|hook| (hook.subject.as_str(), hook.name.as_str()))));
    Admission { rbac, dry_run, first, budget: None }
}

struct Hook {
    /// `Kind/name` of its configuration.
    subject: String,
    name: String,
    seconds: u64,
    known_dead: bool,
}

/// The webhooks that the API server calls for this write. Namespace selectors and match conditions are not weighed.
async fn covering(env: &Env, api: &Api, write: &Write, labels: &Value) -> Vec<Hook> {
    // The API server never calls a webhook about webhook configurations, which is what makes a bypass possible.
    if KINDS.contains(&write.object.kind.as_str()) {
        return Vec::new();
    }
    let world = env.world();
    let vitals = world.vitals.clone().unwrap_or_default();
    let configurations = tokio::time::timeout(env.patience(), configurations(api)).await;
    let mut hooks = Vec::new();
    for draft in configurations.into_iter().flatten().flatten() {
        for hook in items(&draft.read["webhooks"]).iter().filter(|hook| covers(hook, write, labels)) {
            let name = hook["name"].as_str().unwrap_or_default();
            let mut backends =
                vitals.webhooks.iter().filter(|known| known.name == name).flat_map(|known| &known.backend);
            hooks.push(Hook {
                subject: draft.edit.object.to_string(),
                name: name.into(),
                seconds: hook["timeoutSeconds"].as_u64().unwrap_or(10),
                known_dead: backends.any(|backend| backend.ready == 0)
                    || quorate_core::sources::events::failed_calls(&world)
                        .any(|call| call.webhook == name && call.unanswered),
            });
        }
    }
    hooks
}

pub fn covers(hook: &Value, write: &Write, labels: &Value) -> bool {
    let lists = |list: &Value, wanted: &str| items(list).iter().any(|entry| entry == "*" || entry == wanted);
    let names_it = |entry: &Value| {
        let entry = entry.as_str().unwrap_or_default();
        let (resource, below) = entry.split_once('/').unwrap_or((entry, ""));
        ["*", &write.object.plural].contains(&resource) && ["*", write.subresource.unwrap_or_default()].contains(&below)
    };
    let chosen = hook["objectSelector"].is_null() || selects(&hook["objectSelector"], labels);
    chosen
        && items(&hook["rules"]).iter().any(|rule| {
            lists(&rule["apiGroups"], write.object.group())
                && lists(&rule["operations"], write.verb().1)
                && items(&rule["resources"]).iter().any(names_it)
        })
}

pub async fn configurations(api: &Api) -> Result<Vec<Draft>, Failure> {
    let [validating, mutating] = KINDS.map(|kind| async move {
        let all = api.list(&ObjectRef::of(API, kind, None, ""), None).await?;
        Ok::<Vec<_>, Failure>(all.into_iter().map(|object| Draft::new(API, kind, object)).collect())
    });
    let (validating, mutating) = tokio::try_join!(validating, mutating)?;
    Ok(validating.into_iter().chain(mutating).collect())
}
