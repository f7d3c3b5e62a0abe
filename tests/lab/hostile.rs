//! Text that would steer a terminal, and a disk with no room.

use serde_json::json;

use crate::harness::{Lab, assert_holds};

const HOSTILE: &str = "\x1b]0;title\x07\u{9b}2J\u{202e}広";
const SPELLED: &str = r"\u{1b}]0;title\u{7}\u{9b}2J\u{202e}広";

#[track_caller]
fn assert_is_text(output: &str) {
    assert!(!output.contains(['\x07', '\u{9b}', '\u{202e}']) && !output.contains("\x1b]0"), "{output:?}");
}

/// It shares the lab of a large cluster, whose start takes longer than all of this.
pub fn text_stays_text_on_the_screen_and_on_stdout(lab: &Lab) {
    let (user, calico_labels) = (lab.observer(), json!({"rack": HOSTILE}).to_string());
    let annotations = json!({"note": HOSTILE.repeat(10_000), "projectcalico.org/labels": calico_labels});
    let patch = user.write("patch", &json!({"metadata": {"annotations": annotations}}).to_string());
    lab.kubectl(&["patch", "node", "cp-1", "--patch-file", &patch], "");
    let spec = json!({"nodeSelector": format!("zone == '{HOSTILE}'"), "peerSelector": "all()"});
    lab.create(&json!({"apiVersion": "crd.projectcalico.org/v1", "kind": "BGPPeer", "metadata": {"name": "odd"}, "spec": spec}));
    // RBAC's names are free text.
    let about = json!({"kind": "ClusterRole", "name": HOSTILE});
    lab.create(&json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "odd"}, "involvedObject": about, "reason": "Odd", "message": HOSTILE}));
    let file = user.path("app.log");
    std::fs::write(
        &file,
        [b"bytes \xff\xfe\n", HOSTILE.repeat(100_000).as_bytes(), b"\nafter the megabyte\n"].concat(),
    )
    .unwrap();
    let file = file.to_str().unwrap();

    for words in [&["check"][..], &["status", "selectors"], &["logs"], &["logs", "--log-file", file]] {
        let outcome = user.run(words);
        assert_holds(&outcome.out, &[SPELLED]);
        assert_is_text(&(outcome.out + &outcome.err + &user.run(&[words, &["-o", "json"]].concat()).out));
    }
    assert_is_text(&user.run(&["export"]).out);

    user.configure(&format!("logs.files = ['{file}']"));
    let mut console = user.console(&[]);
    console.line(&["BGPPeer/odd", "title"]);
    console.press("4/app.log\r");
    console.line(&[SPELLED]);
    console.line(&["after the megabyte"]);
    console.press(":node cp-1\ry");
    console.line(&["note:"]);
    assert_is_text(&console.raw());
    assert!(console.raw().contains("\u{fffd}\u{fffd}"));
}
