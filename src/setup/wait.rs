//! Runs the engine until it has an answer, or until waiting is pointless.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use quorate_core::analysis::{Analysis, what_if};
use quorate_core::model::{
    Failure, LogLine, LogSourceState, Problem, Severity, Time, Unchecked, World, invalid, seconds_between,
};
use quorate_core::rules::api_server::{api_balancer_down, api_list_storm, api_server_unready};
use quorate_core::sources::{self, BGP_SESSIONS, SERVICES, TRAFFIC, YANDEX_CLOUD};
use quorate_engine::{Engine, Host, Options, View};
use tokio::time::{Instant, sleep_until, timeout};

use super::Sources;

const WAIT: Duration = Duration::from_secs(60);
/// Longer than a struggling server takes to say anything at all.
const FIRST_REPLY_TIMEOUT: Duration = Duration::from_secs(15);
/// The cause is known, and requests may hang because of it.
const WAIT_ONCE_EXPLAINED: Duration = Duration::from_secs(8);
const EXPLAIN_WAITING_AFTER: Duration = Duration::from_secs(3);

const IDENTITY_WITHIN_SECONDS: f64 = 4.0;

/// Which answers a command needs.
#[derive(Clone, Copy)]
struct Needs {
    nodes: bool,
    calico: bool,
    pods: bool,
    etcd: bool,
    vitals: bool,
    calico_etcd: bool,
    balancers: bool,
    /// Which cluster it is, or that the API server will not say.
    identity: bool,
}

pub enum WaitEvent {
    Line(LogLine),
    /// Said once, when the API server first answers.
    Answered,
    /// Said once, when this source is slow.
    Waiting(&'static str),
}

impl Sources {
    /// The longest that a command waits for its sources.
    pub fn time_limit(&self) -> Duration {
        self.global.timeout.map_or(WAIT, Duration::from_secs)
    }

    /// Unattended, a plugin is stopped before the command gives up, so that the answer can name it.
    pub(super) fn plugin_timeout(&self) -> Option<Duration> {
        let given = self.global.timeout.map(Duration::from_secs);
        let left = self.deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
        let second = Duration::from_secs(1);
        let shortened = given.unwrap_or(FIRST_REPLY_TIMEOUT).min(left).saturating_sub(second).max(second);
        if self.is_unattended { Some(shortened) } else { given }
    }

    /// For a command that asks the cluster itself.
    pub async fn in_time<T>(&self, answer: impl Future<Output = T>) -> Result<T, Failure> {
        let limit = self.time_limit();
        timeout(limit, answer).await.map_err(|_| no_answer(limit))
    }

