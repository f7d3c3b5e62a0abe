//! Keys on a walkthrough. None of them gets further than a plan.

use quorate_core::model::text::clean;
use quorate_core::model::{Failure, GuideStep};
use quorate_engine::Opening;
use quorate_engine::walkthrough::{Definition, Order, Task, parse_inputs};

use super::actions;
use super::app::App;
use super::effect::Effect;
use super::prompt::Purpose;
use super::screen::{GuideEntry, Screen};
use crate::config::theme::Tone;

impl App {
    /// Of the walkthrough that is on screen.
    pub fn due_step(&self) -> Option<&GuideStep> {
        let page = self.pages.last().filter(|page| page.screen == Screen::Guide)?;
        let guide = self.view.world.guide.as_ref()?;
        let is_shown =
            self.view.playhead.is_some() || page.fetched.as_ref().is_some_and(|it| it.as_ref() == Ok(&guide.name));
        guide.step().filter(|_| is_shown)
    }
}

/// To the one that is open, and from there to the list.
pub fn open(app: &mut App) -> Option<Effect> {
    match app.guide.clone().filter(|_| app.screen() != Some(&Screen::Guide)) {
        None if app.view.playhead.is_some() => app.open(Screen::Guide),
        None => Some(Effect::ListGuides),
        Some(name) => {
            app.pages.clear();
            app.push(Screen::Guide);
            app.deliver(&Screen::Guide, &Ok(name));
            None
        }
    }
}

pub fn open_offer(app: &mut App, words: Vec<String>) -> Option<Effect> {
    if Task::of(&words).is_some() && app.guide.is_some() {
        app.pages.pop_if(|page| matches!(page.screen, Screen::Actions(_)));
        return Some(Effect::Task(words));
    } else if Task::of(&words).is_some() && app.view.playhead.is_some() {
        return app.notify(Tone::Info, "That step needs a live cluster, and this is a recording");
    }
    actions::open_plan(app, words)
}

pub fn proceed(app: &mut App) -> Option<Effect> {
    let step = app.due_step()?.clone();
    match step.offers.first() {
        _ if step.by_word && app.view.playhead.is_none() => Some(Effect::Order(Order::Confirm(step.id))),
        Some(offer) => open_offer(app, offer.arguments.clone()),
        None => app.notify(Tone::Info, "This step ends when the cluster shows it done"),
    }
}

pub fn ask_to_skip(app: &mut App, reason: &str) -> Option<Effect> {
    let Some(step) = app.due_step().filter(|_| app.view.playhead.is_none()).cloned() else {
        return app.notify(Tone::Info, "That works only on a walkthrough that is under way");
    };
    if !reason.is_empty() {
        return Some(Effect::Order(Order::Skip(step.id, reason.into())));
    }
    app.ask(Purpose::Skip { id: step.id, title: step.title })
}

pub fn listed((name, definition): (String, Result<Definition, Failure>)) -> GuideEntry {
    let needed = definition.iter().flat_map(|it| &it.inputs).find(|input| input.default.is_none());
    let typing = needed.map(|input| clean(&format!("guide {name} {}=", input.name.as_ref())));
    (name, definition.as_ref().map_or_else(|why| why.detail.clone(), |it| clean(&it.title)), typing)
}

pub fn opening(words: &[String]) -> Result<Opening, Failure> {
    let (flags, words): (Vec<_>, Vec<_>) = words.iter().cloned().partition(|word| word == "--start-over");
    let definition = Definition::find(words.first().map_or("", String::as_str))?;
    let inputs = parse_inputs(words.get(1..).unwrap_or_default())?;
    definition.typed(&inputs).map(|_| Opening { inputs, starts_over: !flags.is_empty(), definition })
}
