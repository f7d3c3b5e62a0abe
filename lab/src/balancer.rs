//! The load balancer in front of the API server: a plain TCP relay, until it is told to be slow.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::header::{HeaderValue, RETRY_AFTER};
use hyper::{Request, Response, StatusCode, body::Incoming, upgrade};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio_rustls::TlsAcceptor;

use crate::http::{self, Body};

#[derive(Clone, Copy, PartialEq)]
pub struct Slowness {
    pub latency: Duration,
    pub reject_every: u64,
}

pub struct Balancer {
    upstream: http::Client,
    tls: TlsAcceptor,
    slowness: watch::Sender<Option<Slowness>>,
    requests: Cell<u64>,
}

impl Balancer {
    pub async fn start(address: SocketAddr, upstream: http::Client, tls: TlsAcceptor) -> Result<Rc<Self>> {
        let balancer = Rc::new(Self { upstream, tls, slowness: watch::Sender::new(None), requests: Cell::new(0) });
        let shared = balancer.clone();
        http::listen(address, async move |stream| shared.carry(stream).await).await?;
        Ok(balancer)
    }

    pub fn slowness(&self) -> Option<Slowness> {
        *self.slowness.borrow()
    }

    /// A change cuts every connection, so that it applies to all clients at once.
    pub fn set_slowness(&self, slowness: Option<Slowness>) {
        if slowness != self.slowness() {
            self.requests.set(0);
            self.slowness.send_replace(slowness);
        }
    }

    async fn carry(&self, mut client: TcpStream) {
        let mut setting = self.slowness.subscribe();
        let traffic = async {
            if let Some(slowness) = self.slowness() {
                http::serve(client, &self.tls, async |request| self.answer(request, slowness).await).await;
            } else if let Ok(mut server) = http::connect(self.upstream.address).await {
                let _ = copy_bidirectional(&mut client, &mut server).await;
            }
        };
        tokio::select! {
            biased;
            _ = setting.changed() => {}
            () = traffic => {}
        }
    }

    async fn answer(&self, request: Request<Incoming>, slowness: Slowness) -> Response<Body> {
        self.requests.update(|requests| requests + 1);
        if self.requests.get().is_multiple_of(slowness.reject_every) {
            return too_many_requests();
        }
        tokio::time::sleep(slowness.latency).await;
        self.forward(request).await.unwrap_or_else(|error| http::text(StatusCode::BAD_GATEWAY, format!("{error:#}\n")))
    }

    async fn forward(&self, mut request: Request<Incoming>) -> Result<Response<Body>> {
        let client = upgrade::on(&mut request);
        let mut response = self.upstream.send(request.map(BodyExt::boxed_unsync)).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let server = upgrade::on(&mut response);
            let mut setting = self.slowness.subscribe();
            spawn_local(async move {
                let Ok((client, server)) = tokio::try_join!(client, server) else { return };
                let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
                tokio::select! {
                    _ = setting.changed() => {}
                    _ = copy_bidirectional(&mut client, &mut server) => {}
                }
            });
        }
        Ok(response.map(BodyExt::boxed_unsync))
    }
}

fn too_many_requests() -> Response<Body> {
    let status = json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "code": 429,
        "reason": "TooManyRequests", "message": "Too many requests, please try again later.",
        "details": {"retryAfterSeconds": 1},
    });
    let mut response = http::json(StatusCode::TOO_MANY_REQUESTS, &status);
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    response
}
