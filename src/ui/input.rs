//! Keys and the mouse. Nothing here waits: what needs I/O comes back as an Effect.

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use quorate_core::model::text::count;
use quorate_core::model::{LogLine, Nudge, Op, Pace, Time};
use quorate_engine::{Demand, Steer};
use ratatui::layout::Position;

use super::app::{App, Effect};
use super::diagnosis::diagnose;
use super::prompt::{self, Prompt};
use super::replaying::steer;
use super::screen::{Pane, Screen};
use super::{acting, guiding, visiting};
use crate::config::commands::Command;
use crate::config::theme::Tone;

/// Terminals drop longer OSC 52 sequences without a word.
const MAX_COPY: usize = 70_000;

pub fn handle(app: &mut App, event: &Event, now: Time) -> Option<Effect> {
    match event {
        Event::Key(key) if key.kind == KeyEventKind::Release => None,
        // An Enter typed before the console had the terminal arrives as a line feed.
        Event::Key(key) if key.code == KeyCode::Char('j') && key.modifiers == KeyModifiers::CONTROL => {
            handle(app, &Event::Key(KeyCode::Enter.into()), now)
        }
        Event::Key(key) if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL => {
            Some(Effect::Quit)
        }
        Event::Key(key)
            if app.prompt.is_some()
                && app.running().is_none()
                && app.looks.keymap.command(*key) == Some(Command::Suspend)
                && !key.modifiers.is_empty() =>
        {
            Some(Effect::Suspend)
        }
        // As Ctrl-G does in the emacs keymap.
        Event::Key(key)
            if app.prompt.is_some()
                && key.modifiers.contains(KeyModifiers::CONTROL)
                && app.looks.keymap.command(*key) == Some(Command::Back) =>
        {
            prompt::handle(app, &Event::Key(KeyCode::Esc.into()), now)
        }
        Event::Key(_) | Event::Paste(_) if app.prompt.is_some() => prompt::handle(app, event, now),
        Event::Key(key) => {
            app.notice = None;
            run(app, app.looks.keymap.command(*key)?, now)
        }
        Event::Mouse(mouse) if app.prompt.is_none() => point(app, *mouse, now),
        _ => None,
    }
}

