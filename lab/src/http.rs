//! HTTP/1.1, mostly over TLS, for the lab's own clients and servers.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Request, Response, StatusCode, client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::wait;

pub type Body = UnsyncBoxBody<Bytes, hyper::Error>;
pub type Sender = client::conn::http1::SendRequest<Body>;

pub fn body(content: impl Into<Bytes>) -> Body {
    Full::new(content.into()).map_err(|never| match never {}).boxed_unsync()
}

pub fn text(status: StatusCode, content: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(body(content));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}

pub fn json(status: StatusCode, content: &Value) -> Response<Body> {
    let mut response = text(status, content.to_string());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// The body of a successful response.
pub async fn success(response: Response<Incoming>) -> Result<Bytes> {
    let status = response.status();
    let content = response.into_body().collect().await?.to_bytes();
    ensure!(status.is_success(), "{status}: {}", String::from_utf8_lossy(&content).trim());
    Ok(content)
}

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    /// Absent for plain HTTP.
    pub tls: Option<TlsConnector>,
}

impl Client {
    /// Every request gets a connection of its own, so a restarted server needs no special care.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>> {
        request.headers_mut().entry(HOST).or_insert(self.address.to_string().try_into()?);
        Ok(self.open().await?.send_request(request).await?)
    }

    pub async fn open(&self) -> Result<Sender> {
        let stream = connect(self.address).await?;
        match &self.tls {
            Some(tls) => handshake(tls.connect(self.address.ip().into(), stream).await?).await,
            None => handshake(stream).await,
        }
    }

    /// The body of a successful response that comes in time.
    pub async fn fetch(&self, request: Request<Body>, time_limit: Duration) -> Result<Bytes> {
        let answer = timeout(time_limit, async { success(self.send(request).await?).await }).await;
        answer.with_context(|| format!("{} does not answer", self.address))?
    }

    pub async fn post(&self, path: &str, content: &Value, time_limit: Duration) -> Result<Value> {
        let request = Request::post(path).body(body(content.to_string()))?;
        Ok(serde_json::from_slice(&self.fetch(request, time_limit).await?)?)
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Sender> {
    let (sender, connection) = client::conn::http1::handshake(TokioIo::new(stream)).await?;
    spawn_local(connection.with_upgrades());
    Ok(sender)
}

pub async fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Hands each connection to `handle`, in a task of its own, for as long as the lab runs.
pub async fn listen(address: SocketAddr, handle: impl AsyncFn(TcpStream) + Clone + 'static) -> Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    spawn_local(async move {
        loop {
            match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) => {
                    let handle = handle.clone();
                    spawn_local(async move { handle(stream).await });
                }
                // Out of file descriptors, most likely.
                Err(_) => tokio::time::sleep(wait::POLL).await,
            }
        }
    });
    Ok(())
}

/// Serves one connection. Errors are dropped, because a client may disconnect at any time.
pub async fn serve(stream: TcpStream, tls: &TlsAcceptor, answer: impl AsyncFn(Request<Incoming>) -> Response<Body>) {
    let Ok(stream) = tls.accept(stream).await else { return };
    let answer = &answer;
    let service = service_fn(|request| async move { Ok::<_, Infallible>(answer(request).await) });
    let _ = server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}
