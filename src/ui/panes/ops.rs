//! The pane of KubeDB's EtcdOpsRequests, and one request in full.

use quorate_core::analysis::report;
use quorate_core::analysis::requests::{RequestReport, Standing};
use quorate_core::model::text::clock;
use quorate_core::model::{Failure, Freshness, ObjectRef, Problem};
use quorate_core::rules::kubedb::{AREA, ops_failed};
use quorate_engine::request_ref;

use super::render_context::{Context, severity_tone};
use crate::config::theme::Tone;
use crate::ui::content::{Content, Row};
use crate::ui::screen::Screen;

fn tone(report: &RequestReport) -> Tone {
    match (report.standing, report.request.phase.as_str()) {
        _ if !report.lapses.is_empty() => Tone::Warning,
        (Standing::Over, "Successful") => Tone::Fine,
        (Standing::Stuck, _) | (_, "Failed") => Tone::Warning,
        (Standing::Over, _) => Tone::Absent,
        (Standing::Running, _) => Tone::Loading,
        (Standing::Queued | Standing::Waiting, _) => Tone::Info,
    }
}

fn object(report: &RequestReport) -> Option<ObjectRef> {
    report.request.key.split_once('/').map(|(namespace, name)| request_ref(namespace, name))
}

fn freshness(context: &Context) -> Freshness {
    let world = &context.view.world;
    if world.kubedb.wanted {
        world.freshness(&world.kubedb.requests, context.now)
    } else {
        Freshness::Failed(Failure::new(Problem::NotConfigured, "no live cluster is being read", "Pass --kubeconfig."))
    }
}

pub fn pane(context: &Context, zoomed: bool) -> Content {
    let analysis = &context.view.analysis;
    let mut content =
        Content { wrap: true, ..Content::table("Ops requests", report::REQUEST_COLUMNS, [0, 4, 0, 3, 2, 1, 0]) };
    for it in &analysis.requests {
        let row = Row::new(&it.request.key, tone(it), report::request_cells(analysis, it));
        content.rows.push(row.opening(Screen::Request(it.request.key.clone())).about(object(it)));
    }
    let running = || analysis.requests.iter().filter(|it| it.request.is_running());
    let calm = if running().next().is_some() { Tone::Loading } else { Tone::Fine };
    content.verdict(context.worst(|code| AREA.has(code)).unwrap_or(calm), report::requests(analysis));
    let notes = analysis.findings_of(&AREA).filter(|finding| finding.code != ops_failed::CODE);
    content.preface.extend(notes.map(|finding| (severity_tone(finding.severity), finding.summary.clone())));
    for it in running().filter(|_| zoomed).take(2) {
        content.preface.extend(report::request_grid(analysis, it).into_iter().map(|line| (Tone::Plain, line)));
    }
    content.qualify(&freshness(context), context.now);
    content
}

pub fn request(context: &Context, key: &str, width: usize) -> Content {
    let (analysis, mut content) = (&context.view.analysis, Content::text(key, width));
    let Some(it) = analysis.requests.iter().find(|it| it.request.key == key) else {
        return content.with_verdict(Tone::Absent, "it no longer exists");
    };
    let [_, kind, phase, elapsed, ..] = report::request_cells(analysis, it);
    let shown =
        analysis.database(&it.request.database).map_or("it cannot be asked".into(), |cluster| cluster.standing());
    content.verdict(tone(it), format!("{kind}, {phase}, {elapsed}"));
    content.object = object(it);
    it.lapses.iter().for_each(|text| content.write(Tone::Warning, "etcd showed    ", text));
    for (name, fact) in [("Database", &it.request.database), ("Operator says", &it.detail), ("etcd shows", &shown)] {
        if !fact.is_empty() {
            content.write(Tone::Plain, &format!("{name:15}"), fact);
        }
    }
    let grid = report::request_grid(analysis, it);
    if !grid.is_empty() {
        content.section("Members");
        grid.iter().for_each(|line| content.write(Tone::Plain, "", line));
    }
    content.section("Conditions");
    for condition in &it.request.conditions {
        let at = condition.at.map(|at| clock(at, context.now)).unwrap_or_default();
        let text = format!("{} {}", condition.step, condition.about.as_deref().unwrap_or(&condition.message));
        content.write(if condition.holds { Tone::Plain } else { Tone::Accent }, &format!("{at} "), &text);
    }
    content.qualify(&freshness(context), context.now);
    content
}
