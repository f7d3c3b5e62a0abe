//! The I/O that a key asks the runner for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use quorate_backends::gate::Consent;
use quorate_core::model::{Nudge, Pace, Plan, SilenceScope};
use quorate_engine::EngineCommand;
use quorate_engine::walkthrough::Order;

use super::screen::Screen;

#[derive(Debug, PartialEq)]
pub enum Effect {
    Quit,
    SwitchContext(String),
    CheckContexts,
    Theme(String),
    Suspend,
    LogIn,
    Redraw,
    Mouse(bool),
    Copy(String),
    Save(PathBuf, String),
    EngineCommand(EngineCommand),
    Fetch(Screen),
    Plan(Vec<String>),
    /// With the seconds that a step may take.
    Start(Arc<Plan>, Consent, u64),
    Pace(Pace),
    Note(String),
    /// With the reason.
    Silence(SilenceScope, Duration, String),
    EndSilence(String),
    /// `HOST[:PATH]`, and the group that may read the feed.
    Publish(String, Option<String>),
    StopPublishing,
    ListGuides,
    /// Its name, then its inputs.
    OpenGuide(Vec<String>),
    Order(Order),
    Task(Vec<String>),
    /// For this step of a ramp, or for whichever it is at.
    Nudge(Option<usize>, Nudge),
}
