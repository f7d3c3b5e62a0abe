//! What there is to rebuild: the machines, and whatever the present etcd can still tell.

use futures::future::join_all;

use crate::analysis::quorum::Quorum;
use crate::backend::host::Host;
use crate::backend::json::text;
use crate::backend::kubernetes::marks::StoredMark;
use crate::backend::registry::Store;
use crate::backend::stored::{Depth, KUBE_SYSTEM, keys};
use crate::model::text::names;
use crate::model::{Absent, Failure, Machine, MarkKind, Problem, Time};
use crate::ops::etcd::link::{Link, Sight};
use crate::ops::fixes::webhooks;
use crate::ops::{Site, mistake};

pub struct Survey {
    pub machines: Vec<Machine>,
    /// Named in `--ssh`, or in a machine's first member list, and on no machine.
    unaccounted: Vec<String>,
    first_members: Vec<String>,
    pub live: Live,
}

/// Everything in it is missing if no member answers.
#[derive(Default)]
pub struct Live {
    pub sight: Option<Sight>,
    pub revision: i64,
    pub data: Option<Data>,
}

/// What matters of a store's contents.
#[derive(Default)]
pub struct Data {
    pub kube_system_uid: Option<String>,
    pub founded: Option<Time>,
    pub nodes: Vec<String>,
    pub api_servers: Vec<String>,
    /// The names of the webhooks.
    pub bypassed: Vec<String>,
    /// Why some may be missing from those.
    pub webhooks_unread: Option<Failure>,
}

pub fn host<'a>(site: &'a Site, name: &str) -> Result<&'a Host, Failure> {
    let missing = || Failure::new(Problem::NotConfigured, format!("{name} is not among the hosts"), "Add it to --ssh.");
    site.hosts.iter().find(|host| host.name() == name).ok_or_else(missing)
}

async fn names_in(store: &Store, start: &str) -> Result<Vec<String>, Failure> {
    let mut all = Vec::new();
    let keep = |entry: crate::backend::stored::Entry| {
        all.push(crate::model::text::clean(&entry.key[start.len()..]));
        true
    };
    store.scan(start, Depth::Keys, keep).await.map(|()| all)
}

impl Data {
    pub async fn of(store: &Store) -> Result<Self, Failure> {
        let namespace = store.get(KUBE_SYSTEM).await?.unwrap_or_default();
        let mut bypassed = Vec::new();
        let (configurations, webhooks_unread) = webhooks::stored(store).await;
        for configuration in configurations {
            let mark = StoredMark::on(&configuration.read, MarkKind::Bypassed).flatten();
            bypassed.extend(mark.iter().filter_map(|mark| mark.original.as_object()).flat_map(|it| it.keys().cloned()));
        }
        Ok(Self {
            kube_system_uid: text(&namespace["metadata"]["uid"]),
            founded: text(&namespace["metadata"]["creationTimestamp"]).and_then(|at| at.parse().ok()),
            nodes: names_in(store, &keys::folder("", "nodes")).await?,
            api_servers: names_in(store, "pods/kube-system/kube-apiserver-").await?,
            bypassed,
            webhooks_unread,
        })
    }
}

impl Live {
    /// Why etcd will not talk to us, if it is there and that is all we know of it.
    pub fn refusal(&self, site: &Site) -> Option<Failure> {
        let unheard =
            self.sight.iter().filter(|sight| sight.silence().is_some() && sight.cluster.quorum != Quorum::Lost);
        let mut failures = unheard.flat_map(|sight| &sight.cluster.members).flat_map(|member| &member.failure);
        let refused =
            failures.find(|why| matches!(why.problem, Problem::Tls | Problem::Unauthorized | Problem::Forbidden));
        refused.or(site.etcd.as_ref().err().filter(|why| !why.problem.is_absence())).cloned()
    }

    pub async fn read(site: &Site) -> Self {
        let Ok(mut link) = Link::open(site, None).await else { return Self::default() };
        let Ok(sight) = link.look().await else { return Self::default() };
        let mut live = Self::default();
        let mut answering: Vec<_> = sight.cluster.members.iter().filter(|member| member.status.is_some()).collect();
        answering.sort_by_key(|member| std::cmp::Reverse(member.status.as_ref().map(|status| status.applied_index)));
        for member in answering {
            let Ok(reader) = link.reader(member).await else { continue };
            live.revision = live.revision.max(reader.newest_revision().await.unwrap_or(0));
            if live.data.is_none() {
                live.data = Data::of(&Store::Etcd(reader.into())).await.ok();
            }
        }
        Self { sight: Some(sight), ..live }
    }
}

