//! Runs a command, whether it came from a key or from the `:` line.

use quorate_backends::listing::Listed;
use quorate_backends::user_files::at_home;
use quorate_core::analysis::selector::Selector;
use quorate_core::analysis::what_if::proposal;
use quorate_core::model::text::{clean, names};
use quorate_core::model::{LogLine, Nudge, Op, Pace, Time};
use quorate_engine::{EngineCommand, LogSelector, PlayerCommand};

use super::app::App;
use super::diagnosis::diagnose;
use super::effect::Effect;
use super::prompt::{Prompt, Purpose};
use super::replay::control_player;
use super::screen::{Pane, Screen};
use super::{actions, context_switch, keys, listing, palette, sharing, silence, walkthrough};
use crate::config::commands::Command;
use crate::config::theme::Tone;

pub fn run(app: &mut App, command: Command, now: Time) -> Option<Effect> {
    let page_rows = app.areas.body.height.saturating_sub(4).max(1) as isize;
    let on_a_plan = matches!(app.screen(), Some(Screen::Plan(_)));
    match command {
        Command::Quit | Command::Suspend | Command::Login if actions::is_busy(app) => {}
        Command::Contexts => return context_switch::pick(app, ""),
        Command::Pause if app.view.playhead.is_some() => return control_player(app, PlayerCommand::PauseOrPlay),
        Command::NextFinding | Command::PriorFinding => {
            return control_player(app, PlayerCommand::Jump(command == Command::NextFinding));
        }
        Command::Later | Command::Earlier => {
            return control_player(app, PlayerCommand::Step(command == Command::Later));
        }
        Command::Faster => return control_player(app, PlayerCommand::Faster),
        Command::Slower => return control_player(app, PlayerCommand::Slower),
        Command::Guides => return walkthrough::open(app),
        Command::Skip => return walkthrough::ask_to_skip(app, ""),
        Command::Open if app.screen() == Some(&Screen::Guide) => return walkthrough::proceed(app),
        Command::Note => app.prompt = Some(Prompt::starting("note ")),
        Command::Silence => return silence::toggle(app, now),
        Command::Handover => return sharing::hand_over(app, now),
        Command::Publish => return sharing::toggle_feed(app),
        Command::Save => return sharing::save(app, "", now),
        Command::Recording => return app.open(Screen::Recording),
        Command::Ops => return app.open(Screen::Pane(Pane::Ops)),
        Command::Balancers => return app.open(Screen::Pane(Pane::Balancers)),
        Command::ControlPlane => return app.open(Screen::Pane(Pane::ControlPlane)),
        Command::Nodes => return app.open(Screen::Pane(Pane::Nodes)),
        Command::Advance => return actions::ask_to_nudge(app, Nudge::Advance),
        Command::StepBack => return actions::ask_to_nudge(app, Nudge::Back),
        Command::Actions => return actions::open_actions(app, now),
        Command::Override => return actions::suggest_override(app),
        Command::Run => return app.open(Screen::Run),
        Command::Journal => return app.open(Screen::Journal),
        Command::Abort => return actions::set_pace(app, Some(Pace::Abort)),
        Command::Pause if app.screen() == Some(&Screen::Run) => return actions::set_pace(app, None),
        Command::Open if app.screen() == Some(&Screen::Run) => return actions::leave_run(app),
        Command::Open if on_a_plan => return actions::proceed(app),
        Command::Refresh if matches!(app.screen(), Some(Screen::Contexts(_))) => return Some(Effect::CheckContexts),
        Command::Refresh if on_a_plan => return app.plan_again(),
        Command::Quit => return Some(Effect::Quit),
        Command::Suspend => return Some(Effect::Suspend),
        Command::Login => return Some(Effect::LogIn),
        Command::Redraw => return Some(Effect::Redraw),
        Command::Mouse => {
            app.config.mouse = !app.config.mouse;
            let notice = match app.config.mouse {
                true => "The console has the mouse",
                false => "The terminal has the mouse, for selecting text",
            };
            app.notify(Tone::Fine, notice);
            return Some(Effect::Mouse(app.config.mouse));
        }
        Command::Bgp => return app.open(Screen::Pane(Pane::Bgp)),
        Command::Selectors => return app.open(Screen::Pane(Pane::Selectors)),
        Command::Etcd => return app.open(Screen::Pane(Pane::Etcd)),
        Command::Logs => return app.open(Screen::Pane(Pane::Logs)),
        Command::Findings => return app.open(Screen::Findings),
        Command::Unfollow => {
            app.notify(Tone::Fine, "Only the built-in log sources are followed now");
            return Some(Effect::EngineCommand(EngineCommand::Unfollow));
        }
        Command::Timeline => {
            app.open(Screen::Timeline);
            return Some(Effect::EngineCommand(EngineCommand::ReadChanges));
        }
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
        Command::Refresh if matches!(app.screen(), Some(Screen::Listing(..))) => {
            return app.screen().cloned().map(Effect::Fetch);
        }
        Command::Refresh if matches!(app.screen(), Some(Screen::Diff(_) | Screen::Describe(_) | Screen::PodLog(_))) => {
            let screen = app.pages.pop()?.screen;
            return app.open(screen);
        }
        Command::Refresh => {
            app.notify(Tone::Loading, "Reading the other objects again");
            return Some(Effect::EngineCommand(EngineCommand::Survey));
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
        Command::Help if matches!(app.screen(), Some(Screen::Help(_))) => drop(app.pages.pop()),
        Command::Help => return app.open(Screen::Help(keys::of_screen(app, app.content(now).as_ref()))),
        Command::Pods => return listing::open(app, Listed::Pods, ""),
        Command::Events => return listing::open(app, Listed::Events, ""),
        Command::Describe => return listing::open_object(app, Screen::Describe, now),
        Command::Level if matches!(app.screen(), Some(Screen::Listing(..))) => match app.object_in_view(now) {
            Some(pod) if pod.kind == "Pod" => return app.open(Screen::PodLog(pod)),
            _ => return app.notify(Tone::Info, "Select a pod first"),
        },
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
            // The first action is the recommended one, which the next Enter is meant for.
            Some(page) if !page.filter.is_empty() && matches!(page.screen, Screen::Actions(_)) => {
                (page.filter, page.cursor) = Default::default();
            }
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
            return app.ask(Purpose::Filter);
        }
        Command::Prompt => app.prompt = Some(Prompt::starting("")),
        Command::Yaml => return listing::open_object(app, Screen::Yaml, now),
        Command::Copy => return sharing::copy(app, now),
        Command::Pause | Command::Level | Command::Wrap | Command::Fold | Command::Previous => {
            return adjust_logs(app, command, now);
        }
    }
    None
}

