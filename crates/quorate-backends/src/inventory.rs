//! Reads many kinds once, from the API server or from what etcd stores. They change slowly and can be huge.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use quorate_core::model::text::clean;
use quorate_core::model::{CALICO_APIS, CALICO_STORAGE, Failure, Inventory, Object, ObjectRef, Problem, group_of};
use serde_json::Value;

use super::kubernetes::Api;
use super::kubernetes::calico::install;
use super::kubernetes::list::{MAX_OF_A_KIND, METADATA_ONLY, Served, deprecated_calls, pages_of, too_many};
use super::objects::{self, Catalogue, Kind, helm_release};
use super::registry::Store;
use crate::host::Host;
use crate::json;
use crate::stored::keys;

const MAX_CONCURRENT: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// Read the on-demand kinds too.
    pub thorough: bool,
    /// Group and kind of those whose API an upgrade removes. `None` if no upgrade is in question.
    pub removed: Option<Vec<(String, String)>>,
    /// The minor that such an upgrade starts from.
    pub minor: Option<u32>,
    /// Labels to look for in all other custom resources.
    pub mentions: Vec<String>,
}

/// Where objects are read from.
#[derive(Clone)]
pub enum Origin {
    Api(Api),
    Store(Store),
}

struct Lister<'a> {
    source: Source<'a>,
    /// The API group that Calico has migrated away from. Its objects are still there, but nothing reads them.
    dead_group: Option<&'static str>,
}

