//! `quorate status control-plane`.

use quorate_core::analysis::report::control_plane;
use quorate_engine::View;
use serde_json::json;

use super::Answer;
use crate::cli::output::{finding_line, table};

pub fn answer(view: &View) -> Answer {
    let analysis = &view.analysis;
    let parts = control_plane::parts(&analysis.facts(&view.world, view.now()), analysis);
    let (health, headline) = control_plane::headline(&parts);
    let findings: Vec<_> = analysis.findings_and_causes(|it| control_plane::part_of(it).is_some()).collect();
    let cells = parts.iter().map(|part| match part.finding {
        Some(finding) => [part.name.into(), part.health.word().into(), finding.subject.clone()],
        None => [part.name.into(), part.health.word().into(), part.detail.clone()],
    });
    let mut text = vec![format!("Control plane: {headline}"), table(["PART", "HEALTH", "DETAIL"], cells)];
    text.extend(findings.iter().copied().map(finding_line));
    Answer { json: json!({ "health": health, "parts": parts, "findings": findings }), text }
}
