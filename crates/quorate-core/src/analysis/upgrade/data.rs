//! What we know about upgrades, from assets/upgrades.toml and assets/components.toml.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Feature, NodeChange};

#[derive(Deserialize)]
pub struct Data {
    pub oldest: u32,
    pub newest: u32,
    pub deprecated_labels: BTreeMap<String, String>,
    pub flag_values: BTreeMap<String, String>,
    pub etcd_floor: Vec<EtcdFloor>,
    pub dns_plugin: Vec<DnsPlugin>,
    /// Oldest first. A minor may have an entry from each file.
    pub release: Vec<Release>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DnsPlugin {
    /// A plugin, or a plugin and one of its options.
    pub name: String,
    /// The first CoreDNS that refuses it.
    pub removed_in: String,
    pub advice: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EtcdFloor {
    pub version: String,
    /// It applies only to an upgrade to this minor.
    pub before: Option<u32>,
    pub why: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Release {
    pub minor: u32,
    pub kubeadm: Vec<NodeChange>,
    pub removed: Vec<Removal>,
    pub runtimes: Vec<RuntimeRule>,
    pub notes: Vec<String>,

    /// The version whose programs were asked, if the lists below come from them.
    pub probed: Option<String>,
    /// By program. `name=value` stands for one value of a flag, and a final `*` for any ending.
    pub flags: BTreeMap<String, Vec<String>>,
    pub gates: Vec<String>,
    /// As `Name=false`, the value that is refused.
    pub locked_gates: Vec<String>,
    /// kubeadm has gates of its own.
    pub kubeadm_gates: Vec<String>,
    pub admission_plugins: Vec<String>,
    /// Flags that kubeadm used to write, and takes out again when it upgrades to this release.
    pub kubeadm_drops: Vec<String>,
    pub config_apis: Vec<ConfigRemoval>,
    pub volume_plugins: Vec<VolumeRemoval>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigRemoval {
    pub api: String,
    pub program: String,
    #[serde(rename = "use")]
    pub replacement: String,
    /// The gate that brings it back.
    pub unless_gate: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VolumeRemoval {
    pub name: String,
    /// The CSI driver that takes over its volumes, if one does.
    pub driver: Option<String>,
    pub advice: Option<String>,
}

pub const KUBEADM: &str = "kubeadm";

impl Release {
    /// Whether a program that is given this setting no longer starts.
    pub fn refuses(&self, feature: &Feature) -> bool {
        match feature {
            Feature::Flag { program, name, value } => {
                self.flags.get(program).into_iter().flatten().any(|refused| {
                    match (refused.split_once('='), refused.strip_suffix('*')) {
                        (Some((flag, refused)), _) => flag == name && value.as_deref() == Some(refused),
                        (_, Some(start)) => name.starts_with(start),
                        _ => refused == name,
                    }
                })
            }
            Feature::Gate { program, name, .. } if program == KUBEADM => self.kubeadm_gates.contains(name),
            Feature::Gate { name, is_on, .. } => {
                self.gates.contains(name) || self.locked_gates.contains(&format!("{name}={is_on}"))
            }
            Feature::AdmissionPlugin(name) => self.admission_plugins.contains(name),
            _ => false,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Removal {
    pub api: String,
    pub kinds: Vec<String>,
    #[serde(rename = "use")]
    pub replacement: Option<String>,
    pub note: Option<String>,
    /// False for kinds that are not worth listing: reviews and Events.
    pub stored: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuntimeRule {
    pub name: String,
    pub below: Option<String>,
    pub unless_socket: Option<String>,
    pub sure_socket: Option<String>,
    pub why: String,
}

pub fn data() -> &'static Data {
    static DATA: LazyLock<Data> = LazyLock::new(|| {
        #[derive(Deserialize)]
        struct Probed {
            release: Vec<Release>,
        }
        let why = "every upgrade test loads this file";
        let mut data: Data = toml::from_str(include_str!("../../../../../assets/upgrades.toml")).expect(why);
        let probed: Probed = toml::from_str(include_str!("../../../../../assets/components.toml")).expect(why);
        data.release.extend(probed.release);
        data.release.sort_by_key(|release| release.minor);
        data
    });
    &DATA
}

impl Data {
    pub fn releases(&self, minors: &RangeInclusive<u32>) -> impl Iterator<Item = &Release> {
        self.release.iter().filter(|release| minors.contains(&release.minor))
    }

    /// The removal of that kind's API in one of these minors.
    pub fn removal(&self, api: &str, kind: &str, minors: &RangeInclusive<u32>) -> Option<(u32, &Removal)> {
        let mut all = self.releases(minors).flat_map(|release| release.removed.iter().map(|it| (release.minor, it)));
        all.find(|(_, removal)| removal.api == api && removal.kinds.iter().any(|own| own == kind))
    }

    /// What to do about a removal, so that the result is still right after all these minors.
    pub fn advice(&self, removal: &Removal, kind: &str, minors: &RangeInclusive<u32>) -> String {
        let later = removal.replacement.as_ref().and_then(|api| self.removal(api, kind, minors));
        match (later, &removal.replacement, &removal.note) {
            (Some((_, later)), ..) => self.advice(later, kind, minors),
            (None, None, None) => "Remove it.".into(),
            (None, api, note) => {
                api.iter().map(|api| format!("Use {api}.")).chain(note.clone()).collect::<Vec<_>>().join(" ")
            }
        }
    }

    pub fn config_removal(&self, api: &str, minors: &RangeInclusive<u32>) -> Option<(u32, &ConfigRemoval)> {
        let mut all = self.releases(minors).flat_map(|it| it.config_apis.iter().map(|own| (it.minor, own)));
        all.find(|(_, removal)| removal.api == api)
    }

    fn node_changes(&self) -> impl Iterator<Item = &NodeChange> {
        self.release.iter().flat_map(|release| &release.kubeadm)
    }

    pub fn removed_labels(&self) -> impl Iterator<Item = &str> {
        self.node_changes().filter_map(|change| change.remove_label.as_deref())
    }

    pub fn successor(&self, label: &str) -> Option<&str> {
        let removal = self.node_changes().find(|change| change.remove_label.as_deref() == Some(label));
        let renamed = removal.and_then(|change| change.successor.as_deref());
        renamed.or_else(|| self.deprecated_labels.get(label).map(String::as_str))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_read_from_source_is_refused_by_the_next_programs_that_were_asked() {
        let mut compared = 0;
        for read in data().release.iter().filter(|release| release.probed.is_none()) {
            let is_next = |it: &&Release| it.probed.is_some() && it.minor >= read.minor;
            let Some(asked) = data().release.iter().find(is_next) else { continue };
            // The programs are not asked about values, and etcd is not asked at all.
            let own = read.flags.iter().filter(|(program, _)| *program != "etcd");
            for (program, flag) in own.flat_map(|(program, all)| all.iter().map(move |flag| (program, flag))) {
                assert!(flag.contains('=') || asked.flags[program].contains(flag), "{program} --{flag}");
            }
            for gate in read.gates.iter().chain(&read.locked_gates) {
                let name = gate.split('=').next().unwrap().to_owned();
                assert!(asked.gates.contains(&name) || asked.locked_gates.contains(gate), "{gate}");
                compared += 1;
            }
        }
        assert!(compared > 50);
    }
}
