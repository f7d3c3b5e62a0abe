//! What `status`, `env` and `routes` print.

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::cli::Mode;
use crate::daemon::State;
use crate::data;
use crate::lab::Lab;

pub async fn status(lab: &Lab) -> String {
    let cluster = &lab.cluster;
    let mut lines = vec![format!("lab in {}", cluster.dir.root())];
    let mut faults = Vec::new();
    for host in lab.ssh.hosts() {
        faults.extend((!host.is_on()).then(|| format!("host/{} down", host.name)));
        faults.extend((host.is_on() && !host.kubelet.active.get()).then(|| format!("kubelet/{} stopped", host.name)));
    }
    let pods: Vec<_> = cluster.kubernetes.iter().flat_map(|kubernetes| data::faults::all(&kubernetes.data)).collect();
    for daemon in lab.daemons().chain(pods.iter().map(|pod| &pod.daemon)) {
        let state = match daemon.state() {
            State::Running => "running",
            State::Frozen => "frozen",
            State::Dead => "dead",
        };
        let pid = daemon.pid().map(|pid| format!("pid {pid}")).unwrap_or_default();
        lines.push(format!("  {:<14} {state:<8} {pid}", daemon.name).trim_end().to_owned());
        faults.extend((daemon.state() != State::Running).then(|| format!("{} {state}", daemon.name)));
    }
    if let Some(kubernetes) = &cluster.kubernetes {
        lines.push(format!("kubernetes: {} at https://{}", kubernetes.server.minor_version(), cluster.network.front));
        lines.push(format!("bytes sent to clients: {}", kubernetes.balancer.bytes_sent.get()));
        faults.extend(kubernetes.pi_day.get().then(|| "pi-day".to_owned()));
        faults.extend((!kubernetes.webhook.is_answering()).then(|| "webhook not answering".to_owned()));
        let mode = Some(kubernetes.operator.mode.get()).filter(|&mode| mode != Mode::Correct);
        faults.extend(mode.and_then(|mode| mode.to_possible_value()).map(|it| format!("operator {}", it.get_name())));
        faults.extend(kubernetes.balancer.slowness().map(|slow| format!("slow by {:?}", slow.latency)));
    }
    faults.extend(lab.damage.outages.borrow().iter().map(|outage| outage.name()));
    faults.extend(cluster.etcd.is_split().then(|| "etcd split".to_owned()));
    if let Some(confd) = &cluster.confd {
        let (established, configured) = confd.sessions().await;
        lines.push(format!("sessions: {established} established of {configured} configured"));
    }
    lines.push(format!("faults: {}", if faults.is_empty() { "none".to_owned() } else { faults.join(", ") }));
    lines.join("\n")
}

pub fn env(lab: &Lab) -> String {
    let export = |(name, value): (&str, String)| format!("export {name}='{}'", value.replace('\'', r"'\''"));
    let ssh = lab.ssh.command(&lab.cluster.dir).map(|command| ("QUORATE_SSH_COMMAND", command));
    let cloud = lab.cloud.get().into_iter().flat_map(|cloud| cloud.environment());
    let cluster = lab.cluster.manifest().environment(&lab.cluster.dir);
    cluster.into_iter().chain(ssh).chain(cloud).map(export).collect::<Vec<_>>().join("\n")
}

pub async fn routes(lab: &Lab) -> Result<String> {
    let confd = lab.cluster.confd.as_ref().context("this lab runs no BIRD")?;
    Ok(serde_json::to_string(&confd.reach().await)?)
}
