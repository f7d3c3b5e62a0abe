//! All I/O with the outside, one folder per system. Reads become Events.

pub mod address;
pub mod bird;
pub mod birdcl;
pub mod compare;
mod documents;
pub mod etcd;
pub mod gate;
pub mod history;
pub mod host;
pub mod http;
pub mod inventory;
pub mod kubedb;
pub mod kubernetes;
mod lines;
pub mod listing;
pub mod logs;
pub mod manifests;
pub mod objects;
pub mod polls;
mod process;
pub mod registry;
pub mod secrets;
pub mod snapshot;
pub mod stored;
pub mod text_file;
pub mod tls;
pub mod traffic;
mod transport;
pub mod user_files;
pub mod vitals;
pub mod webhook_certificates;
pub mod yandex;

use std::time::Duration;

pub use quorate_core::model::json;
use quorate_core::model::{Event, Time};
use tokio::sync::mpsc;

/// Where backends put what they learn. It is bounded, so a flood slows its source rather than filling memory.
#[derive(Clone)]
pub struct Sink(pub mpsc::Sender<(Event, Time)>);

impl Sink {
    pub fn send(&self, event: Event) -> impl Future<Output = ()> + use<> {
        let sender = self.0.clone();
        // The receiver only goes away at shutdown.
        async move { drop(sender.send((event, Time::now())).await) }
    }
}

/// Doubling waits with jitter, so that many consoles do not hit a recovering server together.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    const MIN_DELAY: Duration = Duration::from_millis(400);

    pub fn up_to(longest: Duration) -> Self {
        Self { next: Self::MIN_DELAY, longest }
    }

    pub fn reset(&mut self) {
        self.next = Self::MIN_DELAY;
    }

    pub fn step(&mut self) -> Duration {
        let wait = self.next;
        self.next = (wait * 2).min(self.longest);
        wait.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_grows_to_its_limit_and_no_further() {
        let mut backoff = Backoff::up_to(Duration::from_secs(8));
        let waits: Vec<_> = (0..100).map(|_| backoff.step().as_secs_f64()).collect();
        assert!(waits[0] <= 0.4);
        assert!(waits[5..].iter().all(|wait| (4.0..=8.0).contains(wait)));
    }
}
