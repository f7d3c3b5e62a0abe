//! Runs the pods of one member, one after the other, each as a real etcd.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::pod::Pod;
use super::resize::{self, Decision};
use super::status::Status;
use crate::api::{is_terminating, text, uid_of};
use crate::daemon::{Daemon, Launch, Role, State};
use crate::data::cluster::{EtcdCluster, MemberConfig, NAMESPACE};
use crate::data::member::{Instance, Member};
use crate::data::{CORE, Data, event_log, faults};
use crate::journal::note;
use crate::{dir, wait};

const TICK: Duration = Duration::from_millis(100);
const GRACE: Duration = Duration::from_secs(2);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const PROBE_PERIOD: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// As in Kubernetes. It is long enough for an election.
const FAILURE_THRESHOLD: u32 = 3;

pub async fn run(data: Rc<Data>, cluster: Rc<EtcdCluster>, member: Rc<Member>) {
    let mut worker = Worker { data, cluster, member, state: None };
    let mut last_complaint = String::new();
    loop {
        sleep(TICK).await;
        // What fails now is tried again at the next tick.
        let complaint = worker.sync().await.err().map(|error| format!("{error:#}")).unwrap_or_default();
        if !complaint.is_empty() && complaint != last_complaint {
            note(format!("kubelet: {complaint}"));
        }
        last_complaint = complaint;
    }
}

struct Worker {
    data: Rc<Data>,
    cluster: Rc<EtcdCluster>,
    member: Rc<Member>,
    state: Option<PodState>,
}

/// What the kubelet keeps about one pod.
struct PodState {
    instance: Rc<Instance>,
    status: Status,
    /// Removed with the pod.
    empty_dir: Option<String>,
    backoff: Duration,
    restart_at: Instant,
}

