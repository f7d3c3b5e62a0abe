//! Finds the cluster we were pointed at, as kubectl would, and pins it.

use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::model::{Failure, Problem, text};

#[derive(Clone)]
pub struct Target {
    pub context: String,
    /// The name of the context's user.
    pub user: Option<String>,
    /// Unless it is set, the transport stops everything but reads.
    pub writable: bool,
    /// First lists may come from the API server's cache, which is faster and may lag. The watches catch up.
    pub lists_from_cache: bool,
    pub(super) config: kube::Config,
}

/// The kubeconfig as it was when it was read. It may have been a pipe, so that happens once.
pub struct Contexts {
    merged: Kubeconfig,
    candidates: Vec<PathBuf>,
    /// The first file that is there.
    first: Option<PathBuf>,
    is_named: bool,
}

const IN_CLUSTER: &str = "in-cluster";

impl Contexts {
    pub fn read(file: Option<&Path>) -> Result<Self, Failure> {
        let listed: Vec<_> = std::env::var_os("KUBECONFIG")
            .iter()
            .flat_map(std::env::split_paths)
            .filter(|path| !path.as_os_str().is_empty())
            .collect();
        let candidates = match file {
            Some(file) => vec![file.to_owned()],
            None if listed.is_empty() => {
                std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect()
            }
            None => listed,
        };
        let (mut merged, mut first) = (Kubeconfig::default(), None);
        for path in candidates.iter().filter(|path| file.is_some() || path.exists()) {
            let mut next = Kubeconfig::read_from(path).map_err(|error| unusable(path, &error))?;
            next.current_context = next.current_context.filter(|name| !name.is_empty());
            merged = merged.merge(next).map_err(|error| unusable(path, &error))?;
            first.get_or_insert_with(|| path.clone());
        }
        Ok(Self { merged, candidates, first, is_named: file.is_some() })
    }

    /// The name that [`Self::target`] will have, if it succeeds.
    pub fn chosen<'a>(&'a self, wanted: Option<&'a str>) -> Option<&'a str> {
        let in_a_pod = self.merged.contexts.is_empty() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        wanted.or(self.merged.current_context.as_deref()).or(in_a_pod.then_some(IN_CLUSTER))
    }

    /// Each context's name, cluster and user, as the file spells them.
    pub fn listed(&self) -> Vec<[String; 3]> {
        let row = |named: &kube::config::NamedContext| {
            let context = named.context.clone().unwrap_or_default();
            [named.name.clone(), context.cluster, context.user.unwrap_or_default()]
        };
        self.merged.contexts.iter().map(row).collect()
    }

    /// `NotConfigured` when there is no kubeconfig at all; anything else is a mistake in the one there is.
    pub async fn target(&self, wanted: Option<&str>) -> Result<Target, Failure> {
        let target = |context, user, config| Target { context, user, writable: false, lists_from_cache: false, config };
        let is_meant = self.is_named || wanted.is_some() || !self.merged.contexts.is_empty();
        let Some(path) = self.first.as_deref().filter(|_| is_meant) else {
            let config = kube::Config::incluster().ok().filter(|_| wanted.is_none());
            return config.map(|it| target(IN_CLUSTER.into(), None, it)).ok_or_else(|| nowhere(&self.candidates));
        };
        let wanted = wanted.or(self.merged.current_context.as_deref());
        let Some(named) = self.merged.contexts.iter().find(|named| Some(named.name.as_str()) == wanted) else {
            let known: Vec<_> = self.merged.contexts.iter().map(|context| &context.name).collect();
            let choose = match known.len() {
                0 => "It has no contexts: pass another file with --kubeconfig.".into(),
                _ => format!("Pass --context with one of: {}.", text::names(&known, 12)),
            };
            let lack = wanted.map_or("names no current context".into(), |name| format!("has no context {name}"));
            return Err(Failure::new(Problem::Unreadable, format!("{} {lack}", path.display()), choose));
        };
        let user = named.context.as_ref().and_then(|context| context.user.as_deref().map(text::clean));
        let options = KubeConfigOptions { context: Some(named.name.clone()), ..KubeConfigOptions::default() };
        let config = kube::Config::from_custom_kubeconfig(self.merged.clone(), &options).await;
        Ok(target(text::clean(&named.name), user, config.map_err(|error| unusable(path, &error))?))
    }
}

impl Target {
    /// The server's URL, without any password in it.
    pub fn server(&self) -> String {
        let url = &self.config.cluster_url;
        let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        text::clean(&format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/')))
    }

    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub fn fingerprint(&self) -> Option<String> {
        self.authority().map(|authority| fingerprint(&authority))
    }

    /// The cluster's CA, which identifies it even while the API server is down.
    pub fn authority(&self) -> Option<Vec<u8>> {
        let inline = self.config.root_cert.as_ref().and_then(|chain| chain.first().cloned());
        inline.or_else(|| std::fs::read(self.config.root_cert_file.as_ref()?).ok())
    }
}

/// The first half of a SHA-256, in hex.
pub fn fingerprint(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    text::hex(&digest.as_ref()[..16])
}

fn nowhere(candidates: &[PathBuf]) -> Failure {
    let tried: Vec<_> = candidates.iter().map(|path| path.display().to_string()).collect();
    Failure::new(
        Problem::NotConfigured,
        format!("no kubeconfig was found (looked at {})", text::names(&tried, 4)),
        "Pass --kubeconfig FILE or set KUBECONFIG; on a kubeadm node it is /etc/kubernetes/admin.conf.",
    )
}

fn unusable(path: &Path, error: &KubeconfigError) -> Failure {
    let cause = match error {
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        // The parser's own message quotes the lines around the mistake, and those may hold a token.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(place) => format!("it is not valid at line {}, column {}", place.line(), place.column()),
            None => "it is not valid YAML".into(),
        },
        other => other.to_string(),
    };
    Failure::new(
        Problem::Unreadable,
        format!("the kubeconfig {} cannot be used: {cause}", path.display()),
        "Correct it, or pass another with --kubeconfig.",
    )
}
