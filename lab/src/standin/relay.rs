//! A TCP link that can be cut, as by a firewall that drops its packets.

use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::Result;
use tokio::io::{copy, copy_bidirectional, sink};
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::http;

pub struct Relay {
    pub is_cut: watch::Sender<bool>,
}

impl Relay {
    pub async fn start(address: SocketAddr, upstream: SocketAddr) -> Result<Rc<Self>> {
        let relay = Rc::new(Self { is_cut: watch::Sender::new(false) });
        let shared = relay.clone();
        http::listen(address, async move |client| shared.pass(client, upstream).await).await?;
        Ok(relay)
    }

    async fn pass(&self, mut client: TcpStream, upstream: SocketAddr) {
        let (mut is_cut, Ok(mut server)) = (self.is_cut.subscribe(), http::connect(upstream).await) else { return };
        tokio::select! {
            biased;
            _ = is_cut.wait_for(|is_cut| *is_cut) => {}
            _ = copy_bidirectional(&mut client, &mut server) => return,
        }
        let mut nowhere = sink();
        tokio::select! {
            _ = is_cut.wait_for(|is_cut| !is_cut) => {}
            _ = copy(&mut client, &mut nowhere) => {}
        }
    }
}
