//! The I/O that a key asks the runner for.

use std::sync::Arc;

use quorate_backends::gate::Consent;
use quorate_core::model::{Nudge, Pace, Plan};
use quorate_engine::EngineCommand;
use quorate_engine::walkthrough::Order;

use super::screen::Screen;

#[derive(Debug, PartialEq)]
pub enum Effect {
    Quit,
    SwitchContext(String),
    Theme(String),
    Suspend,
    LogIn,
    Redraw,
    Mouse(bool),
    Copy(String),
    EngineCommand(EngineCommand),
    Fetch(Screen),
    Plan(Vec<String>),
    /// With the seconds that a step may take.
    Start(Arc<Plan>, Consent, u64),
    Pace(Pace),
    Note(String),
    ListGuides,
    /// Its name, then its inputs.
    OpenGuide(Vec<String>),
    Order(Order),
    Task(Vec<String>),
    /// For this step of a ramp, or for whichever it is at.
    Nudge(Option<usize>, Nudge),
}
