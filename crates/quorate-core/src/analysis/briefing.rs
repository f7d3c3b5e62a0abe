//! A plan in words, the same for the console and the command line.

use crate::model::text::{clean, names};
use crate::model::{Locking, Overrides, Plan, Recipe, Verdict, blocking};

const DIFF_LINES: usize = 30;
const STEP_LINES: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    Plain,
    Warning,
    Guard(Verdict),
    /// A guard that does not pass, and is overridden.
    Overridden,
}

pub struct Section {
    pub heading: &'static str,
    /// Each has a lead, under which the rest of its text hangs.
    pub lines: Vec<(Weight, String, String)>,
}

fn shortened(mut lines: Vec<(Weight, String, String)>, most: usize) -> Vec<(Weight, String, String)> {
    let rest = lines.len().saturating_sub(most);
    lines.truncate(most);
    lines.extend((rest > 0).then(|| (Weight::Plain, String::new(), format!("and {rest} more; -o json lists all"))));
    lines
}

/// Where all of it is about the target, that is named once.
fn diff(recipe: &Recipe) -> Vec<(Weight, String, String)> {
    let prefix = format!("{} ", recipe.target);
    let line = |lead: &str, text: &str| (Weight::Plain, lead.to_owned(), text.to_owned());
    match recipe.diff.iter().map(|text| text.strip_prefix(&prefix)).collect::<Option<Vec<_>>>() {
        Some(own) if own.len() > 1 => {
            [line("", &recipe.target)].into_iter().chain(own.iter().map(|text| line("  ", text))).collect()
        }
        _ => recipe.diff.iter().map(|text| line("", text)).collect(),
    }
}

pub fn sections(plan: &Plan, overrides: &Overrides) -> Vec<Section> {
    let recipe = &plan.recipe;
    let plain = |text: &String| (Weight::Plain, String::new(), text.clone());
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
        let reason = guard.overridden(overrides);
        let (weight, word, more) = match reason {
            Some(reason) => (Weight::Overridden, "override", format!(" Overridden: {reason}")),
            None if guard.passes() || guard.overridable => {
                (Weight::Guard(guard.verdict), guard.verdict.word(), String::new())
            }
            None => (Weight::Guard(guard.verdict), guard.verdict.word(), " It cannot be overridden.".into()),
        };
        (weight, format!("{word:9}{:widest$} ", guard.name), format!("{}{more}", guard.detail))
    });
    let lock = match &plan.lock {
        Locking::Lease(lease) => plain(&format!("The Lease {lease} keeps other responders out.")),
        Locking::None => plain(&"None is needed.".into()),
        Locking::Local(why) => (
            Weight::Warning,
            String::new(),
            format!("Locked on this machine only, because {why}. Tell other responders yourself."),
        ),
    };
    let undo = if recipe.undo.possible { recipe.undo.how.clone() } else { format!("None. {}", recipe.undo.how) };
    let warnings = plan.warnings.iter().map(|text| (Weight::Warning, String::new(), text.clone()));
    let all = [
        ("Changes", shortened(diff(recipe), DIFF_LINES)),
        ("Blast radius", recipe.blast_radius.iter().map(plain).chain(warnings).collect()),
        ("Steps", shortened(steps.collect(), STEP_LINES)),
        ("Guards", guards.collect()),
        ("Lock", vec![lock]),
        ("Undo", vec![plain(&undo)]),
    ];
    let section = |(heading, lines): (_, Vec<(Weight, String, String)>)| Section {
        heading,
        lines: lines.into_iter().map(|(weight, lead, text)| (weight, lead, clean(&text))).collect(),
    };
    all.into_iter().filter(|(_, lines)| !lines.is_empty()).map(section).collect()
}

/// The names of the guards that block, if any do.
pub fn blocked_by(plan: &Plan, overrides: &Overrides) -> Option<String> {
    let all: Vec<_> = blocking(&plan.guards, overrides).iter().map(|guard| guard.name).collect();
    (!all.is_empty()).then(|| names(&all, 6))
}
