//! The `oidc` auth-provider. An issuer may accept a refresh token only once, so the new one is saved for kubectl.

use std::collections::HashMap;
use std::sync::RwLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioExecutor;
use quorate_core::model::{Failure, Problem, Time};
use serde_json::Value;
use tower::BoxError;

use super::dial::Dialler;
use super::encode;
use super::failures::Waits;
use super::kubeconfig_file::{Entry, base64};
use super::login::AGENT;
use super::oidc_store::{Store, retry};
use super::proxy::Proxy;
use crate::tls::{self, Trust};
use crate::transport;

const RENEW_SECONDS_BEFORE_EXPIRY: i64 = 10;
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(8);
/// Giving up on an answer may lose the new refresh token, so this is long.
const TOKENS_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_EXIT_DELAY: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const LOG_IN_AGAIN: &str = "Log in again with the tool that wrote this kubeconfig.";

/// Read-locked from when a refresh token is sent until its successor is saved.
static REFRESHING: RwLock<()> = RwLock::new(());

pub type Settings = HashMap<String, String>;

/// Call this before the process ends.
pub fn wait_for_token_refresh() {
    retry(MAX_EXIT_DELAY, || REFRESHING.try_write().is_ok(), |is_free| !is_free);
}

/// An ID token that is still good, and when to renew it.
pub async fn id_token(user: &Entry, settings: Settings, waits: &Waits) -> Result<(String, Time), Failure> {
    let store = Store::of(user, &settings);
    // kubectl may have renewed it since we started.
    if let Some(good) = unexpired(store.read().as_ref().unwrap_or(&settings)) {
        return Ok(good);
    }
    let issuer = Issuer::new(user, &settings)?;
    let _wait = waits.begin(issuer.failed("has not answered yet", "Check that this machine can reach it."));
    // On a thread of its own, so that a caller who stops waiting cannot cut it off before the new token is saved.
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let refresh = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        drop(sender.send(runtime.as_ref().ok().map(|runtime| refresh(runtime, &issuer, &store))));
    };
    drop(std::thread::Builder::new().spawn(refresh));
    outcome.await.ok().flatten().unwrap_or_else(|| {
        let next_step = "Check the limits on threads and open files.";
        Err(Failure::new(Problem::Unauthorized, "the OIDC token could not be renewed", next_step))
    })
}

fn renew_at(id_token: &str) -> Option<Time> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let expires = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? as i64;
    Time::from_second(expires.saturating_sub(RENEW_SECONDS_BEFORE_EXPIRY)).ok()
}

fn unexpired(settings: &Settings) -> Option<(String, Time)> {
    let token = settings.get("id-token")?;
    Some((token.clone(), renew_at(token).filter(|at| *at > Time::now())?))
}

fn refresh(runtime: &tokio::runtime::Runtime, issuer: &Issuer, store: &Store) -> Result<(String, Time), Failure> {
    let endpoint = runtime.block_on(issuer.token_endpoint())?;
    let _turn = store.wait_for_turn()?;
    let settings = store.read()?;
    if let Some(good) = unexpired(&settings) {
        return Ok(good);
    }
    let Some(refresh_token) = settings.get("refresh-token") else {
        let detail = "the OIDC id-token has expired, and the kubeconfig has no refresh-token";
        return Err(Failure::new(Problem::Unauthorized, detail, LOG_IN_AGAIN));
    };
    let writer = store.prepare()?;
    let _refreshing = REFRESHING.read();
    let answer = runtime.block_on(issuer.exchange(&endpoint, refresh_token, &settings))?;
    let given = |field: &str| answer[field].as_str().filter(|token| !token.is_empty());
    let id_token = given("id_token").and_then(|token| Some((token.to_owned(), renew_at(token)?)));
    let new =
        [("id-token", id_token.as_ref().map(|(token, _)| token.as_str())), ("refresh-token", given("refresh_token"))];
    writer.save(&new.into_iter().filter_map(|(key, token)| Some((key, token?))).collect::<Vec<_>>())?;
    id_token.ok_or_else(|| issuer.failed("sent no valid id_token", "Log in again, with the scope openid."))
}

struct Issuer {
    url: String,
    tls: rustls::ClientConfig,
}

