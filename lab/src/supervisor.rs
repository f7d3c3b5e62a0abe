//! `up`: the life of a lab, from claiming its folder to killing its processes.

use std::io::{self, Write};
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::cli::{Request, Up};
use crate::cluster::Cluster;
use crate::control::{self, Controller};
use crate::dir::{self, LabDir};
use crate::journal::{self, note};
use crate::lab::Lab;
use crate::outages::kind::Outage;

pub const READY: &str = "ready";

pub async fn run(dir: LabDir, options: Up) -> Result<()> {
    let began = Instant::now();
    let _lock = dir.claim()?;
    journal::copy_to(dir::append_to(&dir.path(dir::JOURNAL))?);
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // Commands sent during the start wait in the socket's queue.
    let listener = control::bind(&dir)?;
    let lab = Rc::new(Lab::new(Cluster::prepare(dir.clone(), &options).await?));

    let life = async {
        lab.cluster.start().await?;
        note(format!("up after {:.1} s, in {}", began.elapsed().as_secs_f64(), dir.root()));
        writeln!(io::stdout(), "{READY}")?;
        let controller = Controller::new(lab.clone());
        if let Some(delay) = options.break_after {
            let controller = controller.clone();
            let fault = if options.controllers { Request::Outage { outage: Outage::random() } } else { Request::PiDay };
            tokio::task::spawn_local(async move {
                tokio::time::sleep(delay).await;
                if let Err(error) = controller.execute(&fault).await {
                    note(format!("the fault failed: {error:#}"));
                }
            });
        }
        controller.serve(&listener).await
    };
    let outcome = tokio::select! {
        outcome = life => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
        () = stdin_closed(), if options.until_stdin_closes => Ok(()),
    };
    outcome.and(lab.stop().await).and(dir::remove(&dir.path(dir::CONTROL)))
}

/// Reads on a plain thread, because the runtime would wait for a blocking read at exit.
async fn stdin_closed() {
    let (open, closed) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(open);
    });
    let _ = closed.await;
}
