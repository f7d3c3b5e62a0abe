//! HTTP/1.1 over TLS, for the lab's own clients and servers.

use std::convert::Infallible;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Request, Response, StatusCode, client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::wait;

pub type Body = UnsyncBoxBody<Bytes, hyper::Error>;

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
    pub tls: TlsConnector,
}

impl Client {
    /// Every request gets a connection of its own, so a restarted server needs no special care.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>> {
        request.headers_mut().entry(HOST).or_insert(self.address.to_string().try_into()?);
        let stream = self.tls.connect(self.address.ip().into(), connect(self.address).await?).await?;
        let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(stream)).await?;
        spawn_local(connection.with_upgrades());
        Ok(sender.send_request(request).await?)
    }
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

/// Serves one connection. How it ends is the client's business, so errors are dropped.
pub async fn serve(stream: TcpStream, tls: &TlsAcceptor, answer: impl AsyncFn(Request<Incoming>) -> Response<Body>) {
    let Ok(stream) = tls.accept(stream).await else { return };
    let answer = &answer;
    let service = service_fn(|request| async move { Ok::<_, Infallible>(answer(request).await) });
    let _ = server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}
