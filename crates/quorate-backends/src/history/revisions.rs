//! The earlier pod templates that a workload keeps in its ReplicaSets or ControllerRevisions.

use quorate_core::model::{Failure, ObjectRef, Time, json};
use serde_json::Value;

use super::edits;
use crate::kubernetes::Api;

pub struct Revision {
    pub number: u64,
    pub name: String,
    /// When it was last rolled out, as far as it records that.
    pub time: Time,
    template: Value,
}

pub fn has_revisions(object: &ObjectRef) -> bool {
    object.group() == "apps" && ["Deployment", "DaemonSet", "StatefulSet"].contains(&object.kind.as_str())
}

fn holder(workload: &ObjectRef, name: &str) -> ObjectRef {
    let kind = if workload.kind == "Deployment" { "ReplicaSet" } else { "ControllerRevision" };
    ObjectRef::of("apps/v1", kind, workload.namespace.as_deref(), name)
}

fn remove(value: &mut Value, parent: &str, key: &str) {
    value.pointer_mut(parent).and_then(Value::as_object_mut).map(|map| map.remove(key));
}

impl Revision {
    fn read(holder: &Value) -> Option<Self> {
        let (metadata, created) = (&holder["metadata"], json::time(&holder["metadata"]["creationTimestamp"])?);
        let (number, mut template, time) = match holder["revision"].as_u64() {
            Some(number) => {
                (number, holder["data"]["spec"]["template"].clone(), edits::writes(holder).map(|it| it.at).max())
            }
            None => {
                let number = metadata["annotations"]["deployment.kubernetes.io/revision"].as_str()?.parse().ok()?;
                (number, holder["spec"]["template"].clone(), None)
            }
        };
        remove(&mut template, "", "$patch");
        remove(&mut template, "/metadata/labels", "pod-template-hash");
        template.is_object().then_some(())?;
        Some(Self { number, name: json::text(&metadata["name"])?, time: time.unwrap_or(created), template })
    }

    /// The workload as it would be with this revision.
    pub fn applied_to(&self, workload: &Value) -> Value {
        let mut workload = workload.clone();
        workload.pointer_mut("/spec/template").into_iter().for_each(|own| *own = self.template.clone());
        workload
    }
}

fn is_owned(holder: &Value, workload: &Value) -> bool {
    json::controlling_owner(holder).is_some_and(|owner| owner["uid"] == workload["metadata"]["uid"])
}

/// Newest first. Any other kind has none.
pub async fn of(api: &Api, object: &ObjectRef, workload: &Value) -> Result<Vec<Revision>, Failure> {
    if !has_revisions(object) {
        return Ok(Vec::new());
    }
    let selector = json::selector(&workload["spec"]["selector"]);
    let holders = api.list(&holder(object, ""), Some(("labelSelector", &selector))).await?;
    let mut all: Vec<_> = holders.iter().filter(|it| is_owned(it, workload)).filter_map(Revision::read).collect();
    all.sort_by_key(|it| std::cmp::Reverse(it.number));
    Ok(all)
}

pub async fn named(api: &Api, object: &ObjectRef, workload: &Value, name: &str) -> Result<Option<Revision>, Failure> {
    Ok(api.object(&holder(object, name)).await?.filter(|it| is_owned(it, workload)).as_ref().and_then(Revision::read))
}
