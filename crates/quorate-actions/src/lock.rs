//! Keeps two responders from running conflicting actions: by a Lease where the API server takes one, and always by
//! a lock on this machine.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use quorate_backends::gate::{LocalLock, Permit};
use quorate_backends::kubernetes::{Api, Rejection, Write, fingerprint};
use quorate_core::model::{
    Failure, Freshness, Guard, Job, Locking, ObjectRef, Plan, Recipe, SharedRun, Time, seconds_between,
};
use serde_json::{Map, Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Env;
use super::lease_runs::{self, lease_of};
use super::run::{Halt, Run};

const LEASE_SECONDS: u32 = 40;
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// Which journal the holder writes. Two people may be at work on the same run.
const JOURNAL: &str = "quorate/journal";

pub struct Lock {
    job: Job,
    run: String,
    held: Option<(Arc<Permit>, JoinSet<()>)>,
    /// The API server said that the Lease is ours.
    acquired: bool,
    _local: Vec<LocalLock>,
}

pub fn conflict(a: &Job, b: &Job) -> bool {
    !a.is_save() && !needs_none(b) && lease_of(a) == lease_of(b)
}

/// A step down must get past a ramp that is running, which then sees the change and stops.
fn needs_none(job: &Job) -> bool {
    job.is_save() || job.is_manual() || job.is_retreat()
}

fn is_on_the_control_plane(job: &Job) -> bool {
    job.etcd_id().is_some() || !job.machines().is_empty()
}

fn name(lease: &ObjectRef) -> String {
    format!("{}/{}", lease.namespace.as_deref().unwrap_or_default(), lease.name)
}

/// `Err` if another process holds it. A folder that cannot be written is the `journal` guard's business.
async fn lock_locally(env: &Env, recipe: &Recipe) -> Result<Vec<LocalLock>, Guard> {
    // Each kind of action knows the cluster by other names, so each is locked. Host names recur between clusters,
    // so they count only where nothing better ties a restart to a restore.
    let (etcd_id, authority) = (recipe.job.etcd_id(), recipe.cluster.ca_fingerprint.as_ref());
    let by_host = recipe.job.machines().iter().map(|machine| &machine.hostname).min();
    let by_host = by_host.filter(|_| etcd_id.is_none() || authority.is_none());
    let by_address = authority.or(Some(&recipe.cluster.server).filter(|it| !it.is_empty() || by_host.is_none()));
    let clusters: BTreeSet<_> = [etcd_id, by_host, by_address].into_iter().flatten().collect();
    let take = |cluster| env.gate.lock_locally(&format!("{cluster}-{}", name(&lease_of(&recipe.job)))).ok();
    // A preview holds them for an instant.
    for _ in 0..5 {
        match clusters.iter().filter_map(take).collect() {
            Some(locks) => return Ok(locks),
            None => sleep(Duration::from_millis(10)).await,
        }
    }
    Err(Guard::fail("lock", "Another quorate on this machine is running a conflicting action. `journal` shows it."))
}

async fn read(env: &Env, job: &Job) -> Result<Option<Value>, String> {
    if needs_none(job) {
        return Ok(None);
    } else if job.traffic().is_some() {
        return Err("traffic must not depend on the cluster's Leases".into());
    } else if matches!(job, Job::Rebuild(_) | Job::Revive { .. }) {
        return Err("a Lease would be in the etcd that is being replaced".into());
    }
    let api = env.api.as_ref().map_err(|_| "no kubeconfig was found")?;
    let silent = || "the API server does not answer".to_owned();
    env.api_answers().then_some(()).ok_or_else(silent)?;
    // The control plane's etcd may be why the server is slow, and fixing it must not wait for that.
    if is_on_the_control_plane(job) && env.world().api.freshness(Time::now()) != Freshness::Live {
        return Err("the API server is slow".into());
    }
    timeout(env.patience(), api.object(&lease_of(job))).await.map_err(|_| silent())?.map_err(|failure| failure.detail)
}

fn journal_id(env: &Env) -> String {
    fingerprint(env.gate.journal_place().as_bytes())
}

fn is_of_journal(lease: &Value, journal: &str) -> bool {
    lease["metadata"]["annotations"][JOURNAL].as_str().is_none_or(|theirs| theirs == journal)
}

fn is_ours(lease: &Value, run: Option<&str>, journal: &str) -> bool {
    run.is_some() && lease["spec"]["holderIdentity"].as_str() == run && is_of_journal(lease, journal)
}

/// The guard that fails, if someone else holds the Lease. A run that our own journal shows dead holds nothing.
fn rival(env: &Env, lease: Option<&Value>, run: Option<&str>) -> Option<Guard> {
    let journal = journal_id(env);
    let lease = lease.filter(|lease| !is_ours(lease, run, &journal))?;
    let holder = env.gate.journal.read_one(lease["spec"]["holderIdentity"].as_str()?);
    (holder.is_none_or(|holder| holder.live) || !is_of_journal(lease, &journal)).then_some(())?;
    let renewed: Time = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
    let left = lease["spec"]["leaseDurationSeconds"].as_f64()? - seconds_between(renewed, Time::now());
    let note = |key: &str| lease["metadata"]["annotations"][key].as_str().unwrap_or("?");
    (left > 0.0).then(|| {
        let (who, what) = (note("quorate/who"), note("quorate/what"));
        Guard::fail("lock", format!("{who} is running: {what}. If it died, its Lease expires in {left:.0} s."))
    })
}

fn micro_time() -> String {
    format!("{:.6}", Time::now())
}

/// The Lease's unfinished runs, less this one and those that our journal knows to be resolved.
fn other_runs(env: &Env, lease: Option<&Value>, own: &str) -> Vec<SharedRun> {
    let mut runs = lease.map(lease_runs::runs_in).unwrap_or_default();
    let is_closed = |id: &str| env.gate.journal.read_one(id).is_some_and(|run| run.is_done() || run.settled.is_some());
    runs.retain(|run| run.id != own && !is_closed(&run.id));
    runs
}

fn set(path: &str, value: &Value) -> Value {
    json!({ "op": "add", "path": path, "value": value })
}

fn claim(env: &Env, recipe: &Recipe, run: &str, present: Option<&Value>) -> Write {
    let (lease, mut runs) = (lease_of(&recipe.job), other_runs(env, present, run));
    runs.extend(lease_runs::may_be_kept(recipe).then(|| env.gate.shared(run, recipe)));
    let notes = [("quorate/who", &env.gate.who), ("quorate/what", &recipe.title), (JOURNAL, &journal_id(env))];
    let notes = notes.map(|(key, text)| (key.to_owned(), json!(text)));
    let annotations = Value::from(lease_runs::annotations(&runs).into_iter().chain(notes).collect::<Map<_, _>>());
    let labels = json!({ lease_runs::LABEL: "true" });
    let spec = json!({
        "holderIdentity": run, "leaseDurationSeconds": LEASE_SECONDS, "acquireTime": micro_time(), "renewTime": micro_time(),
    });
    let Some(present) = present else {
        let metadata = json!({ "name": lease.name, "labels": labels, "annotations": annotations });
        let object = json!({ "apiVersion": lease.api_version, "kind": lease.kind, "metadata": metadata, "spec": spec });
        return Write::create(&lease, object);
    };
    let edits = vec![set("/spec", &spec), set("/metadata/annotations", &annotations), set("/metadata/labels", &labels)];
    Write::patch(&lease, present, edits)
}

fn why_no_lease(rejection: &Rejection) -> String {
    match rejection {
        Rejection::Silent(_) => "writing a Lease gets no answer".into(),
        Rejection::Refused { code: 403, .. } => "this user may not write Leases".into(),
        Rejection::Refused { message, .. } if message.contains("webhook") => {
            "an admission webhook stops the Lease".into()
        }
        Rejection::Refused { message, .. } => format!("the Lease is refused: {message}"),
    }
}

pub async fn preview(env: &Env, recipe: &Recipe, run: Option<&str>) -> (Locking, Option<Guard>) {
    if needs_none(&recipe.job) {
        return (Locking::None, None);
    }
    let lease = lease_of(&recipe.job);
    let present = read(env, &recipe.job).await;
    let taken = rival(env, present.as_ref().ok().and_then(Option::as_ref), run);
    let taken = taken.or(lock_locally(env, recipe).await.err());
    let obstacle = match (present, &env.api) {
        (Err(why), _) => Some(why),
        (Ok(present), Ok(api)) if env.gate.read_only.is_none() => {
            let tried = api.dry_run(&claim(env, recipe, "preview", present.as_ref()), env.patience()).await;
            tried.err().filter(|rejection| rejection.code() != Some(409)).as_ref().map(why_no_lease)
        }
        _ => None,
    };
    let guard = taken.unwrap_or_else(|| Guard::pass("lock", "No conflicting action is seen to be running."));
    (obstacle.map_or_else(|| Locking::Lease(name(&lease)), Locking::Local), Some(guard))
}

impl Lock {
    /// Overriding the `lock` guard takes the Lease over, which stops its holder before their next step.
    pub async fn take(env: &Env, plan: &Plan, run: &mut Run) -> Result<Self, Halt> {
        let (recipe, forced) = (&plan.recipe, run.overrides("lock"));
        let unheld =
            Self { job: recipe.job.clone(), run: run.id().to_owned(), held: None, acquired: false, _local: Vec::new() };
        if plan.lock == Locking::None {
            return Ok(unheld);
        }
        let local = match lock_locally(env, recipe).await {
            Err(guard) if !forced => return Err(guard.into()),
            outcome => outcome.unwrap_or_default(),
        };
        let mut lock = Self { _local: local, ..unheld };
        let obstacle = match (&plan.lock, read(env, &recipe.job).await, &env.api) {
            (Locking::Local(why), ..) => why.clone(),
            (_, Err(why), _) => why,
            (_, _, Err(Failure { detail, .. })) => detail.clone(),
            (_, Ok(present), Ok(api)) => {
                if let Some(guard) = rival(env, present.as_ref(), Some(&lock.run)).filter(|_| !forced) {
                    return Err(guard.into());
                }
                let lease = lease_of(&lock.job);
                let permit = Arc::new(run.clearance.lease_permit(&name(&lease))?);
                let written =
                    api.write(&permit, &claim(env, recipe, &lock.run, present.as_ref()), env.patience()).await;
                // Even a write that went unanswered may have made the Lease ours.
                let mut renewal = JoinSet::new();
                renewal.spawn(renew(api.clone(), permit.clone(), lease, lock.run.clone(), journal_id(env)));
                lock.held = Some((permit, renewal));
                match written {
                    Ok(_) => return Ok(Self { acquired: true, ..lock }),
                    Err(rejection) if rejection.code() == Some(409) => {
                        return Err(Guard::fail("lock", "Someone else took the Lease at the same moment.").into());
                    }
                    Err(rejection) => why_no_lease(&rejection),
                }
            }
        };
        run.say(Locking::warning(&obstacle));
        Ok(lock)
    }

    fn holds(&self, env: &Env, lease: &Value) -> bool {
        is_ours(lease, Some(&self.run), &journal_id(env))
    }

    /// Until the run is `under_way`, the answer that gave us the Lease is fresh enough.
    pub async fn guard(&self, env: &Env, under_way: bool) -> Guard {
        match read(env, &self.job).await {
            Ok(present) if let Some(held) = rival(env, present.as_ref(), Some(&self.run)) => held,
            Ok(present) if self.acquired && !present.as_ref().is_some_and(|lease| self.holds(env, lease)) => {
                Guard::fail("lock", "Someone has taken the Lease over since, and may have changed things.")
            }
            Ok(_) => Guard::pass("lock", "Nobody else holds it."),
            // Work on the control plane's etcd takes the API server down itself, and has to go on without it.
            Err(why) if under_way && self.acquired && !is_on_the_control_plane(&self.job) => {
                Guard::unknown("evidence", format!("The run's Lease cannot be read: {why}.")).absolute()
            }
            Err(why) => Guard::pass("lock", format!("Only this machine's lock is known, because {why}.")),
        }
    }

    /// The runs that the Lease has to keep, now that this one has ended.
    fn unfinished(&self, env: &Env, lease: &Value, recipe: &Recipe, is_done: bool) -> Vec<SharedRun> {
        let (mut runs, mut own) = (other_runs(env, Some(lease), &self.run), env.gate.shared(&self.run, recipe));
        if is_done {
            let is_repeated =
                |run: &SharedRun| (&run.plan.title, &run.plan.target) == (&own.plan.title, &recipe.target);
            runs.retain(|run| recipe.undoes.as_ref() != Some(&run.id) && !is_repeated(run));
        } else if lease_runs::may_be_kept(recipe) {
            own.attempted = env.gate.journal.read_one(&self.run).map(|run| run.attempted);
            runs.extend(Some(own).filter(|own| own.attempted.as_ref().is_none_or(|steps| !steps.is_empty())));
        }
        runs
    }

    /// A Lease that keeps a run stays, without a holder. One that cannot be released ends by itself.
    pub async fn release(mut self, env: &Env, recipe: &Recipe, is_done: bool) {
        let (Some((permit, renewal)), Ok(api)) = (self.held.take(), &env.api) else { return };
        drop(renewal);
        if let Ok(Some(lease)) = read(env, &self.job).await
            && self.holds(env, &lease)
        {
            let (place, kept) = (lease_of(&self.job), self.unfinished(env, &lease, recipe, is_done));
            let release = match kept.is_empty() {
                true => Write::delete(&place, lease["metadata"]["uid"].as_str().unwrap_or_default()),
                false => {
                    let annotations = set("/metadata/annotations", &lease_runs::annotations(&kept).into());
                    Write::patch(&place, &lease, vec![set("/spec", &json!({})), annotations])
                }
            };
            let _ = api.write(&permit, &release, env.patience()).await;
        }
    }
}

async fn renew(api: Api, permit: Arc<Permit>, lease: ObjectRef, run: String, journal: String) {
    loop {
        sleep(RENEW_EVERY).await;
        if let Ok(Some(present)) = api.object(&lease).await
            && is_ours(&present, Some(&run), &journal)
        {
            let renewal = set("/spec/renewTime", &micro_time().into());
            let _ = api.write(&permit, &Write::patch(&lease, &present, vec![renewal]), 4 * RENEW_EVERY).await;
        }
    }
}
