//! The wiring: owns the sources, the World and its analysis, and hands out Views.

mod actions;
mod balancer_source;
mod bird_sampler;
mod cluster_cache;
mod compare;
mod driver;
mod episode_tracker;
mod etcd_fallback;
mod etcd_source;
mod evidence_source;
mod export;
mod history;
mod inventory_source;
mod kind_watches;
mod kubedb_source;
mod lines_file;
mod log_source;
mod outage_start;
mod player;
mod polls;
mod publishing;
mod recorders;
pub mod recording;
mod session_chart;
pub mod silences;
mod view;
pub mod walkthrough;
mod walkthrough_runner;
mod watches;
mod world_store;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

pub use balancer_source::BalancerOptions;
pub use compare::Earlier;
pub use history::ChangesQuestion;
pub use inventory_source::SurveyOptions;
pub use player::{Playback, PlayerCommand};
pub use publishing::PublishOptions;
pub use quorate_backends::birdcl::CALICO_SOCKETS;
pub use quorate_backends::etcd::calico::CalicoEtcd;
pub use quorate_backends::etcd::{Address, CredentialFiles, Credentials, Seeds, kubeadm};
pub use quorate_backends::host::{Connections, Host, HostOptions, is_host_name};
pub use quorate_backends::kubedb::request_ref;
pub use quorate_backends::kubernetes::{Contexts, Target, fingerprint};
use quorate_backends::listing::{self, Listed, Listing};
pub use quorate_backends::logs::{Extent, line as log_line};
pub use quorate_backends::manifests::{FileOptions, Files};
pub use quorate_backends::objects::Catalogue;
pub use quorate_backends::snapshot::side::read_beside as side_file_beside;
pub use quorate_backends::snapshot::{open_in_background as open_snapshot, verify as verify_snapshot};
pub use quorate_backends::yandex::{Access, Identity, Profile};
pub use recorders::RecordOptions;
pub use view::{PlayState, Playhead, View};
pub use walkthrough_runner::{GuideHandle, GuideOptions, Opening};

use crate::recording::notes::NotesFile;
use quorate_actions::Env;
use quorate_actions::traffic::Routes;
use quorate_backends::gate::Gate;
use quorate_backends::inventory::Origin;
use quorate_backends::kubernetes::{self, Api};
use quorate_backends::registry::Store;
use quorate_backends::traffic::Edges;
use quorate_backends::webhook_certificates::{self, WebhookCertificates};
use quorate_backends::{Sink, logs, objects, yandex};
use quorate_core::model::{
    Acceptance, ClusterId, Failure, LogLine, LogOrigin, ObjectRef, Platform, Problem, Proposal, Time,
};
use recorders::Recorders;
use silences::SilencesFile;

/// What to read. A part that is `None` is left alone.
pub struct Options {
    pub cluster: Result<Target, Failure>,
    pub calico: bool,
    pub bird: Option<BirdOptions>,
    pub etcd: Option<EtcdOptions>,
    /// Where to read the objects if the API server is down. It is not dialled before, unless `etcd` is set too.
    pub fallback: Option<EtcdOptions>,
    pub hosts: Vec<Host>,
    pub kubedb: bool,
    pub balancers: Option<BalancerOptions>,
    /// It is dialled only for `balancers`, or by an action.
    pub cloud: Result<Access, Failure>,
    pub routes: Routes,
    pub logs: Option<LogOptions>,
    pub survey: SurveyOptions,
    pub proposal: Option<Proposal>,
    pub accepted: Vec<Acceptance>,
    /// The one that the settings name.
    pub platform: Option<&'static Platform>,
    pub state_folder: Option<PathBuf>,
    /// Why nothing may be written. Only `None` opens the gate and the transports.
    pub read_only: Option<String>,
    /// It is read instead of all the above.
    pub playback: Option<Playback>,
    pub record: RecordOptions,
    pub guide: GuideOptions,
}

impl Options {
    pub fn notes_file(&self) -> NotesFile {
        let id =
            |it: &Target| ClusterId { server: it.server(), ca_fingerprint: it.fingerprint(), ..ClusterId::default() };
        NotesFile::new(self.state_folder.as_deref(), self.cluster.as_ref().ok().map(id))
    }
}

