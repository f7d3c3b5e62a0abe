//! Patches that keep a dependency on the same nodes. Each is tried on the nodes before and after the step.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::WhatIf;
use super::imagined::OTHER_VALUE;
use super::shift::{Pair, Shift};
use crate::analysis::selector::Selector;
use crate::analysis::upgrade::data;
use crate::model::text::shell_word;
use crate::model::{Finding, Node, Patch, Term};

const NO_PATCH: &str = "Add other nodes that it accepts first, or leave these as they are.";

/// Gives the finding its patch and a fix that applies it, where there is one.
pub fn attach(mut finding: Finding, what_if: &WhatIf, shift: &Shift) -> Finding {
    finding.evidence.extend(shift.evidence(what_if));
    let usage = shift.usage;
    if let Some(fix) = &usage.dependency.implied_fix {
        return finding.fix(fix);
    }
    let Some(patch) = patch(what_if, shift) else { return finding.fix(NO_PATCH) };
    let edits = patch.json_patch.as_array().into_iter().flatten().map(|edit| {
        let (path, value) = (edit["path"].as_str().unwrap_or_default(), &edit["value"]);
        path.strip_suffix("/-")
            .map_or_else(|| format!("set {path} to {value}"), |list| format!("add {value} to {list}"))
    });
    let edits = edits.collect::<Vec<_>>().join(", and ");
    let first = patch.prepare.as_ref().map(|command| format!("Run `{command}`. ")).unwrap_or_default();
    let place = usage.holder.place(&usage.dependency.pointer());
    if usage.dependency.is_in_text {
        return finding.fix(format!("{first}In {}, {edits}", place.map_or(usage.object().to_string(), Into::into)));
    }
    finding.fix = match (&patch.command, place) {
        (Some(_), _) => commands([&patch]),
        (None, Some(file)) => format!("{first}In {file}, {edits}"),
        (None, None) if usage.holder.immutable => {
            format!("{first}It cannot be patched. When you next create it, {edits}")
        }
        (None, None) => format!("{first}With calicoctl, {edits}"),
    };
    finding.patches.push(patch);
    finding
}

/// One shell line, with each command once.
pub fn commands<'a>(patches: impl IntoIterator<Item = &'a Patch>) -> String {
    let mut seen = BTreeSet::new();
    let all = patches.into_iter().flat_map(|patch| [&patch.prepare, &patch.command]).flatten();
    all.filter(|command| seen.insert(*command)).cloned().collect::<Vec<_>>().join(" && ")
}

fn patch(what_if: &WhatIf, shift: &Shift) -> Option<Patch> {
    let (usage, id) = (shift.usage, shift.usage.object());
    let (terms, prepare) =
        if shift.by_labels() { relabelled(what_if, shift)? } else { (usage.dependency.terms.clone(), None) };
    let changed = terms.iter().zip(&usage.dependency.terms).filter(|(new, old)| new != old);
    let mut edits: Vec<_> =
        changed.map(|(term, _)| json!({ "op": "replace", "path": term.pointer, "value": term.raw })).collect();
    if let Some(placement) = &usage.dependency.placement {
        let tolerations =
            shift.taints.iter().map(|taint| json!({ "key": taint.key, "operator": "Exists", "effect": taint.effect }));
        let list = format!("{}/tolerations", placement.pointer);
        if placement.tolerations.is_empty() && !shift.taints.is_empty() {
            edits.push(json!({ "op": "add", "path": list, "value": tolerations.collect::<Vec<_>>() }));
        } else {
            edits.extend(tolerations.map(|value| json!({ "op": "add", "path": format!("{list}/-"), "value": value })));
        }
    }
    let json_patch = Value::from(Some(edits).filter(|edits| !edits.is_empty())?);
    let in_calicos_etcd = what_if.world.calico_store.value.is_some() && id.group().ends_with("projectcalico.org");
    let command = (id.file.is_none() && !usage.holder.immutable && !in_calicos_etcd).then(|| {
        let resource = format!("{}.{}", id.plural, id.group());
        let namespace =
            id.namespace.as_ref().map(|namespace| format!(" -n {}", shell_word(namespace))).unwrap_or_default();
        let [resource, name, body] =
            [resource.trim_end_matches('.'), &id.name, &json_patch.to_string()].map(shell_word);
        format!("kubectl patch {resource} {name}{namespace} --type=json -p {body}")
    });
    Some(Patch { subject: id.to_string(), json_patch, prepare, command })
}

/// The terms reading a label that the step leaves alone: its successor if that fits, or else a copy made beforehand.
fn relabelled(what_if: &WhatIf, shift: &Shift) -> Option<(Vec<Term>, Option<String>)> {
    let keys: Vec<_> = what_if.step().labels().filter(|key| shift.usage.reads(key)).collect();
    let rewritten = |new_name: &dyn Fn(&str) -> Option<String>, either| {
        let rename = |terms: Vec<Term>, old: &&str| {
            let new = new_name(old)?;
            Some(terms.iter().map(|term| Selector::renamed(term, old, &new, either)).collect())
        };
        keys.iter().try_fold(shift.usage.dependency.terms.clone(), rename)
    };
    let with_successors = rewritten(&|old| data().successor(old).map(Into::into), true);
    if let Some(terms) = with_successors.filter(|terms| fits(what_if, shift, terms, &[])) {
        return Some((terms, None));
    }
    let terms = rewritten(&|old| Some(copy_of(old)), false).filter(|terms| fits(what_if, shift, terms, &keys))?;
    let mut commands = BTreeSet::new();
    for (key, (node, _)) in keys.iter().flat_map(|key| shift.pairs.iter().map(move |pair| (key, pair))) {
        let (from, to) = match node.labels.get(key) {
            None => continue,
            // Any value will do for a selector that names none.
            Some(OTHER_VALUE) if shift.selector()?.labels().get(key).is_some_and(BTreeSet::is_empty) => {
                ((*key).to_owned(), format!("{}=", copy_of(key)))
            }
            Some(OTHER_VALUE) => continue,
            Some(value) => (format!("{key}={value}"), format!("{}={value}", copy_of(key))),
        };
        commands.insert(format!("kubectl label --overwrite node -l {} {}", shell_word(&from), shell_word(&to)));
    }
    Some((terms, (!commands.is_empty()).then(|| commands.into_iter().collect::<Vec<_>>().join(" && "))))
}

fn copy_of(key: &str) -> String {
    // The prefix is kept so that two labels cannot share a copy, but not as a domain, which Kubernetes may reserve.
    match key.split_once('/') {
        Some((prefix, name)) => format!("{prefix}.pinned/{name}"),
        None => format!("pinned/{key}"),
    }
}

/// Whether the new terms choose, today and on both sides of the step, the nodes that the old ones chose before it.
fn fits(what_if: &WhatIf, shift: &Shift, terms: &[Term], copied: &[&str]) -> bool {
    let (Ok(new), Some(old)) = (Selector::of_terms(terms), shift.selector()) else { return false };
    let agrees = |before: &Node, node: &Node| {
        let copy = |key: &str| copied.iter().find(|old| copy_of(old) == key).and_then(|old| before.labels.get(old));
        new.matches(|key| copy(key).or_else(|| new.label_of(node, key))) == old.selects(before)
    };
    let today = shift.imagined || what_if.world.nodes.iter().all(|node| agrees(node, node));
    let agrees_across =
        |(before, after): &Pair| agrees(before, before) && after.as_ref().is_none_or(|after| agrees(before, after));
    today && shift.pairs.iter().all(agrees_across)
}
