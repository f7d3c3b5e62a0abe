//! A restore that was killed, and whose journal is cut short or on someone else's machine.

use rustix::process::Signal;

use super::{SSH, assert_one_cluster, bare_cluster, cut_off, save, value};
use crate::harness::{FIVE_SECONDS, Lab, PATIENCE, assert_holds, blockers, guard, signal, until};

#[test]
fn the_hosts_say_how_far_a_restore_came_and_anyone_can_finish_it_or_roll_it_back() {
    let lab = Lab::up(&["--only", "etcd"]);
    let (user, colleague) = (lab.ssh_user().with("USER", "alice"), lab.ssh_user().with("USER", "bob"));
    bare_cluster(&lab, "ours");
    lab.etcdctl(&["put", "/word", "saved"]);
    save(&user, "ours.db");
    lab.etcdctl(&["put", "/word", "live"]);
    let restore = format!("etcd restore ours.db {SSH} --confirm cp-1");

    // Every data folder is swapped, and the journal knows of the first step only.
    cut_off(&user, &restore, "Step 10: ");
    let journal = std::fs::read_dir(user.path(".local/state/quorate/journal")).unwrap().map(|it| it.unwrap().path());
    let journal = journal.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
    let text = std::fs::read_to_string(&journal).unwrap();
    std::fs::write(&journal, text.split_inclusive('\n').take(6).collect::<String>()).unwrap();
    let done = user.act(&format!("undo {SSH} --confirm rollback"));
    assert_holds(done["detail"].as_str().unwrap(), &["The old data is in place", "quorum held"]);
    assert_eq!(value(&lab, "/word"), "live");

    // All of etcd is stopped, and the colleague logs in by other names.
    let theirs = "--ssh ops@cp-1,ops@cp-2,ops@cp-3";
    cut_off(&user, &restore, "Step 8: ");
    let done = colleague.act(&format!("undo {theirs} --confirm rollback"));
    assert_holds(&done["warnings"].to_string(), &["alice@", "began the run"]);
    assert_eq!(value(&lab, "/word"), "live");
    assert_eq!(blockers(&user.plan(&format!("resume {SSH}"))), ["unchanged"]);

    // A run that is alive is not taken over by accident, and stops once it is.
    let (mut process, mut lines) = user.start(&restore);
    until(&mut lines, "Step 7: ");
    signal(process.0.id(), Signal::STOP);
    let plan = colleague.plan(&format!("resume {theirs}"));
    assert_eq!(blockers(&plan), ["lock"]);
    assert_holds(guard(&plan, "lock")["detail"].as_str().unwrap(), &["alice@", "is still running it"]);
    colleague.act(&format!("resume {theirs} --override lock --reason asleep --confirm cp-1"));
    signal(process.0.id(), Signal::CONT);
    lines.for_each(drop);
    assert_eq!((process.0.wait().unwrap().code(), value(&lab, "/word").as_str()), (Some(1), "saved"));
    assert_one_cluster(&lab);
    let runs = colleague.ask("journal --all").1["runs"].take();
    let last = runs.as_array().unwrap().last().unwrap();
    assert!(last["state"] == "done" && last["who"].as_str().unwrap().starts_with("alice@"), "{runs:#}");
    assert_holds(&user.run(&["undo", "--ssh", "cp-1,cp-2,cp-3"]).err, &["cannot be undone"]);
}

#[test]
fn an_open_console_blames_a_colleagues_restore_for_the_lost_quorum() {
    let lab = Lab::up(&["--only", "etcd"]);
    let (user, observer) = (lab.ssh_user(), lab.ssh_user());
    bare_cluster(&lab, "ours");
    save(&user, "ours.db");
    let console = observer.console(&["--ssh", "cp-1,cp-2,cp-3"]);
    console.title_within(PATIENCE, "3 etcd", "quorum held 3/3");
    cut_off(&user, &format!("etcd restore ours.db {SSH} --confirm cp-1"), "Step 6: ");
    console.line_within(4 * FIVE_SECONDS, &["✖ A restore of etcd has begun"]);
    assert!(!console.screen().contains("Start the stopped members"), "{}", console.screen());
}
