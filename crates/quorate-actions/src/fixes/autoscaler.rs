//! `autoscaler pause` and `autoscaler resume`.

use quorate_backends::json::items;
use quorate_backends::kubernetes::Api;
use quorate_backends::kubernetes::marks::{self, StoredMark};
use quorate_backends::registry::Store;
use quorate_core::model::text::{clock, names};
use quorate_core::model::{Failure, MarkKind, ObjectEdit, ObjectRef, Recipe, Time, invalid};
use serde_json::{Value, json};

use super::Fix;
use crate::Env;
use crate::edit::Draft;
use crate::request::AutoscalerAction;
use crate::run::{Halt, Run};

fn deployment(namespace: Option<&str>, name: &str) -> ObjectRef {
    ObjectRef::of("apps/v1", "Deployment", namespace, name)
}

fn is_autoscaler(object: &Value) -> bool {
    let images = items(&object["spec"]["template"]["spec"]["containers"]).iter().map(|container| &container["image"]);
    images
        .chain([&object["metadata"]["name"]])
        .filter_map(Value::as_str)
        .any(|name| name.contains("cluster-autoscaler"))
}

async fn find(api: &Api, named: Option<&str>, paused: bool) -> Result<Draft, Failure> {
    let name_it = "Name its Deployment, as NAMESPACE/NAME.";
    let mut found = match named.map(|named| named.split_once('/').unwrap_or(("kube-system", named))) {
        Some((namespace, name)) => {
            let missing = || invalid(format!("there is no Deployment {namespace}/{name}"), name_it);
            vec![api.object(&deployment(Some(namespace), name)).await?.ok_or_else(missing)?]
        }
        None if paused => {
            api.list(&deployment(None, ""), Some(("labelSelector", marks::key(MarkKind::Paused)))).await?
        }
        None => Vec::new(),
    };
    // Its usual namespace spares a struggling server the list of all.
    for namespace in [Some("kube-system"), None] {
        if found.is_empty() {
            found = api.list(&deployment(namespace, ""), None).await?.into_iter().filter(is_autoscaler).collect();
        }
    }
    let mut drafts: Vec<_> = found.into_iter().map(|object| Draft::new("apps/v1", "Deployment", object)).collect();
    let all: Vec<_> = drafts.iter().map(|draft| draft.edit.object.to_string()).collect();
    match drafts.pop() {
        Some(only) if drafts.is_empty() => Ok(only),
        Some(_) => Err(invalid(format!("it could be {}", names(&all, 6)), name_it)),
        None => Err(invalid("no cluster autoscaler was found; a managed one runs outside the cluster", name_it)),
    }
}

/// Those that would run, if the store were the cluster's.
pub async fn stored(store: &Store) -> (Vec<Draft>, Option<Failure>) {
    let (mut all, unread) = Draft::stored(store, "apps/v1", "Deployment").await;
    all.retain(|draft| is_autoscaler(&draft.read) && draft.read["spec"]["replicas"] != 0);
    (all, unread)
}

pub fn paused(env: &Env, mut draft: Draft) -> Draft {
    let original = json!({ "replicas": draft.read["spec"]["replicas"] });
    draft.set("/spec/replicas", 0);
    draft.mark(MarkKind::Paused, Some(&StoredMark::new(&env.gate.who, original)));
    draft
}

pub async fn recipe(env: &Env, action: &AutoscalerAction) -> Result<Recipe, Failure> {
    let (AutoscalerAction::Pause(wanted) | AutoscalerAction::Resume(wanted)) = action;
    let pause = matches!(action, AutoscalerAction::Pause(_));
    let mut draft = find(env.api()?, wanted.deployment.as_deref(), !pause).await?;
    let (replicas, mark) = (draft.read["spec"]["replicas"].clone(), StoredMark::on(&draft.read, MarkKind::Paused));
    let mut blast_radius = Vec::new();
    if pause && replicas != 0 {
        draft = paused(env, draft);
        blast_radius.push("No node is added or removed while it is paused, however many pods are pending.".into());
        blast_radius.push("It stays a finding on every console until someone resumes it.".into());
    } else if !pause && (mark.is_some() || replicas == 0) {
        let unknown = || {
            let key = marks::key(MarkKind::Paused);
            let next_step = format!("Scale it with kubectl, and remove any annotation and label {key}.");
            invalid(format!("{} holds no record of its replicas", draft.edit.object), next_step)
        };
        let mark = mark.flatten().filter(|mark| mark.original["replicas"].is_u64()).ok_or_else(unknown)?;
        if replicas == 0 {
            draft.set("/spec/replicas", mark.original["replicas"].clone());
        }
        draft.mark(MarkKind::Paused, None);
        blast_radius.push(format!("{} paused it at {}.", mark.by, clock(mark.at, Time::now())));
        blast_radius.push("It may at once add nodes for all pending pods, and remove nodes that look idle.".into());
    }
    let verb = if pause { "Pause" } else { "Resume" };
    let title = format!("{verb} the autoscaler {}", draft.edit.object.name);
    Ok(Fix { title, scope: "autoscaler", verb, drafts: vec![draft], blast_radius }.recipe(env))
}

/// Zero replicas is only a wish until the controller manager has acted on it, and that may be down too.
pub async fn await_stop(api: &Api, edit: &ObjectEdit, run: &mut Run) -> Result<(), Halt> {
    if !edit.fields.iter().any(|field| field.pointer == "/spec/replicas" && field.after == 0) {
        return Ok(());
    }
    loop {
        let Some(object) = run.tolerate(api.object(&edit.object).await).await? else { continue };
        if object.unwrap_or_default()["status"]["replicas"].as_u64().unwrap_or(0) == 0 {
            return Ok(());
        }
        run.wait("the controller manager to stop its pods").await?;
    }
}
