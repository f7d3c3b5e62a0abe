//! What there is to rebuild: the machines, and whatever the present etcd can still tell.

use futures::future::join_all;
use quorate_backends::etcd::members_at_peer_port;
use quorate_backends::host::Host;
use quorate_backends::json::text;
use quorate_backends::kubernetes::marks::StoredMark;
use quorate_backends::registry::Store;
use quorate_backends::stored::{Depth, Entry, KUBE_SYSTEM, keys};
use quorate_core::analysis::quorum::Quorum;
use quorate_core::model::text::{clean, names};
use quorate_core::model::{Absent, Failure, Machine, MarkKind, Member, Problem, Runner, StaticPod, Time, invalid};

use super::bindings;
use crate::Env;
use crate::etcd::link::{EtcdView, Link, applied_index};
use crate::fixes::webhooks;

#[derive(Default)]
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
    pub view: Option<EtcdView>,
    /// Why etcd could not be asked.
    unasked: Option<Failure>,
    /// As etcd lists them, now or when it was last seen.
    pub members: Option<Vec<Member>>,
    pub revision: i64,
    pub data: Option<Data>,
    /// Where that was read.
    pub store: Option<Store>,
}

/// What matters of a store's contents.
#[derive(Default)]
pub struct Data {
    pub kube_system_uid: Option<String>,
    pub founded: Option<Time>,
    pub nodes: Vec<String>,
    pub api_servers: Vec<String>,
    /// The names of kubeadm's ClusterRoleBindings.
    pub bindings: Vec<String>,
    /// The names of the webhooks.
    pub bypassed: Vec<String>,
    /// Why some may be missing from those.
    pub webhooks_unread: Option<Failure>,
}

pub fn host<'a>(env: &'a Env, name: &str) -> Result<&'a Host, Failure> {
    let missing = || Failure::new(Problem::NotConfigured, format!("{name} is not among the hosts"), "Add it to --ssh.");
    env.hosts.iter().find(|host| host.name() == name).ok_or_else(missing)
}

/// `None` if the machine has no etcd, or runs it as a service.
pub fn etcd_pod(machine: &Machine) -> Option<&StaticPod> {
    if let Runner::Pod(pod) = &machine.etcd.as_ref()?.runner { Some(pod) } else { None }
}

