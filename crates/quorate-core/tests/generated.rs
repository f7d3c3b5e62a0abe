//! The files that are made from the tables of rules and sources. `UPDATE=1 cargo test -p quorate-core` rewrites them.

use quorate_core::rules::AREAS;
use quorate_core::sources::{self, Source};

const NOTICE: &str = "Generated from crates/quorate-core/src. Edit the rules and sources there.";

/// Replaces what follows the line that has `NOTICE`, up to `end` or the end of the file.
fn assert_current(file: &str, end: Option<&str>, generated: &str) {
    let path = format!("{}/../../{file}", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(&path).expect(file);
    let notice = text.find(NOTICE).expect("the file has the notice");
    let (head, rest) = text.split_at(notice + text[notice..].find('\n').expect("its line ends") + 1);
    let wanted = format!("{head}{generated}{}", end.and_then(|end| rest.find(end)).map_or("", |at| &rest[at..]));
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, wanted).expect(file);
    } else {
        assert!(text == wanted, "{file} is out of date. Run: UPDATE=1 cargo test -p quorate-core");
    }
}

fn permissions(source: &Source) -> Vec<String> {
    let of_kind = source.watches.iter().map(|kind| {
        let (plural, group) = kind.plural_and_group();
        format!("{{apiGroups: ['{group}'], resources: [{plural}], verbs: [get, list, watch]}}")
    });
    source.permissions.iter().map(|rule| (*rule).into()).chain(of_kind).collect()
}

fn quoted(names: impl Iterator<Item = &'static str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_page_of_findings() {
    let mut page = String::new();
    for area in AREAS {
        page += &format!("\n## {}\n", area.title);
        for rule in area.rules {
            page += &format!("\n### {}\n\n", rule.code);
            page.extend(rule.paragraphs().map(|text| text + "\n\n"));
            page += &format!("Reads: {}.", quoted(rule.sources().map(|source| source.name)));
            if rule.causes().next().is_some() {
                page += &format!(" May follow from: {}.", quoted(rule.causes().map(|code| code.as_str())));
            }
            page += "\n";
        }
    }
    assert_current("docs/reference/findings.md", None, &page);
}

#[test]
fn the_table_of_sources() {
    let mut table = "\n| Source | What it reads, and how often |\n|---|---|\n".to_owned();
    table.extend(sources::ALL.iter().map(|source| format!("| `{}` | {} |\n", source.name, source.reads)));
    assert_current("docs/reference/permissions.md", None, &table);
}

#[test]
fn the_role_of_an_observer() {
    let of_source = |source: &&Source| {
        let rules: String = permissions(source).iter().map(|rule| format!("  - {rule}\n")).collect();
        (!rules.is_empty()).then(|| format!("  # {}\n{rules}", source.name))
    };
    assert_current(
        "assets/rbac/observer.yaml",
        Some("---\n"),
        &sources::ALL.iter().filter_map(of_source).collect::<String>(),
    );
}
