//! `undelete`: an object, a Namespace with its content, or a CRD with its objects.

mod contents;
mod renewal;

use quorate_backends::history::{deleted, kinds};
use quorate_backends::json::{self, items};
use quorate_backends::kubernetes::Api;
use quorate_backends::stored::schema::is_built_in;
use quorate_core::model::text::{number, shell_word, spoken};
use quorate_core::model::{Failure, ObjectRef, Op, Problem, Recipe, Saved, Step, Undo, invalid};
use serde_json::Value;

pub use renewal::{as_new, is_address_taken, without_taken_addresses};

use super::saved::{self, Archive};
use crate::Env;
use crate::edit::uid;
use crate::request::UndeleteArgs;
use contents::{Contents, Found};

const WITHOUT_OBJECTS: &str = ", not yet with its objects";
const MAX_OBJECTS: usize = 5_000;
pub const DEFINITION: &str = "CustomResourceDefinition";

pub fn holds_others(object: &ObjectRef) -> bool {
    ["Namespace", DEFINITION].contains(&object.kind.as_str())
}

/// The garbage collector deletes a claim with its owner, and a controller or an operator may delete what it manages.
fn undo_may_lose_data(Found { object, value, .. }: &Found) -> bool {
    (object.outlasts_undo() && !items(&value["metadata"]["ownerReferences"]).is_empty())
        || value["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        || (object.namespace.is_some() && !is_built_in(object.group()))
}

/// What a pod needs comes before what makes pods, and what an operator would generate anew before the operator's own
/// objects. A new quota refuses everything until it has been counted, so it is last.
fn rank(object: &ObjectRef) -> usize {
    let first =
        ["Namespace", DEFINITION, "ServiceAccount", "LimitRange", "Secret", "ConfigMap", "PersistentVolumeClaim"];
    match object.kind.as_str() {
        kind if let Some(place) = first.iter().position(|it| *it == kind) => place,
        "ResourceQuota" => 30,
        _ if !is_built_in(object.group()) => 20,
        _ if ["apps", "batch", "autoscaling"].contains(&object.group()) => 11,
        _ => 10,
    }
}

/// For the end of a run, since a warning in the plan is easily missed.
pub fn what_is_left(recipe: &Recipe) -> String {
    match recipe.title.ends_with(WITHOUT_OBJECTS) && recipe.undoes.is_none() {
        true => format!(
            " Its objects are NOT back yet. Run this again now: quorate undelete {}",
            shell_word(&recipe.target)
        ),
        false => String::new(),
    }
}

fn is_alive(object: &Option<Value>) -> bool {
    object.as_ref().is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
}

async fn from_history(api: &Api, object: &ObjectRef, exists: bool) -> Result<Option<(Saved, String)>, Failure> {
    match deleted::find(api, object).await? {
        Some(alive) => Ok(Some((Saved::History { revision: alive.revision }, saved::deadline(alive.deleted)))),
        None if exists => Ok(None),
        None => Err(Failure::new(
            Problem::NoData,
            format!("etcd's history has no {}: the name is wrong, or it is too late", spoken(&object.to_string())),
            "`quorate deleted` lists what can still be read. For anything older, use a snapshot: add --snapshot FILE.",
        )),
    }
}

pub async fn recipe(env: &Env, asked: &UndeleteArgs) -> Result<Recipe, Failure> {
    let api = env.api()?;
    let object = kinds::resolve(api, &asked.object, asked.namespace.as_deref()).await?;
    let recipe = super::empty_recipe(env, "undelete", format!("Undelete {}", spoken(&object.to_string())), &object);
    let exists = is_alive(&api.object(&object).await?);
    let (archive, saved, origin) = match &asked.snapshot {
        _ if exists && !holds_others(&object) => return Ok(recipe),
        Some(file) => Archive::of_snapshot(env, file).await?,
        None => match from_history(api, &object, exists).await? {
            Some((saved, origin)) => (Archive::default(), saved, origin),
            None => return Ok(recipe),
        },
    };
    let value = archive.read(env, &object, &saved, &Value::Null).await?;
    let contents = match object.kind.as_str() {
        "Namespace" => Contents::of_namespace(env, &archive, &object.name, &saved).await,
        DEFINITION => Contents::of_definition(env, &archive, &value, &saved, exists).await,
        _ => Ok(Contents::default()),
    };
    let mut contents = contents.map_err(|why| saved::too_late_if_compacted(why, &object))?;
    contents.leave_out(api, &asked.exclude).await?;
    if exists {
        contents.leave_existing(api).await?;
    }
    if contents.objects.len() > MAX_OBJECTS {
        let detail = format!("it held more than {} objects", number(MAX_OBJECTS));
        return Err(invalid(detail, "Leave kinds out with --exclude, or restore etcd. Save a snapshot now."));
    }
    let mut all = contents.objects;
    all.extend((!exists).then(|| Found { object: object.clone(), value, saved }));
    all.sort_by_key(|it| (rank(&it.object), it.object.to_string()));
    let (mut steps, mut diff, mut notes) = (Vec::new(), Vec::new(), vec![origin]);
    for Found { object, value, saved } in &all {
        let volume = volume_of(api, object, value).await?;
        let without = if volume.is_lost { vec!["/spec/volumeName".into()] } else { Vec::new() };
        steps.extend(volume.step);
        notes.extend(volume.note);
        diff.push(format!("+ {object}"));
        steps.push(Step::new(
            format!("Create {object}"),
            Op::Create { object: object.clone(), saved: saved.clone(), without },
        ));
    }
    for Found { object, value, .. } in &all {
        let owners = items(&value["metadata"]["ownerReferences"]).to_vec();
        let step =
            |owners| Step::new(format!("Give {object} its owners"), Op::SetOwners { object: object.clone(), owners });
        steps.extend((!owners.is_empty()).then(|| step(owners)));
        notes.extend(renewal::what_stays_lost(object, value));
    }
    notes.extend(contents.notes);
    notes.push("UIDs are new, and what exists is left as it is.".into());
    notes.dedup();
    let undo = match all.iter().all(|it| it.object.outlasts_undo()) || all.iter().any(undo_may_lose_data) {
        true => Undo::none("To delete it again could take data with it, so that is left to you."),
        false => {
            Undo::by("`undo` deletes what this created. Namespaces, CRDs and claims stay, since they may hold data.")
        }
    };
    let title = recipe.title.clone() + if contents.needs_second_run { WITHOUT_OBJECTS } else { "" };
    Ok(Recipe { title, steps, diff, blast_radius: notes, undo, ..recipe })
}

#[derive(Default)]
struct Volume {
    step: Option<Step>,
    note: Option<String>,
    is_lost: bool,
}

/// What becomes of the volume, if the object is a claim that had one.
async fn volume_of(api: &Api, claim: &ObjectRef, value: &Value) -> Result<Volume, Failure> {
    let Some(name) = json::text(&value["spec"]["volumeName"]).filter(|_| claim.kind == "PersistentVolumeClaim") else {
        return Ok(Volume::default());
    };
    let object = ObjectRef::of("v1", "PersistentVolume", None, &name);
    let volume = api.object(&object).await?;
    let spec = volume.as_ref().map_or(&Value::Null, |it| &it["spec"]);
    let holder = &spec["claimRef"];
    let is_free = holder.is_null()
        || (holder["name"] == claim.name && holder["namespace"].as_str() == claim.namespace.as_deref());
    let lost = |why: &str| {
        let note =
            format!("The data of {claim} cannot return: its volume {name} {why}. The claim asks for a new, empty one.");
        Ok(Volume { note: Some(note), is_lost: true, step: None })
    };
    match () {
        () if !is_alive(&volume) => lost("was deleted"),
        () if !is_free => lost("belongs to another claim now"),
        () if spec["persistentVolumeReclaimPolicy"] != "Retain" && holder["uid"] == uid(value) => Err(invalid(
            format!("the volume {name} of {claim} is about to be deleted, with its data"),
            format!(
                "Keep it now, and then plan again: kubectl patch pv {} -p '{{\"spec\":{{\"persistentVolumeReclaimPolicy\":\"Retain\"}}}}'",
                shell_word(&name)
            ),
        )),
        () => {
            let op = |claim_uid| Op::FreeVolume { object: object.clone(), claim_uid };
            let step =
                json::text(&holder["uid"]).map(|it| Step::new(format!("Reserve {object} for its claim"), op(it)));
            Ok(Volume {
                step,
                note: Some(format!("{claim} is bound to {object} again, with its data.")),
                is_lost: false,
            })
        }
    }
}

#[test]
fn there_is_no_undo_where_deleting_again_could_take_a_claim_along() {
    use serde_json::json;

    let is_risky = |api_version, kind, value| {
        let object = ObjectRef::of(api_version, kind, Some("a"), "b");
        undo_may_lose_data(&Found { object, value, saved: Saved::History { revision: 1 } })
    };
    let owned = json!({"metadata": {"ownerReferences": [{"name": "db"}]}});
    let retention = |policy: &str| json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}}});
    assert!(is_risky("v1", "PersistentVolumeClaim", owned.clone()));
    assert!(is_risky("apps/v1", "StatefulSet", retention("Delete")));
    assert!(is_risky("example.com/v1", "Database", json!({})));
    assert!(!is_risky("v1", "PersistentVolumeClaim", json!({})));
    assert!(!is_risky("apps/v1", "StatefulSet", retention("Retain")));
    assert!(!is_risky("v1", "ConfigMap", owned));
}
