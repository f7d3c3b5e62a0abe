//! How one step changes the set of nodes that one dependency accepts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{WhatIf, imagined};
use crate::analysis::selector::Selector;
use crate::analysis::selector_uses::SelectorUse;
use crate::model::text::{count, names};
use crate::model::{Effect, Labels, Node, NodeEdit, Object, Selects, Taint};

/// A node before the step, and after it unless it is taken away.
pub type Pair = (Arc<Node>, Option<Arc<Node>>);

pub struct Shift<'a> {
    pub usage: &'a SelectorUse,
    pub pairs: Vec<Pair>,
    pub imagined: bool,
    /// Accepted before; now the selector does not match.
    pub unmatched: Vec<String>,
    /// Still matched, but kept out by new taints.
    pub repelled: Vec<String>,
    pub taints: Vec<Taint>,
    pub gone: Vec<String>,
    /// Newly matched, and no taint keeps it out.
    pub gained: Vec<String>,
    /// Newly matched, though a taint keeps it out.
    pub nearly_gained: Vec<String>,
    /// Matched all along, and a taint no longer keeps it out.
    pub admitted: Vec<String>,
    pub remaining: usize,
}

impl<'a> Shift<'a> {
    /// `None` if the step makes no difference to it.
    pub fn of(what_if: &WhatIf, usage: &'a SelectorUse, imagined: bool) -> Option<Self> {
        let (selector, step) = (usage.parsed.as_ref().ok()?, what_if.step());
        let concerns = |edit: &NodeEdit| match edit {
            NodeEdit::RemoveLabel(key) | NodeEdit::SetLabel(key, _) => usage.reads(key),
            NodeEdit::RemoveTaint(_) | NodeEdit::SetTaint(_) => usage.dependency.placement.is_some(),
            NodeEdit::RemoveNode => !imagined,
        };
        step.rules.iter().any(|rule| concerns(&rule.edit)).then_some(())?;
        let pairs: Vec<Pair> = if imagined {
            let nodes = imagined::nodes(selector, usage.dependency.placement.as_ref(), what_if.steps);
            nodes.iter().map(|node| (node.clone(), step.apply(node))).collect()
        } else {
            // Most dependencies do not care about the few nodes that change, which is quick to see.
            Self::over(what_if, usage, what_if.touched.to_vec(), false)?;
            what_if.before.values().map(|node| (node.clone(), what_if.after.get(&node.name).cloned())).collect()
        };
        Self::over(what_if, usage, pairs, imagined)
    }

    fn over(what_if: &WhatIf, usage: &'a SelectorUse, pairs: Vec<Pair>, imagined: bool) -> Option<Self> {
        let selector = usage.parsed.as_ref().ok()?;
        let own_labels =
            if usage.dependency.selects == Selects::HostEndpoints { host_labels(what_if) } else { BTreeMap::new() };
        let placement = usage.dependency.placement.as_ref();
        let matches = |node: &Node| {
            let own = |key: &str| own_labels.get(node.name.as_str())?.get(key);
            let pinned_elsewhere =
                placement.and_then(|p| p.node_name.as_ref()).is_some_and(|name| !imagined && *name != node.name);
            !pinned_elsewhere && selector.matches(|key| own(key).or_else(|| selector.label_of(node, key)))
        };
        let barriers = |node: &Node| -> Vec<Taint> {
            let Some(placement) = placement else { return Vec::new() };
            // A pod that names its node never meets the scheduler, which is what enforces NoSchedule.
            let binds = |taint: &Taint| {
                taint.effect == "NoExecute" || (taint.effect == "NoSchedule" && placement.node_name.is_none())
            };
            let is_tolerated = |taint: &Taint| placement.tolerations.iter().any(|t| t.tolerates(taint));
            node.taints.iter().filter(|taint| binds(taint) && !is_tolerated(taint)).cloned().collect()
        };

        let mut shift = Self {
            usage,
            pairs: Vec::new(),
            imagined,
            unmatched: Vec::new(),
            repelled: Vec::new(),
            taints: Vec::new(),
            gone: Vec::new(),
            gained: Vec::new(),
            nearly_gained: Vec::new(),
            admitted: Vec::new(),
            remaining: 0,
        };
        for (before, after) in &pairs {
            let (matched, free) = (matches(before), barriers(before).is_empty());
            let Some(after) = after else {
                shift.gone.extend((matched && free).then(|| before.name.clone()));
                continue;
            };
            let (still, new_barriers) = (matches(after), barriers(after));
            shift.remaining += usize::from(still && new_barriers.is_empty());
            let list = match (matched, free, still, new_barriers.is_empty()) {
                (true, true, false, _) => &mut shift.unmatched,
                (true, true, true, false) => &mut shift.repelled,
                (false, _, true, true) => &mut shift.gained,
                (false, _, true, false) => &mut shift.nearly_gained,
                (true, false, true, true) => &mut shift.admitted,
                _ => continue,
            };
            list.push(before.name.clone());
            if matched && free {
                let new: Vec<_> = new_barriers.into_iter().filter(|taint| !shift.taints.contains(taint)).collect();
                shift.taints.extend(new);
            }
        }
        shift.pairs = pairs;
        let lists =
            [&shift.unmatched, &shift.repelled, &shift.gone, &shift.gained, &shift.nearly_gained, &shift.admitted];
        lists.iter().any(|list| !list.is_empty()).then_some(shift)
    }

