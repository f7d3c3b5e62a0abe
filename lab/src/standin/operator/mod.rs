//! Stands in for the KubeDB operator: creates databases and takes their requests one at a time.

mod archiver;
mod database;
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
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::api::{Mirror, name_of, text};
use crate::cli::{Kubedb, Mode};
use crate::data::cluster::{Cluster, Shape};
use crate::data::{Data, uid_of};
use crate::journal::note;
use crate::objects::etcd_pods;
use crate::objects::kubedb::{self, DATABASES, DEFAULT_TYPES, REQUESTS};
use crate::{access, tools, wait};
use database::Database;
use task::Task;

const TICK: Duration = Duration::from_millis(100);

pub struct Operator {
    pub mode: Cell<Mode>,
    data: Rc<Data>,
    etcdctl: PathBuf,
    databases: Rc<Mirror>,
    requests: Rc<Mirror>,
    installed: Cell<bool>,
}

impl Operator {
    pub fn new(data: &Rc<Data>) -> Result<Rc<Self>> {
        let (databases, requests, installed) = Default::default();
        let (mode, etcdctl) = (Cell::new(Mode::Correct), tools::find("etcdctl")?);
        Ok(Rc::new(Self { mode, data: data.clone(), etcdctl, databases, requests, installed }))
    }

    pub async fn create(self: &Rc<Self>, options: &Kubedb) -> Result<()> {
        let Self { data, .. } = &**self;
        self.install(&options.types).await?;
        let shape = Shape { tls: options.secure, kubedb: true, ..Shape::default() };
        let cluster = data.admit(&options.name, options.members, shape).await?;
        let database =
            Rc::new(Database { operator: self.clone(), cluster: cluster.clone(), regrowth: Cell::default() });

        let password = access::token()?;
        data.api.apply(&kubedb::auth_secret(&cluster, &password)).await?;
        data.api.apply(&kubedb::database(&cluster, data.etcd_release)).await?;
        let mut stateful_set = etcd_pods::stateful_set(&cluster, data.etcd_release);
        stateful_set["metadata"]["ownerReferences"] = kubedb::owner_references(&data.api.get(&database.path()).await?);
        data.launch(&cluster, stateful_set).await?;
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
        let api = &self.data.api;
        let types = if types.is_empty() { &DEFAULT_TYPES.map(String::from)[..] } else { types };
        try_join_all(kubedb::definitions(types).iter().map(|definition| api.apply(definition))).await?;
        for path in [DATABASES, REQUESTS] {
            wait::until("KubeDB's CRDs", async || api.get(path).await).await?;
        }
        if !self.installed.replace(true) {
            spawn_local(self.databases.clone().follow(api.clone(), DATABASES.into(), Rc::default()));
            spawn_local(self.requests.clone().follow(api.clone(), REQUESTS.into(), Rc::default()));
            spawn_local(self.clone().greet_requests());
        }
        Ok(())
    }

    fn phase_of(&self, cluster: &Cluster) -> String {
        self.databases.get(&cluster.name).map(|it| text(&it, "/status/phase").to_owned()).unwrap_or_default()
    }

    /// A request is Pending at once, even while another one runs.
    async fn greet_requests(self: Rc<Self>) {
        loop {
            sleep(TICK).await;
            for request in self.requests.matching(|request| request["status"]["phase"].is_null()) {
                let greet = |status: &mut Value| {
                    if status["phase"].is_null() {
                        status["phase"] = "Pending".into();
                    }
                };
                // It comes up again at the next tick.
                let _ = status::update(&self.data.api, &format!("{REQUESTS}/{}", name_of(&request)), greet).await;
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
            let Some(request) = waiting.into_iter().min_by_key(|request| age(request)) else { continue };
            taken.insert(uid_of(&request).to_owned());
            let task = Task::new(&database, &request);
            tokio::select! {
                outcome = task.run() => outcome.unwrap_or_else(|error| note(format!("operator: {error:#}"))),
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

/// Timestamps have whole seconds, so the revision breaks ties.
fn age(request: &Value) -> (String, Option<u64>) {
    (text(request, "/metadata/creationTimestamp").to_owned(), text(request, "/metadata/resourceVersion").parse().ok())
}
