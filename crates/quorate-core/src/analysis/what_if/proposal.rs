//! Reads and checks the parts of a proposal, for flags and for the console alike.

use crate::analysis::selector::Selector;
use crate::analysis::upgrade::Route;
use crate::model::text::clean;
use crate::model::{Failure, NodeEdit, Platform, Problem, Proposal, Taint, Version, World};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// Each word of the console's form, its argument, and what it does.
pub const WORDS: [(&str, &str, &str); 8] = [
    ("upgrade", "VERSION", "Upgrade with kubeadm, one minor after another"),
    ("remove-label", "KEY", "Remove a label"),
    ("set-label", "KEY=VALUE", "Set a label"),
    ("remove-taint", "KEY[:EFFECT]", "Remove a taint"),
    ("set-taint", "KEY[=VALUE]:EFFECT", "Set a taint"),
    ("remove-nodes", "", "Take the nodes away"),
    ("mentions", "", "Also search other custom resources for the labels"),
    ("on", "SELECTOR", "Only these nodes, as for kubectl -l; it goes last"),
];

pub fn key(text: &str) -> Result<String, String> {
    let is_one_key = Selector::kubernetes(text).is_ok_and(|selector| selector.text() == format!("has({text})"));
    if is_one_key {
        Ok(text.into())
    } else {
        Err(format!("`{}` is not a key such as zone or example.com/rack", clean(text)))
    }
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    if !value.is_empty() && (value.contains('/') || key(value).is_err()) {
        return Err(format!("`{}` is not a value: at most 63 letters, digits, `-`, `_` and `.`", clean(value)));
    }
    Ok((key(name)?, value.into()))
}

pub fn label(text: &str) -> Result<(String, String), String> {
    if text.contains('=') { pair(text) } else { Err("write it as KEY=VALUE, or KEY= for an empty value".into()) }
}

/// Without an effect it stands for any.
pub fn taint(text: &str) -> Result<Taint, String> {
    let (rest, effect) = text.split_once(':').unwrap_or((text, ""));
    if text.contains(':') && !EFFECTS.contains(&effect) {
        return Err(format!("the effect is one of {}", EFFECTS.join(", ")));
    }
    pair(rest).map(|(key, value)| Taint { key, value, effect: effect.into() })
}

pub fn whole_taint(text: &str) -> Result<Taint, String> {
    taint(text).and_then(
        |taint| if taint.effect.is_empty() { Err("write it as KEY[=VALUE]:EFFECT".into()) } else { Ok(taint) },
    )
}

pub fn version(text: &str) -> Result<Version, String> {
    Version::parse(text).filter(|version| version.major > 0).ok_or_else(|| "write a version as 1.24 or v1.24.3".into())
}

/// A version, with the ID of the platform that its suffix names.
pub type Release = (Version, Option<&'static str>);

pub fn release(text: &str) -> Result<Release, String> {
    Ok((version(text)?, Platform::of_version(text)))
}

pub fn upgrade_to(text: &str) -> Result<Proposal, String> {
    release(text).map(|(version, platform)| Proposal { upgrade_to: Some(version), platform, ..Proposal::default() })
}

pub fn nodes(text: &str) -> Result<String, String> {
    Selector::kubernetes(text).map(|_| text.into()).map_err(|error| format!("{error}; write it as for kubectl -l"))
}

/// The console's form, as in `remove-label rack on zone=a`.
pub fn parse(line: &str) -> Result<Proposal, String> {
    let mut proposal = Proposal::default();
    let (mut words, mut target) = (line.split_whitespace(), None);
    while let Some(word) = words.next() {
        let mut argument = || words.next().ok_or_else(|| format!("`{}` needs an argument", clean(word)));
        match word.trim_start_matches('-') {
            "upgrade" | "upgrade-to" => target = Some(release(argument()?)?),
            "remove-label" => proposal.edits.push(NodeEdit::RemoveLabel(key(argument()?)?)),
            "set-label" => proposal.edits.push(label(argument()?).map(|(key, value)| NodeEdit::SetLabel(key, value))?),
            "remove-taint" => proposal.edits.push(NodeEdit::RemoveTaint(taint(argument()?)?)),
            "set-taint" => proposal.edits.push(NodeEdit::SetTaint(whole_taint(argument()?)?)),
            "remove-nodes" => proposal.edits.push(NodeEdit::RemoveNode),
            "mentions" => proposal.mentions = true,
            "on" | "nodes" => proposal.nodes = Some(nodes(&words.by_ref().collect::<Vec<_>>().join(" "))?),
            _ if word.starts_with(['1', 'v']) => target = Some(release(word)?),
            _ => return Err(format!("`{}` is not a change", clean(word))),
        }
    }
    (proposal.upgrade_to, proposal.platform) = (target.map(|it| it.0), target.and_then(|it| it.1));
    check(&proposal).map(|()| proposal)
}

pub fn check(proposal: &Proposal) -> Result<(), String> {
    match (proposal.edits.is_empty(), &proposal.nodes) {
        (true, Some(_)) => Err("a choice of nodes needs a label, taint or removal to apply to them".into()),
        (true, None) if proposal.upgrade_to.is_none() => Err("no change is named".into()),
        (false, None) if proposal.edits.contains(&NodeEdit::RemoveNode) => {
            Err("removing nodes needs a selector that says which".into())
        }
        _ => Ok(()),
    }
}

/// A change that touches nothing would pass every check, which would hide a typo.
pub(super) fn check_against(world: &World, proposal: &Proposal, route: Option<&Route>) -> Result<(), Failure> {
    let refuse = |detail: String, next_step| Err(Failure::new(Problem::Unreadable, detail, next_step));
    if let Some(Route { from: Some(from), to, .. }) = route
        && (to.major, to.minor) < (from.major, from.minor)
    {
        let detail = format!("the cluster is at {from}, and {to} would be a downgrade");
        return refuse(detail, "Name a later version, or pass --upgrade-from.");
    }
    let chosen = proposal.nodes.as_deref().and_then(|text| Some((text, Selector::kubernetes(text).ok()?)));
    // Nodes that files do not hold can be imagined with a label, but not as gone.
    let must_be_known = if world.is_from_files() {
        proposal.edits.contains(&NodeEdit::RemoveNode)
    } else {
        world.nodes.value.is_some()
    };
    match chosen.filter(|_| must_be_known) {
        Some((text, selector)) if !world.nodes.iter().any(|node| selector.selects(node)) => refuse(
            format!("no node matches {text}"),
            "Try it with `quorate select --syntax kubernetes`. Files must hold the Nodes that are to go.",
        ),
        _ => Ok(()),
    }
}
