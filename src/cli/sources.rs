//! Turns flags, the environment and the settings, in that order of weight, into what the engine should read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueEnum};

use super::bad_input;
use crate::Selector;
use crate::config::{self, LogSelector, Settings, safety};
use crate::engine::{
    Access, Address, BalancerOptions, BirdOptions, CALICO_SOCKETS, CalicoEtcd, Catalogue, Connections, CredentialFiles,
    Credentials, EtcdOptions, Extent, Files, LogOptions, Options, Seeds, SurveyOptions, Target, kubeadm, open_snapshot,
};
use crate::model::{Failure, Problem, Route, parse_seconds};

const DEFAULT_STREAMS: usize = 24;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig [default: KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context; it stays fixed for the whole run
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// Manifests to read instead of a cluster: a file, a folder, or - for stdin; may be repeated
    #[arg(short = 'f', long = "filename", global = true, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context", "etcd_endpoints", "bird_socket", "ssh"])]
    pub files: Vec<PathBuf>,
    /// An etcd snapshot to read instead of a cluster
    #[arg(long, global = true, value_name = "FILE", conflicts_with_all = ["files", "kubeconfig", "context", "etcd_endpoints", "bird_socket", "ssh"])]
    pub snapshot: Option<PathBuf>,
    /// Nodes to read etcd, BIRD and logs through, with no API server; `local` is this machine
    #[arg(long, global = true, value_name = "HOST,...", value_delimiter = ',', value_parser = super::hosts::name)]
    pub ssh: Vec<String>,
    /// The ssh to use, with its arguments [default: ssh]
    #[arg(long, global = true, value_name = "COMMAND", env = "QUORATE_SSH_COMMAND", hide_env_values = true)]
    pub ssh_command: Option<String>,
    /// etcd's client URLs [default: ETCDCTL_ENDPOINTS, then discovered]
    #[arg(long, global = true, value_name = "URL,...")]
    etcd_endpoints: Vec<String>,
    /// etcd's CA [default: ETCDCTL_CACERT, then kubeadm's]
    #[arg(long, global = true, value_name = "FILE")]
    pub etcd_cacert: Option<PathBuf>,
    /// A client certificate for etcd [default: ETCDCTL_CERT, then kubeadm's]
    #[arg(long, global = true, value_name = "FILE")]
    pub etcd_cert: Option<PathBuf>,
    /// Its key [default: ETCDCTL_KEY, then kubeadm's]
    #[arg(long, global = true, value_name = "FILE")]
    pub etcd_key: Option<PathBuf>,
    /// An etcd user; better give the password in ETCDCTL_PASSWORD [default: ETCDCTL_USER]
    #[arg(long, global = true, value_name = "NAME[:PASSWORD]")]
    etcd_user: Option<String>,
    /// A local BIRD control socket; may be repeated [default: calico-node's, if it is here]
    #[arg(long, global = true, value_name = "PATH")]
    bird_socket: Vec<PathBuf>,
    /// Do not run birdcl in calico-node pods
    #[arg(long, global = true)]
    no_exec: bool,
    /// Change nothing: plans can be previewed, not run [also: QUORATE_READ_ONLY, or the settings]
    #[arg(long, global = true)]
    read_only: bool,
    /// The settings [default: $XDG_CONFIG_HOME/quorate/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long a command waits for its sources [default: 60, or 15 for a silent API server]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<u64>,
    /// The form of the answer
    #[arg(short, long, global = true, default_value = "text")]
    pub output: Format,
    #[command(flatten)]
    yandex: super::yandex::Flags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub struct Sources {
    pub global: Global,
    pub settings: Settings,
    connections: Connections,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Sources {
    pub fn new(global: Global) -> Result<Self, Failure> {
        let settings = Settings::load(global.config.as_deref())?;
        Ok(Self { connections: super::hosts::connections(&global, &settings)?, settings, global })
    }

    pub fn wants_json(&self) -> bool {
        self.global.output == Format::Json
    }

    /// The cluster alone. Having no kubeconfig is not yet an error, but having a broken one is.
    pub async fn cluster(&self) -> Result<Options, Failure> {
        let mut catalogue = Catalogue::built_in();
        for path in &self.settings.selectors.files {
            catalogue.extend(config::read_toml(path)?);
        }
        let files = (!self.global.files.is_empty()).then(|| Files::load(&self.global.files, &catalogue)).transpose()?;
        let snapshot =
            futures::future::OptionFuture::from(self.global.snapshot.clone().map(open_snapshot)).await.transpose()?;
        self.connections.open();
        let cluster = match files {
            None if snapshot.is_some() => Err(Failure::new(
                Problem::NotConfigured,
                "a snapshot is being read, not a cluster",
                "Leave out --snapshot.",
            )),
            Some(_) => {
                Err(Failure::new(Problem::NotConfigured, "files are being read, not a cluster", "Leave out -f."))
            }
            None => match Target::find(self.global.kubeconfig.as_deref(), self.global.context.as_deref()).await {
                Err(failure) if failure.problem != Problem::NotConfigured => return Err(failure),
                found => found,
            },
        };
        let survey =
            SurveyOptions { catalogue: Arc::new(catalogue), files, snapshot, once: true, ..SurveyOptions::default() };
        Ok(Options { cluster, survey, hosts: self.connections.hosts.clone(), ..self.nothing() })
    }

    /// No cluster and no host.
    pub fn nothing(&self) -> Options {
        Options {
            cluster: Err(Failure::new(Problem::NotConfigured, "no cluster is being read", "Pass --kubeconfig.")),
            calico: false,
            bird: None,
            etcd: None,
            detour: None,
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
            state_folder: config::user_folder("XDG_STATE_HOME", ".local/state"),
        }
    }

    /// `wanted` where the command is about the cloud.
    pub fn cloud(&self, wanted: bool) -> Result<Access, Failure> {
        let has_alb = self.settings.traffic.values().any(|route| route.backend_group.is_some());
        self.global.yandex.access(&self.settings.yandex, wanted || has_alb)
    }

    /// The routes in the settings that are whole. Flags may complete the others.
    pub fn routes(&self) -> Vec<Route> {
        self.settings.traffic.iter().filter_map(|(name, route)| route.route(name).ok()).collect()
    }

    /// For a command that is about the load balancers.
    pub fn with_balancers(&self, options: Options) -> Result<Options, Failure> {
        if self.reads_files() {
            return Err(bad_input("load balancers are read from a live cluster", "Leave out -f and --snapshot."));
        }
        let cloud = match self.cloud(true) {
            Err(failure) if !failure.problem.is_absence() => return Err(failure),
            outcome => outcome,
        };
        Ok(Options { balancers: Some(BalancerOptions { insist: true, routes: Vec::new() }), cloud, ..options })
    }

    /// Opens the gate, unless anything at all says read-only.
    pub fn for_actions(&self, options: Options) -> Options {
        let context = options.cluster.as_ref().ok().map(|target| target.context.as_str());
        let read_only = (self.global.read_only.then(|| "--read-only was given".into()))
            .or_else(|| safety::in_environment(std::env::var_os(safety::VARIABLE).as_deref()))
            .or_else(|| self.settings.read_only_in(context))
            .or_else(|| self.reads_files().then(|| "files are being read".into()));
        Options { read_only, ..options }
    }

    /// Everything but the logs.
    pub async fn everything(&self, once: bool) -> Result<Options, Failure> {
        let etcd = self.etcd()?;
        let calico = self.calico_beside(|| Ok(etcd.clone())).await?;
        let mut options = Options { bird: self.bird(once, None), detour: etcd.clone(), etcd, kubedb: true, ..calico };
        options.survey = SurveyOptions { inventory: true, vitals: true, once, ..options.survey };
        let insist = self.global.yandex.are_given(&self.settings.yandex);
        options.balancers = (!self.reads_files()).then(|| BalancerOptions { insist, routes: self.routes() });
        Ok(options)
    }

    /// The cluster and Calico's resources, wherever those are kept.
    pub async fn calico(&self) -> Result<Options, Failure> {
        Ok(Options { detour: self.etcd().ok().flatten(), ..self.calico_beside(|| self.etcd()).await? })
    }

    /// The cluster's `etcd` is asked for only if the settings name none for Calico.
    async fn calico_beside(
        &self,
        etcd: impl FnOnce() -> Result<Option<EtcdOptions>, Failure>,
    ) -> Result<Options, Failure> {
        let mut options = Options { calico: true, ..self.cluster().await? };
        let own = &self.settings.calico.etcd;
        options.survey.calico_etcd = if self.reads_files() {
            None
        } else if own.endpoints.is_empty() {
            etcd()?.and_then(|etcd| {
                Some(CalicoEtcd { credentials: etcd.credentials.ok()?, addresses: etcd.given?.addresses, named: false })
            })
        } else {
            let files = CredentialFiles { cacert: own.cacert.clone(), cert: own.cert.clone(), key: own.key.clone() };
            let password = own.password_file.as_deref().map(read_password).transpose()?;
            let addresses = seeds("[calico.etcd]", &own.endpoints, !files.is_empty())?.addresses;
            Some(CalicoEtcd {
                credentials: Credentials::load(&files, own.user.clone().zip(password))?,
                addresses,
                named: true,
            })
        };
        Ok(options)
    }

    /// Manifests or a snapshot. They open no socket, whatever the environment and the settings name.
    pub fn reads_files(&self) -> bool {
        !self.global.files.is_empty() || self.global.snapshot.is_some()
    }

    pub fn bird(&self, once: bool, node: Option<String>) -> Option<BirdOptions> {
        // Calico leaves a socket for IPv6 even where it is not in use, so only IPv4's is taken unasked.
        let on_this_node = || CALICO_SOCKETS.iter().take(1).map(PathBuf::from).filter(|path| path.exists()).collect();
        let given = Some(self.global.bird_socket.clone()).filter(|sockets| !sockets.is_empty());
        let sockets = given.or_else(|| self.settings.bgp.sockets.clone()).unwrap_or_else(on_this_node);
        let exec = !self.global.no_exec && self.settings.bgp.exec != Some(false);
        (!self.reads_files()).then_some(BirdOptions { exec, sockets, once, node })
    }

    pub fn etcd(&self) -> Result<Option<EtcdOptions>, Failure> {
        if self.reads_files() {
            return Ok(None);
        }
        let (flags, settings) = (&self.global, &self.settings.etcd);
        // The environment and the settings describe a way in from this machine, perhaps to another cluster.
        let from_here = flags.ssh.is_empty();
        let file = |flag: &Option<PathBuf>, name, setting: &Option<PathBuf>| {
            flag.clone().or(variable(name).map(PathBuf::from).or_else(|| setting.clone()).filter(|_| from_here))
        };
        let named = CredentialFiles {
            cacert: file(&flags.etcd_cacert, "ETCDCTL_CACERT", &settings.cacert),
            cert: file(&flags.etcd_cert, "ETCDCTL_CERT", &settings.cert),
            key: file(&flags.etcd_key, "ETCDCTL_KEY", &settings.key),
        };
        let folder = settings.kubeadm_folder.as_deref().unwrap_or(Path::new(kubeadm::DEFAULT_FOLDER));
        let found = kubeadm::credential_files(folder).filter(|_| named.is_empty() && from_here);
        let files = found.as_ref().unwrap_or(&named);
        let user = self.etcd_user()?;
        let has_credentials = !files.is_empty() || (user.is_some() && from_here);

        let lists = [
            ("--etcd-endpoints", flags.etcd_endpoints.clone()),
            ("ETCDCTL_ENDPOINTS", variable("ETCDCTL_ENDPOINTS").into_iter().collect()),
            ("the settings", settings.endpoints.clone()),
        ];
        let list = lists.into_iter().take(if from_here { 3 } else { 1 }).find(|(_, urls)| !urls.is_empty());
        let given = list.map(|(origin, urls)| seeds(origin, &urls, !files.is_empty() || !from_here)).transpose()?;
        // Files that were only found may be unreadable without that being the user's mistake.
        let credentials = match Credentials::load(files, user) {
            Err(failure) if found.is_none() => return Err(failure),
            Err(_) if given.as_ref().is_some_and(|seeds| seeds.addresses.iter().all(|address| !address.tls)) => {
                Credentials::load(&named, self.etcd_user()?)
            }
            outcome => outcome,
        };
        let credentials = credentials.map(|credentials| credentials.through(self.connections.hosts.clone()));
        Ok(Some(EtcdOptions { credentials, has_credentials, given, on_this_node: kubeadm::endpoints(folder) }))
    }

    fn etcd_user(&self) -> Result<Option<(String, String)>, Failure> {
        let settings = &self.settings.etcd;
        let Some(user) =
            self.global.etcd_user.clone().or_else(|| variable("ETCDCTL_USER")).or_else(|| settings.user.clone())
        else {
            return Ok(None);
        };
        let pair = match (variable("ETCDCTL_PASSWORD"), user.split_once(':'), &settings.password_file) {
            (_, Some((name, password)), _) => (name.to_owned(), password.to_owned()),
            (Some(password), ..) => (user, password),
            (None, None, Some(file)) => (user, read_password(file)?),
            (None, None, None) => {
                return Err(bad_input(
                    format!("the etcd user {user} has no password"),
                    "Set ETCDCTL_PASSWORD, or etcd.password_file in the settings.",
                ));
            }
        };
        Ok(Some(pair))
    }

    /// The built-in sources and those in the settings.
    pub fn logs(&self, extent: Extent) -> Result<LogOptions, Failure> {
        let logs = &self.settings.logs;
        logs.pods.iter().try_for_each(check_log_selector)?;
        let max_streams = logs.max_streams.unwrap_or(DEFAULT_STREAMS);
        Ok(LogOptions { built_in: true, pods: logs.pods.clone(), files: logs.files.clone(), max_streams, extent })
    }
}

fn read_password(file: &Path) -> Result<String, Failure> {
    Ok(config::read_text(file)?.trim_end_matches(['\r', '\n']).to_owned())
}

pub fn check_log_selector(chosen: &LogSelector) -> Result<(), Failure> {
    Selector::kubernetes(&chosen.selector).map(drop).map_err(|error| {
        bad_input(
            format!("the pod selector `{}` is wrong {error}", chosen.selector),
            "Write it as for kubectl -l, such as app=web.",
        )
    })
}

fn seeds(origin: &str, lists: &[String], tls: bool) -> Result<Seeds, Failure> {
    let mut addresses = Vec::new();
    let wrong = |why: String| bad_input(why, "Write each endpoint as https://HOST:2379, with commas between.");
    for (i, url) in lists.iter().flat_map(|list| list.split(',')).filter(|url| !url.trim().is_empty()).enumerate() {
        // The text is not repeated, because it may hold a password.
        let address = Address::parse(url, tls)
            .map_err(|why| wrong(format!("etcd endpoint {} in {origin} is wrong: {why}", i + 1)))?;
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    if addresses.is_empty() {
        return Err(wrong(format!("{origin} names no endpoint")));
    }
    Ok(Seeds { origin: origin.into(), addresses })
}

pub fn reads_a_cluster(options: &Options) -> bool {
    let etcd = options.etcd.as_ref().or(options.detour.as_ref());
    options.cluster.is_ok()
        || etcd.is_some_and(|etcd| etcd.given.is_some() || !etcd.on_this_node.is_empty())
        || !options.hosts.is_empty()
        || options.survey.calico_etcd.is_some()
}

/// Refuses to run with nothing at all to look at.
pub fn require_a_source(options: &Options) -> Result<(), Failure> {
    let bird = options.bird.as_ref().is_some_and(|bird| !bird.sockets.is_empty());
    let files = options.logs.as_ref().is_some_and(|logs| !logs.files.is_empty());
    let offline = options.survey.files.is_some() || options.survey.snapshot.is_some();
    let edges =
        options.balancers.as_ref().is_some_and(|it| !it.routes.is_empty() || (it.insist && options.cloud.is_ok()));
    match &options.cluster {
        Err(failure) if !(reads_a_cluster(options) || bird || files || offline || edges) => {
            let alone = if options.etcd.is_some() {
                " Without one, pass --ssh with a control-plane node, or --etcd-endpoints."
            } else {
                ""
            };
            Err(Failure { next_step: format!("{}{alone}", failure.next_step), ..failure.clone() })
        }
        _ => Ok(()),
    }
}
