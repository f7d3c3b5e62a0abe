//! Calico's resources, where it keeps them in etcd itself.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{Client, GetOptions, SortOrder, SortTarget};
use quorate_core::model::{CalicoStore, Event, Failure, Problem, invalid};

use super::endpoint::{connect, within};
use super::{Address, Credentials};
use crate::Sink;
use crate::manifests::Sorted;
use crate::objects::Catalogue;

const ROOT: &str = "/calico/resources/v3/projectcalico.org";
const PLURALS: [&str; 8] = [
    "nodes",
    "bgppeers",
    "bgpconfigurations",
    "ippools",
    "clusterinformations",
    "felixconfigurations",
    "globalnetworkpolicies",
    "hostendpoints",
];
const EVERY: Duration = Duration::from_secs(2);
const WHEN_ABSENT_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct CalicoEtcd {
    pub credentials: Credentials,
    pub addresses: Vec<Address>,
    /// It was named as Calico's. Otherwise we only try the control plane's, and a failure there is not reported.
    pub named: bool,
}

/// For each kind, how many there are and the last revision that touched one.
type Signature = Vec<(i64, i64)>;

pub async fn follow(mut etcd: CalicoEtcd, catalogue: Arc<Catalogue>, sink: Sink) {
    let mut known: Option<(Signature, CalicoStore)> = None;
    let mut connection = None;
    let next_step = "Check [calico.etcd] in the settings.";
    let absent = || Failure::new(Problem::NotInstalled, "etcd holds no Calico resources", next_step);
    loop {
        let mut outcome = Err(absent());
        for _ in 0..etcd.addresses.len() {
            let address = &etcd.addresses[0];
            let attempt = async {
                let mut client = match connection.take() {
                    Some(client) => client,
                    None => connect(address, &etcd.credentials).await?,
                };
                refresh(&mut client, &address.url, &catalogue, &mut known).await.map(|()| connection = Some(client))
            };
            match attempt.await {
                Ok(()) => {
                    outcome = known.as_ref().map(|(_, store)| store.clone()).ok_or_else(absent);
                    break;
                }
                Err(failure) if etcd.named || known.is_some() => outcome = Err(failure),
                Err(_) => {}
            }
            // The kept connection is always to the first.
            etcd.addresses.rotate_left(1);
        }
        sink.send(Event::CalicoStore(outcome)).await;
        tokio::time::sleep(if known.is_some() || etcd.named { EVERY } else { WHEN_ABSENT_EVERY }).await;
    }
}

async fn refresh(
    client: &mut Client,
    url: &str,
    catalogue: &Catalogue,
    known: &mut Option<(Signature, CalicoStore)>,
) -> Result<(), Failure> {
    let mut signature = Vec::new();
    for plural in PLURALS {
        let keys = GetOptions::new().with_prefix().with_keys_only();
        let newest = keys.with_sort(SortTarget::Mod, SortOrder::Descend).with_limit(1);
        let answer = within(url, client.get(format!("{ROOT}/{plural}/"), Some(newest))).await?;
        signature.push((answer.count(), answer.kvs().first().map_or(0, |kv| kv.mod_revision())));
    }
    if known.as_ref().map_or(signature.iter().all(|(count, _)| *count == 0), |(earlier, _)| *earlier == signature) {
        return Ok(());
    }
    let mut sorted = Sorted::default();
    for plural in PLURALS {
        let mut from = format!("{ROOT}/{plural}/").into_bytes();
        loop {
            // `0` is the character after `/`, so this is the end of the prefix.
            let options = GetOptions::new().with_range(format!("{ROOT}/{plural}0")).with_limit(200);
            let page = within(url, client.get(from, Some(options))).await?;
            for kv in page.kvs() {
                if serde_json::from_slice(kv.value()).and_then(|json| sorted.add(catalogue, json, None)).is_err() {
                    let detail = format!("{} is not JSON", String::from_utf8_lossy(kv.key()));
                    return Err(invalid(detail, "Look at it with calicoctl."));
                }
            }
            let Some(last) = page.kvs().last().filter(|_| page.more()) else { break };
            from = [last.key(), &[0]].concat();
        }
    }
    *known = Some((signature, sorted.calico));
    Ok(())
}
