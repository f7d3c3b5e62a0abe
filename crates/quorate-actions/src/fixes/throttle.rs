//! `throttle` and `unthrottle`: a FlowSchema that sends one user to a priority level with the fewest seats.

use quorate_backends::kubernetes::marks::StoredMark;
use quorate_backends::kubernetes::{Api, WRITE_TIMEOUT, fingerprint};
use quorate_core::model::{Failure, ObjectRef, Op, Recipe, Saved, Step, Undo, invalid};
use quorate_core::sources::api_load::is_control_plane_user;
use quorate_core::sources::throttles::{THROTTLE_PREFIX, THROTTLED_ANNOTATION};
use serde_json::{Value, json};

use super::undelete::as_new;
use crate::Env;
use crate::edit::uid;

const API: &str = "flowcontrol.apiserver.k8s.io/v1";
/// Only `exempt` comes before it.
const PRECEDENCE: u32 = 2;
/// A request that waits costs nothing, but one that is refused comes back at once from a careless client.
const QUEUE_LENGTH: u32 = 500;

/// Findings name an account as `ServiceAccount/NAMESPACE/NAME`, and any other user as `User/NAME`.
fn user_name(typed: &str) -> Result<String, Failure> {
    let user = match typed.split_once('/') {
        Some((kind, account)) if kind.eq_ignore_ascii_case("ServiceAccount") => {
            format!("system:serviceaccount:{}", account.replace('/', ":"))
        }
        Some(("User", name)) => name.into(),
        _ => typed.into(),
    };
    match user.trim() {
        user if user.is_empty() || user.contains('*') => Err(invalid(
            "that is not the name of one user",
            "Give it as the finding does, such as system:serviceaccount:NAMESPACE:NAME.",
        )),
        user => Ok(user.into()),
    }
}

fn short_name(user: &str) -> String {
    let last = user.rsplit(':').next().unwrap_or(user).to_lowercase();
    let words: Vec<_> = last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    Some(words.join("-").chars().take(40).collect::<String>().trim_end_matches('-').to_owned())
        .filter(|it| !it.is_empty())
        .unwrap_or("user".into())
}

/// The level comes first, since a FlowSchema without one is ignored.
fn objects(user: &str) -> [ObjectRef; 2] {
    let hash: String = fingerprint(user.as_bytes()).chars().filter(char::is_ascii_alphanumeric).take(8).collect();
    let name = format!("{THROTTLE_PREFIX}{}-{}", short_name(user), hash.to_lowercase());
    ["PriorityLevelConfiguration", "FlowSchema"].map(|kind| ObjectRef::of(API, kind, None, &name))
}

async fn check(env: &Env, api: &Api, user: &str) -> Result<(), Failure> {
    let refuse = |why: &str| {
        Err(invalid(
            format!("{user} is {why}, so it is never throttled"),
            "Find what makes it send so much, and stop that.",
        ))
    };
    let controller = user.strip_prefix("system:serviceaccount:kube-system:").map(|name| {
        ObjectRef::of("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", None, &format!("system:controller:{name}"))
    });
    if is_control_plane_user(user) {
        return refuse("part of the control plane");
    } else if let Some(binding) = controller
        && api.object(&binding).await?.is_some()
    {
        return refuse("one of the control plane's controllers");
    } else if let Some((namespace, name)) =
        user.strip_prefix("system:serviceaccount:").map(|it| it.split_once(':').unwrap_or((it, "")))
        && api.object(&ObjectRef::of("v1", "ServiceAccount", Some(namespace), name)).await?.is_none()
    {
        return Err(invalid(
            format!("there is no ServiceAccount {namespace}/{name}"),
            "Copy the name from the finding.",
        ));
    } else if api.json(&format!("/apis/{API}")).await?.is_none() {
        return Err(invalid(
            "throttle needs Kubernetes 1.29 or later",
            "Stop the client, or write a FlowSchema by hand.",
        ));
    }
    // Asking is a POST, and a plan in read-only mode cannot run anyway.
    match env.gate.read_only.is_none() && api.own_user(WRITE_TIMEOUT).await? == user {
        true => refuse("the user that quorate itself works as"),
        false => Ok(()),
    }
}

