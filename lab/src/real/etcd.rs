//! Three etcd members with mutual TLS.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use hyper::Request;
use serde_json::{Value, json};

use crate::access::EtcdAccess;
use crate::daemon::{Daemon, Launch, Role};
use crate::dir::{self, LabDir};
use crate::journal::note;
use crate::network::{Network, Node, Ports};
use crate::{http, pki, subprocess, tools, wait};

/// A member that has only just started may block a health check for seconds; asking again is quicker.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const ELECTION_TIMEOUT: Duration = Duration::from_secs(10);
const ALARM: &str = "/v3/maintenance/alarm";

pub fn program(version: &str) -> Result<PathBuf> {
    tools::find(if version == "3.4" { "etcd-3.4" } else { "etcd" })
}

pub async fn health(member: &http::Client, time_limit: Duration) -> Result<()> {
    member.fetch(Request::get("/health").body(http::body(""))?, time_limit).await.map(drop)
}

/// Whether `health` failed for an alarm, which does not clear by itself.
pub fn is_alarm(error: &anyhow::Error) -> bool {
    error.to_string().contains("ALARM")
}

/// Without this, what follows a kill would depend on which member happened to be the leader.
pub async fn wait_for_election(member: &http::Client) {
    let has_leader =
        async || health(member, HEALTH_TIMEOUT).await.or_else(|error| is_alarm(&error).then_some(()).ok_or(error));
    // In the middle of a restore, members that run may have no cluster yet.
    wait::within(ELECTION_TIMEOUT, "a leader", has_leader).await.unwrap_or_else(|error| note(format!("{error:#}")));
}

pub struct Member {
    pub node: Node,
    pub daemon: Daemon,
    pub client: http::Client,
}

impl Member {
    pub fn client_url(&self) -> String {
        format!("https://{}", self.client.address)
    }

    /// Calls etcd's JSON gateway.
    async fn post(&self, path: &str, content: &Value) -> Result<Value> {
        self.client.post(path, content, CALL_TIMEOUT).await
    }

    async fn wait_until_listening(&self) -> Result<()> {
        self.daemon.wait_for(async || http::connect(self.client.address).await.map(drop)).await
    }

    async fn wait_until_healthy(&self) -> Result<()> {
        self.daemon.wait_for(async || health(&self.client, HEALTH_TIMEOUT).await).await
    }
}

pub struct Etcd {
    pub members: Vec<Member>,
    pub version: String,
    pub etcdctl: PathBuf,
    dir: LabDir,
    ports: Ports,
    quota: Option<i64>,
    split: Cell<bool>,
    /// A login has left a cluster of one member.
    alone: Cell<bool>,
    /// The alarms that the lab raised.
    alarms: RefCell<Vec<Value>>,
}

impl Etcd {
    pub fn new(dir: &LabDir, network: &Network, version: &str, quota: Option<i64>) -> Result<Self> {
        let program = program(version)?;
        let tls = pki::connector(dir, "etcd/ca", Some(pki::ETCD_CLIENT))?;
        let member = |node: &Node| {
            let launch = Launch::new(program.clone(), vec![]);
            let output = dir.on_node(&node.name, "etcd.log");
            Member {
                node: node.clone(),
                daemon: Daemon::new(format!("etcd/{}", node.name), launch, Role::Main, output),
                client: http::Client { address: node.at(network.ports.etcd_client), tls: Some(tls.clone()) },
            }
        };
        let members = network.control_planes().iter().map(member).collect();
        let etcd = Self {
            members,
            version: version.to_owned(),
            etcdctl: tools::find("etcdctl")?,
            dir: dir.clone(),
            ports: network.ports,
            quota,
            split: Cell::new(false),
            alone: Cell::new(false),
            alarms: RefCell::default(),
        };
        for member in &etcd.members {
            etcd.configure(member, &etcd.members, etcd.ports.etcd_peer);
        }
        Ok(etcd)
    }

    pub fn access(&self) -> EtcdAccess {
        EtcdAccess {
            endpoints: self.members.iter().map(Member::client_url).collect(),
            cacert: self.dir.pki("etcd/ca.crt"),
            cert: self.dir.pki(&format!("{}.crt", pki::ETCD_CLIENT)),
            key: self.dir.pki(&format!("{}.key", pki::ETCD_CLIENT)),
        }
    }

