//! `apiservice remove`.

use quorate_backends::json;
use quorate_core::model::{Failure, Guard, ObjectRef, Op, Recipe, Saved, Step, Undo, invalid};
use serde_json::Value;

use super::undelete::as_new;
use crate::Env;
use crate::edit::uid;

/// The guard that fails, if it is an APIService that is not dead.
pub fn why_alive(object: &ObjectRef, present: &Value) -> Option<Guard> {
    let is_dead = json::condition(present, "Available").is_some_and(|it| it["status"] == "False");
    (object.kind == "APIService" && !is_dead)
        .then(|| Guard::fail("dead", format!("{object} is not reported as unavailable.")).absolute())
}

pub async fn recipe(env: &Env, name: &str) -> Result<Recipe, Failure> {
    let object =
        ObjectRef::of("apiregistration.k8s.io/v1", "APIService", None, name.rsplit('/').next().unwrap_or(name));
    let missing =
        || invalid(format!("there is no APIService {}", object.name), "`kubectl get apiservices` lists them.");
    let present = env.api()?.object(&object).await?.ok_or_else(missing)?;
    if present["spec"]["service"].is_null() {
        return Err(invalid(
            format!("{object} is served by the API server itself"),
            "Only an aggregated API can be removed.",
        ));
    }
    let group = json::text(&present["spec"]["group"]).unwrap_or_default();
    let blast_radius = vec![
        format!(
            "Discovery works again, and namespaces can be deleted. The API {group} stays missing until this is undone."
        ),
        format!("A namespace that is deleted meanwhile leaves its objects of {group} behind."),
    ];
    let recipe =
        super::empty_recipe(env, "api-services", format!("Remove the dead APIService {}", object.name), &object);
    let (diff, title) = (vec![format!("- {object}")], format!("Delete {object}"));
    let op = Op::Delete { object, uid: Some(uid(&present)), saved: Some(Saved::Plan { object: as_new(present, &[]) }) };
    let undo = Undo::by("`undo` creates it again, from the copy in the journal.");
    Ok(Recipe { steps: vec![Step::new(title, op)], diff, blast_radius, undo, ..recipe })
}
