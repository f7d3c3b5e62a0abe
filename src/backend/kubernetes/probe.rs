//! Proves that the API server still serves fresh data. `/version` would not: it answers without etcd.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Api, encode};
use crate::backend::{Backoff, Sink};
use crate::model::{Event, Problem, text};

const EVERY: Duration = Duration::from_millis(1_500);
const VERSION_EVERY: Duration = Duration::from_secs(60);

pub async fn probe(api: Api, sink: Sink) {
    let (recovered, mut version_due) = tokio::sync::watch::channel(());
    let version = async {
        loop {
            let answer = api.get("/version").await.ok().and_then(|body| serde_json::from_slice::<Value>(&body).ok());
            if let Some(version) = answer.as_ref().and_then(|answer| answer["gitVersion"].as_str()) {
                sink.send(Event::Version(text::clean(version))).await;
            }
            let _ = tokio::time::timeout(VERSION_EVERY, version_due.changed()).await;
        }
    };
    tokio::join!(version, read_consistently(&api, &sink, || recovered.send_replace(())));
}

async fn read_consistently(api: &Api, sink: &Sink, on_recovery: impl Fn()) {
    // Narrow roles are refused the first ones. If all are refused, the refusal itself is the best sign of life.
    let reads = [
        "/api/v1/namespaces/kube-system".to_owned(),
        "/api/v1/nodes?limit=1".to_owned(),
        format!("/api/v1/namespaces/{}/pods?limit=1", encode(api.target().namespace())),
    ];
    let (mut rung, mut failing, mut stalled) = (0, false, false);
    let mut backoff = Backoff::up_to(Duration::from_secs(2));
    loop {
        let asked = Instant::now();
        let outcome = match api.get(&reads[rung]).await {
            Ok(body) => {
                let object = serde_json::from_slice::<Value>(&body).map_err(super::api::unreadable);
                if let Some(uid) = object.as_ref().ok().and_then(|object| object["metadata"]["uid"].as_str()) {
                    sink.send(Event::KubeSystemUid(text::clean(uid))).await;
                }
                object.map(|_| asked.elapsed())
            }
            Err(failure) if matches!(failure.problem, Problem::Forbidden | Problem::NotInstalled) => {
                rung = (rung + 1).min(reads.len() - 1);
                Ok(asked.elapsed())
            }
            Err(failure) => Err(failure),
        };
        match &outcome {
            Ok(_) if failing => {
                tracing::info!("the API server answers again");
                api.announce_recovery();
                on_recovery();
            }
            // A server that is being replaced may hold a request instead of failing it.
            Ok(latency) if *latency > EVERY && !stalled => {
                api.announce_recovery();
                on_recovery();
            }
            Err(failure) if !failing => tracing::warn!("{}", failure.detail),
            _ => {}
        }
        failing = outcome.is_err();
        stalled = outcome.as_ref().is_ok_and(|latency| *latency > EVERY);
        sink.send(Event::Probe(outcome)).await;
        if failing {
            // A server that is starting refuses everyone for a moment, which must not count against our role.
            rung = 0;
            sleep(backoff.step()).await;
        } else {
            backoff.reset();
            sleep(EVERY).await;
        }
    }
}
