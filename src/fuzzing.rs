//! Every parser of ours as a function of bytes. `scripts/fuzz` explores them, and the test replays `fuzz/cases`.

use std::path::PathBuf;
use std::sync::Arc;

use quorate_backends::gate;
use quorate_backends::kubernetes::{binary, decode, list};
use quorate_backends::objects::Catalogue;
use quorate_backends::user_files::parse_toml;
use quorate_backends::{bird, etcd, host, logs, manifests, snapshot, stored, traffic, yandex};
use quorate_core::analysis::{Analysis, what_if};
use quorate_core::model::*;
use quorate_engine::recording::{Cursor, RecordingBuffer, frame::Frame};
use quorate_engine::walkthrough;
use serde_json::Value;

use crate::Selector;
use crate::config::{Scope, Settings, keymap::Keymap, layers::Layered, theme::Theme};

const NOW: Time = Time::constant(1_678_820_687, 0);

thread_local! {
    static FOLDER: tempfile::TempDir = tempfile::tempdir().expect("there is a temporary folder");
    static CATALOGUE: Catalogue = Catalogue::built_in();
}

/// Panics if the bytes make a parser panic, or get a control character through it.
pub fn run(target: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match target {
        "selector" => selector(&text),
        "bird" => bird(bytes, &text),
        "manifests" => manifests(bytes),
        "stored" => stored(bytes),
        "snapshot" => drop((snapshot::verify(&file("a.db", bytes)), snapshot::open(&file("a.db", bytes)))),
        "recording" => recording(bytes),
        "journal" => journal(bytes),
        "settings" => settings(bytes, &text),
        "lines" => lines(&text),
        _ => panic!("there is no target {target}"),
    }
}

fn file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.with(|folder| folder.path().join(name));
    path.parent().map(std::fs::create_dir_all);
    std::fs::write(&path, bytes).expect("it has room");
    path
}

#[track_caller]
fn assert_is_text(shown: &str) {
    assert_eq!(text::clean(&shown.replace('\n', " ")), shown.replace('\n', " "));
}

fn analyse(world: &World) {
    let analysis = Analysis::of(world, NOW, None);
    let upgrade = what_if::proposal::parse("upgrade 1.24").expect("it is a proposal");
    let foreseen = what_if::forecast(world, &analysis, &upgrade, NOW).map(|it| it.findings).unwrap_or_default();
    for finding in analysis.findings.iter().chain(&foreseen) {
        [&finding.summary, &finding.fix].into_iter().chain(&finding.evidence).for_each(|it| assert_is_text(it));
    }
}

fn selector(text: &str) {
    for selector in [Selector::calico(text), Selector::kubernetes(text)].into_iter().flatten() {
        selector.matches(|key| key.len().is_multiple_of(2).then_some("1"));
        drop(selector.text());
    }
}

fn bird(bytes: &[u8], text: &str) {
    for session in bird::protocols::parse(text.lines(), NOW, 3_600).unwrap_or_default() {
        assert_is_text(&(session.state + &session.last_error.unwrap_or_default()));
    }
    let mut socket = bird::socket::Conversation::over(tokio::io::join(bytes, tokio::io::sink()));
    futures::FutureExt::now_or_never(socket.sample(Family::V4, bird::Detail::Of(None)));
}

fn manifests(bytes: &[u8]) {
    match CATALOGUE.with(|catalogue| manifests::Files::load(&[file("a.yaml", bytes)], &Default::default(), catalogue)) {
        Ok(files) => {
            let mut world = World::default();
            files.events.into_iter().for_each(|event| world.apply(event, NOW));
            analyse(&world);
        }
        Err(why) => assert_is_text(&why.to_string()),
    }
}

fn stored(bytes: &[u8]) {
    drop((stored::decode(bytes).ok(), binary::status(bytes)));
    let mut list = binary::ListReader::default();
    let mut item = |item: &[u8]| decode::binary_node(item).map(drop).or(decode::binary_pod(item).map(drop));
    bytes.chunks(100).try_for_each(|chunk| list.feed(chunk, &mut item));
}

/// The bytes are tried as a file, and as its frames unpacked, since a fuzzer cannot get past checksums.
fn recording(bytes: &[u8]) {
    let mut buffer = RecordingBuffer::named("a");
    if let Ok((_, end)) = buffer.take(bytes).and_then(|()| buffer.span()) {
        analyse(&Cursor::at(&buffer, end).world);
    }
    let mut world = World::default();
    for frame in bytes.split(|byte| *byte == b'\n').filter_map(Frame::of_json) {
        world = frame.checkpoint.unwrap_or(world);
        frame.events.into_iter().for_each(|(event, at)| world.apply(event, at));
    }
    analyse(&world);
}

fn journal(bytes: &[u8]) {
    file("journal/a.jsonl", bytes);
    let run = FOLDER.with(|folder| gate::Journal::in_folder(Some(folder.path()))).read_one("a");
    analyse(&World { journal: Arc::new(run.into_iter().collect()), ..World::default() });
    file("a.db.quorate.json", bytes);
    drop(snapshot::side::read_beside(&file("a.db", b"")));
}

fn settings(bytes: &[u8], text: &str) {
    let path = file("a.toml", bytes);
    let failures = [
        Settings::load(Some(&path), Scope { context: Some("prod"), is_visited: bytes.len().is_multiple_of(2) }).err(),
        Keymap::find(&path, &path).err(),
        Theme::find(&path, &path).err(),
        parse_toml::<Catalogue>(&path, text).err(),
        walkthrough::Definition::find(&path.to_string_lossy()).and_then(|it| it.outline(&Default::default())).err(),
        yandex::Profile::find(text, &path, None).and_then(|it| it.identity()).err(),
        yandex::Identity::of_key(text, "a").err(),
    ];
    failures.iter().flatten().for_each(|why| assert_is_text(&why.to_string()));
}

/// What is read line by line, or from a word.
fn lines(text: &str) {
    let (live, standby) = (vec!["app".into()], vec!["sorry".into()]);
    let route = Route { name: "web".into(), edge: Edge::Manual, live, standby, standby_probe: None, rejects: false };
    drop((
        traffic::haproxy::parse(text, &route),
        host::Manifest::parse(text).map(|it| host::Component::of_manifest("kube-apiserver", it).api_server_url()),
    ));
    let (mut facts, mut pod_logs) = (host::Facts::default(), logs::host::Reader::default());
    for line in text.lines() {
        assert_is_text(&logs::file::dated(&Arc::default(), line, &mut None, NOW).text);
        facts.take(line);
        drop((
            pod_logs.take(line),
            logs::journal::entry(line),
            host::sockets::socket(line),
            list::deprecated_call(line),
        ));
        drop((traffic::prometheus::selectors(line), what_if::proposal::parse(line), etcd::Address::parse(line, true)));
        let _ = (resources::amount(&Value::from(line)), Version::parse(line), parse_percent(line), parse_seconds(line));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_case_passes() {
        let entries = |folder: std::path::PathBuf| std::fs::read_dir(folder).unwrap().map(Result::unwrap);
        let mut cases = 0;
        for target in entries(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/cases").into()) {
            for case in entries(target.path()) {
                println!("{}", case.path().display());
                super::run(target.file_name().to_str().unwrap(), &std::fs::read(case.path()).unwrap());
                cases += 1;
            }
        }
        assert!(cases >= 9);
    }
}
