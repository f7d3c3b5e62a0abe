//! Stands in for the part of a kubelet that follows `/etc/kubernetes/manifests`.

use std::cell::{Cell, RefCell};
use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;

use super::file_cache::FileCache;
use super::process_monitor::ProcessMonitor;
use crate::api::{name_of, text};
use crate::cluster::Cluster;
use crate::daemon::Daemon;
use crate::dir;
use crate::journal::note;
use crate::objects::pods;
use crate::ssh::{files, manifests};
use crate::standin::kubelet::pod::Pod;

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const IMAGE: &str = "/spec/containers/0/image";

struct Slot {
    component: &'static str,
    monitor: ProcessMonitor,
    /// The applied manifest, `Null` for none. Absent from a boot until the first scan.
    followed: RefCell<Option<Value>>,
}

pub struct StaticPods {
    pub active: Cell<bool>,
    pub enabled: Cell<bool>,
    member: usize,
    folder: String,
    cache: FileCache<Value>,
    slots: Vec<Slot>,
    /// etcd's manifest as the lab last wrote it.
    own_etcd: RefCell<Value>,
}

impl StaticPods {
    pub fn new(cluster: &Cluster, member: usize, with_etcd: bool) -> Result<Self> {
        let node = &cluster.etcd.members[member].node.name;
        let api_server = cluster.kubernetes.as_ref().filter(|_| *node == cluster.network.api_node().name);
        let components = with_etcd.then_some(ETCD).into_iter().chain(api_server.map(|_| API_SERVER));
        let slot = |component| Slot { component, monitor: ProcessMonitor::default(), followed: RefCell::default() };
        let pods = Self {
            active: Cell::new(true),
            enabled: Cell::new(true),
            member,
            folder: format!("{}/etc/kubernetes/manifests", files::root(&cluster.dir, node)),
            cache: FileCache::new(parse),
            slots: components.map(slot).collect(),
            own_etcd: RefCell::default(),
        };
        dir::remove(&pods.folder)?;
        fs::create_dir_all(&pods.folder)?;
        if with_etcd {
            pods.record_etcd(cluster)?;
        } else if let Some(pod) = pods.mirror_pod(cluster, ETCD) {
            pod.follow(&Value::Null);
        }
        if let Some(kubernetes) = api_server {
            pods.record(API_SERVER, &manifests::before_mirroring(kubernetes.api_server_pod()))?;
        }
        Ok(pods)
    }

    pub fn boot(&self) {
        self.active.set(self.enabled.get());
        self.slots.iter().for_each(|slot| drop(slot.followed.take()));
    }

    /// Running pods are left alone, as by a real kubelet.
    pub fn restart(&self, cluster: &Cluster) {
        self.active.set(true);
        self.slots.iter().for_each(|slot| self.daemon(cluster, slot).killed.set(false));
    }

    pub fn tick(&self, cluster: &Cluster) {
        for slot in &self.slots {
            let daemon = self.daemon(cluster, slot);
            if self.active.get() {
                let manifest = self.find(slot.component).map_or(Value::Null, |(_, manifest)| manifest);
                if slot.followed.borrow().as_ref() != Some(&manifest) {
                    let outcome = self.configure(cluster, slot, &manifest);
                    let message =
                        outcome.as_ref().map_or_else(|error| format!("{error:#}"), |()| "new manifest".into());
                    note(format!("{}: {message}", daemon.name));
                    slot.monitor.replace(daemon, outcome.is_ok());
                    self.mirror_pod(cluster, slot.component).inspect(|pod| pod.follow(&manifest));
                    slot.followed.replace(Some(manifest));
                }
            }
            slot.monitor.tick(daemon, self.active.get());
        }
    }

