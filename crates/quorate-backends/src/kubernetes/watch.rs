//! List and watch, with backoff and with a deadline on every connection.

use std::time::Duration;

use prost::Message;
use quorate_core::model::{Failure, Problem, Update, text};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout, timeout_at};

use super::api::Body;
use super::binary::{self, ListMetadata, ListReader, WatchReader};
use super::failures::{refusal, unreadable};
use super::list::METADATA_ONLY;
use super::{Api, encode, watch_cache};
use crate::Backoff;
use crate::lines::Lines;

const PAGE: usize = 500;
const MAX_OBJECT: usize = 16 << 20;
/// A restarting server denies for a moment that a kind exists or that we may read it.
const MAX_DENIALS: usize = 4;
const DENIAL_RETRY_DELAY: Duration = Duration::from_millis(1_500);
/// Without pings, only the server's ending a watch on time shows that it was alive. So it is asked to end it soon.
const SHORT_WATCH: Duration = Duration::from_secs(3);
/// How late a watch may be, beyond the server's latency, before it no longer counts as live.
const GRACE: Duration = Duration::from_millis(1_500);

pub struct Resource<T> {
    /// Tried in order, until one exists.
    pub paths: Vec<String>,
    /// An encoded `labelSelector` or `fieldSelector` parameter.
    pub filter: String,
    /// What to report if no path exists.
    pub absent: Option<Failure>,
    pub first_page_only: bool,
    /// It is one of many, so without pings it is renewed less often, and its silence is noticed later.
    pub is_patient: bool,
    pub only_metadata: bool,
    /// Reads an object that is gone, for a kind of which those are kept too.
    pub deleted: Option<DecodeDeleted<T>>,
    /// Its objects go by `namespace/name`.
    pub across_namespaces: bool,
    /// Reads an object in protobuf, for a kind of which there may be thousands.
    pub binary: Option<DecodeBinary<T>>,
}

impl<T> Resource<T> {
    pub fn at(path: impl Into<String>) -> Self {
        Self::among(vec![path.into()])
    }

    pub fn among(paths: Vec<String>) -> Self {
        Self {
            paths,
            filter: String::new(),
            absent: None,
            first_page_only: false,
            is_patient: false,
            only_metadata: false,
            deleted: None,
            across_namespaces: false,
            binary: None,
        }
    }
}

type DecodeDeleted<T> = Box<dyn Fn(&str) -> serde_json::Result<T> + Send + Sync>;
type DecodeBinary<T> = fn(&[u8]) -> Option<T>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    resource_version: String,
    #[serde(rename = "continue")]
    next_page: Option<String>,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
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

/// Where a watch resumes from.
struct Position {
    path: String,
    version: String,
    /// Pings show that the connection is alive, so a watch can last long. Assumed until an answer shows otherwise.
    is_pinged: bool,
    /// Until an object comes that cannot be read in protobuf.
    takes_binary: bool,
    /// Since the last watch was opened.
    failures: usize,
}

struct Watcher<'a, T, Decode> {
    api: &'a Api,
    resource: Resource<T>,
    decode: Decode,
}

/// Runs until it is dropped.
pub async fn watch<T, Sent: Future>(
    api: &Api,
    resource: Resource<T>,
    decode: impl Fn(&str) -> serde_json::Result<T>,
    mut emit: impl FnMut(Update<T>) -> Sent,
) {
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    let mut position = None;
    let mut doubts_left = 0;
    // Only at first: another server's cache may be behind what we have seen since.
    let mut from_cache = api.target().lists_from_cache && resource.binary.is_some();
    let watcher = Watcher { api, resource, decode };
    loop {
        let began = Instant::now();
        let outcome = match &mut position {
            None => match watcher.list(from_cache).await {
                Ok((objects, listed_at)) => {
                    emit(Update::Listed(objects)).await;
                    (position, doubts_left, from_cache) = (Some(listed_at), MAX_DENIALS, false);
                    continue;
                }
                Err(failure) => Err(failure),
            },
            Some(position) => watcher.follow(position, &mut emit).await,
        };
        let has_lasted = began.elapsed() > SHORT_WATCH - Duration::from_millis(500);
        if has_lasted && position.is_some() {
            backoff.reset();
        }
        let (mut pause, has_failed) = (None, outcome.is_err());
        match outcome {
            Ok(Ended::InTime) if has_lasted => continue,
            Ok(Ended::InTime) => {}
            Ok(Ended::TooOld) => position = None,
            Err(mut failure) => {
                if matches!(failure.problem, Problem::NotInstalled | Problem::Unreadable) {
                    position = None;
                }
                if position.is_some() && failure.problem != Problem::Throttled {
                    api.note_interruption();
                }
                // A server that was away may be back with a restored etcd, and would not object to a revision ahead of it.
                position.take_if(|it| {
                    it.failures += usize::from(failure.problem != Problem::Throttled);
                    it.failures > 1
                });
                if failure.problem == Problem::NotInstalled && doubts_left > 0 {
                    (doubts_left, pause) = (doubts_left - 1, Some(DENIAL_RETRY_DELAY));
                    backoff.reset();
                    failure.problem = Problem::Unreachable;
                }
                emit(Update::Failed(failure)).await;
            }
        }
        let pause = pause.unwrap_or_else(|| backoff.step());
        if !has_failed && pause > SHORT_WATCH {
            emit(Update::Failed(interrupted("keeps ending early"))).await;
        }
        api.pause(pause).await;
    }
}

