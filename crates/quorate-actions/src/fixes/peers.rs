//! `bgp set-selector`.

use quorate_core::analysis::selector::Selector;
use quorate_core::model::text::{count, names};
use quorate_core::model::{CALICO_STORAGE, Failure, ObjectRef, Recipe, invalid};

use super::Fix;
use crate::edit::Draft;
use crate::request::BgpAction;
use crate::{Env, no_such};

pub async fn recipe(env: &Env, action: &BgpAction) -> Result<Recipe, Failure> {
    let BgpAction::SetSelector { peer, node_selector, peer_selector } = action;
    let (world, name) = (env.world(), peer.trim_start_matches("BGPPeer/"));
    if world.calico_store.value.is_some() {
        return Err(invalid("Calico keeps its resources in etcd here, which quorate only reads", "Use calicoctl."));
    }
    let served_as =
        world.bgp_peers.get(name).and_then(|peer| peer.source.api_version.as_deref()).unwrap_or(CALICO_STORAGE);
    let missing = || no_such("BGPPeer", name, &world.bgp_peers.iter().map(|peer| &peer.name).collect::<Vec<_>>());
    let read = env.api()?.object(&ObjectRef::of(served_as, "BGPPeer", None, name)).await?.ok_or_else(missing)?;
    let mut draft = Draft::new(served_as, "BGPPeer", read);
    let mut blast_radius = Vec::new();
    for (field, rival, text) in [("nodeSelector", "node", node_selector), ("peerSelector", "peerIP", peer_selector)] {
        let Some(text) = text else { continue };
        // Writes to Calico's storage skip its validator, so its rules are applied here.
        let try_it = "`quorate select` tries a selector out.";
        let selector =
            Selector::calico(text).map_err(|error| invalid(format!("the {field} is not valid {error}"), try_it))?;
        if text.trim().is_empty() {
            return Err(invalid(format!("the {field} is empty"), "Write all() for every node."));
        }
        if draft.read["spec"][rival].as_str().is_some_and(|value| !value.is_empty()) {
            let detail = format!("BGPPeer {name} has a {rival}, so Calico allows it no {field}");
            return Err(invalid(detail, "Make another BGPPeer."));
        }
        draft.set(format!("/spec/{field}"), text.as_str());
        let matching: Vec<_> =
            world.nodes.iter().filter(|node| selector.selects(node)).map(|node| &node.name).collect();
        let which = if matching.is_empty() { String::new() } else { format!(": {}", names(&matching, 6)) };
        blast_radius.push(format!("The new {field} matches {}{which}.", count(matching.len(), "node")));
    }
    blast_radius.push("Sessions that are no longer selected are removed at once, with their routes.".into());
    let title = format!("Rewrite the selector of BGPPeer {name}");
    Ok(Fix { title, scope: "nodes", verb: "Edit", drafts: vec![draft], blast_radius }.recipe(env))
}
