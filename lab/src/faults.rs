//! Injects faults and undoes them. Each function returns once its effect is in place.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use crate::api::name_of;
use crate::cli::Mode;
use crate::cluster::{Cluster, Kubernetes};
use crate::daemon::{Daemon, State};
use crate::data::{self, member::Instance};
use crate::host::{self, Host};
use crate::journal::note;
use crate::lab::Lab;
use crate::network::Node;
use crate::objects::{MASTER_LABEL, pods};
use crate::outages::Incident;
use crate::real::etcd::wait_for_election;
use crate::real::sshd::Sshd;
use crate::wait;

const LINES_PER_TURN: u64 = 200;

pub async fn upgrade_api_server(lab: &Lab) -> Result<()> {
    let kubernetes @ Kubernetes { api, server, .. } = lab.cluster.kubernetes()?;
    if server.minor_version() == "1.23" {
        note("replacing kube-apiserver 1.23 with 1.24");
        server.replace_with("1.24").await?;
        let pod = kubernetes.api_server_pod();
        let image = pods::api_server_image(&server.release().await?);
        lab.ssh.hosts().iter().try_for_each(|host| host.kubelet.record_api_server_image(&image))?;
        pod.set_image(image);
        pod.mirror(api).await?;
        pod.report(api).await?;
    }
    Ok(())
}

/// What `kubeadm upgrade apply` to 1.24 did.
pub async fn pi_day(lab: &Lab) -> Result<()> {
    let kubernetes = lab.cluster.writable()?;
    let Kubernetes { api, webhook, .. } = kubernetes;
    // Nothing may be cut off until the last label is gone.
    webhook.set_needs_routes(false);
    api.apply(&kubernetes.webhook_registration).await?;
    upgrade_api_server(lab).await?;
    if let Some(confd) = &lab.cluster.confd {
        confd.catch_up(|_| true).await?;
    }
    for node in lab.cluster.network.control_planes() {
        set_master_label(kubernetes, node, Value::Null).await?;
        kubernetes.pi_day.set(true);
    }
    webhook.set_needs_routes(true);
    note(format!("removed {MASTER_LABEL} from the control plane"));
    Ok(())
}

/// Returns a note about the processes that it left alone because a login stopped them.
pub async fn heal(lab: &Lab) -> Result<Option<String>> {
    let Ok(incident) = Incident::new(&lab.cluster, &lab.damage) else { return heal_faults(lab).await };
    incident.heal_processes().await?;
    let remark = heal_faults(lab).await?;
    incident.heal_objects().await.map(|()| remark)
}

async fn heal_faults(lab: &Lab) -> Result<Option<String>> {
    if let Some(kubernetes) = &lab.cluster.kubernetes {
        kubernetes.webhook.set_needs_routes(false);
        kubernetes.balancer.set_slowness(None);
        kubernetes.balancer.disarm_stall();
        kubernetes.operator.mode.set(Mode::Correct);
    }
    lab.ssh.hosts().iter().try_for_each(Host::switch_on)?;
    lab.cluster.etcd.disarm().await?;
    let mut pods: Vec<_> =
        lab.cluster.kubernetes.iter().flat_map(|kubernetes| data::faults::all(&kubernetes.data)).collect();
    pods.retain(|pod| pod.killed.get() || pod.daemon.state() == State::Frozen);
    let (mut daemons, left): (Vec<_>, Vec<_>) = lab.daemons().partition(|daemon| daemon.should_run.get());
    if left.is_empty() {
        revive(lab, &Targets { daemons, pods, hosts: vec![] }).await?;
        return restore_routes(&lab.cluster).await.map(|()| None);
    }

    // Whether the API server can run shows only once etcd does.
    let api = daemons.extract_if(.., |daemon| daemon.name == "api").collect();
    revive(lab, &Targets { daemons, pods, hosts: vec![] }).await?;
    if lab.cluster.etcd.majority_runs() {
        revive(lab, &Targets { daemons: api, pods: vec![], hosts: vec![] }).await?;
    } else {
        api.into_iter().try_for_each(Daemon::ensure_running)?;
    }
    let names: Vec<_> = left.iter().map(|daemon| daemon.name.as_str()).collect();
    let mut remark = format!("no manifest or unit calls for {}", names.join(", "));
    if lab.cluster.writable().is_ok() {
        restore_routes(&lab.cluster).await?;
    } else if lab.cluster.kubernetes.is_some() {
        remark += "; without the API, the labels stay as they are";
    }
    Ok(Some(remark))
}

