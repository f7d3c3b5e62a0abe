//! What may be a secret, in an object and in free text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// A value below a key that holds one of these may be a secret.
const SECRET_WORDS: [&str; 5] = ["pass", "pwd", "token", "secret", "credential"];

pub fn is_secret_key(key: &str) -> bool {
    let lower = key.to_lowercase();
    // A bare `key` is a label's or a taint's.
    let is_key = lower.ends_with("key") && !["key", "topologykey"].contains(&lower.as_str());
    is_key || SECRET_WORDS.iter().any(|word| lower.contains(word))
}

pub fn has_login(text: &str) -> bool {
    text.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
}

static IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
            r#"(?i-u:((?:password|passwd|secret|token|api[_-]?key)\\?"?\s?(?:=|:\s?\\?"|:\s\\?")|password:?\s+\\?"|password:\s+|bearer\s+|authorization:\s*basic\s+)(\\?")?)[^\s",;&\\]{3,}"#,
            r"|(://[^/\s:@]+:)[^/\s@]+(@)|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+",
        )).expect("the pattern is fixed, and the tests of log lines compile it")
});

/// Only those that look like one.
pub fn hide_secrets(text: &str) -> Cow<'_, str> {
    IN_TEXT.replace_all(text, "$1$2$3[hidden]$4")
}
