//! Breaking the lab and mending it. Each function returns once its effect is in place.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::api::name_of;
use crate::cli::Mode;
use crate::daemon::{Daemon, State};
use crate::data::{self, member::Instance};
use crate::journal::note;
use crate::lab::{Kubernetes, Lab};
use crate::network::Node;
use crate::objects::{MASTER_LABEL, pods};
use crate::real::sshd::Sshd;
use crate::wait;

const LINES_PER_TURN: u64 = 200;

/// What `kubeadm upgrade apply` to 1.24 did.
pub async fn pi_day(lab: &Lab) -> Result<()> {
    let kubernetes = writable(lab)?;
    let Kubernetes { api, server, webhook, .. } = kubernetes;
    // Nothing may be cut off until the last label is gone.
    webhook.set_needs_routes(false);
    api.apply(&kubernetes.webhook_registration).await?;
    if server.minor_version() == "1.23" {
        note("replacing kube-apiserver 1.23 with 1.24");
        server.replace_with("1.24").await?;
        let pod = kubernetes.api_server_pod();
        pod.set_image(pods::api_server_image(&server.release().await?));
        pod.publish(api).await?;
    }
    if let Some(confd) = &lab.confd {
        confd.catch_up(|_| true).await?;
    }
    kubernetes.pi_day.set(true);
    for node in lab.network.control_planes() {
        set_master_label(kubernetes, node, Value::Null).await?;
    }
    webhook.set_needs_routes(true);
    note(format!("removed {MASTER_LABEL} from the control plane"));
    Ok(())
}

pub async fn heal(lab: &Lab) -> Result<()> {
    if let Some(kubernetes) = &lab.kubernetes {
        kubernetes.webhook.set_needs_routes(false);
        kubernetes.balancer.set_slowness(None);
        kubernetes.operator.mode.set(Mode::Correct);
    }
    lab.etcd.disarm().await?;
    let mut pods: Vec<_> = lab.kubernetes.iter().flat_map(|kubernetes| data::faults::all(&kubernetes.data)).collect();
    pods.retain(|pod| pod.killed.get() || pod.daemon.state() == State::Frozen);
    revive(lab, &Targets { daemons: lab.daemons().collect(), pods }).await?;
    let Some(kubernetes) = &lab.kubernetes else { return Ok(()) };
    let masters = lab.network.control_planes();
    for node in masters {
        wait::until("the label", async || set_master_label(kubernetes, node, "".into()).await).await?;
    }
    kubernetes.pi_day.set(false);
    let Some(confd) = &lab.confd else { return Ok(()) };
    let is_master = |object: &Value| masters.iter().any(|node| node.name == name_of(object));
    confd.catch_up(|object| !is_master(object) || object["metadata"]["labels"][MASTER_LABEL].is_string()).await?;
    confd.wait_until_converged().await
}

async fn set_master_label(kubernetes: &Kubernetes, node: &Node, value: Value) -> Result<()> {
    let patch = json!({"metadata": {"labels": {MASTER_LABEL: value}}});
    kubernetes.api.merge(&format!("/api/v1/nodes/{}", node.name), &patch).await
}

pub struct Targets<'a> {
    daemons: Vec<&'a Daemon>,
    pods: Vec<Rc<Instance>>,
}

pub fn targets<'a>(lab: &'a Lab, names: &[String]) -> Result<Targets<'a>> {
    let find = |name: &String| {
        lab.daemons().find(|daemon| daemon.name == *name).with_context(|| {
            let known: Vec<_> = lab.daemons().map(|daemon| daemon.name.as_str()).collect();
            format!("there is no target {name}; this lab has {}", known.join(", "))
        })
    };
    let find_pod = |name: &String| data::faults::find(&lab.kubernetes()?.data, name);
    let (pods, daemons): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.starts_with(data::faults::PREFIX));
    Ok(Targets {
        daemons: daemons.into_iter().map(find).collect::<Result<_>>()?,
        pods: pods.into_iter().map(find_pod).collect::<Result<_>>()?,
    })
}

pub async fn kill(lab: &Lab, Targets { daemons, pods }: &Targets<'_>) -> Result<()> {
    try_join_all(pods.iter().map(|pod| pod.kill())).await?;
    if let Ok(Kubernetes { data, .. }) = writable(lab) {
        try_join_all(pods.iter().map(|pod| data::faults::wait_until_reported(data, pod, "waiting"))).await?;
    }
    try_join_all(daemons.iter().map(|daemon| daemon.kill())).await.map(drop)
}

pub async fn freeze(Targets { daemons, pods }: &Targets<'_>) -> Result<()> {
    try_join_all(daemons.iter().copied().chain(pods.iter().map(|pod| &pod.daemon)).map(Daemon::freeze)).await.map(drop)
}

pub async fn revive(lab: &Lab, Targets { daemons, pods }: &Targets<'_>) -> Result<()> {
    pods.iter().try_for_each(|pod| data::faults::release(pod))?;
    let chosen = |daemon: &Daemon| daemons.iter().any(|target| target.name == daemon.name);
    if let Some(confd) = &lab.confd {
        confd.start_birds(confd.birds.iter().filter(|bird| chosen(&bird.daemon))).await?;
    }
    try_join_all(lab.ssh.servers().iter().filter(|server| chosen(&server.daemon)).map(Sshd::start)).await?;
    let members: Vec<_> = lab.etcd.members.iter().filter(|member| chosen(&member.daemon)).collect();
    members.iter().try_for_each(|member| member.daemon.ensure_running())?;
    lab.etcd.wait_until_serving(members).await?;
    if let Some(Kubernetes { server, .. }) = &lab.kubernetes
        && chosen(&server.daemon)
    {
        let can_boot = server.daemon.state() != State::Dead || lab.etcd.majority_runs();
        ensure!(can_boot, "the API server cannot start without etcd; revive two members first");
        server.daemon.ensure_running()?;
        if lab.etcd.majority_runs() {
            server.wait_until_ready().await?;
        }
    }
    if let Ok(Kubernetes { data, .. }) = writable(lab) {
        data::faults::wait_until_recovered(data, pods).await?;
    }
    Ok(())
}

pub async fn restart_pod(lab: &Lab, id: &str) -> Result<()> {
    let kubernetes = writable(lab)?;
    let pod = kubernetes.kubelet.pod(id)?;
    pod.container.restart();
    pod.report(&kubernetes.api).await
}

pub async fn say(lab: &Lab, id: &str, text: &str, times: u64) -> Result<()> {
    let container = &lab.kubernetes()?.kubelet.pod(id)?.container;
    for number in 1..=times {
        let message = if times == 1 { text.to_owned() } else { format!("{text} {number}") };
        message.split('\n').for_each(|line| container.log(line));
        // The lab has one thread, and followers must get their turn during a flood.
        if number.is_multiple_of(LINES_PER_TURN) {
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}

/// Refuses at once what could only time out.
pub fn writable(lab: &Lab) -> Result<&Kubernetes> {
    let kubernetes = lab.kubernetes()?;
    ensure!(kubernetes.server.daemon.state() == State::Running, "the API server is not running; revive it first");
    ensure!(lab.etcd.majority_runs(), "etcd has no quorum; revive its members first");
    Ok(kubernetes)
}