    pub fn lost(&self) -> Vec<String> {
        [&self.unmatched[..], &self.repelled, &self.gone].concat()
    }

    pub fn is_left_empty(&self) -> bool {
        self.remaining == 0 && !self.lost().is_empty()
    }

    /// It is a BGPPeer's, and comes from labels or leaves no node. Removing one node of several does not count.
    pub fn changes_peering(&self) -> bool {
        self.usage.is_peering() && (self.by_labels() || self.is_left_empty())
    }

    /// It matched nothing, and is given the label that it was waiting for.
    pub fn is_fixed(&self, what_if: &WhatIf) -> bool {
        let sets_labels = what_if.step().rules.iter().all(|rule| matches!(rule.edit, NodeEdit::SetLabel(..)));
        sets_labels && self.lost().is_empty() && self.remaining == self.gained.len()
    }

    pub fn effect(&self) -> Effect {
        self.usage.dependency.effect
    }

    /// A new taint drives its running pods out.
    pub fn evicts(&self) -> bool {
        self.taints.iter().any(|taint| taint.effect == "NoExecute")
    }

    pub fn by_labels(&self) -> bool {
        !(self.unmatched.is_empty() && self.gained.is_empty() && self.nearly_gained.is_empty())
    }

    pub fn name(&self, nodes: &[String]) -> String {
        if self.imagined { "the nodes it changes".into() } else { names(nodes, 3) }
    }

    pub fn evidence(&self, what_if: &WhatIf) -> Vec<String> {
        let usage = self.usage;
        let before = self.remaining + self.lost().len() - self.gained.len() - self.admitted.len();
        let counts = if self.imagined {
            String::new()
        } else {
            format!(" It accepts {} before, and {} after.", count(before, "node"), self.remaining)
        };
        let taints: Vec<_> = self.taints.iter().map(ToString::to_string).collect();
        let lines = [
            Some(match usage.dependency.placement.as_ref().and_then(|placement| placement.node_name.as_ref()) {
                Some(node) => format!("{} is bound to {node} by nodeName.", usage.object()),
                None if usage.dependency.terms.is_empty() => format!("{} has no selector.{counts}", usage.object()),
                None => format!("{} is {}.{counts}", usage.key(), usage.text),
            }),
            (!taints.is_empty()).then(|| format!("It does not tolerate {}.", names(&taints, 5))),
            what_if.step().explanation(),
            usage.holder.owner.as_ref().map(|owner| format!("{owner} owns it, and may undo a patch: change it there.")),
        ];
        lines.into_iter().flatten().collect()
    }

    pub fn selector(&self) -> Option<&Selector> {
        self.usage.parsed.as_ref().ok()
    }
}

/// The labels that each automatic host endpoint has beyond its node's.
fn host_labels<'a>(what_if: &WhatIf<'a>) -> BTreeMap<&'a str, Labels> {
    let endpoints = what_if.world.objects().filter(|object| is_automatic_host_endpoint(object));
    let own = |endpoint: &'a Arc<Object>| {
        let node = what_if.world.nodes.get(endpoint.node.as_ref()?)?;
        let beyond = endpoint.labels.iter().filter(|(key, value)| node.calico_label(key) != Some(value));
        Some((node.name.as_str(), beyond.collect()))
    };
    endpoints.filter_map(own).collect()
}

pub fn is_automatic_host_endpoint(object: &Object) -> bool {
    object.id.kind == "HostEndpoint" && object.labels.contains_key("projectcalico.org/created-by")
}
