//! Each etcd cluster with its size, to choose one for scaling.

use futures::future::join_all;
use quorate_core::model::{Failure, ObjectRef, Time, World};
use serde_json::Value;

use super::{ListedRow, Listing};
use crate::json::{self, items};
use crate::kubernetes::Api;

pub async fn read(api: &Api, world: &World) -> Listing {
    let databases =
        world.kubedb.watched().map(|it| (Some(&it.key), &*it.pods.namespace, &*it.pods.selector, &*it.pods.container));
    let all = [(None, "kube-system", "component=etcd", "etcd")].into_iter().chain(databases);
    let each = all.map(async |(key, namespace, selector, container)| {
        let pods = api.list(&ObjectRef::of("v1", "Pod", Some(namespace), ""), Some(("labelSelector", selector))).await;
        (row(key, container, &pods), pods.err())
    });
    let (rows, failures): (Vec<_>, Vec<_>) = join_all(each).await.into_iter().unzip();
    let unread = rows.iter().zip(failures).filter_map(|(row, why)| Some((row.cells[0].clone(), why?))).collect();
    Listing { rows, cut: Vec::new(), unread, at: Time::now() }
}

/// Without a key, it is the control plane's.
fn row(key: Option<&String>, container: &str, pods: &Result<Vec<Value>, Failure>) -> ListedRow {
    let containers = pods.iter().flatten().flat_map(|pod| items(&pod["spec"]["containers"]));
    let resources = containers.into_iter().find(|it| it["name"] == container).map(|it| &it["resources"]);
    let amounts = |part: &str| {
        let amount = |name: &str| Some(format!("{name}={}", json::text(&resources?[part][name])?));
        Some(["cpu", "memory"].into_iter().filter_map(amount).collect::<Vec<_>>().join(",")).filter(|it| !it.is_empty())
    };
    let shown = |part| amounts(part).unwrap_or(if resources.is_some() { "none" } else { "?" }.into());
    let members = pods.as_ref().ok().filter(|pods| !pods.is_empty()).map_or("?".into(), |pods| pods.len().to_string());
    let size = ["limits", "requests"].into_iter().find_map(|part| Some(format!("--{part} {}", amounts(part)?)));
    ListedRow {
        key: format!(
            "{}{}",
            key.map(|key| format!("{key} ")).unwrap_or_default(),
            size.unwrap_or("--limits memory=".into())
        ),
        object: ObjectRef::default(),
        is_troubled: false,
        cells: vec![key.cloned().unwrap_or("control plane".into()), members, shown("requests"), shown("limits")],
        time: None,
    }
}
