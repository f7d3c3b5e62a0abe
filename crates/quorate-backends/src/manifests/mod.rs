//! Files as a source. They fill the same World as a cluster does, and open no socket.

mod read;
mod render;
mod search;
mod sorted;
mod sources;

use std::collections::BTreeMap;
use std::path::PathBuf;

use quorate_core::model::text::{clean, count, names};
use quorate_core::model::{CalicoPart, Event, Failure, Inventory, Node, ObjectRef, Problem, Update};

pub use read::FileOptions;
pub(super) use sorted::Sorted;

use super::objects::{self, Catalogue};

pub struct Files {
    pub events: Vec<Event>,
    inventory: Inventory,
    /// The JSON of objects of kinds that we know nothing about, kept to be searched.
    unknown: Vec<(ObjectRef, String)>,
}

impl Files {
    pub fn load(inputs: &[PathBuf], options: &FileOptions, catalogue: &Catalogue) -> Result<Self, Failure> {
        let mut sorted = Sorted::default();
        let read = read::read(inputs, options, &mut |document| sorted.add_document(catalogue, document))?;
        let Sorted { calico, nodes, settings, unknown, version, .. } = sorted;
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
        let (objects, left_out, rendered) = (calico.others, read.left_out, read.rendered);
        let inventory = Inventory { objects, left_out, rendered, thorough: true, ..Inventory::default() };
        let notes = read.skipped.iter().map(|(file, reason)| format!("{file}: {reason}")).collect();
        let mut events = vec![
            Event::Files { name, notes },
            Event::Nodes(if nodes.is_empty() { Update::Failed(no_nodes) } else { Update::Listed(nodes) }),
            Event::BgpPeers(Update::Listed(calico.peers)),
            Event::BgpConfigs(Update::Listed(calico.configs)),
            Event::IpPools(Update::Listed(calico.pools)),
            Event::CalicoSettings(Update::Listed(settings)),
            Event::Inventory(Ok(inventory.clone())),
            Event::Etcd(Err(no_etcd)),
        ];
        events.extend(parts.into_iter().chain(version.map(Event::Version)));
        Ok(Self { events, inventory, unknown })
    }

    pub fn searched_for(&self, labels: &[String]) -> Inventory {
        let likely = self.unknown.iter().filter(|(_, json)| labels.iter().any(|label| json.contains(label)));
        let mentions = likely.flat_map(|(id, json)| objects::mentions(id, &json.parse().unwrap_or_default(), labels));
        Inventory { mentions: mentions.collect(), ..self.inventory.clone() }
    }
}