pub fn step(app: &mut App, by: isize, now: Time) {
    let (Some(mut content), Some(page)) = (app.content(now), app.pages.last_mut()) else {
        app.step_focus(by > 0);
        return;
    };
    if content.follow {
        if by > 0 {
            return;
        }
        // The first step up stops the tail and lands on its last line.
        app.logs.pause(true);
        page.cursor.step(&content, 0);
        content.follow = false;
        return page.cursor.step(&content, by + 1);
    }
    page.cursor.step(&content, by);
}

pub fn open_row(app: &mut App, now: Time) -> Option<Effect> {
    let Some(content) = app.content(now) else { return app.open(diagnose(&app.view.analysis).explained_by) };
    if matches!(app.screen(), Some(Screen::Finding(_))) {
        return match content.object {
            Some(object) => app.open(Screen::Describe(object)),
            None => app.notify(Tone::Info, "This finding is not about one object"),
        };
    }
    let screen = app.pages.last()?.cursor.row(&content)?.opens.clone()?;
    match screen {
        Screen::Plan(words) => walkthrough::open_offer(app, words),
        Screen::SwitchContext(context) => context_switch::go(app, context),
        screen => app.open(screen),
    }
}

fn adjust_logs(app: &mut App, command: Command, now: Time) -> Option<Effect> {
    if command == Command::Previous {
        return match line_in_view(app, now).map(|line| line.origin).filter(|origin| origin.container.is_some()) {
            Some(origin) => app.open(Screen::Previous(origin)),
            None => app.notify(Tone::Info, "Select a line of a container in the logs first"),
        };
    }
    // A key pressed by mistake elsewhere must not leave the tail paused or filtered unseen.
    if app.screen().map_or(app.focus != Pane::Logs, |screen| *screen != Screen::Pane(Pane::Logs)) {
        return app.notify(Tone::Info, "That key works in the Logs pane");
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
    let (page, content) = (app.pages.last()?, app.content(now)?);
    let mut screens = [page.cursor.row(&content).and_then(|row| row.opens.as_ref()), Some(&page.screen)].into_iter();
    screens.find_map(|screen| match screen? {
        Screen::Lines(lines) => Some(LogLine::clone(lines.first()?)),
        _ => None,
    })
}

pub fn execute(app: &mut App, line: &str, now: Time) -> Option<Effect> {
    let (word, argument) = line.split_once(' ').map_or((line, ""), |(word, rest)| (word, rest.trim()));
    let palette::Entry { name, command, argument: wanted, .. } = match palette::named(word).as_slice() {
        _ if word.is_empty() => return None,
        [only] => *only,
        [] => {
            let near: Vec<_> = palette::near(word).iter().map(|name| format!("`{name}`")).collect();
            let hint = if near.is_empty() { "`help` lists them".into() } else { format!("try {}", names(&near, 3)) };
            return app.notify(Tone::Warning, format!("There is no command `{word}`; {hint}"));
        }
        several => {
            let several: Vec<_> = several.iter().map(|entry| entry.name).collect();
            return app.notify(Tone::Warning, format!("`{word}` could be {}", names(&several, 6)));
        }
    };
    match (name, command) {
        (_, Some(command)) if argument.is_empty() => run(app, command, now),
        _ if argument.is_empty() => app.notify(Tone::Warning, format!("Write it as: {name} {}", wanted?)),
        ("context", _) => context_switch::pick(app, argument),
        ("pods", _) => listing::open(app, Listed::Pods, argument),
        ("events", _) => listing::open(app, Listed::Events, argument),
        ("theme", _) => Some(Effect::Theme(argument.into())),
        ("do", _) => match shell_words::split(argument.trim_start_matches("quorate ")) {
            Ok(words) => actions::open_plan(app, words),
            Err(_) => app.notify(Tone::Warning, "A quote is not closed"),
        },
        ("guide", _) => match shell_words::split(argument) {
            Ok(words) => app.open(Screen::Opening(words)),
            Err(_) => app.notify(Tone::Warning, "A quote is not closed"),
        },
        ("skip", _) => walkthrough::ask_to_skip(app, argument),
        ("note", _) if !app.is_live() => app.notify(Tone::Info, "Notes are added on a live cluster"),
        ("note", _) => Some(Effect::Note(argument.into())),
        ("silence", _) => silence::add(app, argument, now),
        ("publish", _) => sharing::publish(app, argument),
        ("save", _) => sharing::save(app, argument, now),
        ("seek", _) => control_player(app, PlayerCommand::To(clean(argument))),
        ("logs" | "file", _) if app.view.world.is_recorded => app.notify(Tone::Info, "A recording has no more logs"),
        ("override", _) => actions::add_override(app, argument),
        ("node" | "nodes", _)
            if app.view.analysis.sessions.row(argument).is_some() || app.view.world.nodes.get(argument).is_some() =>
        {
            app.open(Screen::Node(argument.into()))
        }
        ("node" | "nodes", _) => app.notify(Tone::Warning, format!("No node `{argument}` is known")),
        ("diff", _) if app.view.world.is_from_files() => {
            app.notify(Tone::Info, "A snapshot cannot be compared with manifests")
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
            Err(why) => app.notify(Tone::Warning, format!("That cannot be tried: {why}")),
        },
        ("logs", _) => follow_pods(app, argument),
        ("file", _) => {
            app.open(Screen::Pane(Pane::Logs));
            Some(Effect::EngineCommand(EngineCommand::FollowFile(at_home(argument.as_ref()))))
        }
        ("level", _) => match argument.parse() {
            Ok(level) => {
                app.logs.level = level;
                app.open(Screen::Pane(Pane::Logs))
            }
            Err(choices) => app.notify(Tone::Warning, format!("`{argument}` is not a level: {choices}")),
        },
        _ => app.notify(Tone::Warning, format!("`{name}` takes no argument")),
    }
}

fn follow_pods(app: &mut App, argument: &str) -> Option<Effect> {
    let mut words: Vec<_> = argument.split_whitespace().filter(|word| *word != "-l").collect();
    let flag = words.iter().position(|word| *word == "-n").filter(|at| at + 1 < words.len());
    let namespace = flag.and_then(|at| words.drain(at..at + 2).nth(1)).map(clean);
    let selector = words.join(" ");
    if app.view.world.server.is_none() {
        return app.notify(Tone::Warning, "No kubeconfig was found, so there are no pods to follow");
    }
    if let Err(error) = Selector::kubernetes(&selector) {
        return app.notify(Tone::Warning, format!("The selector is not valid {error}"));
    }
    app.open(Screen::Pane(Pane::Logs));
    Some(Effect::EngineCommand(EngineCommand::FollowPods(LogSelector { selector, namespace })))
}
