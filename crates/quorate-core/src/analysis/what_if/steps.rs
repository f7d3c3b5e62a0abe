//! A proposal as edits to nodes, in the order in which they would happen.

use std::sync::Arc;

use super::proposal;
use crate::analysis::selector::Selector;
use crate::analysis::upgrade::Route;
use crate::model::{Node, NodeChange, NodeEdit, Objects, Proposal, Taint, World};

pub struct Step {
    /// As the subject of a sentence: `Upgrading to 1.24`.
    pub title: String,
    pub rules: Vec<Rule>,
    /// Set for an upgrade: how the platform makes the changes.
    pub by_platform: Option<&'static str>,
    /// Why the cluster may be of a platform that does not make them. A sentence.
    pub doubt: Option<String>,
}

pub struct Rule {
    pub edit: NodeEdit,
    pub nodes: Option<Selector>,
    tainted: Option<Taint>,
}

/// The explicit edits come first, so that "label these nodes, then upgrade" can be tried.
pub fn all(world: &World, proposal: &Proposal, route: Option<&Route>) -> Vec<Step> {
    let nodes = proposal.nodes.as_deref().and_then(|text| Selector::kubernetes(text).ok());
    let rules: Vec<_> =
        proposal.edits.iter().map(|edit| Rule { edit: edit.clone(), nodes: nodes.clone(), tainted: None }).collect();
    let mut title = proposal.edits.iter().map(describe).collect::<Vec<_>>().join(" and ");
    title.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    let mut steps = vec![Step { title, rules, by_platform: None, doubt: None }];
    if let Some(route) = route {
        let doubt = route.platform_doubt(world);
        steps.extend(route.node_changes().into_iter().map(|(minor, changes)| {
            let patch = route.to.patch.filter(|_| route.to.minor == minor);
            let rules = changes.iter().filter_map(|change| rule(change, patch)).collect();
            Step {
                title: format!("Upgrading to 1.{minor}"),
                rules,
                by_platform: route.platform.label_change.as_deref(),
                doubt: doubt.clone(),
            }
        }));
    }
    steps.retain(|step| !step.rules.is_empty());
    steps
}

fn rule(change: &NodeChange, patch: Option<u32>) -> Option<Rule> {
    let taint = |text: &Option<String>| proposal::taint(text.as_ref()?).ok();
    let label = change.set_label.as_deref().and_then(|text| proposal::label(text).ok());
    let edits = [
        change.remove_label.clone().map(NodeEdit::RemoveLabel),
        label.map(|(key, value)| NodeEdit::SetLabel(key, value)),
        taint(&change.remove_taint).map(NodeEdit::RemoveTaint),
        taint(&change.set_taint).map(NodeEdit::SetTaint),
    ];
    Some(Rule {
        edit: edits.into_iter().flatten().next()?,
        nodes: change.where_label.as_deref().and_then(|key| Selector::kubernetes(key).ok()),
        tainted: taint(&change.where_taint).filter(|_| patch.is_none() || patch != change.regardless_in_patch),
    })
}

pub fn describe(edit: &NodeEdit) -> String {
    match edit {
        NodeEdit::RemoveLabel(key) => format!("removing {key}"),
        NodeEdit::SetLabel(key, value) => format!("setting {key}={value}"),
        NodeEdit::RemoveTaint(taint) => format!("removing the taint {taint}"),
        NodeEdit::SetTaint(taint) => format!("adding the taint {taint}"),
        NodeEdit::RemoveNode => "taking those nodes away".into(),
    }
}

impl Step {
    /// `None` if the node is taken away.
    pub fn apply(&self, node: &Arc<Node>) -> Option<Arc<Node>> {
        let mut next = node.clone();
        let applies = |rule: &&Rule| {
            rule.nodes.as_ref().is_none_or(|nodes| nodes.selects(node))
                && rule.tainted.as_ref().is_none_or(|taint| node.taints.contains(taint))
        };
        for rule in self.rules.iter().filter(applies) {
            let is = |taint: &Taint, other: &Taint| {
                other.key == taint.key && (taint.effect.is_empty() || other.effect == taint.effect)
            };
            match &rule.edit {
                NodeEdit::RemoveLabel(key) if !next.labels.contains_key(key) => {}
                NodeEdit::RemoveLabel(key) => Arc::make_mut(&mut next).labels.set(key, None),
                NodeEdit::SetLabel(key, value) => Arc::make_mut(&mut next).labels.set(key, Some(value)),
                NodeEdit::RemoveTaint(taint) => Arc::make_mut(&mut next).taints.retain(|other| !is(taint, other)),
                NodeEdit::SetTaint(taint) if next.taints.contains(taint) => {}
                NodeEdit::SetTaint(taint) => {
                    let taints = &mut Arc::make_mut(&mut next).taints;
                    taints.retain(|other| !is(taint, other));
                    taints.push(taint.clone());
                }
                NodeEdit::RemoveNode => return None,
            }
        }
        Some(next)
    }

    /// It is aimed at particular nodes, and some of them are among these.
    pub fn names_any_of(&self, nodes: &Objects<Node>) -> bool {
        let mut aims = self.rules.iter().filter(|_| self.by_platform.is_none()).flat_map(|rule| &rule.nodes);
        aims.any(|aim| nodes.values().any(|node| aim.selects(node)))
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().filter_map(|rule| match &rule.edit {
            NodeEdit::RemoveLabel(key) | NodeEdit::SetLabel(key, _) => Some(key.as_str()),
            _ => None,
        })
    }

    /// A sentence for the evidence, where the title does not already say it all.
    pub fn explanation(&self) -> Option<String> {
        let condition = |rule: &Rule| if rule.tainted.is_some() { " where the old taint is" } else { "" };
        let edits: Vec<_> = self.rules.iter().map(|rule| describe(&rule.edit) + condition(rule)).collect();
        Some(format!("{}, {}.", self.by_platform?, edits.join(" and ")))
    }
}