    fn configure(&self, cluster: &Cluster, slot: &Slot, manifest: &Value) -> Result<()> {
        let container = manifest.pointer("/spec/containers/0").context("no manifest")?;
        let words = ["command", "args"].into_iter().filter_map(|key| container[key].as_array()).flatten();
        let arguments = words.skip(1).map(|word| word.as_str().map(str::to_owned)).collect::<Option<Vec<_>>>();
        let arguments = arguments.filter(|it| !it.is_empty()).context("its command is not a list of flags")?;
        if slot.component == API_SERVER {
            let image = text(manifest, IMAGE);
            let minor = image.rsplit_once(":v").and_then(|(_, release)| release.rsplit_once('.'));
            cluster.kubernetes()?.server.select(minor.with_context(|| format!("cannot pull {image}"))?.0)?;
        }
        self.daemon(cluster, slot).launch.borrow_mut().arguments = arguments;
        Ok(())
    }

    /// A kubelet reads every file that is not hidden, so a copy left in the folder counts.
    fn find(&self, component: &str) -> Option<(String, Value)> {
        let names = fs::read_dir(&self.folder).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let paths = names.filter(|name| !name.starts_with('.')).map(|name| format!("{}/{name}", self.folder));
        let found = paths.filter_map(|path| Some((self.cache.read(&path)?, path)));
        let (manifest, path) = found.filter(|(it, _)| name_of(it) == component).max_by(|a, b| a.1.cmp(&b.1))?;
        Some((path, Value::clone(&manifest)))
    }

    fn daemon<'a>(&self, cluster: &'a Cluster, slot: &Slot) -> &'a Daemon {
        match &cluster.kubernetes {
            Some(kubernetes) if slot.component == API_SERVER => &kubernetes.server.daemon,
            _ => &cluster.etcd.members[self.member].daemon,
        }
    }

    fn mirror_pod<'a>(&self, cluster: &'a Cluster, component: &str) -> Option<&'a Pod> {
        let id = format!("kube-system/{component}-{}", cluster.etcd.members[self.member].node.name);
        cluster.kubernetes.as_ref()?.kubelet.pod(&id).ok()
    }

    fn slot(&self, component: &str) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.component == component)
    }

    /// Writes the manifest of a process that runs that way already.
    fn record(&self, component: &str, manifest: &Value) -> Result<()> {
        manifests::write(&format!("{}/{component}.yaml", self.folder), manifest)?;
        self.slot(component).map(|slot| slot.followed.replace(Some(manifest.clone())));
        Ok(())
    }

    pub fn record_etcd(&self, cluster: &Cluster) -> Result<()> {
        let manifest =
            manifests::before_mirroring(&pods::etcd(&cluster.etcd.members[self.member], &cluster.etcd.version));
        // A file's time should tell when its pod last changed.
        if *self.own_etcd.borrow() != manifest {
            self.record(ETCD, &manifest)?;
            self.own_etcd.replace(manifest);
        }
        Ok(())
    }

    pub fn etcd_is_untouched(&self) -> bool {
        let own = self.own_etcd.borrow();
        self.find(ETCD).is_some_and(|(path, manifest)| path.ends_with("/etcd.yaml") && manifest == *own)
            && self.slot(ETCD).is_some_and(|slot| slot.followed.borrow().as_ref() == Some(&own))
    }

    /// Notes an upgrade that has happened, and keeps whatever else a login has changed.
    pub fn record_api_server_image(&self, image: &str) -> Result<()> {
        let Some(slot) = self.slot(API_SERVER) else { return Ok(()) };
        let set_image = |manifest: &mut Value| manifest.pointer_mut(IMAGE).map(|old| *old = image.into());
        slot.followed.borrow_mut().as_mut().and_then(set_image);
        let Some((path, mut manifest)) = self.find(API_SERVER) else { return Ok(()) };
        set_image(&mut manifest);
        manifests::write(&path, &manifest)
    }
}

/// A file that is not a pod is ignored.
fn parse(path: &str, content: &str) -> Value {
    let parsed = serde_saphyr::from_str::<Value>(content).inspect_err(|error| note(format!("{path}: {error}")));
    parsed.ok().filter(|manifest| text(manifest, "/kind") == "Pod").unwrap_or_default()
}
