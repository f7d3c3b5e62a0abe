//! `rollback`: a workload to its previous revision, and any other object to what it was before its last edit.

use quorate_backends::history::edits::Edit;
use quorate_backends::history::revisions::{self, Revision};
use quorate_backends::history::{edits, kinds, past, settings};
use quorate_backends::json::{self, items};
use quorate_backends::kubernetes::Api;
use quorate_backends::secrets::without_secrets;
use quorate_core::model::text::{clock, count, names, spoken};
use quorate_core::model::{Failure, ObjectRef, Op, Recipe, RunRecord, Saved, Step, Time, Undo, invalid};
use quorate_core::sources::system_workloads::is_system_namespace;
use serde_json::Value;

use super::saved::{self, Archive};
use crate::Env;
use crate::edit::{Draft, dotted_path, uid};
use crate::request::RollbackArgs;

/// The rest are restarted by their kubelets, within 5 minutes.
const MAX_PODS_DELETED: usize = 50;

/// What the object goes back to.
struct Target {
    value: Value,
    saved: Saved,
    /// Where the present value stays, for `undo`.
    present: Option<Saved>,
    /// Goes after the object's name.
    title: String,
    notes: Vec<String>,
}

async fn earlier_revision(
    api: &Api,
    object: &ObjectRef,
    current: &Value,
    number: Option<u64>,
) -> Result<Target, Failure> {
    let all = revisions::of(api, object, current).await?;
    let is_current = |it: &&Revision| settings::are_same(&it.applied_to(current), current);
    let chosen = match number {
        Some(number) => all.iter().find(|it| it.number == number).ok_or_else(|| {
            let known = names(all.iter().map(|it| it.number.to_string()), 12);
            invalid(format!("{object} has no revision {number}"), format!("It has {known}."))
        })?,
        None => all.iter().find(|it| !is_current(it)).ok_or_else(|| {
            invalid(
                format!("{object} has no earlier revision"),
                "To take back an edit outside its pod template, add --last-edit.",
            )
        })?,
    };
    let spec = &current["spec"];
    let effect = match () {
        () if spec["paused"] == true => "It is paused, so no pod is replaced until someone resumes it.",
        () if spec["updateStrategy"]["type"] == "OnDelete" => {
            "Its strategy is OnDelete, so a pod is replaced only once it is deleted."
        }
        () => "Its controller replaces the pods of other revisions, at the pace of its update strategy.",
    };
    let present = all.iter().find(is_current).map(|it| Saved::Revision { name: it.name.clone() });
    Ok(Target {
        value: chosen.applied_to(current),
        saved: Saved::Revision { name: chosen.name.clone() },
        present,
        title: format!("to revision {}", chosen.number),
        notes: vec![effect.into()],
    })
}

async fn before_edit(api: &Api, object: &ObjectRef, current: &Value, revision: Option<i64>) -> Result<Target, Failure> {
    let unedited =
        || invalid(format!("{object} has not been edited since it was created"), "There is nothing to roll back to.");
    let edit = match revision {
        Some(revision) => Edit::at(api, object, revision).await?,
        None => edits::last_edit(api, object, current).await?.ok_or_else(unedited)?,
    };
    let ([value, as_edited], change) = (edit.laid_over(current), edit.to_change(api, object, current).await);
    if uid(&edit.after) != uid(current) || ![&value, &as_edited].iter().any(|it| settings::are_same(it, current)) {
        let next_step = "Take the later edit back first. `quorate changes` lists them.";
        return Err(invalid(format!("the fields of that edit of {object} have been changed again"), next_step));
    }
    Ok(Target {
        value,
        saved: Saved::BeforeEdit { revision: edit.revision },
        present: Some(Saved::AfterEdit { revision: edit.revision }),
        title: format!("to before the edit {}", change.when_and_who(Time::now())),
        notes: Vec::new(),
    })
}

