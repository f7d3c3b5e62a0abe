//! A member of a cluster of pods. It keeps its name and address while pods come and go.

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use hyper::Request;
use tokio_rustls::TlsConnector;

use crate::daemon::{Daemon, State};
use crate::http;
use crate::real::etcd;

pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Member {
    pub name: String,
    pub address: Ipv4Addr,
    pub client: http::Client,
    /// It was added to a running cluster.
    pub joins: Cell<bool>,
    /// Its next pod does not start before this time.
    pub held_until: Cell<Instant>,
    pub current: RefCell<Option<Rc<Instance>>>,
}

/// The etcd of one pod.
pub struct Instance {
    pub uid: String,
    pub daemon: Daemon,
    /// By `kill`, which keeps it down.
    pub killed: Cell<bool>,
    /// It has been told to stop.
    pub signalled: Cell<bool>,
    /// The result of the readiness probe.
    pub passes: Cell<bool>,
}

impl Instance {
    pub fn is_healthy(&self) -> bool {
        self.passes.get() && self.daemon.state() != State::Dead
    }

    pub async fn kill(&self) -> Result<()> {
        self.killed.set(true);
        self.daemon.kill().await
    }
}

impl Member {
    pub fn new(name: String, address: Ipv4Addr, tls: Option<TlsConnector>) -> Self {
        let client = http::Client { address: (address, CLIENT_PORT).into(), tls };
        let held_until = Cell::new(Instant::now());
        Self { name, address, client, joins: Cell::new(false), held_until, current: RefCell::default() }
    }

    pub fn client_url(&self) -> String {
        format!("{}://{}", if self.client.tls.is_some() { "https" } else { "http" }, self.client.address)
    }

    pub fn peer_url(&self) -> String {
        format!("http://{}:{PEER_PORT}", self.address)
    }

    pub fn instance(&self) -> Option<Rc<Instance>> {
        self.current.borrow().clone()
    }

    pub fn runs(&self) -> bool {
        self.instance().is_some_and(|it| it.daemon.state() == State::Running && !it.signalled.get())
    }

    pub async fn health(&self, time_limit: Duration) -> Result<()> {
        etcd::health(&self.client, time_limit).await
    }

    pub async fn is_alarmed(&self) -> bool {
        self.health(ANSWER_TIMEOUT).await.is_err_and(|error| etcd::is_alarm(&error))
    }

    /// Reads its metrics, which need no password.
    pub async fn is_leader(&self) -> bool {
        let ask = async || self.client.fetch(Request::get("/metrics").body(http::body(""))?, ANSWER_TIMEOUT).await;
        self.runs()
            && ask().await.is_ok_and(|text| String::from_utf8_lossy(&text).contains("\netcd_server_is_leader 1"))
    }
}
