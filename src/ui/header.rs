//! The lines above the panes: which cluster this is, the diagnosis, and a recording's caption.

use quorate_core::analysis::Analysis;
use quorate_core::model::text::{age, clean, clock, count, names};
use quorate_core::model::{Outcome, Platform, Severity, Time, Unchecked, seconds_between};
use quorate_core::rules::api_server;
use quorate_core::sources::{self, API_SERVER, Via};
use quorate_engine::PlayState;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::app::App;
use super::content::{Badge, Content};
use super::diagnosis::{Diagnosis, of_view};
use super::screen::Screen;
use super::text_layout::{marked, spread, wrap, wrap_at_most};
use super::{panes, replay};
use crate::config::commands::Command;
use crate::config::theme::Tone;

/// It ends the header's line.
pub fn clock_span(app: &App, now: Time) -> Span<'static> {
    Span::styled(format!("{} ", clock(now, now)), app.config.theme.style(Tone::Faint))
}

pub fn line(app: &App, width: u16, now: Time) -> Line<'static> {
    let (world, theme) = (&app.view.world, &app.config.theme);
    let nodes = world.nodes.value.as_ref().map(|nodes| count(nodes.len(), "node"));
    let hosts = (!world.hosts.is_empty()).then(|| format!("ssh {}", names(world.hosts.keys(), 3)));
    let (name, band) = (world.context.clone().or(hosts), theme.style(Tone::Header));
    let mut left = vec![
        Span::styled(" quorate  ", theme.style(Tone::Accent).patch(band)),
        Span::styled(name.unwrap_or_else(|| "no kubeconfig".into()), theme.style(Tone::Heading).patch(band)),
    ];
    let mut api = Content::default();
    api.qualify(&world.api.freshness(now), now);
    let (tone, state) = match api.badge {
        Badge::Live(_) if is_api_degraded(&app.view.analysis) => (Tone::Warning, "degraded".into()),
        _ => api.badge.shown().unwrap_or((api.tone, api.headline)),
    };
    // A run that went wrong stays up here, in case nobody was looking at it.
    let run = world.run.as_ref().filter(|run| {
        run.ending.as_ref().is_none_or(|it| it.outcome != Outcome::Done && seconds_between(it.at, now) < 60.0)
    });
    let (mode_tone, mode) = match (&world.read_only, run) {
        _ if let Some(playhead) = &app.view.playhead => {
            let (tone, standing) = replay::standing(playhead);
            let of_own = run.filter(|it| it.ending.is_none()).map(|run| panes::run_standing(run).1);
            let action = of_own.or_else(|| world.runs().any(|run| run.live).then(|| "running".into()));
            (tone, action.map_or(standing.clone(), |action| format!("action {action}  {standing}")))
        }
        (Some(_), _) => (Tone::Accent, "read-only".into()),
        (None, Some(run)) => (Tone::Warning, format!("action {}", panes::run_standing(run).1)),
        (None, None) => (Tone::Faint, "actions on".into()),
    };
    let motion = app.view.playhead.as_ref().map(|it| it.motion);
    let failing = app.view.recorders.iter().find(|it| it.trouble.is_some());
    let failing = failing.map_or("", |it| if it.invitation.is_some() { "  not publishing" } else { "  not recording" });
    let (tone, source) = match &world.snapshot {
        Some(it) if it.possibly_stale => (Tone::Warning, "  possibly stale snapshot".into()),
        Some(it) if it.proven => {
            (Tone::Stale, it.as_of.map_or("  snapshot".into(), |at| format!("  snapshot {} old", age(at, now))))
        }
        Some(_) => (Tone::Warning, "  unproven snapshot".into()),
        None if matches!(motion, Some(PlayState::Silent { .. })) => (tone, String::new()),
        None if world.is_from_files() => (tone, String::new()),
        None if world.server.is_none() && !world.hosts.is_empty() => (tone, "  no kubeconfig".into()),
        None => (tone, format!("  API {state}")),
    };
    let right = vec![
        Span::styled(failing, theme.style(Tone::Warning)),
        Span::styled(source, theme.style(tone)),
        Span::styled(format!("  {}", mode.to_uppercase()), theme.style(mode_tone)),
        Span::raw("  "),
        clock_span(app, now),
    ];
    // A fact is shown whole or not at all: a cut number would be a wrong one.
    let platform = Platform::found(world).map(|it| it.name.clone());
    for fact in [platform, world.version.clone(), nodes]
        .into_iter()
        .flatten()
        .map(|fact| Span::styled(format!("  {fact}"), band))
    {
        if left.iter().chain(&right).chain([&fact]).map(Span::width).sum::<usize>() <= width.into() {
            left.push(fact);
        }
    }
    left.push(Span::styled(" ", band));
    spread(left, right, width)
}

