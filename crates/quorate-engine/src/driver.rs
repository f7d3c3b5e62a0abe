//! The engine's loop: apply what arrived, analyse, start what is now wanted, publish.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use quorate_backends::Sink;
use quorate_backends::gate::{Gate, Journal};
use quorate_backends::host::Host;
use quorate_backends::kubernetes::{self, Api};
use quorate_backends::polls::Access;
use quorate_backends::registry::Store;
use quorate_backends::traffic::Edges;
use quorate_core::analysis::quorum::MemberState;
use quorate_core::analysis::{Analysis, what_if};
use quorate_core::model::{
    Event, Failure, LogLine, PodQuery, PodRole, Problem, Proposal, Reading, Time, World, seconds_between,
};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::balancer_source::BalancerSource;
use super::bird_sampler::BirdSampler;
use super::cluster_cache::CacheFile;
use super::episode_tracker::EpisodeTracker;
use super::etcd_fallback::{EtcdFallback, api_is_down};
use super::etcd_source::EtcdSource;
use super::inventory_source::InventorySource;
use super::kind_watches::KindWatches;
use super::kubedb_source::KubeDbSource;
use super::log_source::LogSource;
use super::outage_start::OutageDater;
use super::polls::Polls;
use super::recorders::{LastKnown, Recorders, follow_notes};
use super::session_chart::SessionChart;
use super::silences::SilenceFollower;
use super::world_store::WorldStore;
use super::{EngineCommand, LogSelector, Options, View, actions, watches};

const TICK: Duration = Duration::from_millis(500);
/// While a command waits for answers that may change nothing, and so start no turn.
const POLLING_TICK: Duration = Duration::from_millis(150);
/// While nothing is awaited.
const IDLE_TICK: Duration = Duration::from_millis(1_500);
/// Without news, the findings on a calm cluster can change only by the time that passes.
const ANALYSIS_LASTS: Duration = Duration::from_secs(5);
/// A probe that is older is about to be missed.
const IDLE_WITHIN_SECONDS: f64 = 2.0;
/// Lets a burst of events, such as one label leaving three nodes, be judged as a whole.
const DEBOUNCE: Duration = Duration::from_millis(20);

pub struct Driver {
    pub world: WorldStore,
    api: Option<Api>,
    sink: Sink,
    hosts: Vec<Host>,
    sources: JoinSet<()>,
    /// The watches of the kinds that can also come from etcd.
    watches: JoinSet<()>,
    watched: watches::Kinds,
    kind_watches: KindWatches,
    polls: Option<Polls>,
    fallback: Option<EtcdFallback>,
    /// Where the objects come from, if not from the API server.
    pub store: watch::Sender<Option<Store>>,
    /// Starts etcd for a command that needs it only if the API server is down.
    spare_etcd: Option<StartEtcd>,
    /// The watches of pods that the user asked to follow.
    chosen: JoinSet<()>,
    sampler: Option<BirdSampler>,
    log_source: Option<LogSource>,
    etcd: Option<EtcdSource>,
    kubedb: Option<KubeDbSource>,
    balancers: Option<BalancerSource>,
    inventory_source: InventorySource,
    proposal: Option<Proposal>,
    dater: OutageDater,
    recorders: Arc<Recorders>,
    last_known: LastKnown,
    journal: Journal,
    /// For a command that waits for one answer.
    asks_once: bool,
    silences: SilenceFollower,
    episodes: EpisodeTracker,
    /// Their names, and the World's routing generation when they were gathered.
    reflectors: (Vec<String>, u64),
}

type StartEtcd = Box<dyn FnOnce(&mut WorldStore) -> EtcdSource + Send>;

