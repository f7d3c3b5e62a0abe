//! Finds what a write to a backend group overwrote.
//!
//! The group has no version, and reading it back shows only our own write. Its list of operations shows the others.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_core::model::Failure;
use quorate_core::model::text::{clean, names};
use tokio::time::timeout;

use super::Conflict;
use super::alb::{Settings, current_settings, settings, settings_after};
use crate::transport;
use crate::yandex::Client;
use crate::yandex::api::apploadbalancer::v1 as alb;
use crate::yandex::api::operation::{Operation, operation::Result as Ending};

/// Short, because a step down must not wait long.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const RUNNING_OPERATION_TIMEOUT: Duration = Duration::from_secs(10);

pub struct History<'a> {
    client: &'a Client,
    group: &'a str,
    /// The operations that had ended before we read the group.
    ended: Result<BTreeSet<String>, Failure>,
}

/// All pages, since the API promises no order.
async fn list(client: &Client, group: &str) -> Result<Vec<Operation>, Failure> {
    let ask = |page_token| alb::ListBackendGroupOperationsRequest {
        backend_group_id: group.into(),
        page_size: 1_000,
        page_token,
    };
    let all = client.list(&alb::BACKENDGROUP_LIST_OPERATIONS, ask, |page| (page.operations, page.next_page_token));
    timeout(LIST_TIMEOUT, all).await.map_err(|_| transport::too_slow("Yandex Cloud", LIST_TIMEOUT))?
}

impl<'a> History<'a> {
    /// Waits for a change that is still running, so that the read includes it.
    pub async fn before_read(client: &'a Client, group: &'a str) -> Self {
        let mut all = list(client, group).await;
        if let Some(running) = all.iter().flatten().find(|it| !it.done).cloned() {
            // Whether it succeeded does not matter here.
            let _ = client.await_operation(running, RUNNING_OPERATION_TIMEOUT).await;
            all = list(client, group).await;
        }
        Self { client, group, ended: all.map(|all| all.into_iter().filter(|it| it.done).map(|it| it.id).collect()) }
    }

    /// `read` is the backends that our write was made from.
    pub async fn conflict(&self, ours: Option<String>, read: &[u8]) -> Option<Conflict> {
        self.compare(ours, read).await.unwrap_or_else(|why| {
            let command = format!("yc application-load-balancer backend-group list-operations {}", self.group);
            let report = format!("Whether it overwrote another change is not known: {}. See `{command}`.", why.detail);
            Some(Conflict::Unchecked(report))
        })
    }

    async fn compare(&self, ours: Option<String>, read: &[u8]) -> Result<Option<Conflict>, Failure> {
        let ended = self.ended.as_ref().map_err(Failure::clone)?;
        let mut others = list(self.client, self.group).await?;
        others.retain(|it| !ended.contains(&it.id) && Some(&it.id) != ours.as_ref());
        others.retain(|it| !matches!(it.result, Some(Ending::Error(_))));
        if others.is_empty() {
            return Ok(None);
        }
        let (read, now) = (settings(read)?, current_settings(self.client, self.group).await?);
        let (mut overwrote, mut unknown) = (Vec::new(), Vec::new());
        for operation in others {
            let (id, who) = (clean(&operation.id), clean(&operation.created_by));
            let change = format!("a change that {who} made at the same time (`yc operation get {id}`)");
            let theirs = match &operation.result {
                Some(Ending::Response(response)) => settings_after(response),
                _ => None,
            };
            match theirs.map(|theirs| lost(&read, &theirs, &now)) {
                Some(lost) if lost.is_empty() => {}
                Some(lost) => overwrote.push(format!("It overwrote {change}. Lost: {}.", names(&lost, 8))),
                None => unknown.push(format!("It may conflict with {change}.")),
            }
        }
        Ok(match overwrote.is_empty() {
            true => (!unknown.is_empty()).then(|| Conflict::Unchecked(unknown.join(" "))),
            false => Some(Conflict::Overwrote([overwrote, unknown].concat().join(" "))),
        })
    }
}

/// What `theirs` changed in `read`, and `now` does not hold.
fn lost(read: &Settings, theirs: &Settings, now: &Settings) -> Vec<String> {
    let mut all = Vec::new();
    for backend in read.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
        match (read.get(backend), theirs.get(backend), now.get(backend)) {
            (None, Some(_), None) => all.push(format!("the new backend {backend}")),
            (Some(_), None, Some(_)) => all.push(format!("the removal of the backend {backend}")),
            (Some(read), Some(theirs), Some(now)) => {
                let owner = if backend.is_empty() { "the group" } else { backend.as_str() };
                for name in read.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                    match theirs.get(name) {
                        value if value == read.get(name) || value == now.get(name) => {}
                        Some(weight) if *name == "weight" => {
                            all.push(format!("the weight {} of {owner}", String::from_utf8_lossy(weight)));
                        }
                        _ => all.push(format!("the {name} of {owner}")),
                    }
                }
            }
            _ => {}
        }
    }
    all
}
