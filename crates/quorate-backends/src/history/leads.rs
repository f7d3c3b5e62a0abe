//! From the signs of a change in an object's metadata to the change itself.

use std::collections::BTreeMap;

use futures::future::{BoxFuture, FutureExt};
use futures::{StreamExt, stream};
use quorate_core::model::{ChangeKind, PastChange, Time};

use super::lives::{Calendar, Life, Version};
use super::{MAX_CONCURRENT, deleted, edits, past};
use crate::kubernetes::Api;

/// The objects whose old values are read. Each takes a few requests.
const MAX_DETAILED: usize = 40;
/// Those with no sign of an edit that are looked at all the same, because their earlier versions were not seen.
const MAX_GAPS: usize = 12;

struct Lead<'a> {
    /// At the earliest.
    time: Time,
    /// etcd can tell its time, which may be much later.
    is_datable: bool,
    /// What the metadata says.
    outlines: Vec<PastChange>,
    /// The reading that would say more.
    details: BoxFuture<'a, Vec<PastChange>>,
}

pub async fn follow(api: &Api, lives: &[Life], since: Time, oldest: i64, calendar: &Calendar) -> Vec<PastChange> {
    let may_hide_an_edit =
        |it: &&Life| it.has_gap && !it.is_gone && it.versions.values().any(|it| it.generation != Some(1));
    let mut gaps: Vec<_> = lives.iter().filter(may_hide_an_edit).collect();
    gaps.sort_by_key(|it| std::cmp::Reverse(it.revision()));
    gaps.truncate(MAX_GAPS);
    let (mut leads, mut groups) = (Vec::new(), BTreeMap::<_, (Time, Vec<&Life>)>::new());
    for life in lives {
        let in_gap = gaps.iter().any(|it| it.uid == life.uid).then(|| calendar.not_before(life.revision())).flatten();
        if let Some(change) = deletion(life, calendar) {
            let (time, outlines) = (change.time, vec![change.clone()]);
            leads.push(Lead {
                time,
                is_datable: change.time_inferred && life.seen_at >= oldest,
                outlines,
                details: detailed_deletion(api, life, change).boxed(),
            });
        } else if let Some(time) = edited_at(life, calendar).max(in_gap) {
            let alike = outline(life, calendar).filter(|_| life.object.kind == "Node" && in_gap.is_none());
            let key = alike.map(|it| (it.by, it.fields, it.time.as_second() / 60)).ok_or(&life.uid);
            groups.entry(key).or_insert((time, Vec::new())).1.push(life);
        }
    }
    for (time, mut group) in groups.into_values() {
        group.sort_by_key(|it| &it.object.name);
        let is_datable = group[0].revision() > oldest
            && (group[0].object.kind != "Node" || group[0].has_gap || group[0].lost_labels().is_some());
        let outlines = group.iter().filter_map(|life| outline(life, calendar)).collect();
        leads.push(Lead { time, is_datable, outlines, details: edits_of_group(api, group, since, calendar).boxed() });
    }
    leads.retain(|it| it.time >= since || it.is_datable);
    leads.sort_by_key(|it| std::cmp::Reverse(it.time));
    let outlined: Vec<_> = leads.drain(MAX_DETAILED.min(leads.len())..).flat_map(|it| it.outlines).collect();
    let readings: Vec<_> = leads.into_iter().map(|it| it.details).collect();
    let detailed = stream::iter(readings).buffer_unordered(MAX_CONCURRENT).concat().await;
    lives.iter().filter_map(creation).chain(outlined).chain(detailed).collect()
}

/// The time of its last edit, at the earliest. `None` if there is no sign of one.
fn edited_at(life: &Life, calendar: &Calendar) -> Option<Time> {
    let created = life.created.as_ref().map(|it| it.at);
    let recorded = life.writes.iter().map(|it| it.at).filter(|at| Some(*at) > created).max();
    let mut pairs = life.versions.values().zip(life.versions.iter().skip(1));
    let is_edit = |(old, (_, new)): &(&Version, (&i64, &Version))| {
        // Without a generation, any write may be an edit. Nodes have too many writes of their status for that.
        old.generation != new.generation || (new.generation.is_none() && life.object.kind != "Node")
    };
    let unrecorded = pairs.rfind(is_edit).map(|(_, (revision, _))| *revision);
    let unrecorded = unrecorded.max(life.lost_labels().map(|(revision, _)| revision));
    recorded.max(unrecorded.and_then(|revision| calendar.not_before(revision)))
}

