//! Holds the sample settings to the code.

use std::path::Path;

use super::{SAMPLE, Scope, Settings};

fn parse(text: &str) -> Result<Settings, String> {
    let scope = Scope { context: Some("prod-1"), is_visited: false };
    Settings::parse(Path::new("/config.toml"), text, scope).map_err(|failure| failure.detail)
}

fn uncommented() -> String {
    SAMPLE.lines().filter_map(|line| line.strip_prefix("# ")).collect::<Vec<_>>().join("\n")
}

#[test]
fn it_sets_nothing_as_it_is_and_is_valid_with_every_line_in_use() {
    assert!(SAMPLE.parse::<toml::Table>().unwrap().is_empty());
    let settings = parse(&uncommented()).unwrap();
    assert_eq!(settings.etcd.endpoints, ["https://etcd.prod-1.example:2379"]);
    assert!(settings.read_only_in(Some("prod-1")).unwrap().ends_with("says so"));
    assert_eq!(settings.read_only_in(Some("test")), None);
    assert!(settings.traffic["web"].route("web").is_ok());
}

#[test]
fn it_shows_every_key() {
    // The refusal of an unknown key lists the known ones.
    let keys_under = |table: &str| {
        let refusal = parse(&format!("{table}unknown = 1")).unwrap_err();
        let known = refusal.split_once("expected").unwrap().1.split('`').skip(1).step_by(2);
        known.map(String::from).collect::<Vec<_>>()
    };
    let sample: toml::Table = uncommented().parse().unwrap();
    let mut seen = 0;
    for name in keys_under("") {
        let Some(table) = sample.get(&name).expect(&name).as_table() else { continue };
        let is_of_free_names = ["traffic", "context"].contains(&name.as_str());
        for key in if is_of_free_names { Vec::new() } else { keys_under(&format!("{name}.")) } {
            assert!(table.contains_key(&key.replace("colors", "colours")), "{name}.{key}");
            seen += 1;
        }
    }
    assert!(seen > 25, "{seen}");
}
