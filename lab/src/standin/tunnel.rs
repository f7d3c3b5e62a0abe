//! Stands in for konnectivity. All that the API server sends to kubelets and pods passes here, and stays on loopback.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::task::spawn_local;

use super::nodes::Kubelets;
use super::services;
use crate::dir::LabDir;
use crate::http;
use crate::network::Network;

pub struct Tunnel {
    has_agents: Cell<bool>,
    cut: Notify,
    kubelets: Rc<Kubelets>,
    webhooks: SocketAddr,
    metrics: SocketAddr,
}

pub fn socket(dir: &LabDir) -> String {
    dir.pki("tunnel.sock")
}

impl Tunnel {
    pub fn start(dir: &LabDir, network: &Network, kubelets: &Rc<Kubelets>) -> Result<Rc<Self>> {
        let ([webhooks, metrics], kubelets) = (services::addresses(network), kubelets.clone());
        let tunnel = Rc::new(Self { has_agents: Cell::new(true), cut: Notify::new(), kubelets, webhooks, metrics });
        let (listener, shared) = (UnixListener::bind(socket(dir))?, tunnel.clone());
        spawn_local(async move {
            while let Ok((client, _)) = listener.accept().await {
                spawn_local(shared.clone().serve(client));
            }
        });
        Ok(tunnel)
    }

    pub fn set_agents(&self, has_agents: bool) {
        if self.has_agents.replace(has_agents) != has_agents {
            self.cut.notify_waiters();
        }
    }

    async fn serve(self: Rc<Self>, client: UnixStream) -> Result<()> {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while client.read_line(&mut head).await? > "\r\n".len() {}
        let mut server = match self.dial(head.split(' ').nth(1).unwrap_or_default()).await {
            Ok(server) => server,
            Err(why) => return Ok(client.write_all(format!("HTTP/1.1 503 {why}\r\n\r\n").as_bytes()).await?),
        };
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        tokio::select! {
            () = self.cut.notified() => {}
            _ = copy_bidirectional(&mut client, &mut server) => {}
        }
        Ok(())
    }

    async fn dial(&self, address: &str) -> Result<TcpStream> {
        ensure!(self.has_agents.get(), "No agent available");
        let address: SocketAddr = address.parse().context("no such host")?;
        if address.ip().is_loopback() {
            return http::connect(address).await;
        }
        ensure!(self.kubelets.serves(address.ip()), "connection refused");
        http::connect(if address.port() == services::METRICS_PORT { self.metrics } else { self.webhooks }).await
    }
}
