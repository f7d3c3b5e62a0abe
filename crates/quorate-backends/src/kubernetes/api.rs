//! Requests to the API server, each with a time limit and a failure that says what to do.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::future::OptionFuture;
use http_body_util::BodyExt;
use jiff::fmt::rfc2822::DateTimeParser;
use kube::api::AttachParams;
use quorate_core::model::{Event, Failure, Pod, Problem, Time};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, DuplexStream};
use tokio::sync::{Mutex, Notify, SetOnce};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Target;
use super::client::Clients;
use super::failures::{self, Waits, too_slow, unreadable};
use super::login::{Login, log_in};
use crate::Sink;
use crate::history::past::Captured;

const REPLY_TIMEOUT: Duration = Duration::from_secs(25);
/// On such a link, compressing a list takes the server longer than sending it whole.
const FAST_LINK_LATENCY: Duration = Duration::from_millis(40);
const LOGIN_AT_MOST_EVERY: Duration = Duration::from_secs(15);
const MAX_ANSWER: usize = 256 << 20;
const MAX_EXEC_OUTPUT: u64 = 32 << 20;
pub(super) const TRIES_WHEN_THROTTLED: usize = 7;

#[derive(Clone)]
pub struct Api(Arc<Shared>);

struct Shared {
    target: Target,
    login: Mutex<(Result<Login, Failure>, Instant)>,
    recovered: Notify,
    /// Another server may answer now, as in an upgrade.
    may_be_replaced: Notify,
    waits: Waits,
    /// In milliseconds: how long the last GET waited for its answer.
    latency: AtomicU64,
    /// How many answers have been a 429.
    throttled: AtomicU64,
    /// How long the first answer took, with connecting.
    first_answer: SetOnce<Duration>,
    captured: Captured,
    sink: Sink,
}

pub struct Body {
    content: kube::client::Body,
    /// Set if it comes from a pod's kubelet.
    pod: Option<String>,
    pub is_binary: bool,
    /// It comes over HTTP/2.
    pub is_pinged: bool,
    /// The server's time.
    date: Option<Time>,
}

pub struct Answer {
    pub status: u16,
    pub date: Option<Time>,
    pub body: Vec<u8>,
    head: http::response::Parts,
}

impl Answer {
    pub(super) async fn get(
        client: &kube::Client,
        path: &str,
        accept: &'static str,
        limit: Duration,
    ) -> Result<Self, Failure> {
        let request =
            http::Request::get(path).header("accept", accept).body(kube::client::Body::empty()).map_err(unreadable)?;
        let exchange = async {
            let (head, body) = Body::of(client.send(request).await.map_err(failures::failure)?, None);
            Ok(Self { status: head.status.as_u16(), date: body.date, body: body.whole().await?, head })
        };
        timeout(limit, exchange).await.map_err(|_| too_slow(None))?
    }

    pub fn message(&self) -> String {
        failures::message(&self.body)
    }

    pub fn refusal(&self) -> Failure {
        failures::of_answer(&self.head, &self.body, None)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Plain,
    Uncompressed,
    Watch,
}

impl Api {
    pub const JSON: &str = "application/json, */*";

    /// Call this before taking over the terminal: a credential plugin may want it.
    pub async fn connect(target: Target, sink: Sink) -> Self {
        let (waits, recovered, may_be_replaced, latency, throttled, first_answer, captured) = Default::default();
        let login = Mutex::new((log_in(&target, !target.is_unattended, None, &waits).await, Instant::now()));
        Self(Arc::new(Shared {
            target,
            login,
            recovered,
            may_be_replaced,
            waits,
            latency,
            throttled,
            first_answer,
            captured,
            sink,
        }))
    }

    pub fn target(&self) -> &Target {
        &self.0.target
    }

    pub fn captured(&self) -> &Captured {
        &self.0.captured
    }

    /// Logs in with the terminal, which the caller has given back.
    pub async fn log_in_again(&self) -> Result<(), Failure> {
        let login = log_in(&self.0.target, true, None, &self.0.waits).await?;
        *self.0.login.lock().await = (Ok(login), Instant::now());
        self.announce_recovery();
        Ok(())
    }

    /// The credential plugin, OIDC issuer or proxy that requests are waiting for.
    pub(super) fn blocked_on(&self) -> Option<Failure> {
        self.0.waits.oldest()
    }

    pub(super) fn latency(&self) -> Duration {
        Duration::from_millis(self.0.latency.load(Ordering::Relaxed))
    }

    pub(super) fn times_throttled(&self) -> u64 {
        self.0.throttled.load(Ordering::Relaxed)
    }

    async fn pods(&self, namespace: &str) -> Result<kube::Api<k8s_openapi::api::core::v1::Pod>, Failure> {
        Ok(kube::Api::namespaced(self.clients().await?.streams, namespace))
    }

    pub(super) async fn clients(&self) -> Result<Clients, Failure> {
        Ok(self.login().await?.clients)
    }

