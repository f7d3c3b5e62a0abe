//! The servers behind HAProxy. The live side can be made to collapse under load, as a cold cluster does.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::Result;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::http;
use crate::network::Network;

/// The number of recent requests over which the live side's share is measured.
const WINDOW: usize = 200;

pub struct Server {
    pub name: String,
    pub address: SocketAddr,
    pub is_live: bool,
    pub is_healthy: Cell<bool>,
    requests: Cell<u64>,
}

pub struct Servers {
    pub all: Vec<Server>,
    limit: Cell<u8>,
    /// Whether each went to the live side.
    recent: RefCell<VecDeque<bool>>,
}

/// A request or a response without a body. `None` once the connection has ended.
pub async fn read_head(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let mut head = Vec::with_capacity(512);
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_buf(&mut head).await.ok().filter(|read| *read > 0)?;
    }
    Some(head)
}

impl Servers {
    pub async fn start(network: &Network, live: u8, standby: u8) -> Result<Rc<Self>> {
        let server = |i: u8| Server {
            name: if i < live { format!("app{}", i + 1) } else { format!("sorry{}", i - live + 1) },
            address: network.outside(140 + i, 0),
            is_live: i < live,
            is_healthy: Cell::new(true),
            requests: Cell::new(0),
        };
        let all = (0..live + standby).map(server).collect();
        let servers = Rc::new(Self { all, limit: Cell::new(100), recent: RefCell::default() });
        for (i, server) in servers.all.iter().enumerate() {
            let servers = servers.clone();
            http::listen(server.address, async move |stream| {
                servers.serve(&servers.all[i], stream).await.unwrap_or(())
            })
            .await?;
        }
        Ok(servers)
    }

    async fn serve(&self, server: &Server, mut stream: TcpStream) -> Option<()> {
        loop {
            let status = match read_head(&mut stream).await?.starts_with(b"GET /healthz") {
                true if server.is_healthy.get() => 200,
                true => 500,
                false => self.take(server),
            };
            stream.write_all(format!("HTTP/1.1 {status} -\r\ncontent-length: 0\r\n\r\n").as_bytes()).await.ok()?;
        }
    }

    fn take(&self, server: &Server) -> u16 {
        server.requests.update(|count| count + 1);
        let mut recent = self.recent.borrow_mut();
        recent.push_front(server.is_live);
        recent.truncate(WINDOW);
        match server.is_live {
            true if recent.iter().filter(|is_live| **is_live).count() * 100
                > usize::from(self.limit.get()) * WINDOW =>
            {
                500
            }
            true => 200,
            // A maintenance page.
            false => 503,
        }
    }

    pub fn collapse_above(&self, percent: u8) {
        self.limit.set(percent);
        self.recent.take();
    }

    pub fn take_counts(&self) -> Value {
        self.all.iter().map(|server| (server.name.clone(), server.requests.take())).collect()
    }
}