async fn restore_routes(cluster: &Cluster) -> Result<()> {
    let Some(kubernetes) = &cluster.kubernetes else { return Ok(()) };
    let masters = if cluster.control_plane.is_some() { &[] } else { cluster.network.control_planes() };
    for node in masters {
        wait::until("the label", async || set_master_label(kubernetes, node, "".into()).await).await?;
    }
    kubernetes.pi_day.set(false);
    let Some(confd) = &cluster.confd else { return Ok(()) };
    let is_master = |object: &Value| masters.iter().any(|node| node.name == name_of(object));
    confd.catch_up(|object| !is_master(object) || object["metadata"]["labels"][MASTER_LABEL].is_string()).await?;
    confd.wait_until_converged().await
}

async fn set_master_label(kubernetes: &Kubernetes, node: &Node, value: Value) -> Result<()> {
    let patch = json!({"metadata": {"labels": {MASTER_LABEL: value}}});
    kubernetes.api.merge(&format!("/api/v1/nodes/{}", node.name), &patch).await
}

/// Runs a fault that sets the members' flags, and updates the nodes' files to match.
pub async fn reconfigure_etcd(lab: &Lab, fault: impl Future<Output = Result<()>>) -> Result<()> {
    lab.ssh.hosts().iter().try_for_each(Host::ensure_etcd_is_unmodified)?;
    let outcome = fault.await;
    // Even a fault that failed may have changed a flag.
    outcome.and(lab.ssh.hosts().iter().try_for_each(Host::record_etcd))
}

pub struct Targets<'a> {
    daemons: Vec<&'a Daemon>,
    pods: Vec<Rc<Instance>>,
    hosts: Vec<&'a Host>,
}

pub fn targets<'a>(lab: &'a Lab, names: &[String]) -> Result<Targets<'a>> {
    let find = |name: &String| {
        lab.daemons().find(|daemon| daemon.name == *name).with_context(|| {
            let known: Vec<_> = lab.daemons().map(|daemon| daemon.name.as_str()).collect();
            format!("there is no target {name}; this lab has {}", known.join(", "))
        })
    };
    let find_pod = |name: &String| data::faults::find(&lab.cluster.kubernetes()?.data, name);
    let (pods, daemons): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.starts_with(data::faults::PREFIX));
    let find_host = |name: &String| {
        ensure!(!lab.ssh.hosts().is_empty(), "there is no target {name} before `quorate-lab ssh`");
        let host = lab.ssh.hosts().iter().find(|host| name.strip_prefix(host::PREFIX) == Some(&host.name));
        host.with_context(|| format!("there is no target {name}; only the control-plane nodes are hosts"))
    };
    let (hosts, daemons): (Vec<_>, Vec<_>) = daemons.into_iter().partition(|name| name.starts_with(host::PREFIX));
    Ok(Targets {
        hosts: hosts.into_iter().map(find_host).collect::<Result<_>>()?,
        daemons: daemons.into_iter().map(find).collect::<Result<_>>()?,
        pods: pods.into_iter().map(find_pod).collect::<Result<_>>()?,
    })
}

pub async fn kill(lab: &Lab, Targets { daemons, pods, hosts }: &Targets<'_>) -> Result<()> {
    try_join_all(pods.iter().map(|pod| pod.kill())).await?;
    if let Ok(Kubernetes { data, .. }) = lab.cluster.writable() {
        try_join_all(pods.iter().map(|pod| data::faults::wait_until_reported(data, pod, "waiting"))).await?;
    }
    hosts.iter().for_each(|host| host.switch_off());
    let daemons: Vec<_> = daemons.iter().copied().chain(hosts.iter().flat_map(|host| host.daemons())).collect();
    try_join_all(daemons.iter().map(|daemon| daemon.kill())).await?;

    let mut survivors = lab.cluster.etcd.survivors_of(&daemons);
    let clusters = lab.cluster.kubernetes.as_ref().map(|kubernetes| kubernetes.data.clusters()).unwrap_or_default();
    survivors.extend(clusters.iter().flat_map(|cluster| cluster.survivors_of(pods)));
    join_all(survivors.into_iter().map(wait_for_election)).await;
    Ok(())
}

