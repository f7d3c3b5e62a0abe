//! The control socket: one request as a JSON line, one reply as a JSON line.

use std::fs::{self, Permissions};
use std::io::{BufRead, Write};
use std::os::unix::fs::PermissionsExt;
use std::rc::Rc;

use anyhow::{Context, Error, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Mutex, Notify};

use crate::balancer::Slowness;
use crate::cli::Request;
use crate::cluster::Kubernetes;
use crate::dir::{self, LabDir};
use crate::edge::Edge;
use crate::host::Host;
use crate::journal::note;
use crate::lab::Lab;
use crate::outages::{self, Incident};
use crate::standin::cloud::Cloud;
use crate::standin::kubeadm;
use crate::{faults, report};

/// What to print, or why the request failed.
type Reply = Result<Option<String>, String>;

pub fn send(dir: &LabDir, request: &Request) -> Result<()> {
    let mut stream = std::os::unix::net::UnixStream::connect(dir.path(dir::CONTROL)).with_context(|| {
        format!("no lab is running in {}; start one with `quorate-lab up` or pass its --dir", dir.root())
    })?;
    writeln!(stream, "{}", serde_json::to_string(request)?)?;
    let mut line = String::new();
    std::io::BufReader::new(stream).read_line(&mut line).context("the lab ended before it answered")?;
    ensure!(!line.is_empty(), "the lab ended before it answered");
    if let Some(output) = serde_json::from_str::<Reply>(&line)?.map_err(Error::msg)? {
        writeln!(std::io::stdout(), "{output}")?;
    }
    if matches!(request, Request::Down) { dir.wait_until_released() } else { Ok(()) }
}