async fn names_in(store: &Store, start: &str) -> Result<Vec<String>, Failure> {
    let mut all = Vec::new();
    let keep = |entry: Entry| {
        all.push(clean(&entry.key[start.len()..]));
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
        let bindings = names_in(store, &format!("{}kubeadm:", bindings::FOLDER)).await?;
        Ok(Self {
            bindings: bindings.iter().map(|name| format!("kubeadm:{name}")).collect(),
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
    /// Why etcd could not be asked or will not talk to us, if that is all we know of it.
    pub fn refusal(&self) -> Option<Failure> {
        let unheard = self.view.iter().filter(|view| view.silence().is_some() && view.cluster.quorum != Quorum::Lost);
        let mut failures = unheard.flat_map(|view| &view.cluster.members).flat_map(|member| &member.failure);
        let refused =
            failures.find(|why| matches!(why.problem, Problem::Tls | Problem::Unauthorized | Problem::Forbidden));
        refused.or(self.unasked.as_ref()).cloned()
    }

    async fn look(env: &Env, machines: &[Machine]) -> Result<(Link, EtcdView), Failure> {
        let mut link = Link::to_control_plane(env, machines).await?;
        link.look().await.map(|view| (link, view))
    }

    fn members_in(view: &EtcdView) -> Option<Vec<Member>> {
        let members = view.cluster.members.iter().filter_map(|it| {
            let client_urls = it.url.iter().cloned().collect();
            Some(Member { id: it.id?, name: it.name.clone(), client_urls, learner: it.learner })
        });
        view.cluster.roster_known.then(|| members.collect())
    }

    async fn members_at_peer_ports(env: &Env, machines: &[Machine]) -> Option<Vec<Member>> {
        if env.world().etcd_memory.values().any(|known| !known.members.is_empty()) {
            return None;
        }
        let (credentials, etcds) = (env.etcd.as_ref().ok()?, machines.iter().filter_map(|it| it.etcd.as_ref()));
        let lists = join_all(etcds.map(|etcd| members_at_peer_port(&etcd.peer_url, credentials))).await;
        lists.into_iter().flatten().max_by_key(Vec::len)
    }

    pub async fn read(env: &Env, machines: &[Machine]) -> Self {
        let (seen, listed) = tokio::join!(Self::look(env, machines), Self::members_at_peer_ports(env, machines));
        let (link, view) = match seen {
            Ok(seen) => seen,
            Err(why) => return Self { unasked: Some(why), members: listed, ..Self::default() },
        };
        let mut live = Self { members: Self::members_in(&view).or(listed), ..Self::default() };
        let mut answering: Vec<_> = view.cluster.members.iter().filter(|member| member.status.is_some()).collect();
        answering.sort_by_key(|member| std::cmp::Reverse(applied_index(member)));
        for member in answering {
            let Ok(reader) = link.reader(member).await else { continue };
            live.revision = live.revision.max(reader.newest_revision().await.unwrap_or(0));
            if live.data.is_none() {
                let store = live.store.insert(Store::Etcd(reader.into()));
                live.data = Data::of(store).await.ok();
            }
        }
        Self { view: Some(view), ..live }
    }
}

impl Survey {
    pub async fn of(env: &Env, fenced: &[String]) -> Result<Self, Failure> {
        if env.hosts.is_empty() {
            return Err(invalid(
                "this works on the control plane's nodes",
                "Name each of them in --ssh. On Talos, set `platform` in the settings.",
            ));
        }
        let setups = join_all(env.hosts.iter().map(Host::setup)).await;
        let (mut survey, mut first_failure) = (Self::default(), None);
        let is_same = |a: &Machine, b: &Machine| a.hostname == b.hostname && a.etcd == b.etcd;
        for (host, setup) in env.hosts.iter().zip(setups) {
            match setup {
                Ok((machine, _)) if fenced.iter().any(|name| machine.is_named(name)) => {}
                Ok((machine, _)) if survey.machines.iter().any(|known| is_same(known, &machine)) => {}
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
            return Err(first_failure.unwrap_or_else(|| invalid(detail, next_step)));
        }
        survey.live = Live::read(env, &survey.machines).await;
        // An image may have only a digest, and a unit's program may not be on the PATH.
        for etcd in survey.machines.iter_mut().filter_map(|it| it.etcd.as_mut()).filter(|etcd| etcd.version.is_none()) {
            let member = survey.live.view.as_ref().and_then(|view| view.member(&etcd.name));
            etcd.version = member.and_then(|it| Some(it.status.as_ref()?.version.clone()));
        }
        Ok(survey)
    }

    /// The members and API servers that are on no machine. Where etcd cannot say which there are, `saved` does.
    pub fn absent(&self, saved: Option<(&[String], &Data)>) -> Vec<Absent> {
        let named = |name: &String| Absent { name: name.clone(), client_urls: Vec::new() };
        let mut all: Vec<_> = match &self.live.members {
            Some(members) => {
                // One that has no URL has never started.
                let members = members.iter().filter(|member| !member.client_urls.is_empty());
                members.map(|it| Absent { name: it.name.clone(), client_urls: it.client_urls.clone() }).collect()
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
pub fn check_fenced(env: &Env, fenced: &[String], absent: &[Absent], machines: &[Machine]) -> Result<(), Failure> {
    let is_known = |name: &&String| {
        absent.iter().any(|it| it.name == **name)
            || machines.iter().any(|it| it.is_named(name))
            || host(env, name).is_ok()
    };
    let Some(unknown) = fenced.iter().find(|name| !is_known(name)) else { return Ok(()) };
    let known: Vec<_> = absent.iter().map(|it| &it.name).chain(machines.iter().map(|it| &it.host)).collect();
    let detail = format!("--fenced names {unknown}, which is not a member or a host");
    Err(invalid(detail, format!("There are {}.", names(&known, 12))))
}
