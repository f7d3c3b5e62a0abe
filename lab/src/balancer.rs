//! The load balancer in front of the API server: a plain TCP relay, until it is told to be slow.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::header::{HeaderValue, RETRY_AFTER};
use hyper::{Request, Response, StatusCode, body::Incoming, upgrade};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio_rustls::TlsAcceptor;

use crate::http::{self, Body};

pub const STALL_AFTER_BYTES: usize = 100 << 10;

#[derive(Clone, Copy, PartialEq)]
pub struct Slowness {
    pub latency: Duration,
    pub reject_every: u64,
}

pub struct Balancer {
    upstream: http::Client,
    /// They take turns.
    servers: RefCell<VecDeque<SocketAddr>>,
    is_down: Cell<bool>,
    tls: TlsAcceptor,
    slowness: watch::Sender<Option<Slowness>>,
    requests: Cell<u64>,
    /// To clients, while it only relays.
    pub bytes_sent: Cell<usize>,
    /// While a stall is armed: the bytes relayed since then, by client address.
    pending_stall: RefCell<Option<HashMap<SocketAddr, usize>>>,
    /// While watches expire: those that have had their 410.
    expired: RefCell<Option<HashSet<String>>>,
}

impl Balancer {
    pub async fn start(address: SocketAddr, upstream: http::Client, tls: TlsAcceptor) -> Result<Rc<Self>> {
        let (is_down, slowness, requests, bytes_sent, pending_stall, expired) = Default::default();
        let servers = RefCell::new([upstream.address].into());
        let balancer =
            Rc::new(Self { upstream, servers, is_down, tls, slowness, requests, bytes_sent, pending_stall, expired });
        let shared = balancer.clone();
        http::listen(address, async move |stream| shared.handle_connection(stream).await).await?;
        Ok(balancer)
    }

    pub fn add_server(&self, address: SocketAddr) {
        self.servers.borrow_mut().push_back(address);
    }

    /// While it is down, it closes every connection.
    pub fn set_down(&self, is_down: bool) {
        if self.is_down.replace(is_down) != is_down {
            self.slowness.send_modify(|_| {});
        }
    }

    /// Like a balancer that checks only TCP, it skips a server that refuses, but no other.
    async fn connect(&self) -> Option<TcpStream> {
        self.servers.borrow_mut().rotate_left(1);
        let servers = self.servers.borrow().clone();
        for address in servers.into_iter().filter(|_| !self.is_down.get()) {
            if let Ok(server) = http::connect(address).await {
                return Some(server);
            }
        }
        None
    }

    pub fn slowness(&self) -> Option<Slowness> {
        *self.slowness.borrow()
    }

    /// A change cuts every connection, so that it applies to all clients at once.
    pub fn set_slowness(&self, slowness: Option<Slowness>) {
        if slowness != self.slowness() {
            self.requests.set(0);
            self.expired.take();
            self.slowness.send_replace(slowness);
        }
    }

    pub fn expire_watches(&self) {
        self.expired.replace(Some(HashSet::new()));
        self.slowness.send_replace(Some(Slowness { latency: Duration::ZERO, reject_every: 0 }));
    }

    /// The next connection to relay `STALL_AFTER_BYTES` stops forwarding, but stays open.
    pub fn arm_stall(&self) {
        self.pending_stall.replace(Some(HashMap::new()));
    }

    pub fn disarm_stall(&self) {
        self.pending_stall.take();
    }

    pub fn has_stalled(&self) -> bool {
        self.pending_stall.borrow().is_none()
    }

    fn triggers_stall(&self, client: SocketAddr, bytes: usize) -> bool {
        let is_over_limit = |carried: &mut HashMap<_, usize>| {
            *carried.entry(client).and_modify(|it| *it += bytes).or_insert(bytes) > STALL_AFTER_BYTES
        };
        self.pending_stall.borrow_mut().take_if(is_over_limit).is_some()
    }

    async fn relay(&self, client: &mut TcpStream, server: &mut TcpStream) -> std::io::Result<()> {
        let (name, mut buffer) = (client.peer_addr()?, vec![0; 64 << 10]);
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
        let down = async {
            loop {
                match from_server.read(&mut buffer).await? {
                    0 => return Ok(false),
                    bytes if self.triggers_stall(name, bytes) => return Ok(true),
                    bytes => {
                        self.bytes_sent.update(|sent| sent + bytes);
                        to_client.write_all(&buffer[..bytes]).await?
                    }
                }
            }
        };
        let is_stalled: std::io::Result<bool> = tokio::select! {
            is_stalled = down => is_stalled,
            sent = copy(&mut from_client, &mut to_server) => sent.map(|_| false),
        };
        if is_stalled? { copy(&mut from_client, &mut tokio::io::sink()).await.map(drop) } else { Ok(()) }
    }

    /// Asks for a revision that is long gone, so that the refusal is the API server's own.
    fn expire(&self, request: &mut Request<Incoming>) {
        let uri = request.uri().to_string();
        let Some((before, after)) = uri.split_once("resourceVersion=").filter(|_| uri.contains("watch=true")) else {
            return;
        };
        let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_first = self
            .expired
            .borrow_mut()
            .as_mut()
            .is_some_and(|done| done.insert(format!("{}{rest}", request.uri().path())));
        if let Some(uri) = format!("{before}resourceVersion=1{rest}").parse().ok().filter(|_| is_first) {
            *request.uri_mut() = uri;
        }
    }

    async fn handle_connection(&self, mut client: TcpStream) {
        let mut setting = self.slowness.subscribe();
        let traffic = async {
            if let Some(slowness) = self.slowness() {
                http::serve(client, &self.tls, async |request| self.answer(request, slowness).await).await;
            } else if let Some(mut server) = self.connect().await {
                let _ = self.relay(&mut client, &mut server).await;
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
        self.expire(&mut request);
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
