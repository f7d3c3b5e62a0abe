//! Turns flags, the environment and the settings, in that order of weight, into what the engine should read.

mod check_report;
mod context_switch;
mod etcd;
mod fleet;
mod global;
mod hosts;
mod required;
mod scope;
mod verdict;
mod wait;
mod worker;
mod yandex;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use check_report::{CheckReport, Criteria, Grade};
pub use global::{Format, Global};
pub use required::source_named;
pub use verdict::{Checked, Verdict};
pub use wait::{WaitEvent, engine_stopped};
pub use worker::{Worker, on_a_large_stack, on_its_own_worker, wait_for_own_workers};

use crate::config::{Scope, Settings, safety};
use quorate_core::analysis::selector::Selector;
use quorate_core::model::{Acceptance, Failure, Problem, Route, invalid};
use quorate_core::rules;
use quorate_engine::recording::source;
use quorate_engine::{
    Access, BalancerOptions, BirdOptions, CALICO_SOCKETS, Catalogue, Connections, Contexts, Extent, FileOptions, Files,
    GuideOptions, LogOptions, LogSelector, Options, Playback, SurveyOptions, Target, fingerprint, open_snapshot,
};

const DEFAULT_STREAMS: usize = 24;

pub struct Sources {
    pub global: Global,
    pub settings: Settings,
    connections: Connections,
    /// A mistake in it matters only to the commands that need a cluster.
    kubeconfig: Result<Arc<Contexts>, Failure>,
    /// The context was picked in the console. The environment and this machine then describe another cluster.
    is_visited: bool,
    /// Nobody can answer ssh or a credential plugin.
    pub is_unattended: bool,
    /// The end of a time limit that is shared with other contexts.
    deadline: Option<tokio::time::Instant>,
    /// The version that charts are rendered for.
    upgrade_to: std::sync::OnceLock<quorate_core::model::Version>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Sources {
    pub fn new(global: Global) -> Result<Self, Failure> {
        let instead = |detail, next_step| Err(Failure::new(Problem::NotConfigured, detail, next_step));
        let kubeconfig = match &global {
            it if !it.files.is_empty() => instead("files are being read, not a cluster", "Leave out -f."),
            it if it.snapshot.is_some() => instead("a snapshot is being read, not a cluster", "Leave out --snapshot."),
            it if it.recording.is_some() => Err(no_cluster()),
            it => Contexts::read(it.kubeconfig.as_deref()).map(Arc::new),
        };
        Self::of(global, kubeconfig, false)
    }

    fn of(global: Global, kubeconfig: Result<Arc<Contexts>, Failure>, is_visited: bool) -> Result<Self, Failure> {
        let context = kubeconfig.as_ref().ok().and_then(|all| all.chosen(global.context.as_deref()));
        let file = global.config.clone().or_else(|| variable("QUORATE_CONFIG").map(PathBuf::from));
        let settings = Settings::load(file.as_deref(), Scope { context, is_visited })?;
        settings.accept.iter().try_for_each(check_acceptance)?;
        Ok(Self {
            connections: hosts::connections(&global, &settings)?,
            settings,
            global,
            kubeconfig,
            is_visited,
            is_unattended: false,
            deadline: None,
            upgrade_to: Default::default(),
        })
    }

    /// One of the variables that lead to a cluster.
    fn local_variable(&self, name: &str) -> Option<String> {
        variable(name).filter(|_| !self.is_visited)
    }

    pub fn context(&self) -> Option<&str> {
        self.kubeconfig.as_ref().ok()?.chosen(self.global.context.as_deref())
    }

    pub fn wants_json(&self) -> bool {
        self.global.output == Format::Json
    }

    /// Each context's name, cluster and user.
    pub fn contexts(&self) -> Vec<[String; 3]> {
        self.kubeconfig.iter().flat_map(|all| all.listed()).collect()
    }

    /// The cluster alone. Having no kubeconfig is not yet an error, but having a broken one is.
    pub async fn cluster(&self) -> Result<Options, Failure> {
        if let Some(playback) = self.playback(false)? {
            return Ok(Options { playback: Some(playback), ..self.nothing() });
        }
        let mut catalogue = Catalogue::built_in();
        for path in &self.settings.selectors.files {
            catalogue.extend(quorate_backends::user_files::read_toml(path)?);
        }
        let options = FileOptions { exclude: self.global.exclude.clone(), version: self.upgrade_to.get().copied() };
        let files = (!self.global.files.is_empty())
            .then(|| Files::load(&self.global.files, &options, &catalogue))
            .transpose()?;
        let snapshot =
            futures::future::OptionFuture::from(self.global.snapshot.clone().map(open_snapshot)).await.transpose()?;
        self.connections.open();
        let mut cluster = match &self.kubeconfig {
            Ok(contexts) => contexts.target(self.global.context.as_deref()).await,
            Err(failure) => Err(failure.clone()),
        };
        match &mut cluster {
            Ok(target) => (target.timeout, target.is_unattended) = (self.plugin_timeout(), self.is_unattended),
            Err(failure) if failure.problem != Problem::NotConfigured => return Err(failure.clone()),
            Err(_) => {}
        }
        let survey =
            SurveyOptions { catalogue: Arc::new(catalogue), files, snapshot, once: true, ..SurveyOptions::default() };
        let guide = self.guide(cluster.as_ref().ok());
        Ok(Options { cluster, survey, guide, hosts: self.connections.hosts.clone(), ..self.nothing() })
    }

    /// If it `goes_on`, it is followed as it grows.
    pub fn playback(&self, goes_on: bool) -> Result<Option<Playback>, Failure> {
        let Some((path, time)) = self.global.recording.as_deref().map(source::split) else { return Ok(None) };
        let is_stdin = path == Path::new("-");
        if is_stdin && std::io::IsTerminal::is_terminal(&std::io::stdin()) {
            return Err(invalid("--recording - reads a pipe, and this is a terminal", "Pipe a feed into it."));
        }
        let feed = source::open(&path, goes_on)?;
        let at = time.map(|time| source::moment(&feed.buffer, &time)).transpose()?;
        Ok(Some(Playback { feed, at, follows: is_stdin, is_demo: false }))
    }

    fn guide(&self, target: Option<&Target>) -> GuideOptions {
        let flags = &self.global;
        let flag = |name: &str, value: Option<String>| value.map_or(Vec::new(), |it| vec![format!("--{name}"), it]);
        let path = |path: &Option<PathBuf>| Some(std::path::absolute(path.as_ref()?).ok()?.display().to_string());
        let list = |all: &[String]| (!all.is_empty()).then(|| all.join(","));
        let context = target.map(|it| it.context.clone());
        let kubectl = [flag("kubeconfig", path(&flags.kubeconfig)), flag("context", context)].concat();
        let quorate = [kubectl.clone(), flag("config", path(&flags.config)), flag("ssh", list(&flags.ssh))].concat();
        let mut ways = [&flags.ssh[..], &flags.etcd_endpoints].concat();
        ways.sort();
        let way = target.map_or_else(|| ways.join(","), Target::server);
        let cluster = target.and_then(Target::fingerprint).unwrap_or_else(|| fingerprint(way.as_bytes()));
        GuideOptions { cluster: cluster.chars().take(12).collect(), flags: [kubectl, quorate] }
    }

    /// No cluster and no host.
    pub fn nothing(&self) -> Options {
        Options {
            cluster: Err(no_cluster()),
            calico: false,
            bird: None,
            etcd: None,
            fallback: None,
            hosts: Vec::new(),
            kubedb: false,
            balancers: None,
            cloud: self.cloud(false),
            routes: self.settings.traffic.clone(),
            read_only: Some("this command only reads".into()),
            logs: None,
            survey: SurveyOptions { once: true, ..SurveyOptions::default() },
            proposal: None,
            accepted: self.settings.accept.clone(),
            platform: self.settings.platform(),
            state_folder: quorate_backends::user_files::user_folder("XDG_STATE_HOME", ".local/state"),
            playback: None,
            record: Default::default(),
            guide: Default::default(),
        }
    }

    /// `wanted` where the command is about the cloud.
    pub fn cloud(&self, wanted: bool) -> Result<Access, Failure> {
        let has_alb = self.settings.traffic.values().any(|route| route.backend_group.is_some());
        // yc's current profile is no more about a picked context than the environment is.
        let wanted = (wanted || has_alb) && !self.is_visited;
        self.global.yandex.access(&self.settings.yandex, wanted, |name| self.local_variable(name))
    }

    /// The routes in the settings that are whole. Flags may complete the others.
    pub fn routes(&self) -> Vec<Route> {
        self.settings.traffic.iter().filter_map(|(name, route)| route.route(name).ok()).collect()
    }

    /// For a command that is about the load balancers.
    pub fn with_balancers(&self, options: Options) -> Result<Options, Failure> {
        if options.playback.is_some() {
            return Ok(options);
        } else if self.reads_files() {
            return Err(invalid("load balancers are read from a live cluster", "Leave out -f and --snapshot."));
        }
        let cloud = match self.cloud(true) {
            Err(failure) if !failure.problem.is_absence() => return Err(failure),
            outcome => outcome,
        };
        Ok(Options { balancers: Some(BalancerOptions { insist: true, routes: Vec::new() }), cloud, ..options })
    }

    /// Opens the gate, unless anything at all says read-only.
    pub fn for_actions(&self, options: Options) -> Options {
        // A cluster that cannot be opened is still the one that the user has in mind.
        let context = self.context().or(self.global.context.as_deref());
        let known = self.contexts();
        let known: Vec<_> = known.iter().map(|[name, ..]| name.as_str()).collect();
        let has_kubeconfig = !self.kubeconfig.as_ref().is_err_and(|why| why.problem.is_absence());
        let is_about_a_cluster = has_kubeconfig || context.is_some() || reads_a_cluster(&options);
        // With no context in use, any of them may be this cluster's.
        let known = if context.is_some() { &known[..] } else { &[] };
        let read_only = (self.global.read_only.then(|| "--read-only was given".into()))
            .or_else(|| safety::in_environment(std::env::var_os(safety::VARIABLE).as_deref()))
            .or_else(|| self.settings.read_only_in(context))
            .or_else(|| self.settings.read_only_in_doubt(context, known).filter(|_| is_about_a_cluster))
            .or_else(|| self.reads_files().then(|| "files are being read".into()));
        Options { read_only, ..options }
    }

    /// Everything but the logs.
    pub async fn everything(&self, once: bool) -> Result<Options, Failure> {
        let etcd = self.etcd()?;
        let calico = self.calico_beside(|| Ok(etcd.clone())).await?;
        let mut options = Options { bird: self.bird(once, None), fallback: etcd.clone(), etcd, kubedb: true, ..calico };
        options.survey = SurveyOptions { inventory: true, vitals: true, once, ..options.survey };
        let insist = self.global.yandex.are_given(&self.settings.yandex);
        options.balancers = (!self.reads_files()).then(|| BalancerOptions { insist, routes: self.routes() });
        Ok(options)
    }

    /// The cluster and Calico's resources, wherever those are kept.
    pub async fn calico(&self) -> Result<Options, Failure> {
        Ok(Options { fallback: self.etcd().ok().flatten(), ..self.calico_beside(|| self.etcd()).await? })
    }

    /// Manifests, a snapshot or a recording. They open no socket, whatever the environment and the settings name.
    pub fn reads_files(&self) -> bool {
        self.global.reads_files()
    }

    pub fn bird(&self, once: bool, node: Option<String>) -> Option<BirdOptions> {
        // Calico leaves a socket for IPv6 even where it is not in use, so only IPv4's is taken unasked.
        let usual = CALICO_SOCKETS.iter().take(1).map(PathBuf::from);
        let on_this_node = || usual.filter(|path| !self.is_visited && path.exists()).collect();
        let given = Some(self.global.bird_socket.clone()).filter(|sockets| !sockets.is_empty());
        let sockets = given.or_else(|| self.settings.bgp.sockets.clone()).unwrap_or_else(on_this_node);
        let exec = !self.global.no_exec && self.settings.bgp.exec != Some(false);
        (!self.reads_files()).then_some(BirdOptions { exec, sockets, once, node })
    }

    pub fn followed_logs(&self) -> Result<LogOptions, Failure> {
        self.logs(Extent { tail: 50, since: None, follow: true, previous: false, rate_limit: Some(500) })
    }

    /// The built-in sources and those in the settings.
    pub fn logs(&self, extent: Extent) -> Result<LogOptions, Failure> {
        let logs = &self.settings.logs;
        logs.pods.iter().try_for_each(check_log_selector)?;
        let max_streams = logs.max_streams.unwrap_or(DEFAULT_STREAMS);
        Ok(LogOptions { built_in: true, pods: logs.pods.clone(), files: logs.files.clone(), max_streams, extent })
    }
}

fn no_cluster() -> Failure {
    Failure::new(Problem::NotConfigured, "no cluster is being read", "Pass --kubeconfig.")
}

fn check_acceptance(Acceptance { code, .. }: &Acceptance) -> Result<(), Failure> {
    if rules::find(code).is_some() {
        return Ok(());
    }
    Err(invalid(
        format!("[[accept]] in the settings names the code {code}, which no finding has"),
        format!("{}`quorate rules` lists the codes.", rules::suggestion(code)),
    ))
}

pub fn check_log_selector(chosen: &LogSelector) -> Result<(), Failure> {
    Selector::kubernetes(&chosen.selector).map(drop).map_err(|error| {
        let detail = format!("the pod selector `{}` is not valid {error}", chosen.selector);
        invalid(detail, "Write it as for kubectl -l, such as app=web.")
    })
}

pub fn reads_a_cluster(options: &Options) -> bool {
    let etcd = options.etcd.as_ref().or(options.fallback.as_ref());
    options.cluster.is_ok()
        || etcd.is_some_and(|etcd| etcd.given.is_some() || !etcd.on_this_node.is_empty())
        || !options.hosts.is_empty()
        || options.survey.calico_etcd.is_some()
}

/// Refuses to run with nothing at all to look at.
pub fn require_a_source(options: &Options) -> Result<(), Failure> {
    let bird = options.bird.as_ref().is_some_and(|bird| !bird.sockets.is_empty());
    let files = options.logs.as_ref().is_some_and(|logs| !logs.files.is_empty());
    let offline = options.survey.files.is_some() || options.survey.snapshot.is_some() || options.playback.is_some();
    let edges =
        options.balancers.as_ref().is_some_and(|it| !it.routes.is_empty() || (it.insist && options.cloud.is_ok()));
    match &options.cluster {
        Err(failure) if !(reads_a_cluster(options) || bird || files || offline || edges) => {
            let mut failure = failure.clone();
            if options.etcd.is_some() {
                failure.next_step += " Without one, pass --ssh with a control-plane node, or --etcd-endpoints.";
            }
            Err(failure)
        }
        _ => Ok(()),
    }
}
