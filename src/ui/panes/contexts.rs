//! The kubeconfig's contexts, each with its cluster's verdict.

use std::collections::BTreeMap;

use quorate_core::model::Severity;
use quorate_core::model::text::{age, clean};

use super::render_context::{Context, severity_tone};
use crate::config::theme::Tone;
use crate::setup::{CheckReport, Grade};
use crate::ui::content::{Badge, Content, Row};
use crate::ui::screen::Screen;

fn tone(report: &CheckReport) -> Tone {
    match report.grade {
        Grade::Failed(severity) => severity_tone(severity),
        Grade::Incomplete => Tone::Unknown,
        Grade::Fine if report.findings.iter().any(|it| it.severity == Severity::Warning) => Tone::Warning,
        Grade::Fine => Tone::Fine,
    }
}

pub fn list(context: &Context, all: &[[String; 3]], reports: &BTreeMap<String, CheckReport>) -> Content {
    let mut content =
        Content { wrap: true, ..Content::table("Contexts", ["NAME", "CLUSTER", "USER", "STATE"], [0, 1, 2, 0]) };
    content.headline = "each reconnects; the kubeconfig is not changed".into();
    for [name, cluster, user] in all {
        let is_open = context.view.world.context == Some(clean(name));
        let (tone, state) = reports.get(name).map_or((Tone::Loading, "checking"), |it| (tone(it), &it.summary));
        let cells =
            [format!("{name}{}", if is_open { " (open)" } else { "" }).as_str(), cluster, user, state].map(clean);
        content.rows.push(Row::new(clean(name), tone, cells).opening(Screen::SwitchContext(name.clone())));
    }
    let oldest = reports.values().map(|report| report.time).min();
    content.badge =
        Badge::Text(Tone::Faint, oldest.map(|at| format!("{} old", age(at, context.now))).unwrap_or_default());
    content
}
