//! The Logs pane, and the lines behind one folded row.

use std::sync::Arc;

use quorate_core::analysis::unchecked::{is_news, log_gaps};
use quorate_core::model::text::{clock, count, number};
use quorate_core::model::{Freshness, HOST_LOGS, Level, LogLine, LogSourceState, Time};

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::log_tail::Group;
use crate::ui::screen::Screen;
use crate::ui::sheet::{Row, Sheet, columns, problem_tone};

const GAPS_SHOWN: usize = 2;

fn row(key: String, lines: Vec<Arc<LogLine>>, now: Time) -> Row {
    let Some(first) = lines.first() else { return Row::default() };
    let place = match lines.len() {
        1 => first.origin.place.clone(),
        n if lines.iter().all(|line| line.origin == first.origin) => format!("{} ×{}", first.origin.place, number(n)),
        n => format!("×{}", number(n)),
    };
    let tone = match first.level {
        _ if first.marker => Tone::Stale,
        Level::Debug => Tone::Faint,
        Level::Info => Tone::Plain,
        Level::Warning => Tone::Warning,
        Level::Error => Tone::Critical,
    };
    // One long pod name must not push every message off the screen.
    let place = crate::ui::words::clip(place.trim(), 22);
    let cells =
        vec![clock(first.time, now), crate::ui::words::clip(&first.origin.source, 18), place, gist(&first.text)];
    Row { key, tone, cells, opens: Some(Screen::Lines(lines)), object: None }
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

fn table(title: &str) -> Sheet {
    Sheet { columns: columns(["TIME", "SOURCE", "FROM", "TEXT"], [0; 4]), hide_header: true, ..Sheet::titled(title) }
}

pub fn pane(context: &Context, search: &str) -> Sheet {
    let (world, tail) = (&context.view.world, context.logs);
    let mut sheet = Sheet { wrap: tail.wrap, follow: tail.waiting().is_none(), ..table("Logs") };
    if world.is_offline() {
        sheet.verdict(
            Tone::Absent,
            if world.is_from_files() { "manifests have no logs" } else { "a snapshot has no logs" },
        );
        return sheet;
    }
    if context.view.playhead.as_ref().is_some_and(|it| it.lines.is_none()) {
        sheet.verdict(Tone::Absent, "log text is not in this recording");
        return sheet;
    }
    let row = |group: &Group| row(group.serial.to_string(), group.lines.clone(), context.now);
    sheet.fill(&tail.groups(search), context.focus, |group, key| key.parse() == Ok(group.serial), row);

    let following = world.log_sources.values().filter(|state| **state == LogSourceState::Following).count();
    let gaps = log_gaps(world);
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
    let unread = gaps.iter().any(|gap| !gap.problem.is_absence());
    let tone = if tail.waiting().is_some() {
        Tone::Stale
    } else if unread {
        Tone::Unknown
    } else if following == 0 {
        Tone::Absent
    } else {
        Tone::Fine
    };
    sheet.verdict(tone, facts.into_iter().flatten().collect::<Vec<_>>().join(", "));

    let api = world.api.freshness(context.now);
    let files_only = world.context.is_none() && !world.log_sources.is_empty();
    let is_host =
        |(name, state): (&String, &LogSourceState)| name.starts_with(HOST_LOGS) && *state == LogSourceState::Following;
    let over_ssh = world.log_sources.iter().any(is_host);
    let opening = world.log_sources.values().any(|state| *state == LogSourceState::Opening)
        || world.pods.values().any(|p| p.is_loading());
    match &api {
        _ if over_ssh && !api.is_current() => sheet.badge = (Tone::Faint, "live over ssh".into()),
        _ if world.hosts_loading() && following == 0 => sheet.qualify(&Freshness::Loading, context.now),
        _ if files_only && (following > 0 || world.hosts.is_empty()) => sheet.qualify(&Freshness::Live, context.now),
        Freshness::Failed(why) if following > 0 => {
            sheet.badge = (problem_tone(why.problem), format!("API {}", why.problem.label()))
        }
        Freshness::Live | Freshness::Slow { .. } if following == 0 && opening => {
            sheet.qualify(&Freshness::Loading, context.now)
        }
        _ => sheet.qualify(&api, context.now),
    }
    let worth_telling: Vec<_> = gaps.iter().filter(|gap| is_news(gap, api.is_current())).collect();
    for gap in worth_telling.iter().take(GAPS_SHOWN) {
        let line = format!("Not read: {}: {}.", gap.source, gap.reason);
        sheet.preface.push((problem_tone(gap.problem), line));
    }
    if worth_telling.len() > GAPS_SHOWN {
        sheet.preface.push((
            Tone::Faint,
            format!("And {} more; `quorate doctor` lists them.", worth_telling.len() - GAPS_SHOWN),
        ));
    }
    if sheet.rows.is_empty() && search.is_empty() && sheet.tone != Tone::Loading && api.is_current() {
        sheet.preface.push((Tone::Faint, "No lines yet. The command `logs app=NAME` follows other pods.".into()));
    }
    sheet
}

pub fn lines(context: &Context, lines: &[Arc<LogLine>], width: usize) -> Sheet {
    let mut sheet = Sheet { wrap: true, ..table(&count(lines.len(), "log line")) };
    if let [only] = lines {
        let container =
            only.origin.container.as_ref().map(|c| format!(" ({}/{}, container {})", c.namespace, c.pod, c.name));
        let about = format!(
            "{} {} from {} {}{}",
            only.time,
            only.level.word(),
            only.origin.source,
            only.origin.place,
            container.unwrap_or_default()
        );
        sheet = Sheet {
            preface: vec![(Tone::Faint, about)],
            clipboard: Some(only.text.clone()),
            ..Sheet::titled("Log line")
        };
        sheet.write(Tone::Plain, "", &only.text, width);
        return sheet;
    }
    let row = |(i, line): &(usize, &Arc<LogLine>)| row(i.to_string(), vec![Arc::clone(line)], context.now);
    sheet.fill(&lines.iter().enumerate().collect::<Vec<_>>(), context.focus, |(i, _), key| key.parse() == Ok(*i), row);
    sheet
}