impl Driver {
    /// `known` is what files or a snapshot hold.
    pub fn new(
        options: Options,
        known: Vec<Event>,
        edges: Edges,
        gate: &Gate,
        sink: Sink,
        lines: mpsc::Sender<LogLine>,
        recorders: Arc<Recorders>,
    ) -> Self {
        let (api, notes_file, lines) = (edges.api.clone(), options.notes_file(), recorders.tap(lines));
        let (watched, hosts) = (watches::Kinds::of(&options), options.hosts);
        let store = watch::Sender::new(options.survey.snapshot.as_ref().map(|opened| opened.store()));
        let credentials = options.fallback.as_ref().and_then(|etcd| etcd.credentials.clone().ok());
        let (client, once) = (api.as_ref().ok().cloned(), options.survey.once);
        let no_etcd = || Err(Failure::new(Problem::NotConfigured, "etcd is not being read", "Pass --etcd-endpoints."));
        let cache = options.state_folder.as_ref().zip(options.cluster.as_ref().ok());
        let access = Access {
            api: api.clone(),
            etcd: options.etcd.as_ref().map_or_else(no_etcd, |etcd| etcd.credentials.clone()),
            hosts: hosts.clone(),
            remembered_servers: cache
                .map(|(folder, it)| CacheFile::for_cluster(folder, it.authority(), it.server()).load().api_servers)
                .unwrap_or_default(),
        };
        let mut driver = Self {
            world: WorldStore::new(recorders.are_on()),
            api: client.clone(),
            sink: sink.clone(),
            hosts: hosts.clone(),
            sources: JoinSet::new(),
            watches: JoinSet::new(),
            fallback: credentials.map(|credentials| EtcdFallback::new(credentials, watched.feeds(), store.clone())),
            watched,
            kind_watches: KindWatches::default(),
            polls: None,
            store,
            spare_etcd: None,
            chosen: JoinSet::new(),
            sampler: None,
            log_source: None,
            etcd: None,
            kubedb: None,
            balancers: None,
            reflectors: Default::default(),
            inventory_source: InventorySource::new(options.survey, client.clone(), hosts.clone(), sink.clone()),
            proposal: options.proposal,
            dater: OutageDater::new(client, hosts.clone(), sink.clone()),
            recorders,
            journal: gate.journal.clone(),
            asks_once: once,
            silences: SilenceFollower::new(options.state_folder.as_deref()),
            episodes: EpisodeTracker::after(
                &options.record.earlier,
                options.cluster.as_ref().ok().map(|it| it.server()),
            ),
            last_known: LastKnown::among(options.record.earlier),
        };
        match api {
            Ok(api) => {
                let target = api.target();
                let (context, server, ca_fingerprint) = (target.context.clone(), target.server(), target.fingerprint());
                driver.world.note(Event::Pointed { context, server, ca_fingerprint });
                driver.sources.spawn(kubernetes::probe(api.clone(), sink.clone()));
                driver.watch();
            }
            Err(failure) if known.is_empty() => driver.world.note(Event::NoCluster(failure)),
            Err(_) => known.into_iter().for_each(|event| driver.world.note(event)),
        }
        driver.world.note(Event::Accepted(options.accepted));
        options.platform.into_iter().for_each(|it| driver.world.note(Event::PlatformChosen(&it.id)));
        driver.world.note(Event::ReadOnly(gate.read_only.clone()));
        if !driver.world.is_offline() {
            driver.polls = driver.watched.others.then(|| Polls::start(access, sink.clone(), once, &mut driver.world));
            driver.read_journal();
            driver.sources.spawn(actions::follow_journal(gate.journal.clone(), sink.clone()));
            driver.sources.spawn(follow_notes(notes_file, sink.clone(), &mut driver.world));
        }
        for host in &hosts {
            driver.world.note(Event::HostWanted(host.name().into()));
            driver.sources.spawn(host.clone().report(sink.clone()));
        }
        if let Some(bird) = options.bird {
            if !bird.exec {
                driver.world.note(Event::ExecDisabled);
            }
            driver.sampler = Some(BirdSampler::start(bird, driver.api.clone(), hosts.clone(), sink.clone()));
        }
        driver.balancers =
            options.balancers.map(|it| BalancerSource::start(it, edges, sink.clone(), &mut driver.world));
        let (target, folder, etcd_sink) = (options.cluster.ok(), options.state_folder, sink.clone());
        let start =
            move |etcd, world: &mut WorldStore| EtcdSource::start(etcd, target.as_ref(), folder, world, etcd_sink);
        match (options.etcd, options.fallback) {
            (Some(etcd), _) => driver.etcd = Some(start(etcd, &mut driver.world)),
            (None, Some(etcd)) => driver.spare_etcd = Some(Box::new(move |world| start(etcd, world))),
            (None, None) => {}
        }
        if let Some(logs) = options.logs {
            logs.pods.iter().for_each(|chosen| driver.follow_pods(chosen));
            driver.log_source = Some(LogSource::start(logs, driver.api.clone(), hosts, lines, sink, &mut driver.world));
        }
        driver
    }

