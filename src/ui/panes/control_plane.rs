//! The Control plane pane.

use quorate_core::analysis::report::control_plane::{self, Health};
use quorate_core::model::Freshness;

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::content::{Content, Row};
use crate::ui::screen::Screen;

fn tone(health: Health) -> Tone {
    match health {
        Health::Critical => Tone::Critical,
        Health::Warning => Tone::Warning,
        Health::Unknown => Tone::Unknown,
        Health::Loading => Tone::Loading,
        Health::Ok => Tone::Fine,
        Health::NotVisible => Tone::Absent,
    }
}

pub fn pane(context: &Context) -> Content {
    let (world, analysis) = (&context.view.world, &context.view.analysis);
    let parts = control_plane::parts(&analysis.facts(world, context.now), analysis);
    let mut content = Content { wrap: true, ..Content::table("Control plane", control_plane::COLUMNS, [0, 0]) };
    let (health, headline) = control_plane::headline(&parts);
    let freshness = world.api.freshness(context.now);
    content.verdict(tone(health), &headline);
    content.qualify(&freshness, context.now);
    // Why the API server does not answer is this pane's own news.
    if health <= Health::Warning {
        content.verdict(tone(health), headline);
        content.preface.clear();
    } else if let Freshness::Stale { why, .. } = &freshness {
        content.fail(why);
    }
    for part in parts.into_iter().filter(|part| part.finding.is_some() || freshness.is_current()) {
        let row = Row::new(part.name, tone(part.health), [part.name.into(), part.detail]);
        let row = row.opening(part.finding.map(|finding| Screen::Finding(finding.id.clone())));
        content.rows.push(row.about(part.finding.and_then(|finding| context.object_of(finding))));
    }
    content
}
