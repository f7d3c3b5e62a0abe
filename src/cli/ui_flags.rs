//! How the console looks: flags, then the environment, then the settings, then what the terminal says of itself.

use std::path::PathBuf;

use clap::Args;

use crate::config::depth::needs_ascii;
use crate::config::{Depth, Settings};
use crate::setup::variable;
use crate::ui::UiConfig;

#[derive(Args, Default)]
#[group(id = "looks")]
#[command(next_help_heading = "Looks")]
pub struct Flags {
    /// default, dark, light, high-contrast, colour-blind, monochrome, production or a file [default: QUORATE_THEME]
    #[arg(long, value_name = "NAME|FILE")]
    theme: Option<PathBuf>,
    /// default, vim, emacs or a file [default: QUORATE_KEYMAP]
    #[arg(long, value_name = "NAME|FILE")]
    keymap: Option<PathBuf>,
    /// How many colours to use [default: none under NO_COLOR, or else as TERM and COLORTERM say]
    #[arg(long, alias = "colors", value_name = "COUNT")]
    colours: Option<Depth>,
    /// Draw with ASCII only
    #[arg(long)]
    ascii: bool,
}

impl Flags {
    pub fn or(self, other: Self) -> Self {
        Self {
            theme: self.theme.or(other.theme),
            keymap: self.keymap.or(other.keymap),
            colours: self.colours.or(other.colours),
            ascii: self.ascii || other.ascii,
        }
    }

    pub fn config(&self, Settings { ui, folder, .. }: &Settings) -> UiConfig {
        let choose = |flag: &Option<PathBuf>, name, setting: &Option<PathBuf>| {
            flag.clone().or_else(|| variable(name).map(PathBuf::from)).or_else(|| setting.clone())
        };
        let theme = choose(&self.theme, "QUORATE_THEME", &ui.theme);
        let keymap = choose(&self.keymap, "QUORATE_KEYMAP", &ui.keymap);
        let mut config = UiConfig::load(theme.as_deref(), keymap.as_deref(), folder);
        let depth = self.colours.or(variable("NO_COLOR").map(|_| Depth::None)).or(ui.colours);
        config.theme.depth = depth.unwrap_or_else(|| Depth::of_terminal(variable));
        config.ascii = self.ascii || ui.ascii.unwrap_or_else(|| needs_ascii(variable));
        config.mouse = ui.mouse.unwrap_or(true);
        config
    }
}
