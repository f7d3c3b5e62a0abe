//! A backup on demand. KubeDB has no request for it, so it is a BackupSession of KubeStash.

use quorate_backends::json::{items, text};
use quorate_backends::kubernetes::{Api, Write};
use quorate_core::model::{Failure, Guard, Host, Job, ObjectRef, Op, Recipe, Step, Time, Undo};
use serde_json::{Value, json};

use super::{request_in, request_name, submit};
use crate::etcd::{empty_recipe, guards};
use crate::run::{Halt, Run};
use crate::work::{Assessment, Work};
use crate::{Env, admission};

const CORE: &str = "core.kubestash.com/v1alpha1";
const STORAGE: &str = "storage.kubestash.com/v1alpha1";
const SESSION: &str = "full-backup";

fn configuration(host: &Host) -> ObjectRef {
    ObjectRef::of(CORE, "BackupConfiguration", Some(host.namespace()), &format!("{}-archiver", host.object.name))
}

pub fn repository(host: &Host, named: Option<&str>) -> ObjectRef {
    let name = named.map_or_else(|| format!("{}-full", host.object.name), Into::into);
    ObjectRef::of(STORAGE, "Repository", Some(host.namespace()), &name)
}

pub struct Backup {
    pub name: String,
    pub at: Time,
    session: Option<String>,
}

/// Those that can be restored, oldest first.
pub async fn restorable(api: &Api, repository: &ObjectRef) -> Result<Vec<Backup>, Failure> {
    let kind = ObjectRef::of(STORAGE, "Snapshot", repository.namespace.as_deref(), "");
    let all = api.list(&kind, Some(("labelSelector", &format!("kubestash.com/repo-name={}", repository.name)))).await?;
    let is_whole = |it: &&Value| it["status"]["phase"] == "Succeeded" && it["spec"]["type"] == "FullBackup";
    let backup = |it: &Value| {
        let at = text(&it["status"]["snapshotTime"])?.parse().ok()?;
        Some(Backup { name: text(&it["metadata"]["name"])?, at, session: text(&it["spec"]["backupSession"]) })
    };
    let mut backups: Vec<_> = all.iter().filter(is_whole).filter_map(backup).collect();
    backups.sort_by_key(|backup| backup.at);
    Ok(backups)
}

fn session_of(recipe: &Recipe, host: &Host) -> ObjectRef {
    ObjectRef::of(CORE, "BackupSession", Some(host.namespace()), request_name(recipe))
}

pub fn recipe(env: &Env, host: Host) -> Recipe {
    let name = format!("{}-backup-{}", host.object.name, Time::now().strftime("%Y%m%d-%H%M%S"));
    let invoker =
        json!({ "apiGroup": "core.kubestash.com", "kind": "BackupConfiguration", "name": configuration(&host).name });
    let request = json!({
        "apiVersion": CORE, "kind": "BackupSession",
        "metadata": { "name": name, "namespace": host.namespace(), "annotations": { "quorate/who": env.gate.who } },
        "spec": { "invoker": invoker, "session": SESSION },
    });
    Recipe {
        title: format!("Back up etcd {} through KubeStash", host.key()),
        steps: vec![
            Step::new(format!("Submit the BackupSession {name}"), Op::Submit { request }),
            Step::new("Follow it, and find its Snapshot", Op::Follow),
        ],
        diff: vec![format!("new: a Snapshot in {}", repository(&host, None))],
        blast_radius: vec!["The repository's retention policy may then drop its oldest Snapshot.".into()],
        undo: Undo::none("Delete the Snapshot."),
        ..empty_recipe(env, Job::Backup { host })
    }
}

pub async fn assess(work: &mut Work<'_>, host: &Host, finished: &[bool]) -> Result<Assessment, Failure> {
    let (env, api, place) = (work.env, work.env.api()?, session_of(work.recipe, host));
    if finished.first() == Some(&true) || api.object(&place).await?.is_some() {
        return Ok(Assessment { in_effect: vec![true, false], ..Assessment::default() });
    }
    let (wanted, view) = (configuration(host), work.link().await?.look().await?);
    let supported = match api.object(&wanted).await? {
        None => Guard::fail(
            "supported",
            format!("There is no {wanted}. Give the database an EtcdArchiver, or use `etcd save`."),
        ),
        Some(it) if it["spec"]["paused"] == true => Guard::fail("supported", format!("{wanted} is paused.")),
        Some(it) if items(&it["spec"]["sessions"]).iter().all(|session| session["name"] != SESSION) => {
            Guard::fail("supported", format!("{wanted} has no session {SESSION}."))
        }
        Some(_) => Guard::pass("supported", format!("{wanted} has the session {SESSION}.")),
    };
    let mut found = Assessment::default();
    if supported.passes() {
        let write = Write::create(&place, request_in(work.recipe).clone());
        let admission = admission::judge(env, api, vec![(write, Value::Null)]).await;
        (found.guards, found.first) = (vec![admission.dry_run, admission.rbac], admission.first);
    }
    found.guards.splice(..0, [supported, guards::held(&view), guards::corrupt(&view.cluster)]);
    Ok(found)
}

pub async fn perform(work: &Work<'_>, host: &Host, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let (api, place) = (work.env.api()?, session_of(work.recipe, host));
    if let Op::Submit { request } = op {
        return submit(api, &place, request, run).await;
    }
    loop {
        let Some(session) = run.tolerate(api.object(&place).await).await? else { continue };
        let session = session.ok_or_else(|| Halt::failed(format!("{place} was deleted.")))?;
        match text(&session["status"]["phase"]).as_deref() {
            Some("Succeeded") => {
                let is_ours = |backup: &Backup| {
                    backup.session.as_ref() == Some(&place.name)
                        || items(&session["status"]["snapshots"]).iter().any(|it| it["name"] == backup.name)
                };
                let found = restorable(api, &repository(host, None)).await?.into_iter().find(is_ours);
                let found = found.ok_or_else(|| {
                    Halt::failed(format!("{place} succeeded, but left no Snapshot that can be restored."))
                })?;
                return Ok(format!("The Snapshot {} of {} can be restored.", found.name, found.at));
            }
            Some(phase @ ("Failed" | "Skipped")) => {
                let why = items(&session["status"]["conditions"]).iter().rev().find_map(|it| text(&it["message"]));
                let why = why.as_deref().unwrap_or("no reason is given.");
                return Err(Halt::failed(format!("{place} ended as {phase}: {why}")));
            }
            phase => run.wait(&format!("KubeStash ({})", phase.unwrap_or("not started yet"))).await?,
        }
    }
}
