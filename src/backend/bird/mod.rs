//! Asks BIRD for its sessions, always in its read-only mode. bird.cfg holds passwords and is never read.

mod host;
mod protocols;
mod socket;

use std::time::Duration;

pub use host::follow_host;
pub use socket::sample_socket;

use super::kubernetes::Api;
use crate::model::{BirdSample, Failure, Family, Pod, Problem, Time};

pub const CONTAINER: &str = "calico-node";
/// Where calico-node keeps its sockets, inside the container and on the host.
pub const CALICO_SOCKETS: [&str; 2] = ["/var/run/calico/bird.ctl", "/var/run/calico/bird6.ctl"];

/// The only command that is ever run in a pod.
pub fn command(socket: &'static str) -> [&'static str; 7] {
    ["birdcl", "-r", "-s", socket, "show", "protocols", "all"]
}

pub async fn sample_pod(api: &Api, pod: &Pod, family: Family, limit: Duration) -> Result<BirdSample, Failure> {
    let socket = CALICO_SOCKETS[usize::from(family == Family::V6)];
    let (output, errors) =
        api.exec(pod, CONTAINER, &command(socket), limit).await.map_err(|failure| match failure.problem {
            Problem::Forbidden => Failure {
                next_step: "Allow pods/exec on calico-node, pass --bird-socket on a node, or pass --no-exec.".into(),
                ..failure
            },
            // Only BIRD's own refusal may be taken to mean that BIRD is dead.
            Problem::Refused | Problem::NotInstalled => Failure { problem: Problem::Unreachable, ..failure },
            _ => failure,
        })?;
    // calico-node's clock is UTC.
    if let Some(sessions) = protocols::parse(output.lines(), Time::now(), 0) {
        return Ok(BirdSample { router_id: None, families: vec![family], sessions });
    }
    let said = format!("{} {}", errors.trim(), output.trim());
    let next_step = format!("Look at the log of {}/{}.", pod.namespace, pod.name);
    Err(if said.contains("Unable to connect to server control socket") {
        Failure::new(Problem::Refused, format!("BIRD ({}) is not running in {}", family.label(), pod.name), next_step)
    } else {
        Failure::new(Problem::Unreadable, format!("birdcl in {} said: {said}", pod.name), next_step)
    })
}