pub fn run(app: &mut App, command: Command, now: Time) -> Option<Effect> {
    let page_rows = app.places.body.height.saturating_sub(4).max(1) as isize;
    let on_a_plan = matches!(app.screen(), Some(Screen::Plan(_)));
    match command {
        Command::Quit | Command::Suspend | Command::Login if acting::is_busy(app) => {}
        Command::Contexts => return visiting::pick(app, ""),
        Command::Pause if app.view.playhead.is_some() => return steer(app, Steer::PauseOrPlay),
        Command::NextFinding | Command::PriorFinding => {
            return steer(app, Steer::Jump(command == Command::NextFinding));
        }
        Command::Later | Command::Earlier => return steer(app, Steer::Step(command == Command::Later)),
        Command::Faster => return steer(app, Steer::Faster),
        Command::Slower => return steer(app, Steer::Slower),
        Command::Guides => return guiding::open(app),
        Command::Skip => return guiding::ask_to_skip(app, ""),
        Command::Open if app.screen() == Some(&Screen::Guide) => return guiding::proceed(app),
        Command::Note => app.prompt = Some(Prompt::starting("note ")),
        Command::Recording => return app.open(Screen::Recording),
        Command::Ops => return app.open(Screen::Pane(Pane::Ops)),
        Command::Balancers => return app.open(Screen::Pane(Pane::Balancers)),
        Command::Advance => return acting::ask_to_nudge(app, Nudge::Advance),
        Command::StepBack => return acting::ask_to_nudge(app, Nudge::Back),
        Command::Actions => return acting::open_actions(app, now),
        Command::Override => return acting::suggest_override(app),
        Command::Run => return app.open(Screen::Run),
        Command::Journal => return app.open(Screen::Journal),
        Command::Abort => return acting::set_pace(app, Some(Pace::Abort)),
        Command::Pause if app.screen() == Some(&Screen::Run) => return acting::set_pace(app, None),
        Command::Open if app.screen() == Some(&Screen::Run) => return acting::leave_run(app),
        Command::Open if on_a_plan => return acting::proceed(app),
        Command::Refresh if on_a_plan => return app.plan_again(),
        Command::Quit => return Some(Effect::Quit),
        Command::Suspend => return Some(Effect::Suspend),
        Command::Login => return Some(Effect::LogIn),
        Command::Redraw => return Some(Effect::Redraw),
        Command::Mouse => {
            app.looks.mouse = !app.looks.mouse;
            app.tell(
                Tone::Fine,
                if app.looks.mouse {
                    "The console has the mouse"
                } else {
                    "The terminal has the mouse, for selecting text"
                },
            );
            return Some(Effect::Mouse(app.looks.mouse));
        }
        Command::Bgp => return app.open(Screen::Pane(Pane::Bgp)),
        Command::Selectors => return app.open(Screen::Pane(Pane::Selectors)),
        Command::Etcd => return app.open(Screen::Pane(Pane::Etcd)),
        Command::Logs => return app.open(Screen::Pane(Pane::Logs)),
        Command::Findings => return app.open(Screen::Findings),
        Command::Unfollow => {
            app.tell(Tone::Fine, "Only the built-in log sources are followed now");
            return Some(Effect::Demand(Demand::Unfollow));
        }
        Command::Timeline => return app.open(Screen::Timeline),
        Command::Diff => {
            let saved = app.view.world.runs().rev().filter(|run| run.is_done()).find_map(|run| {
                match &run.recipe.steps.first()?.op {
                    Op::Save { file } if run.recipe.job.host().is_none() => Some(file.as_str()),
                    _ => None,
                }
            });
            let inputs = app.view.world.guide.iter().flat_map(|guide| &guide.inputs);
            let chosen = inputs.filter(|(name, _)| name == "snapshot").map(|(_, file)| file.as_str()).next();
            app.prompt = Some(Prompt::starting(&format!("diff {}", chosen.or(saved).unwrap_or_default())));
        }
        Command::Refresh if matches!(app.screen(), Some(Screen::Diff(_))) => {
            let screen = app.pages.pop()?.screen;
            return app.open(screen);
        }
        Command::Refresh => {
            app.tell(Tone::Loading, "Reading the other objects again");
            return Some(Effect::Demand(Demand::Survey));
        }
        Command::WhatIf => {
            let typed = match app.pages.pop_if(|page| matches!(page.screen, Screen::WhatIf(_))).map(|page| page.screen)
            {
                Some(Screen::WhatIf(Some((typed, _)))) => typed,
                _ => String::new(),
            };
            app.prompt = Some(Prompt::starting(&format!("what-if {typed}")));
            return app.open(Screen::WhatIf(None));
        }
        Command::Help => return app.open(Screen::Help),
        Command::Trace => return app.open(Screen::Trace),
        Command::Zoom if app.pages.is_empty() => return app.open(Screen::Pane(app.focus)),
        Command::Zoom | Command::Overview => app.pages.clear(),
        Command::NextPane | Command::PreviousPane => {
            app.step_focus(command == Command::NextPane);
            if !app.pages.is_empty() {
                return app.open(Screen::Pane(app.focus));
            }
        }
        Command::Open => return open_row(app, now),
        Command::Back => match app.pages.last_mut() {
            Some(page) if !page.filter.is_empty() => page.filter.clear(),
            _ => {
                app.pages.pop();
                return app.plan_again();
            }
        },
        Command::Up => step(app, -1, now),
        Command::Down => step(app, 1, now),
        Command::PageUp => step(app, -page_rows, now),
        Command::PageDown => step(app, page_rows, now),
        Command::Top => step(app, isize::MIN, now),
        Command::Bottom if app.screen() == Some(&Screen::Pane(Pane::Logs)) => app.logs.pause(false),
        Command::Bottom => step(app, isize::MAX, now),
        Command::Filter => {
            if app.pages.is_empty() {
                app.open(Screen::Pane(app.focus));
            }
            app.prompt = Some(Prompt::filter());
        }
        Command::Prompt => app.prompt = Some(Prompt::starting("")),
        Command::Yaml => return yaml(app, now),
        Command::Copy => return copy(app, now),
        Command::Pause | Command::Level | Command::Wrap | Command::Fold | Command::Previous => {
            return adjust_logs(app, command, now);
        }
    }
    None
}

fn step(app: &mut App, by: isize, now: Time) {
    let (Some(mut sheet), Some(page)) = (app.sheet(now), app.pages.last_mut()) else {
        app.step_focus(by > 0);
        return;
    };
    if sheet.follow {
        if by > 0 {
            return;
        }
        // The first step up stops the tail and lands on its last line.
        app.logs.pause(true);
        page.cursor.step(&sheet, 0);
        sheet.follow = false;
        return page.cursor.step(&sheet, by + 1);
    }
    page.cursor.step(&sheet, by);
}