impl Issuer {
    /// Neither the cluster's CA nor its `proxy-url` applies to it.
    fn new(user: &Entry, settings: &Settings) -> Result<Self, Failure> {
        let url = settings.get("idp-issuer-url").filter(|_| settings.contains_key("client-id"));
        let url = url.ok_or_else(|| user.invalid("the oidc auth-provider requires idp-issuer-url and client-id"))?;
        let ca = match (settings.get("idp-certificate-authority-data"), settings.get("idp-certificate-authority")) {
            (Some(data), _) => Some(base64(data).ok_or_else(|| "it is not base64".to_owned())),
            // As in kubectl, this one path starts at the working folder.
            (None, Some(path)) => Some(std::fs::read(path).map_err(|error| format!("{path}: {error}"))),
            (None, None) => None,
        };
        let trust = ca.map_or_else(|| Ok(Trust::system()), |pem| Ok(Trust::Roots(tls::certificates(&pem?)?)));
        let trust =
            trust.map_err(|why: String| user.invalid(format!("idp-certificate-authority is not valid: {why}")))?;
        let tls = tls::client_config(trust, None).map_err(|error| user.invalid(error))?;
        Ok(Self { url: url.trim_end_matches('/').into(), tls })
    }

    fn failed(&self, what: &str, next_step: &str) -> Failure {
        Failure::new(Problem::Unauthorized, format!("the OIDC issuer {} {what}", self.url), next_step)
    }

    async fn token_endpoint(&self) -> Result<String, Failure> {
        let request = Request::get(format!("{}/.well-known/openid-configuration", self.url));
        let (status, answer) = self.send(request, String::new(), DISCOVERY_TIMEOUT).await?;
        let endpoint = answer["token_endpoint"].as_str().filter(|_| status.is_success());
        endpoint.map(Into::into).ok_or_else(|| {
            self.failed(&format!("answered {status}, with no token_endpoint"), "Check the issuer, and idp-issuer-url.")
        })
    }

    /// Issuers want the client's secret either in a header or in the form. kubectl tries them in this order too.
    async fn exchange(&self, endpoint: &str, refresh_token: &str, settings: &Settings) -> Result<Value, Failure> {
        let [id, secret] = ["client-id", "client-secret"].map(|key| encode(settings.get(key).map_or("", |it| it)));
        let post = || Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let form = format!("grant_type=refresh_token&refresh_token={}", encode(refresh_token));
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
        let (mut status, mut answer) =
            self.send(post().header(AUTHORIZATION, basic), form.clone(), TOKENS_TIMEOUT).await?;
        // A second use of a token that the issuer has taken may end the whole session.
        if status.is_client_error() && answer["error"] != "invalid_grant" {
            let secret = if secret.is_empty() { secret } else { format!("&client_secret={secret}") };
            (status, answer) = self.send(post(), format!("{form}&client_id={id}{secret}"), TOKENS_TIMEOUT).await?;
        }
        // The description is left out, since some issuers quote the token in it.
        let code = answer["error"].as_str().filter(|code| code.len() < 40).map(|code| format!(" ({code})"));
        let (what, next_step) = match status.as_u16() {
            200..300 => return Ok(answer),
            400..500 => (format!("refused to renew the login: {status}{}", code.unwrap_or_default()), LOG_IN_AGAIN),
            _ => (format!("answered {status}"), "Check the issuer, or use a kubeconfig with a certificate."),
        };
        Err(self.failed(&what, next_step))
    }

    async fn send(
        &self,
        request: http::request::Builder,
        body: String,
        limit: Duration,
    ) -> Result<(StatusCode, Value), Failure> {
        let request =
            request.header(USER_AGENT, AGENT).header(ACCEPT, "application/json").body(Full::<Bytes>::from(body));
        let is_url = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        let request = request.ok().filter(|request| is_url(request.uri()));
        let request =
            request.ok_or_else(|| self.failed("has an address that is not a URL", "Check idp-issuer-url."))?;
        let (proxy, tls) = (Proxy::from_environment(request.uri())?, self.tls.clone());
        let dialler = Dialler { who: "the OIDC issuer", proxy, tls, server_name: None, waits: Waits::default() };
        let client = hyper_util::client::legacy::Builder::new(TokioExecutor::new()).build(dialler.connector(false));
        let exchange = async {
            let (head, body) = client.request(dialler.for_proxy(request)).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes();
            Ok::<_, BoxError>((head.status, serde_json::from_slice(&body).unwrap_or_default()))
        };
        let who = format!("the OIDC issuer {}", self.url);
        let failure = match tokio::time::timeout(limit, exchange).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => transport::failure(&*error, &who, "idp-certificate-authority in the kubeconfig"),
            Err(_) => transport::too_slow(&who, limit),
        };
        // "Refused" or "no answer" would be taken as news of the API server.
        Err(Failure { problem: Problem::Unauthorized, ..failure })
    }
}
