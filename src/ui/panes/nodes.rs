//! The Nodes pane.

use quorate_core::analysis::node_states::NodeState;
use quorate_core::analysis::report::nodes;
use quorate_core::model::text::{count, number};
use quorate_core::model::{Changed, Node, ObjectRef, Severity, World};
use quorate_core::rules::nodes::AREA;

use super::render_context::{Context, severity_tone};
use crate::config::theme::Tone;
use crate::ui::content::{Content, Row};
use crate::ui::screen::Screen;

fn tone(node: &Node, state: Option<&NodeState>) -> Tone {
    match state {
        Some(NodeState::Pressure(_)) => Tone::Warning,
        Some(_) => Tone::Critical,
        None if !node.ready => Tone::Loading,
        None if node.cordoned => Tone::Info,
        None => Tone::Fine,
    }
}

pub fn pane(context: &Context) -> Content {
    let (world, analysis) = (&context.view.world, &context.view.analysis);
    let groups = &analysis.node_groups;
    let mut content = Content::table("Nodes", nodes::COLUMNS, [0, 0, 1, 2, 3, 4]);
    let row = |(node, state): &(&Node, Option<&NodeState>)| {
        let object = ObjectRef::node(&node.name);
        let tainted = nodes::taint_finding(analysis, node).filter(|_| state.is_none());
        let tone = tainted.map_or_else(|| tone(node, *state), |finding| severity_tone(finding.severity));
        Row::new(&node.name, tone, nodes::cells(analysis, node, *state))
            .opening(Screen::Describe(object.clone()))
            .about(object)
    };
    content.fill(&nodes::in_order(world, groups), context.focus, |(node, _), key| node.name == key, row);
    content.preface.extend(groups.iter().map(|group| (Tone::Plain, nodes::describe(group, context.now))));
    // The groups already say which nodes are not ready.
    let notes: Vec<_> = analysis
        .unsilenced()
        .findings_of(&AREA)
        .filter(|it| it.severity < Severity::Info && groups.is_empty())
        .collect();
    let others = if notes.is_empty() { String::new() } else { format!(", but {}", count(notes.len(), "problem")) };
    content.preface.extend(notes.iter().map(|finding| (severity_tone(finding.severity), finding.summary.clone())));
    // A few nodes that are not ready are ordinary, but no reason for a green mark.
    let calm = if world.nodes.iter().all(|node| node.ready) && groups.is_empty() && !content.rows.is_empty() {
        Tone::Fine
    } else {
        Tone::Info
    };
    content.verdict(
        context.worst(|code| AREA.has(code)).unwrap_or(calm),
        nodes::headline(world, groups) + &others + &fall(world),
    );
    content.qualify(&world.freshness(&world.nodes, context.now), context.now);
    content
}

/// `; nodes 9 → 5`, if some were seen to go.
fn fall(world: &World) -> String {
    let edits =
        world.changes.iter().filter_map(|it| if let Changed::Node(edit) = &it.what { Some(edit) } else { None });
    let gone = edits.map(|edit| isize::from(edit.after.is_none()) - isize::from(edit.before.is_none())).sum::<isize>();
    let now = world.nodes.value.as_ref().map_or(0, |all| all.len());
    if gone > 0 { format!("; nodes {} → {}", number(now + gone.unsigned_abs()), number(now)) } else { String::new() }
}
