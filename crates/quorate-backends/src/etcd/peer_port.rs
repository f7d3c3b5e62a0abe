//! A member that starts without quorum serves no client, but its peer port still lists the members.

use std::time::Duration;

use quorate_core::model::Member;
use serde_json::Value;

use super::{Address, Credentials, dial};
use crate::json::{items, text};

/// etcd answers at once, but closes the connection only after 5 s.
const REPLY_TIMEOUT: Duration = Duration::from_secs(12);

pub async fn members_at_peer_port(url: &str, credentials: &Credentials) -> Option<Vec<Member>> {
    let address = Address::parse(url, true).ok()?;
    let page = tokio::time::timeout(REPLY_TIMEOUT, dial::page(&address, credentials, "/members")).await;
    let list: Vec<Value> = serde_json::from_str(page.ok()?.ok()?.split_once("\r\n\r\n")?.1).ok()?;
    let member = |it: &Value| {
        let urls =
            items(&it["clientURLs"]).iter().filter_map(|url| Some(Address::parse(url.as_str()?, true).ok()?.url));
        Some(Member {
            id: it["id"].as_u64()?,
            name: text(&it["name"]).unwrap_or_default(),
            client_urls: urls.collect(),
            learner: it["isLearner"] == true,
        })
    };
    list.iter().map(member).collect::<Option<Vec<_>>>().filter(|members| !members.is_empty())
}
