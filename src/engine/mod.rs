//! The wiring: owns the sources, the World and its analysis, and hands out Views.

mod driver;
mod etcd_source;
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
use crate::model::{Acceptance, Failure, LogLine, LogOrigin, ObjectRef, Proposal, Time, World};

/// What to read. A part that is `None` is left alone.
pub struct Options {
    pub cluster: Result<Target, Failure>,
    pub calico: bool,
    pub bird: Option<BirdOptions>,
    pub etcd: Option<EtcdOptions>,
    pub logs: Option<LogOptions>,
    pub survey: SurveyOptions,
    pub proposal: Option<Proposal>,
    pub accepted: Vec<Acceptance>,
    pub state_folder: Option<PathBuf>,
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
    api: Result<Api, Failure>,
}

impl Engine {
    /// A credential plugin may use the terminal during this call. Nothing waits for the network.
    pub async fn start(options: Options) -> Self {
        let (events, event_queue) = mpsc::channel(1_024);
        let (demands, demand_queue) = mpsc::channel(64);
        let (line_sender, lines) = mpsc::channel(1_024);
        let sink = Sink(events);
        let api = match options.cluster.clone() {
            Ok(target) => Ok(Api::connect(target, sink.clone()).await),
            Err(failure) => Err(failure),
        };
        let driver = driver::Driver::new(options, api.clone(), sink, line_sender);
        let (publisher, views) = watch::channel(Arc::new(View::of(driver.world.clone(), Time::now())));
        let driver = tokio::spawn(driver.run(event_queue, demand_queue, publisher));
        Self { views, lines, remote: Remote { demands, api }, driver }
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
        kubernetes::fetch_yaml(&self.api.clone()?, object).await
    }

    pub async fn previous_container(&self, origin: &Arc<LogOrigin>) -> Result<Vec<LogLine>, Failure> {
        logs::previous_container(&self.api.clone()?, origin).await
    }

    pub async fn log_in_again(&self) -> Result<(), Failure> {
        self.api.clone()?.log_in_again().await
    }
}
