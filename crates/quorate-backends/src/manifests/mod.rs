//! Files as a source. They fill the same World as a cluster does, and open no socket.

mod read;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use read::Document;
pub(super) use read::values;

use super::kubernetes::{calico, decode};
use super::objects::{self, Catalogue, Kind, is_kind_name};
use quorate_core::model::text::{clean, count, names};
use quorate_core::model::{
    BgpPeer, CalicoPart, CalicoSettings, CalicoStore, Event, Failure, Inventory, IpPool, Node, ObjectRef, Problem,
    Provenance, Update, group_of, invalid,
};

const CALICO_KINDS: [&str; 4] = ["Node", "BGPPeer", "BGPConfiguration", "IPPool"];

pub struct Files {
    pub events: Vec<Event>,
    inventory: Inventory,
    /// Objects of kinds that we know nothing about, kept to be searched.
    unknown: Vec<(ObjectRef, Value)>,
}

/// What has been made of some objects so far, from files or from Calico's etcd.
#[derive(Default)]
pub(super) struct Sorted {
    pub calico: CalicoStore,
    nodes: Vec<Node>,
    settings: Vec<CalicoSettings>,
    unknown: Vec<(ObjectRef, Value)>,
}

impl Sorted {
    pub(super) fn add(
        &mut self,
        catalogue: &Catalogue,
        mut json: Value,
        file: Option<String>,
    ) -> serde_json::Result<()> {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| json[field].as_str().unwrap_or_default().to_owned());
        let group = group_of(&api_version);
        self.calico.parts.extend(calico::install::part(&json));
        let source = Provenance { api_version: Some(clean(&api_version)), file: file.clone() };
        match (if group == "crd.projectcalico.org" { "projectcalico.org" } else { group }, kind.as_str()) {
            ("", "Node") => self.nodes.push(decode::node(&without_nulls(json).to_string())?),
            ("", "ConfigMap") if json["metadata"]["name"] == "calico-config" => {
                self.settings.push(calico::settings(&json))
            }
            ("projectcalico.org", "Node") => self.calico.nodes.push(calico::stored_node(&json)),
            ("projectcalico.org", "BGPPeer") => self.calico.peers.push(BgpPeer { source, ..calico::bgp_peer(&json) }),
            ("projectcalico.org", "IPPool") => self.calico.pools.push(IpPool { source, ..calico::ip_pool(&json) }),
            ("projectcalico.org", "BGPConfiguration") => self.calico.configs.push(calico::bgp_config(&json)),
            _ => {
                let known = catalogue.find(&api_version, &kind);
                let object = objects::object(known.unwrap_or(&Kind::bare(group, &kind)), &api_version, &mut json, file);
                if known.is_none() && (group.contains('.') || kind == "ConfigMap") && kind != "CustomResourceDefinition"
                {
                    self.unknown.push((object.id.clone(), json));
                }
                self.calico.others.push(Arc::new(object));
            }
        }
        Ok(())
    }
}

