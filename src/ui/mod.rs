//! The console. Panes only describe a View; keys become Effects, which the runner carries out.

mod acting;
mod app;
mod commands;
mod diagnosis;
mod draw;
mod effect;
mod finish;
mod guiding;
mod header;
mod hints;
mod input;
mod log_tail;
mod looks;
mod page;
mod palette;
mod panes;
mod prompt;
mod replaying;
mod runner;
mod screen;
mod sheet;
mod table;
mod terminal;
#[cfg(test)]
mod tests;
mod trace;
mod visiting;
mod wire;
mod words;

pub use looks::Looks;
pub use runner::{Arrival, Ended, run};
