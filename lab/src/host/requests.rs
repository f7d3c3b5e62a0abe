//! The folder through which a login's `systemctl` reaches the lab, since a shell cannot open a socket.
//!
//! `ID.request` holds the caller's UID and arguments, one a line. `ID.reply` holds the exit code, then what to print.

use std::cell::RefCell;
use std::fs;

use anyhow::Result;

use super::{etcd_service::EtcdService, static_pods::StaticPods, systemctl};
use crate::cluster::Cluster;
use crate::dir::{self, LabDir};
use crate::ssh::files;

pub struct Requests {
    folder: String,
    /// Paths and contents of the replies that wait for etcd to stop.
    replies: RefCell<Vec<(String, String)>>,
}

impl Requests {
    pub fn new(dir: &LabDir, node: &str) -> Result<Self> {
        let folder = format!("{}/run/quorate-lab/systemd", files::root(dir, node));
        let requests = Self { folder, replies: RefCell::default() };
        requests.clear().map(|()| requests)
    }

    pub fn clear(&self) -> Result<()> {
        self.replies.take();
        dir::remove(&self.folder)?;
        Ok(fs::create_dir_all(&self.folder)?)
    }

    pub fn answer(&self, kubelet: &StaticPods, etcd: Option<&EtcdService>, cluster: &Cluster) -> Result<()> {
        for entry in fs::read_dir(&self.folder).into_iter().flatten() {
            let path = entry?.path().to_string_lossy().into_owned();
            let Some(stem) = path.strip_suffix(".request") else { continue };
            let request = fs::read_to_string(&path);
            dir::remove(&path)?;
            let request = request?;
            let mut lines = request.lines();
            let root = lines.next() == Some("0");
            let (code, output) = systemctl::run(kubelet, etcd, cluster, root, &lines.collect::<Vec<_>>());
            self.replies.borrow_mut().push((format!("{stem}.reply"), format!("{code}\n{output}")));
        }
        if etcd.is_some_and(|service| service.is_stopping(cluster)) {
            return Ok(());
        }
        self.replies.take().iter().try_for_each(|(path, reply)| dir::write(path, reply))
    }
}
