//! The pods and Events of the system's namespaces, as `kubectl get` lists them. They are read only while on screen.

mod etcd_sizes;

use futures::StreamExt;
use quorate_core::model::text::{age, clean};
use quorate_core::model::{Failure, LogLine, ObjectRef, Time, World, invalid};
use quorate_core::sources::system_workloads::is_system_namespace;
use serde_json::Value;

use crate::json::{self, items};
use crate::kubernetes::{Api, EventRow, decode, encode, fetch};

/// Of one request. A large cluster has thousands of pods in kube-system, and its API server may be struggling.
const LIMIT: usize = 500;
const MAX_NAMESPACES: usize = 40;
const MAX_CONCURRENT: usize = 4;
const LOG_LINES: usize = 200;
const AS_TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listed {
    Pods,
    Events,
    /// The etcd clusters that can be scaled. A row's key is the arguments for its present size.
    Etcds,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// What is in trouble first; for Events, the newest.
    pub rows: Vec<ListedRow>,
    /// The namespaces that hold more than was read.
    pub cut: Vec<String>,
    pub unread: Vec<(String, Failure)>,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListedRow {
    pub key: String,
    pub object: ObjectRef,
    pub is_troubled: bool,
    pub cells: Vec<String>,
    time: Option<Time>,
}

pub const POD_COLUMNS: [&str; 7] = ["NAMESPACE", "NAME", "READY", "STATUS", "RESTARTS", "AGE", "NODE"];
pub const ETCD_COLUMNS: [&str; 4] = ["ETCD", "MEMBERS", "REQUESTS", "LIMITS"];
pub const EVENT_COLUMNS: [&str; 5] = ["AGE", "TYPE", "REASON", "OBJECT", "MESSAGE"];

/// Without a namespace, it reads those of the system.
pub async fn read(api: &Api, world: &World, what: Listed, namespace: Option<&str>) -> Result<Listing, Failure> {
    if what == Listed::Etcds {
        return Ok(etcd_sizes::read(api, world).await);
    }
    let namespaces = match namespace {
        Some(one) => vec![one.to_owned()],
        None => system_namespaces(api).await,
    };
    let mut queries: Vec<_> = namespaces.into_iter().map(|namespace| (namespace, "")).collect();
    match what {
        // So that the control plane's pods, and those that do not run, are never among those left out.
        Listed::Pods => {
            let parts = [
                "&labelSelector=tier%3Dcontrol-plane",
                "&labelSelector=tier%21%3Dcontrol-plane&fieldSelector=status.phase%21%3DRunning",
                "&labelSelector=tier%21%3Dcontrol-plane&fieldSelector=status.phase%3DRunning",
            ];
            let split = |(namespace, _): (String, _)| match namespace == "kube-system" {
                true => parts.map(|part| (namespace.clone(), part)).to_vec(),
                false => vec![(namespace, "")],
            };
            queries = queries.into_iter().flat_map(split).collect();
        }
        // The Events of nodes are in `default`.
        _ => {
            queries.extend(namespace.is_none().then(|| ("default".into(), "&fieldSelector=involvedObject.kind%3DNode")))
        }
    }
    let pages: Vec<_> = queries.iter().map(|(namespace, filter)| page(api, what, namespace, filter)).collect();
    let pages: Vec<_> = futures::stream::iter(pages).buffered(MAX_CONCURRENT).collect().await;
    let mut listing = Listing { rows: Vec::new(), cut: Vec::new(), unread: Vec::new(), at: Time::now() };
    let asked = queries.len();
    for ((namespace, _), page) in queries.into_iter().zip(pages) {
        match page {
            Ok((rows, has_more)) => {
                listing.rows.extend(rows);
                listing.cut.extend(has_more.then(|| clean(&namespace)));
            }
            Err(why) => listing.unread.push((clean(&namespace), why)),
        }
    }
    if listing.unread.len() == asked {
        return Err(listing.unread.swap_remove(0).1);
    }
    listing.cut.dedup();
    listing.rows.sort_by_key(|row| (std::cmp::Reverse(row.time), !row.is_troubled));
    Ok(listing)
}

/// Of its worst container. If that is waiting after a crash, it is the run before.
pub async fn pod_log(api: &Api, pod: &ObjectRef) -> Result<Vec<LogLine>, Failure> {
    let pod =
        decode::pod(&fetch(api, pod).await?.to_string()).map_err(|error| invalid(error.to_string(), "Try again."))?;
    let has_crashed = pod.fault.as_ref().is_some_and(|fault| fault.exit.is_some() && fault.waiting.is_some());
    crate::logs::last_lines(api, &pod.worst_container(), has_crashed, LOG_LINES).await
}

async fn system_namespaces(api: &Api) -> Vec<String> {
    let all = api.list(&ObjectRef::of("v1", "Namespace", None, ""), None).await.unwrap_or_default();
    let names = all.iter().filter_map(|it| json::text(&it["metadata"]["name"]));
    let others = names.filter(|name| {
        is_system_namespace(name) && !["kube-system", "kube-public", "kube-node-lease"].contains(&name.as_str())
    });
    ["kube-system".to_owned()].into_iter().chain(others).take(MAX_NAMESPACES).collect()
}

/// Also says whether there are more.
async fn page(api: &Api, what: Listed, namespace: &str, filter: &str) -> Result<(Vec<ListedRow>, bool), Failure> {
    let (resource, accept) = if what == Listed::Pods { ("pods", AS_TABLE) } else { ("events", "application/json") };
    let path = format!("/api/v1/namespaces/{}/{resource}?limit={LIMIT}&includeObject=None{filter}", encode(namespace));
    let body = api.open(&path, accept).await?.whole().await?;
    let list: Value = serde_json::from_slice(&body).map_err(|error| invalid(error.to_string(), "Try again."))?;
    let rows = match what {
        Listed::Pods => {
            items(&list["rows"]).iter().map(|row| pod(namespace, &list["columnDefinitions"], row)).collect()
        }
        _ => items(&list["items"]).iter().filter_map(event).collect(),
    };
    Ok((rows, json::text(&list["metadata"]["continue"]).is_some_and(|token| !token.is_empty())))
}

fn pod(namespace: &str, columns: &Value, row: &Value) -> ListedRow {
    let cell = |title: &str| {
        let value = items(columns).iter().position(|it| it["name"] == title).map(|at| &row["cells"][at]);
        value.map(|it| it.as_str().map_or_else(|| it.to_string(), clean)).unwrap_or_default()
    };
    let [name, ready, status, restarts, age, node] = ["Name", "Ready", "Status", "Restarts", "Age", "Node"].map(cell);
    let is_ready = ready.split_once('/').is_some_and(|(ready, all)| ready == all) && status == "Running";
    let object = ObjectRef::of("v1", "Pod", Some(namespace), &name);
    ListedRow {
        key: object.to_string(),
        object,
        is_troubled: !is_ready && status != "Completed",
        cells: vec![clean(namespace), name, ready, status, restarts, age, node],
        time: None,
    }
}

fn event(event: &Value) -> Option<ListedRow> {
    let about = &event["involvedObject"];
    let [version, kind, name] =
        ["apiVersion", "kind", "name"].map(|field| json::text(&about[field]).unwrap_or_default());
    let version = if version.is_empty() { "v1" } else { &version };
    let namespace = json::text(&about["namespace"]).filter(|it| !it.is_empty());
    let EventRow { time, level, reason, message } = EventRow::read(event)?;
    Some(ListedRow {
        key: json::text(&event["metadata"]["uid"])?,
        object: ObjectRef::of(version, &kind, namespace.as_deref(), &name),
        is_troubled: level == "Warning",
        cells: vec![age(time, Time::now()), level, reason, format!("{kind}/{name}"), message],
        time: Some(time),
    })
}
