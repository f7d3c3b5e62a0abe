//! The engine's loop: apply what arrived, analyse, start what is now wanted, publish.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::etcd_source::EtcdSource;
use super::kubedb_source::KubeDbSource;
use super::sampling::Sampler;
use super::surveying::Surveyor;
use super::tailing::Tailer;
use super::{Demand, Options, View, acting};
use crate::analysis::Analysis;
use crate::analysis::cause::Cause;
use crate::analysis::what_if;
use crate::backend::kubernetes::{self, Api};
use crate::backend::{Sink, bird, logs};
use crate::config::LogSelector;
use crate::gate::Gate;
use crate::model::{ContainerRef, Event, Failure, LogLine, PodQuery, PodRole, Proposal, Time, World};

const TICK: Duration = Duration::from_millis(500);
/// Lets a burst of events, such as one label leaving three nodes, be judged as a whole.
const GATHER: Duration = Duration::from_millis(20);
const HISTORY_STEP: Duration = Duration::from_secs(2);
const HISTORY_POINTS: usize = 150;

pub struct Driver {
    pub world: World,
    api: Option<Api>,
    sink: Sink,
    sources: JoinSet<()>,
    /// The watches of pods that the user asked to follow.
    chosen: JoinSet<()>,
    sampler: Option<Sampler>,
    tailer: Option<Tailer>,
    etcd: Option<EtcdSource>,
    kubedb: Option<KubeDbSource>,
    surveyor: Surveyor,
    proposal: Option<Proposal>,
    searches: JoinSet<()>,
    searched: HashSet<String>,
}

impl Driver {
    pub fn new(
        mut options: Options,
        api: Result<Api, Failure>,
        gate: &Gate,
        sink: Sink,
        lines: mpsc::Sender<LogLine>,
    ) -> Self {
        let from_files = options.survey.files.as_mut().map(|files| std::mem::take(&mut files.events));
        let vitals = options.survey.vitals;
        let mut driver = Self {
            world: World::default(),
            api: api.as_ref().ok().cloned(),
            sink: sink.clone(),
            sources: JoinSet::new(),
            chosen: JoinSet::new(),
            sampler: None,
            tailer: None,
            etcd: None,
            kubedb: None,
            surveyor: Surveyor::new(options.survey, api.as_ref().ok().cloned(), sink.clone()),
            proposal: options.proposal,
            searches: JoinSet::new(),
            searched: HashSet::new(),
        };
        match api {
            Ok(api) => {
                let target = api.target();
                let (context, server, ca_fingerprint) = (target.context.clone(), target.server(), target.fingerprint());
                driver.note(Event::Pointed { context, server, ca_fingerprint });
                if options.kubedb {
                    driver.obey(Demand::KubeDb);
                }
                driver.sources.spawn(kubernetes::probe(api.clone(), sink.clone()));
                driver.sources.spawn(kubernetes::watch_nodes(api.clone(), sink.clone()));
                if options.calico {
                    driver.sources.spawn(kubernetes::watch_calico(api, sink.clone()));
                }
            }
            Err(failure) => from_files
                .unwrap_or_else(|| vec![Event::NoCluster(failure)])
                .into_iter()
                .for_each(|event| driver.note(event)),
        }
        driver.note(Event::Accepted(options.accepted));
        driver.note(Event::ReadOnly(gate.read_only.clone()));
        if !driver.world.is_from_files() {
            driver.note(acting::read_journal(&gate.journal));
            driver.sources.spawn(acting::follow_journal(gate.journal.clone(), sink.clone()));
        }
        let built_in_logs = options.logs.as_ref().is_some_and(|logs| logs.built_in);
        if options.bird.is_some() || built_in_logs {
            for namespace in ["kube-system", "calico-system"] {
                driver.watch_pods(PodRole::Calico, namespace, "k8s-app in (calico-node,canal)");
            }
        }
        if options.etcd.as_ref().is_some_and(|etcd| etcd.given.is_none()) || built_in_logs || vitals {
            driver.watch_pods(PodRole::ControlPlane, "kube-system", "tier=control-plane");
        }
        if let Some(bird) = options.bird {
            if !bird.exec {
                driver.note(Event::ExecDisabled);
            }
            driver.sampler = Some(Sampler::start(bird, driver.api.clone(), sink.clone()));
        }
        if let Some(etcd) = options.etcd {
            let target = options.cluster.as_ref().ok();
            driver.etcd = Some(EtcdSource::start(etcd, target, options.state_folder, &mut driver.world, sink.clone()));
        }
        if let Some(logs) = options.logs {
            logs.pods.iter().for_each(|chosen| driver.follow_pods(chosen));
            driver.tailer = Some(Tailer::start(logs, driver.api.clone(), lines, sink, &mut driver.world));
        }
        driver
    }