pub async fn recipe(env: &Env, typed: &str) -> Result<Recipe, Failure> {
    let (api, user) = (env.api()?, user_name(typed)?);
    check(env, api, &user).await?;
    let [level, schema] = objects(&user);
    let recipe = Recipe {
        confirm: short_name(&user),
        ..super::empty_recipe(env, "throttle", format!("Throttle {user}"), &schema)
    };
    if let (Some(_), Some(_)) = tokio::try_join!(api.object(&level), api.object(&schema))? {
        return Ok(recipe);
    }
    let queuing = json!({ "queues": 1, "handSize": 1, "queueLengthLimit": QUEUE_LENGTH });
    let limited = json!({
        "nominalConcurrencyShares": 1, "lendablePercent": 0, "borrowingLimitPercent": 0,
        "limitResponse": { "type": "Queue", "queuing": queuing },
    });
    let everything =
        json!({ "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"], "clusterScope": true, "namespaces": ["*"] });
    let rule = json!({ "subjects": [{ "kind": "User", "user": { "name": user } }], "resourceRules": [everything] });
    let specs = [
        json!({ "type": "Limited", "limited": limited }),
        json!({ "priorityLevelConfiguration": { "name": level.name }, "matchingPrecedence": PRECEDENCE, "rules": [rule] }),
    ];
    let annotations = json!({ THROTTLED_ANNOTATION: StoredMark::new(&env.gate.who, Value::Null).annotation() });
    let diff = vec![
        format!("+ {level}: 1 share of the API server's seats, and none borrowed"),
        format!("+ {schema}: every request of {user}"),
    ];
    let create = |(object, spec): (ObjectRef, Value)| {
        let metadata = json!({ "name": object.name, "annotations": annotations });
        let saved = Saved::Plan {
            object: json!({ "apiVersion": API, "kind": object.kind, "metadata": metadata, "spec": spec }),
        };
        Step::new(format!("Create {object}"), Op::Create { object, saved, without: Vec::new() })
    };
    let mut blast_radius = vec![
        "Each API server runs only a few of its requests at a time. The others wait, and fail with 429 if that takes long.".into(),
        "Every pod and program that uses this name is affected. A member of system:masters cannot be throttled.".into(),
        "It stays a finding on every console until someone runs `quorate unthrottle`.".into(),
    ];
    if !user.starts_with("system:serviceaccount:") {
        blast_radius.insert(0, format!("Kubernetes has no list of users, so the name {user} is not checked. For a ServiceAccount, write ServiceAccount/NAMESPACE/NAME."));
    }
    let steps = [level, schema].into_iter().zip(specs).map(create).collect();
    Ok(Recipe { steps, diff, blast_radius, undo: Undo::by("`undo` deletes both objects."), ..recipe })
}

pub async fn removal(env: &Env, typed: &str) -> Result<Recipe, Failure> {
    let (api, user) = (env.api()?, user_name(typed)?);
    let [level, schema] = objects(&user);
    let mut recipe = Recipe {
        confirm: short_name(&user),
        blast_radius: vec!["If the client has not been fixed, it overloads the API server again.".into()],
        undo: Undo::by("`undo` throttles it again."),
        ..super::empty_recipe(env, "throttle", format!("Stop throttling {user}"), &schema)
    };
    for object in [schema, level] {
        let Some(present) = api.object(&object).await? else { continue };
        let (uid, saved) = (Some(uid(&present)), Some(Saved::Plan { object: as_new(present, &[]) }));
        recipe.diff.push(format!("- {object}"));
        recipe.steps.push(Step::new(format!("Delete {object}"), Op::Delete { object, uid, saved }));
    }
    Ok(recipe)
}
