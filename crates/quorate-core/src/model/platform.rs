//! What quorate knows about each distribution of Kubernetes, from assets/platforms.toml.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{DEFAULT_PREFIX, PodRole, World};

pub const KUBEADM_FOLDER: &str = "/etc/kubernetes";
/// The namespace and the label selector of the control plane's pods, on most platforms.
pub const USUAL_PODS: [&str; 2] = ["kube-system", "tier=control-plane"];

/// By the name of the flag. A value may hold placeholders, such as `{data-dir}`.
pub type Flags = BTreeMap<String, String>;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Platform {
    /// As the settings and JSON write it.
    pub id: String,
    pub name: String,
    pub marks: PlatformMarks,
    /// The provider runs the control plane, and hides it.
    pub is_managed: bool,
    /// Nothing but kubeadm writes its manifests and certificates, so quorate may change them too.
    pub uses_kubeadm: bool,

    /// How an upgrade changes the nodes' labels, as the start of a sentence.
    pub label_change: Option<String>,
    /// Those changes, unless they are kubeadm's.
    pub release: Vec<NodeChanges>,
    /// What is known instead, if no upgrade of Kubernetes changes them.
    pub label_note: Option<String>,

    key_prefix: Option<String>,
    dns: Option<String>,
    /// Of the scheduler's Lease, if that is not in kube-system.
    pub scheduler_namespace: Option<String>,
    /// Like `USUAL_PODS`, and besides those.
    pub pods: Vec<[String; 2]>,

    pub service: Option<PlatformService>,
    /// The folder of the static pods, if it is not kubeadm's.
    pub manifests: Option<String>,
    /// Follows the program in the name of its manifest.
    pub manifest_suffix: String,
    /// By program, for what neither its manifest nor its process says.
    pub defaults: BTreeMap<String, Flags>,
    /// The administrator's.
    pub kubeconfigs: Vec<String>,
    /// By program, a pattern for its folder in /var/log/pods.
    logs: BTreeMap<String, String>,

    /// Its own commands.
    pub renew: Option<String>,
    pub restart: Option<String>,
    pub restore: Vec<ManualStep>,
    pub recover: Vec<ManualStep>,
}

/// Any one of them is enough.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlatformMarks {
    /// Part of the version of Kubernetes, as in `v1.30.2+k3s1`.
    version: Option<String>,
    /// The start of a Node's `osImage`.
    system: Option<String>,
    /// The keys of a Node's labels or annotations.
    node: Vec<String>,
    /// The start of a control-plane pod's flag or annotation.
    pod: Vec<String>,
    /// The endings of API groups. In files they are only a hint, since a repository may serve several clusters.
    api: Vec<String>,
    /// Paths that any user can see.
    pub host: Vec<String>,
}

/// The platform's own program, which starts the kubelet and the runtime.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlatformService {
    /// Its systemd unit on a control-plane node, and on a worker.
    pub server: String,
    pub agent: String,
    pub config: String,
    /// The programs that are part of the server's process, each with the setting that turns it off.
    pub components: Flags,
    /// Its own settings, which fill the placeholders.
    pub defaults: Flags,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeChanges {
    pub minor: u32,
    pub changes: Vec<NodeChange>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NodeChange {
    pub set_label: Option<String>,
    pub remove_label: Option<String>,
    pub successor: Option<String>,
    pub set_taint: Option<String>,
    pub remove_taint: Option<String>,
    pub where_label: Option<String>,
    pub where_taint: Option<String>,
    /// In this patch release `where_taint` did not apply.
    pub regardless_in_patch: Option<u32>,
}

/// A step of the platform's own procedure.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ManualStep {
    pub title: String,
    /// `None` for the user's own machine.
    pub on: Option<OnHosts>,
    pub run: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnHosts {
    All,
    First,
    Others,
}

/// Replaces each `{name}` that has a value.
pub fn fill(text: &str, values: &Flags) -> String {
    let mut parts = text.split('{');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |filled, part| {
        match part.split_once('}').and_then(|(name, rest)| Some((values.get(name)?, rest))) {
            Some((value, rest)) => filled + value + rest,
            None => filled + "{" + part,
        }
    })
}