impl Survey {
    pub async fn of(site: &Site, fenced: &[String]) -> Result<Self, Failure> {
        if site.hosts.is_empty() {
            return Err(mistake("this works on the control plane's nodes", "Name each of them in --ssh."));
        }
        let (setups, live) = tokio::join!(join_all(site.hosts.iter().map(Host::setup)), Live::read(site));
        let mut survey = Self { machines: Vec::new(), unaccounted: Vec::new(), first_members: Vec::new(), live };
        let mut first_failure = None;
        for (host, setup) in site.hosts.iter().zip(setups) {
            match setup {
                Ok((machine, _)) if fenced.iter().any(|name| machine.is_named(name)) => {}
                Ok((machine, _))
                    if survey
                        .machines
                        .iter()
                        .any(|known| known.hostname == machine.hostname && known.etcd == machine.etcd) => {}
                Ok((machine, first_members)) => {
                    survey.machines.push(machine);
                    survey.first_members.extend(first_members);
                }
                Err(failure) if failure.problem.is_transient() || fenced.iter().any(|name| name == host.name()) => {
                    survey.unaccounted.push(host.name().into());
                    first_failure.get_or_insert(failure);
                }
                Err(failure) => return Err(failure),
            }
        }
        survey.machines.retain(|machine| machine.etcd.is_some() || machine.pods().next().is_some());
        if survey.machines.iter().all(|machine| machine.etcd.is_none()) {
            let detail = "no host that answers has a manifest or a service for etcd";
            let next_step = "Check --ssh. If a run has moved the manifests away, resume it or roll it back.";
            return Err(first_failure.unwrap_or_else(|| mistake(detail, next_step)));
        }
        Ok(survey)
    }

    /// The members and API servers that are on no machine. Where etcd cannot say which there are, `saved` does.
    pub fn absent(&self, saved: Option<(&[String], &Data)>) -> Vec<Absent> {
        let named = |name: &String| Absent { name: name.clone(), client_urls: Vec::new() };
        let mut all: Vec<_> = match self.live.sight.as_ref().filter(|sight| sight.cluster.roster_known) {
            Some(sight) => {
                // One that has no URL has never started.
                let members = sight.cluster.members.iter().filter(|member| member.id.is_some() && member.url.is_some());
                members
                    .map(|it| Absent { name: it.name.clone(), client_urls: it.url.iter().cloned().collect() })
                    .collect()
            }
            None => {
                self.first_members.iter().chain(saved.iter().flat_map(|(members, _)| *members)).map(named).collect()
            }
        };
        all.retain(|member| {
            self.machines.iter().filter_map(|it| it.etcd.as_ref()).all(|etcd| etcd.name != member.name)
        });
        let data =
            self.live.data.as_ref().filter(|data| data.kube_system_uid.is_some()).or(saved.map(|(_, data)| data));
        let elsewhere = |node: &&String| !self.machines.iter().any(|machine| machine.is_named(node));
        all.extend(
            data.iter().flat_map(|data| &data.api_servers).filter(elsewhere).chain(&self.unaccounted).map(named),
        );
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|later, first| later.name == first.name);
        all
    }
}

/// A misspelt name must not pass for a promise.
pub fn check_fenced(site: &Site, fenced: &[String], absent: &[Absent], machines: &[Machine]) -> Result<(), Failure> {
    let is_known = |name: &&String| {
        absent.iter().any(|it| it.name == **name)
            || machines.iter().any(|it| it.is_named(name))
            || host(site, name).is_ok()
    };
    let Some(unknown) = fenced.iter().find(|name| !is_known(name)) else { return Ok(()) };
    let known: Vec<_> = absent.iter().map(|it| &it.name).chain(machines.iter().map(|it| &it.host)).collect();
    Err(mistake(
        format!("--fenced names {unknown}, which is no member or host"),
        format!("There are {}.", names(&known, 12)),
    ))
}
