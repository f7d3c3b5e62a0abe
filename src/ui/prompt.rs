//! The `/` and `:` lines, and the confirmation of a plan.

use crossterm::event::{Event, KeyCode};
use quorate_backends::user_files::at_home;
use quorate_core::analysis::selector::Selector;
use quorate_core::analysis::what_if::proposal;
use quorate_core::model::text::{clean, names};
use quorate_core::model::{GuideStep, Time};
use quorate_engine::LogSelector;
use quorate_engine::walkthrough::Order;
use quorate_engine::{Demand, Steer};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::acting::{self};
use super::app::{App, Effect};
use super::screen::{Pane, Planning, Screen};
use super::{Looks, guiding, input, palette, replaying, visiting};
use crate::config::theme::Tone;

const MAX_PASTE: usize = 2_000;

#[derive(Default)]
pub struct Prompt {
    sign: char,
    input: Input,
    /// The plan that is being confirmed. It is fixed when the prompt opens.
    confirms: Option<Planning>,
    /// A question that Enter alone answers.
    asks: Option<(String, Effect)>,
    /// The step for which a reason is being typed.
    skips: Option<GuideStep>,
    /// The palette's row, once an arrow has picked one.
    chosen: Option<usize>,
}

impl Prompt {
    pub fn filter() -> Self {
        Self { sign: '/', ..Self::default() }
    }

    /// The command line, with these words already in it.
    pub fn starting(words: &str) -> Self {
        Self { sign: ':', input: Input::new(words.into()), ..Self::default() }
    }

    pub fn confirm(planning: Planning) -> Self {
        Self { sign: '>', confirms: Some(planning), ..Self::default() }
    }

    pub fn asking(question: String, effect: Effect) -> Self {
        Self { sign: '>', asks: Some((question, effect)), ..Self::default() }
    }

    pub fn skipping(step: GuideStep) -> Self {
        Self { sign: '>', skips: Some(step), ..Self::default() }
    }

    /// What stands above the line that is typed on.
    pub fn question(&self) -> Option<String> {
        if let Some((question, _)) = &self.asks {
            return Some(question.clone());
        } else if let Some(step) = &self.skips {
            return Some(format!("Why is \"{}\" to be skipped? The reason is kept. Esc leaves it.", step.title));
        }
        let planning = self.confirms.as_ref()?;
        let (recipe, again) = (&planning.ready()?.recipe, if planning.mistyped { "That was not it. " } else { "" });
        Some(clean(&format!("{again}Type {} to run this on {}. Esc leaves it.", recipe.confirm, recipe.cluster.name())))
    }

    /// The palette covers the bottom of `body`.
    pub fn draw(&self, frame: &mut Frame, area: Rect, body: Rect, looks: &Looks) {
        palette::draw(&self.offers(), self.chosen, body, frame.buffer_mut(), looks);
        let scroll = self.input.visual_scroll(usize::from(area.width).saturating_sub(4));
        let line = Line::from(vec![
            Span::styled(format!(" {}", self.sign), looks.theme.style(Tone::Accent)),
            Span::raw(clean(&self.input.value().chars().skip(scroll).collect::<String>())),
        ]);
        frame.render_widget(line, area);
        frame.set_cursor_position((area.x + 2 + self.input.visual_cursor().saturating_sub(scroll) as u16, area.y));
    }

    fn offers(&self) -> Vec<palette::Entry> {
        if self.sign == ':' { palette::offers(self.input.value()) } else { Vec::new() }
    }
}

pub fn handle(app: &mut App, event: &Event, now: Time) -> Option<Effect> {
    let mut prompt = app.prompt.take()?;
    let code = event.as_key_event().map(|key| key.code);
    let offers = if prompt.input.value().trim_start().contains(' ') { Vec::new() } else { prompt.offers() };
    let (chosen, last) = (prompt.chosen.take(), offers.len().saturating_sub(1));
    match (event, code) {
        (_, Some(KeyCode::Down)) if !offers.is_empty() => prompt.chosen = Some(chosen.map_or(0, |at| last.min(at + 1))),
        (_, Some(KeyCode::Up)) if !offers.is_empty() => {
            prompt.chosen = Some(chosen.map_or(last, |at| at.saturating_sub(1)))
        }
        (_, Some(KeyCode::Enter)) if let Some(entry) = chosen.and_then(|at| offers.get(at)) => match entry.command {
            Some(command) => return input::run(app, command, now),
            None => prompt.input = Input::new(format!("{} ", entry.name)),
        },
        (_, Some(KeyCode::Enter)) if prompt.sign == ':' => return execute(app, prompt.input.value().trim(), now),
        (_, Some(KeyCode::Enter)) if prompt.skips.is_some() => {
            return Some(Effect::Order(Order::Skip(prompt.skips?.id, prompt.input.value().into())));
        }
        // Whoever types something, such as "no", has not said yes.
        (_, Some(KeyCode::Enter)) if prompt.asks.is_some() => {
            return prompt
                .asks
                .filter(|_| ["", "y", "yes"].contains(&prompt.input.value().trim()))
                .map(|(_, effect)| effect);
        }
        (_, Some(KeyCode::Enter)) => return acting::confirm(app, prompt.confirms?, prompt.input.value().trim()),
        (_, Some(KeyCode::Esc)) => prompt.input.reset(),
        (_, Some(KeyCode::Tab)) if prompt.sign == ':' => {
            if let Some(entry) = offers.get(chosen.unwrap_or(0)) {
                prompt.input = Input::new(format!("{} ", entry.name));
            }
        }
        (Event::Paste(text), _) => {
            for c in text.trim().chars().take(MAX_PASTE) {
                prompt.input.handle(InputRequest::InsertChar(if c.is_control() { ' ' } else { c }));
            }
        }
        _ => drop(prompt.input.handle_event(event)),
    }
    if let Some(page) = app.pages.last_mut().filter(|_| prompt.sign == '/') {
        page.filter = clean(prompt.input.value());
    }
    app.prompt = Some(prompt).filter(|_| code != Some(KeyCode::Esc));
    None
}