    fn data_folder(&self, member: &Member) -> String {
        self.dir.on_node(&member.node.name, "etcd")
    }

    /// The flags that a start and a restore share. They determine the member and cluster IDs.
    fn identity(&self, member: &Member, cluster: &[Member], peer_port: u16) -> Vec<String> {
        let peer = |member: &Member| format!("{}=https://{}", member.node.name, member.node.at(peer_port));
        vec![
            format!("--name={}", member.node.name),
            format!("--data-dir={}", self.data_folder(member)),
            format!("--initial-advertise-peer-urls=https://{}", member.node.at(peer_port)),
            format!("--initial-cluster={}", cluster.iter().map(peer).collect::<Vec<_>>().join(",")),
            "--initial-cluster-token=etcd-cluster".to_owned(),
        ]
    }

    fn configure(&self, member: &Member, cluster: &[Member], peer_port: u16) {
        let own = |file: &str| self.dir.pki(&format!("etcd/{}/{file}", member.node.name));
        let ca = self.dir.pki("etcd/ca.crt");
        let mut arguments = self.identity(member, cluster, peer_port);
        arguments.extend([
            format!("--advertise-client-urls={}", member.client_url()),
            format!("--listen-client-urls={}", member.client_url()),
            format!("--listen-peer-urls=https://{}", member.node.at(peer_port)),
            format!("--cert-file={}", own("server.crt")),
            format!("--key-file={}", own("server.key")),
            format!("--trusted-ca-file={ca}"),
            "--client-cert-auth=true".to_owned(),
            format!("--peer-cert-file={}", own("peer.crt")),
            format!("--peer-key-file={}", own("peer.key")),
            format!("--peer-trusted-ca-file={ca}"),
            "--peer-client-cert-auth=true".to_owned(),
            "--logger=zap".to_owned(),
            "--snapshot-count=10000".to_owned(),
            "--unsafe-no-fsync=true".to_owned(),
        ]);
        arguments.extend(self.quota.map(|bytes| format!("--quota-backend-bytes={bytes}")));
        arguments.sort();
        member.daemon.launch.replace_with(|old| Launch::new(old.program.clone(), arguments));
    }

    /// The running members of the original cluster.
    fn running(&self) -> impl Iterator<Item = &Member> {
        let together = &self.members[..self.members.len() - usize::from(self.is_split())];
        together.iter().filter(|member| member.daemon.is_up())
    }

    pub fn majority_runs(&self) -> bool {
        self.running().count() > if self.alone.get() { 0 } else { self.members.len() / 2 }
    }

    /// The members that can elect a leader, if one of the killed was a member.
    pub fn survivors_of(&self, killed: &[&Daemon]) -> Vec<&http::Client> {
        let is_hit = self.members.iter().any(|member| killed.iter().any(|it| it.name == member.daemon.name));
        self.running().filter(|_| is_hit && self.majority_runs()).map(|member| &member.client).collect()
    }

    /// Two running members are a majority of any cluster here. Whether one is, only that member can tell.
    pub async fn detect_single_member(&self) {
        match self.running().collect::<Vec<_>>()[..] {
            [] => {}
            [member] => {
                if let Ok(list) = member.client.post("/v3/cluster/member/list", &json!({}), HEALTH_TIMEOUT).await {
                    self.alone.set(list["members"].as_array().is_some_and(|members| members.len() == 1));
                }
            }
            _ => self.alone.set(false),
        }
    }

    pub fn start(&self) -> Result<()> {
        let daemons = self.members.iter().map(|member| &member.daemon);
        daemons.filter(|daemon| daemon.should_run.get()).try_for_each(Daemon::ensure_running)
    }

    /// An API server that starts afterwards treats revision 1 as expired, which `expire-watches` needs.
    pub async fn leave_the_first_revision(&self) -> Result<()> {
        for path in ["/v3/kv/put", "/v3/kv/deleterange"] {
            let write = async || self.members[0].post(path, &json!({"key": "bGFi"})).await.map(drop);
            self.members[0].daemon.wait_for(write).await?;
        }
        Ok(())
    }

    pub fn is_split(&self) -> bool {
        self.split.get()
    }

