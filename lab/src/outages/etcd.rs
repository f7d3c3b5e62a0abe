//! Outages of etcd.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::incident::Incident;
use super::kind::Outage;
use crate::api::Connection;
use crate::daemon::Launch;
use crate::real::etcd::{self, Member};
use crate::{tools, wait};

const NO_FSYNC: &str = "--unsafe-no-fsync=true";

pub async fn full(it: &Incident<'_>) -> Result<()> {
    it.create_namespace("reports").await?;
    for number in 0.. {
        let metadata = json!({"name": format!("report-{number}"), "namespace": "reports"});
        let report = json!({"metadata": metadata, "data": {"report": "x".repeat(200 << 10)}});
        match it.api.post("/api/v1/namespaces/reports/configmaps", &report).await {
            Err(error) if format!("{error:#}").contains("database space exceeded") => break,
            outcome => outcome?,
        }
    }
    Ok(())
}

async fn relaunch(it: &Incident<'_>, member: &Member, change: impl FnOnce(&mut Launch)) -> Result<()> {
    member.daemon.kill().await?;
    change(&mut member.daemon.launch.borrow_mut());
    member.daemon.ensure_running()?;
    it.cluster.etcd.wait_until_serving(vec![member]).await
}

pub async fn slow_disk(it: &Incident<'_>) -> Result<()> {
    let strace = tools::find("strace")?;
    // With -D, etcd stays the lab's own child.
    let delay = "-D -f -qq --seccomp-bpf -o /dev/null -e trace=fdatasync -e inject=fdatasync:delay_enter=300000 --";
    for member in &it.cluster.etcd.members[1..] {
        relaunch(it, member, |launch| {
            let program = std::mem::replace(&mut launch.program, strace.clone());
            launch.arguments.retain(|flag| flag != NO_FSYNC);
            launch.arguments.splice(..0, delay.split(' ').map(Into::into).chain([program.display().to_string()]));
        })
        .await?;
    }
    Ok(())
}

pub async fn leader_flaps(it: &Incident<'_>) -> Result<()> {
    let etcd = &it.cluster.etcd;
    let members: Vec<_> = etcd.members.iter().map(|member| (member.client.clone(), member.daemon.pid())).collect();
    let status = async |client: &crate::http::Client| {
        client.post("/v3/maintenance/status", &json!({}), Duration::from_secs(1)).await
    };
    let term = async || {
        anyhow::Ok(status(&etcd.members[0].client).await?["raftTerm"].as_str().context("no term")?.parse::<u64>()?)
    };
    let before = term().await?;
    it.repeat(Duration::from_secs(1), async move || {
        for (client, pid) in &members {
            let status: Value = status(client).await?;
            if status["leader"] == status["header"]["member_id"] {
                let frozen = Frozen(pid.and_then(|pid| Pid::from_raw(pid.cast_signed())).context("it is not running")?);
                kill_process(frozen.0, Signal::STOP)?;
                tokio::time::sleep(Duration::from_millis(2_400)).await;
                break;
            }
        }
        Ok(())
    });
    wait::until("four elections", async || {
        ensure!(term().await? >= before + 4, "there were fewer");
        Ok(())
    })
    .await
}

/// It runs again when this is dropped.
struct Frozen(Pid);

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::CONT);
    }
}

pub async fn restored(it: &Incident<'_>) -> Result<()> {
    it.cluster.etcd.snapshot().await?;
    it.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: orders, namespace: shop}}").await?;
    let mut connection = Connection::open(it.api).await?;
    for number in 0..1_000 {
        let order = json!({"data": {"last": number.to_string()}});
        connection.send(Method::PATCH, "/api/v1/namespaces/shop/configmaps/orders", &order).await?;
    }
    it.cluster.etcd.rewind().await?;
    it.until("/api/v1/namespaces/shop", |_| true).await
}

fn damaged_key(resource: &str) -> String {
    format!("/registry/{resource}/shop/damaged")
}

pub async fn damage(it: &Incident<'_>, resource: &str) -> Result<()> {
    it.cluster.etcd.control(&format!("put {} garbage", damaged_key(resource))).await?;
    it.until_metric(&["apiserver_storage_decode_errors_total{", resource]).await
}

pub async fn heal(it: &Incident<'_>) -> Result<()> {
    let etcd = &it.cluster.etcd;
    let program = etcd::program(&etcd.version)?;
    for member in etcd.members.iter().filter(|member| member.daemon.launch.borrow().program != program) {
        relaunch(it, member, |launch| {
            let end = launch.arguments.iter().position(|word| word == "--").unwrap_or(0);
            launch.arguments.splice(..end + 2, [NO_FSYNC.into()]);
            launch.program = program.clone();
        })
        .await?;
    }
    for (outage, resource) in [(Outage::DamagedPod, "pods"), (Outage::DamagedConfigMap, "configmaps")] {
        if it.damage.outages.borrow().contains(&outage) {
            etcd.control(&format!("del {}", damaged_key(resource))).await?;
        }
    }
    if it.damage.outages.borrow().contains(&Outage::EtcdFull) {
        let deleted: Value = etcd.control("del --prefix /registry/configmaps/reports/ -w json").await?.parse()?;
        for words in [&format!("compact --physical {}", deleted["header"]["revision"]), "defrag", "alarm disarm"] {
            etcd.control(words).await?;
        }
    }
    Ok(())
}