    /// Begins with whole lists, since what these watches sent during the etcd fallback was dropped.
    fn watch(&mut self) {
        let Some(api) = self.api.clone() else { return };
        self.watches = self.watched.watch(&api, &self.sink, &mut self.world);
        self.kind_watches = KindWatches::default();
        self.watch_kinds();
        if self.kubedb.take().is_some() || self.watched.kubedb {
            self.handle_command(EngineCommand::KubeDb);
        }
    }

    fn watch_kinds(&mut self) {
        let Some(api) = &self.api else { return };
        if self.world.fallback.value.is_none() {
            self.watched.watch_platform(api, &self.sink, &mut self.world, &mut self.watches);
        }
        if self.watched.others {
            self.kind_watches.reconcile(api, &self.sink, &mut self.world);
        }
    }

    fn take(&mut self, event: Event, at: Time) {
        // New weights may be the work of a run that the journal has only just been told of.
        if let Event::Route { name, reading, .. } = &event
            && let Some((route, Reading { value: Some(known), .. })) = self.world.traffic.get(name)
        {
            let before = known.iter().flatten().map(|it| it.weights(route));
            if !before.eq(reading.iter().flatten().map(|it| it.weights(route))) {
                self.read_journal();
            }
        }
        if matches!(&event, Event::Run(run) if run.ending.is_some()) {
            self.balancers.iter().for_each(BalancerSource::refresh);
        }
        let comes_from_etcd = self.world.fallback.value.is_some()
            && match &event {
                Event::Kind(name, _) => watches::stored_kinds().any(|kind| kind.resource == name),
                other => other.can_come_from_etcd(),
            };
        if !comes_from_etcd && !self.world.knows_already(&event) {
            self.world.apply(event, at);
        }
    }

    fn read_journal(&mut self) {
        actions::read_journal(&self.journal).into_iter().for_each(|event| self.take(event, Time::now()));
    }

    fn reconcile_etcd(&mut self) {
        if let Some(start) = self.spare_etcd.take_if(|_| api_is_down(&self.world)) {
            self.etcd = Some(start(&mut self.world));
        }
        let Some(etcd) = &mut self.etcd else { return };
        etcd.reconcile(&mut self.world);
        if self.fallback.as_mut().is_some_and(|it| it.reconcile(&mut self.world)) {
            self.watch();
        }
    }

    fn follow_pods(&mut self, chosen: &LogSelector) {
        let Some(api) = self.api.clone() else { return };
        let namespace = chosen.namespace.clone().unwrap_or_else(|| api.target().namespace().to_owned());
        let query = PodQuery { role: PodRole::Chosen, namespace, selector: chosen.selector.clone() };
        if !self.world.pods.contains_key(&query) {
            self.world.note(Event::PodsWanted(query.clone()));
            self.chosen.spawn(kubernetes::watch_pods(api, query, self.sink.clone()));
        }
    }