pub fn bind(dir: &LabDir) -> Result<UnixListener> {
    let path = dir.path(dir::CONTROL);
    let listener = UnixListener::bind(&path).with_context(|| format!("cannot listen on {path}"))?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub struct Controller {
    lab: Rc<Lab>,
    /// Faults run one at a time; queries and `down` do not wait for them.
    turn: Mutex<()>,
    down: Notify,
}

impl Controller {
    pub fn new(lab: Rc<Lab>) -> Rc<Self> {
        Rc::new(Self { lab, turn: Mutex::new(()), down: Notify::new() })
    }

    /// Returns after a `down` request.
    pub async fn serve(self: &Rc<Self>, listener: &UnixListener) -> Result<()> {
        loop {
            tokio::select! {
                () = self.down.notified() => return Ok(()),
                accepted = listener.accept() => tokio::task::spawn_local(self.clone().handle_connection(accepted?.0)),
            };
        }
    }

    async fn handle_connection(self: Rc<Self>, mut stream: UnixStream) -> Result<()> {
        let mut line = String::new();
        BufReader::new(&mut stream).read_line(&mut line).await?;
        let request: Request = serde_json::from_str(&line)?;
        let reply: Reply = self.execute(&request).await.map_err(|error| format!("{error:#}"));
        let sent = stream.write_all((serde_json::to_string(&reply)? + "\n").as_bytes()).await;
        if matches!(request, Request::Down) {
            self.down.notify_one();
        }
        Ok(sent?)
    }

    pub async fn execute(&self, request: &Request) -> Result<Option<String>> {
        let _turn = match request {
            Request::Status
            | Request::Env
            | Request::Routes
            | Request::Say { .. }
            | Request::EtcdPodsEnv { .. }
            | Request::Down => None,
            _ => {
                note(format!("command: {}", serde_json::to_string(request)?));
                Some(self.turn.lock().await)
            }
        };
        // A command should find the effect of a manifest that a login changed a moment ago.
        self.lab.ssh.hosts().iter().for_each(Host::tick);
        self.dispatch(request).await
    }

    async fn dispatch(&self, request: &Request) -> Result<Option<String>> {
        let (lab, cluster) = (&*self.lab, &self.lab.cluster);
        match request {
            Request::Status => return Ok(Some(report::status(lab).await)),
            Request::Env => return Ok(Some(report::env(lab))),
            Request::Routes => return report::routes(lab).await.map(Some),
            Request::EtcdSnapshot => return cluster.etcd.snapshot().await.map(Some),
            &Request::Ssh { etcd_service } => {
                return Ok(Some(lab.ssh.start(cluster, etcd_service).await?.to_string()));
            }
            Request::PiDay | Request::Kubeadm(_) | Request::EtcdPods(_) | Request::Kubedb(_)
                if cluster.control_plane.is_some() =>
            {
                bail!("that requires a lab without --controllers")
            }
            Request::Outage { outage } => {
                Box::pin(outages::cause(*outage, &Incident::new(cluster, &lab.damage)?)).await?
            }
            Request::Untidy => outages::be_untidy(&Incident::new(cluster, &lab.damage)?).await?,
            Request::ApiServers => {
                cluster.control_plane()?.start_api_servers(&cluster.network, &cluster.kubernetes()?.balancer).await?
            }
            Request::PiDay => faults::pi_day(lab).await?,
            Request::Kubeadm(command) => kubeadm::execute(lab, command).await?,
            Request::Heal => return faults::heal(lab).await,
            Request::Kill(targets) => faults::kill(lab, &faults::targets(lab, &targets.names)?).await?,
            Request::Freeze(targets) => faults::freeze(&faults::targets(lab, &targets.names)?).await?,
            Request::Revive(targets) => faults::revive(lab, &faults::targets(lab, &targets.names)?).await?,
            &Request::Slow { latency, reject_every } => {
                cluster.kubernetes()?.balancer.set_slowness(Some(Slowness { latency, reject_every }));
            }
            Request::StallWatch => faults::stall_watch(cluster).await?,
            Request::ExpireWatches => cluster.kubernetes()?.balancer.expire_watches(),
            Request::Fill(wanted) => lab.synthetic.fill(cluster, wanted).await?,
            &Request::Churn { rate } => lab.synthetic.churn(cluster, rate)?,
            &Request::Chatter { rate } => lab.synthetic.chatter(cluster, rate),
            &Request::Storm { clients } => lab.synthetic.storm(cluster, clients).await?,
            Request::RestartPod { pod } => faults::restart_pod(cluster, pod).await?,
            Request::Say { pod, text, times } => faults::say(cluster, pod, text, *times).await?,
            Request::EtcdRewind => faults::reconfigure_etcd(lab, cluster.etcd.rewind()).await?,
            Request::EtcdSplit => faults::reconfigure_etcd(lab, cluster.etcd.split()).await?,
            Request::EtcdAlarm { alarm } => cluster.etcd.raise_alarm(alarm).await?,
            Request::EtcdPods(options) => cluster.writable()?.provisioner.create_etcd_pods(options).await?,
            Request::EtcdPodsEnv { name } => {
                return Ok(Some(cluster.kubernetes()?.data.cluster(name)?.access(&cluster.dir).to_string()));
            }
            Request::Writer { action, name } => {
                let Kubernetes { data, writers, .. } = cluster.kubernetes()?;
                let target = data.cluster(name)?;
                if action == "stop" {
                    return Ok(Some(writers.stop(&target).await?.to_string()));
                }
                writers.start(&target)?;
            }
            Request::Kubedb(options) => cluster.writable()?.operator.create(options).await?,
            &Request::Operator { mode } => cluster.kubernetes()?.operator.mode.set(mode),
            Request::Edge(options) => {
                if lab.edge.get().is_none() {
                    let _ = lab.edge.set(Edge::start(&cluster.dir, &cluster.network, options).await?);
                }
                return Ok(lab.edge.get().map(|edge| edge.access().to_string()));
            }
            Request::OnEdge(command) => {
                return lab.edge.get().context("run `quorate-lab edge` first")?.execute(command).await;
            }
            &Request::Cloud { managed } => {
                if lab.cloud.get().is_none() {
                    let _ = lab.cloud.set(Cloud::start(cluster, managed).await?);
                }
                return Ok(lab.cloud.get().map(|cloud| cloud.access.to_string()));
            }
            Request::CloudState { patch } => {
                return lab
                    .cloud
                    .get()
                    .context("run `quorate-lab cloud` first")?
                    .patch(patch.as_deref())
                    .await
                    .map(Some);
            }
            Request::Down => {}
        }
        Ok(None)
    }
}
