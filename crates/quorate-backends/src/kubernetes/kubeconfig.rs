//! Finds the cluster we were pointed at, as kubectl would, and pins it.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use quorate_core::model::{Failure, Problem, invalid, text};
use serde_json::{Value, json};

use super::kubeconfig_file::{Cluster, Context, Entry, File};
use super::proxy::Proxy;
use crate::json::items;
use crate::tls;

#[derive(Clone)]
pub struct Target {
    pub context: String,
    /// The name of the context's user.
    pub user: Option<String>,
    /// Unless it is set, the transport stops everything but reads.
    pub writable: bool,
    /// First lists may come from the API server's cache, which is faster and may lag. The watches catch up.
    pub lists_from_cache: bool,
    /// `--timeout`, which also limits a credential plugin that is not asking the user.
    pub timeout: Option<std::time::Duration>,
    /// Nobody can answer a credential plugin, so it never gets the terminal.
    pub is_unattended: bool,
    pub(super) config: kube::Config,
    pub(super) credentials: Entry,
    pub(super) proxy: Option<Proxy>,
    /// What a credential plugin may ask to be told about the cluster.
    pub(super) cluster_info: Value,
}

/// The kubeconfig as it was when it was read. It may have been a pipe, so that happens once.
#[derive(Default)]
pub struct Contexts {
    contexts: Vec<Entry>,
    clusters: Vec<Entry>,
    users: Vec<Entry>,
    current: Option<String>,
    candidates: Vec<PathBuf>,
    /// The first file that is there.
    first: Option<PathBuf>,
    is_named: bool,
}

const IN_CLUSTER: &str = "in-cluster";

impl Contexts {
    pub fn read(file: Option<&Path>) -> Result<Self, Failure> {
        let mut candidates: Vec<PathBuf> = match file {
            Some(file) => vec![file.to_owned()],
            None => {
                let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
                std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect()
            }
        };
        if candidates.is_empty() {
            candidates.extend(std::env::home_dir().map(|home| home.join(".kube/config")));
        }
        let mut all = Self { candidates: candidates.clone(), is_named: file.is_some(), ..Self::default() };
        for path in candidates.iter().filter(|path| file.is_some() || path.exists()) {
            let next = File::read(path)?;
            for (known, kind) in
                [(&mut all.contexts, "context"), (&mut all.clusters, "cluster"), (&mut all.users, "user")]
            {
                // Of entries with one name, the first file's counts, and within a file the last.
                let earlier = known.len();
                for entry in next.entries(kind) {
                    match known.iter().position(|it| it.name == entry.name) {
                        None => known.push(entry),
                        Some(at) if at >= earlier => known[at] = entry,
                        Some(_) => {}
                    }
                }
            }
            all.current = all.current.or_else(|| next.current_context().map(Into::into));
            all.first.get_or_insert_with(|| path.clone());
        }
        Ok(all)
    }

    /// The name that [`Self::target`] will have, if it succeeds.
    pub fn chosen<'a>(&'a self, wanted: Option<&'a str>) -> Option<&'a str> {
        let in_a_pod = self.contexts.is_empty() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        wanted.or(self.current.as_deref()).or(in_a_pod.then_some(IN_CLUSTER))
    }

    /// Each context's name, cluster and user, as written in the file.
    pub fn listed(&self) -> Vec<[String; 3]> {
        let row = |context: &Entry| {
            let field = |key: &str| context.fields[key].as_str().unwrap_or_default().to_owned();
            [context.name.clone(), field("cluster"), field("user")]
        };
        self.contexts.iter().map(row).collect()
    }

    /// `NotConfigured` when there is no kubeconfig at all; anything else is a mistake in the one there is.
    pub async fn target(&self, wanted: Option<&str>) -> Result<Target, Failure> {
        let wants_a_file = self.is_named || wanted.is_some() || !self.contexts.is_empty();
        let Some(path) = self.first.as_deref().filter(|_| wants_a_file) else {
            let config = kube::Config::incluster().ok().filter(|_| wanted.is_none());
            return Target::in_cluster(config.ok_or_else(|| nowhere(&self.candidates))?);
        };
        let wanted = wanted.or(self.current.as_deref());
        let Some(named) = self.contexts.iter().find(|named| Some(named.name.as_str()) == wanted) else {
            let known: Vec<_> = self.contexts.iter().map(|context| &context.name).collect();
            let choose = match known.len() {
                0 => "It has no contexts: pass another file with --kubeconfig.".into(),
                _ => format!("Pass --context with one of: {}.", text::names(&known, 12)),
            };
            let lack = wanted.map_or("names no current context".into(), |name| format!("has no context {name}"));
            return Err(invalid(format!("{} {lack}", path.display()), choose));
        };
        let context: Context = named.parse()?;
        let cluster = self.clusters.iter().find(|it| it.name == context.cluster);
        let cluster =
            cluster.ok_or_else(|| named.invalid(format!("the cluster \"{}\" is not defined", context.cluster)))?;
        let credentials = self.users.iter().find(|it| Some(&it.name) == context.user.as_ref());
        let mut target = Target::of_cluster(text::clean(&named.name), cluster)?;
        target.user = context.user.as_deref().map(text::clean);
        target.credentials = credentials.cloned().unwrap_or_default();
        target.config.default_namespace = context.namespace.unwrap_or_else(|| "default".into());
        Ok(target)
    }
}

