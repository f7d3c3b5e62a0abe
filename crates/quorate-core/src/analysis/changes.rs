//! Puts changes from several places into one list.

use std::collections::BTreeSet;

use super::timeline::{node_changes, verb};
use crate::model::{
    ChangeKind, ChangeReport, Changed, Edit, OWN_MANAGER, PastChange, RunRecord, Time, World, seconds_between,
};

/// Between two objects of one batch.
const ONE_BATCH_SECONDS: f64 = 30.0;
/// Fewer are listed one by one, unless they are nodes.
const MIN_BATCH: usize = 4;
/// Two records of one change may differ by this much.
const SAME_CHANGE_SECONDS: f64 = 12.0;

fn kind_of(subject: &str) -> &str {
    subject.split('/').next().unwrap_or_default()
}

/// Newest first. The same change to many objects becomes one entry, under the time when it began.
pub fn in_order(mut all: Vec<PastChange>) -> Vec<PastChange> {
    let likeness = |it: &PastChange| (kind_of(&it.subject).to_owned(), it.what.clone(), it.author());
    all.sort_by_cached_key(|it| (likeness(it), it.time, it.revision));
    let batches =
        all.chunk_by(|a, b| likeness(a) == likeness(b) && seconds_between(a.time, b.time) < ONE_BATCH_SECONDS);
    let fold = |batch: &[PastChange]| {
        if batch.len() == 1 || (batch.len() < MIN_BATCH && kind_of(&batch[0].subject) != "Node") {
            return batch.to_vec();
        }
        let mut subjects: BTreeSet<_> = batch.iter().flat_map(PastChange::subjects).cloned().collect();
        let subject = subjects.pop_first().unwrap_or_default();
        vec![PastChange {
            subject,
            others: Vec::from_iter(subjects),
            way_back: batch[0].shared_way_back(),
            ..batch[0].clone()
        }]
    };
    let mut folded: Vec<_> = batches.flat_map(fold).collect();
    newest_first(&mut folded);
    folded
}

pub fn newest_first(all: &mut [PastChange]) {
    all.sort_by_key(|it| std::cmp::Reverse((it.time.as_second(), it.revision)));
}

/// What a console saw while it was open.
pub fn watched(world: &World) -> Vec<PastChange> {
    fn kind<T>(edit: &Edit<T>) -> ChangeKind {
        match (&edit.before, &edit.after) {
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Edited,
        }
    }
    let mut all = Vec::new();
    for change in world.changes.iter() {
        let (time, time_inferred) = (change.at, change.blind_since.is_some());
        let mut add = |subject, kind, what| {
            all.push(PastChange { time, time_inferred, subject, kind, what, ..PastChange::default() })
        };
        match &change.what {
            Changed::Version { from, to } => {
                add("APIServer/kube-apiserver".into(), ChangeKind::Edited, format!("version: {from} → {to}"))
            }
            Changed::BgpPeer(edit) => add(format!("BGPPeer/{}", edit.name), kind(edit), verb(edit).into()),
            Changed::BgpConfig(edit) => add(format!("BGPConfiguration/{}", edit.name), kind(edit), verb(edit).into()),
            Changed::Node(edit) => node_changes(edit).into_iter().for_each(|(_, _, text)| {
                let text = text.trim_end_matches(':').trim_end_matches(" on");
                let what = text.strip_suffix(" left").map_or(text.into(), |lost| format!("{lost} was removed"));
                add(format!("Node/{}", edit.name), kind(edit), what)
            }),
        }
    }
    in_order(all)
}

pub fn are_the_same(a: &PastChange, b: &PastChange) -> bool {
    a.kind == b.kind
        && seconds_between(a.time, b.time).abs() < SAME_CHANGE_SECONDS
        && (a.subjects().any(|it| *it == b.subject) || b.subjects().any(|it| *it == a.subject))
}

/// A write that removes something leaves no field manager, but the journal knows ours.
pub fn name_own_writes(all: &mut [PastChange], runs: &[RunRecord]) {
    for change in all.iter_mut().filter(|it| it.by.is_none()) {
        let is_it = |(at, write): &(Time, String)| {
            write.split_once(' ').is_some_and(|(_, subject)| subject == change.subject)
                && (-1.0..SAME_CHANGE_SECONDS).contains(&seconds_between(change.time, *at))
        };
        if runs.iter().flat_map(|run| &run.writes).any(is_it) {
            (change.by, change.way_back) = (Some(OWN_MANAGER.into()), None);
        }
    }
}

/// Adds what a recording knows and the cluster has forgotten.
pub fn add_recorded(all: &mut Vec<PastChange>, recorded: &World, since: Time) {
    let read_then = recorded.all::<ChangeReport>().flat_map(|report| report.changes.clone());
    add_earlier(
        all,
        read_then.chain(watched(recorded)).filter(|it| it.time >= since).map(|it| PastChange { way_back: None, ..it }),
    );
}

/// Of two records of one change, the one that has the old values stays.
pub fn add_earlier(all: &mut Vec<PastChange>, earlier: impl Iterator<Item = PastChange>) {
    for change in earlier {
        match all.iter_mut().find(|known| are_the_same(known, &change)) {
            Some(known) if known.fields.is_empty() && !change.fields.is_empty() => *known = change,
            Some(_) => {}
            None => all.push(change),
        }
    }
    newest_first(all);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    fn change(second: i64, subject: &str, what: &str) -> PastChange {
        PastChange { time: at(second), subject: subject.into(), what: what.into(), ..PastChange::default() }
    }

    #[test]
    fn one_change_to_many_nodes_is_one_entry_and_two_edits_of_other_objects_stay_two() {
        let nodes = [(-50, "Node/a"), (-49, "Node/b"), (-5, "Node/c")].map(|(at, name)| change(at, name, "tainted"));
        let maps = [(-20, "ConfigMap/x/a"), (-19, "ConfigMap/x/b")].map(|(at, name)| change(at, name, "edited"));
        let listed: Vec<_> = in_order([&nodes[..], &maps].concat()).iter().map(PastChange::objects).collect();
        assert_eq!(listed, ["Node/c", "ConfigMap/x/b", "ConfigMap/x/a", "Node/a and 1 more"]);
    }

    #[test]
    fn a_recording_adds_what_the_cluster_has_forgotten() {
        let mut recorded = healthy();
        let detailed = PastChange { fields: vec!["a: 1 → 2".into()], ..change(-900, "ConfigMap/x/a", "a: 1 → 2") };
        recorded.keep([ChangeReport { changes: vec![detailed], ..ChangeReport::default() }]);
        recorded.remove_the_label();
        let mut all = vec![change(-900, "ConfigMap/x/a", "changed")];
        add_recorded(&mut all, &recorded, at(-1_000));
        let texts: Vec<_> = all.iter().map(|it| format!("{} {}", it.objects(), it.what)).collect();
        assert_eq!(
            texts,
            ["Node/cp-1 and 2 more node-role.kubernetes.io/master was removed", "ConfigMap/x/a a: 1 → 2"]
        );
    }
}
