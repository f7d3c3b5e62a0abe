//! One Etcd object: its phase, its pause, and etcdctl pointed at its members.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::status;
use crate::api::{Mirror, condition};
use crate::cli::Mode;
use crate::data::Data;
use crate::data::cluster::{EtcdCluster, NAMESPACE};
use crate::data::member::{ANSWER_TIMEOUT, Member};
use crate::objects::kubedb::DATABASES;
use crate::{subprocess, wait};

/// How often the operator polls its objects.
pub const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct RejoinProgress {
    pub voters: usize,
    pub wanted: usize,
}

pub struct Database {
    pub data: Rc<Data>,
    pub cluster: Rc<EtcdCluster>,
    /// The operator's mode, which a command can change at any time.
    pub mode: Rc<Cell<Mode>>,
    pub etcdctl: PathBuf,
    /// All Etcd objects, including this one.
    pub databases: Rc<Mirror>,
    /// Set from a rebuild until all members vote again.
    pub rejoin_progress: Cell<Option<RejoinProgress>>,
}

impl Database {
    pub fn path(&self) -> String {
        format!("{DATABASES}/{}", self.cluster.name)
    }

    pub fn stateful_set_path(&self) -> String {
        format!("/apis/apps/v1/namespaces/{NAMESPACE}/statefulsets/{}", self.cluster.name)
    }

    /// Scales the StatefulSet, and leaves the Etcd's `replicas` alone.
    pub async fn set_pods(&self, count: usize) -> Result<()> {
        self.data.api.merge(&self.stateful_set_path(), &json!({"spec": {"replicas": count}})).await
    }

    /// As the Etcd object says.
    pub fn has_lost_quorum(&self) -> bool {
        self.databases.get(&self.cluster.name).is_some_and(|it| condition(&it, "QuorumLost").is_some())
    }

    pub async fn follow_phase(self: Rc<Self>) {
        let mut lost = false;
        loop {
            let rejoin_progress = self.rejoin_progress.get();
            let members = &self.cluster.slots[..rejoin_progress.map_or(self.cluster.size.get(), |it| it.voters)];
            let ready = members.iter().filter(|member| self.data.pod_is_ready(&member.name)).count();
            let (complete, serving) = (ready == members.len() && rejoin_progress.is_none(), ready > members.len() / 2);
            let killed = members.iter().filter(|member| member.instance().is_some_and(|it| it.killed.get())).count();
            // It outlasts the killed pods, which a recovery deletes long before anything serves.
            lost = !serving && (lost || members.len() - killed <= members.len() / 2);
            let phase = match (complete, serving) {
                (true, _) => "Ready",
                (false, true) => "Critical",
                (false, false) => "NotReady",
            };
            let change = |it: &mut Value| {
                it["phase"] = phase.into();
                let conditions = [
                    ("ProvisioningStarted", true),
                    ("ReplicaReady", complete),
                    ("AcceptingConnection", serving),
                    ("Ready", serving),
                    ("Provisioned", true),
                ];
                for (kind, holds) in conditions {
                    status::set(it, kind, holds, Some(kind), &format!("{kind} is {holds} for {}", self.cluster.name));
                }
                if lost {
                    status::set(
                        it,
                        "QuorumLost",
                        true,
                        Some("RaftQuorumLost"),
                        "Too few members are left for a quorum",
                    );
                } else {
                    status::remove(it, "QuorumLost");
                }
            };
            let current = self.databases.get(&self.cluster.name);
            if current.is_some_and(|it| it["status"]["phase"] != phase || self.has_lost_quorum() != lost) {
                // It still differs at the next tick.
                let _ = status::update(&self.data.api, &self.path(), change).await;
            }
            sleep(TICK).await;
        }
    }

