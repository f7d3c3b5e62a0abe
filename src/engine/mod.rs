//! The wiring: owns the sources, the World and its analysis, and hands out Views.

mod acting;
mod driver;
mod etcd_source;
mod kubedb_source;
mod memory;
mod sampling;
mod surveying;
mod tailing;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

pub use crate::backend::bird::CALICO_SOCKETS;
pub use crate::backend::etcd::calico::CalicoEtcd;
pub use crate::backend::etcd::{Address, CredentialFiles, Credentials, Seeds, kubeadm};
#[cfg(feature = "tui")]
pub use crate::backend::kubedb::request_ref;
pub use crate::backend::kubernetes::Target;
pub use crate::backend::logs::{Extent, line as log_line};
pub use crate::backend::manifests::Files;
pub use crate::backend::objects::Catalogue;
pub use surveying::SurveyOptions;

use crate::analysis::Analysis;
use crate::analysis::what_if::Forecast;
use crate::backend::kubernetes::{self, Api};
use crate::backend::{Sink, logs};
use crate::config::LogSelector;
use crate::gate::Gate;
use crate::model::{Acceptance, Failure, LogLine, LogOrigin, ObjectRef, Problem, Proposal, Time, World};
use crate::ops::Site;

/// What to read. A part that is `None` is left alone.
pub struct Options {
    pub cluster: Result<Target, Failure>,
    pub calico: bool,
    pub bird: Option<BirdOptions>,
    pub etcd: Option<EtcdOptions>,
    pub kubedb: bool,
    pub logs: Option<LogOptions>,
    pub survey: SurveyOptions,
    pub proposal: Option<Proposal>,
    pub accepted: Vec<Acceptance>,
    pub state_folder: Option<PathBuf>,
    /// Why nothing may be written. Only `None` opens the gate and the transports.
    pub read_only: Option<String>,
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

#[derive(Clone, Debug, PartialEq)]
pub enum Demand {
    /// Keep a close eye on this node.
    Sample(Option<String>),
    FollowPods(LogSelector),
    FollowFile(PathBuf),
    /// Stop following all chosen pods and files.
    Unfollow,
    /// Keep a forecast of this change, or stop.
    Propose(Option<Proposal>),
    /// Read the inventory again, the on-demand kinds too.
    Survey,
    /// Watch KubeDB from now on.
    KubeDb,
}

/// One consistent picture.
#[derive(Clone, Debug)]
pub struct View {
    pub world: World,
    pub analysis: Analysis,
    /// Established sessions over the last minutes, oldest first; `None` where nothing was seen.
    pub history: VecDeque<Option<usize>>,
    pub streams_left_out: usize,
    pub proposal: Option<Proposal>,
    pub forecast: Option<Arc<Result<Forecast, Failure>>>,
    /// The inventory that the forecast needs is still being read.
    pub surveying: bool,
    /// First samples, or a search of earlier logs, are still under way.
    pub busy: bool,
}

impl View {
    pub fn of(world: World, now: Time) -> Self {
        let analysis = Analysis::of(&world, now, None);
        Self {
            world,
            analysis,
            history: VecDeque::new(),
            streams_left_out: 0,
            proposal: None,
            forecast: None,
            surveying: false,
            busy: true,
        }
    }
}

/// The objects that configure the network, each with whether something owns it.
pub async fn network_objects(target: Target, catalogue: &Catalogue) -> Result<Vec<(serde_json::Value, bool)>, Failure> {
    let (events, _) = mpsc::channel(1);
    kubernetes::inventory::network_objects(&Api::connect(target, Sink(events)).await, catalogue).await
}

/// Dropping it stops everything it started.
pub struct Engine {
    pub views: watch::Receiver<Arc<View>>,
    pub lines: mpsc::Receiver<LogLine>,
    pub remote: Remote,
    driver: tokio::task::JoinHandle<()>,
}

/// For asking things of a running engine.
#[derive(Clone)]
pub struct Remote {
    demands: mpsc::Sender<Demand>,
    site: Site,
    sink: Sink,
}

impl Engine {
    /// A credential plugin may use the terminal during this call. Nothing waits for the network.
    pub async fn start(options: Options) -> Self {
        let (events, event_queue) = mpsc::channel(1_024);
        let (demands, demand_queue) = mpsc::channel(64);
        let (line_sender, lines) = mpsc::channel(1_024);
        let sink = Sink(events);
        let user = options.cluster.as_ref().ok().and_then(|target| target.user.as_deref());
        let gate = Gate::new(options.read_only.clone(), options.state_folder.clone(), user);
        let unasked = || Err(Failure::new(Problem::NotConfigured, "etcd is not being read", "Pass --etcd-endpoints."));
        let mut etcd = options.etcd.as_ref().map_or_else(unasked, |etcd| etcd.credentials.clone());
        etcd.iter_mut().for_each(|credentials| credentials.writable = gate.read_only.is_none());
        let api = match options.cluster.clone() {
            Ok(mut target) => {
                target.writable = gate.read_only.is_none();
                Ok(Api::connect(target, sink.clone()).await)
            }
            Err(failure) => Err(failure),
        };
        let driver = driver::Driver::new(options, api.clone(), &gate, sink.clone(), line_sender);
        let (publisher, views) = watch::channel(Arc::new(View::of(driver.world.clone(), Time::now())));
        let driver = tokio::spawn(driver.run(event_queue, demand_queue, publisher));
        let latest = views.clone();
        let watched = Arc::new(move || {
            let view = latest.borrow();
            (view.world.clone(), view.analysis.network.clone())
        });
        Self { views, lines, remote: Remote { demands, site: Site { api, etcd, gate, watched }, sink }, driver }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Remote {
    pub async fn demand(&self, demand: Demand) {
        // The engine only stops listening at shutdown.
        let _ = self.demands.send(demand).await;
    }

    pub async fn yaml(&self, object: &ObjectRef) -> Result<String, Failure> {
        kubernetes::fetch_yaml(&self.site.api.clone()?, object).await
    }

    pub async fn previous_container(&self, origin: &Arc<LogOrigin>) -> Result<Vec<LogLine>, Failure> {
        logs::previous_container(&self.site.api.clone()?, origin).await
    }

    pub async fn log_in_again(&self) -> Result<(), Failure> {
        self.site.api.clone()?.log_in_again().await
    }
}
