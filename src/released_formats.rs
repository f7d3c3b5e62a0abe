//! Every stored format still opens whole. The first release wrote the files in `tests/formats/1`, so never edit them.

use std::path::Path;

use quorate_backends::gate::Journal;
use quorate_backends::kubernetes::marks::{self, StoredMark};
use quorate_backends::objects::Catalogue;
use quorate_backends::snapshot::side;
use quorate_core::analysis::Analysis;
use quorate_core::fixtures::released::{assert_whole, path};
use quorate_core::model::{ClusterId, MarkKind, Time};
use quorate_engine::recording::notes::NotesFile;
use quorate_engine::recording::{Cursor, source};
use quorate_engine::walkthrough::{Definition, ProgressStore};
use serde_json::Value;

fn json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn the_journal() {
    let runs = Journal::in_folder(Some(&path(""))).read(usize::MAX);
    assert_eq!((runs.all.len(), &runs.unread[..]), (9, &[][..]));
    for run in runs.all {
        let text = std::fs::read_to_string(path(&format!("journal/{}.jsonl", run.id))).unwrap();
        let lines: Vec<Value> = text.lines().filter_map(|line| line.parse().ok()).collect();
        assert_whole(&lines[0]["plan"], &run.recipe);
        assert_eq!(run.writes.len(), lines.iter().filter(|line| line["entry"] == "intent").count());
        assert!(run.is_done() && run.finished.len() == run.recipe.steps.len(), "{}", run.id);
    }
}

#[test]
fn a_recording() {
    let buffer = source::open(&path("incident.qrec"), false).unwrap().buffer;
    let (_, end) = buffer.span().unwrap();
    let cursor = Cursor::at(&buffer, end);
    assert_eq!(cursor.flaw(&buffer), None);
    let cause = Analysis::of(&cursor.world, end, None).findings.remove(0);
    assert!(cause.summary.contains("master left cp-1, cp-2, cp-3 at 00:42:25Z"), "{}", cause.summary);
    assert_eq!((cursor.world.journal.len(), cursor.world.notes.len()), (7, 1));
}

#[test]
fn notes() {
    let cluster = ClusterId { ca_fingerprint: Some("a710386331f17dbf3be168d18cc65236".into()), ..ClusterId::default() };
    let notes = NotesFile::new(Some(&path("")), Some(cluster)).since(Time::UNIX_EPOCH);
    assert_eq!(notes.iter().map(|note| &note.text).collect::<Vec<_>>(), ["The label is about to go"]);
}

#[test]
fn a_walkthrough_and_its_progress() {
    Definition::find(path("walkthrough.toml").to_str().unwrap()).unwrap();
    let progress = ProgressStore::new(&path(""), "a710386331f1", "move-reflectors").read().unwrap();
    assert_whole(&json(&path("walkthroughs/a710386331f1/move-reflectors.json")), &progress);
}

#[test]
fn a_side_file_and_a_rehearsal() {
    assert_whole(&json(&path("before.db.quorate.json")), &side::read_beside(&path("before.db")).unwrap().unwrap());
    let stored = json(&path("rehearsals/ca50b5c58a2b29f2b92fda7c318d9dac.json"));
    assert_whole(&stored, &serde_json::from_value::<quorate_actions::Rehearsal>(stored.clone()).unwrap());
}

#[test]
fn a_selector_file() {
    let catalogue: Catalogue = quorate_backends::user_files::read_toml(&path("selectors.toml")).unwrap();
    assert_eq!(catalogue.find("crd.projectcalico.org/v1", "GlobalNetworkPolicy").unwrap().selectors.len(), 3);
}

#[test]
fn the_annotations_of_emergency_changes() {
    for (file, kind) in [("bypassed.json", MarkKind::Bypassed), ("paused.json", MarkKind::Paused)] {
        let object = json(&path(file));
        let stored = object["metadata"]["annotations"][marks::key(kind)].as_str().unwrap().parse().unwrap();
        assert_whole(&stored, &StoredMark::on(&object, kind));
        assert!(marks::read(&object, "", kind).unwrap().in_force);
    }
}
