//! The pane of load balancers and traffic routes, and one Service's links.

use quorate_core::analysis::balancers::report::{self, Branch};
use quorate_core::analysis::balancers::{Link, LinkState};
use quorate_core::analysis::traffic;
use quorate_core::model::text::{age, names};
use quorate_core::model::{Failure, Freshness, ObjectRef, Problem};
use quorate_core::rules;
use quorate_core::sources::yandex_cloud;

use super::render_context::{Context, severity_tone};
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row, problem_tone};
use crate::ui::screen::Screen;

/// Under each Service in the pane. Its own page lists all.
const TARGETS_SHOWN: usize = 12;
const NOTES_SHOWN: usize = 2;

fn tone(state: LinkState) -> Tone {
    match state {
        LinkState::Broken => Tone::Critical,
        LinkState::Suspect => Tone::Warning,
        LinkState::Unread => Tone::Unknown,
        LinkState::Fine => Tone::Fine,
    }
}

/// Running text is coloured only where something is wrong.
fn text_tone(state: LinkState) -> Tone {
    if state == LinkState::Fine { Tone::Plain } else { tone(state) }
}

fn service_ref(key: &str) -> Option<ObjectRef> {
    key.split_once('/').map(|(namespace, name)| ObjectRef::of("v1", "Service", Some(namespace), name))
}

fn row(Branch { state, cells, service, node }: Branch) -> Row {
    let key = format!("{} {}", service.as_deref().unwrap_or_default(), cells[0]);
    let object = node.as_deref().map(ObjectRef::node).or_else(|| service_ref(service.as_ref()?));
    let opens = node.map(Screen::Node).or(service.map(Screen::Service));
    Row::new(key, state.map_or(Tone::Plain, tone), cells).opening(opens).about(object)
}

/// Both halves are polled, so the badge is the age of the older.
fn qualify(context: &Context, content: &mut Content) {
    let world = &context.view.world;
    let freshness = match (world.exposure.at, &world.exposure.failure) {
        _ if !world.wants_balancers && world.nodes.is_loading() && !world.is_offline() => Freshness::Loading,
        _ if !world.wants_balancers => {
            let next_step =
                "For a live cluster there, pass --yandex-folder; docs/reference/load-balancers.md has the rest.";
            Freshness::Failed(Failure::new(Problem::NotConfigured, "no node is seen to be in Yandex Cloud", next_step))
        }
        (None, None) => Freshness::Loading,
        (None, Some(why)) => Freshness::Failed(why.clone()),
        (Some(since), Some(why)) => Freshness::Stale { since, why: why.clone() },
        (Some(_), None) => world.api.freshness(context.now),
    };
    content.qualify(&freshness, context.now);
    if let Some(at) =
        [world.exposure.at, world.cloud.at].into_iter().flatten().min().filter(|_| freshness == Freshness::Live)
    {
        content.badge = Badge::Text(Tone::Faint, age(at, context.now));
    }
}

pub fn pane(context: &Context, zoomed: bool) -> Content {
    let (world, analysis) = (&context.view.world, &context.view.analysis);
    let (bindings, routes) = (&analysis.balancers, traffic::rows(world));
    let mut content =
        Content { hide_header: !zoomed, ..Content::table("Load balancers", report::COLUMNS, [0, 0, 1, 2]) };
    let mut shares: Vec<_> = routes.iter().map(|(_, cells)| format!("{} at {}", cells[0], cells[2])).collect();
    shares.dedup();
    let is_all_read = routes.iter().all(|(is_read, _)| *is_read);
    for (is_read, [name, place, share, weights, note]) in routes {
        let tone = if note.is_empty() { Tone::Plain } else { Tone::Warning };
        let (key, opens) = (format!("{name} {place}"), Screen::Typing(format!("do traffic set {name} ")));
        let cells = [format!("traffic {name}"), [share, weights, note].join("  ").trim().into(), place, String::new()];
        content.rows.push(Row::new(key, if is_read { tone } else { Tone::Unknown }, cells).opening(opens));
    }
    let targets = if zoomed { TARGETS_SHOWN } else { 0 };
    content.rows.extend(report::tree(world, bindings, None, targets).into_iter().map(row));

    let is_ours = |code| rules::traffic::AREA.has(code) || rules::balancers::AREA.has(code);
    let notes = analysis.findings.iter().filter(|it| is_ours(it.code) && !it.subject.starts_with("Service/"));
    let notes: Vec<_> = notes.map(|it| (severity_tone(it.severity), it.summary.clone())).collect();
    let rest = notes.len().saturating_sub(NOTES_SHOWN);
    content.preface.extend(notes.into_iter().take(NOTES_SHOWN));
    content.preface.extend((rest > 0).then(|| (Tone::Faint, format!("And {rest} more among the findings."))));
    if !world.wants_balancers && !shares.is_empty() {
        let calm = if is_all_read { Tone::Plain } else { Tone::Unknown };
        return content.with_verdict(context.worst(is_ours).unwrap_or(calm), names(&shares, 3));
    }
    let is_cut_off = bindings.services.iter().any(|it| it.links.iter().any(|link| link.name == Link::POD_NETWORK));
    let gap = yandex_cloud::failure(world);
    let calm = match &gap {
        _ if is_cut_off => Tone::Critical,
        Some(why) => problem_tone(why.problem),
        None if world.cloud.value.is_none() => Tone::Loading,
        None if !is_all_read => Tone::Unknown,
        None => Tone::Fine,
    };
    content.verdict(context.worst(is_ours).filter(|_| !is_cut_off).unwrap_or(calm), report::headline(bindings));
    if let Some(why) = gap {
        content.headline += &format!("; cloud {}", why.problem.label());
        if zoomed {
            content.explain(&why);
        }
    }
    qualify(context, &mut content);
    content
}

pub fn service(context: &Context, key: &str, width: usize) -> Content {
    let (world, bindings) = (&context.view.world, &context.view.analysis.balancers);
    let mut content = Content::text(key, width);
    let Some(binding) = bindings.services.iter().find(|it| it.service.key == key) else {
        return content.with_verdict(Tone::Absent, "it no longer asks for a load balancer");
    };
    match binding.weakest() {
        Some(link) => content.verdict(tone(link.state), format!("{} at {}", link.state.word(), link.name)),
        None => content.verdict(Tone::Fine, "no broken link"),
    }
    (content.object, content.clipboard) = (service_ref(key), binding.weakest().and_then(|link| link.fix.clone()));
    content.preface.extend(content.clipboard.iter().map(|fix| (Tone::Accent, format!("Fix: {fix}"))));
    for link in &binding.links {
        let lead = format!("{:1} {:16}", context.config.theme.symbol(tone(link.state)), link.name);
        content.write(text_tone(link.state), &lead, &link.detail);
    }
    let tree = report::tree(world, bindings, Some(key), usize::MAX);
    if tree.len() > 1 {
        content.section("In the cloud");
    }
    for Branch { state, cells: [name, rest @ ..], .. } in tree.into_iter().skip(1) {
        let rest: Vec<_> = rest.into_iter().filter(|cell| !cell.is_empty()).collect();
        content.write(state.map_or(Tone::Plain, text_tone), &format!("{name}  "), &rest.join(", "));
    }
    qualify(context, &mut content);
    content
}