/// A key with nothing after it means the same as no key.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => {
            map.into_iter().filter(|(_, v)| !v.is_null()).map(|(k, v)| (k, without_nulls(v))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

impl Files {
    pub fn load(inputs: &[PathBuf], catalogue: &Catalogue) -> Result<Self, Failure> {
        let read = read::read(inputs)?;
        let mut sorted = Sorted::default();
        let mut seen = BTreeMap::new();
        for document in read.documents {
            validate(&document, catalogue, &mut seen).map_err(|why| wrong(&document.origin, why))?;
            let Document { object, origin } = document;
            sorted
                .add(catalogue, object, Some(origin.clone()))
                .map_err(|error| wrong(&origin, format!("this Node cannot be read: {error}")))?;
        }
        let Sorted { calico, nodes, settings, unknown } = sorted;
        let parts = CalicoPart::ALL.map(|part| calico.listed(part));
        let mut stored: BTreeMap<_, _> = calico.nodes.into_iter().map(|node| (node.name.clone(), node)).collect();
        let mut nodes: Vec<_> = nodes
            .into_iter()
            .map(|node| stored.remove(&node.name).into_iter().fold(node, |node, stored| node.with_calico(&stored)))
            .collect();
        nodes.extend(stored.into_values().map(Node::alone));

        let no_nodes = Failure::new(
            Problem::NotConfigured,
            "the files hold no Nodes",
            "Add them, as from `kubectl get nodes -o yaml`, for counts and route reach.",
        );
        let no_etcd =
            Failure::new(Problem::NotConfigured, "the files say nothing about it", "Check the live cluster too.");
        let paths: Vec<_> = inputs.iter().map(|path| path.to_string_lossy()).collect();
        let name = format!("{} ({})", clean(&names(&paths, 2)), count(read.files, "file"));
        let inventory = Inventory { objects: calico.others, thorough: true, ..Inventory::default() };
        let mut events = vec![
            Event::Files { name, notes: read.skipped },
            Event::Nodes(if nodes.is_empty() { Update::Failed(no_nodes) } else { Update::Listed(nodes) }),
            Event::BgpPeers(Update::Listed(calico.peers)),
            Event::BgpConfigs(Update::Listed(calico.configs)),
            Event::IpPools(Update::Listed(calico.pools)),
            Event::CalicoSettings(Update::Listed(settings)),
            Event::Inventory(Ok(inventory.clone())),
            Event::Etcd(Err(no_etcd)),
        ];
        events.extend(parts);
        Ok(Self { events, inventory, unknown })
    }

    pub fn searched_for(&self, labels: &[String]) -> Inventory {
        let mentions = self.unknown.iter().flat_map(|(id, json)| objects::mentions(id, json, labels)).collect();
        Inventory { mentions, ..self.inventory.clone() }
    }
}

/// Refuses what would otherwise be skipped silently, and so look fine.
fn validate(
    document: &Document,
    catalogue: &Catalogue,
    seen: &mut BTreeMap<String, (String, Value)>,
) -> Result<(), String> {
    let json = &document.object;
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| json[field].as_str().unwrap_or_default());
    let mut known = catalogue.kinds.iter().map(|known| known.kind.as_str()).chain(CALICO_KINDS);
    if let Some(meant) = known.find(|known| known.eq_ignore_ascii_case(kind.trim())).filter(|meant| *meant != kind) {
        return Err(format!("the kind should be written {meant}"));
    }
    if !is_kind_name(kind) {
        return Err("a kind has only letters and digits".into());
    }
    let is_calico = group_of(api_version).ends_with("projectcalico.org");
    if !CALICO_KINDS.contains(&kind) || !(is_calico || api_version == "v1") {
        return Ok(());
    }
    let Some(name) = json["metadata"]["name"].as_str().filter(|name| !name.is_empty()) else {
        return Err(format!("this {kind} has no name, or one that needs quotes"));
    };
    let spec = &json["spec"];
    let is_wrong = |field: &&str| match (*field, &spec[*field]) {
        (_, Value::Null) => false,
        ("asNumber", value) => calico::as_field(value).is_none(),
        ("nodeToNodeMeshEnabled" | "disabled", value) => !value.is_boolean(),
        (_, value) => !value.is_string(),
    };
    let fields = ["asNumber", "nodeToNodeMeshEnabled", "disabled", "node", "nodeSelector", "peerSelector", "peerIP"];
    if let Some(field) = fields.into_iter().find(is_wrong).filter(|_| is_calico) {
        return Err(format!("spec.{field} of {kind}/{name} is of the wrong type"));
    }
    // Only one of them could be judged, and the other might be the one that is deployed.
    let content = serde_json::json!([spec, json["metadata"]["labels"]]);
    match seen.insert(format!("{is_calico}/{kind}/{name}"), (document.origin.clone(), content.clone())) {
        Some((earlier, other)) if other != content => {
            Err(format!("{kind}/{name} differs from the one at {earlier}; check each cluster's files by themselves"))
        }
        _ => Ok(()),
    }
}

fn wrong(origin: &str, why: String) -> Failure {
    invalid(format!("{origin}: {why}"), "Correct the file, or leave it out.")
}
