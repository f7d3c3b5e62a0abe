//! The BGP pane, and one node's sessions.

use quorate_core::analysis::planes::needed_routes_missing;
use quorate_core::analysis::report;
use quorate_core::analysis::sessions::{BorrowedRow, NodeRow};
use quorate_core::model::text::{age, count, number, span};
use quorate_core::model::{Freshness, ObjectRef};
use quorate_core::rules::{routes, sessions};
use quorate_core::sources::{ROUTE_REACH, bgp_sessions};

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row, Sparkline, columns, problem_tone};
use crate::ui::screen::Screen;

fn freshness(context: &Context) -> Freshness {
    let world = &context.view.world;
    match context.calico_freshness() {
        known @ Freshness::Failed(_) => known,
        _ if context.view.analysis.network.routing.is_none() => {
            match world.freshness(&world.bgp_configs, context.now) {
                unread @ Freshness::Failed(_) => unread,
                _ => Freshness::Loading,
            }
        }
        known => known,
    }
}

pub fn pane(context: &Context) -> Content {
    let (view, analysis) = (context.view, &context.view.analysis);
    let mut content = Content::table("BGP", report::NODE_COLUMNS, [0, 3, 0, 0, 2, 1]);
    let missing = needed_routes_missing(&analysis.network.planes) > 0;
    let row = |node: &NodeRow| {
        Row::new(&node.name, node_tone(node, missing), report::node_cells(analysis, node, context.now))
            .opening(Screen::Node(node.name.clone()))
            .about(view.world.nodes.get(&node.name).map(|node| ObjectRef::node(&node.name)))
    };
    let nodes: Vec<_> = analysis.sessions.rows.iter().collect();
    content.fill(&nodes, context.focus, |node, key| node.name == key, |node| row(node));

    let trouble = context.worst(|code| routes::AREA.has(code) || sessions::AREA.has(code));
    let gap = bgp_sessions::failure(&analysis.facts(&view.world, context.now)).filter(|_| !content.rows.is_empty());
    let calm = match analysis.sessions.nodes_seen {
        0 => Tone::Unknown,
        _ if gap.is_some() => Tone::Unknown,
        // Too new to be a finding, but not yet fine.
        _ if !analysis.sessions.down.is_empty() => Tone::Loading,
        _ => Tone::Fine,
    };
    let tone = trouble.unwrap_or(calm);
    let (peak, up) = (view.history.iter().flatten().max().copied().unwrap_or(0), analysis.sessions.established);
    let sessions = match analysis.network.expected_sessions() {
        _ if peak <= up || trouble.is_none() || analysis.sessions.nodes_seen == 0 => report::sessions(analysis),
        0 => format!("{} → {} sessions up", number(peak), number(up)),
        _ => format!("{} → {}", number(peak), report::sessions(analysis)),
    };
    let reach = report::reach(analysis);
    match analysis.sessions.nodes_seen {
        _ if content.rows.is_empty() => {
            content.verdict(Tone::Absent, "BGP is not in use");
            let why = analysis.gap(&ROUTE_REACH);
            content.preface.extend(why.map(|gap| (Tone::Plain, format!("There are no sessions: {}.", gap.reason))));
        }
        _ if missing => content.verdict(Tone::Critical, format!("{reach}; {sessions}")),
        1.. if trouble.is_some() || calm != Tone::Fine => content.verdict(tone, &sessions),
        0 if analysis.sessions.rows.observed().any(|row| !row.sightings.is_empty()) => content.verdict(tone, reach),
        0 => content.verdict(tone, format!("{reach}; no session observed")),
        _ => content.verdict(tone, format!("{sessions}; {reach}")),
    }
    match freshness(context) {
        // A local socket goes on answering when the configuration cannot be read.
        Freshness::Failed(failure) if !content.rows.is_empty() => {
            content.verdict(trouble.unwrap_or(Tone::Unknown), format!("{sessions}; expected sessions unknown"));
            content.badge = Badge::Text(problem_tone(failure.problem), failure.problem.label().into());
        }
        freshness => content.qualify(&freshness, context.now),
    }
    if view.history.iter().any(Option::is_some) {
        let label = format!("Sessions up, last {} (0 to {})", span(2 * view.history.len() as u64), number(peak));
        let (points, caption) = (view.history.iter().copied().collect(), report::coverage(&analysis.sessions));
        content.sparkline = Some(Sparkline { label, points, caption });
    }
    if let Some(gap) = gap {
        content.note(problem_tone(gap.problem), format!("Not observed: {gap}"));
    }
    content
}

fn node_tone(node: &NodeRow, routes_needed: bool) -> Tone {
    match node.reach {
        Some((0, lacks)) if lacks > 0 && routes_needed => Tone::Critical,
        _ if node.bird_is_dead() || (node.up == 0 && node.down > 0) => Tone::Critical,
        _ if (node.lacks_routes() && routes_needed) || node.down > 0 => Tone::Warning,
        _ if node.is_seen() => Tone::Fine,
        _ if node.failure.is_some() => Tone::Unknown,
        _ => Tone::Plain,
    }
}

pub fn node(context: &Context, name: &str) -> Content {
    let (analysis, now) = (&context.view.analysis, context.now);
    let mut content = Content::titled(format!("Sessions of {name}"));
    content.object = context.view.world.nodes.get(name).map(|node| ObjectRef::node(&node.name));
    let Some(node) = analysis.sessions.row(name) else {
        return content.with_verdict(Tone::Absent, "it takes no part in BGP");
    };
    let current = node.is_seen();
    let row = |session: &BorrowedRow| Row {
        key: session.peer.to_string(),
        tone: match session.seen {
            None => Tone::Plain,
            Some(_) if !current => Tone::Stale,
            Some(_) if session.is_down() => Tone::Critical,
            Some(_) if session.is_up() && (session.via.is_some() || analysis.network.routing.is_none()) => Tone::Fine,
            Some(_) => Tone::Warning,
        },
        cells: report::session_cells(analysis, &session.owned(), now).into(),
        opens: session.peer_node.map(|name| Screen::Node(name.into())),
        object: None,
    };
    content.columns = columns(report::SESSION_COLUMNS, [0, 2, 4, 0, 1, 3, 0]);
    content.fill(&node.borrowed_sessions(&analysis.network), context.focus, |it, key| key.parse() == Ok(it.peer), row);

    let expected = analysis.network.routing.as_ref().map_or("?".into(), |_| number(node.expected));
    let up = if node.sightings.is_empty() { "not observed".into() } else { format!("{} up", number(node.up)) };
    let missing = needed_routes_missing(&analysis.network.planes) > 0;
    content.verdict(node_tone(node, missing), format!("{expected} expected, {up}"));
    if let Some(latest) = node.latest() {
        let (tone, prefix) = if latest.current { (Tone::Faint, "") } else { (Tone::Stale, "stale: ") };
        content.badge = Badge::Text(tone, format!("{prefix}{} {} ago", latest.source, age(latest.at, now)));
    }
    if let Some((learns, lacks)) = node.reach {
        let (learns, lacks) = (count(learns, "node"), number(lacks));
        let text = format!("By configuration it learns the routes of {learns} and lacks those of {lacks}.");
        content.note(Tone::Plain, text);
    }
    if node.latest().is_some_and(|it| it.sample.sessions.iter().any(|session| session.is_brief)) {
        content.note(Tone::Faint, "With so many sessions, route counts are read only for the selected one.");
    }
    node.failure.iter().for_each(|failure| content.explain(failure));
    content
}
