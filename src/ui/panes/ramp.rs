//! A ramp under way: its steps, a chart of share and errors, and its gates.

use quorate_core::model::text::percent;
use quorate_core::model::{Progress, RampPoint, RampProgress, StepState, Verdict};

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::content::Content;

const LEAD: usize = 17;
const ROWS: usize = 2;

/// Bars of `ROWS` rows, top row first. Each shows the highest of its points, and anything above 0 shows.
fn bars(values: &[Option<f64>], top: f64, width: usize) -> [String; ROWS] {
    const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let width = width.min(values.len());
    let spans = (0..width).map(|i| &values[i * values.len() / width..(i + 1) * values.len() / width]);
    let heights: Vec<_> = spans.map(|span| span.iter().flatten().copied().reduce(f64::max)).collect();
    std::array::from_fn(|row| {
        let below = (ROWS - 1 - row) * 8;
        let cell = |height: &Option<f64>| match height.map(|it| (it / top * (ROWS * 8) as f64).ceil() as usize) {
            None if below == 0 => '·',
            Some(0) if below == 0 => '_',
            eighths => EIGHTHS[eighths.unwrap_or(0).saturating_sub(below).min(8)],
        };
        heights.iter().map(cell).collect()
    })
}

pub fn write(context: &Context, run: &Progress, ramp: &RampProgress, content: &mut Content) {
    let symbol = |tone| context.config.theme.symbol(tone);
    let step = |(title, state): &(String, StepState)| {
        let mark = match state {
            StepState::Waiting => "",
            StepState::Running => symbol(Tone::Loading),
            StepState::Done => symbol(Tone::Fine),
            StepState::Stopped => symbol(Tone::Critical),
        };
        format!("{mark}{}", title.split(':').next().unwrap_or_default())
    };
    content.write(Tone::Plain, "", &run.steps.iter().map(step).collect::<Vec<_>>().join("  "));
    if run.ending.is_none() {
        content.headline = ramp.standing.clone();
    }
    let highest = |value: fn(&RampPoint) -> Option<f64>| ramp.points.iter().filter_map(value).fold(0.0, f64::max);
    let top = highest(|it| Some(it.asked)).max(highest(|it| it.measured));
    type Series = (&'static str, Tone, fn(&RampPoint) -> Option<f64>, f64);
    let all: [Series; 3] = [
        ("asked", Tone::Accent, |it| Some(it.asked), top),
        ("measured", Tone::Plain, |it| it.measured, top),
        ("errors", Tone::Warning, |it| it.errors, highest(|it| it.errors)),
    ];
    for (name, tone, value, top) in all.into_iter().filter(|_| !ramp.points.is_empty()) {
        let values: Vec<_> = ramp.points.iter().map(value).collect();
        let now = values.last().copied().flatten().map_or("?".into(), |it| percent((it * 10.0).round() / 10.0));
        let top = top.max(5.0).ceil();
        let leads = [format!("{:>w$} ", percent(top), w = LEAD - 1), format!("{name:9}{now:7}")];
        for (lead, row) in leads.iter().zip(bars(&values, top, content.width.saturating_sub(LEAD + 1).max(1))) {
            content.add_line(tone, format!("{lead:LEAD$}│{row}"));
        }
    }
    if !ramp.points.is_empty() {
        let width = ramp.points.len().min(content.width.saturating_sub(LEAD + 1)).max("start now".len());
        content.add_line(
            Tone::Faint,
            format!("{:>w$} └start{:>rest$}", "0%", "now", w = LEAD - 1, rest = width - "start".len()),
        );
    }
    // Once it has ended, a gate that passed speaks of a share that may be gone.
    for gate in ramp.gates.iter().filter(|gate| run.ending.is_none() || gate.verdict != Verdict::Pass) {
        let tone = match gate.verdict {
            Verdict::Pass => Tone::Fine,
            Verdict::Unknown => Tone::Unknown,
            Verdict::Fail => Tone::Critical,
        };
        let lead = format!("{:1} {:w$}", symbol(tone), gate.name, w = LEAD - 2);
        content.write(if tone == Tone::Fine { Tone::Plain } else { tone }, &lead, &gate.detail);
    }
}