    /// Logs in again first, if that is due.
    pub(super) async fn login(&self) -> Result<Login, Failure> {
        let mut guard = self.0.login.lock().await;
        let (login, tried) = &mut *guard;
        let good = login.as_ref().is_ok_and(|login| login.expires.is_none_or(|at| at > Time::now()));
        if !good && tried.elapsed() > LOGIN_AT_MOST_EVERY {
            *tried = Instant::now();
            *login = log_in(&self.0.target, false, login.as_ref().ok(), &self.0.waits).await;
            *tried = Instant::now();
        }
        login.clone()
    }

    pub(super) fn announce_recovery(&self) {
        self.0.recovered.notify_waiters();
        self.note_interruption();
    }

    pub(super) fn note_interruption(&self) {
        self.0.may_be_replaced.notify_one();
    }

    /// Returns at once if there was one since the last call. It serves one caller.
    pub(super) async fn interruption(&self) {
        self.0.may_be_replaced.notified().await;
    }

    /// Waits out a backoff, but no longer than until the server is seen to be back.
    pub async fn pause(&self, wait: Duration) {
        let _ = timeout(wait, self.0.recovered.notified()).await;
    }

    /// A GET whose body is read as it comes.
    pub async fn open(&self, path: &str, accept: &'static str) -> Result<Body, Failure> {
        self.open_with(Encoding::Plain, path, accept).await
    }

    pub(super) async fn open_list(&self, path: &str, accept: &'static str) -> Result<Body, Failure> {
        let is_near =
            timeout(FAST_LINK_LATENCY, self.0.first_answer.wait()).await.is_ok_and(|took| *took < FAST_LINK_LATENCY);
        self.open_with(if is_near { Encoding::Uncompressed } else { Encoding::Plain }, path, accept).await
    }

    pub(super) async fn open_watch(&self, path: &str, accept: &'static str) -> Result<Body, Failure> {
        self.open_with(Encoding::Watch, path, accept).await
    }

    async fn open_with(&self, encoding: Encoding, path: &str, accept: &'static str) -> Result<Body, Failure> {
        let (mut tries, pod) = (0, failures::pod_of(path));
        loop {
            let mut request = http::Request::get(path).header("accept", accept);
            if encoding != Encoding::Plain {
                request = request.header("accept-encoding", "identity");
            }
            let request = request.body(kube::client::Body::empty()).map_err(unreadable)?;
            let (clients, asked) = (self.clients().await?, Instant::now());
            let client = if encoding == Encoding::Watch { clients.watches } else { clients.requests };
            let response = timeout(REPLY_TIMEOUT, client.send(request)).await.map_err(|_| too_slow(pod.as_deref()))?;
            let (head, body) =
                Body::of(response.map_err(|error| failures::broken(pod.as_deref(), error))?, pod.clone());
            let _ = self.0.first_answer.set(asked.elapsed());
            if encoding != Encoding::Watch && pod.is_none() {
                self.0.latency.store(asked.elapsed().as_millis() as u64, Ordering::Relaxed);
            }
            if head.status.is_success() {
                return Ok(body);
            }
            let body = body.whole().await.unwrap_or_default();
            let (refusal, is_filling) =
                (failures::of_answer(&head, &body, pod.as_deref()), failures::is_filling_cache(&body));
            tracing::debug!("GET {path}: {}", refusal.detail);
            self.note_refusal(&refusal).await;
            tries += 1;
            if !(refusal.problem == Problem::Throttled || is_filling) || tries == TRIES_WHEN_THROTTLED {
                return Err(refusal);
            }
            let asked = head.headers.get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            let longest = if is_filling { 1 } else { 10 };
            sleep(Duration::from_secs(asked.unwrap_or(1).clamp(1, longest)).mul_f64(1.0 + fastrand::f64() / 2.0)).await;
        }
    }

    pub async fn get(&self, path: &str) -> Result<Vec<u8>, Failure> {
        self.open(path, Self::JSON).await?.whole().await
    }

    pub(super) async fn get_json(&self, path: &str) -> Result<Value, Failure> {
        serde_json::from_slice(&self.get(path).await?).map_err(unreadable)
    }

    /// With the API server's time.
    pub async fn dated_json(&self, path: &str) -> Result<(Value, Time), Failure> {
        let body = self.open(path, Self::JSON).await?;
        let date = body.date.unwrap_or_else(Time::now);
        Ok((serde_json::from_slice(&body.whole().await?).map_err(unreadable)?, date))
    }

    /// A GET whose refusal is an answer too. It is not retried, and says nothing about the API server as a whole.
    pub async fn ask(&self, path: &str, accept: &'static str) -> Result<Answer, Failure> {
        Answer::get(&self.clients().await?.requests, path, accept, REPLY_TIMEOUT).await
    }

