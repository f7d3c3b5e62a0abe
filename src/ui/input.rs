//! Keys and the mouse. Nothing here waits: what needs I/O comes back as an Effect.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use quorate_core::model::Time;
use quorate_core::model::text::clean;
use quorate_engine::walkthrough::Order;
use ratatui::layout::Position;
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::app::App;
use super::commands::{execute, open_row, run, step};
use super::diagnosis::diagnose;
use super::effect::Effect;
use super::prompt::{Prompt, Purpose};
use super::screen::{Pane, Screen};
use super::{actions, silence};
use crate::config::commands::Command;
use crate::config::theme::Tone;

const MAX_PASTE: usize = 2_000;

pub fn handle(app: &mut App, event: &Event, now: Time) -> Option<Effect> {
    match event {
        Event::Key(key) if key.kind == KeyEventKind::Release => None,
        Event::Key(key) => handle_key(app, *key, now),
        Event::Paste(_) => handle_prompt(app, event, now),
        Event::Mouse(mouse) if app.prompt.is_none() => handle_mouse(app, *mouse, now),
        _ => None,
    }
}

fn handle_key(app: &mut App, key: KeyEvent, now: Time) -> Option<Effect> {
    match (key.modifiers, key.code) {
        // An Enter typed before the console had the terminal arrives as a line feed.
        (KeyModifiers::CONTROL, KeyCode::Char('j')) => return handle_key(app, KeyCode::Enter.into(), now),
        (KeyModifiers::CONTROL, KeyCode::Char('c')) => return Some(Effect::Quit),
        _ => {}
    }
    match app.config.keymap.command(key) {
        command if app.prompt.is_none() => {
            app.notice = None;
            run(app, command?, now)
        }
        Some(Command::Suspend) if app.running().is_none() && !key.modifiers.is_empty() => Some(Effect::Suspend),
        // As Ctrl-G does in the emacs keymap.
        Some(Command::Back) if key.modifiers.contains(KeyModifiers::CONTROL) => {
            handle_prompt(app, &Event::Key(KeyCode::Esc.into()), now)
        }
        _ => handle_prompt(app, &Event::Key(key), now),
    }
}

fn handle_prompt(app: &mut App, event: &Event, now: Time) -> Option<Effect> {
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
            Some(command) => return run(app, command, now),
            None => prompt.input = Input::new(format!("{} ", entry.name)),
        },
        (_, Some(KeyCode::Enter)) => return submit(app, prompt, now),
        (_, Some(KeyCode::Esc)) => prompt.input.reset(),
        (_, Some(KeyCode::Tab)) if prompt.purpose == Purpose::Command => {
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
    if let Some(page) = app.pages.last_mut().filter(|_| prompt.purpose == Purpose::Filter) {
        page.filter = clean(prompt.input.value());
    }
    app.prompt = Some(prompt).filter(|_| code != Some(KeyCode::Esc));
    None
}

fn submit(app: &mut App, prompt: Prompt, now: Time) -> Option<Effect> {
    let typed = prompt.input.value();
    match prompt.purpose {
        Purpose::Filter => None,
        Purpose::Command => submit_command(app, typed, now),
        Purpose::Confirm(planning) => actions::confirm(app, planning, typed.trim()),
        // Whoever types something, such as "no", has not said yes.
        Purpose::Ask(_, effect) => ["", "y", "yes"].contains(&typed.trim()).then_some(effect),
        Purpose::Silence(scope) => silence::submit(app, scope, typed),
        Purpose::Skip { id, .. } => Some(Effect::Order(Order::Skip(id, typed.into()))),
    }
}

/// A command that is refused stays on the line, to be corrected.
fn submit_command(app: &mut App, typed: &str, now: Time) -> Option<Effect> {
    let (screen, unseen) = (app.screen().cloned(), app.notice.take());
    let effect = execute(app, typed.trim(), now);
    let is_unchanged = app.prompt.is_none() && app.screen() == screen.as_ref();
    if let Some((_, refusal)) = app.notice.take_if(|(tone, _)| *tone == Tone::Warning && is_unchanged) {
        app.prompt = Some(Prompt::again(Purpose::Command, typed, refusal));
    }
    app.notice = app.notice.take().or(unseen);
    effect
}

fn handle_mouse(app: &mut App, mouse: MouseEvent, now: Time) -> Option<Effect> {
    let at = Position::new(mouse.column, mouse.row);
    match mouse.kind {
        MouseEventKind::ScrollUp if !app.pages.is_empty() => step(app, -3, now),
        MouseEventKind::ScrollDown if !app.pages.is_empty() => step(app, 3, now),
        MouseEventKind::Down(MouseButton::Right) => return run(app, Command::Back, now),
        MouseEventKind::Down(MouseButton::Left) if app.areas.diagnosis.contains(at) => {
            return app.open(diagnose(&app.view.analysis).explained_by);
        }
        MouseEventKind::Down(MouseButton::Left) => {
            if let Some((_, pane)) = app.areas.panes.iter().find(|(area, _)| area.contains(at)) {
                return app.open(Screen::Pane(*pane));
            }
            let key = app.areas.rows.iter().find(|(area, _)| area.contains(at))?.1.clone();
            if app.screen() == Some(&Screen::Pane(Pane::Logs)) {
                app.logs.pause(true);
            }
            if app.pages.last_mut()?.cursor.key.replace(key.clone()) == Some(key) {
                return open_row(app, now);
            }
        }
        _ => {}
    }
    None
}
