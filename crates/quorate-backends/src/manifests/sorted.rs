//! Turns each document into the lean type of its kind as soon as it is read.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use quorate_core::analysis::upgrade::data;
use quorate_core::model::text::clean;
use quorate_core::model::{
    BgpPeer, CalicoSettings, CalicoStore, Dependency, Effect, IpPool, Node, Object, ObjectRef, Provenance, group_of,
};
use serde_json::Value;

use super::read::{Content, Document, Origin};
use crate::kubernetes::{calico, decode};
use crate::objects::{self, Catalogue, Kind, helm_release, is_kind_name, outside_the_api, settings, values};

const CALICO_KINDS: [&str; 4] = ["Node", "BGPPeer", "BGPConfiguration", "IPPool"];

/// What has been made of some objects so far, from files or from Calico's etcd.
#[derive(Default)]
pub struct Sorted {
    pub calico: CalicoStore,
    pub(super) nodes: Vec<Node>,
    pub(super) settings: Vec<CalicoSettings>,
    pub(super) unknown: Vec<(ObjectRef, String)>,
    pub(super) version: Option<String>,
    /// Of each Node and BGP object: where it is, and a hash of what matters in it.
    seen: HashMap<String, (String, u64)>,
    hasher: RandomState,
}

impl Sorted {
    pub(super) fn add_document(&mut self, catalogue: &Catalogue, document: Document) -> Result<(), String> {
        let Document { content, origin } = document;
        let file = outside_the_api("File", origin.name);
        let object = match content {
            Content::Object(json) if helm_release::is_release(&json) => helm_release::object(&json)?,
            Content::Object(json) => {
                self.validate(&json, origin, catalogue)?;
                self.add(catalogue, json, Some(origin))
                    .map_err(|error| format!("this Node cannot be read: {error}"))?;
                None
            }
            Content::Config(json) => Some(Object { features: settings::of_config("", &json), ..file }),
            Content::Script { program, text } => Some(Object { features: settings::of_script(program, text), ..file }),
            Content::Values(json) => {
                let dependencies: Vec<_> =
                    values::dependencies("", &json, Effect::Schedule).into_iter().map(Arc::new).collect();
                (!dependencies.is_empty()).then_some(Object { dependencies, ..file })
            }
            Content::Version(version) => {
                self.version = Some(clean(&version));
                None
            }
        };
        self.calico.others.extend(object.map(|object| Arc::new(placed(object, origin))));
        Ok(())
    }

    pub fn add(&mut self, catalogue: &Catalogue, mut json: Value, origin: Option<&Origin>) -> serde_json::Result<()> {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| json[field].as_str().unwrap_or_default().to_owned());
        let (group, file) = (group_of(&api_version), origin.map(|origin| (origin.place)("")));
        self.calico.parts.extend(calico::install::part(&json));
        let source = Provenance { api_version: Some(clean(&api_version)), file: file.clone() };
        match (if group == "crd.projectcalico.org" { "projectcalico.org" } else { group }, kind.as_str()) {
            ("", "Node") => {
                drop_nulls(&mut json);
                self.nodes.push(decode::node(&json.to_string())?);
            }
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
                    self.unknown.push((object.id.clone(), json.to_string()));
                }
                self.calico.others.push(Arc::new(origin.into_iter().fold(object, placed)));
            }
        }
        Ok(())
    }

    /// Refuses what would otherwise be skipped silently, and so look fine.
    fn validate(&mut self, json: &Value, origin: &Origin, catalogue: &Catalogue) -> Result<(), String> {
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| json[field].as_str().unwrap_or_default());
        let removed = data().release.iter().flat_map(|release| &release.removed).flat_map(|it| &it.kinds);
        let also_judged = removed.map(String::as_str).chain(["ConfigMap", "Secret"]);
        let mut known = catalogue.kinds.iter().map(|known| known.kind.as_str()).chain(CALICO_KINDS).chain(also_judged);
        if let Some(meant) = known.find(|known| known.eq_ignore_ascii_case(kind.trim())).filter(|meant| *meant != kind)
        {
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
        let fields =
            ["asNumber", "nodeToNodeMeshEnabled", "disabled", "node", "nodeSelector", "peerSelector", "peerIP"];
        if let Some(field) = fields.into_iter().find(is_wrong).filter(|_| is_calico) {
            return Err(format!("spec.{field} of {kind}/{name} is of the wrong type"));
        }
        let content = self.hasher.hash_one((spec, &json["metadata"]["labels"]));
        let (earlier, other) =
            self.seen.entry(format!("{is_calico}/{kind}/{name}")).or_insert_with(|| ((origin.place)(""), content));
        // Only one of them could be judged, and the other might be the one that is deployed.
        if *other != content {
            return Err(format!(
                "{kind}/{name} differs from the one at {earlier}; check each cluster's files by themselves"
            ));
        }
        Ok(())
    }
}

/// With the lines that findings may point at, and with what its origin leaves in doubt.
fn placed(mut object: Object, origin: &Origin) -> Object {
    let is_prerelease = ["alpha", "beta"].iter().any(|stage| object.id.api_version.contains(stage));
    let pointers = (object.dependencies.iter().map(|dependency| dependency.pointer()))
        .chain(object.features.iter().map(|(_, pointer)| pointer.clone()))
        .chain(is_prerelease.then(|| "/apiVersion".into()));
    object.places = pointers.map(|pointer| (pointer.clone(), (origin.place)(&pointer))).collect();
    object.id.file.get_or_insert_with(|| (origin.place)(""));
    object.doubt = origin.api_doubt.map(Into::into).or(object.doubt);
    for dependency in object.dependencies.iter_mut().filter(|_| origin.selector_doubt.is_some()) {
        *dependency = Arc::new(Dependency { doubt: origin.selector_doubt.map(Into::into), ..(**dependency).clone() });
    }
    object
}

/// A key with nothing after it means the same as no key.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|_, value| {
            drop_nulls(value);
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