fn interrupted(how: &str) -> Failure {
    let next_step =
        "It is being opened again. If this repeats, check the proxy or load balancer in front of the API server.";
    Failure::new(Problem::TimedOut, format!("the watch for changes {how}"), next_step)
}

enum Ended {
    InTime,
    /// The server no longer has the changes since our position.
    TooOld,
}

impl<T, Decode: Fn(&str) -> serde_json::Result<T>> Watcher<'_, T, Decode> {
    async fn list(&self, from_cache: bool) -> Result<(Vec<T>, Position), Failure> {
        let mut first_refusal: Option<Failure> = None;
        for path in &self.resource.paths {
            match self.list_at(path, from_cache).await {
                Err(failure) if matches!(failure.problem, Problem::NotInstalled | Problem::Forbidden) => {
                    first_refusal.get_or_insert(failure);
                }
                Err(failure) if first_refusal.as_ref().is_some_and(|first| first.problem == Problem::Forbidden) => {
                    return Err(first_refusal.unwrap_or(failure));
                }
                outcome => return outcome,
            }
        }
        let refusal = first_refusal.unwrap_or_else(|| unreadable("nothing was asked for"));
        Err(self.resource.absent.clone().filter(|_| refusal.problem == Problem::NotInstalled).unwrap_or(refusal))
    }

    async fn list_at(&self, path: &str, from_cache: bool) -> Result<(Vec<T>, Position), Failure> {
        let Self { api, resource, decode } = self;
        let (mut objects, mut next_page, mut binary) = (Vec::new(), String::new(), resource.binary);
        let accept = if resource.only_metadata { METADATA_ONLY } else { Api::JSON };
        loop {
            let start = match next_page.as_str() {
                "" if from_cache && binary.is_some() => "resourceVersion=0".into(),
                token => format!("limit={PAGE}&continue={}", encode(token)),
            };
            let (page, before) = (format!("{path}?{start}&{}", resource.filter), objects.len());
            let body = api.open_list(&page, if binary.is_some() { binary::ACCEPT } else { accept }).await?;
            let metadata = match binary.filter(|_| body.is_binary) {
                Some(decode) => binary_page(body, decode, &mut objects).await?,
                None => Some(json_page(&body.whole().await?, decode, &mut objects).map_err(unreadable)?),
            };
            match metadata {
                // Such as text that is not UTF-8, which the server repairs for JSON.
                None => {
                    objects.truncate(before);
                    binary = None;
                }
                Some(last) if last.next_page.is_empty() || resource.first_page_only => {
                    if let Some(decode) = &resource.deleted {
                        objects
                            .extend(watch_cache::deleted(api, path).await?.iter().filter_map(|json| decode(json).ok()));
                    }
                    let (path, version) = (path.to_owned(), last.resource_version);
                    return Ok((
                        objects,
                        Position { path, version, is_pinged: true, takes_binary: binary.is_some(), failures: 0 },
                    ));
                }
                Some(metadata) => next_page = metadata.next_page,
            }
        }
    }

    async fn follow<Sent: Future>(
        &self,
        position: &mut Position,
        emit: &mut impl FnMut(Update<T>) -> Sent,
    ) -> Result<Ended, Failure> {
        let Self { api, resource, .. } = self;
        // The server ends each watch by then. One that outlasts it is dead, though it looks like a quiet one.
        let seconds = match position.is_pinged {
            true => fastrand::u64(90..135),
            // Events carry their own time, and each watch of them costs etcd a search.
            false if resource.first_page_only || resource.is_patient => fastrand::u64(30..45),
            false => SHORT_WATCH.as_secs(),
        };
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}&{}",
            position.path,
            encode(&position.version),
            resource.filter
        );
        let accept = match resource.only_metadata {
            true => watch_cache::ONLY_METADATA,
            false if position.takes_binary => binary::ACCEPT,
            false => Api::JSON,
        };
        let mut body = open(api, &path, accept, emit).await?;
        // It was asked to last long, but nothing shows that it is alive.
        let is_cut_short = position.is_pinged && !body.is_pinged;
        (position.is_pinged, position.failures) = (body.is_pinged, 0);
        let ends = Instant::now() + if is_cut_short { SHORT_WATCH } else { Duration::from_secs(seconds) };
        emit(Update::Resumed).await;
        let (mut lines, mut frames) = (Lines::up_to(MAX_OBJECT), WatchReader::default());
        loop {
            let grace = api.latency() + if body.is_pinged { GRACE * 4 } else { GRACE };
            let deadline = if is_cut_short { ends } else { ends.max(Instant::now()) + grace };
            let chunk = match timeout_at(deadline, body.chunk()).await {
                Ok(chunk) => chunk?,
                Err(_) if is_cut_short => None,
                Err(_) => return Err(interrupted("has gone silent")),
            };
            let Some(chunk) = chunk else { return Ok(Ended::InTime) };
            let notices = match resource.binary.filter(|_| body.is_binary) {
                None => {
                    let lines = lines.feed(&chunk).into_iter().filter(|line| !line.is_empty());
                    lines.map(|line| self.json_notice(&line)).collect::<Result<_, _>>().map_err(unreadable)?
                }
                Some(decode) => match frames.feed(&chunk, |kind, object| binary_notice(kind, object, decode)) {
                    Some(notices) => notices,
                    // Such as text that is not UTF-8, which the server repairs for JSON.
                    None => {
                        position.takes_binary = false;
                        return Ok(Ended::InTime);
                    }
                },
            };
            for (kind, Envelope { metadata, code, message }, object) in notices {
                let update = match kind.as_str() {
                    _ if let Some(object) = object => Some(Update::Put(object)),
                    "DELETED" if resource.across_namespaces && !metadata.namespace.is_empty() => {
                        Some(Update::Deleted(text::clean(&format!("{}/{}", metadata.namespace, metadata.name))))
                    }
                    "DELETED" => Some(Update::Deleted(text::clean(&metadata.name))),
                    "ERROR" if code == 410 || message.contains("Too large resource version") => {
                        return Ok(Ended::TooOld);
                    }
                    "ERROR" => return Err(refusal(code, &message)),
                    _ => None,
                };
                if let Some(update) = update {
                    emit(update).await;
                }
                position.version = metadata.resource_version;
            }
        }
    }

    fn json_notice(&self, line: &str) -> serde_json::Result<Decoded<T>> {
        let Notice { kind, object } = serde_json::from_str(line)?;
        let kept = match kind {
            "ADDED" | "MODIFIED" => Some((self.decode)(object.get())?),
            "DELETED" if let Some(decode) = &self.resource.deleted => Some(decode(object.get())?),
            _ => None,
        };
        Ok((kind.into(), serde_json::from_str(object.get())?, kept))
    }
}