pub async fn freeze(Targets { daemons, pods, hosts }: &Targets<'_>) -> Result<()> {
    ensure!(hosts.is_empty(), "a host cannot be frozen; name its processes");
    try_join_all(daemons.iter().copied().chain(pods.iter().map(|pod| &pod.daemon)).map(Daemon::freeze)).await.map(drop)
}

pub async fn revive(lab: &Lab, Targets { daemons, pods, hosts }: &Targets<'_>) -> Result<()> {
    let chosen = |daemon: &Daemon| daemons.iter().any(|target| target.name == daemon.name);
    hosts.iter().try_for_each(|host| host.switch_on())?;
    if let Some(host) = lab.ssh.hosts().iter().find(|host| !host.is_on() && host.daemons().any(chosen)) {
        bail!("{}{} is down; revive it first", host::PREFIX, host.name);
    }
    pods.iter().try_for_each(|pod| data::faults::release(pod))?;
    lab.outside_daemons().filter(|daemon| chosen(daemon)).try_for_each(Daemon::ensure_running)?;

    // For a host, wait only for sshd and BIRD, because the rest may need other hosts.
    let booted: Vec<_> = hosts.iter().flat_map(|host| host.daemons()).filter(|it| it.should_run.get()).collect();
    booted.iter().filter(|daemon| daemon.is_main()).try_for_each(|daemon| daemon.ensure_running())?;
    let wanted = |daemon: &Daemon| chosen(daemon) || booted.iter().any(|it| it.name == daemon.name);
    if let Some(confd) = &lab.cluster.confd {
        confd.start_birds(confd.birds.iter().filter(|bird| wanted(&bird.daemon))).await?;
    }
    try_join_all(lab.ssh.servers().filter(|server| wanted(&server.daemon)).map(Sshd::start)).await?;
    let members: Vec<_> = lab.cluster.etcd.members.iter().filter(|member| chosen(&member.daemon)).collect();
    members.iter().try_for_each(|member| member.daemon.ensure_running())?;
    lab.cluster.etcd.wait_until_serving(members).await?;
    if let Some(Kubernetes { server, .. }) = &lab.cluster.kubernetes
        && chosen(&server.daemon)
    {
        let can_boot = server.daemon.state() != State::Dead || lab.cluster.etcd.majority_runs();
        ensure!(can_boot, "the API server cannot start without etcd; revive two members first");
        server.daemon.ensure_running()?;
        if lab.cluster.etcd.majority_runs() {
            server.wait_until_ready().await?;
        }
    }
    if let Ok(Kubernetes { data, .. }) = lab.cluster.writable() {
        data::faults::wait_until_recovered(data, pods).await?;
    }
    Ok(())
}

/// The balancer sees no more than a real one: it identifies the connection by a very large change to a Node.
pub async fn stall_watch(cluster: &Cluster) -> Result<()> {
    let Kubernetes { api, balancer, .. } = cluster.writable()?;
    ensure!(balancer.slowness().is_none(), "the load balancer is slow; heal it first");
    let path = format!("/api/v1/nodes/{}", cluster.network.synthetic_model_node().name);
    let bait = |value: Value| json!({"metadata": {"annotations": {"lab/bait": value}}});
    balancer.arm_stall();
    api.merge(&path, &bait("x".repeat(2 * crate::balancer::STALL_AFTER_BYTES).into())).await?;
    wait::until("a watch of the Nodes", async || balancer.has_stalled().then_some(()).context("no client is watching"))
        .await?;
    api.merge(&path, &bait(Value::Null)).await
}

pub async fn restart_pod(cluster: &Cluster, id: &str) -> Result<()> {
    let kubernetes = cluster.writable()?;
    let pod = kubernetes.kubelet.pod(id)?;
    pod.container.restart();
    pod.report(&kubernetes.api).await
}

pub async fn say(cluster: &Cluster, id: &str, text: &str, times: u64) -> Result<()> {
    let container = &cluster.kubernetes()?.kubelet.pod(id)?.container;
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
