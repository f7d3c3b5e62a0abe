//! One HTTP GET, for Prometheus, probes and a VM's metadata. It follows no redirect and uses no proxy.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use quorate_core::model::{Failure, invalid};

use super::{tls, transport};

const MAX_BODY: usize = 4 << 20;

type Error = Box<dyn std::error::Error + Send + Sync>;

/// The URL is stored in the journal, so it may not hold a password.
pub fn parse_url(url: &str) -> Result<http::Uri, &'static str> {
    let uri: http::Uri = url.parse().map_err(|_| "it is not a URL")?;
    match (uri.scheme_str(), uri.authority()) {
        (_, Some(authority)) if authority.as_str().contains('@') => Err("it must not contain a user or a password"),
        (Some("http" | "https"), Some(authority)) if !authority.host().is_empty() => Ok(uri),
        _ => Err("it must begin with http:// or https://"),
    }
}

/// Returns the status and the body. `who` names the other side in a failure.
pub async fn get(who: &str, url: &str, headers: &[(&str, &str)], limit: Duration) -> Result<(u16, Bytes), Failure> {
    let uri = parse_url(url).map_err(|why| invalid(format!("{who}: {why}"), "Correct it."))?;
    match tokio::time::timeout(limit, exchange(&uri, headers)).await {
        Ok(outcome) => outcome.map_err(|error| transport::failure(&*error, who, tls::SYSTEM_ROOTS)),
        Err(_) => Err(transport::too_slow(who, limit)),
    }
}

async fn exchange(uri: &http::Uri, headers: &[(&str, &str)]) -> Result<(u16, Bytes), Error> {
    let stream = tls::dial(uri, b"http/1.1").await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let mut request = http::Request::get(uri.path_and_query().map_or("/", |path| path.as_str()))
        .header("host", uri.authority().map_or("", |authority| authority.as_str()))
        .header("user-agent", concat!("quorate/", env!("CARGO_PKG_VERSION")));
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let request = request.body(Empty::<Bytes>::new())?;
    let answer = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status.as_u16(), Limited::new(body, MAX_BODY).collect().await?.to_bytes()))
    };
    // Dropping the sender ends the connection.
    tokio::join!(answer, connection).0
}
