//! The console. Panes only describe a View; keys become Effects, which the runner carries out.

mod actions;
mod app;
mod clipboard;
mod commands;
mod content;
mod context_switch;
mod diagnosis;
mod draw;
mod effect;
mod frame;
mod header;
mod hints;
mod input;
mod keys;
mod listing;
mod log_tail;
mod output;
mod overview;
mod page;
mod palette;
mod panes;
mod postprocess;
mod prompt;
mod replay;
mod runner;
mod screen;
mod sharing;
mod silence;
mod table;
mod terminal;
#[cfg(test)]
mod tests;
mod text_layout;
mod trace;
mod ui_config;
mod walkthrough;

pub use runner::{Ended, Startup, run};
pub use ui_config::UiConfig;
