//! The console's commands and their keys. Dispatch, hints and help all come from this one list.

use std::collections::BTreeMap;
use std::path::Path;

use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Deserialize;

use super::{mistake, parse_toml, read_text};
use crate::model::Failure;

macro_rules! commands {
    ($($variant:ident $name:literal $help:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        pub enum Command {
            $(#[serde(rename = $name)] $variant,)*
        }

        /// Each command, its name and what it does.
        pub const COMMANDS: &[(Command, &str, &str)] = &[$((Command::$variant, $name, $help),)*];
    };
}

commands! {
    Overview "overview" "All panes",
    Bgp "bgp" "Sessions and route reach",
    Selectors "selectors" "What each selector matches",
    Etcd "etcd" "Quorum and members",
    Logs "logs" "The merged log tail",
    Ops "ops" "KubeDB's EtcdOpsRequests",
    Balancers "balancers" "Load balancers and traffic routes",
    Findings "findings" "Every finding, and what was not checked",
    Timeline "timeline" "What was seen to happen, in order",
    WhatIf "what-if" "Try a change to the nodes, or an upgrade",
    Diff "diff" "Compare with a snapshot, and see what a restore would lose",
    Actions "actions" "What can be done, beginning with the fix for what is in view",
    Override "override" "Plan: pass a guard, with a reason",
    Run "run" "The action that is running, or the last one",
    Abort "abort" "Run: stop once no write is in flight",
    Advance "advance" "Ramp: go on to the next step, whatever holds this one",
    StepBack "step-back" "Ramp: go back one step, and end there",
    Journal "journal" "Earlier actions, to resume or undo",
    Guides "guide" "The walkthrough that is open, or the list of them",
    Skip "skip" "Walkthrough: skip the step, with a reason",
    Note "note" "Add a note to the timeline",
    Recording "recording" "Where this is recorded, and the line for observers",
    NextFinding "next-finding" "Replay: jump to the next change in the findings",
    PriorFinding "prior-finding" "Replay: jump to the one before",
    Later "later" "Replay: one second on",
    Earlier "earlier" "Replay: one second back",
    Faster "faster" "Replay: twice the speed",
    Slower "slower" "Replay: half the speed",
    Refresh "refresh" "Read the other objects again, pods and Services too; on a plan, plan again",
    NextPane "next-pane" "Go to the next pane",
    PreviousPane "previous-pane" "Go to the pane before",
    Zoom "zoom" "Zoom the focused pane, or leave it",
    Open "open" "Drill into the row; on the overview, explain the top line",
    Back "back" "Clear the filter, or go back",
    Up "up" "One row up",
    Down "down" "One row down",
    PageUp "page-up" "One page up",
    PageDown "page-down" "One page down",
    Top "top" "The first row",
    Bottom "bottom" "The last row; in the logs, follow again",
    Filter "filter" "Show only rows that hold a text",
    Prompt "command" "Run a command by its name",
    Yaml "yaml" "The object's YAML",
    Copy "copy" "Copy the row, the fix or the text (OSC 52)",
    Pause "pause" "Logs, run, replay: pause or go on; ramp: hold",
    Level "level" "Logs: raise the lowest level shown",
    Wrap "wrap" "Logs: wrap long lines",
    Fold "fold" "Logs: fold repeats, or show each",
    Previous "previous" "Logs: the container's run before its last restart",
    Unfollow "unfollow" "Logs: stop following the pods and files that you added",
    Trace "trace" "The console's own trace, in full",
    Login "login" "Leave the screen to log in to the cluster and the ssh hosts again",
    Mouse "mouse" "Give the mouse to the terminal, or take it back",
    Redraw "redraw" "Draw the whole screen afresh",
    Suspend "suspend" "Go to the shell; fg returns",
    Help "help" "This list",
    Quit "quit" "Quit",
}

#[derive(Clone, Debug, Default)]
pub struct Keymap(BTreeMap<Command, Vec<(KeyCombination, String)>>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct KeymapFile {
    keys: BTreeMap<Command, Keys>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a key in quotes, or a list of them")]
enum Keys {
    One(String),
    Many(Vec<String>),
}

impl Keymap {
    pub fn built_in() -> Self {
        let text = include_str!("../../keymaps/default.toml");
        Self::default()
            .patched(Path::new("keymaps/default.toml"), text)
            .expect("every screen test loads the built-in keymap")
    }

    pub fn load(path: &Path) -> Result<Self, Failure> {
        Self::built_in().patched(path, &read_text(path)?)
    }

    /// A key in the file is taken from whichever built-in command had it.
    fn patched(mut self, path: &Path, toml: &str) -> Result<Self, Failure> {
        let mut taken = Vec::new();
        for (command, keys) in parse_toml::<KeymapFile>(path, toml)?.keys {
            let names = match keys {
                Keys::One(name) => vec![name],
                Keys::Many(names) => names,
            };
            self.0.insert(command, Vec::new());
            for name in names {
                let key = parse_key(&name).ok_or_else(|| mistake(path, format!("`{name}` is not a key")))?;
                if taken.contains(&key) {
                    return Err(mistake(path, format!("`{name}` is bound twice")));
                }
                taken.push(key);
                self.0.values_mut().for_each(|keys| keys.retain(|(other, _)| *other != key));
                self.0.entry(command).or_default().push((key, crate::model::text::clean(&name)));
            }
        }
        Ok(self)
    }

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
    use super::*;

    #[test]
    fn every_command_has_a_built_in_key() {
        let keymap = Keymap::built_in();
        for (command, name, _) in COMMANDS {
            assert!(keymap.keys(*command).next().is_some(), "{name}");
        }
    }

    #[test]
    fn a_keymap_may_take_a_built_in_key_but_not_bind_one_twice() {
        let patch = |toml| Keymap::built_in().patched(Path::new("mine.toml"), toml);
        let keymap = patch("keys.quit = 'G'").unwrap();
        assert_eq!(keymap.command(KeyEvent::new(KeyCode::Char('G'), KeyModifiers::SHIFT)), Some(Command::Quit));
        assert_eq!(keymap.command(KeyCode::Char('q').into()), None);
        assert_eq!(keymap.keys(Command::Bottom).collect::<Vec<_>>(), ["end"]);
        assert_eq!(patch("[keys]\nquit = 'x'\nhelp = ['x']").unwrap_err().detail, "mine.toml: `x` is bound twice");
    }
}
