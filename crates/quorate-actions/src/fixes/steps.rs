//! The steps that write one object. Each looks first, and says which write is still due.

use quorate_backends::history::{kinds, past, settings};
use quorate_backends::json::{self, items};
use quorate_backends::kubernetes::{Api, Rejection, WRITE_TIMEOUT, Write};
use quorate_core::model::{Failure, Guard, OWN_MANAGER, ObjectRef, Op, Saved, Step, invalid};
use serde_json::{Value, json};

use super::{api_services, undelete};
use crate::edit::{self, Draft, State, uid};
use crate::run::{Halt, Run};
use crate::work::Work;

pub enum Due {
    Nothing,
    /// With the object that it is about.
    Write(Box<Write>, Value),
    /// For this.
    Wait(String),
    Blocked(Guard),
}

fn changed(what: String) -> Due {
    Due::Blocked(edit::unchanged([&State::Changed(what)]))
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn object_of(op: &Op) -> Result<&ObjectRef, Failure> {
    match op {
        Op::Edit(edit) => Ok(&edit.object),
        Op::Create { object, .. }
        | Op::Delete { object, .. }
        | Op::Replace { object, .. }
        | Op::SetOwners { object, .. }
        | Op::FreeVolume { object, .. }
        | Op::AwaitWebhooks { object, .. }
        | Op::Approve { object, .. } => Ok(object),
        _ => Err(invalid("this step writes no object", "Plan the action again.")),
    }
}

pub async fn due(work: &Work<'_>, op: &Op) -> Result<Due, Failure> {
    let (env, api, object) = (work.env, work.env.api()?, object_of(op)?);
    let patch = |present: Value, operations| Due::Write(Write::patch(object, &present, operations).into(), present);
    Ok(match (op, api.object(object).await?) {
        (Op::Edit(edit), present) => match edit::state(edit, present) {
            State::InEffect => Due::Nothing,
            State::Pending(present) => Due::Write(edit::write(edit, &present).into(), present),
            State::Changed(what) => changed(what),
        },
        (Op::Create { .. }, Some(present)) if is_terminating(&present) => {
            Due::Wait(format!("the deletion of {object} to finish"))
        }
        (Op::Create { saved, without, .. }, None) => {
            let new = undelete::as_new(work.archive.read(env, object, saved, &Value::Null).await?, without);
            Due::Write(Write::create(object, new.clone()).into(), new)
        }
        (Op::Delete { uid: wanted, .. }, Some(present)) if is_to_delete(&present, wanted) => {
            match api_services::why_alive(object, &present).filter(|_| wanted.is_some()) {
                Some(guard) => Due::Blocked(guard),
                None => Due::Write(Write::delete(object, &uid(&present)).into(), present),
            }
        }
        (Op::Create { .. } | Op::Delete { .. }, _) | (Op::SetOwners { .. } | Op::Approve { .. }, None) => Due::Nothing,
        (_, None) => changed(format!("{object} no longer exists.")),
        (Op::Replace { uid: wanted, .. } | Op::Approve { uid: wanted, .. }, Some(present))
            if uid(&present) != *wanted =>
        {
            changed(format!("{object} was deleted and recreated."))
        }
        (Op::Replace { before, after, .. }, Some(present)) => {
            replacement(work, object, [before, after], present).await?
        }
        (Op::SetOwners { owners, .. }, Some(present)) => match living_owners(api, object, owners).await? {
            living if living.is_empty() || !items(&present["metadata"]["ownerReferences"]).is_empty() => Due::Nothing,
            living => {
                patch(present, vec![json!({ "op": "add", "path": "/metadata/ownerReferences", "value": living })])
            }
        },
        (Op::FreeVolume { claim_uid, .. }, Some(present)) if present["spec"]["claimRef"]["uid"] == *claim_uid => {
            // The claim's name stays, so that no other claim can take the volume.
            let claim = &present["spec"]["claimRef"];
            let reserved = json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim["namespace"], "name": claim["name"] });
            patch(present, vec![json!({ "op": "add", "path": "/spec/claimRef", "value": reserved })])
        }
        (Op::Approve { .. }, Some(present)) if json::condition(&present, "Denied").is_some() => {
            changed(format!("{object} has been denied."))
        }
        (Op::Approve { .. }, Some(present)) if json::condition(&present, "Approved").is_none() => {
            let message = format!("Approved by {} with quorate.", env.gate.who);
            let approved =
                json!({ "type": "Approved", "status": "True", "reason": "QuorateApprove", "message": message });
            let operations = vec![json!({ "op": "add", "path": "/status/conditions", "value": [approved] })];
            Due::Write(Write::patch(object, &present, operations).through("approval").into(), present)
        }
        _ => Due::Nothing,
    })
}

fn is_to_delete(present: &Value, wanted_uid: &Option<String>) -> bool {
    let managers = items(&present["metadata"]["managedFields"]);
    let is_ours = || managers.is_empty() || managers.iter().any(|it| it["manager"] == OWN_MANAGER);
    !is_terminating(present) && wanted_uid.as_ref().map_or_else(is_ours, |wanted| uid(present) == *wanted)
}