    /// One request, sent once. The limit covers the whole answer.
    pub(super) async fn exchange(
        &self,
        request: http::Request<Vec<u8>>,
        limit: Duration,
    ) -> Result<(http::StatusCode, Vec<u8>), Failure> {
        let deadline = Instant::now() + limit;
        let clients = timeout_at(deadline, self.clients()).await;
        let client = clients.map_err(|_| self.blocked_on().unwrap_or_else(|| too_slow(None)))??.requests;
        let exchange = async {
            let (head, body) = Body::of(client.send(request.map(Into::into)).await.map_err(failures::failure)?, None);
            Ok((head.status, body.whole().await?))
        };
        timeout_at(deadline, exchange).await.map_err(|_| too_slow(None))?
    }

    /// A connection to a port of a pod.
    pub async fn tunnel(&self, namespace: &str, pod: &str, port: u16) -> Result<DuplexStream, Failure> {
        // Whatever went wrong on the way says nothing about what listens in the pod.
        let on_the_way = |why: Failure| match why.problem {
            Problem::Forbidden => Failure {
                next_step: format!("Bind the role quorate-operator-etcd in {namespace}, which has pods/portforward."),
                ..why
            },
            Problem::Refused | Problem::NotInstalled | Problem::Unreadable => {
                Failure { problem: Problem::Unreachable, ..why }
            }
            _ => why,
        };
        let forwarder = self.pods(namespace).await?.portforward(pod, &[port]).await;
        let mut forwarder =
            forwarder.map_err(|error| on_the_way(failures::of_stream(&format!("{namespace}/{pod}"), error)))?;
        let stream = forwarder.take_stream(port).ok_or_else(|| unreadable("the tunnel has no stream"))?;
        let complaint = forwarder.take_error(port);
        // The kubelet reports a refused port aside and may leave the stream open, which would look like a hang.
        tokio::spawn(async move {
            if let Some(complaint) = complaint {
                complaint.await.inspect(|_| forwarder.abort());
            }
        });
        Ok(stream)
    }

    async fn note_refusal(&self, refusal: &Failure) {
        match refusal.problem {
            Problem::Throttled => {
                self.0.throttled.fetch_add(1, Ordering::Relaxed);
                self.0.sink.send(Event::Throttled).await;
            }
            Problem::Unauthorized => {
                if let (Ok(login), _) = &mut *self.0.login.lock().await {
                    login.expires = Some(Time::UNIX_EPOCH);
                }
            }
            _ => {}
        }
    }

    /// Runs a command, with no shell and no input. Returns its output and its error output.
    pub async fn exec(
        &self,
        pod: &Pod,
        container: &str,
        command: &[&str],
        limit: Duration,
    ) -> Result<(String, String), Failure> {
        let pods = self.pods(&pod.namespace).await?;
        let run = async {
            let parameters = AttachParams::default().container(container);
            let process = pods.exec(&pod.name, command.to_vec(), &parameters).await;
            let mut process =
                process.map_err(|error| failures::of_stream(&format!("{}/{}", pod.namespace, pod.name), error))?;
            let status = process.take_status();
            let (output, mut errors) = tokio::join!(read_text(process.stdout()), read_text(process.stderr()));
            // Without a status the output may be cut short, and missing sessions would look like dead ones.
            let Some(status) = OptionFuture::from(status).await.flatten() else {
                let detail = format!("exec into {} was interrupted", pod.name);
                return Err(Failure::new(Problem::Unreachable, detail, "It will be tried again."));
            };
            errors.extend(status.message);
            Ok((output, errors))
        };
        let outcome = timeout(limit, run).await.unwrap_or_else(|_| {
            let program = command.first().unwrap_or(&"exec");
            let detail = format!("{program} in {} did not answer in {} s", pod.name, limit.as_secs());
            Err(Failure::new(Problem::TimedOut, detail, "Check that pod, its node's kubelet and the API server."))
        });
        if let Err(failure) = &outcome {
            self.note_refusal(failure).await;
        }
        outcome
    }
}

async fn read_text(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        // A broken stream shows in the missing status.
        let _ = stream.take(MAX_EXEC_OUTPUT).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Body {
    fn of(response: http::Response<kube::client::Body>, pod: Option<String>) -> (http::response::Parts, Self) {
        let (head, content) = response.into_parts();
        let kind = head.headers.get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
        let (is_binary, is_pinged) = (kind.contains("protobuf"), head.version == http::Version::HTTP_2);
        let date =
            head.headers.get("date").and_then(|value| DateTimeParser::new().parse_timestamp(value.as_bytes()).ok());
        (head, Self { content, pod, is_binary, is_pinged, date })
    }

    /// The next piece, or `None` at the end. It may wait for ever, so the caller sets a limit.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        while let Some(frame) = self.content.frame().await {
            if let Ok(data) = frame.map_err(|error| failures::broken(self.pod.as_deref(), error))?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    pub async fn chunk_in_time(&mut self) -> Result<Option<Bytes>, Failure> {
        timeout(REPLY_TIMEOUT, self.chunk()).await.map_err(|_| too_slow(self.pod.as_deref()))?
    }

    pub async fn whole(mut self) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk_in_time().await? {
            if bytes.len() + chunk.len() > MAX_ANSWER {
                return Err(unreadable("it is larger than 256 MiB"));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }
}

/// Makes text safe as one path segment or query value.
pub fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
