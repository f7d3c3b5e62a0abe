//! What reaches the terminal under each theme, depth and keymap, on the demo. And the files that the binary prints.

use std::process::Command;

use regex::Regex;

use crate::harness::{QUORATE, User, assert_holds};

/// Every byte of the first screens.
fn drawn(user: &User, options: &[&str]) -> String {
    let mut console = user.console(&[&["demo"], options].concat());
    console.line(&["quorum held"]);
    console.press(":help\r");
    console.line(&["Keys on this screen"]);
    console.raw()
}

fn has(text: &str, pattern: &str) -> bool {
    Regex::new(pattern).unwrap().is_match(text)
}

#[test]
fn a_terminal_gets_only_what_it_can_show() {
    let any_colour = r"\x1b\[([0-9]+;)*([349][0-8]|10[0-7])(;[0-9]+)*m";
    let dark = ["--theme", "dark"];
    assert!(drawn(&User::new(), &dark).contains("48;5;234"));
    let sixteen = drawn(&User::new().with("TERM", "xterm"), &dark);
    assert!(has(&sixteen, any_colour) && !sixteen.contains("8;5;"));
    assert!(!has(&drawn(&User::new().with("NO_COLOR", "1"), &dark), any_colour));
    assert!(!has(&drawn(&User::new(), &["--theme", "monochrome"]), any_colour));
    assert!(has(&drawn(&User::new().with("NO_COLOR", "1"), &["--colours", "16"]), any_colour));
    assert!(drawn(&User::new(), &["--ascii"]).is_ascii());
    assert!(drawn(&User::new().with("LANG", "ru_RU.KOI8-R"), &[]).is_ascii());
}

#[test]
fn a_flag_outweighs_the_environment_and_that_the_file() {
    let user = User::new();
    user.configure("ui.theme = 'own'\nui.keymap = 'emacs'");
    user.write(".config/quorate/themes/own.toml", "styles.plain = 'on 17'");
    let from_the_file = drawn(&user, &[]);
    assert_holds(&from_the_file, &["48;5;17", "ctrl-g"]);
    let user = user.with("QUORATE_THEME", "dark");
    assert!(drawn(&user, &[]).contains("48;5;234"));
    assert!(!drawn(&user, &["--theme", "light"]).contains("48;5;234"));
}

#[test]
fn a_bad_theme_is_named_by_line_and_the_console_opens() {
    let user = User::new();
    let theme = user.write("bad.toml", "[styles]\nfine = 'grene'");
    let mut console = user.console(&["demo", "--theme", &theme, "--keymap", "nano"]);
    console.line(&["Using the defaults", "nano: there is no such keymap", "bad.toml: line 2: `grene`"]);
    console.line(&["quorum held"]);
    console.press(":theme dark\r:help\r");
    console.line(&["Keys on this screen"]);
    assert!(console.raw().contains("48;5;234"));
}

#[test]
fn what_the_binary_prints_is_taken_back_by_it_and_by_the_shell() {
    let user = User::new();
    let [settings, theme, keymap] =
        ["settings", "theme", "keymap"].map(|it| user.write(&format!("{it}.toml"), &user.run(&["print", it]).out));
    assert!(!drawn(&user, &["--config", &settings, "--theme", &theme, "--keymap", &keymap]).contains("Using the"));

    let script = format!(
        "source <({QUORATE} completions bash); COMP_WORDS=(quorate etcd reh); COMP_CWORD=2; _quorate quorate reh etcd; echo $COMPREPLY"
    );
    assert_eq!(Command::new("bash").args(["-c", &script]).output().unwrap().stdout, b"rehearse\n");
    assert_eq!(user.run(&["man", "pages"]).code, 0);
    assert_holds(&std::fs::read_to_string(user.path("pages/quorate-etcd-restore.1")).unwrap(), &["fenced"]);
}
