//! `/portForward`, to ports on the pod's own address. Each port has a data channel and then an error channel.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use futures::stream::{self, SelectAll, StreamExt};
use hyper::{Request, Response, body::Incoming};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::OwnedReadHalf;

use super::channels::{self, Channels};
use super::{pod::Pod, query::Query};
use crate::http::{self, Body};

pub fn serve(pod: &Pod, query: &Query, request: Request<Incoming>) -> Result<Response<Body>> {
    let target = |port: &str| {
        Ok(SocketAddr::new(pod.address.into(), port.parse().with_context(|| format!("invalid port {port:?}"))?))
    };
    let targets = query.all("port").flat_map(|ports| ports.split(',')).map(target).collect::<Result<Vec<_>>>()?;
    ensure!(
        (1..=100).contains(&targets.len()),
        "query parameter \"port\" is required, and only WebSocket is supported"
    );
    channels::accept(request, async move |channels| relay(channels, &targets).await)
}

async fn relay(channels: &mut Channels, targets: &[SocketAddr]) -> Result<()> {
    let mut writers = Vec::new();
    let mut replies = SelectAll::new();
    for (channel, target) in (0..).step_by(2).zip(targets) {
        channels.send(channel, &target.port().to_le_bytes()).await?;
        channels.send(channel + 1, &target.port().to_le_bytes()).await?;
        match http::connect(*target).await {
            Ok(stream) => {
                let (reader, writer) = stream.into_split();
                writers.push((channel, writer));
                replies.push(stream::unfold(reader, read_some).map(move |data| (channel, data)).boxed());
            }
            Err(error) => {
                let message = format!("error forwarding port {} to pod: {error:#}", target.port());
                channels.send(channel + 1, message.as_bytes()).await?;
            }
        }
    }
    loop {
        tokio::select! {
            reply = replies.next() => {
                let Some((channel, data)) = reply else { return Ok(()) };
                channels.send(channel, &data).await?;
            }
            message = channels.receive() => {
                let Some((channel, data)) = message else { return Ok(()) };
                if let Some((_, writer)) = writers.iter_mut().find(|(own, _)| *own == channel) {
                    writer.write_all(&data).await?;
                }
            }
        }
    }
}

async fn read_some(mut reader: OwnedReadHalf) -> Option<(Vec<u8>, OwnedReadHalf)> {
    let mut data = Vec::with_capacity(32 * 1024);
    reader.read_buf(&mut data).await.ok().filter(|&length| length > 0).map(|_| (data, reader))
}