/// Without a scheme, `uses_tls` decides.
fn server_url(text: &str, uses_tls: bool) -> Option<Uri> {
    let scheme = if uses_tls { "https" } else { "http" };
    let url: Uri = if text.contains("://") { text.parse() } else { format!("{scheme}://{text}").parse() }.ok()?;
    let (host, address) = (url.host()?, url.authority()?.as_str().rsplit('@').next()?);
    let is_whole = !host.is_empty() && (address == host || url.port_u16().is_some());
    (is_whole && matches!(url.scheme_str(), Some("http" | "https"))).then_some(url)
}

impl Target {
    pub(super) fn new(context: String, config: kube::Config) -> Self {
        let (user, writable, lists_from_cache, timeout, credentials, proxy, cluster_info) = Default::default();
        let is_unattended = false;
        Self {
            context,
            user,
            writable,
            lists_from_cache,
            timeout,
            is_unattended,
            config,
            credentials,
            proxy,
            cluster_info,
        }
    }

    fn in_cluster(config: kube::Config) -> Result<Self, Failure> {
        let proxy = Proxy::from_environment(&config.cluster_url)?;
        let mut target = Self { proxy, ..Self::new(IN_CLUSTER.into(), config) };
        target.credentials.fields = json!({ "tokenFile": target.config.auth_info.token_file });
        Ok(target)
    }

    fn of_cluster(context: String, entry: &Entry) -> Result<Self, Failure> {
        let (cluster, ca): (Cluster, _) = (entry.parse()?, entry.bytes("certificate-authority")?);
        let is_insecure = cluster.insecure_skip_tls_verify;
        if is_insecure && ca.is_some() {
            return Err(entry.invalid("both certificate-authority and insecure-skip-tls-verify are set; keep only one"));
        }
        let server = cluster.server.as_deref().ok_or_else(|| entry.invalid("server is not set"))?;
        let url = server_url(server.trim(), is_insecure || ca.is_some());
        let url = url.ok_or_else(|| entry.invalid("server is not a URL such as https://HOST:6443"))?;
        let proxy = match &cluster.proxy_url {
            Some(proxy) => Some(Proxy::parse(proxy).map_err(|why| entry.invalid(format!("proxy-url {why}")))?),
            None => Proxy::from_environment(&url)?,
        };
        let roots = ca.as_deref().map(tls::certificates).transpose();
        let roots = roots.map_err(|why| entry.invalid(format!("certificate-authority is not valid: {why}")))?;
        let is_for_plugins = |it: &&Value| it["name"] == "client.authentication.k8s.io/exec";
        let mut cluster_info = json!({
            "server": server, "tls-server-name": cluster.tls_server_name, "proxy-url": cluster.proxy_url,
            "insecure-skip-tls-verify": is_insecure, "disable-compression": cluster.disable_compression,
            "certificate-authority-data": ca.map(|pem| BASE64_STANDARD.encode(pem)),
            "config": items(&entry.fields["extensions"]).iter().find(is_for_plugins).map(|it| &it["extension"]),
        });
        cluster_info.as_object_mut().into_iter().for_each(|info| info.retain(|_, it| !it.is_null() && *it != false));
        let mut config = kube::Config::new(url);
        config.root_cert = roots.map(|roots| roots.iter().map(|der| der.to_vec()).collect());
        config.accept_invalid_certs = is_insecure;
        config.disable_compression = cluster.disable_compression;
        config.tls_server_name = cluster.tls_server_name;
        Ok(Self { proxy, cluster_info, ..Self::new(context, config) })
    }

    /// The server's URL, without any password in it.
    pub fn server(&self) -> String {
        let url = &self.config.cluster_url;
        let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        text::clean(&format!("{}://{host}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/')))
    }

    /// The server's `host:port`.
    pub fn address(&self) -> String {
        let url = &self.config.cluster_url;
        let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("http") { 80 } else { 443 });
        text::clean(&format!("{}:{port}", url.host().unwrap_or_default()))
    }

    pub fn verifies_server(&self) -> bool {
        self.config.cluster_url.scheme_str() == Some("https") && !self.config.accept_invalid_certs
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
