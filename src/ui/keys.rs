//! The keys that work on the current screen, each with what it will do. The hints and the help show them.

use quorate_core::analysis::briefing::blocked_by;
use quorate_core::model::{Job, Pace, Progress, StepState, blocking};
use quorate_engine::{PlayState, Playhead};

use super::app::App;
use super::content::Content;
use super::diagnosis::diagnose;
use super::screen::{Pane, Planning, Screen};
use super::silence;
use crate::config::commands::Command::{self, *};

pub type Hint = (Command, &'static str);

fn when(holds: bool, command: Command, does: &'static str) -> Option<Hint> {
    holds.then_some((command, does))
}

/// The most useful first. `content` is the page as it is drawn.
pub fn of_screen(app: &App, content: Option<&Content>) -> Vec<Hint> {
    let keys = match app.pages.last().zip(content) {
        None => app.view.playhead.as_ref().map_or_else(|| of_overview(app), |playhead| of_replay(app, playhead)),
        Some((page, content)) => {
            let own = match &page.screen {
                Screen::Plan(_) => of_plan(app, &page.planning),
                Screen::Run => of_run(app),
                Screen::Guide => of_guide(app, content),
                screen => of_page(app, screen, content),
            };
            let is_long = content.columns.is_empty()
                && content.row_count() + content.preface.len() + 2 > app.areas.body.height.into();
            let back = if page.screen == Screen::Run && app.running().is_some() { "leave it running" } else { "back" };
            let (first, rest) = own.split_at(own.len().min(if page.screen == Screen::Run { 4 } else { 3 }));
            [first, &[Some((Back, back)), when(is_long, Down, "scroll")], rest].concat()
        }
    };
    keys.into_iter().flatten().collect()
}

fn actions(app: &App, has_fix: bool) -> Option<Hint> {
    match &app.view.playhead {
        Some(playhead) => when(!playhead.plans.is_empty(), Actions, "plans"),
        None if app.view.world.read_only.is_some() => when(app.is_live(), Actions, "preview actions"),
        None => when(app.is_live(), Actions, if has_fix { "fix" } else { "actions" }),
    }
}

fn why(app: &App) -> Hint {
    (Open, if diagnose(&app.view.analysis).explained_by == Screen::Findings { "findings" } else { "why" })
}

fn of_overview(app: &App) -> Vec<Option<Hint>> {
    let diagnosis = diagnose(&app.view.analysis);
    vec![
        Some(why(app)),
        actions(app, diagnosis.action.is_some()),
        when(app.running().is_some(), Run, "run"),
        when(diagnosis.explained_by != Screen::Findings, Findings, "findings"),
        Some((Timeline, "timeline")),
        Some((NextPane, "pane")),
        Some((WhatIf, "what-if")),
        Some((Handover, "hand over")),
        when(app.is_live(), Guides, "guides"),
        when(diagnosis.fix.is_some(), Copy, "copy fix"),
        Some((Prompt, "command")),
    ]
}

fn of_replay(app: &App, playhead: &Playhead) -> Vec<Option<Hint>> {
    let is_at_end = !matches!(playhead.motion, PlayState::Paused | PlayState::Playing(_));
    vec![
        Some(match playhead.motion {
            PlayState::Paused => (Pause, "play"),
            PlayState::AtEnd => (Earlier, "step back"),
            _ => (Pause, "pause"),
        }),
        Some(why(app)),
        Some(match playhead.is_demo {
            _ if is_at_end => (PriorFinding, "rewind"),
            true => (NextFinding, "next scene"),
            false => (NextFinding, "next finding"),
        }),
        actions(app, false),
        Some((WhatIf, "what-if")),
        Some((Timeline, "timeline")),
        when(!is_at_end, Later, "step"),
        when(!is_at_end, Faster, "faster"),
        when(app.view.world.run.is_some(), Run, "run"),
        when(app.view.world.guide.is_some(), Guides, "guide"),
    ]
}

fn of_plan(app: &App, planning: &Planning) -> Vec<Option<Hint>> {
    let plan = planning.ready().filter(|plan| !plan.recipe.steps.is_empty());
    let can_run = app.can_act() && !planning.is_dry_run;
    let enter = plan.and_then(|plan| match blocked_by(plan, &planning.overrides) {
        None => when(can_run && app.running().is_none(), Open, "confirm"),
        Some(_) => when(plan.first.is_some() && (can_run || app.view.playhead.is_some()), Open, "plan that first"),
    });
    let in_the_way = plan.map(|plan| blocking(&plan.guards, &planning.overrides)).unwrap_or_default();
    vec![
        enter,
        when(can_run && !in_the_way.is_empty() && in_the_way.iter().all(|it| it.overridable), Override, "override"),
        when(app.is_live() && planning.plan.is_some(), Refresh, "plan again"),
        when(plan.is_some(), Copy, "copy command"),
    ]
}

fn of_run(app: &App) -> Vec<Option<Hint>> {
    match app.running() {
        Some(run) if run.pace == Pace::Abort => Vec::new(),
        Some(run) if run.ramp.is_some() => vec![
            Some((Pause, if run.pace == Pace::Pause { "continue" } else { "hold" })),
            Some((Advance, "advance")),
            Some((StepBack, "roll back")),
            Some((Abort, "stop here")),
        ],
        Some(run) if is_only_watched(app, run) => vec![Some((Abort, "stop watching"))],
        Some(run) => {
            let has_steps_left = run.steps.iter().any(|(_, state)| *state == StepState::Waiting);
            let pause =
                if run.pace == Pace::Pause { Some((Pause, "continue")) } else { when(has_steps_left, Pause, "pause") };
            vec![pause, Some((Abort, "abort"))]
        }
        None if !app.is_live() => vec![Some((Timeline, "timeline"))],
        None => {
            let ending = app.view.world.run.as_ref().and_then(|run| run.ending.as_ref());
            let next = match app.pages.iter().rev().nth(1).map(|page| &page.screen) {
                Some(Screen::Plan(_)) => "next plan",
                _ if app.pages.iter().any(|page| page.screen == Screen::Guide) => "walkthrough",
                _ => "overview",
            };
            let has_fix = diagnose(&app.view.analysis).action.is_some();
            vec![when(ending.is_some(), Open, next), actions(app, has_fix), Some((Journal, "journal"))]
        }
    }
}

/// An operator or a person does the work, and goes on whatever we do.
fn is_only_watched(app: &App, run: &Progress) -> bool {
    app.view.world.runs().find(|it| it.id == run.run).is_some_and(|it| match it.recipe.job {
        Job::Request { .. } | Job::Backup { .. } => !it.writes.is_empty(),
        Job::Manual(_) => true,
        _ => false,
    })
}

fn of_guide(app: &App, content: &Content) -> Vec<Option<Hint>> {
    let step = app.due_step().filter(|_| app.is_live());
    vec![
        step.and_then(|step| {
            when(step.by_word, Open, "next step").or(when(!step.offers.is_empty(), Open, "show its plan"))
        }),
        when(content.clipboard.is_some(), Copy, "copy"),
        when(step.is_some(), Skip, "skip"),
        actions(app, false),
        when(app.is_live(), Guides, "others"),
    ]
}

/// What Enter does on a row that opens this.
fn opening(screen: &Screen) -> &'static str {
    match screen {
        Screen::Finding(_) | Screen::Foreseen(_) | Screen::Unchecked(_) | Screen::Service(_) => "why",
        Screen::Node(_) => "sessions",
        Screen::Matches(_) => "matches",
        Screen::Describe(_) => "describe",
        Screen::Lines(_) => "full lines",
        Screen::Plan(_) => "show plan",
        Screen::Typing(_) => "type the rest",
        Screen::Listing(..) => "choose",
        Screen::SwitchContext(_) => "switch",
        Screen::Opening(_) => "start",
        _ => "details",
    }
}

