//! What programs read from quorate stays the same: its JSON answers on recordings, apart from their wording.
#![expect(clippy::unwrap_used, reason = "in a test's helpers, a panic is the failure report")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use quorate_core::analysis::Analysis;
use quorate_core::model::Time;
use quorate_engine::recording::{Cursor, source};
use serde_json::Value;

const DEMO: &str = "crates/quorate-engine/src/recording/format-1.qrec";
const INCIDENT: &str = "tests/formats/1/incident.qrec";
/// The fields that hold sentences.
const PROSE: [&str; 9] = ["summary", "text", "evidence", "fix", "reason", "detail", "title", "next_step", "steps"];

fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file)
}

fn drop_prose(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            // It grows with each new rule.
            fields.remove("rules");
            for (name, field) in fields {
                if PROSE.contains(&name.as_str()) { *field = "...".into() } else { drop_prose(field) }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(drop_prose),
        _ => {}
    }
}

/// The exit code, then a line for each item of the answer.
fn answer(recording: &str, command: &str) -> String {
    let home = tempfile::tempdir().unwrap();
    let mut quorate = Command::new(env!("CARGO_BIN_EXE_quorate"));
    quorate.env_clear().env("HOME", home.path()).arg("--recording").arg(path(recording));
    let output = quorate.args(command.split(' ')).args(["-o", "json"]).output().unwrap();
    let mut json: Value = serde_json::from_slice(&output.stdout).unwrap();
    drop_prose(&mut json);
    let mut text = format!("$ quorate {command}\nexit {}\n", output.status.code().unwrap());
    for (name, field) in json.as_object().unwrap() {
        match field.as_array().filter(|items| !items.is_empty()) {
            Some(items) => text.extend(items.iter().map(|item| format!("{name}[] {item}\n"))),
            None => text += &format!("{name} {field}\n"),
        }
    }
    text
}

#[test]
fn json_answers_keep_their_fields_and_values() {
    let panes = ["", " bgp", " selectors", " etcd", " ops", " lb", " traffic"].map(|pane| format!("status{pane}"));
    let commands = panes.iter().map(String::as_str).chain(["check", "check --upgrade-to 1.25"]);
    for (name, recording) in [("outage", &format!("{DEMO}@23:41:25Z")[..]), ("recovered", DEMO), ("incident", INCIDENT)]
    {
        let answers: Vec<_> = commands.clone().map(|command| answer(recording, command)).collect();
        insta::assert_snapshot!(format!("json-{name}"), answers.join("\n"));
    }
}

#[test]
fn the_timeline_keeps_its_fields_and_values() {
    let answers = ["timeline", "timeline --since 20s"].map(|command| answer(DEMO, command));
    insta::assert_snapshot!("json-timeline", answers.join("\n"));
}

#[test]
fn each_moment_of_a_recording_gets_the_same_verdict() {
    for (name, recording) in [("demo", DEMO), ("incident", INCIDENT)] {
        let recording = source::open(&path(recording), false).unwrap().buffer;
        let (mut cursor, mut verdicts) = (Cursor::at(&recording, Time::MIN), Vec::<(Time, String)>::new());
        while cursor.step(&recording, Time::MAX) {
            let analysis = Analysis::of(&cursor.world, cursor.at, None);
            let mut lines = String::new();
            for finding in &analysis.findings {
                let cause = finding.caused_by.as_ref().map(|id| format!(" <- {id}")).unwrap_or_default();
                let offers: String = finding.actions.iter().map(|offer| format!(" [{}]", offer.words())).collect();
                lines += &format!("  {} {}{cause}{offers}\n", finding.severity.word(), finding.id);
            }
            lines.extend(analysis.unchecked.iter().map(|gap| format!("  {}: {}\n", gap.problem.label(), gap.source)));
            let loading = BTreeSet::from_iter(&analysis.pending);
            lines.extend(loading.iter().map(|source| format!("  loading: {source}\n")));
            if verdicts.last().is_none_or(|(_, last)| *last != lines) {
                verdicts.push((cursor.at, lines));
            }
        }
        let text: String = verdicts.iter().map(|(at, lines)| format!("{at}\n{lines}")).collect();
        insta::assert_snapshot!(format!("verdicts-{name}"), text);
    }
}
