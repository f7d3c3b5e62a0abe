//! `quorate status ops`.

use quorate_core::analysis::report;
use quorate_core::analysis::requests::RequestReport;
use quorate_core::rules::kubedb::kubedb_paused;
use quorate_engine::View;
use serde_json::json;

use super::Answer;
use crate::cli::output::{finding_line, table};

pub(super) fn answer(view: &View) -> Answer {
    let (analysis, kubedb) = (&view.analysis, &view.world.kubedb);
    let mut text = vec![match (&kubedb.requests.value, &kubedb.requests.failure) {
        (Some(_), _) => format!("Ops requests: {}", report::requests(analysis)),
        (None, why) => format!("Ops requests: {}", why.as_ref().map_or("nothing to show", |why| &why.detail)),
    }];
    let rows = analysis.requests.iter().map(|it| report::request_cells(analysis, it));
    text.extend((!analysis.requests.is_empty()).then(|| table(report::REQUEST_COLUMNS, rows)));
    for running in analysis.requests.iter().filter(|it| it.request.is_running() && !it.grid.is_empty()) {
        text.push(format!("\n{}\n{}", running.request.key, report::request_grid(analysis, running).join("\n")));
    }
    text.extend(analysis.findings.iter().filter(|finding| finding.code == kubedb_paused::CODE).map(finding_line));
    let request = |it: &RequestReport| {
        let steps = |states: &Vec<Option<bool>>| {
            let word = |done| json!(if done { "done" } else { "running" });
            let known = it.steps.iter().zip(states).filter_map(|(step, done)| Some((step.clone(), done.map(word)?)));
            known.collect::<serde_json::Map<_, _>>()
        };
        json!({
            "name": it.request.key,
            "database": it.request.database,
            "type": it.request.kind,
            "phase": it.request.phase,
            "standing": it.standing.word(),
            "detail": it.detail,
            "elapsed_seconds": it.span.map(|(from, to)| to.as_second() - from.as_second()),
            "members": it.grid.iter().map(|(pod, states)| json!({ "pod": pod, "steps": steps(states) })).collect::<Vec<_>>(),
            "warnings": it.lapses,
        })
    };
    let databases: Vec<_> = kubedb
        .databases
        .iter()
        .map(|it| json!({ "name": it.key, "phase": it.phase, "paused": it.paused_since.is_some() }))
        .collect();
    let requests: Vec<_> = analysis.requests.iter().map(request).collect();
    Answer { json: json!({ "installed": kubedb.is_installed(), "requests": requests, "databases": databases }), text }
}
