//! Actions on etcd: the control plane's, a StatefulSet's or KubeDB's.

pub mod by_platform;
mod capacity;
pub mod guards;
pub mod handover;
pub mod kubedb;
pub mod link;
pub mod maintenance;
pub mod rebuild;
pub mod roll;
pub mod save;
mod stateful_set;
pub mod static_pods;

use quorate_backends::etcd::StatefulSet;
use quorate_backends::kubedb::{database_ref, is_installed};
use quorate_core::model::resources::{self, amount};
use quorate_core::model::{Failure, Host, Job, ObjectRef, Problem, Recipe, Shift, Undo, Version, invalid};
use serde_json::Value;

use super::request::{Cluster, EtcdAction, FromBackup, Mode, Restore, Size};
use super::run::Halt;
use super::{Env, edit};

pub async fn recipe(env: &Env, action: &EtcdAction) -> Result<Recipe, Failure> {
    let Some(cluster) = action.cluster() else { return replacing_data(env, action).await };
    let hosted = match &cluster.name {
        Some(name) => Some(find(env, name, cluster).await?),
        None => None,
    };
    let needs_pods = matches!(action, EtcdAction::Scale { .. } | EtcdAction::Restart { .. });
    let has_request = !matches!(action, EtcdAction::Reclaim { .. } | EtcdAction::RemoveMember { .. });
    match (hosted, action) {
        (hosted, EtcdAction::Save { file, .. }) => save::recipe(env, hosted.map(|(host, _)| host), file).await,
        (None, _) if needs_pods && env.hosts.is_empty() => Err(invalid(
            "the control plane's etcd is scaled and restarted on its nodes",
            "Name them in --ssh, or name a KubeDB Etcd or a StatefulSet as NAMESPACE/NAME.",
        )),
        (None, EtcdAction::Scale { size, .. }) => static_pods::recipe(env, Some(size)).await,
        (None, EtcdAction::Restart { .. }) => static_pods::recipe(env, None).await,
        (Some((host, _)), _) if host.is_kubedb() && needs_pods && cluster.direct => {
            Err(invalid("KubeDB's pods can only be changed through its operator", "Leave out --direct."))
        }
        (Some((host, object)), _) if host.is_kubedb() && has_request && !cluster.direct => {
            kubedb::recipe(env, host, &object, action).await
        }
        (Some(_), EtcdAction::Scale { size: Size { replicas: Some(_), .. }, .. }) => Err(invalid(
            "the number of members can only be changed through KubeDB",
            "For a StatefulSet, pass --requests or --limits.",
        )),
        (Some((host, object)), EtcdAction::Scale { size, .. }) => {
            let after = resized(StatefulSet::new(&object)?.resources(), size)?;
            roll::recipe(env, host, object, Some(after), size.mode == Mode::InPlace).await
        }
        (Some((host, object)), EtcdAction::Restart { .. }) => roll::recipe(env, host, object, None, false).await,
        (hosted, _) => maintenance::recipe(env, hosted.map(|(host, _)| host), action).await,
    }
}

/// Those for the control plane and for KubeDB alone: a plain StatefulSet has no procedure to follow.
async fn replacing_data(env: &Env, action: &EtcdAction) -> Result<Recipe, Failure> {
    let name = match action {
        EtcdAction::Restore(asked @ Restore { file: Some(file), .. }) => {
            return rebuild::recipe::restore(env, file, asked).await;
        }
        EtcdAction::Recover { kubedb: None, rebuild, from, fenced } => {
            return rebuild::recipe::recover(env, fenced, *rebuild, from.as_deref()).await;
        }
        EtcdAction::Restore(Restore { from_backup: FromBackup { kubedb, .. }, .. })
        | EtcdAction::Recover { kubedb, .. } => kubedb.as_deref(),
        EtcdAction::Backup { kubedb } => Some(kubedb.as_str()),
        _ => None,
    };
    match find(env, name.unwrap_or_default(), &Cluster::default()).await? {
        (host, _) if !host.is_kubedb() => {
            Err(invalid(format!("{} is not KubeDB's", host.object), "`etcd save` takes a snapshot of it."))
        }
        (host, _) if matches!(action, EtcdAction::Backup { .. }) => Ok(kubedb::backup::recipe(env, host)),
        (host, object) => kubedb::recipe(env, host, &object, action).await,
    }
}

/// The recipe that undoes an etcd action, made from the cluster as it is now.
pub async fn reversal(env: &Env, original: &Recipe) -> Result<Recipe, Failure> {
    match &original.job {
        Job::Roll { host, resources: Some(shift), in_place, .. } => {
            let object = read(env, host).await?;
            let back = shift_back(host, shift, StatefulSet::new(&object)?.resources())?;
            roll::recipe(env, host.clone(), object, Some(back.after), *in_place && is_reversible_in_place(env, shift))
                .await
        }
        Job::Request { host, change: Some(shift) } => {
            kubedb::reversal(env, host, &read(env, host).await?, original, shift).await
        }
        _ => maintenance::reversal(env, original).await,
    }
}