#[derive(Clone)]
pub struct BirdOptions {
    pub exec: bool,
    pub sockets: Vec<PathBuf>,
    /// Take one sample of a few nodes and stop.
    pub once: bool,
    pub node: Option<String>,
}

#[derive(Clone)]
pub struct EtcdOptions {
    pub credentials: Result<Credentials, Failure>,
    /// A CA, a certificate or a user was given or found.
    pub has_credentials: bool,
    pub given: Option<Seeds>,
    /// What this node's manifests say, as a last resort.
    pub on_this_node: Vec<Address>,
}

#[derive(Clone)]
pub struct LogOptions {
    /// calico-node, the control plane and Events.
    pub built_in: bool,
    pub pods: Vec<LogSelector>,
    pub files: Vec<PathBuf>,
    pub max_streams: usize,
    pub extent: Extent,
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogSelector {
    pub selector: String,
    /// The context's namespace if left out.
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EngineCommand {
    /// Sample this node often, and its session with this peer.
    Sample(Option<String>, Option<std::net::IpAddr>),
    FollowPods(LogSelector),
    FollowFile(PathBuf),
    /// Stop following all chosen pods and files.
    Unfollow,
    /// Keep a forecast of this change, or stop.
    Propose(Option<Proposal>),
    /// Read the inventory again, the on-demand kinds too.
    Survey,
    /// Keep reading what the cluster remembers of its changes.
    ReadChanges,
    /// Watch KubeDB from now on.
    KubeDb,
    /// Make a new view now, because a silence or a recorder has changed.
    Wake,
    PlayerCommand(PlayerCommand),
}

/// Dropping it stops everything it started.
pub struct Engine {
    pub views: watch::Receiver<Arc<View>>,
    pub lines: mpsc::Receiver<LogLine>,
    pub remote: EngineHandle,
    driver: tokio::task::JoinHandle<()>,
}

/// For asking things of a running engine.
#[derive(Clone)]
pub struct EngineHandle {
    commands: mpsc::Sender<EngineCommand>,
    env: Env,
    catalogue: Arc<Catalogue>,
    store: watch::Receiver<Option<Store>>,
    sink: Sink,
    views: watch::Receiver<Arc<View>>,
    recorders: Arc<Recorders>,
    publish_options: Option<PublishOptions>,
    notes_file: NotesFile,
    silences_file: SilencesFile,
    guide_options: GuideOptions,
}

impl Engine {
    /// A credential plugin may use the terminal during this call. Nothing waits for the network.
    pub async fn start(mut options: Options) -> Self {
        let (events, event_queue) = mpsc::channel(1_024);
        let (commands, command_queue) = mpsc::channel(64);
        let (line_sender, lines) = mpsc::channel(1_024);
        let sink = Sink(events);
        let user = options.cluster.as_ref().ok().and_then(|target| target.user.as_deref());
        let gate = Gate::new(options.read_only.clone(), options.state_folder.clone(), user);
        let writable = gate.read_only.is_none();
        let unasked = || Err(Failure::new(Problem::NotConfigured, "etcd is not being read", "Pass --etcd-endpoints."));
        let mut etcd = options.etcd.as_ref().map_or_else(unasked, |etcd| etcd.credentials.clone());
        etcd.iter_mut().for_each(|credentials| credentials.writable = writable);
        let api = match options.cluster.clone() {
            Ok(mut target) => {
                target.writable = writable;
                Ok(Api::connect(target, sink.clone()).await)
            }
            Err(failure) => Err(failure),
        };
        let known = match &options.survey.snapshot {
            Some(opened) => watches::Kinds::of(&options).in_snapshot(opened).await,
            None => options.survey.files.as_mut().map(|files| std::mem::take(&mut files.events)).unwrap_or_default(),
        };
        let (hosts, catalogue) = (options.hosts.clone(), options.survey.catalogue.clone());
        let cloud = options.cloud.clone().map(|access| yandex::Client::new(Access { writable, ..access }));
        let edges = Edges { api: api.clone(), cloud: cloud.clone(), writable: false };
        let routes = Arc::new(options.routes.clone());
        let recorders = Arc::new(Recorders::new(std::mem::take(&mut options.record.recorders), options.record.logs));
        let (notes_file, guide_options) = (options.notes_file(), options.guide.clone());
        let (silences_file, publish_options) =
            (SilencesFile::new(options.state_folder.as_deref()), options.record.publish.take());
        let (views, store, driver) = match options.playback.take() {
            Some(playback) => {
                let mut player = player::Player::new(playback, options.proposal);
                let (publisher, views) = watch::channel(Arc::new(player.view(None)));
                (views, watch::channel(None).1, tokio::spawn(player.run(command_queue, publisher)))
            }
            None => {
                let driver =
                    driver::Driver::new(options, known, edges, &gate, sink.clone(), line_sender, recorders.clone());
                let (publisher, views) = watch::channel(Arc::new(View::of(driver.world.clone(), Time::now())));
                (views, driver.store.subscribe(), tokio::spawn(driver.run(event_queue, command_queue, publisher)))
            }
        };
        let latest = views.clone();
        let watched = Arc::new(move || {
            let view = latest.borrow();
            (view.world.clone(), view.analysis.network.clone())
        });
        let latest = views.clone();
        let findings = Arc::new(move || latest.borrow().analysis.findings.clone());
        let env = Env { api, etcd, hosts, cloud, routes, gate, watched, findings };
        let remote = EngineHandle {
            commands,
            env,
            catalogue,
            store,
            sink,
            views: views.clone(),
            recorders,
            publish_options,
            notes_file,
            silences_file,
            guide_options,
        };
        Self { views, lines, remote, driver }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.driver.abort();
        self.remote.recorders.close();
    }
}

impl EngineHandle {
    pub async fn send_command(&self, command: EngineCommand) {
        // The engine only stops listening at shutdown.
        let _ = self.commands.send(command).await;
    }

    fn origin(&self) -> Result<Origin, Failure> {
        let store = self.store.borrow().clone();
        store.map_or_else(|| self.env.api.clone().map(Origin::Api), |store| Ok(Origin::Store(store)))
    }

    pub async fn yaml(&self, object: &ObjectRef) -> Result<String, Failure> {
        let json = match self.origin()? {
            Origin::Api(api) => kubernetes::fetch(&api, object).await,
            Origin::Store(store) => store.object(object).await,
        };
        json.map(objects::shown_as_yaml)
    }

    pub async fn describe(&self, object: &ObjectRef) -> Result<String, Failure> {
        kubernetes::describe(&self.env.api.clone()?, object).await
    }

    pub async fn list(&self, what: Listed, namespace: Option<&str>) -> Result<Listing, Failure> {
        let world = self.views.borrow().world.clone();
        listing::read(&self.env.api.clone()?, &world, what, namespace).await
    }

    pub async fn pod_log(&self, pod: &ObjectRef) -> Result<Vec<LogLine>, Failure> {
        listing::pod_log(&self.env.api.clone()?, pod).await
    }

    pub async fn webhook_certificates(&self) -> Result<WebhookCertificates, Failure> {
        webhook_certificates::read(&self.env.api.clone()?).await
    }

    pub fn note(&self, text: &str) -> Result<(), Failure> {
        self.notes_file.add(&self.env.gate.who, text)
    }

    pub async fn previous_container(&self, origin: &Arc<LogOrigin>) -> Result<Vec<LogLine>, Failure> {
        let is_there = |host: &&Host| host.facts().is_some_and(|it| it.summary.has_logs_of(&origin.place));
        let container = origin.container.as_ref().filter(|it| logs::ON_HOSTS.contains(&it.name.as_str()));
        match self.env.hosts.iter().find(is_there).zip(container) {
            Some((host, container)) => logs::previous_on_host(host, container).await,
            None => logs::previous_container(&self.env.api.clone()?, origin).await,
        }
    }

    /// ssh and the kubeconfig's credential plugin may use the terminal meanwhile.
    pub async fn log_in_again(&self) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for host in &self.env.hosts {
            outcome = outcome.and(host.log_in().await);
        }
        match &self.env.api {
            Ok(api) => outcome.and(api.log_in_again().await),
            Err(failure) if self.env.hosts.is_empty() => Err(failure.clone()),
            _ => outcome,
        }
    }
}
