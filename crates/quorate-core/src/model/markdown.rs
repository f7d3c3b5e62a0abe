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

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |", cells.join(" | "));
    let top = [line(header.map(Into::into)), format!("|{}", "---|".repeat(N))];
    top.into_iter().chain(rows.into_iter().map(|row| line(row.map(|cell| plain(&cell))))).collect::<Vec<_>>().join("\n")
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
}
