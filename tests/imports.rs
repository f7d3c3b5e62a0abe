//! Fails if source files import each other in a cycle. A re-export is an import, and `mod x;` is not.

#![expect(clippy::unwrap_used, reason = "a source file that cannot be read should fail the test")]

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::{fs, path::Path};

/// The text of each file, by its module path.
type Sources = BTreeMap<String, String>;

fn read(path: &Path, module: &str) -> Sources {
    if path.is_file() {
        return [(module.to_owned(), fs::read_to_string(path).unwrap())].into();
    }
    let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let sources = entries.filter(|path| path.is_dir() || path.extension().is_some_and(|it| it == "rs"));
    let read_entry = |path: &Path| match path.file_stem().unwrap().to_str().unwrap() {
        "tests" => Sources::new(),
        "mod" | "lib" | "main" => read(path, module),
        name => read(path, &format!("{module}::{name}")),
    };
    sources.flat_map(|path| read_entry(&path)).collect()
}

/// Words, literals, `::` and single characters, without comments and `#[cfg(test)]` items.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let through = |start: usize, end: &str| text[start..].find(end).map_or(text.len(), |at| start + at + end.len());
        let mut escaped = false;
        let length = match text.as_bytes() {
            [b'/', b'/', ..] => through(2, "\n"),
            [b'/', b'*', ..] => through(2, "*/"),
            [b'r', b'"', ..] => through(2, "\""),
            [b'r', b'#', b'"', ..] => through(3, "\"#"),
            [b'\'', b'\\', ..] => through(3, "'"),
            [b'\'', _, b'\'', ..] => 3,
            [b'"', rest @ ..] => {
                let is_end = |&byte: &u8| {
                    let end = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    end
                };
                rest.iter().position(is_end).unwrap() + 2
            }
            [b':', b':', ..] => 2,
            _ => text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()).max(first.len_utf8()),
        };
        let token;
        (token, text) = text.split_at(length);
        if !first.is_whitespace() && !token.starts_with("//") && !token.starts_with("/*") {
            tokens.push(token);
        }
    }
    while let Some(start) = tokens.windows(7).position(|it| it.concat() == "#[cfg(test)]") {
        let mut depth = 0;
        let length = tokens[start..].iter().position(|&token| {
            depth += i32::from(matches!(token, "{" | "(" | "[")) - i32::from(matches!(token, "}" | ")" | "]"));
            depth < 0 || depth == 0 && matches!(token, ";" | "," | "}")
        });
        tokens.drain(start..=start + length.unwrap());
    }
    tokens
}

/// The files that `module` names in a `use` or in a path.
fn imports<'a>(sources: &'a Sources, module: &str) -> BTreeSet<&'a str> {
    let tokens = tokens(&sources[module]);
    let (mut found, mut aliases) = (BTreeSet::new(), BTreeMap::<String, String>::new());
    // For each open brace, the path before it if it opens a group such as `a::{b, c}`.
    let (mut groups, mut path, mut in_use) = (Vec::<Option<String>>::new(), String::new(), false);
    for window in tokens.windows(3) {
        let (before, word, after) = (window[0], window[1], window[2]);
        in_use = (in_use || before == "use") && word != ";";
        match word {
            "{" => groups.push((before == "::").then(|| path.clone())),
            "}" => drop(groups.pop()),
            _ if before == "as" && in_use => drop(aliases.insert(word.to_owned(), path.clone())),
            "as" | "::" | "," => {}
            _ if in_use || before == "::" || after == "::" => {
                let prefix = if before == "::" { Some(path) } else { groups.last().cloned().flatten() };
                let base = prefix.as_deref().unwrap_or(module);
                path = match word {
                    "crate" => word.to_owned(),
                    "self" => base.to_owned(),
                    "super" => base.rsplit_once("::").unwrap().0.to_owned(),
                    _ => aliases.get(word).filter(|_| prefix.is_none()).cloned().unwrap_or(format!("{base}::{word}")),
                };
                if after == "::" {
                    continue;
                }
                if in_use && after != "as" {
                    aliases.insert(path.rsplit("::").next().unwrap().to_owned(), path.clone());
                }
                let contains = |file: &&String| format!("{path}::").starts_with(&format!("{file}::"));
                found.extend(sources.keys().filter(contains).map(String::as_str).max_by_key(|file| file.len()));
            }
            _ => {}
        }
    }
    found.remove(module);
    found
}

/// The shortest cycle through each file, unless an earlier one already names that file.
fn cycles(sources: &Sources) -> Vec<String> {
    let graph: BTreeMap<_, _> = sources.keys().map(|module| (module.as_str(), imports(sources, module))).collect();
    let mut cycles: Vec<Vec<&str>> = Vec::new();
    for &start in graph.keys() {
        let (mut queue, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(chain) = queue.pop_front().filter(|_| !cycles.concat().contains(&start)) {
            for &next in graph[chain[chain.len() - 1]].iter().filter(|&&next| seen.insert(next)) {
                let longer = [&chain[..], &[next]].concat();
                if next == start { cycles.push(longer) } else { queue.push_back(longer) }
            }
        }
    }
    cycles.iter().map(|cycle| cycle.join(" -> ")).collect()
}

fn assert_no_cycles(folder: &str, module: &str) {
    let cycles = cycles(&read(Path::new(folder), module));
    assert!(cycles.is_empty(), "import cycles in {folder}:\n{}", cycles.join("\n"));
}

#[test]
fn the_lab_has_no_import_cycles() {
    assert_no_cycles("lab/src", "crate");
}

#[test]
fn the_ui_has_no_import_cycles() {
    assert_no_cycles("src/ui", "crate::ui");
}

#[test]
fn finds_a_cycle_only_in_real_imports() {
    let cycles_with = |last: &str| {
        let files = [
            ("crate::a", "use crate::{b::C, x};"),
            ("crate::b", "mod c; mod d; pub use c::C;"),
            ("crate::b::c", "fn f() { super::d::f() }"),
            ("crate::b::d", last),
        ];
        cycles(&files.map(|(module, text)| (module.to_owned(), text.to_owned())).into())
    };
    for import in ["use crate::a;", "use super::super::{x, a::*};", "use crate as root; type B = root::a::A;"] {
        assert_eq!(cycles_with(import), ["crate::a -> crate::b -> crate::b::c -> crate::b::d -> crate::a"], "{import}");
    }
    for other in ["// use crate::a;", r#"const A: &str = "\" crate::a";"#, "#[cfg(test)] mod tests { use crate::a; }"] {
        assert!(cycles_with(other).is_empty(), "{other}");
    }
}
