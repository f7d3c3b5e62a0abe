//! The kinds that the panes watch, turned from stored entries into the Events that a watch would send.

use std::sync::Arc;

use quorate_core::model::text::clean;
use quorate_core::model::{
    CALICO_APIS, CALICO_NAMESPACES, CalicoPart, Event, Failure, Labels, PodQuery, Problem, Update, group_of, invalid,
};
use quorate_core::sources::kept::Kind;
use serde_json::Value;

use super::Store;
use crate::kubedb;
use crate::kubernetes::calico::{self, install};
use crate::kubernetes::decode::{self, parsed};
use crate::stored::{Entry, keys};

#[derive(Clone)]
pub struct Feed {
    /// What its keys begin with. The rest of a key is the name that the World knows the object by.
    pub start: String,
    /// The CRD without which the kind does not exist.
    definition: Option<String>,
    /// Another group that may hold the kind, with its plural.
    alternative: Option<(&'static str, &'static str)>,
    is_wanted: Arc<dyn Fn(&Value) -> bool + Send + Sync>,
    event: Arc<dyn Fn(Update<String>) -> Event + Send + Sync>,
}

fn typed<T>(update: Update<String>, decode: impl Fn(&str) -> serde_json::Result<T>) -> Update<T> {
    let one = |json: String| decode(&json);
    let decoded = match update {
        Update::Listed(all) => all.into_iter().map(one).collect::<Result<_, _>>().map(Update::Listed),
        Update::Put(json) => one(json).map(Update::Put),
        Update::Deleted(name) => Ok(Update::Deleted(name)),
        Update::Resumed => Ok(Update::Resumed),
        Update::Failed(failure) => Ok(Update::Failed(failure)),
    };
    let wrong = |error| invalid(format!("a stored object: {error}"), "Report this as a bug.");
    decoded.unwrap_or_else(|error| Update::Failed(wrong(error)))
}

impl Store {
    /// Whether calico-node has left `crd.projectcalico.org` behind.
    pub async fn uses_v3_crds(&self) -> Result<bool, Failure> {
        for namespace in CALICO_NAMESPACES {
            let key = format!("{}{namespace}/{}", keys::folder("apps", "daemonsets"), install::DAEMON_SET);
            if self.get(&key).await?.is_some_and(|object| install::daemon_set(&object).uses_v3_crds) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Feed {
    fn new<T: 'static>(
        start: String,
        decode: impl Fn(&str) -> serde_json::Result<T> + Send + Sync + 'static,
        event: impl Fn(Update<T>) -> Event + Send + Sync + 'static,
    ) -> Self {
        let event = Arc::new(move |update| event(typed(update, &decode)));
        Self { start, definition: None, alternative: None, is_wanted: Arc::new(|_| true), event }
    }

    fn only(self, is_wanted: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self { is_wanted: Arc::new(is_wanted), ..self }
    }

    fn custom<T: 'static>(group: &str, plural: &str, read: fn(&Value) -> T, event: fn(Update<T>) -> Event) -> Self {
        let feed = Self::new(keys::folder(group, plural), parsed(read), event);
        Self { definition: Some(format!("{plural}.{group}")), ..feed }
    }

    fn of_calico<T: 'static>(plural: &'static str, read: fn(&Value) -> T, event: fn(Update<T>) -> Event) -> Self {
        let [usual, native] = CALICO_APIS.map(group_of);
        Self { alternative: Some((native, plural)), ..Self::custom(usual, plural, read, event) }
    }

    /// For the group that this store has the kind in.
    pub async fn found_in(&self, store: &Store) -> Result<Self, Failure> {
        let Some((group, plural)) = self.alternative else { return Ok(self.clone()) };
        let other =
            Self { definition: Some(format!("{plural}.{group}")), start: keys::folder(group, plural), ..self.clone() };
        let is_moved = other.lacking(store).await?.is_none()
            && (self.lacking(store).await?.is_some() || store.uses_v3_crds().await?);
        Ok(if is_moved { other } else { self.clone() })
    }

    /// Its CRD, if the store has none.
    async fn lacking(&self, store: &Store) -> Result<Option<&String>, Failure> {
        let Some(name) = &self.definition else { return Ok(None) };
        Ok(store.entry(&format!("{}{name}", keys::DEFINITIONS)).await?.is_none().then_some(name))
    }

