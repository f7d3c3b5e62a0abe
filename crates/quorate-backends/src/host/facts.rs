//! What a node has: its manifests, certificates, sockets and logs. It is kept in memory only.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_core::model::text::{clean, names};
use quorate_core::model::{Failure, Family, HostFacts, Problem};

use super::{Host, Manifest, Script};
use crate::address::Address;
use crate::birdcl::CALICO_SOCKETS;

const SCRIPT: Script = Script { shell: "sh", text: include_str!("facts.sh") };
const MAX_LINES: usize = 4_096;

/// It has no `Debug`, so that a key cannot reach a log.
#[derive(Clone, Default)]
pub struct Facts {
    pub summary: HostFacts,
    /// By their path in kubeadm's folder.
    pub files: BTreeMap<String, Vec<u8>>,
    /// Where the CA, certificate and key for etcd are, if the API server's flags or etcd's unit name them.
    pub etcd_client_paths: Option<[String; 3]>,
    /// By those paths.
    named_files: BTreeMap<String, Vec<u8>>,
    denied: Vec<String>,
    pub(super) logs_in_as_root: bool,
}

impl Facts {
    /// sudo is tried only if something needs it, and not again once it has refused: each refusal may be reported.
    pub(super) async fn read(host: &Host, earlier: Option<&Self>) -> Result<Self, Failure> {
        let mut facts = Self::ask(host, false).await?;
        if facts.denied.is_empty() {
            return Ok(facts);
        }
        let refusal = earlier.and_then(|earlier| earlier.summary.denied.clone());
        facts.summary.denied = match refusal.filter(|why| why.problem == Problem::Forbidden) {
            Some(refusal) => Some(refusal),
            None => match Self::ask(host, true).await {
                Err(why) if why.problem != Problem::TimedOut => {
                    let detail = format!("{}, and only root may read {}", why.detail, names(&facts.denied, 1));
                    let next_step = "Allow sudo without a password there, or log in as root.";
                    Some(Failure::new(Problem::Forbidden, detail, next_step))
                }
                outcome => return outcome,
            },
        };
        Ok(facts)
    }

    async fn ask(host: &Host, with_sudo: bool) -> Result<Self, Failure> {
        let keys = if host.0.options.borrows_keys { "keys" } else { "" };
        let arguments = [&[host.kubeadm_folder(), keys], &CALICO_SOCKETS[..]].concat();
        let session = host.start(&SCRIPT, &arguments, with_sudo).await?;
        let mut facts = Self::default();
        host.answer(session, MAX_LINES, super::REPLY_TIMEOUT).await?.iter().for_each(|line| facts.take(line));
        let summary = &mut facts.summary;
        summary.uses_sudo = with_sudo;
        summary.manifests = facts.files.keys().filter_map(|path| path.strip_prefix("manifests/")).map(clean).collect();
        let endpoints = super::endpoints_in(|name| facts.manifest_even_if_moved(name));
        facts.summary.etcd_urls = endpoints.into_iter().map(|address| address.url).collect();
        facts.logs_in_as_root &= !with_sudo;
        if facts.denied.is_empty() {
            // The rest of the node is still worth having.
            facts.summary.denied = host.in_time(facts.find_etcd(host, with_sudo)).await.err();
        }
        facts.summary.has_etcd_certificates = facts.etcd_client().is_some();
        Ok(facts)
    }

    /// For an etcd that is not kubeadm's, the API server's flags or etcd's own unit say how to reach it.
    async fn find_etcd(&mut self, host: &Host, with_sudo: bool) -> Result<(), Failure> {
        let (is_static_pod, borrows_keys) =
            (self.manifest_even_if_moved("etcd").is_some(), host.0.options.borrows_keys);
        if is_static_pod && (self.etcd_client().is_some() || !borrows_keys) {
            return Ok(());
        }
        self.etcd_client_paths = self.manifest_even_if_moved("kube-apiserver").and_then(|it| it.etcd_client_files());
        if !is_static_pod
            && self.etcd_client_paths.is_none()
            && let Some(unit) = host.etcd_unit(with_sudo, &self.summary.hostname).await?
        {
            let urls = unit.setting("advertise-client-urls").unwrap_or_default();
            self.summary.etcd_urls.extend(urls.split(',').filter_map(|url| Some(Address::parse(url, true).ok()?.url)));
            self.etcd_client_paths = unit.client_files().filter(|_| self.etcd_client().is_none());
            self.denied.extend(unit.denied);
        }
        if let Some(paths) = self.etcd_client_paths.as_ref().filter(|_| borrows_keys) {
            let read = host.inspect_with(with_sudo, "files", &paths.each_ref().map(String::as_str)).await?;
            self.denied.extend(read.set("denied"));
            self.named_files = read.files().into_iter().map(|(path, text)| (path, text.into_bytes())).collect();
        }
        Ok(())
    }

    pub fn take(&mut self, line: &str) {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("hostname", name) => self.summary.hostname = clean(name),
            ("denied", path) => self.denied.push(clean(path)),
            ("user", id) => self.logs_in_as_root = id == "0",
            ("restore", folder) => {
                (self.summary.open_restore, self.summary.open_restore_by) = (Some(clean(folder)), None)
            }
            ("restore-by", who) => self.summary.open_restore_by = Some(clean(who)),
            ("logs", _) => self.summary.has_logs = true,
            ("socket", path) => {
                self.summary.birds.push(if path == CALICO_SOCKETS[0] { Family::V4 } else { Family::V6 })
            }
            ("file", rest) => {
                let file =
                    rest.split_once(' ').and_then(|(it, path)| Some((path.into(), BASE64_STANDARD.decode(it).ok()?)));
                self.files.extend(file);
            }
            _ => {}
        }
    }

    /// With the name of its file.
    pub fn manifest(&self, component: &str) -> Option<(String, Manifest)> {
        let (path, bytes) = self.files.iter().find(|(path, _)| path.starts_with(&format!("manifests/{component}.")))?;
        Some((clean(path.strip_prefix("manifests/")?), Manifest::parse(&String::from_utf8_lossy(bytes))?))
    }

    /// Also from the folder of an open restore, which has moved it there.
    fn manifest_even_if_moved(&self, component: &str) -> Option<Manifest> {
        let is_moved = |path: &String| path.starts_with("quorate-") && path.contains(&format!("/{component}."));
        let moved =
            || Manifest::parse(&String::from_utf8_lossy(self.files.iter().rfind(|(path, _)| is_moved(path))?.1));
        self.manifest(component).map(|(_, manifest)| manifest).or_else(moved)
    }

    /// The CA, a client's certificate and its key, each with its path.
    pub fn etcd_client(&self) -> Option<[(&String, &Vec<u8>); 3]> {
        let named = self.etcd_client_paths.iter().flatten().filter_map(|path| self.named_files.get_key_value(path));
        if let Ok(files) = named.collect::<Vec<_>>().try_into() {
            return Some(files);
        }
        let key = self.files.iter().find(|(path, _)| path.ends_with(".key"))?;
        let certificate = self.files.get_key_value(&key.0.replace(".key", ".crt"))?;
        Some([self.files.get_key_value("pki/etcd/ca.crt")?, certificate, key])
    }
}
