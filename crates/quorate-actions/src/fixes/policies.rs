//! `policy suspend` and `policy resume`. A suspended binding warns and audits instead of denying.

use quorate_backends::json::{items, text};
use quorate_backends::kubernetes::marks::StoredMark;
use quorate_backends::objects::escaped;
use quorate_core::model::text::names;
use quorate_core::model::{Failure, ObjectRef, Recipe, invalid};
use quorate_core::sources::admission_policies::SUSPENDED_ANNOTATION;
use serde_json::{Value, json};

use super::Fix;
use crate::admission::API;
use crate::edit::Draft;
use crate::request::PolicyAction;
use crate::{Env, no_such};

const BINDING: &str = "ValidatingAdmissionPolicyBinding";
const ACTIONS: &str = "/spec/validationActions";

fn policy_of(binding: &Draft) -> String {
    text(&binding.read["spec"]["policyName"]).unwrap_or_default()
}

/// By its own name or its policy's, with or without the kind.
fn is_named(binding: &Draft, wanted: &str) -> bool {
    match wanted.split_once('/') {
        Some((kind, name)) if kind.eq_ignore_ascii_case(BINDING) => binding.edit.object.name == name,
        Some((_, name)) => policy_of(binding) == name,
        None => binding.edit.object.name == wanted || policy_of(binding) == wanted,
    }
}

pub async fn recipe(env: &Env, action: &PolicyAction) -> Result<Recipe, Failure> {
    let (PolicyAction::Suspend { names: wanted } | PolicyAction::Resume { names: wanted }) = action;
    let all = env.api()?.list(&ObjectRef::of(API, BINDING, None, ""), None).await?;
    let mut drafts: Vec<_> = all.into_iter().map(|it| Draft::new(API, BINDING, it)).collect();
    if let Some(unknown) = wanted.iter().find(|name| !drafts.iter().any(|it| is_named(it, name))) {
        let known: Vec<_> = drafts.iter().map(policy_of).collect();
        return Err(no_such("bound admission policy", unknown, &known.iter().collect::<Vec<_>>()));
    }
    let mark_of = |draft: &Draft| StoredMark::under(&draft.read, SUSPENDED_ANNOTATION);
    drafts.retain(
        |it| if wanted.is_empty() { mark_of(it).is_some() } else { wanted.iter().any(|name| is_named(it, name)) },
    );
    let (annotation, suspended) =
        (format!("/metadata/annotations/{}", escaped(SUSPENDED_ANNOTATION)), json!(["Warn", "Audit"]));
    let is_suspension = matches!(action, PolicyAction::Suspend { .. });
    for draft in &mut drafts {
        let actions = draft.read["spec"]["validationActions"].clone();
        if is_suspension && items(&actions).contains(&"Deny".into()) {
            draft.set(ACTIONS, suspended.clone());
            draft
                .set(&annotation, StoredMark::new(&env.gate.who, json!({ "validationActions": actions })).annotation());
        } else if !is_suspension && let Some(mark) = mark_of(draft) {
            let original =
                mark.map(|it| it.original["validationActions"].clone()).filter(Value::is_array).ok_or_else(|| {
                    let detail =
                        format!("the annotation {SUSPENDED_ANNOTATION} on {} cannot be read", draft.edit.object);
                    invalid(detail, "Set its validationActions by hand, and remove it.")
                })?;
            // What someone has set since is theirs.
            draft.set(ACTIONS, if actions == suspended { original } else { actions });
            draft.set(&annotation, Value::Null);
        }
    }
    let policies: std::collections::BTreeSet<_> = drafts.iter().map(policy_of).collect();
    let (verb, effects): (_, &[&str]) = match is_suspension {
        true => (
            "Suspend",
            &[
                "Every request that breaks the policy passes, with a warning to its client and a note in the audit log.",
                "It stays a finding on every console until someone resumes it.",
            ],
        ),
        false => ("Resume", &["If the policy has not been corrected, it denies the same requests again."]),
    };
    let title = format!("{verb} the admission policy {}", names(&policies, 3)).trim_end().to_owned();
    let blast_radius = effects.iter().map(|it| it.to_string()).collect();
    let recipe = Fix { title, scope: "policies", verb, drafts, blast_radius }.recipe(env);
    Ok(Recipe {
        confirm: policies.first().filter(|_| policies.len() == 1).cloned().unwrap_or(recipe.confirm),
        ..recipe
    })
}
