use std::os::unix::fs::PermissionsExt;

use quorate_core::fixtures::plan;
use quorate_core::model::{Job, Op};
use serde_json::Value;
use tempfile::TempDir;

use super::*;

fn gate(read_only: Option<&str>) -> (Gate, TempDir) {
    let folder = TempDir::new().unwrap();
    (Gate::new(read_only.map(Into::into), Some(folder.path().into()), Some("admin")), folder)
}

fn consent(typed: &str, overrides: &[(&str, &str)]) -> Consent {
    Consent {
        typed: typed.into(),
        overrides: overrides.iter().map(|(name, why)| ((*name).into(), (*why).into())).collect(),
    }
}

fn file_of(folder: &TempDir, run: &str) -> PathBuf {
    folder.path().join(format!("journal/{run}.jsonl"))
}

#[test]
fn a_run_needs_the_right_word_and_every_guard_passed_or_overridden_with_a_reason() {
    let (gate, _folder) = gate(None);
    let admits = |guard: Guard, consent: Consent| gate.admit(&plan(vec![guard]), &consent).is_ok();
    let (fails, unknown) = (Guard::fail("members", ""), Guard::unknown("members", ""));
    assert!(!admits(Guard::pass("members", ""), consent("cp-2", &[])));
    assert!(!admits(Guard::pass("members", ""), consent("", &[])));
    assert!(!admits(fails.clone(), consent("cp-1", &[])));
    assert!(!admits(unknown.clone(), consent("cp-1", &[])));
    assert!(!admits(fails.clone(), consent("cp-1", &[("quorum", "why")])));
    assert!(!admits(fails.clone(), consent("cp-1", &[("members", " ")])));
    assert!(!admits(fails.clone().absolute(), consent("cp-1", &[("members", "why")])));
    assert!(gate.journal.read(9).all.is_empty());
    assert!(
        admits(fails, consent("cp-1", &[("members", "why")]))
            && admits(unknown, consent("cp-1", &[("members", "why")]))
    );
}

