//! calico-node's BIRD socket on a node that is reached over ssh.

use std::time::Duration;

use quorate_core::model::{BirdId, BirdSample, Event, Failure, Family, Problem};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Detail;
use super::socket::Conversation;
use crate::Sink;
use crate::birdcl::CALICO_SOCKETS;
use crate::host::{Host, Session, UNIX};

const EVERY: Duration = Duration::from_secs(2);
/// Each new connection is a line in the node's sudo log.
const RETRY_AFTER: Duration = Duration::from_secs(3);
const REPLY_TIMEOUT: Duration = Duration::from_secs(6);

pub async fn follow_host(host: Host, family: Family, detail: watch::Receiver<Detail>, sink: Sink) {
    let mut conversation = None;
    loop {
        let reused = conversation.is_some();
        let detail = *detail.borrow();
        let outcome = sample(&host, family, detail, &mut conversation).await;
        // An old connection that broke says less than a new attempt does.
        if reused && outcome.is_err() {
            continue;
        }
        let wait = if outcome.is_ok() { EVERY } else { RETRY_AFTER };
        sink.send(Event::Bird(BirdId::Host { host: host.name().into(), family }, outcome)).await;
        sleep(wait).await;
    }
}

async fn sample(
    host: &Host,
    family: Family,
    detail: Detail,
    kept: &mut Option<Conversation<Session>>,
) -> Result<BirdSample, Failure> {
    let socket = CALICO_SOCKETS[usize::from(family == Family::V6)];
    let mut bird = match kept.take() {
        Some(bird) => bird,
        None => Conversation::over(host.run(&UNIX, &[socket]).await?),
    };
    let (problem, cause) = match timeout(REPLY_TIMEOUT, bird.sample(family, detail)).await {
        Ok(Ok(sample)) => {
            *kept = Some(bird);
            return Ok(sample);
        }
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::Other => (Problem::Unreadable, error.to_string()),
        Ok(Err(_)) => match bird.into_stream().failure().await.detail {
            said if said.ends_with("Connection refused") => (Problem::Refused, "BIRD is not running".into()),
            said => (Problem::Unreachable, said),
        },
        Err(_) => (Problem::TimedOut, "it did not answer in time".into()),
    };
    Err(Failure::new(problem, format!("{socket}: {cause}"), format!("Look at calico-node's log on {}.", host.name())))
}