/// The user may have meant another edit than the one that the plan takes back.
async fn other_edits(api: &Api, object: &ObjectRef, current: &Value, target: &Value) -> Vec<String> {
    let mut notes = Vec::new();
    for change in edits::recent(api, object, current, Time::MIN).await.unwrap_or_default() {
        let (Some(offer), Ok(edit)) = (change.offer(), Edit::at(api, object, change.revision).await) else { continue };
        if settings::are_same(&edit.laid_over(target)[1], target) && !edit.is_rollout() {
            let fields = names(settings::pointers(&edit.before, &edit.after).iter().map(|it| dotted_path(it)), 3);
            let when_and_who = change.when_and_who(Time::now());
            notes.push(format!(
                "The edit of {fields} {when_and_who} stays. To take that back: quorate {}",
                offer.words()
            ));
        }
    }
    notes
}

/// A plan goes into the journal, a Lease and recordings. An application's ConfigMap may hold secrets that no filter knows.
fn may_be_in_a_plan(object: &ObjectRef, versions: [&Value; 2]) -> bool {
    let is_public = object.kind != "Secret" && object.namespace.as_deref().is_none_or(is_system_namespace);
    let [shown_a, shown_b] = versions.map(without_secrets);
    let is_shown = |pointer: &String| {
        versions[0].pointer(pointer) == shown_a.pointer(pointer)
            && versions[1].pointer(pointer) == shown_b.pointer(pointer)
    };
    is_public && settings::pointers(versions[0], versions[1]).iter().all(is_shown)
}

pub async fn recipe(env: &Env, asked: &RollbackArgs) -> Result<Recipe, Failure> {
    let api = env.api()?;
    let object = kinds::resolve(api, &asked.object, asked.namespace.as_deref()).await?;
    let (current, now) = past::object_now(api, &object).await?;
    let current = current.ok_or_else(|| {
        invalid(format!("there is no {}", spoken(&object.to_string())), "If it was deleted, run `quorate undelete`.")
    })?;
    let mut target = match &asked.snapshot {
        Some(file) => {
            let (archive, saved, origin) = Archive::of_snapshot(env, file).await?;
            let value = archive.read(env, &object, &saved, &current).await?;
            if value["apiVersion"] != current["apiVersion"] {
                return Err(invalid(format!("the snapshot has {object} in another API version"), "Edit it by hand."));
            }
            Target {
                value,
                saved,
                present: Some(Saved::History { revision: now }),
                title: "to the snapshot".into(),
                notes: vec![origin],
            }
        }
        None if revisions::has_revisions(&object) && !asked.last_edit && asked.edit.is_none() => {
            earlier_revision(api, &object, &current, asked.to_revision).await?
        }
        None if asked.to_revision.is_some() => {
            return Err(invalid(format!("a {} has no revisions", object.kind), "Leave out --to-revision."));
        }
        None => before_edit(api, &object, &current, asked.edit).await.map_err(|mut why| {
            if past::is_compacted(&why) && revisions::has_revisions(&object) {
                why.next_step += " For its previous pod template, run `rollback` with no option.";
            }
            why
        })?,
    };
    if asked.edit.is_none() {
        target.notes.extend(other_edits(api, &object, &current, &target.value).await);
    }
    let is_earlier_rollback = |run: &&RunRecord| run.recipe.target == object.to_string() && run.is_next_to_undo();
    if let Some(run) = env.world().runs().rfind(is_earlier_rollback).filter(|_| asked.edit.is_none()) {
        let at = clock(run.began, Time::now());
        target.notes.push(format!("You already changed it at {at}. If that fixed it, this may bring the fault back."));
    }
    let is_public = may_be_in_a_plan(&object, [&current, &target.value]);
    let (op, undo) = match (target.saved, target.present) {
        (Saved::BeforeEdit { .. } | Saved::Snapshot { .. }, _) if is_public => {
            (Op::Edit(Draft::towards(&object, current.clone(), &target.value).edit), Undo::by(super::UNDO_EDITS))
        }
        (after, present) => {
            api.captured().put(&object, now, &current);
            target.notes.extend(matches!(after, Saved::BeforeEdit { .. }).then(|| saved::deadline(None)));
            let undo = match present {
                Some(Saved::Revision { .. }) => Undo::by("`undo` rolls out the present revision again."),
                Some(_) => Undo::by("`undo` puts back what it has now, for as long as etcd has that history."),
                None => Undo::none("Its controller has not saved the present pod template as a revision."),
            };
            let before = present.unwrap_or(Saved::History { revision: now });
            (Op::Replace { object: object.clone(), uid: uid(&current), before, after }, undo)
        }
    };
    let title = format!("Roll back {} {}", spoken(&object.to_string()), target.title);
    let recipe = super::empty_recipe(env, "rollback", title, &object);
    if settings::are_same(&current, &target.value) {
        return Ok(recipe);
    }
    let mut steps = vec![Step::new(format!("Roll back {object}"), op)];
    match stuck_pods(api, &object, &current).await {
        Ok(pods) if pods.is_empty() => {}
        Ok(pods) => {
            target.notes.push(format!(
                "It also deletes {}. A failing pod that uses it would otherwise take minutes to start again.",
                count(pods.len(), "pod")
            ));
            steps.extend(pods);
        }
        Err(why) => target
            .notes
            .push(format!("The pods that use it were not read: {}. Delete those that crash yourself.", why.detail)),
    }
    let is_private = object.kind == "ConfigMap" && !object.namespace.as_deref().is_some_and(is_system_namespace);
    let differences = if is_private { settings::hidden_differences } else { settings::differences };
    let diff = differences(&current, &target.value).iter().map(|line| format!("{object} {line}")).collect();
    Ok(Recipe { steps, diff, blast_radius: target.notes, undo, ..recipe })
}

