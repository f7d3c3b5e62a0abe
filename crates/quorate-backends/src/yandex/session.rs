//! Connections and the IAM token: one attempt at one call.

use std::collections::BTreeMap;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use prost::Message;
use quorate_core::model::{Failure, Problem, Time, invalid};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use super::api::endpoint::{self, ListApiEndpointsRequest};
use super::api::iam::v1::{self as iam, CreateIamTokenRequest, create_iam_token_request::Identity as Proof};
use super::{Access, Identity, Method};
use crate::{http, tls, transport};

const WHO: &str = "Yandex Cloud";
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3_600);
const MAX_ANSWER: usize = 64 << 20;

pub struct Session {
    pub access: Access,
    servers: Mutex<BTreeMap<String, Channel>>,
    token: Mutex<Option<Token>>,
}

struct Token {
    text: String,
    renew_at: Instant,
    ends_at: Instant,
}

/// A failure, with the code that decides about trying again.
pub struct Refusal(pub Code, pub Failure);

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self(if failure.problem.is_transient() { Code::Unavailable } else { Code::Unknown }, failure)
    }
}

/// We do the TLS ourselves, so tonic is told of plain HTTP and only the requests name the scheme.
fn channel(uri: ::http::Uri) -> Channel {
    let origin = uri.clone();
    let dial = tower::service_fn(move |_| {
        let uri = uri.clone();
        async move { tls::dial(&uri, b"h2").await.map(TokioIo::new) }
    });
    Endpoint::from_static("http://unused")
        .origin(origin)
        .connect_timeout(REPLY_TIMEOUT)
        .http2_keep_alive_interval(Duration::from_secs(30))
        .connect_with_connector_lazy(dial)
}

impl Session {
    pub fn new(access: Access) -> Self {
        Self { access, servers: Mutex::default(), token: Mutex::default() }
    }

    pub async fn attempt<Q: Message + 'static, A: Message + Default + 'static>(
        &self,
        method: &Method<Q, A>,
        request: Q,
        idempotency_key: Option<&str>,
    ) -> Result<A, Refusal> {
        let (channel, token) = (self.server(method.server()).await?, self.token().await?);
        let bearer = format!("Bearer {token}");
        let headers = [("authorization", Some(bearer.as_str())), ("idempotency-key", idempotency_key)];
        let outcome = self.send(channel, method, request, &headers, &token).await;
        if matches!(outcome, Err(Refusal(Code::Unauthenticated, _))) {
            self.token.lock().await.take_if(|held| held.text == token);
        }
        outcome
    }

    /// `secret` is taken out of whatever the server says.
    async fn send<Q: Message + 'static, A: Message + Default + 'static>(
        &self,
        channel: Channel,
        method: &Method<Q, A>,
        request: Q,
        headers: &[(&'static str, Option<&str>)],
        secret: &str,
    ) -> Result<A, Refusal> {
        let mut request = tonic::Request::new(request);
        request.set_timeout(REPLY_TIMEOUT + Duration::from_secs(1));
        for (name, value) in headers.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
            let garbled = |_| invalid("the token has invalid characters", "Set it again.");
            let mut value: tonic::metadata::AsciiMetadataValue = value.parse().map_err(garbled)?;
            value.set_sensitive(true);
            request.metadata_mut().insert(*name, value);
        }
        let mut grpc = tonic::client::Grpc::new(channel).max_decoding_message_size(MAX_ANSWER);
        let exchange = async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let path = ::http::uri::PathAndQuery::from_static(method.path);
            grpc.unary(request, path, tonic_prost::ProstCodec::default()).await
        };
        match tokio::time::timeout(REPLY_TIMEOUT, exchange).await {
            Ok(Ok(answer)) => Ok(answer.into_inner()),
            Ok(Err(status)) => Err(self.refusal(method.name(), &status, secret)),
            Err(_) => Err(Refusal(Code::DeadlineExceeded, transport::too_slow(WHO, REPLY_TIMEOUT))),
        }
    }

    fn refusal(&self, call: &str, status: &Status, secret: &str) -> Refusal {
        if let Some(cause) = std::error::Error::source(status) {
            return transport::failure(cause, WHO, tls::SYSTEM_ROOTS).into();
        }
        let message = if secret.is_empty() { status.message().into() } else { status.message().replace(secret, "…") };
        let id = status.metadata().get("x-request-id").and_then(|id| id.to_str().ok());
        let what = format!("{call}{}", id.map(|id| format!(" (request {id})")).unwrap_or_default());
        Refusal(status.code(), self.failure(&what, status.code(), &message))
    }

