//! Kubernetes' WebSocket framing: the first byte of each message names its channel.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use hyper::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use hyper::{Request, Response, StatusCode, body::Incoming, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Message, handshake::derive_accept_key, protocol::Role};

use crate::http::{self, Body};

const PROTOCOLS: [&str; 2] = ["v5.channel.k8s.io", "v4.channel.k8s.io"];
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Channels(WebSocketStream<TokioIo<Upgraded>>);

/// Answers the handshake and runs `session` on the connection.
pub fn accept(
    request: Request<Incoming>,
    session: impl AsyncFnOnce(&mut Channels) -> Result<()> + 'static,
) -> Result<Response<Body>> {
    let headers = request.headers();
    let key = headers.get(SEC_WEBSOCKET_KEY).context("the lab's kubelet supports only WebSocket, not SPDY")?;
    let offers = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|offer| offer.to_str().ok());
    let protocol = offers.flat_map(|offer| offer.split(',')).map(str::trim).find(|offer| PROTOCOLS.contains(offer));
    let response = Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes()))
        .header(SEC_WEBSOCKET_PROTOCOL, protocol.with_context(|| format!("offer one of {PROTOCOLS:?}"))?)
        .body(http::body(""))?;
    tokio::task::spawn_local(async move {
        let Ok(stream) = hyper::upgrade::on(request).await else { return };
        let mut channels = Channels(WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, None).await);
        // An error means that the client has gone.
        if session(&mut channels).await.is_ok() && channels.0.close(None).await.is_ok() {
            // Closing with unread input would reset the connection and could lose the last messages.
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, channels.closed()).await;
        }
    });
    Ok(response)
}

impl Channels {
    pub async fn send(&mut self, channel: u8, data: &[u8]) -> Result<()> {
        Ok(self.0.send(Message::binary([&[channel], data].concat())).await?)
    }

    /// The next message; `None` once the client has gone.
    pub async fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        loop {
            if let Message::Binary(message) = self.0.next().await?.ok()?
                && let Some((&channel, data)) = message.split_first()
            {
                return Some((channel, data.to_vec()));
            }
        }
    }

    pub async fn closed(&mut self) {
        while self.receive().await.is_some() {}
    }
}
