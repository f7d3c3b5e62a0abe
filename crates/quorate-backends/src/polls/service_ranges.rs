//! How full the range of Service addresses is.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use ipnet::Ipv4Net;
use quorate_core::analysis::Facts;
use quorate_core::model::{PodRole, World, json};
use quorate_core::sources::service_ranges::ServiceRange;
use serde_json::Value;

use super::{Access, Answers, Load, Poll, seconds};
use crate::kubernetes::Api;
use crate::kubernetes::list::{self, METADATA_ONLY};

/// So many can go within a minute.
const FEW_FREE: usize = 300;

#[derive(Default)]
pub struct ServiceRanges {
    last: Option<ServiceRange>,
    /// The number of Services when they were last looked at one by one.
    listed: Option<usize>,
}

impl Poll for ServiceRanges {
    type Answer = ServiceRange;
    /// The API server's flag.
    type Question = Option<String>;
    const LOAD: Load = Load::Heavy;

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        Some(facts.world.pods_of(PodRole::ControlPlane).find_map(|pod| pod.service_ranges.clone()))
    }

    fn pause(&self, _: &Facts, _: Duration) -> Duration {
        seconds(if self.last.as_ref().is_some_and(|it| it.size < it.used + FEW_FREE) { 6 } else { 60 })
    }

    async fn read(&mut self, access: &Access, _: &World, flag: &Self::Question) -> Answers<Self> {
        let api = access.api()?;
        let objects = api.json("/apis/networking.k8s.io/v1/servicecidrs").await?.unwrap_or_default();
        let stated = json::items(&objects["items"])
            .iter()
            .flat_map(|it| json::items(&it["spec"]["cidrs"]))
            .filter_map(Value::as_str);
        let all = stated.chain(flag.iter().flat_map(|flag| flag.split(','))).filter_map(|range| range.parse().ok());
        let ranges = Ipv4Net::aggregate(&all.collect());
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let page: Value =
            serde_json::from_slice(&api.open("/api/v1/services?limit=1", METADATA_ONLY).await?.whole().await?)
                .unwrap_or_default();
        let services = json::items(&page["items"]).len() + json::count(&page["metadata"]["remainingItemCount"]);
        let mut range = ServiceRange {
            ranges: ranges.iter().map(ToString::to_string).collect(),
            name: json::text(&objects["items"][0]["metadata"]["name"]),
            size: ranges.iter().map(|range| range.hosts().size_hint().0).sum(),
            used: services,
            ..ServiceRange::default()
        };
        if let Some(last) = self.last.take().filter(|last| self.listed == Some(services) && last.size == range.size) {
            range = last;
        } else if range.is_nearly_full() {
            // Headless Services and those of other families take no address.
            let mut namespaces: BTreeMap<String, usize> = BTreeMap::new();
            let count = |service: Value| {
                let mut addresses = json::items(&service["spec"]["clusterIPs"])
                    .iter()
                    .filter_map(|it| it.as_str()?.parse::<Ipv4Addr>().ok());
                if addresses.any(|address| ranges.iter().any(|range| range.contains(&address))) {
                    *namespaces
                        .entry(json::text(&service["metadata"]["namespace"]).unwrap_or_default())
                        .or_default() += 1;
                    range.newest = range.newest.max(json::time(&service["metadata"]["creationTimestamp"]));
                }
            };
            list::pages(api, "/api/v1/services?", Api::JSON, count).await?;
            (range.used, self.listed) = (namespaces.values().sum(), Some(services));
            range.busiest = namespaces.into_iter().max_by_key(|(_, services)| *services);
        } else {
            self.listed = None;
        }
        Ok(vec![self.last.insert(range).clone()])
    }
}