fn uses(pod: &Value, ObjectRef { kind, name, .. }: &ObjectRef) -> bool {
    let fields: &[&str] = match kind.as_str() {
        "ConfigMap" => &["configMap", "configMapRef", "configMapKeyRef"],
        _ => &["secret", "secretRef", "secretKeyRef"],
    };
    fn refers(value: &Value, fields: &[&str], name: &str) -> bool {
        let is_it = |(key, it): (&String, &Value)| {
            fields.contains(&key.as_str()) && (it["name"] == name || it["secretName"] == name)
        };
        value.as_object().is_some_and(|map| map.iter().any(|entry| is_it(entry) || refers(entry.1, fields, name)))
            || items(value).iter().any(|it| refers(it, fields, name))
    }
    refers(pod, fields, name)
}

/// A pod that crashes on its configuration waits up to 5 minutes to try again. A StatefulSet waits for its broken pod for ever.
async fn stuck_pods(api: &Api, object: &ObjectRef, current: &Value) -> Result<Vec<Step>, Failure> {
    let (namespace, mut workloads) = (object.namespace.as_deref(), Vec::new());
    match object.kind.as_str() {
        "StatefulSet" => workloads.push(current.clone()),
        "ConfigMap" | "Secret" => {
            for kind in ["Deployment", "DaemonSet", "StatefulSet"] {
                let all = api.list(&ObjectRef::of("apps/v1", kind, namespace, ""), None).await?;
                let is_short = |it: &Value| {
                    json::count(&it["status"]["numberUnavailable"]) > 0
                        || json::count(&it["status"]["readyReplicas"]) < json::count(&it["spec"]["replicas"])
                };
                workloads.extend(all.into_iter().filter(|it| is_short(it) && uses(&it["spec"]["template"], object)));
            }
        }
        _ => {}
    }
    let mut steps = Vec::new();
    for workload in workloads {
        let selector = json::selector(&workload["spec"]["selector"]);
        let is_stuck = |pod: &&Value| {
            let states =
                ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|it| items(&pod["status"][it]));
            let is_failing = pod["status"]["phase"] == "Pending"
                || states.into_iter().any(|it| json::count(&it["restartCount"]) > 0 && it["ready"] != true);
            let is_of_bad_revision = object.kind != "StatefulSet"
                || pod["metadata"]["labels"]["controller-revision-hash"] == workload["status"]["updateRevision"];
            is_failing && is_of_bad_revision && !json::is_ready(pod) && json::controlling_owner(pod).is_some()
        };
        for pod in api
            .list(&ObjectRef::of("v1", "Pod", namespace, ""), Some(("labelSelector", &selector)))
            .await?
            .iter()
            .filter(is_stuck)
        {
            let object = ObjectRef::of("v1", "Pod", namespace, pod["metadata"]["name"].as_str().unwrap_or_default());
            steps.push(Step::new(
                format!("Delete {object}, which is not ready"),
                Op::Delete { object, uid: Some(uid(pod)), saved: None },
            ));
        }
    }
    steps.truncate(MAX_PODS_DELETED);
    Ok(steps)
}
