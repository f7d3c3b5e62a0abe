//! The Logs pane, and the lines behind one folded row.

use std::sync::Arc;

use quorate_core::model::text::{clock, count, number};
use quorate_core::model::{Freshness, HOST_LOGS, Level, LogLine, LogSourceState, Time};
use quorate_core::sources::logs;

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row, problem_tone};
use crate::ui::log_tail::Group;
use crate::ui::screen::Screen;
use crate::ui::text_layout::clip;

const GAPS_SHOWN: usize = 2;

fn row(key: String, lines: Vec<Arc<LogLine>>, now: Time) -> Row {
    let Some(first) = lines.first() else { return Row::default() };
    let place = match lines.len() {
        1 => first.origin.place.clone(),
        n if lines.iter().all(|line| line.origin == first.origin) => format!("{} ×{}", first.origin.place, number(n)),
        n => format!("×{}", number(n)),
    };
    let tone = match first.level {
        _ if first.marker => Tone::Info,
        Level::Debug => Tone::Faint,
        Level::Info => Tone::Plain,
        Level::Warning => Tone::Warning,
        Level::Error => Tone::Critical,
    };
    // One long pod name must not push every message off the screen.
    let cells = [clock(first.time, now), clip(&first.origin.source, 18), clip(place.trim(), 22), gist(&first.text)];
    Row::new(key, tone, cells).opening(Screen::Lines(lines))
}

/// The message first: the time and level that a line begins with are on its row already.
fn gist(text: &str) -> String {
    let is_klog =
        text.starts_with(['I', 'W', 'E', 'F']) && text.bytes().skip(1).take(4).filter(u8::is_ascii_digit).count() == 4;
    let quoted = text.split_once(r#""msg":""#).filter(|(before, _)| before.starts_with(r#"{"level":"#));
    match (text.split_once("] ").filter(|_| is_klog), quoted) {
        (Some((_, message)), _) => message.into(),
        (None, Some((_, rest))) => rest.trim_end_matches(['}', '"']).replacen(r#"",""#, r#"  ""#, 1),
        (None, None) => text.into(),
    }
}

fn table(title: &str) -> Content {
    Content { hide_header: true, ..Content::table(title, ["TIME", "SOURCE", "FROM", "TEXT"], [0; 4]) }
}

pub fn pane(context: &Context, search: &str) -> Content {
    let (world, tail) = (&context.view.world, context.logs);
    let mut content = Content { wrap: tail.wrap, follow: tail.waiting().is_none(), ..table("Logs") };
    if world.is_offline() {
        let why = if world.is_from_files() { "manifests have no logs" } else { "a snapshot has no logs" };
        return content.with_verdict(Tone::Absent, why);
    }
    if context.view.playhead.as_ref().is_some_and(|it| it.lines.is_none()) {
        return content.with_verdict(Tone::Absent, "log text is not in this recording");
    }
    let row = |group: &Group| row(group.serial.to_string(), group.lines.clone(), context.now);
    content.fill(&tail.groups(search), context.focus, |group, key| key.parse() == Ok(group.serial), row);

    let following = world.log_sources.values().filter(|state| **state == LogSourceState::Following).count();
    let facts = [
        Some(tail.waiting().map_or_else(
            || format!("following {}", count(following, "source")),
            |new| format!("paused, {} new", number(new)),
        )),
        (context.view.streams_left_out > 0).then(|| format!("{} left out", number(context.view.streams_left_out))),
        (tail.level > Level::Debug).then(|| format!("{} and above", tail.level.word())),
        tail.unfolded.then(|| "unfolded".into()),
        (tail.evicted() > 0).then(|| format!("{} dropped", count(tail.evicted(), "older line"))),
    ];
    let unread = logs::gaps(world, true).iter().any(|gap| !gap.problem.is_absence());
    let tone = if tail.waiting().is_some() {
        Tone::Stale
    } else if unread {
        Tone::Unknown
    } else if following == 0 {
        Tone::Absent
    } else {
        Tone::Fine
    };
    content.verdict(tone, facts.into_iter().flatten().collect::<Vec<_>>().join(", "));

    let api = world.api.freshness(context.now);
    let files_only = world.context.is_none() && !world.log_sources.is_empty();
    let is_host =
        |(name, state): (&String, &LogSourceState)| name.starts_with(HOST_LOGS) && *state == LogSourceState::Following;
    let over_ssh = world.log_sources.iter().any(is_host);
    let opening = world.log_sources.values().any(|state| *state == LogSourceState::Opening)
        || world.pods.values().any(|p| p.is_loading());
    match &api {
        _ if over_ssh && !api.is_current() => content.badge = Badge::Live(" over ssh".into()),
        _ if world.hosts_loading() && following == 0 => content.qualify(&Freshness::Loading, context.now),
        _ if files_only && (following > 0 || world.hosts.is_empty()) => content.qualify(&Freshness::Live, context.now),
        Freshness::Failed(why) if following > 0 => {
            content.badge = Badge::Text(problem_tone(why.problem), format!("API {}", why.problem.label()))
        }
        Freshness::Live | Freshness::Slow { .. } if following == 0 && opening => {
            content.qualify(&Freshness::Loading, context.now)
        }
        _ => content.qualify(&api, context.now),
    }
    let gaps = logs::gaps(world, api.is_current());
    for gap in gaps.iter().take(GAPS_SHOWN) {
        content.note(problem_tone(gap.problem), format!("Not read: {}: {}.", gap.source, gap.reason));
    }
    if gaps.len() > GAPS_SHOWN {
        content.note(Tone::Faint, format!("And {} more; `quorate doctor` lists them.", gaps.len() - GAPS_SHOWN));
    }
    if content.rows.is_empty() && search.is_empty() && content.tone != Tone::Loading && api.is_current() {
        content.note(Tone::Faint, "No lines yet. The command `logs app=NAME` follows other pods.");
    }
    content
}

pub fn lines(context: &Context, lines: &[Arc<LogLine>], width: usize) -> Content {
    if let [only] = lines {
        return one_line(only, width);
    }
    let mut content = Content { wrap: true, ..table(&count(lines.len(), "log line")) };
    let numbered: Vec<_> = lines.iter().enumerate().collect();
    let row = |(i, line): &(usize, &Arc<LogLine>)| row(i.to_string(), vec![Arc::clone(line)], context.now);
    content.fill(&numbered, context.focus, |(i, _), key| key.parse() == Ok(*i), row);
    content
}

fn one_line(line: &LogLine, width: usize) -> Content {
    let mut content = Content { clipboard: Some(line.text.clone()), ..Content::text("Log line", width) };
    let origin = &line.origin;
    let container = origin.container.as_ref().map(|c| format!(" ({}/{}, container {})", c.namespace, c.pod, c.name));
    let from = format!("{} {}{}", origin.source, origin.place, container.unwrap_or_default());
    content.note(Tone::Faint, format!("{} {} from {from}", line.time, line.level.word()));
    content.write(Tone::Plain, "", &line.text);
    content
}
