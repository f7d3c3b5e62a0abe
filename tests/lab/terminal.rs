//! The terminal comes back as it was. The panic's case is a unit test, since the binary has no way to ask for one.

use std::net::TcpListener;

use crate::harness::{PATIENCE, Terminal, User, signal, within};

/// A user whose etcd accepts connections and never answers.
fn user_of_a_silent_etcd() -> (User, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (User::new().with("ETCDCTL_ENDPOINTS", &listener.local_addr().unwrap().to_string()), listener)
}

#[track_caller]
fn await_restored(terminal: &Terminal, settings: &str) {
    within(PATIENCE, || {
        (!terminal.is_taken() && terminal.line_settings() == settings).then_some(()).ok_or(terminal.screen())
    });
}

#[test]
fn after_sigterm() {
    let (user, _etcd) = user_of_a_silent_etcd();
    let mut terminal = Terminal::open(&user, &["sh", "-c", "read -r go; exec \"$QUORATE\""]);
    let settings = terminal.line_settings();
    terminal.press("\r");
    terminal.line(&["quorum unknown"]);
    assert!(terminal.is_taken() && terminal.line_settings() != settings);
    // With no shell to wake it, stopping would hang the terminal for good.
    terminal.press("\x1a");
    terminal.line(&["no shell to go back to"]);

    signal(terminal.child.process_id().unwrap(), rustix::process::Signal::TERM);
    assert_eq!(terminal.child.wait().unwrap().exit_code(), 143);
    await_restored(&terminal, &settings);
}

#[test]
fn after_ctrl_z_and_again_after_fg() {
    let (user, _etcd) = user_of_a_silent_etcd();
    user.configure(&format!("ui.keymap = '{}'\nui.theme = 'gone.toml'", user.write("keys.toml", "keys.quit = 'x'")));
    // This shell does not mend the line settings itself, as bash would.
    let mut terminal = Terminal::open(&user, &["dash", "-i"]);
    let settings = terminal.line_settings();
    terminal.press("\"$QUORATE\"\r");
    terminal.line(&["Using the defaults", "gone.toml"]);
    terminal.press("\x1a");
    terminal.line(&["Stopped"]);
    await_restored(&terminal, &settings);

    terminal.press("fg\r");
    terminal.line(&["? help", "x quit"]);
    terminal.press("x");
    await_restored(&terminal, &settings);
}
