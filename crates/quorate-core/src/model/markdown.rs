//! Outside text in Markdown, where it has to stay text.

use super::text::clean;

/// For the middle of a line or a table's cell. It can make no markup, link or mention.
pub fn plain(text: &str) -> String {
    let mut out = String::new();
    for c in clean(text).chars() {
        let starts_a_block =
            out.chars().all(|it| it.is_ascii_digit() || it == ' ') && "-+=.)".contains(c) && out.len() < 10;
        if "\\`*_[]<>|~&#$".contains(c) || starts_a_block {
            out.push('\\');
        }
        out.push(c);
    }
    out.trim().replace("://", "\\://").replace("www.", "www\\.").replace('@', "@<!---->")
}

/// As `plain`, but what stands between two backticks is code, in which nothing is markup either.
pub fn prose(text: &str) -> String {
    let (escaped, cleaned) = (plain(text), clean(text));
    let (plain_parts, parts): (Vec<_>, Vec<_>) = (escaped.split("\\`").collect(), cleaned.split('`').collect());
    if parts.len() != plain_parts.len() || parts.len().is_multiple_of(2) || text.contains("``") {
        return escaped;
    }
    (0..parts.len()).map(|i| if i.is_multiple_of(2) { plain_parts[i] } else { parts[i] }).collect::<Vec<_>>().join("`")
}

/// Its fence is longer than any in the lines.
pub fn code_block(language: &str, lines: &[String]) -> String {
    let body = lines.iter().map(|line| clean(line)).collect::<Vec<_>>().join("\n");
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
    format!("{fence}{language}\n{body}\n{fence}")
}

/// A code span, in which nothing is markup and from which the text can be copied as it is.
pub fn code(text: &str) -> String {
    let text = clean(text);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).fold(0, usize::max) + 1);
    let padding = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// As safe as `plain`, and readable unrendered too: names, and words that could be markup, become code spans.
/// It is not for a table's cell, which a `|` would end.
pub fn sentence(text: &str) -> String {
    const PUNCTUATION: [char; 6] = ['.', ',', ';', ':', ')', '"'];
    let cleaned = clean(text);
    let (mut rest, mut words) = (cleaned.trim(), Vec::new());
    while !rest.is_empty() {
        let quoted = rest.strip_prefix('`').and_then(|after| after.split_once('`')).filter(|(inner, after)| {
            !inner.is_empty() && after.trim_start_matches(PUNCTUATION).chars().next().is_none_or(|c| c == ' ')
        });
        let skipped = quoted.map_or(0, |(inner, _)| inner.len() + 2);
        let (word, after) = rest.split_at(rest[skipped..].find(' ').map_or(rest.len(), |at| skipped + at));
        let core = word.trim_end_matches(PUNCTUATION);
        let is_name = core.contains('/') && core.contains(char::is_alphabetic);
        let is_markup = core.contains(|c| "\\`*_[]<>|~&#$@".contains(c)) || core.to_lowercase().contains("www.");
        let starts_a_block = words.is_empty()
            && (word.chars().all(|c| "-+=".contains(c))
                || (word.ends_with(['.', ')']) && core.chars().all(|c| c.is_ascii_digit())));
        words.push(match quoted {
            Some((inner, _)) => format!("{}{}", code(inner), &word[skipped..]),
            None if starts_a_block => code(word),
            None if is_name || is_markup => {
                let bare = if core.contains(')') { core } else { core.trim_start_matches(['(', '"']) };
                // A bracket that the word itself has opened belongs to it.
                let end = core.len() + usize::from(bare.contains('(') && word[core.len()..].starts_with(')'));
                let start = core.len() - bare.len();
                format!("{}{}{}", &word[..start], code(&word[start..end]), &word[end..])
            }
            None => word.into(),
        });
        rest = after.trim_start();
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_makes_no_markup() {
        assert_eq!(plain("![x](http://a) <b> |\n# `c`"), r"!\[x\](http\://a) \<b\> \|\\n\# \`c\`");
        assert_eq!([plain("- a-b"), plain("1. c."), plain("@all")], [r"\- a-b", r"1\. c.", "@<!---->all"]);
        assert_eq!(code_block("sh", &["a ```".into()]), "````sh\na ```\n````");
    }

    #[test]
    fn a_sentence_has_code_spans_instead_of_escapes() {
        for (text, expected) in [
            ("ops@jump ran it (run `20230314-190447-ab12`).", "`ops@jump` ran it (run `20230314-190447-ab12`)."),
            ("Run `quorate undo x`, on 3/3 (Node/a)", "Run `quorate undo x`, on 3/3 (`Node/a`)"),
            ("- ![x](http://a) <b> WWW.a.b", "`-` `![x](http://a)` `<b>` `WWW.a.b`"),
            ("1. a`b `c`<i> `", "`1.` `` a`b `` `` `c`<i> `` `` ` ``"),
        ] {
            assert_eq!(sentence(text), expected);
        }
    }
}
