//! Which resource takes the most room in etcd, from its number of keys and a few of its values.

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_core::analysis::Facts;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, World};
use quorate_core::sources::api_metrics::Largest;
use quorate_core::sources::etcd_contents;

use super::{Access, Answers, Load, Poll, seconds};
use crate::etcd::Address;
use crate::etcd::objects::Reader;
use crate::registry::Store;
use crate::stored::{Depth, keys};

const MAX_FOLDERS: usize = 500;
const MAX_MEASURED: usize = 15;
const MAX_KEYS: usize = 5_000;
const VALUES_MEASURED: usize = 5;

#[derive(Default)]
pub struct EtcdContents;

/// Secrets are counted but never read, so they have no size.
async fn measure(store: &Store, folder: &str, objects: usize) -> Result<Largest, Failure> {
    let mut all = Vec::new();
    let keep = |entry: crate::stored::Entry| {
        all.push(entry.key);
        all.len() < MAX_KEYS
    };
    store.scan(folder, Depth::Keys, keep).await?;
    let mut sizes = Vec::new();
    for key in all.iter().step_by(all.len().div_ceil(VALUES_MEASURED).max(1)) {
        sizes.extend(store.entry(key).await?.map(|entry| entry.value.len()));
    }
    let mut namespaces: BTreeMap<&str, usize> = BTreeMap::new();
    all.iter()
        .filter_map(|key| key.strip_prefix(folder)?.split_once('/'))
        .for_each(|(namespace, _)| *namespaces.entry(namespace).or_default() += 1);
    Ok(Largest {
        resource: clean(
            &folder
                .trim_end_matches('/')
                .rsplit('/')
                .collect::<Vec<_>>()
                .join(".")
                .replace("minions", "nodes")
                .replace("specs.", ""),
        ),
        objects: Some(objects),
        bytes: (sizes.iter().sum::<usize>() * objects).checked_div(sizes.len()).map(|bytes| bytes as u64),
        namespace: namespaces.into_iter().find(|(_, count)| count * 2 > all.len()).map(|(name, _)| clean(name)),
    })
}

impl Poll for EtcdContents {
    type Answer = Largest;
    type Question = String;
    const LOAD: Load = Load::None;

    fn question(&mut self, facts: &Facts) -> Option<String> {
        etcd_contents::wanted(facts)
    }

    fn pause(&self, _: &Facts, _: Duration) -> Duration {
        seconds(60)
    }

    async fn read(&mut self, access: &Access, world: &World, url: &String) -> Answers<Self> {
        let Ok(address) = Address::parse(url, true) else { return Ok(Vec::new()) };
        let reader = Reader::connect(&address, access.etcd.as_ref().map_err(Failure::clone)?).await?;
        let (store, mut counts, mut all) = (Store::Etcd(reader.clone().into()), Vec::new(), Vec::new());
        for folder in store.folders().await?.into_iter().take(MAX_FOLDERS) {
            counts.push((reader.count(&folder).await?, folder));
        }
        counts.sort_by(|a, b| b.cmp(a));
        for (objects, folder) in counts.iter().take(MAX_MEASURED) {
            all.push(measure(&store, folder, *objects).await?);
        }
        let in_use = world
            .etcd
            .value
            .iter()
            .flat_map(|it| &it.endpoints)
            .flat_map(|it| &it.status)
            .map(|it| it.size_in_use)
            .max();
        let largest = all.iter().max_by_key(|it| it.bytes).filter(|it| it.bytes.map(|bytes| bytes * 3) > in_use);
        let are_secrets_most = counts.first().is_some_and(|(_, folder)| folder == keys::SECRETS);
        Ok(Vec::from_iter(largest.or(all.first().filter(|_| are_secrets_most)).cloned()))
    }
}
