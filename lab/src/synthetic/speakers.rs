//! Stands in for the added nodes' BIRDs: opens a BGP session to a real reflector, and announces nothing.

use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::network::Node;
use crate::standin::confd::Confd;

const AS_NUMBER: u16 = 64512;
/// BIRD's backlog of connections is 8.
const MAX_CONCURRENT_CONNECTS: usize = 6;
const TIMEOUT: Duration = Duration::from_secs(600);

fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[0xff; 16][..], &(19 + body.len() as u16).to_be_bytes(), &[kind], body].concat()
}

async fn open(from: Ipv4Addr, to: SocketAddr) -> Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((from, 0).into())?;
    let mut stream = socket.connect(to).await?;
    // A hold time of 0 turns off keepalives at both ends.
    let open = [&[4][..], &AS_NUMBER.to_be_bytes(), &[0, 0], &from.octets(), &[0]].concat();
    stream.write_all(&[message(1, &open), message(4, &[])].concat()).await?;
    stream.read_exact(&mut [0; 19]).await?;
    Ok(stream)
}

pub async fn keep_sessions(confd: Rc<Confd>, reflector: Node, addresses: Rc<[Ipv4Addr]>) {
    let (mut waiting, mut sessions) = (addresses.to_vec(), JoinSet::new());
    loop {
        waiting.extend(std::iter::from_fn(|| sessions.try_join_next()?.ok()));
        if let Some(port) = confd.synthetic_peer_port(&reflector.name) {
            let to = reflector.at(port);
            let dial = async |from| (from, timeout(Duration::from_secs(10), open(from, to)).await);
            let mut dialled =
                futures::stream::iter(std::mem::take(&mut waiting)).map(dial).buffer_unordered(MAX_CONCURRENT_CONNECTS);
            while let Some((from, outcome)) = dialled.next().await {
                match outcome {
                    Ok(Ok(mut stream)) => drop(sessions.spawn_local(async move {
                        while let Ok(1..) = stream.read(&mut [0; 512]).await {}
                        from
                    })),
                    _ => waiting.push(from),
                }
            }
        }
        sleep(Duration::from_secs(1)).await;
    }
}

pub async fn wait_for_sessions(confd: &Confd, reflectors: &[Node], synthetic_nodes: usize) -> Result<()> {
    let began = Instant::now();
    for bird in confd.birds.iter().filter(|bird| reflectors.iter().any(|node| node.name == bird.node.name)) {
        while bird.established().await.len() < synthetic_nodes + confd.birds.len() - 1 {
            ensure!(began.elapsed() < TIMEOUT, "{} did not establish all its sessions", bird.node.name);
            sleep(Duration::from_millis(500)).await;
        }
    }
    Ok(())
}