    pub async fn run(
        mut self,
        mut events: mpsc::Receiver<(Event, Time)>,
        mut commands: mpsc::Receiver<EngineCommand>,
        views: watch::Sender<Arc<View>>,
    ) {
        let mut chart = SessionChart::default();
        let (mut tick, mut analysed) = (Instant::now() + TICK, Instant::now());
        loop {
            let mut has_command = false;
            tokio::select! {
                Some((event, at)) = events.recv() => {
                    let is_awaited = matches!(event, Event::Etcd(_)) && !views.borrow().is_calm();
                    let can_wait = self.world.knows_already(&event) || (self.world.is_routine(&event) && !is_awaited);
                    self.take(event, at);
                    if can_wait {
                        continue;
                    }
                    sleep(DEBOUNCE).await;
                }
                Some(news) = OptionFuture::from(self.fallback.as_mut().map(EtcdFallback::news)) => {
                    news.into_iter().for_each(|event| self.world.note(event));
                    sleep(DEBOUNCE).await;
                }
                Some(command) = commands.recv() => {
                    self.handle_command(command);
                    has_command = true;
                }
                () = sleep_until(tick) => {}
            }
            self.catch_up(&mut events);

            let (earlier, at) = (views.borrow().clone(), Time::now());
            let is_answering =
                self.world.api.probe.at.is_none_or(|last| seconds_between(last, at) < IDLE_WITHIN_SECONDS);
            let is_at_rest = !self.world.take_has_news()
                && !has_command
                && !self.asks_once
                && is_answering
                && earlier.is_calm()
                && analysed.elapsed() < ANALYSIS_LASTS;
            let (analysis, forecast) = if is_at_rest {
                (earlier.analysis.clone(), None)
            } else {
                self.watch_kinds();
                let (world, proposal) = (self.world.clone(), self.proposal.clone());
                let analysing =
                    tokio::task::spawn_blocking(move || analyse(&world, proposal.as_ref(), Some(&earlier), at));
                analysed = Instant::now();
                // Ending closes the views, which tells their readers. A frozen view would look like a healthy cluster.
                let Ok(result) = analysing.await else { return };
                result
            };

            // Only the hosts can say that a restore stopped them, and then they must not be started by hand.
            if members_down(&analysis) > members_down(&views.borrow().analysis) {
                self.hosts.iter().for_each(Host::refresh);
            }
            let mut view = View { forecast, ..self.reconcile(analysis, at, is_at_rest) };
            let chart_grows = chart.update(&view.analysis.sessions, view.busy);
            view.history.clone_from(&chart.points);
            if let Some(event) = self.episodes.news(&self.world, &view.analysis, at, view.is_settled()) {
                self.world.note(event);
                view.world = self.world.clone();
            }
            tick = Instant::now()
                + match (view.is_settled() || is_at_rest) && is_answering {
                    _ if view.polling => POLLING_TICK,
                    true => IDLE_TICK,
                    false => TICK,
                };
            self.recorders.record(self.world.take_unrecorded(self.recorders.are_on()), &view, chart_grows);
            views.send_replace(Arc::new(view));
        }
    }

    /// Applies all that has arrived.
    fn catch_up(&mut self, events: &mut mpsc::Receiver<(Event, Time)>) {
        // Finished work is counted first, so that what it sent is in this view.
        self.dater.reap();
        self.sampler.iter_mut().for_each(|sampler| sampler.reap(&self.world));
        self.inventory_source.reap();
        self.polls.iter_mut().for_each(Polls::reap);
        for _ in 0..events.len() {
            if let Ok((event, at)) = events.try_recv() {
                self.take(event, at);
            }
        }
        while let Some(news) = self.fallback.as_mut().and_then(|it| it.news().now_or_never()) {
            news.into_iter().for_each(|event| self.world.note(event));
        }
        self.reconcile_etcd();
        self.balancers.iter_mut().for_each(|balancers| balancers.reconcile(&mut self.world));
        self.silences.news(&self.world).into_iter().for_each(|event| self.world.note(event));
    }