    pub async fn wait_until_listening(&self) -> Result<()> {
        try_join_all(self.members.iter().map(Member::wait_until_listening)).await.map(drop)
    }

    pub async fn wait_until_healthy(&self) -> Result<()> {
        try_join_all(self.members.iter().map(Member::wait_until_healthy)).await.map(drop)
    }

    /// Waits for these members to be healthy; in a minority, where they cannot be, just to listen.
    pub async fn wait_until_serving(&self, members: Vec<&Member>) -> Result<()> {
        if self.majority_runs() {
            try_join_all(members.into_iter().map(Member::wait_until_healthy)).await.map(drop)
        } else {
            try_join_all(members.into_iter().map(Member::wait_until_listening)).await.map(drop)
        }
    }

    /// Raises it on behalf of the first running member.
    pub async fn raise_alarm(&self, alarm: &str) -> Result<()> {
        let member = self.running().next().filter(|_| self.majority_runs());
        let member = member.context("etcd has no quorum; revive its members first")?;
        let status = member.post("/v3/maintenance/status", &json!({})).await?;
        let request = json!({"action": "ACTIVATE", "alarm": alarm, "memberID": status["header"]["member_id"]});
        member.post(ALARM, &request).await?;
        self.alarms.borrow_mut().push(request);
        Ok(())
    }

    /// Clears the alarms that the lab raised, since no member is healthy under one.
    pub async fn disarm(&self) -> Result<()> {
        if self.alarms.borrow().is_empty() {
            return Ok(());
        }
        self.start()?;
        let Some(member) = self.running().next().filter(|_| self.majority_runs()) else { return Ok(()) };
        for mut request in self.alarms.take() {
            request["action"] = "DEACTIVATE".into();
            wait::until("the alarm to clear", async || member.post(ALARM, &request).await).await?;
        }
        Ok(())
    }

    pub async fn snapshot(&self) -> Result<String> {
        let member = self.running().next().context("no etcd member is running; revive one first")?;
        let path = self.dir.path(dir::SNAPSHOT);
        self.etcdctl(&member.client_url(), ["snapshot", "save", &path]).await?;
        Ok(path)
    }

    /// Runs etcdctl on all members. The words are split at spaces.
    pub async fn control(&self, words: &str) -> Result<String> {
        self.etcdctl(&self.access().endpoints.join(","), words.split(' ')).await
    }

    async fn etcdctl(&self, endpoints: &str, words: impl IntoIterator<Item = &str>) -> Result<String> {
        let access = self.access();
        let mut arguments = vec![
            format!("--endpoints={endpoints}"),
            format!("--cacert={}", access.cacert),
            format!("--cert={}", access.cert),
            format!("--key={}", access.key),
            "--command-timeout=30s".to_owned(),
        ];
        arguments.extend(words.into_iter().map(Into::into));
        subprocess::run(&self.etcdctl, &arguments).await
    }

    pub async fn rewind(&self) -> Result<()> {
        let snapshot = self.dir.path(dir::SNAPSHOT);
        ensure!(fs::exists(&snapshot)?, "there is no snapshot; take one with `quorate-lab etcd-snapshot`");
        let etcdutl = tools::find("etcdutl")?;
        try_join_all(self.members.iter().map(|member| member.daemon.kill())).await?;
        for member in &self.members {
            dir::remove(&self.data_folder(member))?;
            let mut arguments = vec!["snapshot".to_owned(), "restore".to_owned(), snapshot.clone()];
            arguments.extend(self.identity(member, &self.members, self.ports.etcd_peer));
            subprocess::run(&etcdutl, &arguments).await?;
            self.configure(member, &self.members, self.ports.etcd_peer);
        }
        self.split.set(false);
        self.start()?;
        self.wait_until_healthy().await
    }

    pub async fn split(&self) -> Result<()> {
        let member = self.members.last().context("etcd has no members")?;
        member.daemon.kill().await?;
        dir::remove(&self.data_folder(member))?;
        // On another peer port, it gets other IDs and its former peers cannot reach it.
        self.configure(member, std::slice::from_ref(member), self.ports.etcd_split_peer);
        self.split.set(true);
        member.daemon.ensure_running()?;
        member.wait_until_healthy().await?;
        // The other two may have lost their leader.
        self.wait_until_serving(self.running().collect()).await
    }
}