impl Platform {
    pub fn all() -> &'static [Self] {
        #[derive(Deserialize)]
        struct File {
            platform: Vec<Platform>,
        }
        static ALL: LazyLock<File> = LazyLock::new(|| {
            toml::from_str(include_str!("../../../../assets/platforms.toml")).expect("every test loads this file")
        });
        &ALL.platform
    }

    pub fn named(id: &str) -> Option<&'static Self> {
        Self::all().iter().find(|platform| platform.id.eq_ignore_ascii_case(id))
    }

    pub fn kubeadm() -> &'static Self {
        &Self::all()[Self::all().len() - 1]
    }

    /// The one that the settings name, or else that the cluster has a mark of.
    pub fn found(world: &World) -> Option<&'static Self> {
        if let Some(id) = world.chosen_platform {
            return Self::named(id);
        }
        let versions = || world.version.iter().chain(world.nodes.iter().find_map(|node| node.kubelet.as_ref()));
        let hosts = world.hosts.values().filter(|_| !world.hosts_are_foreign());
        let marked: Vec<_> = (world.node_summary().platforms.iter().copied())
            .chain(world.pods_of(PodRole::ControlPlane).filter_map(|pod| pod.platform))
            .chain(hosts.filter_map(|host| host.value.as_ref()?.platform))
            .collect();
        Self::all().iter().find(|platform| {
            marked.contains(&platform.id.as_str())
                || platform.marks.version.as_ref().is_some_and(|mark| versions().any(|it| it.contains(mark)))
        })
    }

    /// Files may hold no mark, and recent kubeadm leaves none on a Node, so kubeadm is assumed.
    pub fn of(world: &World) -> &'static Self {
        Self::found(world).unwrap_or_else(Self::kubeadm)
    }

    fn marked(has_mark: impl Fn(&PlatformMarks) -> bool) -> Option<&'static str> {
        Self::all().iter().find(|platform| has_mark(&platform.marks)).map(|platform| platform.id.as_str())
    }

    /// The ID of the one that a Node has a mark of.
    pub fn of_node(system: &str, has_key: impl Fn(&str) -> bool) -> Option<&'static str> {
        Self::marked(|marks| {
            marks.system.as_ref().is_some_and(|mark| system.starts_with(mark))
                || marks.node.iter().any(|key| has_key(key))
        })
    }

    /// `words` are its flags, and the keys of its annotations.
    pub fn of_pod<'a>(words: impl Iterator<Item = &'a String> + Clone) -> Option<&'static str> {
        Self::marked(|marks| marks.pod.iter().any(|mark| words.clone().any(|word| word.starts_with(mark))))
    }

    /// The ID of the one that a version has a mark of, or names, as `1.31-eks` does.
    pub fn of_version(version: &str) -> Option<&'static str> {
        let is_named = |id: &&str| version.split(['-', '+']).skip(1).any(|part| part.starts_with(id));
        Self::marked(|marks| marks.version.as_ref().is_some_and(|mark| version.contains(mark)))
            .or_else(|| Self::all().iter().map(|platform| platform.id.as_str()).find(is_named))
    }

    pub fn has_api_group(&self, group: &str) -> bool {
        self.marks.api.iter().any(|ending| group.ends_with(ending))
    }

    pub fn of_host(has_path: impl Fn(&str) -> bool) -> Option<&'static str> {
        Self::marked(|marks| marks.host.iter().any(|path| has_path(path)))
    }

    /// What Kubernetes' keys in etcd may begin with, the usual one first.
    pub fn key_prefixes() -> impl Iterator<Item = &'static str> {
        [DEFAULT_PREFIX].into_iter().chain(Self::all().iter().filter_map(|it| it.key_prefix.as_deref()))
    }

    /// The cluster DNS's Service, as `namespace/name`.
    pub fn dns_service(&self) -> &str {
        self.dns.as_deref().unwrap_or("kube-system/kube-dns")
    }

    /// A shell pattern for that container's folders in /var/log/pods.
    pub fn log_folders(&self, container: &str) -> String {
        self.logs.get(container).cloned().unwrap_or_else(|| format!("kube-system_*/{container}"))
    }

    /// How to renew the control plane's certificates, as a sentence.
    pub fn how_to_renew(&self) -> String {
        match &self.renew {
            _ if self.uses_kubeadm => {
                "Renew the certificates with `quorate certs renew`, and every control-plane node in --ssh.".into()
            }
            Some(command) if self.is_managed => format!("Have {} renew the certificates: {command}", self.name),
            Some(command) => format!("Renew the certificates the {} way, one node at a time: {command}", self.name),
            None => format!(
                "{} renews its certificates by itself. If one is about to expire, see its documentation.",
                self.name
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::healthy;
    use crate::model::Event;

    #[test]
    fn the_setting_wins_and_then_the_platform_that_is_listed_first() {
        let mut world = healthy();
        let found = |world: &World| Platform::found(world).map(|it| it.id.as_str());
        assert_eq!((found(&world), Platform::of(&world).id.as_str()), (None, "kubeadm"));
        world.edit_node("cp-1", |node| node.platform = Some("kubeadm"));
        world.edit_host("cp-2", |host| host.platform = Some("deckhouse"));
        assert_eq!(found(&world), Some("deckhouse"));
        world.version = Some("v1.30.2-eks-1552ad0".into());
        assert_eq!(found(&world), Some("eks"));
        world.put(Event::PlatformChosen("k3s"));
        assert_eq!(found(&world), Some("k3s"));
    }

    #[test]
    fn only_known_placeholders_are_filled_and_a_value_is_not_filled_again() {
        let values = Flags::from([("a".into(), "{b}".into()), ("b".into(), "2".into())]);
        assert_eq!(fill(r#"{a}/{b} {"c": {b}}"#, &values), r#"{b}/2 {"c": 2}"#);
    }
}