async fn replacement(
    work: &Work<'_>,
    object: &ObjectRef,
    [before, after]: [&Saved; 2],
    mut present: Value,
) -> Result<Due, Failure> {
    (present["apiVersion"], present["kind"]) = (object.api_version.as_str().into(), object.kind.as_str().into());
    let wanted = work.archive.read(work.env, object, after, &present).await?;
    if settings::are_same(&present, &wanted) {
        return Ok(Due::Nothing);
    }
    let is_as_planned = match before {
        Saved::History { revision } if past::revision_of(&present) <= *revision => true,
        _ => settings::are_same(&present, &work.archive.read(work.env, object, before, &present).await?),
    };
    Ok(match is_as_planned {
        true => {
            Due::Write(edit::write(&Draft::towards(object, present.clone(), &wanted).edit, &present).into(), present)
        }
        false if settings::has_all(&present, &wanted) => Due::Nothing,
        false => changed(format!("{object} has been changed since this was planned.")),
    })
}

/// A reference to an owner that is gone would have the garbage collector delete the object again.
async fn living_owners(api: &Api, object: &ObjectRef, owners: &[Value]) -> Result<Vec<Value>, Failure> {
    let mut living = Vec::new();
    for owner in owners {
        let [api_version, kind, name] =
            ["apiVersion", "kind", "name"].map(|it| json::text(&owner[it]).unwrap_or_default());
        let Some(kind) = kinds::in_version(api, &api_version).await?.into_iter().find(|it| it.all.kind == kind) else {
            continue;
        };
        if let Some(found) =
            api.object(&kind.object(object.namespace.as_deref(), &name)).await?.filter(|it| !is_terminating(it))
        {
            let mut reference = owner.clone();
            reference["uid"] = uid(&found).into();
            living.push(reference);
        }
    }
    Ok(living)
}

/// Makes the write that is due, and reads it back. Returns whether one was needed.
pub async fn take(work: &Work<'_>, op: &Op, run: &mut Run) -> Result<bool, Halt> {
    let (api, object) = (work.env.api()?, object_of(op)?);
    let (mut tries, mut last) = (0, None);
    loop {
        let (mut write, mut about) = match (due(work, op).await?, last.take()) {
            (Due::Nothing, _) => return await_served(api, op, run).await.map(|()| tries > 0),
            (Due::Blocked(guard), _) => return Err(guard.into()),
            (Due::Wait(what), _) => {
                run.wait(&what).await?;
                continue;
            }
            (Due::Write(..), Some(halt)) => return Err(halt),
            (Due::Write(write, about), None) => (*write, about),
        };
        let mut written = send(api, &write, run).await?;
        while let Some(other) = written.as_ref().err().and_then(|why| undelete::without_taken_addresses(&about, why)) {
            run.say(format!("Another Service has taken an address or a port of {object}, so it gets a new one"));
            (write, about) = (Write::create(object, other.clone()), other);
            written = send(api, &write, run).await?;
        }
        tries += 1;
        // A write that failed late may still have landed, so this counts only if the next look finds it due.
        last = match written {
            Err(rejection) if rejection.code() == Some(409) && tries < edit::TRIES_ON_CONFLICT => None,
            Err(rejection) if rejection.code().is_some() => Some(Halt::failed(rejection.failure().to_string())),
            Err(rejection) => Some(rejection.failure().into()),
            Ok(_) => Some(Halt::failed(format!(
                "{object} accepted the write but does not show the change. Something reverts it."
            ))),
        };
    }
}

async fn send(api: &Api, write: &Write, run: &mut Run) -> Result<Result<Value, Rejection>, Halt> {
    let permit = run.permit(format!("{} {}", write.verb().0, write.object))?;
    Ok(api.write(&permit, write, WRITE_TIMEOUT).await)
}

/// A new CRD takes a moment before its objects can be created.
async fn await_served(api: &Api, op: &Op, run: &mut Run) -> Result<(), Halt> {
    let Op::Create { object, .. } = op else { return Ok(()) };
    let is_served = |it: &Value| json::condition(it, "Established").is_some_and(|it| it["status"] == "True");
    while object.kind == undelete::DEFINITION && !api.object(object).await?.as_ref().is_some_and(is_served) {
        run.wait(&format!("{object} to be established")).await?;
    }
    Ok(())
}

/// The step that takes one back, with its lines of the diff. `None` if it stays.
pub fn reversal(op: &Op) -> Option<(Step, Vec<String>)> {
    let object = object_of(op).ok()?.clone();
    let (title, diff, op) = match op.clone() {
        Op::Edit(edit) => {
            let inverse = edit::inverse(&edit);
            (format!("Put {object} back"), edit::diff(&inverse), Op::Edit(inverse))
        }
        Op::Replace { uid, before, after, .. } => {
            let diff = vec![format!("{object} gets back what it had before that run")];
            (format!("Put {object} back"), diff, Op::Replace { object, uid, before: after, after: before })
        }
        Op::Create { saved, .. } if !object.outlasts_undo() => (
            format!("Delete {object}"),
            vec![format!("- {object}")],
            Op::Delete { object, uid: None, saved: Some(saved) },
        ),
        Op::Delete { saved: Some(saved), .. } => {
            (format!("Create {object}"), vec![format!("+ {object}")], Op::Create { object, saved, without: Vec::new() })
        }
        _ => return None,
    };
    Some((Step::new(title, op), diff))
}
