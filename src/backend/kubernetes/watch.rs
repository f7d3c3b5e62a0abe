//! List and watch, with backoff and with a deadline on every connection.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::api::{refusal, too_slow, unreadable};
use super::{Api, encode};
use crate::backend::Backoff;
use crate::backend::lines::Lines;
use crate::model::{Failure, Problem, Update, text};

const PAGE: usize = 500;
const LARGEST_OBJECT: usize = 16 << 20;
/// A restarting server denies for a moment that a kind exists or that we may read it.
const DENIALS_BEFORE_BELIEF: usize = 4;

#[derive(Default)]
pub struct Resource {
    /// Tried in order, until one exists.
    pub paths: Vec<String>,
    /// An encoded `labelSelector` or `fieldSelector` parameter.
    pub filter: String,
    /// What to report if no path exists.
    pub absent: Option<Failure>,
    pub first_page_only: bool,
    /// Its objects go by `namespace/name`.
    pub across_namespaces: bool,
}

impl Resource {
    pub fn at(path: impl Into<String>) -> Self {
        Self { paths: vec![path.into()], ..Self::default() }
    }
}

type Decode<T> = fn(&str) -> serde_json::Result<T>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    resource_version: String,
    #[serde(rename = "continue")]
    next_page: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Notice<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    metadata: Metadata,
    code: u16,
    message: String,
}

/// Where a watch goes on from.
struct Position {
    path: String,
    version: String,
}

/// Runs until it is dropped.
pub async fn watch<T, Sent: Future>(
    api: &Api,
    resource: Resource,
    decode: Decode<T>,
    mut emit: impl FnMut(Update<T>) -> Sent,
) {
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    let mut position = None;
    let mut doubts_left = 0;
    loop {
        let began = Instant::now();
        let outcome = match &mut position {
            None => match list(api, &resource, decode).await {
                Ok((objects, listed_at)) => {
                    emit(Update::Listed(objects)).await;
                    (position, doubts_left) = (Some(listed_at), DENIALS_BEFORE_BELIEF);
                    continue;
                }
                Err(failure) => Err(failure),
            },
            Some(position) => follow(api, &resource, position, decode, &mut emit).await,
        };
        if began.elapsed() > Duration::from_secs(5) && position.is_some() {
            backoff.reset();
        }
        match outcome {
            Ok(Ended::InTime) if began.elapsed() > Duration::from_secs(5) => continue,
            Ok(Ended::InTime) => {}
            Ok(Ended::TooOld) => position = None,
            Err(mut failure) => {
                if matches!(failure.problem, Problem::NotInstalled | Problem::Unreadable) {
                    position = None;
                }
                if failure.problem == Problem::NotInstalled && doubts_left > 0 {
                    doubts_left -= 1;
                    failure.problem = Problem::Unreachable;
                }
                emit(Update::Failed(failure)).await;
            }
        }
        api.pause(backoff.step()).await;
    }
}

async fn list<T>(api: &Api, resource: &Resource, decode: Decode<T>) -> Result<(Vec<T>, Position), Failure> {
    let mut first_refusal = None;
    for path in &resource.paths {
        match list_at(api, resource, path, decode).await {
            Err(failure) if matches!(failure.problem, Problem::NotInstalled | Problem::Forbidden) => {
                first_refusal.get_or_insert(failure);
            }
            Err(failure)
                if first_refusal.as_ref().is_some_and(|first: &Failure| first.problem == Problem::Forbidden) =>
            {
                return Err(first_refusal.unwrap_or(failure));
            }
            outcome => return outcome,
        }
    }
    let refusal = first_refusal.unwrap_or_else(|| unreadable("nothing was asked for"));
    Err(resource.absent.clone().filter(|_| refusal.problem == Problem::NotInstalled).unwrap_or(refusal))
}

async fn list_at<T>(
    api: &Api,
    resource: &Resource,
    path: &str,
    decode: Decode<T>,
) -> Result<(Vec<T>, Position), Failure> {
    let (mut objects, mut next_page) = (Vec::new(), String::new());
    loop {
        let body = api.get(&format!("{path}?limit={PAGE}&continue={}&{}", encode(&next_page), resource.filter)).await?;
        let page: Page = serde_json::from_slice(&body).map_err(unreadable)?;
        for item in page.items.unwrap_or_default() {
            objects.push(decode(item.get()).map_err(unreadable)?);
        }
        if page.metadata.next_page.is_empty() || resource.first_page_only {
            return Ok((objects, Position { path: path.to_owned(), version: page.metadata.resource_version }));
        }
        next_page = page.metadata.next_page;
    }
}

enum Ended {
    InTime,
    /// The server no longer has the changes since our position.
    TooOld,
}

async fn follow<T, Sent: Future>(
    api: &Api,
    resource: &Resource,
    position: &mut Position,
    decode: Decode<T>,
    emit: &mut impl FnMut(Update<T>) -> Sent,
) -> Result<Ended, Failure> {
    // The server ends each watch by then. One that outlasts it is dead, though it looks like a quiet one.
    let seconds = fastrand::u64(30..45);
    let query = format!(
        "watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}",
        encode(&position.version)
    );
    let mut body = api.open(&format!("{}?{query}&{}", position.path, resource.filter)).await?;
    let deadline = Instant::now() + Duration::from_secs(seconds + 5);
    emit(Update::Resumed).await;
    let mut lines = Lines::up_to(LARGEST_OBJECT);
    while let Some(chunk) = timeout_at(deadline, body.chunk()).await.map_err(|_| too_slow())?? {
        for line in lines.feed(&chunk).into_iter().filter(|line| !line.is_empty()) {
            let notice: Notice = serde_json::from_str(&line).map_err(unreadable)?;
            let envelope: Envelope = serde_json::from_str(notice.object.get()).map_err(unreadable)?;
            let update = match notice.kind {
                "ADDED" | "MODIFIED" => Some(Update::Put(decode(notice.object.get()).map_err(unreadable)?)),
                "DELETED" if resource.across_namespaces => Some(Update::Deleted(text::clean(&format!(
                    "{}/{}",
                    envelope.metadata.namespace, envelope.metadata.name
                )))),
                "DELETED" => Some(Update::Deleted(text::clean(&envelope.metadata.name))),
                "ERROR" if envelope.code == 410 || envelope.message.contains("Too large resource version") => {
                    return Ok(Ended::TooOld);
                }
                "ERROR" => return Err(refusal(envelope.code, &envelope.message)),
                _ => None,
            };
            if let Some(update) = update {
                emit(update).await;
            }
            position.version = envelope.metadata.resource_version;
        }
    }
    Ok(Ended::InTime)
}
