//! Proves that the API server still serves fresh data. `/version` would not: it answers without etcd.

use std::time::Duration;

use quorate_core::model::{Event, Problem, text};
use tokio::time::{Instant, sleep, timeout};

use super::{Api, encode};
use crate::{Backoff, Sink};

const EVERY: Duration = Duration::from_millis(1_500);
/// Just short of when a silence is put down to the API server.
const REPORT_WAIT_AFTER: Duration = Duration::from_millis(3_700);
const VERSION_EVERY: Duration = Duration::from_secs(60);

pub async fn probe(api: Api, sink: Sink) {
    tokio::join!(read_version(&api, &sink), read_consistently(&api, &sink));
}

/// A server can be replaced between two probes. Only the watches notice that.
async fn read_version(api: &Api, sink: &Sink) {
    let mut backoff = Backoff::up_to(VERSION_EVERY);
    loop {
        let wait = match api.get_json("/version").await {
            Err(failure) if failure.problem.is_transient() => backoff.step(),
            answer => {
                if let Some(version) = answer.unwrap_or_default()["gitVersion"].as_str() {
                    sink.send(Event::Version(text::clean(version))).await;
                }
                backoff.reset();
                VERSION_EVERY
            }
        };
        // The watches break one by one.
        let _ = tokio::join!(sleep(EVERY), timeout(wait, api.interruption()));
    }
}

async fn read_consistently(api: &Api, sink: &Sink) {
    // Narrow roles are refused the first ones. If all are refused, the refusal itself is the best sign of life.
    let reads = [
        "/api/v1/namespaces/kube-system".to_owned(),
        "/api/v1/nodes?limit=1".to_owned(),
        format!("/api/v1/namespaces/{}/pods?limit=1", encode(api.target().namespace())),
    ];
    let (mut rung, mut failing, mut stalled) = (0, false, false);
    let mut backoff = Backoff::up_to(Duration::from_secs(2));
    let (mut answered, mut is_rejected) = (Instant::now(), false);
    loop {
        let mut asked = Instant::now();
        let read = async {
            // The time that a login takes is not the server's.
            api.clients().await?;
            asked = Instant::now();
            api.get_json(&reads[rung]).await
        };
        let read = tokio::select! {
            read = read => read,
            never = report_wait(api, sink, answered + REPORT_WAIT_AFTER), if !failing || is_rejected => match never {},
        };
        answered = Instant::now();
        let outcome = match read {
            Ok(object) => {
                if let Some(uid) = object["metadata"]["uid"].as_str() {
                    sink.send(Event::KubeSystemUid(text::clean(uid))).await;
                }
                Ok(asked.elapsed())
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
            }
            // A server that is being replaced may hold a request instead of failing it.
            Ok(latency) if *latency > EVERY && !stalled => api.announce_recovery(),
            Err(failure) if !failing => tracing::warn!("{}", failure.detail),
            _ => {}
        }
        failing = outcome.is_err();
        // A new login follows, and may hang.
        is_rejected = outcome.as_ref().is_err_and(|failure| *failure == super::failures::refusal(401, ""));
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

/// While a login or a proxy holds the probe up, the API server has not been asked, so it must not get the blame.
async fn report_wait(api: &Api, sink: &Sink, at: Instant) -> std::convert::Infallible {
    tokio::time::sleep_until(at).await;
    if let Some(why) = api.blocked_on() {
        sink.send(Event::Probe(Err(why))).await;
    }
    std::future::pending().await
}
