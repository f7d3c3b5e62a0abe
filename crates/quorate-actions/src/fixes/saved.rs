//! Reads an object from where a plan says that it is. The content passes through memory only.

use std::path::Path;

use quorate_backends::etcd::Address;
use quorate_backends::etcd::objects::Reader;
use quorate_backends::history::edits::Edit;
use quorate_backends::history::{past, revisions};
use quorate_backends::registry::Store;
use quorate_backends::snapshot::{Opened, open_in_background};
use quorate_core::model::text::clock;
use quorate_core::model::{Failure, ObjectRef, Problem, Saved, Time, invalid};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::Env;

/// Each snapshot or revision of etcd is opened once.
#[derive(Default)]
pub struct Archive(Mutex<Vec<(Saved, Store)>>);

async fn etcd(env: &Env) -> Result<Reader, Failure> {
    let world = env.world();
    let reports = world.etcd.value.iter().flat_map(|round| &round.endpoints);
    let mut ours = reports.filter(|it| it.kube_system_uid.is_some() && it.kube_system_uid == world.kube_system_uid);
    let missing = || {
        Failure::new(
            Problem::NotConfigured,
            "this cluster's etcd cannot be read",
            "Pass --ssh, or etcd's certificates.",
        )
    };
    let address = ours.find_map(|it| Address::parse(&it.url, true).ok()).ok_or_else(missing)?;
    Reader::connect(&address, env.etcd.as_ref().map_err(Failure::clone)?).await
}

impl Archive {
    /// Also returns the line that tells the user what is being read.
    pub async fn of_snapshot(env: &Env, file: &Path) -> Result<(Self, Saved, String), Failure> {
        let opened = open_in_background(file.into()).await?;
        let Opened { facts, .. } = &opened;
        opened.require_cluster(env.world().kubeconfig_uid().map(String::as_str))?;
        // A run may be resumed from another folder.
        let file = std::path::absolute(file).unwrap_or(file.into()).to_string_lossy().into();
        let as_of = facts.as_of.map(|at| format!(", as of {}", clock(at, Time::now()))).unwrap_or_default();
        let origin = format!("It comes from the snapshot {}{as_of}. Later changes are not in it.", facts.name);
        let saved = Saved::Snapshot { file, revision: facts.revision };
        Ok((Self(vec![(saved.clone(), opened.store())].into()), saved, origin))
    }

    /// `None` unless it is in a snapshot or in etcd itself.
    pub async fn store(&self, env: &Env, saved: &Saved) -> Result<Option<Store>, Failure> {
        let mut open = self.0.lock().await;
        let store = match saved {
            _ if let Some((_, store)) = open.iter().find(|(own, _)| own == saved) => return Ok(Some(store.clone())),
            Saved::Snapshot { file, revision } => match open_in_background(file.into()).await? {
                opened if opened.facts.revision == *revision => opened.store(),
                _ => {
                    let detail = format!("{file} is no longer the snapshot that was planned with");
                    return Err(invalid(detail, "Plan the action again."));
                }
            },
            Saved::Etcd { revision } => Store::Etcd(etcd(env).await?.at(*revision).into()),
            _ => return Ok(None),
        };
        open.push((saved.clone(), store.clone()));
        Ok(Some(store))
    }

    /// A workload's revision or an edit is laid over `current`.
    pub async fn read(&self, env: &Env, object: &ObjectRef, saved: &Saved, current: &Value) -> Result<Value, Failure> {
        let api = env.api()?;
        let found = match saved {
            Saved::Plan { object } => Some(object.clone()),
            Saved::History { revision } => past::object_at(api, object, *revision).await?,
            Saved::BeforeEdit { revision } | Saved::AfterEdit { revision } => {
                let [before, after] = Edit::at(api, object, *revision).await?.laid_over(current);
                Some(if matches!(saved, Saved::BeforeEdit { .. }) { before } else { after })
            }
            Saved::Revision { name } => {
                revisions::named(api, object, current, name).await?.map(|it| it.applied_to(current))
            }
            Saved::Etcd { revision } if let Some(captured) = api.captured().get(object, *revision) => Some(captured),
            Saved::Etcd { .. } | Saved::Snapshot { .. } => match self.store(env, saved).await? {
                Some(store) => store.whole_object(object).await.map_err(|why| too_late_if_compacted(why, object))?,
                None => None,
            },
        };
        found.ok_or_else(|| {
            invalid(format!("{object} is not in {}", describe(saved)), "Check its name, or use another snapshot.")
        })
    }
}

pub fn too_late_if_compacted(why: Failure, object: &ObjectRef) -> Failure {
    if past::is_compacted(&why) { past::too_late(object) } else { why }
}

fn describe(saved: &Saved) -> String {
    match saved {
        Saved::Plan { .. } => "the plan".into(),
        Saved::History { revision } | Saved::Etcd { revision } => format!("etcd's revision {revision}"),
        Saved::BeforeEdit { revision } | Saved::AfterEdit { revision } => format!("the edit {revision}"),
        Saved::Snapshot { file, .. } => file.clone(),
        Saved::Revision { name } => format!("the revision {name}, which may have been cleaned up"),
    }
}

/// For what etcd had until `ended`.
pub fn deadline(ended: Option<Time>) -> String {
    let (now, minutes) = (Time::now(), |count: u64| std::time::Duration::from_secs(60 * count));
    let until = match ended {
        Some(at) if at + minutes(5) > now => {
            format!(": until {} at least, and {} at most", clock(at + minutes(5), now), clock(at + minutes(10), now))
        }
        Some(_) => ", so it may be gone at any moment".into(),
        None => String::new(),
    };
    format!("What it restores is in etcd's history, which by default keeps it for 5 to 10 minutes{until}.")
}
