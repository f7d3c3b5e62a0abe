//! The ways back from missing pod routes, as commands and as actions.

use super::*;
use crate::analysis::cause::{Cause, Suspect};
use crate::analysis::network::Network;
use crate::analysis::selector::Selector;
use crate::analysis::selector_uses::SelectorUse;
use crate::analysis::upgrade;

/// Gives the finding the commands, and the one plan, that give each node its earlier value back.
pub fn relabel(finding: &mut Finding, key: &str, mut nodes: Vec<(&str, Option<&str>)>) {
    nodes.sort_by_key(|(_, value)| *value);
    let mut parts = Vec::new();
    let command = |group: &[(&str, Option<&str>)]| {
        let label = group[0].1.map_or_else(|| format!("{key}-"), |value| format!("{key}={value}"));
        let nodes: Vec<_> = group.iter().map(|(name, _)| *name).collect();
        let arguments = ["node", "label"].iter().chain(&nodes).copied().chain([label.as_str()]);
        parts.push(Offer::new(format!("Restore the label on {}", names(&nodes, 3)), arguments));
        let names: Vec<_> = nodes.into_iter().map(shell_word).collect();
        // A label in a selector may begin with a dash, and must not be taken for a flag.
        let end_of_flags = if key.starts_with('-') { "-- " } else { "" };
        format!("kubectl label --overwrite node {} {end_of_flags}{}", names.join(" "), shell_word(&label))
    };
    finding.fix = nodes.chunk_by(|a, b| a.1 == b.1).map(command).collect::<Vec<_>>().join(" && ");
    let title = format!("Restore the label on {}", names(nodes.iter().map(|(name, _)| name), 3));
    *finding = finding.clone().offer_together(title, parts);
}

/// The other way out: let the BGPPeers accept the label that has taken the lost one's place.
pub fn rewrites(network: &Network, blamed: &[&SelectorUse]) -> Option<Vec<Offer>> {
    let (Cause::Seen { suspect: Suspect::Label { key, .. }, .. } | Cause::Inferred { key, .. }) =
        network.cause.as_ref()?
    else {
        return None;
    };
    let successor = upgrade::data().successor(key)?;
    network.routing.as_ref()?.nodes.values().find(|node| node.labels.contains_key(successor))?;
    let offer = |fields: &[&SelectorUse]| {
        let peer = &fields[0].object().name;
        let terms = fields.iter().flat_map(|usage| &usage.dependency.terms);
        let terms: Vec<_> = terms.map(|term| Selector::renamed(term, key, successor, true)).collect();
        let title = format!("Let BGPPeer {peer} accept the new label too");
        Offer::set_selectors(title, peer, terms.iter().map(|term| (term.pointer.as_str(), &term.raw)))
    };
    Some(blamed.chunk_by(|a, b| a.object() == b.object()).map(offer).collect())
}

/// With the pod network down every pod looks broken, and an autoscaler answers that with new nodes.
pub fn pause_autoscaler(world: &World) -> Option<Offer> {
    let mut running = world.objects().filter(|object| !object.idle).map(|object| &object.id);
    let id = running.find(|id| id.kind == "Deployment" && id.name.contains("cluster-autoscaler"))?;
    let target = format!("{}/{}", id.namespace.as_ref()?, id.name);
    Some(Offer::new("Pause the cluster autoscaler", ["autoscaler", "pause", &target]))
}
