//! The settings that make quorate read-only. Whatever cannot be understood here counts as "read-only".

use std::collections::BTreeMap;

use quorate_core::model::text::clean;

use super::contexts::{is_a_section, matches};

pub const VARIABLE: &str = "QUORATE_READ_ONLY";

/// `[context.NAME]` tables. They are read loosely, so that a mistake in one closes the gate instead of the console.
pub type Contexts = BTreeMap<String, toml::Value>;

/// Why the environment forbids writes, if it does.
pub fn in_environment(value: Option<&std::ffi::OsStr>) -> Option<String> {
    let value = value?.to_string_lossy().trim().to_lowercase();
    (!["", "0", "false", "no", "off"].contains(&value.as_str())).then(|| format!("{VARIABLE} is set"))
}

fn flag(value: &toml::Value, place: &str) -> Option<String> {
    match value.as_bool() {
        Some(on) => on.then(|| format!("{place} says so")),
        None => Some(format!("{place} is neither true nor false")),
    }
}

/// Whether `read_only` appears anywhere in it.
fn names_it(value: &toml::Value) -> bool {
    value.as_table().is_some_and(|table| table.contains_key("read_only") || table.values().any(names_it))
}

/// Why the settings forbid writes in this context, if they do.
pub fn in_settings(everywhere: Option<&toml::Value>, contexts: &Contexts, context: Option<&str>) -> Option<String> {
    let of_table = |(name, table): (&String, &toml::Value)| {
        let place = format!("[context.{name}] in the settings");
        // `[context.a.b]` for a name with a dot, or `[context]` with no name, may well have been meant for this one.
        let is_astray =
            |(key, value): (&String, &toml::Value)| value.is_table() && (!is_a_section(key) || names_it(value));
        let Some(table) = table.as_table().filter(|table| !table.iter().any(is_astray)) else {
            return Some(format!("{place} is not understood; write [context.\"NAME\"]"));
        };
        context.filter(|context| matches(name, context))?;
        match table.keys().find(|key| *key != "read_only" && !is_a_section(key)) {
            Some(key) => Some(format!("{place} has the unknown key {key}")),
            None => flag(table.get("read_only")?, &format!("read_only under {place}")),
        }
    };
    let why = everywhere
        .and_then(|value| flag(value, "read_only in the settings"))
        .or_else(|| contexts.iter().find_map(of_table));
    why.map(|why| clean(&why))
}

/// Whether this table would forbid writes in a context that it matched.
pub fn is_read_only(contexts: &Contexts, pattern: &str) -> bool {
    let alone = Contexts::from_iter(contexts.get(pattern).map(|table| (pattern.to_owned(), table.clone())));
    in_settings(None, &alone, Some(pattern)).is_some()
}

/// Whether a table for this context says `read_only = false`.
pub fn is_exempt(contexts: &Contexts, context: &str) -> bool {
    let says_false = |table: &toml::Value| table.get("read_only").and_then(toml::Value::as_bool) == Some(false);
    contexts.iter().any(|(pattern, table)| matches(pattern, context) && says_false(table))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    fn is_read_only(toml: &str, context: &str) -> bool {
        toml::from_str::<Settings>(toml).unwrap().read_only_in(Some(context)).is_some()
    }

    #[test]
    fn any_setting_that_says_read_only_wins_and_so_does_a_broken_one() {
        for toml in [
            "read_only = true\ncontext.prod-1.read_only = false",
            "read_only = false\ncontext.prod-1.read_only = true",
            "context.'prod-*'.read_only = true\ncontext.prod-1.read_only = false",
            "context.'Prod-?'.read_only = true",
            "read_only = 'no'",
            "context.prod-1.read_only = 0",
            "context.prod-1.readonly = true",
            "context.read_only = true",
            "[context.other.example]\nread_only = true",
            "[context.other.etcd]\nread_only = true",
        ] {
            assert!(is_read_only(toml, "prod-1"), "{toml}");
        }
        for toml in [
            "",
            "read_only = false",
            "context.prod.read_only = true",
            "context.'pro.-1'.read_only = true",
            "context.prod-1 = {}",
            "context.prod-1.ui.theme = 'production'",
        ] {
            assert!(!is_read_only(toml, "prod-1"), "{toml}");
        }
    }

    #[test]
    fn only_a_plain_no_in_the_environment_leaves_writes_on() {
        let is_on = |value: &str| in_environment(Some(value.as_ref())).is_some();
        assert_eq!(["1", "true", "ture", "0", "False", ""].map(is_on), [true, true, true, false, false, false]);
    }

    #[test]
    fn settings_behind_a_broken_link_leave_writes_off() {
        let home = tempfile::TempDir::new().unwrap();
        let is_read_only = |folder: &str| {
            let file = home.path().join(folder).join("config.toml");
            Settings::if_there(&file, Default::default()).unwrap().read_only_in(None).is_some()
        };
        std::os::unix::fs::symlink("unmounted", home.path().join("linked")).unwrap();
        assert!(is_read_only("linked") && !is_read_only("absent"));
    }
}
