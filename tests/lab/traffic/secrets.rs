//! A route's URLs and commands may hold secrets. They are used, but never shown or stored.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use crate::harness::{User, assert_holds, guard, text, until};

pub fn journal(user: &User) -> String {
    let files = std::fs::read_dir(user.path(".local/state/quorate/journal")).unwrap();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

fn inflated(recording: &str) -> String {
    let mut inflater = flate2::write::DeflateDecoder::new(Vec::new());
    for line in recording.lines().skip(1) {
        inflater.write_all(&BASE64_STANDARD_NO_PAD.decode(line).unwrap()[13..]).unwrap();
    }
    inflater.flush().unwrap();
    String::from_utf8_lossy(inflater.get_ref()).into()
}

/// The URL of a server that answers 200 only with the key in its query.
fn url_with_a_key() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/healthz?k=planted-query", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let status = if head.contains("?k=planted-query ") { 200 } else { 403 };
            let _ = write!(client, "HTTP/1.1 {status} -\r\ncontent-length: 0\r\n\r\n");
        }
    });
    url
}

#[test]
fn no_query_argument_or_output_reaches_the_journal_or_a_recording_and_a_ramp_still_resumes() {
    let user = User::new();
    let home = user.path("").display().to_string();
    let (user, url) = (user.with("TMPDIR", &home), url_with_a_key());
    user.write("share", "0");
    user.write("set", r#"test "$1" = planted-argument && echo "$QUORATE_PERCENT" > share"#);
    user.write("fail", "echo planted-stderr >&2; exit 7");
    let route = format!(
        "[traffic.web]\nset_command = 'sh set planted-argument'\nget_command = 'cat share'\nstandby_probe = '{url}'
        [traffic.odd]\nset_command = 'true'\nget_command = 'echo planted-stdout'\nstandby_probe = 'http://planted-login@127.0.0.1:1'\n"
    );
    user.configure(&route);
    let mut console = user.console(&["--record", "kept.qrec"]);
    console.line(&["web at 0%"]);

    let (process, mut lines) =
        user.start(&format!("traffic ramp web --steps 10,20 --soak 1 --probe {url} --confirm web"));
    until(&mut lines, "Step 1: 10% passed");
    drop(process);
    let plan = user.plan("resume");
    let mut shown = plan.to_string();
    let resumed = user.plan(&format!("traffic ramp web --steps 10,20,30 --probe {url}"));
    assert_holds(text(&guard(&resumed, "standby")["detail"]), &["/healthz answers 200"]);
    let needs = guard(&plan, "evidence").clone();
    user.configure(&format!("{route}[traffic.web.ramp]\nprobe = '{url}'"));
    let done = user.act("resume --confirm web");
    assert_holds(text(&done["detail"]), &["20% passed", "/healthz answers 200"]);
    assert_holds(text(&needs["detail"]), &["--probe", "traffic.web.ramp.probe"]);

    let (code, failed) = user.ask("traffic set web 0 --set-command 'sh fail planted-flag' --confirm web");
    assert_eq!((code, failed["undo"]["possible"].as_bool()), (1, Some(false)), "{failed:#}");
    let saved = text(&failed["detail"]).split([' ', ',']).find(|word| word.ends_with(".stderr")).unwrap();
    assert_eq!(std::fs::read_to_string(saved).unwrap(), "planted-stderr\n");
    assert_eq!(std::fs::metadata(saved).unwrap().permissions().mode() & 0o077, 0);

    console.line(&["An action did not finish: Set traffic web to 0%"]);
    console.press("q");
    assert!(console.child.wait().unwrap().success());
    let recording = inflated(&std::fs::read_to_string(user.path("kept.qrec")).unwrap());
    assert_holds(&recording, &["/healthz", "sh failed"]);
    shown += &format!("{resumed}{done}{failed}{}", console.raw());
    for (place, all) in [("journal", journal(&user)), ("recording", recording), ("screen", shown)] {
        assert!(!all.contains("planted"), "in the {place}: {all}");
    }
}
