//! Which key runs which command.

use std::collections::BTreeMap;

use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use quorate_core::model::Failure;
use quorate_core::model::text::clean;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::commands::{COMMANDS, Command};
use super::layers::{Layered, SourceFile};

/// Keys that never reach a keymap.
const RESERVED: [(&str, &str); 4] = [
    ("ctrl-c", "always quits"),
    ("ctrl-i", "is tab to a terminal"),
    ("ctrl-j", "is enter to a terminal"),
    ("ctrl-m", "is enter to a terminal"),
];

#[derive(Clone, Debug, Default)]
pub struct Keymap(BTreeMap<Command, Vec<(KeyCombination, String)>>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeymapFile {
    #[serde(rename = "base")]
    _base: IgnoredAny,
    keys: BTreeMap<String, Spanned<Keys>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a key in quotes, or a list of them")]
enum Keys {
    One(String),
    Many(Vec<String>),
}

impl Layered for Keymap {
    const KIND: &str = "keymap";
    const BUILT_IN: &[(&str, &str)] = &[
        ("default", include_str!("../../keymaps/default.toml")),
        ("vim", include_str!("../../keymaps/vim.toml")),
        ("emacs", include_str!("../../keymaps/emacs.toml")),
    ];
    type File = KeymapFile;

    /// A key in the file is taken from whichever command had it in the base.
    fn apply(&mut self, file: KeymapFile, place: &SourceFile) -> Result<(), Failure> {
        let mut entries = Vec::from_iter(file.keys);
        entries.sort_by_key(|(_, keys)| keys.span().start);
        let mut taken = Vec::new();
        for (title, keys) in &entries {
            let wrong = |what| place.invalid(keys.span(), what);
            let Some((command, ..)) = COMMANDS.iter().find(|(_, name, _)| name == title) else {
                return Err(wrong(format!("`{title}` is not a command; `quorate print keymap` lists them")));
            };
            self.0.insert(*command, Vec::new());
            for name in match keys.get_ref() {
                Keys::One(name) => std::slice::from_ref(name),
                Keys::Many(names) => names,
            } {
                let key = parse_key(name).ok_or_else(|| wrong(format!("`{name}` is not a key")))?;
                if let Some((_, other)) = taken.iter().find(|(other, _)| *other == key) {
                    return Err(wrong(format!("`{name}` is bound twice, to {other} and to {title}")));
                }
                taken.push((key, title));
                if let Some((_, why)) = RESERVED.iter().find(|(it, _)| parse_key(it) == Some(key)) {
                    return Err(wrong(format!("`{name}` {why}")));
                }
                self.0.values_mut().for_each(|keys| keys.retain(|(other, _)| *other != key));
                self.0.entry(*command).or_default().push((key, clean(name)));
            }
        }
        Ok(())
    }
}

impl Keymap {
    pub fn command(&self, mut event: KeyEvent) -> Option<Command> {
        // Some terminals report the shift that it took to type a symbol.
        if matches!(event.code, KeyCode::Char(c) if !c.is_alphabetic()) {
            event.modifiers.remove(KeyModifiers::SHIFT);
        }
        let pressed = KeyCombination::from(event);
        self.0.iter().find(|(_, keys)| keys.iter().any(|(key, _)| *key == pressed)).map(|(command, _)| *command)
    }

    pub fn keys(&self, command: Command) -> impl Iterator<Item = &str> {
        self.0.get(&command).into_iter().flatten().map(|(_, name)| name.as_str())
    }
}

fn parse_key(name: &str) -> Option<KeyCombination> {
    let mut characters = name.chars();
    match (characters.next(), characters.next()) {
        (Some(only), None) => Some(KeyEvent::from(KeyCode::Char(only)).into()),
        _ => crokey::parse(name).ok().filter(|key| key.is_ansi_compatible()),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn keymap(toml: &str) -> Result<Keymap, String> {
        Keymap::parse(Path::new("mine.toml"), toml).map_err(|failure| failure.detail)
    }

    #[test]
    fn every_command_has_a_key_in_every_built_in_keymap() {
        for (title, text) in Keymap::BUILT_IN {
            let keymap = keymap(text).unwrap();
            for (command, name, _) in COMMANDS {
                assert!(keymap.keys(*command).next().is_some(), "{title}: {name}");
            }
        }
    }

    #[test]
    fn a_keymap_takes_keys_from_its_base() {
        let own = keymap("base = 'emacs'\nkeys.quit = 'end'\nkeys.help = 'G'").unwrap();
        assert_eq!(own.command(KeyEvent::new(KeyCode::Char('G'), KeyModifiers::SHIFT)), Some(Command::Help));
        assert_eq!(own.command(KeyEvent::new(KeyCode::Char('<'), KeyModifiers::ALT)), Some(Command::Top));
        assert_eq!(own.command(KeyCode::Char('q').into()), None);
        assert_eq!(own.keys(Command::Bottom).collect::<Vec<_>>(), ["alt->"]);
    }

    #[test]
    fn unknown_names_and_clashes_are_named_by_line() {
        for (line, detail) in [
            ("help = ['x']", "`x` is bound twice, to quit and to help"),
            ("hlep = 'h'", "`hlep` is not a command; `quorate print keymap` lists them"),
            ("help = 'hyper-h'", "`hyper-h` is not a key"),
            ("open = 'ctrl-m'", "`ctrl-m` is enter to a terminal"),
            ("copy = 'Ctrl-c'", "`Ctrl-c` always quits"),
        ] {
            assert_eq!(
                keymap(&format!("[keys]\nquit = 'x'\n{line}")).unwrap_err(),
                format!("mine.toml: line 3: {detail}")
            );
        }
    }
}
