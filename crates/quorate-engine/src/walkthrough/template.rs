//! `{name}` in a walkthrough's texts, words and commands. `{{` is a brace.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use quorate_core::model::text::{clean, names, shell_word};
use regex::{Captures, Regex};

/// Each is a list of words, which may be empty. One that is not here stays as it is written.
pub type Values = BTreeMap<String, Vec<String>>;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{|\{([a-z][a-z0-9_]*)\}").expect("every walkthrough test compiles this pattern"));

pub fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(template).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Quoting a value cannot protect it inside someone else's quotes.
pub fn is_quoted(command: &str) -> bool {
    let starts = PLACEHOLDER.captures_iter(command).filter_map(|found| Some(found.get(1)?.start() - 1));
    starts.into_iter().any(|start| shell_words::split(&command[..start]).is_err())
}

fn fill(template: &str, values: &Values, spell: impl Fn(&[String]) -> String) -> String {
    let filled = PLACEHOLDER.replace_all(template, |found: &Captures| match found.get(1) {
        None => "{".into(),
        Some(name) => values.get(name.as_str()).map_or(found[0].to_owned(), |words| spell(words)),
    });
    filled.into_owned()
}

pub fn text(template: &str, values: &Values) -> String {
    clean(&fill(&template.split_whitespace().collect::<Vec<_>>().join(" "), values, |words| names(words, 6)))
}

pub fn command(template: &str, values: &Values) -> String {
    let is_blank = |word: &&str| whole(word, values).is_some_and(Vec::is_empty);
    let template = template.trim().split(' ').filter(|word| !is_blank(word)).collect::<Vec<_>>().join(" ");
    clean(&fill(&template, values, |words| words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")))
}

fn whole<'a>(word: &str, values: &'a Values) -> Option<&'a Vec<String>> {
    values.get(word.strip_prefix('{')?.strip_suffix('}')?)
}

/// It is split first, so that no value can add a word of its own making.
pub fn words(template: &str, values: &Values) -> Vec<String> {
    let one =
        |word: String| whole(&word, values).cloned().unwrap_or_else(|| vec![fill(&word, values, |all| all.join(","))]);
    shell_words::split(template).unwrap_or_default().into_iter().flat_map(one).collect()
}