fn of_page(app: &App, screen: &Screen, content: &Content) -> Vec<Option<Hint>> {
    let is_live = app.is_live();
    let row = app.pages.last().and_then(|page| page.cursor.row(content)).filter(|_| !content.columns.is_empty());
    let opens = row.and_then(|row| row.opens.as_ref());
    let enter = opens.filter(|it| {
        is_live || !matches!(it, Screen::Plan(_) | Screen::Describe(_)) || matches!(screen, Screen::Actions(_))
    });
    let enter = enter.map(|screen| (Open, opening(screen)));
    let object = content.object.as_ref().or(row.and_then(|row| row.object.as_ref()));
    let yaml = when(object.is_some() && !app.view.world.is_recorded, Yaml, "yaml");
    let describe =
        when(object.is_some() && is_live && !matches!(opens, Some(Screen::Describe(_))), Describe, "describe");
    let filter = when(content.row_count() > 1, Filter, "filter");
    let copy = when(content.clipboard.is_some() || content.row_count() > 0, Copy, "copy");
    let in_view =
        [Some(screen), opens].into_iter().flatten().find(|it| matches!(it, Screen::Finding(_) | Screen::Silence(_)));
    let silence = when(
        is_live && in_view.is_some(),
        Silence,
        if is_live && silence::would_end(app) { "end silence" } else { "silence" },
    );
    let findings = &app.view.analysis.findings;
    let has_fix = findings
        .iter()
        .any(|it| !it.actions.is_empty() && matches!(in_view, Some(Screen::Finding(id)) if *id == it.id));
    let again = |does| when(is_live, Refresh, does);
    match screen {
        Screen::Pane(Pane::Logs) => vec![
            when(app.view.playhead.is_none(), Pause, if app.logs.waiting().is_some() { "follow" } else { "pause" }),
            Some((Filter, "search")),
            Some((Level, "level")),
            Some((Wrap, "wrap")),
            when(is_live, Previous, "previous"),
            enter,
            Some((Fold, "fold")),
        ],
        Screen::Findings => vec![enter, actions(app, has_fix), silence, Some((Handover, "hand over")), filter],
        Screen::Finding(_) => vec![
            actions(app, has_fix),
            when(object.is_some() && is_live, Open, "describe"),
            silence,
            when(content.clipboard.is_some(), Copy, "copy fix"),
            yaml,
        ],
        Screen::Silence(_) => vec![silence, copy],
        Screen::Handover(_) => vec![Some((Handover, "update")), Some((Copy, "copy again"))],
        Screen::Recording => {
            let is_publishing = app.view.recorders.iter().any(|it| it.invitation.is_some());
            vec![when(is_live, Publish, if is_publishing { "stop publishing" } else { "publish" }), copy]
        }
        Screen::Pane(_) | Screen::Matches(_) | Screen::Tried(_) | Screen::Node(_) | Screen::Member(_) => {
            vec![enter, actions(app, has_fix), filter, describe, yaml, copy]
        }
        Screen::Listing(..) => {
            let is_pod = object.is_some_and(|it| it.kind == "Pod");
            vec![enter, when(is_pod, Level, "log"), yaml, filter, again("read again"), copy]
        }
        Screen::WhatIf(_) => vec![enter, Some((WhatIf, "change")), filter, yaml],
        Screen::Foreseen(_) | Screen::Service(_) => {
            vec![when(content.clipboard.is_some(), Copy, "copy fix"), describe, yaml]
        }
        Screen::Describe(_) | Screen::PodLog(_) => vec![yaml, again("read again"), filter, copy],
        Screen::Actions(_) => vec![enter, filter, Some((Journal, "journal"))],
        Screen::Journal | Screen::PastRun(_) => {
            let id = [Some(screen), opens]
                .into_iter()
                .flatten()
                .find_map(|it| if let Screen::PastRun(id) = it { Some(id) } else { None });
            let run = app.view.world.runs().find(|run| Some(&run.id) == id).filter(|_| app.can_act());
            let does = match run.map(|run| (run.is_unfinished(), run.can_be_undone())) {
                Some((true, true)) => Some("resume, undo"),
                Some((true, false)) => Some("resume"),
                Some((false, true)) => Some("undo"),
                _ => None,
            };
            vec![enter, does.map(|does| (Actions, does)), filter]
        }
        Screen::Contexts(_) => vec![enter, filter, Some((Refresh, "check again"))],
        Screen::Diff(_) => vec![enter, filter, again("compare again"), yaml],
        Screen::Timeline => vec![enter.map(|_| (Open, "take back")), when(is_live, Note, "note"), filter, copy],
        Screen::Help(_) => vec![Some((Filter, "search"))],
        Screen::Trace => Vec::new(),
        _ => vec![enter, filter, copy],
    }
}
