//! Tries the conversion webhooks, by asking for one object in each version.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use quorate_core::analysis::Facts;
use quorate_core::model::{Failure, LastChange, World, json};
use quorate_core::sources::conversions::{self, Conversion};
use quorate_core::sources::definitions;

use super::{Access, Answers, Load, Poll, seconds};
use crate::kubernetes::endpoints::backend;
use crate::kubernetes::list::METADATA_ONLY;
use crate::kubernetes::{Api, encode};

const MAX_VERSIONS: usize = 3;

#[derive(Default)]
pub struct Conversions {
    /// By name and generation, since a CRD is large.
    known: BTreeMap<(String, usize), Converted>,
}

#[derive(Default)]
struct Converted {
    lists: Vec<String>,
    service: Option<(String, String)>,
    changed: Option<LastChange>,
}

async fn definition(api: &Api, name: &str) -> Result<Converted, Failure> {
    let (plural, group) = definitions::RESOURCE.split_once('.').unwrap_or_default();
    let object = api.json(&format!("/apis/{group}/v1/{plural}/{}", encode(name))).await?.unwrap_or_default();
    let (spec, service) = (&object["spec"], &object["spec"]["conversion"]["webhook"]["clientConfig"]["service"]);
    let (plural, group) = name.split_once('.').unwrap_or_default();
    let served = json::items(&spec["versions"])
        .iter()
        .filter(|it| it["served"] == true && spec["conversion"]["strategy"] == "Webhook");
    let list = |version: &str| format!("/apis/{}/{}/{}?limit=1", encode(group), encode(version), encode(plural));
    Ok(Converted {
        lists: served.filter_map(|it| it["name"].as_str()).rev().take(MAX_VERSIONS).map(list).collect(),
        service: json::text(&service["namespace"]).zip(json::text(&service["name"])),
        changed: LastChange::of(&object, "/f:spec/f:conversion"),
    })
}

async fn try_out(
    api: &Api,
    name: &str,
    Converted { lists, service, changed }: &Converted,
) -> Result<Option<Conversion>, Failure> {
    let failing = |error| {
        let service = service.as_ref().map(|(namespace, name)| format!("{namespace}/{name}"));
        Some(Conversion { definition: name.into(), service, error, changed: changed.clone() })
    };
    for list in lists {
        // With a limit and no selector, the true error comes instead of a 429.
        let answer = api.ask(list, METADATA_ONLY).await?;
        if answer.status == 403 {
            let Some((namespace, name)) = service else { break };
            return Ok(backend(api, namespace, name).await?.filter(|it| it.ready == 0).and_then(|_| failing(None)));
        } else if let Some(error) =
            (answer.status >= 400).then(|| answer.message()).filter(|it| it.contains("conversion webhook"))
        {
            return Ok(failing(json::message(&error.into())));
        }
    }
    Ok(None)
}

impl Poll for Conversions {
    type Answer = Conversion;
    type Question = Vec<(String, usize)>;
    const LOAD: Load = Load::Heavy;

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        Some(conversions::wanted(facts.world)).filter(|all| !all.is_empty())
    }

    fn pause(&self, _: &Facts, _: Duration) -> Duration {
        seconds((2 * self.known.values().map(|it| it.lists.len() as u64).sum::<u64>()).max(6))
    }

    async fn read(&mut self, access: &Access, _: &World, wanted: &Self::Question) -> Answers<Self> {
        let api = access.api()?;
        self.known.retain(|key, _| wanted.contains(key));
        for key in wanted {
            if !self.known.contains_key(key) {
                self.known.insert(key.clone(), definition(api, &key.0).await?);
            }
        }
        Ok(try_join_all(self.known.iter().map(|((name, _), it)| try_out(api, name, it)))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}
