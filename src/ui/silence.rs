//! Silencing the finding in view, and ending a silence.

use quorate_core::analysis::silences::scope;
use quorate_core::model::text::shorten;
use quorate_core::model::{Silence, SilenceScope, Time, parse_duration};
use quorate_engine::silences::MAX_DURATION;

use super::app::App;
use super::diagnosis::diagnose;
use super::effect::Effect;
use super::prompt::{Prompt, Purpose, SUMMARY_CHARACTERS};
use super::screen::Screen;
use crate::config::commands::Command;
use crate::config::theme::Tone;

/// The finding or the silence on this page, under the cursor, or in the top line.
fn in_view(app: &App, now: Time) -> Option<Screen> {
    let analysis = &app.view.analysis;
    let Some(page) = app.pages.last() else {
        let silenced = analysis.findings.iter().find(|it| analysis.silence_of(&it.id).is_some());
        return match diagnose(analysis).explained_by {
            Screen::Findings => silenced.map(|it| Screen::Finding(it.id.clone())),
            screen => Some(screen),
        };
    };
    match &page.screen {
        own @ (Screen::Finding(_) | Screen::Silence(_)) => Some(own.clone()),
        _ => page.cursor.row(&app.content(now)?)?.opens.clone(),
    }
}

fn silence_of<'a>(app: &'a App, screen: &Screen) -> Option<&'a Silence> {
    match screen {
        Screen::Finding(id) => app.view.analysis.silence_of(id),
        Screen::Silence(id) => app.view.analysis.silences.iter().find(|it| it.id == *id),
        _ => None,
    }
}

pub fn would_end(app: &App) -> bool {
    !app.view.analysis.silences.is_empty()
        && in_view(app, app.view.now()).is_some_and(|screen| silence_of(app, &screen).is_some())
}

pub fn toggle(app: &mut App, now: Time) -> Option<Effect> {
    let silence = in_view(app, now).and_then(|screen| silence_of(app, &screen)).filter(|_| app.is_live());
    if let Some(Silence { id, scope, .. }) = silence {
        let summary = shorten(scope.summary.clone(), SUMMARY_CHARACTERS);
        let question = format!("End the silence of \"{summary}\"? Enter ends it. Esc cancels.");
        return app.ask(Purpose::Ask(question, Effect::EndSilence(id.clone())));
    }
    let scope = scope_in_view(app, now)?;
    app.ask(Purpose::Silence(scope))
}

/// `:silence TIME REASON`.
pub fn add(app: &mut App, typed: &str, now: Time) -> Option<Effect> {
    let scope = scope_in_view(app, now)?;
    submit(app, scope, typed)
}

/// Says why, if there is none.
fn scope_in_view(app: &mut App, now: Time) -> Option<SilenceScope> {
    let refusal = match in_view(app, now) {
        _ if !app.is_live() => "Findings are silenced on a live cluster".into(),
        Some(Screen::Finding(id)) => match scope(&app.view.analysis, &id) {
            Ok(scope) => return Some(scope),
            Err(failure) => failure.to_string(),
        },
        Some(Screen::Unchecked(_)) => "What could not be checked cannot be silenced".into(),
        _ => format!("Select a finding first; {} lists them", app.context(now).key(Command::Findings)),
    };
    app.notify(Tone::Info, refusal);
    None
}

/// After a mistake it asks again, and keeps what was typed.
pub fn submit(app: &mut App, scope: SilenceScope, typed: &str) -> Option<Effect> {
    let (time, reason) = typed.trim().split_once(' ').unwrap_or((typed.trim(), ""));
    let mistake = match parse_duration(time) {
        Err(_) => "Start with how long, such as 30m, 2h or 1d.",
        Ok(duration) if duration > MAX_DURATION => "It can last up to 30d.",
        Ok(_) if reason.is_empty() => "Add the reason.",
        Ok(duration) => return Some(Effect::Silence(scope, duration, reason.trim().into())),
    };
    let typed = if reason.is_empty() && !time.is_empty() { &format!("{time} ") } else { typed };
    app.prompt = Some(Prompt::again(Purpose::Silence(scope), typed, mistake));
    None
}