/// What the metadata alone says.
fn outline(life: &Life, calendar: &Calendar) -> Option<PastChange> {
    let created = life.created.as_ref().map(|it| it.at);
    let write = life.writes.iter().filter(|it| Some(it.at) > created).max_by_key(|it| it.at);
    let recorded = write.map(|it| PastChange { by: it.by.clone(), ..edits::edited(&life.object, it.at, Vec::new()) });
    let unrecorded = life.lost_labels().and_then(|(revision, fields)| {
        Some(PastChange { time_inferred: true, ..edits::edited(&life.object, calendar.not_before(revision)?, fields) })
    });
    let newest = recorded.into_iter().chain(unrecorded).max_by_key(|it| it.time);
    newest.map(|it| PastChange { revision: life.revision(), ..it })
}

async fn edits_of(api: &Api, life: &Life, since: Time, calendar: &Calendar) -> Vec<PastChange> {
    let (object, outline) = (&life.object, outline(life, calendar));
    let Ok((Some(current), _)) = past::object_now(api, object).await else { return Vec::from_iter(outline) };
    let Some(mut found) = edits::recent(api, object, &current, since).await else {
        let known = edits::from_records(api, object, &current).await.into_iter().chain(outline);
        return Vec::from_iter(known.max_by_key(|it| (it.time, !it.fields.is_empty(), it.way_back.is_some())));
    };
    for change in found.iter_mut().filter(|it| it.time_inferred) {
        change.time = change.time.max(calendar.not_before(change.revision).unwrap_or_default());
    }
    found
}

/// Only the first node of a group is read. Of its edits, the one that the metadata shows stands for them all.
async fn edits_of_group(api: &Api, group: Vec<&Life>, since: Time, calendar: &Calendar) -> Vec<PastChange> {
    let mut found = edits_of(api, group[0], since, calendar).await;
    let Some(shared) = outline(group[0], calendar).filter(|_| group.len() > 1) else { return found };
    let is_it = |it: &PastChange| match shared.time_inferred {
        true => shared.fields.iter().any(|field| it.fields.contains(field)),
        false => (&it.by, it.time) == (&shared.by, shared.time),
    };
    let own = found.iter().position(is_it).map(|i| found.remove(i)).or(shared.time_inferred.then_some(shared));
    let others: Vec<_> = group[1..].iter().map(|it| it.object.to_string()).collect();
    found.iter_mut().for_each(|it| it.what += " (other nodes may have this too)");
    found.extend(own.map(|it| PastChange { others, way_back: it.shared_way_back(), ..it }));
    found
}

fn deletion(life: &Life, calendar: &Calendar) -> Option<PastChange> {
    let (recorded, revision) = (life.deleting_since(), life.deleted_at.unwrap_or(life.seen_at));
    (life.is_gone || recorded.is_some()).then_some(())?;
    Some(PastChange {
        time: recorded.or(calendar.not_before(revision))?,
        time_inferred: recorded.is_none(),
        subject: life.object.to_string(),
        kind: ChangeKind::Deleted,
        what: if life.is_gone { "deleted" } else { "being deleted" }.into(),
        revision,
        ..PastChange::default()
    })
}

async fn detailed_deletion(api: &Api, life: &Life, mut change: PastChange) -> Vec<PastChange> {
    if let Ok(alive) = deleted::last_alive(api, life).await {
        change.time = change.time.max(alive.deleted.unwrap_or_default());
        change.way_back = Some(vec!["undelete".into(), change.subject.clone()]);
    }
    vec![change]
}

fn creation(life: &Life) -> Option<PastChange> {
    let is_node = life.object.kind == "Node";
    let created = life.created.clone().filter(|it| is_node || (it.by.is_some() && !edits::is_routine(it)))?;
    let change = PastChange { revision: *life.versions.keys().next()?, ..edits::creation(&life.object, created) };
    Some(if is_node { PastChange { what: "joined".into(), by: None, ..change } } else { change })
}