enum Source<'a> {
    Api(&'a Api, Served),
    Store(&'a Store),
}

impl<'a> Lister<'a> {
    async fn of(origin: &'a Origin) -> Result<Self, Failure> {
        let (source, has_migrated) = match origin {
            Origin::Api(api) => {
                let served = Served::discover(api).await?;
                let serves_both = CALICO_APIS.iter().all(|it| served.0.contains_key(group_of(it)));
                (Source::Api(api, served), serves_both && install::uses_v3_crds(api).await?)
            }
            Origin::Store(store) => (Source::Store(store), store.uses_v3_crds().await?),
        };
        Ok(Self { source, dead_group: has_migrated.then(|| group_of(CALICO_STORAGE)) })
    }

    /// Calls `each` with every object of a kind and its API version.
    async fn each(&self, kind: &Kind, accept: &'static str, mut each: impl FnMut(&str, Value)) -> Result<(), Failure> {
        let mut kind = kind.clone();
        kind.groups.retain(|group| Some(group.as_str()) != self.dead_group);
        let store = match &self.source {
            Source::Api(api, served) => return served.each(api, &kind, accept, each).await,
            Source::Store(store) => store,
        };
        let mut read = 0;
        // Later groups are other names for the first.
        for group in &kind.groups {
            let visit = |json: Value| {
                read += 1;
                let version = json["apiVersion"].as_str().unwrap_or_default().to_owned();
                (read <= MAX_OF_A_KIND).then(|| each(&version, json)).is_some()
            };
            store.objects(&keys::folder(group, &kind.plural()), visit).await?;
            if read > 0 {
                break;
            }
        }
        if read > MAX_OF_A_KIND { Err(too_many()) } else { Ok(()) }
    }
}

pub async fn read(
    origin: &Origin,
    hosts: &[Host],
    catalogue: &Catalogue,
    survey: &Survey,
) -> Result<Inventory, Failure> {
    let lister = Lister::of(origin).await?;
    let mut inventory = Inventory { thorough: survey.thorough, ..Inventory::default() };
    let wanted = catalogue.kinds.iter().filter(|kind| survey.thorough || !kind.on_demand);
    let mut kinds: Vec<_> = wanted.map(|kind| (kind.clone(), Api::JSON)).collect();
    if let Some(removed) = &survey.removed {
        let unlisted =
            removed.iter().filter(|(group, kind)| catalogue.kinds.iter().all(|known| !known.is(group, kind)));
        kinds.extend(unlisted.map(|(group, kind)| (Kind::bare(group, kind), METADATA_ONLY)));
        inventory.deprecated_calls = Some(match origin {
            Origin::Api(api) => deprecated_calls(api).await,
            Origin::Store(_) => {
                Err(Failure::new(Problem::NotConfigured, "only an API server counts them", "Check a live cluster too."))
            }
        });
    }
    let lister = &lister;
    let one = |(kind, accept): (Kind, &'static str)| async move {
        let mut objects = Vec::new();
        let keep = |version: &str, mut json| objects.push(Arc::new(objects::object(&kind, version, &mut json, None)));
        let outcome = lister.each(&kind, accept, keep).await;
        (kind.kind, objects, outcome)
    };
    let reads: Vec<_> = kinds.into_iter().map(one).collect();
    let mut results = futures::stream::iter(reads).buffered(MAX_CONCURRENT);
    while let Some((kind, objects, outcome)) = results.next().await {
        inventory.objects.extend(objects);
        inventory.unread.extend(outcome.err().map(|failure| (kind, failure)));
    }
    if survey.removed.is_some() {
        config_maps(origin, survey.minor, &mut inventory).await;
        helm_releases(origin, &mut inventory).await;
        for (host, outcome) in hosts.iter().zip(join_all(hosts.iter().map(Host::settings)).await) {
            match outcome {
                Ok(objects) => inventory.objects.extend(objects.into_iter().map(Arc::new)),
                Err(why) => inventory.left_out.push((format!("The settings on {}", host.name()), why)),
            }
        }
    }
    if !survey.mentions.is_empty() {
        search(lister, catalogue, &survey.mentions, &mut inventory).await;
    }
    Ok(inventory)
}

/// Those that configure the programs which an upgrade replaces.
async fn config_maps(origin: &Origin, minor: Option<u32>, inventory: &mut Inventory) {
    let of_kubelet = minor.filter(|minor| *minor < 24).map(|minor| format!("kubelet-config-1.{minor}"));
    for name in ["kubeadm-config", of_kubelet.as_deref().unwrap_or("kubelet-config"), "kube-proxy", "coredns"] {
        let id = ObjectRef::of("v1", "ConfigMap", Some("kube-system"), name);
        let outcome = match origin {
            Origin::Api(api) => api.object(&id).await,
            Origin::Store(store) => store.get(&keys::of(&id)).await,
        };
        let object = |mut json| Arc::new(objects::object(&Kind::bare("", "ConfigMap"), "v1", &mut json, None));
        match outcome {
            Ok(json) => inventory.objects.extend(json.map(object)),
            Err(why) => inventory.left_out.push((id.to_string(), why)),
        }
    }
}

/// They are Secrets, which no role that quorate ships may list. So a refusal is stated, and does not fail the check.
async fn helm_releases(origin: &Origin, inventory: &mut Inventory) {
    const DEPLOYED: &str = "/api/v1/secrets?labelSelector=owner%3Dhelm,status%3Ddeployed";
    let passed_over = |detail: &str| {
        Failure::new(Problem::NotConfigured, detail, "Check each release: helm get manifest NAME | quorate check -f -")
    };
    let keep = |secret: Value| match helm_release::object(&secret) {
        Ok(release) => inventory.objects.extend(release.map(Arc::new)),
        Err(why) => inventory.left_out.push((format!("Secret/{}", json::key(&secret)), passed_over(&why))),
    };
    let why = match origin {
        // One may have a megabyte.
        Origin::Api(api) => match pages_of(20, api, DEPLOYED, "", Api::JSON, keep).await {
            Ok(_) => return,
            Err(why) if why.problem == Problem::Forbidden => passed_over("it requires the right to list Secrets"),
            Err(why) => why,
        },
        Origin::Store(_) => passed_over("Secrets are only read from an API server"),
    };
    inventory.left_out.push(("Helm's stored releases".into(), why));
}

async fn search(lister: &Lister<'_>, catalogue: &Catalogue, labels: &[String], inventory: &mut Inventory) {
    let mut kinds = Vec::new();
    let definitions = Kind::bare("apiextensions.k8s.io", "CustomResourceDefinition");
    let listed = lister.each(&definitions, Api::JSON, |_, json| {
        let (group, names) = (&json["spec"]["group"], &json["spec"]["names"]);
        let [group, kind, plural] = [group, &names["kind"], &names["plural"]].map(|it| it.as_str().unwrap_or_default());
        if catalogue.kinds.iter().all(|known| !known.is(group, kind)) {
            kinds.push(Kind::bare(group, kind).with_plural(plural));
        }
    });
    inventory.unread.extend(listed.await.err().map(|failure| (definitions.kind.clone(), failure)));
    for kind in kinds {
        let searched = lister.each(&kind, Api::JSON, |version, mut json| {
            let Object { id, .. } = objects::object(&kind, version, &mut json, None);
            inventory.mentions.extend(objects::mentions(&id, &json, labels));
        });
        inventory.unread.extend(searched.await.err().map(|failure| (clean(&kind.kind), failure)));
    }
}

/// The network's objects, each with whether something owns it, cleaned for keeping.
pub async fn network_objects(origin: &Origin, catalogue: &Catalogue) -> Result<Vec<(Value, bool)>, Failure> {
    let lister = Lister::of(origin).await?;
    let mut all = Vec::new();
    for kind in catalogue.kinds.iter().filter(|kind| kind.network) {
        let keep = |version: &str, mut json: Value| {
            let owned = objects::object(kind, version, &mut json, None).owner.is_some();
            (json["apiVersion"], json["kind"]) = (version.into(), kind.kind.clone().into());
            all.push((objects::for_export(json), owned));
        };
        lister.each(kind, Api::JSON, keep).await?;
    }
    Ok(all)
}