    fn note(&mut self, event: Event) {
        self.world.apply(event, Time::now());
    }

    fn watch_pods(&mut self, role: PodRole, namespace: &str, selector: &str) {
        let query = PodQuery { role, namespace: namespace.into(), selector: selector.into() };
        if let Some(api) = self.api.clone().filter(|_| !self.world.pods.contains_key(&query)) {
            self.note(Event::PodsWanted(query.clone()));
            let tasks = if role == PodRole::Chosen { &mut self.chosen } else { &mut self.sources };
            tasks.spawn(kubernetes::watch_pods(api, query, self.sink.clone()));
        }
    }

    fn follow_pods(&mut self, chosen: &LogSelector) {
        let namespace = chosen.namespace.clone().or_else(|| Some(self.api.as_ref()?.target().namespace().to_owned()));
        self.watch_pods(PodRole::Chosen, &namespace.unwrap_or_default(), &chosen.selector);
    }

    pub async fn run(
        mut self,
        mut events: mpsc::Receiver<(Event, Time)>,
        mut demands: mpsc::Receiver<Demand>,
        views: watch::Sender<Arc<View>>,
    ) {
        let mut history = VecDeque::new();
        let mut next_point = Instant::now();
        loop {
            tokio::select! {
                Some((event, at)) = events.recv() => self.world.apply(event, at),
                Some(demand) = demands.recv() => self.obey(demand),
                () = sleep(TICK) => {}
            }
            sleep(GATHER).await;
            // Finished work is counted first, so that what it sent is in this view.
            while self.searches.try_join_next().is_some() {}
            self.sampler.iter_mut().for_each(|sampler| sampler.reap(&self.world));
            self.surveyor.reap();
            for _ in 0..events.len() {
                if let Ok((event, at)) = events.try_recv() {
                    self.world.apply(event, at);
                }
            }

            let (world, proposal, earlier) = (self.world.clone(), self.proposal.clone(), views.borrow().clone());
            let analysing = tokio::task::spawn_blocking(move || analyse(&world, proposal.as_ref(), &earlier));
            // Ending closes the views, which tells their readers. A frozen picture would pass for a calm one.
            let Ok((analysis, forecast)) = analysing.await else { return };

            self.search_earlier_logs(&analysis);
            let surveying = self.surveyor.reconcile(&self.world, &analysis, self.proposal.as_ref());
            self.sampler.iter_mut().for_each(|sampler| sampler.reconcile(&self.world, &analysis));
            self.etcd.iter_mut().for_each(|etcd| etcd.reconcile(&mut self.world));
            self.kubedb.iter_mut().for_each(|kubedb| kubedb.reconcile(&mut self.world));
            let selected = self.sampler.as_ref().and_then(Sampler::selected);
            let streams_left_out = self.tailer.as_mut().map_or(0, |tailer| tailer.reconcile(&mut self.world, selected));

            let busy =
                !self.searches.is_empty() || self.sampler.as_ref().is_some_and(|sampler| sampler.is_busy(&self.world));
            // A first sweep that is half done would draw a dip that never was.
            if Instant::now() >= next_point && ((analysis.sessions.nodes_seen > 0 && !busy) || !history.is_empty()) {
                next_point = Instant::now() + HISTORY_STEP;
                history.push_back((analysis.sessions.nodes_seen > 0).then_some(analysis.sessions.established));
                history.drain(..history.len().saturating_sub(HISTORY_POINTS));
            }
            views.send_replace(Arc::new(View {
                world: self.world.clone(),
                analysis,
                history: history.clone(),
                streams_left_out,
                proposal: self.proposal.clone(),
                forecast,
                surveying,
                busy,
            }));
        }
    }

