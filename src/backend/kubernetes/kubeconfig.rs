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

impl Target {
    /// `NotConfigured` when there is no kubeconfig at all; anything else is a mistake in the one there is.
    pub async fn find(file: Option<&Path>, context: Option<&str>) -> Result<Self, Failure> {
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
        let present: Vec<_> = candidates.iter().filter(|path| file.is_some() || path.exists()).collect();
        let mut merged = Kubeconfig::default();
        for path in &present {
            let mut next = Kubeconfig::read_from(path).map_err(|error| unusable(path, &error))?;
            next.current_context = next.current_context.filter(|name| !name.is_empty());
            merged = merged.merge(next).map_err(|error| unusable(path, &error))?;
        }
        match present.first() {
            Some(path) if file.is_some() || context.is_some() || !merged.contexts.is_empty() => {
                Self::pin(merged, context, path).await
            }
            _ => match kube::Config::incluster() {
                Ok(config) if context.is_none() => Ok(Self {
                    context: "in-cluster".into(),
                    user: None,
                    writable: false,
                    lists_from_cache: false,
                    config,
                }),
                _ => Err(nowhere(&candidates)),
            },
        }
    }

    async fn pin(kubeconfig: Kubeconfig, wanted: Option<&str>, path: &Path) -> Result<Self, Failure> {
        let known: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.clone()).collect();
        let choose = match known.len() {
            0 => "It has no contexts: pass another file with --kubeconfig.".into(),
            _ => format!("Pass --context with one of: {}.", text::names(&known, 12)),
        };
        let context = match wanted.or(kubeconfig.current_context.as_deref()) {
            Some(name) if known.iter().any(|known| known == name) => name.to_owned(),
            Some(name) => {
                return Err(Failure::new(
                    Problem::Unreadable,
                    format!("{} has no context {name}", path.display()),
                    choose,
                ));
            }
            None => {
                return Err(Failure::new(
                    Problem::Unreadable,
                    format!("{} names no current context", path.display()),
                    choose,
                ));
            }
        };
        let named = kubeconfig.contexts.iter().find(|named| named.name == context);
        let user = named.and_then(|named| named.context.as_ref()?.user.as_deref().map(text::clean));
        let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|e| unusable(path, &e))?;
        Ok(Self { context: text::clean(&context), user, writable: false, lists_from_cache: false, config })
    }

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
