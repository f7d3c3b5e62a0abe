//! A restore tried on a scratch etcd, and the record of how it went.

use std::path::{Path, PathBuf};
use std::time::Instant;

use quorate_backends::etcd::scratch::{Scratch, Tools};
use quorate_backends::kubernetes::fingerprint;
use quorate_backends::registry::Store;
use quorate_backends::snapshot::Opened;
use quorate_core::model::text::{age, clean, count, number};
use quorate_core::model::{Failure, Problem, Time, invalid};
use serde::{Deserialize, Serialize};

use super::survey::Data;
use crate::{Env, Request, plan};

const VERSION: u32 = 1;

/// The last one of each cluster is kept: add fields with a default, but never rename or remove one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rehearsal {
    pub version: u32,
    pub at: Time,
    pub file: String,
    pub sha256: Option<String>,
    pub kube_system_uid: Option<String>,
    pub passed: bool,
    pub hosts_checked: bool,
    pub steps: Vec<Timed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Timed {
    pub title: String,
    pub seconds: f64,
    pub passed: bool,
    pub detail: String,
}

impl Rehearsal {
    pub fn summary(&self) -> String {
        let seconds: f64 = self.steps.iter().map(|step| step.seconds).sum();
        let hosts = if self.hosts_checked { "with the hosts' preflight" } else { "data only, hosts not checked" };
        format!("{} in {seconds:.1} s; {hosts}", if self.passed { "passed" } else { "FAILED" })
    }

    async fn step<T>(&mut self, title: &str, work: impl Future<Output = Result<(T, String), Failure>>) -> Option<T> {
        let (began, outcome) = (Instant::now(), work.await);
        let detail = outcome.as_ref().map_or_else(ToString::to_string, |(_, detail)| detail.clone());
        self.passed &= outcome.is_ok();
        let seconds = began.elapsed().as_secs_f64();
        self.steps.push(Timed { title: title.into(), seconds, passed: outcome.is_ok(), detail });
        outcome.ok().map(|(value, _)| value)
    }
}

fn path(env: &Env, uid: Option<&str>) -> Option<PathBuf> {
    Some(env.gate.folder()?.join("rehearsals").join(format!("{}.json", fingerprint(uid?.as_bytes()))))
}

pub fn kept(env: &Env, uid: Option<&str>) -> Option<Rehearsal> {
    let last = serde_json::from_slice::<Rehearsal>(&std::fs::read(path(env, uid)?).ok()?).ok();
    last.filter(|last| last.version <= VERSION)
}

/// A sentence for the plan of a restore.
pub fn last(env: &Env, uid: Option<&str>, sha256: Option<&str>) -> String {
    let Some(last) = kept(env, uid) else {
        return "A restore of this cluster was never rehearsed on this machine. `quorate etcd rehearse` does that."
            .into();
    };
    let with = if sha256.is_some() && last.sha256.as_deref() == sha256 { "this" } else { "another" };
    format!("It was last rehearsed {} ago, with {with} snapshot: {}.", age(last.at, Time::now()), last.summary())
}

fn keep(env: &Env, rehearsal: &Rehearsal) -> std::io::Result<()> {
    let Some(path) = path(env, rehearsal.kube_system_uid.as_deref()) else { return Ok(()) };
    quorate_backends::gate::replace_json(&path, rehearsal)
}

async fn read_back(scratch: &Scratch, opened: &Opened) -> Result<((), String), Failure> {
    let reader = scratch.reader().await?;
    let revision = reader.newest_revision().await?;
    let (saved, found) = (Data::of(&opened.store()).await?, Data::of(&Store::Etcd(reader.into())).await?);
    if revision < opened.facts.revision
        || (&saved.kube_system_uid, &saved.nodes) != (&found.kube_system_uid, &found.nodes)
    {
        return Err(invalid("the restored etcd does not hold what the file does", "Use another snapshot."));
    }
    let (revision, nodes) = (number(revision as usize), count(found.nodes.len(), "Node"));
    Ok(((), format!("revision {revision}, {nodes} and the kube-system UID are as in the file")))
}

async fn preflight(env: &Env, file: &str) -> Result<((), String), Failure> {
    let words = ["etcd", "restore", "--", file].map(String::from);
    let request = Request::parse(&words).map_err(|why| invalid(why, "Report this as a bug."))?;
    let mut planned = plan(env, &request).await?;
    // The remedy that the restore itself would take is part of what is rehearsed.
    if let Some(Ok(instead)) = planned.first.as_ref().map(|offer| Request::parse(&offer.arguments)) {
        planned = plan(env, &instead).await?;
    }
    let guards: Vec<_> =
        planned.guards.iter().filter(|guard| !["read-only", "journal", "lock"].contains(&guard.name)).collect();
    let failing = guards.iter().filter(|guard| !guard.passes());
    let faults: Vec<_> = failing.map(|guard| format!("{}: {}", guard.name, guard.detail)).collect();
    if faults.is_empty() {
        return Ok(((), format!("{} pass", count(guards.len(), "guard"))));
    }
    let detail = faults.join(" ").trim_end_matches('.').into();
    Err(Failure { problem: Problem::NoData, detail, next_step: String::new() })
}

pub async fn run(env: &Env, file: &Path, tools: Option<&Path>) -> Result<Rehearsal, Failure> {
    let (tools, name) = (Tools::find(tools).await?, file.to_string_lossy());
    let mut record = Rehearsal {
        version: VERSION,
        at: Time::now(),
        file: clean(&name),
        sha256: None,
        kube_system_uid: None,
        passed: true,
        hosts_checked: false,
        steps: Vec::new(),
    };
    let verified = async {
        let opened = super::open(&name).await?;
        let detail =
            if opened.sha256.is_some() { "its SHA-256 matches" } else { "its pages are valid; it has no digest" };
        Ok((opened, detail.into()))
    };
    let Some(opened) = record.step("Verify", verified).await else { return Ok(record) };
    (record.sha256, record.kube_system_uid) = (opened.sha256.clone(), opened.facts.kube_system_uid.clone());
    let restored = async { Ok((Scratch::restore(&tools, &opened).await?, format!("with {}", tools.describe()))) };
    if let Some(mut scratch) = record.step("Restore", restored).await {
        let started = async { Ok(((), format!("at {}, with throwaway mutual TLS", scratch.start(&tools).await?))) };
        if record.step("Start", started).await.is_some() {
            record.step("Read back", read_back(&scratch, &opened)).await;
        }
        let removed = async { scratch.remove().await.map(|()| ((), "the scratch folder is gone".into())) };
        record.step("Clean up", removed).await;
    }
    if !env.hosts.is_empty() {
        record.hosts_checked = true;
        record.step("Preflight", preflight(env, &name)).await;
    }
    if let Err(error) = keep(env, &record) {
        let unkept = invalid(format!("the result cannot be kept: {error}"), "Check XDG_STATE_HOME.");
        record.step::<()>("Keep the result", async { Err(unkept) }).await;
    }
    Ok(record)
}

#[cfg(test)]
mod tests {
    use super::Rehearsal;

    #[test]
    fn a_record_of_format_1_opens_whole() {
        let stored = serde_json::json!({
            "version": 1, "at": "2026-01-02T03:04:05Z", "file": "f", "sha256": "s", "kube_system_uid": "u",
            "passed": true, "hosts_checked": false,
            "steps": [{"title": "t", "seconds": 1.5, "passed": true, "detail": "d"}],
        });
        let opened: Rehearsal = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(opened.summary(), "passed in 1.5 s; data only, hosts not checked");
        assert_eq!(serde_json::to_value(&opened).unwrap(), stored);
    }
}