/// A notice's type, what its object says of itself, and the object if it is to be kept.
type Decoded<T> = (String, Envelope, Option<T>);

fn binary_notice<T>(kind: String, object: &[u8], decode: DecodeBinary<T>) -> Option<Decoded<T>> {
    if kind == "ERROR" {
        let binary::Status { message, code } = Message::decode(object).ok()?;
        return Some((kind, Envelope { code: code.try_into().ok()?, message, ..Envelope::default() }, None));
    }
    let binary::Identity { name, namespace, resource_version } = binary::Object::decode(object).ok()?.metadata;
    let envelope =
        Envelope { metadata: Metadata { name, namespace, resource_version, next_page: None }, ..Envelope::default() };
    let kept = if ["ADDED", "MODIFIED"].contains(&kind.as_str()) { Some(decode(object)?) } else { None };
    Some((kind, envelope, kept))
}

pub(super) fn json_page<T>(
    json: &[u8],
    mut decode: impl FnMut(&str) -> serde_json::Result<T>,
    objects: &mut Vec<T>,
) -> serde_json::Result<ListMetadata> {
    let Page { metadata, items } = serde_json::from_slice(json)?;
    for item in items.unwrap_or_default() {
        objects.push(decode(item.get())?);
    }
    Ok(ListMetadata { resource_version: metadata.resource_version, next_page: metadata.next_page.unwrap_or_default() })
}

async fn binary_page<T>(
    mut body: Body,
    decode: DecodeBinary<T>,
    objects: &mut Vec<T>,
) -> Result<Option<ListMetadata>, Failure> {
    let mut reader = ListReader::default();
    while let Some(chunk) = body.chunk_in_time().await? {
        if reader.feed(&chunk, |item| decode(item).map(|object| objects.push(object))).is_none() {
            return Ok(None);
        }
    }
    Ok(reader.finish())
}

/// Nothing is seen while a watch opens. If that takes too long it is reported, but not given up: the server may be slow.
async fn open<T, Sent: Future>(
    api: &Api,
    path: &str,
    accept: &'static str,
    emit: &mut impl FnMut(Update<T>) -> Sent,
) -> Result<Body, Failure> {
    let mut opening = std::pin::pin!(api.open_watch(path, accept));
    let (mut since, mut throttled) = (Instant::now(), api.times_throttled());
    while since.elapsed() < GRACE * 2 + api.latency() * 2 {
        if let Ok(outcome) = timeout(GRACE / 6, &mut opening).await {
            return outcome;
        }
        // A server that throttles is answering, and is already shown as slow.
        if std::mem::replace(&mut throttled, api.times_throttled()) != throttled {
            since = Instant::now();
        }
    }
    let failure = api.blocked_on().unwrap_or_else(|| interrupted("has gone silent"));
    tokio::join!(opening, async { drop(emit(Update::Failed(failure)).await) }).0
}