fn execute(app: &mut App, line: &str, now: Time) -> Option<Effect> {
    let (word, argument) = line.split_once(' ').map_or((line, ""), |(word, rest)| (word, rest.trim()));
    let palette::Entry { name, command, argument: wanted, .. } = match palette::named(word).as_slice() {
        _ if word.is_empty() => return None,
        [only] => *only,
        [] => {
            let near: Vec<_> = palette::offers(word).iter().map(|entry| format!("`{}`", entry.name)).collect();
            let hint = if near.is_empty() { "`help` lists them".into() } else { format!("try {}", names(&near, 3)) };
            return app.tell(Tone::Warning, format!("There is no command `{word}`; {hint}"));
        }
        several => {
            let several: Vec<_> = several.iter().map(|entry| entry.name).collect();
            return app.tell(Tone::Warning, format!("`{word}` could be {}", names(&several, 6)));
        }
    };
    match (name, command) {
        (_, Some(command)) if argument.is_empty() => input::run(app, command, now),
        _ if argument.is_empty() => app.tell(Tone::Warning, format!("Write it as: {name} {}", wanted?)),
        ("context", _) => visiting::pick(app, argument),
        ("theme", _) => Some(Effect::Theme(argument.into())),
        ("do", _) => match shell_words::split(argument.trim_start_matches("quorate ")) {
            Ok(words) => acting::open_plan(app, words),
            Err(_) => app.tell(Tone::Warning, "A quote is not closed"),
        },
        ("guide", _) => match shell_words::split(argument) {
            Ok(words) => app.open(Screen::Opening(words)),
            Err(_) => app.tell(Tone::Warning, "A quote is not closed"),
        },
        ("skip", _) => guiding::ask_to_skip(app, argument),
        ("note", _) if app.view.world.is_offline() || app.view.world.is_recorded => {
            app.tell(Tone::Absent, "Notes are added on a live cluster")
        }
        ("note", _) => Some(Effect::Note(argument.into())),
        ("seek", _) => replaying::steer(app, Steer::To(clean(argument))),
        ("logs" | "file", _) if app.view.world.is_recorded => app.tell(Tone::Absent, "A recording has no more logs"),
        ("override", _) => acting::add_override(app, argument),
        ("node", _)
            if app.view.analysis.sessions.row(argument).is_some() || app.view.world.nodes.get(argument).is_some() =>
        {
            app.open(Screen::Node(argument.into()))
        }
        ("node", _) => app.tell(Tone::Warning, format!("No node `{argument}` is known")),
        ("diff", _) if app.view.world.is_from_files() => {
            app.tell(Tone::Absent, "A snapshot cannot be compared with manifests")
        }
        ("diff", _) => {
            app.pages.retain(|page| !matches!(page.screen, Screen::Diff(_)));
            app.open(Screen::Diff(argument.into()))
        }
        ("select", _) => app.open(Screen::Tried(clean(argument))),
        ("what-if", _) => match proposal::parse(argument) {
            Ok(proposal) => {
                app.pages.pop_if(|page| matches!(page.screen, Screen::WhatIf(_)));
                app.open(Screen::WhatIf(Some((clean(argument), proposal))))
            }
            Err(why) => app.tell(Tone::Warning, format!("That cannot be tried: {why}")),
        },
        ("logs", _) => follow_pods(app, argument),
        ("file", _) => {
            app.open(Screen::Pane(Pane::Logs));
            Some(Effect::Demand(Demand::FollowFile(at_home(argument.as_ref()))))
        }
        ("level", _) => match argument.parse() {
            Ok(level) => {
                app.logs.level = level;
                app.open(Screen::Pane(Pane::Logs))
            }
            Err(choices) => app.tell(Tone::Warning, format!("`{argument}` is no level: {choices}")),
        },
        _ => app.tell(Tone::Warning, format!("`{name}` takes no argument")),
    }
}

fn follow_pods(app: &mut App, argument: &str) -> Option<Effect> {
    let mut words: Vec<_> = argument.split_whitespace().filter(|word| *word != "-l").collect();
    let flag = words.iter().position(|word| *word == "-n").filter(|at| at + 1 < words.len());
    let namespace = flag.and_then(|at| words.drain(at..at + 2).nth(1)).map(clean);
    let selector = words.join(" ");
    if app.view.world.server.is_none() {
        return app.tell(Tone::Warning, "There is no kubeconfig, so there are no pods to follow");
    }
    if let Err(error) = Selector::kubernetes(&selector) {
        return app.tell(Tone::Warning, format!("The selector is wrong {error}"));
    }
    app.open(Screen::Pane(Pane::Logs));
    Some(Effect::Demand(Demand::FollowPods(LogSelector { selector, namespace })))
}