impl Worker {
    async fn sync(&mut self) -> Result<()> {
        let pod = self.data.pods.get(&self.member.name).filter(|pod| pod["spec"]["nodeName"].is_string());
        let wanted = pod.as_deref().filter(|pod| !is_terminating(pod)).map(uid_of);
        if let Some(state) = self.state.take_if(|state| Some(state.instance.uid.as_str()) != wanted) {
            // Stopping takes time, so the pod is looked up again afterwards.
            return self.end(state).await;
        }
        let Some(pod) = pod else { return Ok(()) };
        if is_terminating(&pod) {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid_of(&pod)}});
            // It may be gone already; if not, the next tick sees it again.
            let _ = self.data.api.delete(&self.path(), &options).await;
            return Ok(());
        }
        let mut state = match self.state.take() {
            Some(state) => state,
            None if Instant::now() < self.member.held_until.get() => return Ok(()),
            None => self.begin(&pod).await?,
        };
        let outcome = self.reconcile(&mut state, &pod).await;
        self.state = Some(state);
        outcome
    }

    fn path(&self) -> String {
        format!("{CORE}/pods/{}", self.member.name)
    }

    async fn begin(&self, pod: &Value) -> Result<PodState> {
        let Self { data, cluster, member, .. } = self;
        let node = data.workers.iter().find(|node| node.name == text(pod, "/spec/nodeName"));
        let node = node.with_context(|| format!("{} is not on a worker", member.name))?;
        let claim = self.bind_claim(pod).await?;
        let volume = data.dir.volume(claim.as_deref().unwrap_or(uid_of(pod)));
        // The lab's own flags rather than the pod's, so that no edit makes a process listen or write elsewhere.
        let mut arguments = cluster.flags(MemberConfig {
            name: &member.name,
            address: &member.address.to_string(),
            volume: &volume,
            tls_files: cluster.tls_files(&data.dir, "server"),
            joins: member.joins.get(),
        });
        arguments.push("--unsafe-no-fsync=true".to_owned());
        let launch = Launch::new(data.etcd.clone(), arguments);
        let output = data.dir.on_node(&node.name, &format!("{}.log", member.name));
        let instance = Rc::new(Instance {
            uid: uid_of(pod).to_owned(),
            daemon: Daemon::new(format!("{}{}", faults::PREFIX, member.name), launch, Role::Main, output),
            killed: Cell::new(false),
            signalled: Cell::new(false),
            passes: Cell::new(false),
        });
        let mut served = Pod::new(pod.clone(), node, instance.daemon.container.clone());
        served.address = member.address;
        data.kubelet.serve_logs(&served.id(), Some(served));
        member.current.replace(Some(instance.clone()));
        Ok(PodState {
            instance,
            status: Status::new(pod, node.address, member.address, data.resizes_in_place()),
            empty_dir: claim.is_none().then_some(volume),
            backoff: FIRST_BACKOFF,
            restart_at: Instant::now(),
        })
    }

    /// The UID of the pod's claim, if it has one. No provisioner runs, so the claim is marked Bound here.
    async fn bind_claim(&self, pod: &Value) -> Result<Option<String>> {
        let volume = pod["spec"]["volumes"].as_array().into_iter().flatten().find(|volume| volume["name"] == "data");
        let Some(name) = volume.and_then(|it| it["persistentVolumeClaim"]["claimName"].as_str()) else {
            return Ok(None);
        };
        let path = format!("{CORE}/persistentvolumeclaims/{name}");
        let claim = self.data.api.get(&path).await?;
        if claim["status"]["phase"] != "Bound" {
            let (modes, capacity) = (&claim["spec"]["accessModes"], &claim["spec"]["resources"]["requests"]);
            let patch = json!({"status": {"phase": "Bound", "accessModes": modes, "capacity": capacity}});
            self.data.api.merge(&format!("{path}/status"), &patch).await?;
        }
        Ok(Some(uid_of(&claim).to_owned()))
    }

    async fn reconcile(&self, state: &mut PodState, pod: &Value) -> Result<()> {
        let instance = state.instance.clone();
        if state.status.running && instance.daemon.state() == State::Dead {
            state.status.exited(&instance);
            state.restart_at = Instant::now() + state.backoff;
            state.backoff = MAX_BACKOFF.min(state.backoff * 2);
        }
        if instance.killed.get() && !state.status.running {
            state.status.mark_oom_killed();
            (state.restart_at, state.backoff) = (Instant::now(), FIRST_BACKOFF);
        }
        if self.data.resizes_in_place() {
            self.resize(state, pod).await?;
        }
        if !state.status.running && !instance.killed.get() && Instant::now() >= state.restart_at {
            instance.signalled.set(false);
            instance.passes.set(false);
            instance.daemon.ensure_running()?;
            state.status.running = true;
            spawn_local(probe(self.member.clone(), instance.clone()));
            self.record(&instance, "started").await;
        }
        // The first of ordered pods has no quorum to be healthy with, yet the second is created only once it is Ready.
        let forming = self.cluster.shape.ordered && !self.cluster.formed.get();
        let ready = state.status.running && (instance.is_healthy() || forming);
        state.status.report(&self.data.api, &self.path(), pod, &instance.daemon.container, ready).await
    }

    async fn resize(&self, state: &mut PodState, pod: &Value) -> Result<()> {
        let allocatable = self.data.allocatable(text(pod, "/spec/nodeName"));
        let decision = resize::decide(pod, &state.status.resources, &allocatable);
        state.status.resize_pending = None;
        match decision {
            Decision::Unchanged => {}
            Decision::Pending { reason, message } => state.status.resize_pending = Some((reason, message)),
            Decision::Apply { restart } => {
                if restart && state.status.running {
                    self.stop(&state.instance).await?;
                    state.status.exited(&state.instance);
                    state.restart_at = Instant::now();
                }
                state.status.resources = pod["spec"]["containers"][0]["resources"].clone();
                self.record(&state.instance, "resized").await;
            }
        }
        Ok(())
    }

    async fn end(&self, state: PodState) -> Result<()> {
        let stopped = self.stop(&state.instance).await;
        self.member.current.take();
        self.data.kubelet.serve_logs(&format!("{NAMESPACE}/{}", self.member.name), None);
        // Ends the followers of its log.
        state.instance.daemon.container.restart();
        stopped.and(state.empty_dir.as_deref().map_or(Ok(()), dir::remove))
    }

    async fn stop(&self, instance: &Instance) -> Result<()> {
        let daemon = &instance.daemon;
        let turn = self.cluster.stopping.lock().await;
        self.record(instance, "stopping").await;
        instance.signalled.set(true);
        if daemon.state() != State::Dead {
            daemon.signal(Signal::TERM)?;
        }
        drop(turn);
        let exit = async {
            while daemon.state() != State::Dead {
                sleep(wait::POLL).await;
            }
        };
        let _ = timeout(GRACE, exit).await;
        daemon.kill().await
    }

    async fn record(&self, instance: &Instance, event: &str) {
        event_log::record(&self.data.dir, &self.cluster, &self.member, &instance.uid, event).await;
    }
}

/// The readiness probe of one run of the process.
async fn probe(member: Rc<Member>, instance: Rc<Instance>) {
    let run = instance.daemon.container.current();
    let mut failures = FAILURE_THRESHOLD;
    loop {
        let passed = member.health(PROBE_TIMEOUT).await.is_ok();
        if run.finished.get().is_some() || instance.daemon.state() == State::Dead {
            return;
        }
        failures = if passed { 0 } else { failures + 1 };
        instance.passes.set(failures < FAILURE_THRESHOLD);
        sleep(if passed { PROBE_PERIOD } else { TICK }).await;
    }
}
