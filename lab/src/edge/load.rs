//! The clients.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::servers::read_head;
use crate::http;

const BURSTS_PER_SECOND: u32 = 10;

pub struct Load {
    /// Requests a second.
    pub rate: Cell<u32>,
    /// Held during each burst.
    pub turn: Mutex<()>,
    fronts: Vec<SocketAddr>,
}

impl Load {
    pub fn start(fronts: Vec<SocketAddr>) -> Rc<Self> {
        let load = Rc::new(Self { rate: Cell::new(0), turn: Mutex::new(()), fronts });
        let own = load.clone();
        tokio::task::spawn_local(async move {
            let mut ticks = interval(Duration::from_secs(1) / BURSTS_PER_SECOND);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                let _turn = own.turn.lock().await;
                // HAProxy may be reloading, frozen or dead.
                let _ = timeout(Duration::from_secs(1), own.send(own.rate.get().div_ceil(BURSTS_PER_SECOND))).await;
            }
        });
        load
    }

    /// Spread over the instances.
    pub async fn send(&self, requests: u32) -> Result<()> {
        let instances = self.fronts.len() as u32;
        for (i, front) in (0..).zip(&self.fronts).filter(|(i, _)| *i < requests) {
            let mut stream = http::connect(*front).await?;
            for _ in 0..(requests - i).div_ceil(instances) {
                stream.write_all(b"GET / HTTP/1.1\r\nhost: shop\r\n\r\n").await?;
                read_head(&mut stream).await.context("HAProxy closed the connection")?;
            }
        }
        Ok(())
    }
}