fn open_row(app: &mut App, now: Time) -> Option<Effect> {
    let Some(sheet) = app.sheet(now) else { return app.open(diagnose(&app.view.analysis).explained_by) };
    let screen = app.pages.last()?.cursor.row(&sheet)?.opens.clone()?;
    app.open(screen)
}

fn yaml(app: &mut App, now: Time) -> Option<Effect> {
    let object = app
        .sheet(now)
        .zip(app.pages.last())
        .and_then(|(sheet, page)| sheet.object.clone().or_else(|| page.cursor.row(&sheet)?.object.clone()));
    match object {
        Some(object) => app.open(Screen::Yaml(object)),
        None => app.tell(Tone::Absent, "Select a node, or an object with a selector, first"),
    }
}

fn copy(app: &mut App, now: Time) -> Option<Effect> {
    let text = match app.sheet(now).zip(app.pages.last()) {
        Some((sheet, page)) => sheet.clipboard.clone().or_else(|| match sheet.columns.is_empty() {
            true => Some(sheet.rows.iter().flat_map(|row| row.cells.clone()).collect::<Vec<_>>().join("\n")),
            false => Some(page.cursor.row(&sheet)?.cells.join("  ").trim().to_owned()),
        }),
        None => diagnose(&app.view.analysis).fix,
    };
    match text.filter(|text| !text.is_empty()) {
        None => app.tell(Tone::Absent, "There is nothing to copy here"),
        Some(text) if text.len() > MAX_COPY => app.tell(Tone::Warning, "That is too long for a terminal's clipboard"),
        Some(text) => {
            app.tell(
                Tone::Fine,
                format!("Sent {} to the terminal's clipboard", count(text.chars().count(), "character")),
            );
            Some(Effect::Copy(text))
        }
    }
}

fn adjust_logs(app: &mut App, command: Command, now: Time) -> Option<Effect> {
    if command == Command::Previous {
        return match line_in_view(app, now).map(|line| line.origin).filter(|origin| origin.container.is_some()) {
            Some(origin) => app.open(Screen::Previous(origin)),
            None => app.tell(Tone::Absent, "Select a line of a container in the logs first"),
        };
    }
    // A key pressed by mistake elsewhere must not leave the tail paused or filtered unseen.
    if app.screen().map_or(app.focus != Pane::Logs, |screen| *screen != Screen::Pane(Pane::Logs)) {
        return app.tell(Tone::Absent, "That key works in the Logs pane");
    }
    match command {
        Command::Pause => app.logs.pause(app.logs.waiting().is_none()),
        Command::Level => app.logs.raise_level(),
        Command::Wrap => app.logs.wrap = !app.logs.wrap,
        _ => app.logs.unfolded = !app.logs.unfolded,
    }
    None
}

fn line_in_view(app: &App, now: Time) -> Option<LogLine> {
    let (page, sheet) = (app.pages.last()?, app.sheet(now)?);
    let mut screens = [page.cursor.row(&sheet).and_then(|row| row.opens.as_ref()), Some(&page.screen)].into_iter();
    screens.find_map(|screen| match screen? {
        Screen::Lines(lines) => Some(LogLine::clone(lines.first()?)),
        _ => None,
    })
}

fn point(app: &mut App, mouse: MouseEvent, now: Time) -> Option<Effect> {
    let at = Position::new(mouse.column, mouse.row);
    match mouse.kind {
        MouseEventKind::ScrollUp if !app.pages.is_empty() => step(app, -3, now),
        MouseEventKind::ScrollDown if !app.pages.is_empty() => step(app, 3, now),
        MouseEventKind::Down(MouseButton::Right) => return run(app, Command::Back, now),
        MouseEventKind::Down(MouseButton::Left) if app.places.diagnosis.contains(at) => {
            return app.open(diagnose(&app.view.analysis).explained_by);
        }
        MouseEventKind::Down(MouseButton::Left) => {
            if let Some((_, pane)) = app.places.panes.iter().find(|(area, _)| area.contains(at)) {
                return app.open(Screen::Pane(*pane));
            }
            let key = app.places.rows.iter().find(|(area, _)| area.contains(at))?.1.clone();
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
