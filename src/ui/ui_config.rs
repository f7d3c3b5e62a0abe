//! The theme, the keymap and the terminal's abilities.

use std::path::{Path, PathBuf};

use quorate_core::model::Failure;

use crate::config::commands::Command;
use crate::config::keymap::Keymap;
use crate::config::layers::Layered;
use crate::config::theme::Theme;

pub struct UiConfig {
    pub theme: Theme,
    pub keymap: Keymap,
    pub mouse: bool,
    pub ascii: bool,
    /// Why a file of the user's is not in use.
    pub errors: Vec<Failure>,
    /// Of the settings.
    folder: PathBuf,
}

impl UiConfig {
    /// A typo in a theme must not keep anyone out during an incident, so the built-in one is used.
    pub fn load(theme: Option<&Path>, keymap: Option<&Path>, folder: &Path) -> Self {
        fn or_built_in<T: Layered>(choice: Option<&Path>, folder: &Path, errors: &mut Vec<Failure>) -> T {
            choice.and_then(|it| T::find(it, folder).map_err(|why| errors.push(why)).ok()).unwrap_or_else(T::built_in)
        }
        let mut errors = Vec::new();
        let (keymap, theme) = (or_built_in(keymap, folder, &mut errors), or_built_in(theme, folder, &mut errors));
        Self { theme, keymap, mouse: true, ascii: false, errors, folder: folder.into() }
    }

    /// The first of the command's keys, which is the one that hints name.
    pub fn key(&self, command: Command) -> Option<&str> {
        self.keymap.keys(command).next()
    }

    pub(super) fn change_theme(&mut self, choice: &Path) -> Result<(), Failure> {
        let depth = self.theme.depth;
        self.theme = Theme::find(choice, &self.folder)?;
        self.theme.depth = depth;
        Ok(())
    }
}
