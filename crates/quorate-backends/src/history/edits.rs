//! The edits of one object: what it was before, when, and by which field manager.

use quorate_core::model::text::shorten;
use quorate_core::model::{
    ChangeKind, Failure, LastChange, OWN_MANAGER, ObjectRef, Offer, PastChange, Time, invalid, json, seconds_between,
};
use serde_json::Value;

use super::past::{self, is_compacted, revision_of};
use super::{revisions, settings};
use crate::kubernetes::Api;

/// Parts of the names of the field managers that write as a matter of course.
const ROUTINE_MANAGERS: [&str; 8] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "api-priority-and-fairness-config",
    "clusterrole-aggregation-controller",
    "cloud-controller",
    "calico-node",
];
const STATE_TAINTS: [&str; 2] = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"];
/// Between an edit of a workload and the revision that its controller makes of it.
const REVISION_WITHIN_SECONDS: f64 = 30.0;

const MAX_EDITS_OF_ONE: usize = 3;
const MAX_SUMMARY: usize = 120;

pub struct Edit {
    pub revision: i64,
    pub before: Value,
    pub after: Value,
}

pub fn is_routine(write: &LastChange) -> bool {
    write.by.as_ref().is_some_and(|by| ROUTINE_MANAGERS.iter().any(|it| by.contains(it)))
}

/// The last write of each field manager, apart from writes of the status.
pub fn writes(object: &Value) -> impl Iterator<Item = LastChange> {
    // Before 1.22 a write of the status is told only by its fields.
    let is_of_status = |it: &Value| {
        it["subresource"] == "status" || it["fieldsV1"].as_object().is_some_and(|all| all.keys().eq(["f:status"]))
    };
    let entries = json::items(&object["metadata"]["managedFields"]).iter().filter(move |it| !is_of_status(it));
    entries.filter_map(|it| Some(LastChange { at: json::time(&it["time"])?, by: json::text(&it["manager"]) }))
}

pub fn created(object: &Value) -> Option<LastChange> {
    let at = json::time(&object["metadata"]["creationTimestamp"])?;
    let creator = writes(object).filter(|write| seconds_between(write.at, at).abs() <= 1.0);
    Some(LastChange { at, by: creator.min_by_key(is_routine).and_then(|write| write.by) })
}

/// The newest write after its creation that is not routine.
fn last_recorded(object: &Value) -> Option<LastChange> {
    let created = json::time(&object["metadata"]["creationTimestamp"]);
    writes(object).filter(|it| !is_routine(it) && Some(it.at) > created).max_by_key(|it| it.at)
}

/// The edit that gave an object the settings of `version`. `None` if it was created with them.
pub async fn last_edit(api: &Api, object: &ObjectRef, version: &Value) -> Result<Option<Edit>, Failure> {
    let is_it = |other: &Value| other["metadata"]["uid"] == version["metadata"]["uid"];
    let is_same = |other: &Value| is_it(other) && settings::are_same(other, version);
    let captured = |revision: i64| {
        let [before, after] = [revision - 1, revision].map(|it| api.captured().get(object, it));
        Some(Edit { revision, before: before.filter(|it| is_it(it) && !is_same(it))?, after: after.filter(is_same)? })
    };
    let past::Earlier { ended, value } = match past::earlier(api, object, revision_of(version), is_same).await {
        Err(why) if is_compacted(&why) => {
            let earlier = api.captured().revisions(object).into_iter().filter(|it| *it <= revision_of(version));
            return earlier.take(1).find_map(captured).map(Some).ok_or(why);
        }
        outcome => outcome?,
    };
    let Some(before) = value.filter(is_it) else { return Ok(None) };
    let after = match ended == revision_of(version) {
        true => version.clone(),
        false => past::object_at(api, object, ended).await?.unwrap_or_else(|| version.clone()),
    };
    api.captured().put(object, ended, &after);
    Ok(Some(Edit { revision: ended, before, after }))
}

impl Edit {
    /// `None` for an edit that only removes fields, which leaves no record.
    pub fn write(&self) -> Option<LastChange> {
        writes(&self.after).filter(|write| !writes(&self.before).any(|it| it == *write)).max_by_key(|it| it.at)
    }

    /// A controller made it, whether or not it left a record.
    pub fn is_routine(&self) -> bool {
        let is_by_a_controller = |pointer: &String| match pointer.as_str() {
            "/rules" => self.after["aggregationRule"].is_object(),
            "/spec/taints" => {
                let is_of_its_state = |taint: &&Value| {
                    taint["key"].as_str().is_some_and(|key| STATE_TAINTS.iter().any(|it| key.starts_with(it)))
                };
                let others = |node| json::items(node).iter().filter(|it| !is_of_its_state(it));
                others(&self.before["spec"]["taints"]).eq(others(&self.after["spec"]["taints"]))
            }
            _ => false,
        };
        self.write().as_ref().is_some_and(is_routine)
            || settings::pointers(&self.before, &self.after).iter().all(is_by_a_controller)
    }

