use std::io;
use std::sync::Arc;

use quorate_core::analysis::Analysis;
use quorate_core::fixtures::*;
use quorate_core::model::*;

use super::folder::RecordingFolder;
use super::recorder::Writer;
use super::source::{self, moment};
use super::*;

/// It fails while `is_full`.
#[derive(Default)]
struct InMemory {
    text: String,
    is_full: bool,
}

impl Destination for InMemory {
    fn begin(&mut self, text: &str, _: u64) -> io::Result<()> {
        self.append(text)
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        self.text += if self.is_full { &line[..line.len() / 2] } else { line };
        if self.is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

/// A turn for each second. The label leaves at 10.
fn turns(seconds: i64) -> Vec<Turn> {
    let mut world = with_kubedb(vec![request("Progressing", &[("EvictPod", "kv-1", true)])]);
    let turn = |second: i64| {
        let mut events = vec![Event::Probe(Ok(std::time::Duration::from_micros(4_000 + second as u64)))];
        events.push(Event::Etcd(Ok(etcd_round(&[Behaviour::Serves; 3]))));
        events.extend((1..=3).filter(|_| second == 10).map(|n| Event::Nodes(Update::Put(reflector(n)))));
        events.iter().for_each(|event| world.apply(event.clone(), at(second)));
        let (findings, events) =
            (Analysis::of(&world, at(second), None).findings, events.into_iter().map(|it| (it, at(second))).collect());
        Turn {
            number: second as u64,
            at: at(second),
            events,
            world: world.clone(),
            findings,
            is_settled: true,
            ..Turn::default()
        }
    };
    (0..seconds).map(turn).collect()
}

fn recorded(turns: &[Turn], cap: u64) -> String {
    let mut writer = Writer::new(InMemory::default(), cap);
    turns.iter().for_each(|turn| writer.write(turn).unwrap());
    writer.destination.text
}

fn buffer(bytes: impl AsRef<[u8]>) -> Result<RecordingBuffer, Failure> {
    let mut buffer = RecordingBuffer::named("it");
    buffer.take(bytes.as_ref()).and_then(|()| buffer.span()).map(|_| buffer)
}

#[track_caller]
fn assert_replays(buffer: &RecordingBuffer, turn: &Turn) {
    let cursor = Cursor::at(buffer, turn.at);
    assert_eq!(format!("{:?}", World { is_recorded: false, ..cursor.world }), format!("{:?}", turn.world));
}

#[test]
fn every_moment_replays_to_the_world_that_was_recorded() {
    let turns = turns(40);
    let buffer = buffer(recorded(&turns, 4_000)).unwrap();
    assert!(buffer.segments.len() > 3);
    turns.iter().for_each(|turn| assert_replays(&buffer, turn));
    assert_eq!(buffer.marked(Marks::FINDING).last(), Some(at(10)));
}

#[test]
fn cut_at_any_byte_it_opens_up_to_the_cut() {
    let (turns, mut frames) = (turns(14), 0);
    let text = recorded(&turns, 4_000);
    for cut in 0..=text.len() {
        let is_new = text[..cut].ends_with('\n') && !text[..cut].ends_with("recording 1\n");
        frames += usize::from(is_new);
        match buffer(&text[..cut]) {
            Ok(buffer) if is_new => assert_replays(&buffer, &turns[frames - 1]),
            Ok(buffer) => assert_eq!((buffer.times().count(), Cursor::default().flaw(&buffer)), (frames, None)),
            Err(why) => assert!(frames == 0 && (why.detail.contains("before its first") || cut == 0), "{cut}: {why}"),
        }
    }
    assert_eq!(frames, 14);
}

#[test]
fn damage_costs_only_the_rest_of_its_segment_and_is_told() {
    let (turns, mut random) = (turns(30), fastrand::Rng::with_seed(8));
    let text = recorded(&turns, 4_000);
    let last_segment = text.rfind("quorate-").unwrap();
    for _ in 0..60 {
        let (mut bytes, at) = (text.clone().into_bytes(), random.usize(..last_segment));
        bytes[at] = if bytes[at] == b'A' { b'Q' } else { b'A' };
        let buffer = buffer(bytes).unwrap();
        buffer.times().for_each(|time| assert_replays(&buffer, turns.iter().find(|turn| turn.at == time).unwrap()));
        assert_eq!(buffer.span().unwrap().1, turns[29].at);
        assert!(Cursor::default().flaw(&buffer).is_some() || buffer.times().count() == 30, "{at}");
    }
}

#[test]
fn a_full_disk_or_a_dropped_turn_is_made_up_for_by_a_checkpoint() {
    let (turns, mut writer) = (turns(20), Writer::new(InMemory::default(), 1 << 20));
    for turn in turns.iter().filter(|turn| turn.number != 10) {
        writer.destination.is_full = (3..6).contains(&turn.number);
        assert_eq!(writer.write(turn).is_err(), writer.destination.is_full);
    }
    let buffer = buffer(writer.destination.text).unwrap();
    [2, 6, 11, 19].into_iter().for_each(|second| assert_replays(&buffer, &turns[second]));
}

#[test]
fn a_file_stays_under_its_cap_and_a_follower_misses_nothing() {
    let (folder, turns) = (tempfile::tempdir().unwrap(), turns(400));
    let path = folder.path().join("a.qrec");
    let mut writer = Writer::new(CappedFile::at(path.clone()), 24_000);
    writer.write(&turns[0]).unwrap();
    let source::Feed { mut buffer, more } = source::open(&path, true).unwrap();
    let mut more = more.unwrap();
    for batch in turns[1..].chunks(40) {
        for turn in batch {
            writer.write(turn).unwrap();
            assert!(path.metadata().unwrap().len() <= 24_000);
        }
        while buffer.span().unwrap().1 < batch[batch.len() - 1].at {
            buffer.take(&more.blocking_recv().unwrap()).unwrap();
        }
    }
    assert_eq!((buffer.times().count(), Cursor::default().flaw(&buffer)), (400, None));
    let kept = source::open(&path, false).unwrap().buffer;
    assert!(kept.span().unwrap().0 > at(100));
    [&buffer, &kept].into_iter().for_each(|buffer| assert_replays(buffer, &turns[399]));
}

#[test]
fn what_is_no_recording_of_ours_gets_a_clear_message() {
    let why = |text: &str| buffer(text).err().unwrap().to_string();
    assert!(why("quorate-recording 2\nAAAA\n").contains("is in format 2, and this release reads up to format 1"));
    assert!(
        why("apiVersion: v1\n").contains("is not a recording")
            && why(&"x".repeat(1 << 17)).contains("is not a recording")
    );
    let text = recorded(&turns(3), 1 << 20);
    assert_eq!(buffer(format!("Welcome\r\n{}", text.replace('\n', "\r\n"))).unwrap().times().count(), 3);
    let buffer = buffer(text).unwrap();
    assert_eq!(Cursor::at(&buffer, moment(&buffer, "19:00:01Z").unwrap()).at, at(1));
    assert!(moment(&buffer, "20:00").unwrap_err().next_step.contains("runs from 2023-03-14T19:00:00Z"));
}

#[test]
fn text_is_cleaned_on_the_way_in_and_secrets_are_left_out() {
    let mut turn = turns(1).remove(0);
    let edge = Edge::Command { set: vec!["curl".into(), "hunter2".into()], get: None };
    let route = Route {
        name: "web".into(),
        edge,
        live: vec![],
        standby: vec![],
        standby_probe: Some("http://a:hunter2@b".into()),
        rejects: true,
    };
    let mut recipe = plan(Vec::new()).recipe;
    recipe.cluster.server = "https://another".into();
    let (overrides, attempted, finished) = Default::default();
    let elsewhere = RunRecord {
        id: "hunter2".into(),
        began: at(0),
        who: "a".into(),
        recipe,
        overrides,
        writes: vec![],
        attempted,
        finished,
        ended: None,
        live: false,
        settled: None,
        undone: false,
    };
    let failure = Failure::new(Problem::Unauthorized, "Bearer hunter2 was refused", "");
    for event in [
        Event::RouteWanted(route),
        Event::Journal(vec![elsewhere]),
        Event::Cloud(Err(failure)),
        Event::Guide(Some(Guide {
            inputs: vec![("options".into(), "--set-command 'curl -u a:hunter2'".into())],
            steps: vec![GuideStep {
                offers: vec![Offer::new("Ramp", ["traffic", "--get-command", "curl -u a:hunter2"])],
                ..GuideStep::default()
            }],
            ..Guide::default()
        })),
        Event::Fallback(Ok(Fallback { url: "https://a:hunter2@b".into(), unconfirmed: false })),
        Event::Version("\x1b[2J".into()),
    ] {
        turn.world.apply(event, at(0));
    }
    let world = Cursor::at(&buffer(recorded(&[turn], 1 << 20)).unwrap(), at(0)).world;
    assert!(!format!("{world:?}").contains("hunter2") && world.traffic.len() == 1);
    assert_eq!(world.version.unwrap(), r"\u{1b}[2J");
}

#[test]
fn the_oldest_recordings_make_room_but_not_one_that_is_growing() {
    let folder = tempfile::tempdir().unwrap();
    let recordings = RecordingFolder::in_state(folder.path());
    let make = |cluster: &str, age: u64| {
        let path = recordings.new_path(cluster);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let file = std::fs::File::create(&path).unwrap();
        file.set_len(100)
            .and(file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(100 - age)))
            .unwrap();
        (path, file)
    };
    let all = [make("a", 1), make("a", 2), make("a", 3), make("a", 4), make("b", 5)];
    all[3].1.lock().unwrap();
    recordings.prune(250);
    assert_eq!(all.map(|(path, _)| path.exists()), [true, true, false, true, true]);
}

/// Never record this file again: it stands for those that users keep.
#[test]
fn a_recording_of_format_1_opens_whole() {
    let buffer = buffer(include_bytes!("format-1.qrec")).unwrap();
    let mut cursor = Cursor::at(&buffer, Time::MIN);
    let (mut outages, ids) = (0, |all: &[Finding]| {
        all.iter()
            .filter(|it| quorate_core::rules::routes::is_outage(it.code))
            .map(|it| it.id.clone())
            .collect::<Vec<_>>()
    });
    let mut seen = Arc::default();
    while cursor.step(&buffer, Time::MAX) {
        if !Arc::ptr_eq(&std::mem::replace(&mut seen, cursor.findings.clone()), &cursor.findings) {
            assert_eq!(ids(&Analysis::of(&cursor.world, cursor.at, None).findings), ids(&seen));
            outages += ids(&seen).len();
        }
    }
    let world = &cursor.world;
    assert!(outages > 0 && buffer.is_closed() && cursor.flaw(&buffer).is_none());
    assert_eq!((world.nodes.count(), world.notes.len(), world.runs().count()), (9, 5, 6));
    assert!(
        world.cloud.value.is_some() && world.guide.is_some() && cursor.lines_seen > 100 && buffer.plans(None).len() > 5
    );
    // A renamed field would be read as blank, and written under its new name.
    let mut unpacker = super::frame::Unpacker::new();
    for packed in buffer.segments.values().next().unwrap() {
        let json = unpacker.json(packed).unwrap();
        let mut out = super::wire::Out::default();
        super::wire::Wire::write(&super::frame::Frame::of_json(&json).unwrap(), &mut out);
        assert!(out.text.as_bytes() == json, "{}\n{}", out.text, String::from_utf8_lossy(&json));
    }
}

/// Add a line for a new event, but never change one: recordings hold them.
#[test]
fn every_event_is_read_and_written_as_it_was_recorded() {
    use super::wire::{Out, Wire};
    let lines = include_str!("every-event.jsonl").lines();
    for line in lines.clone() {
        let mut out = Out::default();
        Event::read(&line.parse().unwrap()).expect(line).write(&mut out);
        assert_eq!(out.text, line);
    }
    for name in Event::VARIANTS {
        assert!(lines.clone().any(|line| line.starts_with(&format!("[\"{name}\""))), "{name} is not pinned");
    }
}

#[test]
fn notes_of_format_1_are_read_by_their_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let line = r#"{"version":1,"at":"2023-03-14T19:00:00Z","who":"a@b","cluster":{"context":null,"server":"x","ca_fingerprint":"1","kube_system_uid":null},"text":"paged"}"#;
    std::fs::write(folder.path().join("notes.jsonl"), format!("{line}\n{{\"torn")).unwrap();
    let book = |ca: &str| {
        notes::NotesFile::new(
            Some(folder.path()),
            Some(ClusterId { ca_fingerprint: Some(ca.into()), ..ClusterId::default() }),
        )
    };
    book("1").add("me", "on it").unwrap();
    let texts = |ca| book(ca).since(at(0)).into_iter().map(|note| note.text).collect::<Vec<_>>();
    assert_eq!((texts("1"), texts("2")), (vec!["paged".into(), "on it".into()], vec![]));
}