/// From the `present` resources to those before the shift, unless someone has set others since.
fn shift_back(host: &Host, shift: &Shift, present: &Value) -> Result<Shift, Failure> {
    if !resources::same(present, &shift.after) && !resources::same(present, &shift.before) {
        return Err(changed_since(host, &resources::differences(&shift.after, present).join(", ")));
    }
    Ok(Shift { before: present.clone(), after: shift.before.clone() })
}

/// A running pod cannot lose a request or a limit, and before 1.34 its memory limit cannot go down.
fn is_reversible_in_place(env: &Env, Shift { before, after }: &Shift) -> bool {
    let added = resources::entries(after).any(|(part, name, _)| before[part][name].is_null());
    let grew = amount(&after["limits"]["memory"]) > amount(&before["limits"]["memory"]);
    let can_shrink = env.world().version.as_deref().and_then(Version::parse).is_none_or(|version| version.minor >= 34);
    !added && (!grew || can_shrink)
}

/// It ends as a blocked action does, not as a mistake of the user's.
pub fn no_data(detail: impl AsRef<str>, next_step: impl AsRef<str>) -> Failure {
    Failure::new(Problem::NoData, detail, next_step)
}

pub fn foreign_step() -> Halt {
    Halt::failed("This step belongs to another kind of action.")
}

fn changed_since(host: &Host, how: &str) -> Failure {
    let next_step = "Scale it to what it should be. `quorate journal RUN --dismiss` closes an unfinished run.";
    no_data(format!("{} has changed since that run: {how}", host.object), next_step)
}

/// The host's object, as long as it is the one that was planned for.
async fn read(env: &Env, host: &Host) -> Result<Value, Failure> {
    let object = env.api()?.object(&host.object).await?.filter(|object| edit::uid(object) == host.uid);
    object.ok_or_else(|| no_data(format!("{} was deleted since the plan was made", host.object), "Plan again."))
}

impl Env {
    /// Asks the members of a KubeDB Etcd or a StatefulSet once.
    pub async fn ask_etcd(&self, name: &str) -> Result<link::EtcdView, Failure> {
        let (host, _) = find(self, name, &Cluster::default()).await?;
        link::Link::open(self, Some(&host)).await?.look().await
    }
}

async fn find(env: &Env, wanted: &str, cluster: &Cluster) -> Result<(Host, Value), Failure> {
    let api = env.api()?;
    let (namespace, name) = match wanted.split('/').collect::<Vec<_>>()[..] {
        [name] => (api.target().namespace(), name),
        // A finding's subject, such as Etcd/data/kv, will do too.
        [namespace, name] | [_, namespace, name] if !namespace.is_empty() => (namespace, name),
        _ => return Err(invalid(format!("`{wanted}` is not NAMESPACE/NAME"), "Write it as in data/kv.")),
    };
    let kubedb = is_installed(api).await?.then(|| database_ref(namespace, name));
    let mut refused = None;
    for object in kubedb.into_iter().chain([ObjectRef::of("apps/v1", "StatefulSet", Some(namespace), name)]) {
        match api.object(&object).await {
            Ok(Some(found)) => {
                let (tls_secret, auth_secret) = (cluster.tls_secret.clone(), cluster.auth_secret.clone());
                return Ok((Host { object, uid: edit::uid(&found), tls_secret, auth_secret }, found));
            }
            Ok(None) => {}
            Err(failure) if failure.problem == Problem::Forbidden => refused = Some(failure),
            Err(failure) => return Err(failure),
        }
    }
    Err(refused.unwrap_or_else(|| {
        let next_step = "Write it as NAMESPACE/NAME, or leave it out for the control plane's etcd.";
        invalid(format!("there is no KubeDB Etcd or StatefulSet {namespace}/{name}"), next_step)
    }))
}

fn resized(present: &Value, size: &Size) -> Result<Value, Failure> {
    if size.requests.is_empty() && size.limits.is_empty() {
        return Err(invalid("no new size is given", "Pass --requests or --limits, as in --limits memory=2Gi."));
    }
    let mut after = present.clone();
    for (part, amounts) in resources::PARTS.into_iter().zip([&size.requests, &size.limits]) {
        amounts.iter().for_each(|(name, value)| resources::set(&mut after, part, name, value.as_str().into()));
    }
    for name in resources::COMPUTE {
        let (request, limit) = (&after["requests"][name], &after["limits"][name]);
        if amount(request).zip(amount(limit)).is_some_and(|(request, limit)| request > limit) {
            let detail = format!("the {name} request {request} would be above its limit {limit}");
            return Err(invalid(detail, format!("Give {name} in both --requests and --limits.")));
        }
    }
    Ok(after)
}

/// A recipe without steps. Its title is only the name of the job's etcd.
pub fn empty_recipe(env: &Env, job: Job) -> Recipe {
    let [title, target, confirm] = match job.host() {
        Some(host) => [format!("etcd {}", host.key()), host.object.to_string(), host.object.name.clone()],
        None => ["the control plane's etcd", "Etcd/etcd", "etcd"].map(Into::into),
    };
    Recipe {
        title,
        target,
        confirm,
        cluster: env.world().cluster_id(),
        job,
        steps: Vec::new(),
        diff: Vec::new(),
        blast_radius: Vec::new(),
        losses: Vec::new(),
        undo: Undo::none("Nothing needs undoing."),
        undoes: None,
    }
}