#[test]
fn a_read_only_gate_admits_nothing_even_if_the_plan_was_made_elsewhere() {
    let (gate, folder) = gate(Some("the test says so"));
    assert!(gate.admit(&plan(Vec::new()), &consent("cp-1", &[("read-only", "why")])).is_err());
    assert!(!gate.guards()[0].overridable);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_permit_exists_only_within_a_cleared_step_and_after_its_intent_is_on_disk() {
    let (gate, folder) = gate(None);
    let mut clearance = gate.admit(&plan(Vec::new()), &consent("cp-1", &[])).unwrap();
    assert!(clearance.confirm(&[]).is_err() && clearance.permit("early").is_err());
    assert!(!clearance.clear(0, &[Guard::unknown("quorum", "")]).unwrap() && clearance.permit("blocked").is_err());
    assert!(clearance.clear(0, &[Guard::pass("quorum", "")]).unwrap() && clearance.permit("patch it").is_ok());
    let run = gate.journal.read_one(&clearance.run).unwrap();
    assert_eq!((run.writes.len(), run.writes[0].1.as_str(), run.state()), (1, "patch it", "running"));
    assert_eq!(file_of(&folder, &run.id).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    clearance.finish_step(0, "").unwrap();
    assert!(clearance.permit("late").is_err());
}

#[test]
fn a_run_that_died_in_mid_line_is_unfinished_and_only_one_process_resumes_it() {
    let (gate, folder) = gate(None);
    let mut clearance = gate.admit(&plan(Vec::new()), &consent("cp-1", &[])).unwrap();
    clearance.clear(0, &[]).and_then(|_| clearance.permit("patch it")).unwrap();
    let (again, path) =
        (Plan { resumes: Some(clearance.run.clone()), ..plan(Vec::new()) }, file_of(&folder, &clearance.run));
    assert!(gate.admit(&again, &consent("cp-1", &[("journal", "why")])).is_err());
    drop(clearance);
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + r#"{"version":1,"at":"20"#).unwrap();
    assert!(gate.journal.read(9).all[0].is_unfinished());

    gate.admit(&again, &consent("cp-1", &[])).unwrap().end(Outcome::Done, "").unwrap();
    let runs = gate.journal.read(9);
    assert!(runs.unread.is_empty() && runs.all.len() == 1 && runs.all[0].is_done());
}

#[test]
fn a_journal_that_cannot_be_written_blocks_until_that_is_overridden() {
    let (gate, folder) = gate(None);
    std::fs::write(folder.path().join("journal"), "").unwrap();
    assert_eq!(gate.journal.read(9).unread.len(), 1);
    let plan = plan(gate.guards());
    assert!(gate.admit(&plan, &consent("cp-1", &[])).is_err());
    let mut clearance = gate.admit(&plan, &consent("cp-1", &[("journal", "the disk is full")])).unwrap();
    assert!(clearance.clear(0, &[]).unwrap() && clearance.permit("patch it").is_ok());
}

/// Every entry, job and operation of format 1. Add lines to it, but never change one.
const FORMAT_1: &str = include_str!("format-1.jsonl");

#[test]
fn a_journal_of_format_1_opens_whole() {
    let (gate, folder) = gate(None);
    std::fs::create_dir(folder.path().join("journal")).unwrap();
    let (begins, rest): (Vec<_>, Vec<_>) = FORMAT_1.lines().partition(|line| line.contains(r#""entry":"begin""#));
    for (i, begin) in begins.iter().enumerate() {
        std::fs::write(file_of(&folder, &format!("{i:02}")), format!("{begin}\n{}\n", rest.join("\n"))).unwrap();
    }
    let runs = gate.journal.read(99);
    assert_eq!((runs.all.len(), runs.unread.len()), (begins.len(), 0));
    for (run, begin) in runs.all.iter().zip(begins) {
        assert_eq!(serde_json::to_value(&run.recipe).unwrap(), serde_json::from_str::<Value>(begin).unwrap()["plan"]);
        assert_eq!(
            (run.who.as_str(), run.state(), run.settled.as_deref()),
            ("a@b", "aborted", Some("dismissed by c@d"))
        );
        assert_eq!((run.overrides.len(), run.writes.len(), run.finished.len()), (2, 1, 1));
    }
    assert!(matches!(runs.all[1].recipe.job, Job::Upkeep { host: None, .. }));
    assert_eq!(runs.all[1].recipe.steps[2].op, Op::Compact { revision: 9 });
}

#[test]
fn a_later_releases_run_is_reported_and_left_alone() {
    let (gate, folder) = gate(None);
    std::fs::create_dir(folder.path().join("journal")).unwrap();
    std::fs::write(file_of(&folder, "x"), "{\"version\":2}\n").unwrap();
    let runs = gate.journal.read(9);
    assert!(runs.all.is_empty() && runs.unread[0].detail.contains("a later release wrote it"));
}

#[test]
fn an_undo_that_was_undone_no_longer_counts() {
    let (gate, _folder) = gate(None);
    let mut last = None;
    for _ in 0..3 {
        let mut plan = plan(Vec::new());
        plan.recipe.undoes = last.take();
        let clearance = gate.admit(&plan, &consent("cp-1", &[])).unwrap();
        last = Some(clearance.run.clone());
        clearance.end(quorate_core::model::Outcome::Done, "").unwrap();
    }
    assert_eq!(gate.journal.read(9).all.iter().map(|run| run.undone).collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn free_text_loses_its_secrets_on_the_way_into_the_journal() {
    let (gate, folder) = gate(None);
    let said = "it printed password=hunter2";
    let mut plan = plan(vec![Guard::fail("members", said)]);
    plan.recipe.blast_radius.push(said.into());
    let mut clearance = gate.admit(&plan, &consent("cp-1", &[("members", said)])).unwrap();
    let path = file_of(&folder, &clearance.run);
    clearance.clear(0, &plan.guards).and_then(|_| clearance.permit(said)).unwrap();
    clearance.finish_step(0, said).and_then(|()| clearance.end(Outcome::Failed, said)).unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    assert_eq!((text.matches("it printed").count(), text.matches("hunter2").count()), (7, 0), "{text}");
}