    pub fn nodes() -> Self {
        Self::new(keys::folder("", "nodes"), decode::node, Event::Nodes)
    }

    pub fn calico() -> [Self; 7] {
        let daemon_set = |update| Event::CalicoPart(CalicoPart::DaemonSet, update);
        let version = |update| Event::CalicoPart(CalicoPart::ClusterInformation, update);
        let felix = |update| Event::CalicoPart(CalicoPart::FelixConfiguration, update);
        let config_map = "configmaps/kube-system/calico-config".into();
        [
            Self::of_calico("bgppeers", calico::bgp_peer, Event::BgpPeers),
            Self::of_calico("bgpconfigurations", calico::bgp_config, Event::BgpConfigs),
            Self::of_calico("ippools", calico::ip_pool, Event::IpPools),
            Self::new(config_map, parsed(calico::settings), Event::CalicoSettings)
                .only(|json| json["metadata"]["name"] == "calico-config"),
            Self::new(keys::folder("apps", "daemonsets"), parsed(install::daemon_set), daemon_set)
                .only(|json| json["metadata"]["name"] == install::DAEMON_SET),
            Self::of_calico("clusterinformations", install::resource, version),
            Self::of_calico("felixconfigurations", install::resource, felix),
        ]
    }

    pub fn kubedb() -> [Self; 2] {
        [
            Self::custom("kubedb.com", "etcds", kubedb::decode::database, Event::Databases),
            Self::custom("ops.kubedb.com", "etcdopsrequests", kubedb::decode::request, Event::OpsRequests),
        ]
    }

    pub fn kind(kind: &'static Kind) -> Self {
        let (plural, group) = kind.plural_and_group();
        let event = |update: Update<_>| Event::Kind(kind.resource.into(), update.without_empty());
        Self::new(keys::folder(group, plural), |json| kind.decode(json, false), event)
            .only(|json| kind.namespace.is_none_or(|name| json["metadata"]["namespace"] == name))
    }

    pub fn pods(query: PodQuery, selects: impl Fn(&Labels) -> bool + Send + Sync + 'static) -> Self {
        let start = format!("{}{}/", keys::folder("", "pods"), query.namespace);
        Self::new(start, decode::pod, move |update| Event::Pods(query.clone(), update))
            .only(move |json| selects(&serde_json::from_value(json["metadata"]["labels"].clone()).unwrap_or_default()))
    }

    /// Fails only if the store does. A kind that cannot be decoded whole is reported in its Event.
    pub async fn list(&self, store: &Store) -> Result<Event, Failure> {
        if let Some(name) = self.lacking(store).await? {
            let absent = Failure::new(Problem::NotInstalled, format!("etcd holds no CRD {name}"), "Nothing to do.");
            return Ok(self.failed(absent));
        }
        let mut all = Vec::new();
        let keep = |json| {
            all.extend(Some(json).filter(|json| (self.is_wanted)(json)).map(slim));
            true
        };
        let skipped = store.decodable(&self.start, keep).await?;
        Ok((self.event)(skipped.outcome(&self.start).map_or_else(Update::Failed, |()| Update::Listed(all))))
    }

    pub fn failed(&self, failure: Failure) -> Event {
        (self.event)(Update::Failed(failure))
    }

    /// `None` if the entry cannot be decoded, after which only a new list can be trusted.
    pub fn change(&self, entry: &Entry, deleted: bool) -> Option<Event> {
        let folder = &self.start[..self.start.rfind('/')? + 1];
        let object = if deleted { None } else { Some(entry.object().ok()?) };
        Some((self.event)(match object.filter(|json| (self.is_wanted)(json)) {
            Some(json) => Update::Put(slim(json)),
            None => Update::Deleted(clean(entry.key.strip_prefix(folder)?)),
        }))
    }
}

/// These are most of a Node's size, and a list holds thousands of them at once.
fn slim(mut json: Value) -> String {
    for (part, field) in [("metadata", "managedFields"), ("status", "images")] {
        json.get_mut(part).and_then(|part| part.as_object_mut()?.remove(field));
    }
    json.to_string()
}