    /// The edit that etcd wrote at that revision.
    pub async fn at(api: &Api, object: &ObjectRef, revision: i64) -> Result<Self, Failure> {
        let (before, after) =
            tokio::try_join!(past::object_at(api, object, revision - 1), past::object_at(api, object, revision))?;
        let sides = before
            .zip(after)
            .filter(|(old, new)| old["metadata"]["uid"] == new["metadata"]["uid"] && !settings::are_same(old, new));
        let missing = || {
            invalid(format!("{object} has no edit {revision}"), "`quorate changes` prints the command for each edit.")
        };
        let (before, after) = sides.ok_or_else(missing)?;
        api.captured().put(object, revision - 1, &before);
        api.captured().put(object, revision, &after);
        Ok(Self { revision, before, after })
    }

    /// `current`, with the fields of this edit as they were before it and after it.
    pub fn laid_over(&self, current: &Value) -> [Value; 2] {
        let pointers = settings::pointers(&self.before, &self.after);
        [&self.before, &self.after].map(|side| settings::with_fields(current, &pointers, side))
    }

    pub fn is_rollout(&self) -> bool {
        self.before["spec"]["template"] != self.after["spec"]["template"]
    }

    /// It names this edit, since another may follow before someone runs it.
    fn way_back(&self, object: &ObjectRef, fields: &[String]) -> Vec<String> {
        let added_taint = fields
            .first()
            .and_then(|it| it.strip_prefix("taints: + "))
            .filter(|it| fields.len() == 1 && !it.contains(' '));
        match added_taint {
            Some(taint) => ["node", "untaint", taint].map(Into::into).into(),
            None => vec!["rollback".into(), object.to_string(), format!("--edit={}", self.revision)],
        }
    }

    /// Its way back is left out if `current` has other values in its fields.
    pub async fn to_change(&self, api: &Api, object: &ObjectRef, current: &Value) -> PastChange {
        let write = self.write();
        let time = match &write {
            Some(write) => Some(write.at),
            None => past::time_of(api, self.revision).await.max(writes(&self.after).map(|it| it.at).max()),
        };
        let (by, fields) = (write.clone().and_then(|it| it.by), settings::differences(&self.before, &self.after));
        // Our own writes have `undo`, and a restart cannot be taken back.
        let can_go_back = by.as_deref() != Some(OWN_MANAGER)
            && fields != [settings::RESTARTED]
            && settings::are_same(&self.laid_over(current)[1], current);
        PastChange {
            time_inferred: write.is_none(),
            by,
            way_back: can_go_back.then(|| self.way_back(object, &fields)),
            revision: self.revision,
            ..edited(object, time.unwrap_or_default(), fields)
        }
    }
}

pub fn edited(object: &ObjectRef, time: Time, fields: Vec<String>) -> PastChange {
    let what = match &fields[..] {
        [] => "changed; the old value is no longer known".into(),
        [only] => shorten(only.clone(), MAX_SUMMARY),
        [first, rest @ ..] => format!("{} (and {} more)", shorten(first.clone(), MAX_SUMMARY), rest.len()),
    };
    PastChange { time, subject: object.to_string(), what, fields, ..PastChange::default() }
}

/// What is left to say once etcd has compacted the old value.
pub async fn from_records(api: &Api, object: &ObjectRef, current: &Value) -> Option<PastChange> {
    let LastChange { at, by } = last_recorded(current)?;
    let all = revisions::of(api, object, current).await.unwrap_or_default();
    let change = match &all[..] {
        [newest, previous, ..] if seconds_between(at, newest.time).abs() < REVISION_WITHIN_SECONDS => PastChange {
            way_back: Some(vec!["rollback".into(), object.to_string()]),
            ..edited(object, at, settings::differences(&previous.applied_to(current), &newest.applied_to(current)))
        },
        _ => edited(object, at, Vec::new()),
    };
    Some(PastChange { by, revision: revision_of(current), ..change })
}

pub fn creation(object: &ObjectRef, LastChange { at, by }: LastChange) -> PastChange {
    let (subject, what) = (object.to_string(), "created".into());
    let way_back = (object.kind == "ValidatingAdmissionPolicy").then(|| Offer::suspend_policy(&object.name).arguments);
    PastChange { time: at, subject, kind: ChangeKind::Created, what, by, way_back, ..PastChange::default() }
}

/// Its last few edits that are not routine, newest first, up to one that is older than `since`. `None` if etcd has
/// forgotten them.
pub async fn recent(api: &Api, object: &ObjectRef, current: &Value, since: Time) -> Option<Vec<PastChange>> {
    let (mut version, mut found) = (current.clone(), Vec::<PastChange>::new());
    for _ in 0..MAX_EDITS_OF_ONE {
        let edit = match last_edit(api, object, &version).await {
            Ok(Some(edit)) => edit,
            Ok(None) => return Some(found),
            Err(_) => break,
        };
        if !edit.is_routine() {
            found.push(edit.to_change(api, object, current).await);
        }
        if found.last().is_some_and(|it| !it.time_inferred && it.time < since) {
            break;
        }
        version = edit.before;
    }
    Some(found).filter(|it| !it.is_empty())
}

/// Its last edits, and then its creation.
pub async fn changes_of(api: &Api, object: &ObjectRef, since: Time) -> Result<Vec<PastChange>, Failure> {
    let (Some(current), _) = past::object_now(api, object).await? else { return Ok(Vec::new()) };
    let mut all = match recent(api, object, &current, since).await {
        Some(all) => all,
        None => Vec::from_iter(from_records(api, object, &current).await),
    };
    all.extend(created(&current).filter(|it| !is_routine(it)).map(|write| creation(object, write)));
    Ok(all)
}
