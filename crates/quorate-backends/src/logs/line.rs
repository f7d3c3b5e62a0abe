//! Makes a raw line safe to show, and finds its level and shape.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use quorate_core::model::{Level, LogLine, LogOrigin, Time, text};
use regex::Regex;

use crate::secrets::{HIDDEN, hide_secrets};

struct Patterns {
    colour: Regex,
    preamble: Regex,
    level: Regex,
    trouble: Regex,
    incidental: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let pattern =
        |text| Regex::new(text).expect("these patterns are fixed, and every test of this module compiles them");
    Patterns {
        colour: pattern(r"\x1b\[[0-9;]*m"),
        // Calico's own time stamp, which the line's time already shows.
        preamble: pattern(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+ (\[[A-Z]+\])\[\d+\]"),
        level: pattern(
            r#"^([DIWEF])\d{4} |\[(DEBUG|INFO|WARN|ERROR|FATAL|PANIC)|(?i:level"?[=:] ?"?(debug|trace|info|warn|error|fatal|panic))|\b(DEBUG|INFO|WARN|ERROR|FATAL)|^\S+ \S+ ([DIWEC]) \| "#,
        ),
        trouble: pattern(
            r"^bird: .*(Error|Received:|Removing protocol|State changed to (down|stop)|Unexpected connect)",
        ),
        incidental: pattern(concat!(
            r"^[DIWEF]\d{4} [\d:.]+ +\d+|\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-][\d:]+)?",
            r"|\d{1,3}([._]\d{1,3}){3}(:\d+|_port_\d+)?|(Node|Mesh|Global)_[0-9a-f_]+(port_\d+)?|\(port \d+\)",
        )),
    }
});

pub fn line(origin: &Arc<LogOrigin>, time: Time, raw: &str) -> LogLine {
    let patterns = &*PATTERNS;
    let plain = patterns.colour.replace_all(raw, "");
    let plain = patterns.preamble.replace(&plain, "$1");
    let text = if is_line_of_a_key(plain.trim()) { HIDDEN.into() } else { text::clean(&hide_secrets(&plain)) };
    let mut shape = DefaultHasher::new();
    (&origin.source, patterns.incidental.replace_all(&text, "#")).hash(&mut shape);
    LogLine { time, origin: origin.clone(), level: level(&text), marker: false, shape: shape.finish(), text }
}

/// Our own note in a source's stream. No level hides it.
pub fn marker(origin: &Arc<LogOrigin>, time: Time, note: &str) -> LogLine {
    LogLine { marker: true, level: Level::Warning, ..line(origin, time, &format!("--- {note} ---")) }
}

/// A key that is logged takes several lines of base64, which nothing names as a secret.
fn is_line_of_a_key(line: &str) -> bool {
    let (body, has) = (line.trim_end_matches('='), |test: fn(&u8) -> bool| line.as_bytes().iter().any(test));
    let is_whole = line.len() >= 64 || (body.len() < line.len() && line.len().is_multiple_of(4));
    is_whole && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && is_base64(line)
}

fn is_base64(line: &str) -> bool {
    !line.is_empty() && line.trim_end_matches('=').chars().all(|c| c.is_ascii_alphanumeric() || "+/".contains(c))
}

/// The last line of a key may look like an ordinary word. Only the line before it shows what it is.
#[derive(Default)]
pub struct KeyFilter {
    /// The origins whose last line was part of a key.
    in_key: HashSet<Arc<LogOrigin>>,
}

impl KeyFilter {
    pub fn apply(&mut self, mut line: LogLine) -> LogLine {
        if line.text == HIDDEN {
            self.in_key.insert(line.origin.clone());
        } else if self.in_key.remove(&line.origin) && is_base64(line.text.trim()) {
            line.text = HIDDEN.into();
        }
        line
    }
}

/// The API server traces each log stream that ends as a slow request. Ours would fill the pane, and look like trouble.
#[derive(Default)]
pub struct OwnTraces {
    /// The ID with which each further line of the last one starts.
    last: Option<String>,
}

impl OwnTraces {
    pub fn holds(&mut self, line: &str) -> bool {
        let Some((before, trace)) =
            line.split_once("Trace[").and_then(|(before, rest)| Some((before, rest.split_once(']')?.0)))
        else {
            return false;
        };
        if before.is_empty() {
            return self.last.as_deref() == Some(trace);
        }
        self.last = (line.contains("/log,") && line.contains("user-agent:quorate/")).then(|| trace.into());
        self.last.is_some()
    }
}

fn level(text: &str) -> Level {
    let head = &text[..text.floor_char_boundary(120)];
    let word = PATTERNS.level.captures(head).and_then(|found| found.iter().skip(1).flatten().next());
    match word.and_then(|word| word.as_str().chars().next()).map(|initial| initial.to_ascii_uppercase()) {
        Some('D' | 'T') => Level::Debug,
        Some('W') => Level::Warning,
        Some('E' | 'F' | 'P' | 'C') => Level::Error,
        None if PATTERNS.trouble.is_match(text) => Level::Warning,
        _ => Level::Info,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(raw: &str) -> LogLine {
        line(&Arc::default(), Time::UNIX_EPOCH, raw)
    }

    #[test]
    fn levels_are_found_in_the_usual_formats() {
        for (raw, level) in [
            ("E0301 08:14:02.117   1 leaderelection.go:330] lease lost", Level::Error),
            (r#"{"level":"warn","msg":"slow fdatasync"}"#, Level::Warning),
            ("2026-03-01 08:14:02.117 [DEBUG][71] felix/x.go 1: an ERROR was expected", Level::Debug),
            ("2026-03-01 08:14:02.117000 W | etcdserver: read took too long", Level::Warning),
            ("bird: Removing protocol Node_10_7_0_9", Level::Warning),
            ("plain words", Level::Info),
        ] {
            assert_eq!(read(raw).level, level, "{raw}");
        }
    }

    #[test]
    fn a_colour_does_not_keep_a_secret_from_being_hidden() {
        assert_eq!(read("\x1b[36mtoken\x1b[0m=hunter2 next").text, "token=[hidden] next");
    }

    #[test]
    fn colours_go_and_other_escapes_become_text() {
        assert_eq!(read("\x1b[31mred\x1b[0m \x1b[2J").text, r"red \u{1b}[2J");
    }

    #[test]
    fn lines_fold_across_addresses_but_not_across_figures() {
        let shape = |raw| read(raw).shape;
        assert_eq!(shape("bird: Removing protocol Node_10_7_0_9"), shape("bird: Removing protocol Node_10_7_1_80"));
        assert_ne!(shape("status 200"), shape("status 500"));
    }

    #[test]
    fn only_the_traces_of_our_own_log_streams_are_left_out() {
        let head = |id: u8, url: &str, agent: &str| {
            format!(
                "I0314 19:04:47.1 1 trace.go:205] Trace[{id}]: \"Get\" url:/api/v1/{url},user-agent:{agent}/1,client:::1"
            )
        };
        let lines = [
            head(1, "pods/a/log", "quorate"),
            "Trace[1]: [14.2s] [14.2s] END".into(),
            "E0314 etcdserver: request timed out".into(),
            head(2, "nodes", "quorate"),
            "Trace[2]: [3.1s] [3.1s] END".into(),
            head(3, "pods/a/log", "kubectl"),
        ];
        let mut traces = OwnTraces::default();
        assert_eq!(lines.map(|line| traces.holds(&line)), [true, true, false, false, false, false]);
    }
}
