//! `webhook bypass` and `webhook restore`.
//!
//! `failurePolicy: Ignore` alone would still hold each write for the webhook's whole timeout, so that is cut to 1 s.
//! The webhook is still called, and so vets writes again as soon as it is back.

use quorate_backends::json::items;
use quorate_backends::kubernetes::marks::{self, StoredMark};
use quorate_backends::registry::Store;
use quorate_core::model::text::{clock, names};
use quorate_core::model::{Failure, Field, Guard, MarkKind, ObjectEdit, Recipe, Time, invalid};
use serde_json::{Value, json};

use super::webhook_probe::{Answer, probe_all};
use super::{Fix, temporary_bypass};
use crate::admission::{API, KINDS, configurations};
use crate::edit::Draft;
use crate::request::WebhookAction;
use crate::{Env, no_such};

fn bypassed() -> [(&'static str, Value); 2] {
    [("failurePolicy", "Ignore".into()), ("timeoutSeconds", 1.into())]
}

/// Those that can be read in a store.
pub async fn stored(store: &Store) -> (Vec<Draft>, Option<Failure>) {
    let [validating, mutating] = KINDS.map(|kind| Draft::stored(store, API, kind));
    let (validating, mutating) = (validating.await, mutating.await);
    (validating.0.into_iter().chain(mutating.0).collect(), validating.1.or(mutating.1))
}

/// `policy`, `validating/policy` or `ValidatingWebhookConfiguration/policy`.
fn is_named(draft: &Draft, wanted: &str) -> bool {
    let (kind, name) = wanted.split_once('/').unwrap_or(("", wanted));
    draft.edit.object.name == name && draft.edit.object.kind.to_lowercase().starts_with(&kind.to_lowercase())
}

fn hooks(draft: &Draft) -> Vec<(usize, String)> {
    let name = |hook: &Value| hook["name"].as_str().unwrap_or_default().to_owned();
    items(&draft.read["webhooks"]).iter().map(name).enumerate().collect()
}

pub fn has_hook(draft: &Draft, wanted: &str) -> bool {
    hooks(draft).iter().any(|(_, name)| name == wanted)
}

fn mark_on(draft: &Draft) -> Result<Option<StoredMark>, Failure> {
    let Some(mark) = StoredMark::on(&draft.read, MarkKind::Bypassed) else { return Ok(None) };
    mark.filter(|mark| mark.original.is_object()).map(Some).ok_or_else(|| {
        let key = marks::key(MarkKind::Bypassed);
        let detail = format!("the annotation {key} on {} cannot be read", draft.edit.object);
        invalid(detail, "Put the webhook back by hand, and remove it.")
    })
}

pub async fn recipe(env: &Env, action: &WebhookAction) -> Result<Recipe, Failure> {
    let (WebhookAction::Bypass { names: wanted, .. } | WebhookAction::Restore { names: wanted }) = action;
    let mut drafts = configurations(env.api()?).await?;
    // Findings name the webhook, not its configuration, so that name will do too.
    let is_hook = |name: &String| {
        !drafts.iter().any(|draft| is_named(draft, name)) && drafts.iter().any(|draft| has_hook(draft, name))
    };
    let (hooks, configurations): (Vec<_>, Vec<_>) = wanted.iter().cloned().partition(is_hook);
    if let Some(unknown) = configurations.iter().find(|name| !drafts.iter().any(|draft| is_named(draft, name))) {
        let known: Vec<_> = drafts.iter().map(|draft| &draft.edit.object.name).collect();
        return Err(no_such("webhook configuration", unknown, &known));
    }
    drafts.retain(|draft| match wanted.is_empty() {
        true => StoredMark::on(&draft.read, MarkKind::Bypassed).is_some(),
        false => {
            configurations.iter().any(|name| is_named(draft, name)) || hooks.iter().any(|name| has_hook(draft, name))
        }
    });
    let fix = match action {
        WebhookAction::Bypass { only, .. } => {
            let is_whole = |draft: &&Draft| only.is_empty() && configurations.iter().any(|name| is_named(draft, name));
            let of_whole = drafts.iter().filter(is_whole).flat_map(self::hooks).map(|(_, name)| name);
            let chosen: Vec<_> = only.iter().cloned().chain(hooks).chain(of_whole).collect();
            bypass(env, drafts, &chosen)?
        }
        WebhookAction::Restore { .. } => restore(drafts)?,
    };
    Ok(fix.recipe(env))
}

/// A field that an earlier bypass set, and that nobody has put back, keeps the value from before that.
fn original(hook: &Value, earlier: &Value) -> Value {
    let field = |(field, value): (&'static str, Value)| {
        (field, earlier.get(field).filter(|_| hook[field] == value).unwrap_or(&hook[field]).clone())
    };
    bypassed().into_iter().map(field).collect()
}

pub fn bypass(env: &Env, mut drafts: Vec<Draft>, only: &[String]) -> Result<Fix, Failure> {
    let known: Vec<_> = drafts.iter().flat_map(hooks).map(|(_, name)| name).collect();
    if let Some(unknown) = only.iter().find(|name| !known.contains(name)) {
        return Err(invalid(format!("there is no webhook {unknown} in it"), format!("It has {}.", names(&known, 12))));
    }
    for draft in &mut drafts {
        let mut mark = mark_on(draft)?.unwrap_or_else(|| StoredMark::new(&env.gate.who, json!({})));
        for (i, name) in hooks(draft).into_iter().filter(|(_, name)| only.contains(name)) {
            let hook = draft.read["webhooks"][i].clone();
            if bypassed().iter().all(|(field, value)| hook[field] == *value) {
                continue;
            }
            mark.original[&name] = original(&hook, &mark.original[&name]);
            draft.pin(format!("/webhooks/{i}/name"));
            bypassed().into_iter().for_each(|(field, value)| draft.set(format!("/webhooks/{i}/{field}"), value));
            draft.mark(MarkKind::Bypassed, Some(&mark));
        }
    }
    let blast_radius = vec![
        "Writes that it does not answer in 1 s are allowed: not validated and, if it mutates, not changed.".into(),
        "It stays a finding on every console until someone puts it back.".into(),
    ];
    let title = format!("Bypass the admission webhook {}", names(only, 3));
    Ok(Fix { title, scope: "webhooks", verb: "Bypass", drafts, blast_radius })
}

fn restore(mut drafts: Vec<Draft>) -> Result<Fix, Failure> {
    let mut blast_radius = Vec::new();
    for draft in &mut drafts {
        let Some(mark) = mark_on(draft)? else { continue };
        let at = clock(mark.at, Time::now());
        blast_radius.push(format!("{} bypassed {} at {at}.", mark.by, draft.edit.object.name));
        for (i, name) in hooks(draft).into_iter().filter(|(_, name)| mark.original[name].is_object()) {
            draft.pin(format!("/webhooks/{i}/name"));
            for (field, value) in bypassed() {
                // What someone has set since is theirs.
                if draft.read["webhooks"][i][field] == value {
                    draft.set(format!("/webhooks/{i}/{field}"), mark.original[&name][field].clone());
                }
            }
        }
        draft.mark(MarkKind::Bypassed, None);
    }
    let listed: Vec<_> = drafts.iter().map(|draft| &draft.edit.object.name).collect();
    let whose = if listed.is_empty() { "every bypass".into() } else { names(&listed, 3) };
    let title = format!("Put back the admission webhooks of {whose}");
    Ok(Fix { title, scope: "webhooks", verb: "Put back", drafts, blast_radius })
}

/// A bypass, and the edit that ends it, pin each webhook that they change by its name.
pub fn changed_by(edit: &ObjectEdit) -> Vec<String> {
    let pins = edit.fields.iter().filter(|it| it.pointer.starts_with("/webhooks/") && it.pointer.ends_with("/name"));
    pins.filter_map(|field| field.before.as_str().map(Into::into)).collect()
}

/// To end the bypass of a dead webhook would bring its outage back. A bypass within one plan always ends.
pub async fn guard(env: &Env, recipe: &Recipe) -> Result<Option<Guard>, Failure> {
    let fails_closed =
        |it: &Field| it.pointer.ends_with("/failurePolicy") && it.before == "Ignore" && it.after != "Ignore";
    let mut answers = Vec::new();
    if temporary_bypass::pairs(recipe).is_empty() {
        for edit in super::edits(recipe).into_iter().filter(|edit| edit.fields.iter().any(fails_closed)) {
            answers.extend(probe_all(env, &edit.object, &changed_by(edit), &[]).await?);
        }
    }
    let told = answers.iter().map(|(_, told)| told.as_str()).collect::<Vec<_>>().join(" ");
    Ok(match answers.iter().any(|(answer, _)| *answer == Answer::No) {
        true => Some(Guard::fail("webhook", format!("{told} The writes that it checks would be refused again."))),
        false => (!answers.is_empty()).then(|| Guard::pass("webhook", told)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_bypass_keeps_what_the_first_found() {
        let earlier = json!({ "failurePolicy": "Fail", "timeoutSeconds": 10 });
        let half_reset = json!({ "failurePolicy": "Ignore", "timeoutSeconds": 5 });
        assert_eq!(original(&half_reset, &earlier), json!({ "failurePolicy": "Fail", "timeoutSeconds": 5 }));
        assert_eq!(original(&half_reset, &Value::Null), half_reset);
    }
}
