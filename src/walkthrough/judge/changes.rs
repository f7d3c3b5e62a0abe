//! Conditions on a change that is still to be made, and the actions that prepare it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Judge, Verdict, either, listed, listing};
use crate::analysis::selector::Selector;
use crate::analysis::upgrade::Route;
use crate::backend::json::items;
use crate::model::Judgement::{Awaited, Fails, Holds, Mind, Unknown};
use crate::model::text::names;
use crate::model::{Finding, Judged, Offer, Proposal, Severity, Version};
use crate::walkthrough::evidence::{Answer, Question};
use crate::walkthrough::hand_edits;

impl Judge<'_> {
    pub(super) fn safe(&mut self, proposal: &Proposal) -> Verdict {
        self.loaded().and(self.current(&self.scene.world.nodes))?;
        let Answer::Forecast(forecast) = self.answer(&Question::Forecast(proposal.clone()))? else {
            return Err(Judged::new(Awaited, "Asking."));
        };
        let caused = || forecast.findings.iter().filter(|it| it.introduced && it.caused_by.is_none());
        let of_peers = |it: &Finding| {
            it.severity == Severity::Warning && it.subject.starts_with("BGPPeer/") && !it.patches.is_empty()
        };
        let blocking: Vec<_> = caused().filter(|it| it.severity == Severity::Critical || of_peers(it)).collect();
        self.offers.extend(fixes(&blocking));
        self.failing(&blocking)?;
        let gaps = forecast.unchecked.iter().filter(|gap| !self.scene.analysis.unchecked.contains(gap));
        if let Some(gap) = gaps.clone().find(|gap| !gap.problem.is_absence()) {
            return Ok(Judged::new(Unknown, format!("Not checked: {}: {}. {}", gap.source, gap.reason, gap.fix)));
        }
        let is_of_the_change = |it: &&Finding| it.introduced || it.code == "etcd-version-floor";
        let mut notes = Vec::new();
        for finding in forecast.findings.iter().filter(is_of_the_change).filter(|it| it.caused_by.is_none()) {
            match finding.code {
                "upgrade-notes" => notes.extend(finding.evidence.iter().cloned()),
                _ => notes.extend((finding.severity == Severity::Warning).then(|| format!("{}.", finding.summary))),
            }
        }
        notes.extend(gaps.map(|gap| format!("Not checked: {}: {}.", gap.source, gap.reason)));
        Ok(listing(
            Judged::new(if notes.is_empty() { Holds } else { Mind }, "The change breaks nothing that was checked."),
            notes,
        ))
    }

    pub(super) fn next_minor(&self, to: Version) -> Verdict {
        self.current(&self.scene.world.nodes)?;
        let route = Route::of(self.scene.world, &Proposal { upgrade_to: Some(to), ..Proposal::default() });
        let (from, installer) =
            route.and_then(|it| Some((it.from?, it.other_installer))).ok_or_else(|| Judged::new(Awaited, "Asking."))?;
        if let Some(mark) = installer {
            return Ok(Judged::new(
                Fails,
                format!("The version has `{mark}` in it, so kubeadm did not install this cluster."),
            ));
        }
        let is_next = from.major == to.major && to.minor.checked_sub(from.minor).is_some_and(|step| step <= 1);
        either(
            is_next,
            format!("From {from} to {to}."),
            format!("From {from}, kubeadm goes only to the next minor, not to {to}."),
        )
    }

    pub(super) fn hand_edits(&self) -> Verdict {
        let Answer::Manifests(hosts) = self.answer(&Question::Manifests)? else {
            return Err(Judged::new(Awaited, "Asking."));
        };
        let unchecked = |why: &str| Judged::new(Mind, format!("Hand edits to static pods are not checked: {why}."));
        let config =
            self.objects(&Question::KubeadmConfig)?.first().ok_or_else(|| unchecked("there is no kubeadm-config"))?;
        let mut by_edit: BTreeMap<String, Vec<&String>> = BTreeMap::new();
        for (host, manifests) in hosts {
            let edits = match manifests {
                Ok(all) => all.iter().flat_map(|(name, it)| hand_edits::of(name, it, config)).collect(),
                Err(why) => vec![format!("not checked: {}", why.detail)],
            };
            edits.into_iter().for_each(|edit| by_edit.entry(edit).or_default().push(host));
        }
        let reached: Vec<_> = hosts.iter().filter_map(|(host, _)| self.scene.world.node_of_host(host)).collect();
        let left_out =
            self.scene.nodes_where(|it| it.is_control_plane() && reached.iter().all(|own| own.name != it.name));
        let advice = "kubeadm will erase these edits, unless kubeadm-config or its --patches hold them.";
        let lines = by_edit.iter().map(|(edit, hosts)| format!("{}: {edit}.", names(hosts, 3)));
        let not_reached =
            (!left_out.is_empty()).then(|| format!("Not checked, for lack of --ssh: {}.", listed(&left_out)));
        Ok(match by_edit.is_empty() {
            true if !left_out.is_empty() => unchecked(&format!("that takes --ssh to {}", listed(&left_out))),
            true => Judged::new(Holds, "No hand edit was found in the static pods."),
            false => Judged { more: lines.chain(not_reached).collect(), ..Judged::new(Mind, advice) },
        })
    }

    pub(super) fn label_copied(&mut self, old: &str, new: &str) -> Verdict {
        self.current(&self.scene.world.nodes)?;
        let mut lacking: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for node in self.scene.world.nodes.iter().filter(|node| node.calico_label(new) != node.calico_label(old)) {
            node.calico_label(old).into_iter().for_each(|value| lacking.entry(value).or_default().push(&node.name));
        }
        for (value, nodes) in &lacking {
            let label = format!("{new}={value}");
            let words = ["node", "label"].iter().chain(nodes).copied().chain([label.as_str()]);
            self.offers.push(Offer::new(format!("Label {} with {label}", names(nodes, 3)), words));
        }
        let has_one =
            self.scene.world.nodes.iter().any(|node| [old, new].iter().any(|key| node.calico_label(key).is_some()));
        has_one.then_some(()).ok_or_else(|| Judged::new(Fails, format!("No node has {old} or {new}.")))?;
        let nodes: Vec<_> = lacking.into_values().flatten().collect();
        either(
            nodes.is_empty(),
            format!("Each node with {old} has {new} too."),
            format!("{new} is not yet on {}.", names(&nodes, 4)),
        )
    }

    pub(super) fn peers_moved(&mut self, old: &str, new: &str) -> Verdict {
        self.loaded().and(self.current(&self.scene.world.bgp_peers))?;
        let uses: Vec<_> =
            self.scene.analysis.network.selectors.iter().filter(|it| it.is_peering() && it.reads(old)).collect();
        let mut peers = Vec::new();
        for fields in uses.chunk_by(|a, b| a.object() == b.object()) {
            let terms =
                fields.iter().flat_map(|it| &it.dependency.terms).map(|it| Selector::renamed(it, old, new, false));
            let terms: Vec<_> = terms.collect();
            let peer = &fields[0].object().name;
            self.offers.push(Offer::set_selectors(
                format!("Move BGPPeer {peer} to {new}"),
                peer,
                terms.iter().map(|it| (it.pointer.as_str(), &it.raw)),
            ));
            peers.push(peer);
        }
        either(
            peers.is_empty(),
            format!("No BGPPeer selects by {old}."),
            format!("Still selecting by {old}: {}.", listed(peers)),
        )
    }
}

/// The patches of BGPPeers, as guarded actions. One that needs a label set first is left to its command.
fn fixes(findings: &[&Finding]) -> Vec<Offer> {
    let mut by_peer: BTreeMap<&str, BTreeMap<&str, &Value>> = BTreeMap::new();
    for patch in findings.iter().flat_map(|it| &it.patches).filter(|it| it.prepare.is_none() && it.command.is_some()) {
        let edits = items(&patch.json_patch).iter().filter_map(|edit| Some((edit["path"].as_str()?, &edit["value"])));
        patch
            .subject
            .strip_prefix("BGPPeer/")
            .into_iter()
            .for_each(|peer| by_peer.entry(peer).or_default().extend(edits.clone()));
    }
    let offer =
        |(peer, edits)| Offer::set_selectors(format!("Let BGPPeer {peer} accept the new label too"), peer, edits);
    by_peer.into_iter().map(offer).collect()
}