    pub fn failure(&self, what: &str, code: Code, message: &str) -> Failure {
        let (problem, verb, next_step) = match code {
            Code::Unauthenticated => {
                (Problem::Unauthorized, "does not accept our credentials for", self.access.identity.how_to_renew())
            }
            Code::PermissionDenied => (
                Problem::Forbidden,
                "forbids",
                "Check the folder, and the roles that docs/reference/load-balancers.md lists.",
            ),
            Code::ResourceExhausted if message.to_lowercase().contains("quota") => {
                (Problem::Unreadable, "has no quota for", "Free some of that quota, or have it raised.")
            }
            Code::ResourceExhausted => (Problem::Throttled, "throttles", "Wait a little."),
            Code::Unavailable | Code::Internal => (Problem::Unreachable, "is unavailable for", "Try again shortly."),
            Code::DeadlineExceeded => (Problem::TimedOut, "ran out of time for", "Try again shortly."),
            Code::NotFound => (Problem::NotInstalled, "finds nothing for", "Check the ID and the folder."),
            _ => (Problem::Unreadable, "refuses", "Check what that message names."),
        };
        Failure::new(problem, format!("{WHO} {verb} {what}: {message}"), next_step)
    }

    async fn server(&self, id: &str) -> Result<Channel, Refusal> {
        let mut servers = self.servers.lock().await;
        if !servers.contains_key(id) {
            let (origin, mut page_token) = (channel(self.access.endpoint.clone()), String::new());
            let scheme = self.access.endpoint.scheme_str().unwrap_or("https");
            for _ in 0..20 {
                let request = ListApiEndpointsRequest { page_size: 1_000, page_token };
                let page = self.send(origin.clone(), &endpoint::APIENDPOINT_LIST, request, &[], "").await?;
                for found in page.endpoints {
                    let uri = Access::endpoint(Some(&format!("{scheme}://{}", found.address)));
                    servers.extend(uri.ok().map(|uri| (found.id, channel(uri))));
                }
                page_token = page.next_page_token;
                if page_token.is_empty() {
                    break;
                }
            }
        }
        let unlisted = || invalid(format!("{WHO} lists no server {id}"), "Check the endpoint.");
        Ok(servers.get(id).cloned().ok_or_else(unlisted)?)
    }

    /// A token that cannot be renewed is used for as long as it lasts.
    async fn token(&self) -> Result<String, Refusal> {
        let (mut held, now) = (self.token.lock().await, Instant::now());
        if let Some(token) = held.as_ref().filter(|token| now < token.renew_at) {
            return Ok(token.text.clone());
        }
        match (self.fresh_token().await, held.as_mut().filter(|token| now < token.ends_at)) {
            (Ok((text, seconds)), _) => {
                let life = Duration::from_secs(seconds.clamp(0, 43_200) as u64);
                *held =
                    Some(Token { text: text.clone(), renew_at: now + RENEW_EVERY.min(life / 2), ends_at: now + life });
                Ok(text)
            }
            (Err(_), Some(old)) => {
                old.renew_at = old.ends_at.min(now + Duration::from_secs(60));
                Ok(old.text.clone())
            }
            (Err(refusal), None) => Err(refusal),
        }
    }

    /// Also returns the seconds that it lasts.
    async fn fresh_token(&self) -> Result<(String, i64), Refusal> {
        let (secret, proof): (_, fn(String) -> Proof) = match &self.access.identity {
            Identity::Iam(token) => return Ok((token.clone(), i64::MAX)),
            Identity::Metadata(address) => return Ok(token_of_this_vm(address).await?),
            Identity::Key(key) => (key.jwt(Time::now())?, Proof::Jwt),
            Identity::OAuth(token) => (token.clone(), Proof::YandexPassportOauthToken),
        };
        let request = CreateIamTokenRequest { identity: Some(proof(secret.clone())) };
        let made = self.send(self.server("iam").await?, &iam::IAMTOKEN_CREATE, request, &[], &secret).await?;
        Ok((made.iam_token, made.expires_at.map_or(600, |at| at.seconds.saturating_sub(Time::now().as_second()))))
    }
}

async fn token_of_this_vm(address: &str) -> Result<(String, i64), Failure> {
    let url = format!("http://{address}/computeMetadata/v1/instance/service-accounts/default/token");
    let headers = [("metadata-flavor", "Google")];
    let (status, body) = http::get("the VM's metadata server", &url, &headers, Duration::from_secs(3)).await?;
    let answer: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let token = answer["access_token"].as_str().ok_or_else(|| {
        let detail = format!("the VM's metadata server gives no token ({status})");
        Failure::new(Problem::Unauthorized, detail, "Check that the VM has a service account.")
    })?;
    Ok((token.into(), answer["expires_in"].as_i64().unwrap_or(600)))
}
