//! Stands in for the KubeDB operator: creates databases and runs their requests one at a time.

mod archiver;
mod database;
mod dispatch;
mod maintenance;
mod membership;
mod rebuild;
mod recover;
mod rejoin;
mod restore;
mod roll;
mod status;
mod task;

use std::cell::Cell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::api::{Mirror, creation_order, name_of, text, uid_of};
use crate::cli::{Kubedb, Mode};
use crate::data::cluster::{EtcdCluster, Shape};
use crate::data::provisioner::Provisioner;
use crate::journal::note;
use crate::objects::etcd_pods;
use crate::objects::kubedb::{self, DATABASES, DEFAULT_TYPES, REQUESTS};
use crate::{access, tools, wait};
use database::{Database, TICK};
use task::Task;

pub struct Operator {
    pub mode: Rc<Cell<Mode>>,
    provisioner: Rc<Provisioner>,
    etcdctl: PathBuf,
    databases: Rc<Mirror>,
    requests: Rc<Mirror>,
    installed: Cell<bool>,
}

impl Operator {
    pub fn new(provisioner: &Rc<Provisioner>) -> Result<Rc<Self>> {
        let (databases, requests, installed) = Default::default();
        let (mode, etcdctl) = (Rc::new(Cell::new(Mode::Correct)), tools::find("etcdctl")?);
        Ok(Rc::new(Self { mode, provisioner: provisioner.clone(), etcdctl, databases, requests, installed }))
    }

    pub async fn create(self: &Rc<Self>, options: &Kubedb) -> Result<()> {
        let data = &self.provisioner.data;
        self.install(&options.types).await?;
        let shape = Shape { tls: options.secure, kubedb: true, ..Shape::default() };
        let cluster = self.provisioner.register(&options.name, options.members, shape).await?;
        let database = Rc::new(Database {
            data: data.clone(),
            cluster: cluster.clone(),
            mode: self.mode.clone(),
            etcdctl: self.etcdctl.clone(),
            databases: self.databases.clone(),
            rejoin_progress: Cell::default(),
        });

        let password = access::token()?;
        data.api.apply(&kubedb::auth_secret(&cluster, &password)).await?;
        data.api.apply(&kubedb::database(&cluster, data.etcd_release)).await?;
        let mut stateful_set = etcd_pods::stateful_set(&cluster, data.etcd_release);
        stateful_set["metadata"]["ownerReferences"] = kubedb::owner_references(&data.api.get(&database.path()).await?);
        self.provisioner.launch(&cluster, stateful_set).await?;
        if options.secure {
            database.enable_auth(&password).await?;
        }
        if options.archiver {
            archiver::start(&database).await?;
        }
        spawn_local(database.clone().follow_phase());
        spawn_local(self.clone().serve(database));
        wait::until("the database", async || {
            ensure!(self.phase_of(&cluster) == "Ready", "its phase is not Ready");
            Ok(())
        })
        .await
    }

    async fn install(self: &Rc<Self>, types: &[String]) -> Result<()> {
        if self.installed.get() && types.is_empty() {
            return Ok(());
        }
        let api = &self.provisioner.data.api;
        let types = if types.is_empty() { &DEFAULT_TYPES.map(String::from)[..] } else { types };
        try_join_all(kubedb::definitions(types).iter().map(|definition| api.apply(definition))).await?;
        for path in [DATABASES, REQUESTS] {
            wait::until("KubeDB's CRDs", async || api.get(path).await).await?;
        }
        if !self.installed.replace(true) {
            spawn_local(self.databases.clone().follow(api.clone(), DATABASES.into(), Rc::default()));
            spawn_local(self.requests.clone().follow(api.clone(), REQUESTS.into(), Rc::default()));
            spawn_local(self.clone().mark_requests_pending());
        }
        Ok(())
    }

    fn phase_of(&self, cluster: &EtcdCluster) -> String {
        self.databases.get(&cluster.name).map(|it| text(&it, "/status/phase").to_owned()).unwrap_or_default()
    }

    /// A request is Pending at once, even while another one runs.
    async fn mark_requests_pending(self: Rc<Self>) {
        loop {
            sleep(TICK).await;
            for request in self.requests.matching(|request| request["status"]["phase"].is_null()) {
                let mark_pending = |status: &mut Value| {
                    if status["phase"].is_null() {
                        status["phase"] = "Pending".into();
                    }
                };
                let path = format!("{REQUESTS}/{}", name_of(&request));
                // A failure is retried at the next tick.
                let _ = status::update(&self.provisioner.data.api, &path, mark_pending).await;
            }
        }
    }

    async fn serve(self: Rc<Self>, database: Rc<Database>) {
        // The mirror may still call a finished request Pending.
        let mut taken = HashSet::new();
        loop {
            sleep(TICK).await;
            rejoin::run(&database).await.unwrap_or_else(|error| note(format!("operator: {error:#}")));
            let ready = self.phase_of(&database.cluster) == "Ready";
            let waiting = self.requests.matching(|request| {
                request["status"]["phase"] == "Pending"
                    && text(request, "/spec/databaseRef/name") == database.cluster.name
                    && (ready || request["spec"]["apply"] == "Always")
                    && !taken.contains(uid_of(request))
            });
            let Some(request) = waiting.into_iter().min_by_key(|request| creation_order(request)) else { continue };
            taken.insert(uid_of(&request).to_owned());
            let task = Task::new(&database, &self.requests, &request);
            tokio::select! {
                outcome = dispatch::run(&task) => outcome.unwrap_or_else(|error| note(format!("operator: {error:#}"))),
                // As with KubeDB, nothing resumes the database of a deleted request.
                () = self.deleted(&request) => {}
            }
        }
    }

    async fn deleted(&self, request: &Value) {
        while self.requests.get(name_of(request)).is_some_and(|current| uid_of(&current) == uid_of(request)) {
            sleep(TICK).await;
        }
    }
}
