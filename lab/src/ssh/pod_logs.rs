//! `/var/log/pods`: the containers' logs as a runtime writes them.

use std::io::Write;
use std::rc::Rc;

use anyhow::Result;

use super::files;
use crate::cluster::Cluster;
use crate::container::{Container, Run};
use crate::dir;
use crate::journal::note;
use crate::objects::pods;
use crate::standin::kubelet::pod::Pod;

const LINES_PER_WRITE: usize = 1024;

/// Writes what the control plane's pods have logged so far, and follows them from then on.
pub fn start(cluster: &Cluster, etcd_service: bool) -> Result<()> {
    let unpublished: Vec<_>;
    let pods = match &cluster.kubernetes {
        Some(kubernetes) => &kubernetes.kubelet.pods,
        None => {
            unpublished = cluster.etcd.members.iter().map(|member| pods::etcd(member, &cluster.etcd.version)).collect();
            &unpublished
        }
    };
    let is_pod = |pod: &&Pod| !etcd_service || pod.container_name() != "etcd";
    let copies =
        pods.iter().filter(|pod| pod.node.control_plane).filter(is_pod).map(|pod| LogCopy::begin(cluster, pod));
    for copy in copies.collect::<Result<Vec<_>>>()? {
        tokio::task::spawn_local(copy.follow());
    }
    Ok(())
}

struct LogCopy {
    folder: String,
    container: Rc<Container>,
    /// The run being copied, and the restart count that names its file.
    run: Rc<Run>,
    number: u32,
    position: usize,
}

impl LogCopy {
    fn begin(cluster: &Cluster, pod: &Pod) -> Result<Self> {
        let folder = format!("{}/var/log/pods/{}", files::root(&cluster.dir, &pod.node.name), pod.log_folder());
        dir::remove(&folder)?;
        let (run, number) = oldest_run(&pod.container, 0);
        let mut copy = Self { folder, container: pod.container.clone(), run, number, position: 0 };
        copy.catch_up()?;
        Ok(copy)
    }

    async fn follow(mut self) {
        loop {
            // Catching up first leaves no moment in which a line could arrive unnoticed.
            if let Err(error) = self.catch_up() {
                return note(format!("no longer writing {}: {error:#}", self.folder));
            }
            self.run.changed.notified().await;
        }
    }

    fn catch_up(&mut self) -> Result<()> {
        loop {
            let mut file = dir::append_to(&format!("{}/{}.log", self.folder, self.number))?;
            while self.position < self.run.written() {
                let mut chunk = String::new();
                self.position = self.run.read(self.position, LINES_PER_WRITE, |line| {
                    chunk += &format!("{:.9} stdout F {}\n", line.time, line.text);
                });
                file.write_all(chunk.as_bytes())?;
            }
            if self.run.finished.get().is_none() {
                return Ok(());
            }
            (self.run, self.number) = oldest_run(&self.container, self.number + 1);
            self.position = 0;
        }
    }
}

/// The oldest run still kept whose restart count is at least `from`.
fn oldest_run(container: &Container, from: u32) -> (Rc<Run>, u32) {
    let restarts = container.restarts.get();
    match container.previous() {
        Some(run) if from < restarts => (run, restarts - 1),
        _ => (container.current(), restarts),
    }
}
