//! Opens connections to the API server or an OIDC issuer, directly or through a proxy.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::PROXY_AUTHORIZATION;
use http::{Request, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use quorate_core::model::{Failure, Problem};
use rustls::pki_types::ServerName;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::failures::Waits;
use super::proxy::Proxy;
use crate::transport;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TCP_KEEPALIVE: Duration = Duration::from_secs(20);

type Stream = MaybeHttpsStream<TokioIo<tokio::net::TcpStream>>;

#[derive(Clone)]
pub struct Dialler {
    /// The other side, such as `the API server`.
    pub who: &'static str,
    pub proxy: Option<Proxy>,
    pub tls: rustls::ClientConfig,
    pub server_name: Option<ServerName<'static>>,
    pub waits: Waits,
}

impl Dialler {
    pub fn connector(&self, with_http2: bool) -> HttpsConnector<BoxCloneSyncService<Uri, Link, BoxError>> {
        let dialler = std::sync::Arc::new(self.clone());
        let dial = tower::service_fn(move |server| {
            let dialler = dialler.clone();
            async move { dialler.dial(server).await }
        });
        self.with_tls(BoxCloneSyncService::new(dial), with_http2)
    }

    /// A request without TLS is handed to an HTTP proxy as it is, so it carries the proxy's password itself.
    pub fn for_proxy<B>(&self, mut request: Request<B>) -> Request<B> {
        let proxy = self.proxy.as_ref().filter(|proxy| forwards(proxy, request.uri()));
        request.headers_mut().extend(proxy.and_then(Proxy::authorization).map(|value| (PROXY_AUTHORIZATION, value)));
        request
    }

    fn with_tls<C>(&self, connector: C, with_http2: bool) -> HttpsConnector<C> {
        let mut https = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        if let Some(name) = self.server_name.clone() {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        match with_http2 {
            true => https.enable_all_versions().wrap_connector(connector),
            false => https.enable_http1().wrap_connector(connector),
        }
    }

    async fn dial(&self, server: Uri) -> Result<Link, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        tcp.set_keepalive_interval(Some(TCP_KEEPALIVE / 4));
        let Some(proxy) = &self.proxy else {
            return Ok(Link { stream: MaybeHttpsStream::Http(tcp.oneshot(server).await?), is_forwarded: false });
        };
        // A proxy that refuses us is not evidence that the server is down.
        let failed = |problem, cause: &str| {
            let detail = format!("the proxy {} does not connect us to {}: {cause}", proxy.address(), self.who);
            Failure::new(problem, detail, format!("Check the proxy, and that it can reach {}.", self.who))
        };
        let wait = self.waits.begin(failed(Problem::TimedOut, "it has not answered"));
        let is_forwarded = forwards(proxy, &server);
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, self.through(proxy, tcp, server)).await;
        let stream = stream.map_err(|_| Failure::clone(&wait))?.map_err(|error| {
            let tls = transport::find(&*error).map(transport::explain);
            failed(Problem::Unreachable, &tls.unwrap_or_else(|| transport::root_cause(&*error)))
        })?;
        Ok(Link { stream, is_forwarded })
    }

    fn through(
        &self,
        proxy: &Proxy,
        tcp: HttpConnector,
        server: Uri,
    ) -> futures::future::BoxFuture<'static, Result<Stream, BoxError>> {
        let url = proxy.url.clone();
        if proxy.is_socks() {
            let login = proxy.login.clone().into_iter();
            let socks = login.fold(SocksV5::new(url, tcp), |socks, (user, password)| socks.with_auth(user, password));
            Box::pin(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from).oneshot(server))
        } else if forwards(proxy, &server) {
            Box::pin(self.with_tls(tcp, false).oneshot(url))
        } else {
            let tunnel = Tunnel::new(url, self.with_tls(tcp, false));
            let tunnel = proxy.authorization().into_iter().fold(tunnel, Tunnel::with_auth);
            Box::pin(tunnel.map_err(BoxError::from).oneshot(server))
        }
    }
}

fn forwards(proxy: &Proxy, server: &Uri) -> bool {
    !proxy.is_socks() && server.scheme_str() == Some("http")
}

/// A connection that tells hyper whether a proxy at its end needs whole URLs.
pub struct Link {
    stream: Stream,
    is_forwarded: bool,
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        self.stream.connected().proxy(self.is_forwarded)
    }
}

impl Read for Link {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Link {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
