//! A plan in words, the same for the console and the command line.

use std::collections::BTreeSet;

use crate::model::text::{clean, count, names};
use crate::model::{Job, Locking, ObjectRef, Op, Overrides, Plan, Recipe, Verdict, blocking};

const DIFF_LINES: usize = 30;
const STEP_LINES: usize = 30;
const LEADING_STEPS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    Plain,
    Warning,
    Guard(Verdict),
    /// A guard that does not pass, and is overridden.
    Overridden,
}

/// The second part is a lead, under which the rest of the text hangs.
type Line = (Weight, String, String);

pub struct Section {
    pub heading: &'static str,
    pub lines: Vec<Line>,
}

fn plain(text: impl Into<String>) -> Line {
    (Weight::Plain, String::new(), text.into())
}

fn shortened(mut lines: Vec<Line>, most: usize) -> Vec<Line> {
    let rest = lines.len().saturating_sub(most);
    lines.truncate(most);
    lines.extend((rest > 0).then(|| plain(format!("and {rest} more; -o json lists all"))));
    lines
}

/// Where all of it is about the target, that is named once.
fn diff(recipe: &Recipe) -> Vec<Line> {
    let prefix = format!("{} ", recipe.target);
    let indented = |text: &str| (Weight::Plain, "  ".to_owned(), text.to_owned());
    match recipe.diff.iter().map(|text| text.strip_prefix(&prefix).map(indented)).collect::<Option<Vec<_>>>() {
        Some(own) if own.len() > 1 => [plain(&recipe.target)].into_iter().chain(own).collect(),
        _ => recipe.diff.iter().map(plain).collect(),
    }
}

pub fn sections(plan: &Plan, overrides: &Overrides) -> Vec<Section> {
    let recipe = &plan.recipe;
    let warning = |text| (Weight::Warning, String::new(), text);
    let steps = recipe.steps.iter().enumerate().map(|(i, step)| {
        let state = if plan.finished[i] {
            " (done)"
        } else if plan.in_effect[i] {
            " (already so)"
        } else {
            ""
        };
        (Weight::Plain, format!("{}. ", i + 1), format!("{}{state}", step.title))
    });
    let mut guards: Vec<_> = plan.guards.iter().collect();
    guards.sort_by_key(|guard| std::cmp::Reverse(guard.verdict));
    let widest = guards.iter().map(|guard| guard.name.len()).fold(10, usize::max);
    let guards = guards.into_iter().map(|guard| {
        let finality = if guard.passes() || guard.overridable { "" } else { " It cannot be overridden." };
        let (weight, word, more) = match guard.overridden(overrides) {
            Some(reason) => (Weight::Overridden, "override", format!(" Overridden: {reason}")),
            None => (Weight::Guard(guard.verdict), guard.verdict.word(), finality.into()),
        };
        (weight, format!("{word:9}{:widest$} ", guard.name), format!("{}{more}", guard.detail))
    });
    let lock = match &plan.lock {
        Locking::Lease(lease) => plain(format!("The Lease {lease} keeps other responders out.")),
        Locking::None => plain("None is needed."),
        Locking::Local(why) => warning(format!("{}. Tell other responders yourself.", Locking::warning(why))),
    };
    let undo = if recipe.undo.possible { recipe.undo.how.clone() } else { format!("None. {}", recipe.undo.how) };
    let warnings = plan.warnings.iter().cloned().map(warning);
    let procedure = recipe.steps.iter().filter(|_| recipe.job.is_manual()).flat_map(|step| &step.by_hand);
    let all = [
        ("Changes", shortened(diff(recipe), DIFF_LINES)),
        ("Blast radius", recipe.blast_radius.iter().map(plain).chain(warnings).collect()),
        ("Procedure", procedure.map(plain).collect()),
        ("Steps", shortened(steps.collect(), STEP_LINES)),
        ("Guards", guards.collect()),
        ("Lock", vec![lock]),
        ("Undo", vec![plain(undo)]),
    ];
    let section = |(heading, lines): (_, Vec<Line>)| Section {
        heading,
        lines: lines.into_iter().map(|(weight, lead, text)| (weight, lead, clean(&text))).collect(),
    };
    let mut all: Vec<_> = all.into_iter().filter(|(_, lines)| !lines.is_empty()).map(section).collect();
    // A few steps are the best summary. Many would push the rest off the screen.
    all.sort_by_key(|it| it.heading != "Steps" || it.lines.len() > LEADING_STEPS);
    all
}

fn deleted(op: &Op) -> Option<&ObjectRef> {
    if let Op::Delete { object, .. } = op { Some(object) } else { None }
}

/// What stands beside the confirmation: what is lost, how much changes, and whether there is a way back.
pub fn stakes(recipe: &Recipe) -> String {
    let objects = |verb: &str, noun: &str, of: fn(&Op) -> Option<&ObjectRef>| {
        let all: BTreeSet<_> = recipe.steps.iter().filter_map(|step| of(&step.op)).map(ToString::to_string).collect();
        (!all.is_empty()).then(|| format!("{verb} {}", count(all.len(), noun)))
    };
    let effects = [
        objects("changes", "object", |op| match op {
            Op::Edit(edit) => Some(&edit.object),
            Op::Replace { object, .. } | Op::Approve { object, .. } => Some(object),
            _ => None,
        }),
        objects("creates", "object", |op| if let Op::Create { object, .. } = op { Some(object) } else { None }),
        objects("deletes", "object", |op| deleted(op).filter(|object| object.kind != "Pod")),
        objects("restarts", "pod", |op| deleted(op).filter(|object| object.kind == "Pod")),
    ];
    let effects: Vec<_> = effects.into_iter().flatten().collect();
    let extent = match &recipe.job {
        _ if !recipe.losses.is_empty() => recipe.losses.join(" "),
        Job::Objects { .. } if !effects.is_empty() => format!("It {}.", effects.join(" and ")),
        _ => format!("It has {}.", count(recipe.steps.len(), "step")),
    };
    let stays = |op: &Op| matches!(op, Op::Create { object, .. } if object.outlasts_undo());
    let way_back = match (&recipe.job, recipe.undo.possible) {
        (Job::Rebuild(_), true) => "Once an API server starts, it cannot be undone.",
        (Job::Save { .. } | Job::Backup { .. } | Job::Manual(_), _) => "It changes no data.",
        (_, true) if recipe.steps.iter().any(|step| stays(&step.op)) => "It can be undone only in part.",
        (_, true) => "It can be undone.",
        (_, false) => "It cannot be undone.",
    };
    clean(&format!("{extent} {way_back}"))
}

/// The names of the guards that block, if any do.
pub fn blocked_by(plan: &Plan, overrides: &Overrides) -> Option<String> {
    let all: Vec<_> = blocking(&plan.guards, overrides).iter().map(|guard| guard.name).collect();
    (!all.is_empty()).then(|| names(&all, 6))
}
