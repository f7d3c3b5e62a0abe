//! The keys that take something out of the console: copying, saving, the handover and the feed for observers.

use std::path::Path;

use quorate_backends::user_files::at_home;
use quorate_core::analysis::handover;
use quorate_core::model::Time;

use super::actions;
use super::app::App;
use super::content::Row;
use super::diagnosis::diagnose;
use super::effect::Effect;
use super::panes::{self, Context};
use super::prompt::{Prompt, Purpose};
use super::screen::Screen;
use crate::config::theme::Tone;

/// Terminals drop longer OSC 52 sequences without a word.
const MAX_COPY: usize = 70_000;

fn row_text(row: &Row) -> String {
    row.cells.join("  ").trim_end().to_owned()
}

/// Of a table, the row under the cursor unless `is_whole`.
fn text_in_view(app: &App, is_whole: bool, now: Time) -> Option<String> {
    let Some(page) = app.pages.last() else { return diagnose(&app.view.analysis).fix };
    let shown = app.content(now)?;
    let content =
        if is_whole { panes::content(page, &Context { focus: None, ..app.context(now) }, shown.width) } else { shown };
    let text = content.clipboard.clone().or_else(|| match is_whole || content.columns.is_empty() {
        true => Some(content.rows.iter().map(row_text).collect::<Vec<_>>().join("\n")),
        false => Some(row_text(page.cursor.row(&content)?).trim().to_owned()),
    });
    text.filter(|text| !text.is_empty())
}

pub fn copy(app: &mut App, now: Time) -> Option<Effect> {
    match text_in_view(app, false, now) {
        None => app.notify(Tone::Info, "There is nothing to copy here"),
        Some(text) if text.len() > MAX_COPY => {
            app.notify(Tone::Warning, "That is too long for a terminal's clipboard; :save writes it to a file")
        }
        Some(text) => Some(Effect::Copy(text)),
    }
}

pub fn save(app: &mut App, file: &str, now: Time) -> Option<Effect> {
    let Some(text) = text_in_view(app, true, now) else {
        return app.notify(Tone::Info, "There is nothing to save here");
    };
    let dated = Time::now().strftime("quorate-%Y%m%d-%H%M%S.txt").to_string();
    Some(Effect::Save(at_home(Path::new(if file.is_empty() { dated.as_str() } else { file })), text))
}

/// The page does not follow the cluster, so that it shows exactly what was copied.
pub fn hand_over(app: &mut App, now: Time) -> Option<Effect> {
    let lines = handover::lines(&app.view.world, &app.view.analysis, app.view.at);
    app.pages.retain(|page| !matches!(page.screen, Screen::Handover(_)));
    app.push(Screen::Handover(lines));
    copy(app, now)
}

fn feed(app: &App) -> Option<String> {
    app.view.recorders.iter().find(|it| it.invitation.is_some()).map(|it| it.place.clone())
}

/// Says why not. ssh may take the terminal, and a run's keys with it.
fn can_publish(app: &mut App) -> bool {
    if !app.is_live() {
        app.notify(Tone::Info, "Only a live cluster is published");
    }
    app.is_live() && !actions::is_busy(app)
}

pub fn toggle_feed(app: &mut App) -> Option<Effect> {
    if let Some(place) = feed(app) {
        let question = format!("Stop publishing to {place}? Enter stops it. Esc cancels.");
        return app.ask(Purpose::Ask(question, Effect::StopPublishing));
    }
    app.prompt = can_publish(app).then(|| Prompt::starting("publish "));
    None
}

/// `:publish HOST[:PATH] [GROUP]`.
pub fn publish(app: &mut App, argument: &str) -> Option<Effect> {
    if let Some(place) = feed(app) {
        return app.notify(Tone::Warning, format!("It already publishes to {place}; :publish alone stops that"));
    }
    let words = shell_words::split(argument).unwrap_or_default();
    match &words[..] {
        _ if !can_publish(app) => None,
        [place] => Some(Effect::Publish(place.clone(), None)),
        [place, group] | [place, _, group] if words.len() == 2 || words[1] == "--publish-group" => {
            Some(Effect::Publish(place.clone(), Some(group.clone())))
        }
        _ => app.notify(Tone::Warning, "Write it as: publish HOST[:PATH] [GROUP]"),
    }
}
