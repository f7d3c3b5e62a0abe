//! Conditions on a change that is still to be made, and the actions that prepare it.

use std::collections::BTreeMap;

use quorate_backends::json::items;
use quorate_core::analysis::selector::Selector;
use quorate_core::model::Judgement::{Fails, Holds, Warns};
use quorate_core::model::text::names;
use quorate_core::model::{Finding, Judged, Offer, Proposal, Severity, Unchecked};
use quorate_core::rules::upgrade::{etcd_version_floor, upgrade_notes};
use quorate_core::sources::{
    CALICO, CALICO_ETCD, DNS_AND_WEBHOOKS, ETCD_OBJECTS, NODES, ROUTE_REACH, WORKLOADS, is_from,
};
use serde_json::Value;

use super::{Judge, Verdict, all_read, asking, either, listing};
use crate::walkthrough::evidence::{Answer, Question};

impl Judge<'_> {
    pub(super) fn safe(&mut self, proposal: &Proposal) -> Verdict {
        self.loaded().and(self.current(&self.ctx.world.nodes))?;
        let Answer::Forecast(forecast) = self.answer(&Question::Forecast(proposal.clone()))? else {
            return Err(asking());
        };
        let caused = || forecast.findings.iter().filter(|it| it.introduced && it.caused_by.is_none());
        let of_peers = |it: &Finding| {
            it.severity == Severity::Warning && it.subject.starts_with("BGPPeer/") && !it.patches.is_empty()
        };
        let blocking: Vec<_> = caused().filter(|it| it.severity == Severity::Critical || of_peers(it)).collect();
        self.offers.extend(fixes(&blocking));
        self.failing(blocking)?;
        // What the change is tried on counts, also if it could not be read before.
        let tried_on = [&NODES, &CALICO, &CALICO_ETCD, &ROUTE_REACH, &WORKLOADS, &DNS_AND_WEBHOOKS, &ETCD_OBJECTS];
        let is_new = |gap: &&Unchecked| !self.ctx.analysis.unchecked.contains(gap);
        all_read(forecast.unchecked.iter().filter(|gap| is_new(gap) || is_from(gap, &tried_on)))?;
        let gaps = forecast.unchecked.iter().filter(is_new);
        let is_of_the_change = |it: &&Finding| it.introduced || it.code == etcd_version_floor::CODE;
        let mut notes = Vec::new();
        for finding in forecast.findings.iter().filter(is_of_the_change).filter(|it| it.caused_by.is_none()) {
            match finding.code {
                upgrade_notes::CODE => notes.extend(finding.evidence.iter().cloned()),
                _ => notes.extend((finding.severity == Severity::Warning).then(|| format!("{}.", finding.summary))),
            }
        }
        notes.extend(gaps.map(|gap| format!("Not checked: {}: {}.", gap.source, gap.reason)));
        let verdict = if notes.is_empty() { Holds } else { Warns };
        Ok(listing(Judged::new(verdict, "The change breaks nothing that was checked."), notes))
    }

    pub(super) fn label_copied(&mut self, old: &str, new: &str) -> Verdict {
        self.current(&self.ctx.world.nodes)?;
        let mut lacking: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for node in self.ctx.world.nodes.iter().filter(|node| node.calico_label(new) != node.calico_label(old)) {
            node.calico_label(old).into_iter().for_each(|value| lacking.entry(value).or_default().push(&node.name));
        }
        for (value, nodes) in &lacking {
            let label = format!("{new}={value}");
            let words = ["node", "label"].iter().chain(nodes).copied().chain([label.as_str()]);
            self.offers.push(Offer::new(format!("Label {} with {label}", names(nodes, 3)), words));
        }
        let has_one =
            self.ctx.world.nodes.iter().any(|node| [old, new].iter().any(|key| node.calico_label(key).is_some()));
        has_one.then_some(()).ok_or_else(|| Judged::new(Fails, format!("No node has {old} or {new}.")))?;
        let nodes: Vec<_> = lacking.into_values().flatten().collect();
        let not_yet = format!("{new} is not yet on {}.", names(&nodes, 4));
        either(nodes.is_empty(), format!("Each node with {old} has {new} too."), not_yet)
    }

    pub(super) fn peers_moved(&mut self, old: &str, new: &str) -> Verdict {
        self.loaded().and(self.current(&self.ctx.world.bgp_peers))?;
        let uses: Vec<_> =
            self.ctx.analysis.network.selectors.iter().filter(|it| it.is_peering() && it.reads(old)).collect();
        let mut peers = Vec::new();
        for fields in uses.chunk_by(|a, b| a.object() == b.object()) {
            let terms =
                fields.iter().flat_map(|it| &it.dependency.terms).map(|it| Selector::renamed(it, old, new, false));
            let terms: Vec<_> = terms.collect();
            let peer = &fields[0].object().name;
            let selectors = terms.iter().map(|it| (it.pointer.as_str(), &it.raw));
            self.offers.push(Offer::set_selectors(format!("Move BGPPeer {peer} to {new}"), peer, selectors));
            peers.push(peer);
        }
        let not_yet = format!("Still selecting by {old}: {}.", names(&peers, 4));
        either(peers.is_empty(), format!("No BGPPeer selects by {old}."), not_yet)
    }
}

/// The patches of BGPPeers, as guarded actions. One that needs a label set first is left to its command.
fn fixes(findings: &[&Finding]) -> Vec<Offer> {
    let mut by_peer: BTreeMap<&str, BTreeMap<&str, &Value>> = BTreeMap::new();
    for patch in findings.iter().flat_map(|it| &it.patches).filter(|it| it.prepare.is_none() && it.command.is_some()) {
        let Some(peer) = patch.subject.strip_prefix("BGPPeer/") else { continue };
        let edits = items(&patch.json_patch).iter().filter_map(|edit| Some((edit["path"].as_str()?, &edit["value"])));
        by_peer.entry(peer).or_default().extend(edits);
    }
    let offer =
        |(peer, edits)| Offer::set_selectors(format!("Let BGPPeer {peer} accept the new label too"), peer, edits);
    by_peer.into_iter().map(offer).collect()
}