    pub async fn set_paused(&self, by: Option<&str>) -> Result<()> {
        let change = |it: &mut Value| match by {
            Some(request) => status::set(it, "Paused", true, Some("Paused"), &format!("Paused by {request}")),
            None => status::remove(it, "Paused"),
        };
        wait::until("the pause", async || status::update(&self.data.api, &self.path(), change).await).await
    }

    pub async fn enable_auth(&self, password: &str) -> Result<()> {
        let member = &self.cluster.members()[0];
        self.etcdctl(member, &["user", "add", &format!("root:{password}")]).await?;
        self.etcdctl(member, &["role", "add", "root"]).await?;
        self.etcdctl(member, &["user", "grant-role", "root", "root"]).await?;
        self.etcdctl(member, &["auth", "enable"]).await.map(drop)
    }

    /// The client certificate names `root`, which etcd takes in place of the password.
    pub async fn etcdctl(&self, member: &Member, words: &[&str]) -> Result<String> {
        let mut arguments = vec![format!("--endpoints={}", member.client_url())];
        if self.cluster.shape.tls {
            let [ca, cert, key] = self.cluster.tls_files(&self.data.dir, "client");
            arguments.extend([format!("--cacert={ca}"), format!("--cert={cert}"), format!("--key={key}")]);
        }
        arguments.extend(words.iter().map(|&word| word.to_owned()));
        subprocess::run(&self.etcdctl, &arguments).await
    }

    pub async fn leader(&self) -> Result<Rc<Member>> {
        let members = self.cluster.members();
        let answers = join_all(members.iter().map(|member| member.is_leader())).await;
        let leader = members.iter().zip(answers).find(|(_, leads)| *leads);
        Ok(leader.context("the cluster has no leader")?.0.clone())
    }

    /// Its ID in hexadecimal, if etcd lists it.
    pub async fn id_of(&self, member: &Member) -> Result<Option<String>> {
        let list = self.etcdctl(&*self.leader().await?, &["member", "list", "--write-out=json"]).await?;
        let list: Value = serde_json::from_str(&list)?;
        let entry = list["members"].as_array().into_iter().flatten().find(|it| it["peerURLs"][0] == member.peer_url());
        Ok(entry.and_then(|entry| entry["ID"].as_u64()).map(|id| format!("{id:x}")))
    }

    /// Returns its ID. etcd refuses until all members have been connected for five seconds.
    pub async fn add_learner(&self, member: &Member) -> Result<String> {
        if self.id_of(member).await?.is_none() {
            let urls = format!("--peer-urls={}", member.peer_url());
            self.etcdctl(&*self.leader().await?, &["member", "add", &member.name, "--learner", &urls]).await?;
        }
        self.id_of(member).await?.context("etcd does not list the learner")
    }

    /// The first Ready member other than this one.
    pub fn successor(&self, member: &Member) -> Result<Rc<Member>> {
        let mut others = self.cluster.members().iter().filter(|other| other.name != member.name);
        let ready = others.find(|other| other.runs() && self.data.pod_is_ready(&other.name));
        ready.cloned().context("no other member is ready to lead")
    }

    pub async fn make_leader(&self, member: &Member) -> Result<()> {
        let leader = self.leader().await?;
        if leader.name != member.name {
            let id = self.id_of(member).await?.with_context(|| format!("{} is not a member", member.name))?;
            self.etcdctl(&leader, &["move-leader", &id]).await?;
        }
        ensure!(member.is_leader().await, "{} does not lead", member.name);
        Ok(())
    }

    pub async fn take_leadership_from(&self, member: &Member) -> Result<()> {
        if member.is_leader().await { self.make_leader(&*self.successor(member)?).await } else { Ok(()) }
    }

    /// A quorum answers, and so does this member. Alarms do not count, or a full cluster could never be fixed.
    pub async fn check_health(&self, member: &Member) -> Result<()> {
        let healthy = member.health(ANSWER_TIMEOUT).await;
        if healthy.is_err() && member.is_alarmed().await { Ok(()) } else { healthy }
    }
}
