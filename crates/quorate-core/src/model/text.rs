//! Making outside text safe to show, and the wording that every view shares.

pub mod secrets;

use serde_json::Value;

use super::{Time, seconds_between};

/// Spells out control and bidirectional characters, so that outside text cannot steer a terminal.
pub fn clean(text: &str) -> String {
    if text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte)) {
        return text.to_owned();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => out.push(' '),
            c if c.is_control() || reorders_text(c) => out.extend(c.escape_default()),
            c => out.push(c),
        }
    }
    out
}

pub fn clean_json(value: &Value) -> Value {
    match value {
        Value::String(text) => clean(text).into(),
        Value::Array(items) => items.iter().map(clean_json).collect(),
        Value::Object(map) => Value::Object(map.iter().map(|(key, value)| (clean(key), clean_json(value))).collect()),
        other => other.clone(),
    }
}

pub fn reorders_text(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One shell word that means exactly `text`.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// `Deployment/shop/web` as `Deployment shop/web`.
pub fn spoken(subject: &str) -> String {
    subject.replacen('/', " ", 1)
}

/// The command for the object that a subject names, such as `kubectl -n shop edit deployment/web`.
pub fn kubectl(verb: &str, subject: &str) -> String {
    let (kind, key) = subject.split_once('/').unwrap_or_default();
    let (namespace, name) = key
        .split_once('/')
        .map_or((String::new(), key), |(namespace, name)| (format!("-n {} ", shell_word(namespace)), name));
    format!("kubectl {namespace}{verb} {}", shell_word(&format!("{}/{name}", kind.to_lowercase())))
}

/// `1203` as `1,203`.
pub fn number(n: usize) -> String {
    let digits = n.to_string();
    let mut out = String::new();
    for (i, digit) in digits.chars().enumerate() {
        if i > 0 && (digits.len() - i).is_multiple_of(3) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

/// `35%`, `0.39%`.
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 100.0).round() / 100.0 + 0.0)
}

/// `1 node`, `2 nodes`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(n), if n == 1 { "" } else { "s" })
}

/// The first few names, and how many were left out.
pub fn names(all: impl IntoIterator<Item = impl AsRef<str>>, at_most: usize) -> String {
    let mut all = all.into_iter();
    let shown: Vec<_> = all.by_ref().take(at_most).map(|name| name.as_ref().to_owned()).collect();
    match all.count() {
        0 => shown.join(", "),
        rest => format!("{} and {} more", shown.join(", "), number(rest)),
    }
}

/// A moment in UTC, with its date unless that is today's.
pub fn clock(at: Time, now: Time) -> String {
    let day = |t: Time| t.as_second().div_euclid(86_400);
    at.strftime(if day(at) == day(now) { "%H:%M:%SZ" } else { "%Y-%m-%d %H:%M:%SZ" }).to_string()
}

/// `4s`, `3m`, `5h`, `12d`.
pub fn age(at: Time, now: Time) -> String {
    span(seconds_between(at, now).max(0.0) as u64)
}

pub fn span(seconds: u64) -> String {
    match seconds {
        s @ 0..120 => format!("{s}s"),
        s @ 120..7_200 => format!("{}m", s / 60),
        s @ 7_200..172_800 => format!("{}h", s / 3_600),
        s => format!("{}d", s / 86_400),
    }
}

/// `42 s`, `3 min 5 s`, `2 h 10 min`.
pub fn lasting(from: Time, until: Time) -> String {
    // Whole seconds, so that it is the difference of the two times as they are shown.
    match (until.as_second() - from.as_second()).max(0) {
        s @ ..60 => format!("{s} s"),
        s @ ..3_600 => format!("{} min {} s", s / 60, s % 60),
        s => format!("{} h {} min", s / 3_600, s % 3_600 / 60),
    }
}

/// `[####------] 40%, 8 MiB of 20 MiB`.
pub fn meter(done: u64, total: u64) -> String {
    const WIDTH: usize = 30;
    let share = (done as f64 / total.max(1) as f64).min(1.0);
    let bar = "#".repeat((share * WIDTH as f64) as usize);
    format!("[{bar:-<WIDTH$}] {}%, {} of {}", (share * 100.0) as u8, bytes(done), bytes(total))
}

pub fn shorten(text: String, characters: usize) -> String {
    text.char_indices().nth(characters).map(|(end, _)| format!("{}…", &text[..end])).unwrap_or(text)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn bytes(n: u64) -> String {
    let (unit, name) = match n {
        0..0x10_0000 => (1u64 << 10, "KiB"),
        0x10_0000..0x4000_0000 => (1 << 20, "MiB"),
        _ => (1 << 30, "GiB"),
    };
    let amount = format!("{:.1}", n as f64 / unit as f64);
    format!("{} {name}", amount.trim_end_matches(".0"))
}

pub fn date_time(at: Time) -> String {
    at.strftime("%F %TZ").to_string()
}

/// A name that sorts by time, and whose end is short enough to type.
pub fn stamp(at: Time, random: u16) -> String {
    format!("{}-{random:04x}", at.strftime("%Y%m%d-%H%M%S"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_bidi_controls_become_visible_text() {
        assert_eq!(clean("a\x1b]52;c;x\x07\u{202e}b\u{9b}\tné\n"), r"a\u{1b}]52;c;x\u{7}\u{202e}b\u{9b} né\n");
    }

    #[test]
    fn shell_words_cannot_expand() {
        assert_eq!(shell_word("example.com/role="), "example.com/role=");
        assert_eq!(shell_word("a=$(id) 'b'"), r"'a=$(id) '\''b'\'''");
        assert_eq!(shell_word(""), "''");
    }

    #[test]
    fn figures_read_well() {
        assert_eq!([number(0), number(999), number(12_497_500)], ["0", "999", "12,497,500"]);
        assert_eq!([bytes(20_480), bytes(2 << 30), bytes(1_181_116_006)], ["20 KiB", "2 GiB", "1.1 GiB"]);
        assert_eq!(names(["a", "b", "c"], 2), "a, b and 1 more");
    }
}
