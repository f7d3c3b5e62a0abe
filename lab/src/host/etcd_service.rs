//! etcd as a systemd service, set up through `/etc/default/etcd` as on Debian.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use anyhow::Result;

use super::file_cache::FileCache;
use super::process_monitor::ProcessMonitor;
use crate::cluster::Cluster;
use crate::daemon::Daemon;
use crate::dir;
use crate::ssh::files;

type Variables = BTreeMap<String, String>;

pub struct EtcdService {
    pub enabled: Cell<bool>,
    member: usize,
    file: String,
    cache: FileCache<Variables>,
    monitor: ProcessMonitor,
    /// The file as the lab last wrote it.
    own: RefCell<Variables>,
}

impl EtcdService {
    pub fn new(cluster: &Cluster, member: usize) -> Result<Self> {
        let file = format!("{}/etc/default/etcd", files::root(&cluster.dir, &cluster.etcd.members[member].node.name));
        let (monitor, own) = Default::default();
        let service = Self { enabled: Cell::new(true), member, file, cache: FileCache::new(parse), monitor, own };
        service.record(cluster)?;
        Ok(service)
    }

    pub fn daemon<'a>(&self, cluster: &'a Cluster) -> &'a Daemon {
        &cluster.etcd.members[self.member].daemon
    }

    /// Writes the file from the settings that the process has.
    pub fn record(&self, cluster: &Cluster) -> Result<()> {
        let launch = self.daemon(cluster).launch.borrow();
        let variable = |flag: &String| {
            let (name, value) = flag.strip_prefix("--")?.split_once('=')?;
            Some((format!("ETCD_{}", name.to_uppercase().replace('-', "_")), value.to_owned()))
        };
        let mut variables = launch.environment.clone();
        variables.extend(launch.arguments.iter().filter_map(variable));
        if *self.own.borrow() != variables {
            let lines: String = variables.iter().map(|(name, value)| format!("{name}=\"{value}\"\n")).collect();
            dir::write_with_mode(&self.file, lines, files::PUBLIC)?;
            self.own.replace(variables);
        }
        Ok(())
    }

    pub fn is_untouched(&self, cluster: &Cluster) -> bool {
        self.daemon(cluster).should_run.get() && self.cache.read(&self.file).is_some_and(|it| *it == *self.own.borrow())
    }

    pub fn boot(&self, cluster: &Cluster) {
        self.replace(cluster, self.enabled.get());
    }

    /// Stops the current process. `another` is whether to start a new one.
    pub fn replace(&self, cluster: &Cluster, another: bool) {
        self.monitor.replace(self.daemon(cluster), another);
        self.tick(cluster);
    }

    pub fn is_stopping(&self, cluster: &Cluster) -> bool {
        self.monitor.is_stopping(self.daemon(cluster))
    }

    pub fn tick(&self, cluster: &Cluster) {
        let daemon = self.daemon(cluster);
        // systemd reads the file at each start.
        if daemon.pid().is_none() && daemon.should_run.get() {
            let mut variables = Variables::clone(&self.cache.read(&self.file).unwrap_or_default());
            let arguments = variables.remove("DAEMON_ARGS").unwrap_or_default();
            // Left to its defaults, etcd would take the machine's port 2379 and write to the lab's working folder.
            daemon.should_run.set(variables.contains_key("ETCD_DATA_DIR") || arguments.contains("--data-dir"));
            let mut launch = daemon.launch.borrow_mut();
            launch.arguments = arguments.split_whitespace().map(str::to_owned).collect();
            launch.environment = variables;
        }
        self.monitor.tick(daemon, true);
    }
}

fn parse(_path: &str, content: &str) -> Variables {
    let assignment = |line: &str| {
        let (name, value) = line.split_once('=').filter(|_| !line.starts_with(['#', ';']))?;
        let value = value.trim();
        let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        Some((name.trim().to_owned(), unquoted.unwrap_or(value).to_owned()))
    };
    content.lines().map(str::trim).filter_map(assignment).collect()
}