    /// Starts and stops sources as the analysis calls for. The View says which of them are still awaited.
    fn reconcile(&mut self, analysis: Analysis, at: Time, is_at_rest: bool) -> View {
        self.dater.reconcile(&self.world, &analysis);
        let store = self.store.borrow().clone().filter(|_| self.world.source_label().is_some());
        let surveying = self.inventory_source.reconcile(&self.world, &analysis, self.proposal.as_ref(), store);
        if analysis.has_critical() {
            self.handle_command(EngineCommand::ReadChanges);
        }
        let polling =
            self.polls.as_mut().is_some_and(|polls| polls.reconcile(&analysis.facts(&self.world, at), is_at_rest));
        if self.reflectors.1 != self.world.routing_generation {
            let all = self.world.nodes.iter().filter(|node| node.cluster_id.is_some());
            self.reflectors = (all.map(|node| node.name.clone()).collect(), self.world.routing_generation);
        }
        let reflectors = &self.reflectors.0;
        self.sampler.iter_mut().for_each(|sampler| sampler.reconcile(&self.world, &analysis, reflectors));
        self.kubedb.iter_mut().for_each(|kubedb| kubedb.reconcile(&mut self.world));
        let selected = self.sampler.as_ref().and_then(BirdSampler::selected);
        let logs = self.log_source.as_mut();
        let streams_left_out = logs.map_or(0, |logs| logs.reconcile(&mut self.world, selected, reflectors));
        let sampling = self.sampler.as_ref().is_some_and(|sampler| sampler.is_busy(&self.world));
        View {
            streams_left_out,
            proposal: self.proposal.clone(),
            surveying,
            polling,
            is_falling_back: self.fallback.as_ref().is_some_and(|fallback| fallback.is_awaited(&self.world)),
            busy: sampling || self.dater.is_busy(),
            sampling,
            recorders: self.recorders.states(),
            last_known: self.last_known.reconcile(&self.world),
            ..View::with(self.world.clone(), analysis, at)
        }
    }

    fn handle_command(&mut self, command: EngineCommand) {
        match command {
            EngineCommand::Sample(node, peer) => {
                self.sampler.iter_mut().for_each(|sampler| sampler.select(node.clone(), peer))
            }
            EngineCommand::Unfollow => {
                self.chosen = JoinSet::new();
                self.world.note(Event::ChosenLogsDropped);
                self.log_source.iter_mut().for_each(LogSource::drop_files);
            }
            EngineCommand::KubeDb => {
                let start = |api| KubeDbSource::start(api, self.sink.clone(), &mut self.world);
                self.kubedb = self.kubedb.take().or_else(|| self.api.clone().map(start));
            }
            EngineCommand::ReadChanges => self.polls.iter_mut().for_each(|polls| polls.read_changes(&mut self.world)),
            EngineCommand::Survey => {
                self.inventory_source.refresh(Duration::from_secs(5));
                self.balancers.iter().for_each(BalancerSource::refresh);
            }
            EngineCommand::Propose(proposal) => {
                if proposal.is_some() {
                    // Trying one change after another must not list every pod each time.
                    self.inventory_source.refresh(Duration::from_secs(60));
                }
                self.proposal = proposal;
            }
            EngineCommand::Wake | EngineCommand::PlayerCommand(_) => {}
            EngineCommand::FollowPods(chosen) => self.follow_pods(&chosen),
            EngineCommand::FollowFile(path) => {
                self.log_source.iter_mut().for_each(|logs| logs.add_file(&path, &mut self.world))
            }
        }
    }
}

fn members_down(analysis: &Analysis) -> usize {
    analysis.etcd.iter().flat_map(|cluster| &cluster.members).filter(|it| it.state == MemberState::Down).count()
}

type SharedForecast = Option<Arc<Result<what_if::Forecast, Failure>>>;

/// `earlier` lends the work that nothing has outdated.
pub fn analyse(
    world: &World,
    proposal: Option<&Proposal>,
    earlier: Option<&View>,
    now: Time,
) -> (Analysis, SharedForecast) {
    let analysis = Analysis::of(world, now, earlier.map(|it| &it.analysis));
    let unchanged = earlier.filter(|earlier| {
        earlier.proposal.as_ref() == proposal
            && (earlier.world.routing_generation, &earlier.world.version) == (world.routing_generation, &world.version)
            && earlier.analysis.unsilenced().findings == analysis.unsilenced().findings
            && earlier.analysis.unchecked == analysis.unchecked
            && earlier.analysis.pending == analysis.pending
    });
    let forecast = match unchanged {
        Some(earlier) => earlier.forecast.clone(),
        None => proposal.map(|proposal| Arc::new(what_if::forecast(world, &analysis, proposal, now))),
    };
    (analysis, forecast)
}