/// The probe gets its answer, but other requests do not.
fn is_api_degraded(analysis: &Analysis) -> bool {
    let through_it = |gap: &Unchecked| sources::ALL.iter().any(|source| source.via != Via::Direct && source.owns(gap));
    analysis.unchecked.iter().any(|gap| gap.problem.is_transient() && (API_SERVER.owns(gap) || through_it(gap)))
        || analysis.findings_of(&api_server::AREA).any(|finding| finding.severity == Severity::Critical)
}

/// The same words from the first sight of a finding to its end, so that nobody has to read them twice.
fn advice(app: &App, diagnosis: &Diagnosis, fits: impl Fn(&str) -> bool) -> String {
    let key = |command| app.config.key(command);
    match (&diagnosis.action, key(Command::Actions), key(Command::Open)) {
        _ if let Some(run) = app.running() => clean(&format!("Under way: {}.", run.title)),
        _ if awaits_effect(app, diagnosis) => "The action is done. Wait a moment for its effect.".into(),
        (Some(offer), Some(key), _) if app.can_act() => {
            let start = match diagnosis.first {
                Some(first) => format!("{first} first. Then"),
                None if offer.is_stopgap() => "For now:".into(),
                None => "Fix:".into(),
            };
            clean(&format!("{start} press {key}. {}.", offer.title))
        }
        // Half a command is of no use.
        (Some(offer), _, Some(key)) if !fits(&diagnosis.advice) => {
            clean(&format!("Fix: {}. Press {key} for the command.", offer.title))
        }
        _ => diagnosis.advice.clone(),
    }
}

/// Its fix has just run, and it offers no other.
fn awaits_effect(app: &App, diagnosis: &Diagnosis) -> bool {
    let (words, findings) = &app.last_fix;
    let ending = app.view.world.run.as_ref().and_then(|run| run.ending.as_ref());
    ending.is_some_and(|it| it.outcome == Outcome::Done && seconds_between(it.at, app.view.at) < EFFECT_SECONDS)
        && matches!(&diagnosis.explained_by, Screen::Finding(id) if findings.contains(id))
        && diagnosis.tone == Tone::Critical
        && diagnosis.action.as_ref().is_none_or(|offer| offer.arguments == *words)
}

pub fn diagnosis_lines(app: &App, area: Rect, now: Time) -> Vec<Line<'static>> {
    let (diagnosis, theme) = (of_view(&app.view, now), &app.config.theme);
    let room = usize::from(area.width).saturating_sub(4);
    let block =
        |text: &str, tone| marked(&wrap_at_most(text, room, usize::from(area.height / 6).clamp(1, 4)), tone, theme);
    let analysis = &app.view.analysis;
    let mut lines = match app.outage.recovery(analysis, app.view.at) {
        Some(text) => block(&text, Tone::Fine),
        None if app.outage.is_recovering(analysis) && diagnosis.tone == Tone::Fine => {
            block("The cause is gone. Waiting to see everything come back", Tone::Loading)
        }
        None => Vec::new(),
    };
    lines.extend(block(&diagnosis.text, diagnosis.tone));
    let more = diagnosis.more.as_ref().map(|more| Span::styled(format!("  {more} "), theme.style(Tone::Warning)));
    let room = room.saturating_sub(more.as_ref().map_or(0, Span::width));
    let most = if area.height > TALL { 2 } else { 1 };
    let advice = advice(app, &diagnosis, |text| wrap(text, room).len() <= most);
    let advice = wrap_at_most(&advice, room, most);
    for (line, left) in advice.iter().zip((0..advice.len()).rev()) {
        let more = more.iter().filter(|_| left == 0).cloned().collect();
        lines.push(spread(vec![Span::raw(format!("   {line}"))], more, area.width));
    }
    lines.extend(diagnosis.waiting.iter().flat_map(|text| block(text, Tone::Critical)));
    let playhead = app.view.playhead.as_ref();
    let caption = playhead
        .and_then(|it| Some((Tone::Warning, it.flaw.as_ref()?)))
        .or(playhead.and_then(|it| Some((Tone::Accent, it.caption.as_ref()?))));
    for (tone, text) in caption.into_iter().filter(|_| area.height > TALL) {
        let wrapped = wrap_at_most(text, usize::from(area.width).saturating_sub(4), 3);
        lines.extend(wrapped.iter().map(|line| Line::styled(format!(" │ {line}"), theme.style(tone))));
    }
    lines
}

/// New pods and sessions take about this long.
const EFFECT_SECONDS: f64 = 30.0;
/// A screen with fewer rows gets the short forms.
pub const TALL: u16 = 18;