    fn obey(&mut self, demand: Demand) {
        match demand {
            Demand::Sample(node) => self.sampler.iter_mut().for_each(|sampler| sampler.select(node.clone())),
            Demand::Unfollow => {
                self.chosen = JoinSet::new();
                self.note(Event::ChosenLogsDropped);
                self.tailer.iter_mut().for_each(Tailer::drop_files);
            }
            Demand::KubeDb => {
                let start = |api| KubeDbSource::start(api, self.sink.clone(), &mut self.world);
                self.kubedb = self.kubedb.take().or_else(|| self.api.clone().map(start));
            }
            Demand::Survey => self.surveyor.refresh(),
            Demand::Propose(proposal) => {
                if proposal.is_some() {
                    self.surveyor.refresh();
                }
                self.proposal = proposal;
            }
            Demand::FollowPods(chosen) => self.follow_pods(&chosen),
            Demand::FollowFile(path) => {
                self.tailer.iter_mut().for_each(|tailer| tailer.add_file(&path, &mut self.world))
            }
        }
    }

    /// Dates an outage that began before we were watching, from the logs of the former reflectors.
    fn search_earlier_logs(&mut self, analysis: &Analysis) {
        let (Some(api), Some(Cause::Inferred { former, .. })) = (&self.api, &analysis.network.cause) else {
            return self.searched.clear();
        };
        for pod in self.world.pods_of(PodRole::Calico) {
            let Some(node) = pod.node.clone().filter(|node| former.iter().take(3).any(|name| name == node)) else {
                continue;
            };
            if !self.searched.insert(node.clone()) {
                continue;
            }
            let container =
                ContainerRef { namespace: pod.namespace.clone(), pod: pod.name.clone(), name: bird::CONTAINER.into() };
            let (api, sink, restarted) = (api.clone(), self.sink.clone(), pod.restarts > 0);
            self.searches.spawn(async move {
                let mut outcome = logs::sessions_removed_at(&api, &container, restarted).await;
                if outcome.as_ref().is_err_and(|failure| failure.problem.is_transient()) {
                    api.pause(Duration::from_secs(2)).await;
                    outcome = logs::sessions_removed_at(&api, &container, restarted).await;
                }
                let at =
                    outcome.inspect_err(|why| tracing::warn!("earlier logs of {node}: {}", why.detail)).ok().flatten();
                sink.send(Event::SessionsRemoved { node, at }).await;
            });
        }
    }
}

type SharedForecast = Option<Arc<Result<what_if::Forecast, Failure>>>;

fn analyse(world: &World, proposal: Option<&Proposal>, earlier: &View) -> (Analysis, SharedForecast) {
    let now = Time::now();
    let analysis = Analysis::of(world, now, Some(&earlier.analysis));
    let unchanged = earlier.proposal.as_ref() == proposal
        && (earlier.world.routing_generation, &earlier.world.version) == (world.routing_generation, &world.version)
        && (&earlier.analysis.findings, &earlier.analysis.unchecked) == (&analysis.findings, &analysis.unchecked)
        && earlier.analysis.pending == analysis.pending;
    let forecast = match proposal {
        Some(_) if unchanged => earlier.forecast.clone(),
        proposal => proposal.map(|proposal| Arc::new(what_if::forecast(world, &analysis, proposal, now))),
    };
    (analysis, forecast)
}