    /// Also returns the engine, which keeps running.
    pub async fn settle(
        &self,
        options: Options,
        mut tell: impl FnMut(WaitEvent),
    ) -> Result<(Engine, Arc<View>), Failure> {
        if options.playback.is_some() {
            let engine = Engine::start(options).await;
            let view = engine.views.borrow().clone();
            return Ok((engine, view));
        }
        let cluster = options.cluster.is_ok();
        let built_in_logs = options.logs.as_ref().is_some_and(|logs| logs.built_in);
        let needs = Needs {
            nodes: cluster && (options.calico || built_in_logs || (options.etcd.is_none() && options.logs.is_none())),
            calico: cluster && options.calico,
            pods: options.bird.is_some() || options.logs.is_some(),
            etcd: options.etcd.is_some(),
            vitals: options.survey.vitals,
            calico_etcd: options.survey.calico_etcd.is_some(),
            balancers: options.balancers.as_ref().is_some_and(|it| it.insist),
            identity: cluster && options.etcd.is_some(),
        };
        let (began, limit) = (Instant::now(), self.global.timeout.map(Duration::from_secs));
        // An answer that is given once must rest on every host that there is.
        let _ = timeout(limit.unwrap_or(WAIT) / 2, join_all(options.hosts.iter().map(Host::verdict))).await;
        let mut engine = Engine::start(options).await;
        let (mut explained, mut has_answered) = (false, false);
        let deadline = self.deadline.or_else(|| began.checked_add(limit?));
        // If logging in has used up the time, the engine still gets one turn.
        let alarm = deadline.filter(|at| *at > Instant::now());
        loop {
            tokio::select! {
                Some(line) = engine.lines.recv() => {
                    tell(WaitEvent::Line(line));
                    continue;
                }
                changed = engine.views.changed() => changed.map_err(|_| engine_stopped())?,
                Some(()) = OptionFuture::from(alarm.map(sleep_until)) => {}
            }
            let view = engine.views.borrow_and_update().clone();
            let (awaited, api) = (needs.awaited(&view), &view.world.api);
            let silent = needs.awaits_api(&view.world) && api.probe.value.is_none() && api.throttled_at.is_none();
            let patience = match () {
                () if explains_the_wait(&view.analysis) => WAIT_ONCE_EXPLAINED,
                () if silent => FIRST_REPLY_TIMEOUT,
                () => WAIT,
            };
            if api.probe.value.is_some() && !std::mem::replace(&mut has_answered, true) {
                tell(WaitEvent::Answered);
            }
            let is_late =
                deadline.is_some_and(|at| at <= Instant::now()) || began.elapsed() > limit.unwrap_or(patience);
            if awaited.is_none() || is_late {
                while let Ok(line) = engine.lines.try_recv() {
                    tell(WaitEvent::Line(line));
                }
                let view = if awaited.is_none() { view } else { Arc::new(needs.give_up(&view, began.elapsed())) };
                return Ok((engine, view));
            }
            if began.elapsed() > EXPLAIN_WAITING_AFTER && !std::mem::replace(&mut explained, true) {
                tell(WaitEvent::Waiting(awaited.unwrap_or_default()));
            }
        }
    }
}

pub(super) fn no_answer(waited: Duration) -> Failure {
    Failure::new(
        Problem::TimedOut,
        format!("no answer came in {} s", waited.as_secs()),
        "Try again with a longer --timeout.",
    )
}

fn explains_the_wait(analysis: &Analysis) -> bool {
    let codes = [api_server_unready::CODE, api_balancer_down::CODE, api_list_storm::CODE];
    analysis
        .findings
        .iter()
        .any(|it| it.severity < Severity::Info && it.caused_by.is_none() && codes.contains(&it.code))
}

pub fn engine_stopped() -> Failure {
    invalid("the analysis stopped unexpectedly", "Report this as a bug.")
}

impl Needs {
    fn awaits_api(self, world: &World) -> bool {
        let calico = [world.bgp_peers.is_loading(), world.bgp_configs.is_loading(), world.ip_pools.is_loading()];
        let extras = [world.node_statuses.is_loading(), world.calico_settings.is_loading()];
        // Without endpoints, etcd waits on the pods that name them.
        let pods_needed = self.pods
            || (self.etcd && world.etcd.value.is_none() && world.etcd.problem() != Some(Problem::NotConfigured));
        let has_failed = world.api.probe.problem().is_some_and(|problem| problem != Problem::Throttled);
        let just_asked =
            world.api.first_asked.is_some_and(|at| seconds_between(at, Time::now()) < IDENTITY_WITHIN_SECONDS);
        // Some platforms leave their mark only on the Nodes, and an action on the hosts depends on the platform.
        let awaits_platform = !world.hosts.is_empty() && world.nodes.is_loading() && !has_failed;
        (self.nodes && (world.nodes.is_loading() || world.api.probe.is_loading()))
            || (self.identity && (world.api.probe.is_loading() || awaits_platform) && just_asked)
            || (self.calico && (calico.contains(&true) || extras.contains(&true)))
            || (world.kinds.values().any(|objects| objects.is_loading()) && !has_failed)
            || (pods_needed && world.pods.values().any(|pods| pods.is_loading()))
    }

    fn awaited(self, view: &View) -> Option<&'static str> {
        let world = &view.world;
        let is_loading = |source| view.analysis.sources.get(source).is_some_and(|status| status.loading.is_some());
        let edges_loading = [&SERVICES, &YANDEX_CLOUD, &TRAFFIC].into_iter().any(is_loading);
        [
            ("the API server", self.awaits_api(world)),
            ("ssh", world.hosts_loading()),
            ("etcd", (self.etcd && world.etcd.is_loading()) || view.is_falling_back),
            ("KubeDB", world.kubedb.is_loading() && world.api.freshness(Time::now()).is_current()),
            ("the load balancers", edges_loading || (self.balancers && !world.wants_balancers)),
            ("BIRD", view.busy),
            ("the other objects", view.surveying),
            ("the control plane", view.polling),
            ("logs", world.log_sources.values().any(LogSourceState::is_unfinished)),
        ]
        .into_iter()
        .find_map(|(source, waiting)| waiting.then_some(source))
    }

    /// Whatever has not answered is marked as such, so that it cannot pass for empty.
    fn give_up(self, view: &View, waited: Duration) -> View {
        let late = no_answer(waited);
        let is_asked = [
            (&sources::ETCD, self.etcd),
            (&sources::ETCD_OBJECTS, view.is_falling_back),
            (&sources::WORKLOADS, view.surveying),
            (&sources::DNS_AND_WEBHOOKS, self.vitals && view.surveying),
            (&sources::CALICO_ETCD, self.calico_etcd && view.surveying),
        ];
        let (mut world, now) = (view.world.clone(), Time::now());
        for source in sources::ALL.iter().filter(|source| !is_asked.contains(&(source, false))) {
            source.time_out(&view.world, &late).into_iter().for_each(|event| world.apply(event, now));
        }
        let mut analysis = Analysis::of(&world, now, None);
        if view.sampling && analysis.gap(&BGP_SESSIONS).is_none() {
            let gap = Unchecked::new(sources::bgp_sessions::LABEL, &late);
            analysis.unchecked.push(BGP_SESSIONS.claim(gap, &analysis.facts(&world, now)));
        }
        let forecast =
            view.proposal.as_ref().map(|proposal| Arc::new(what_if::forecast(&world, &analysis, proposal, now)));
        View { world, analysis, forecast, ..view.clone() }
    }
}
