//! Steps around a dead admission webhook within one plan: bypass it, write, and restore it.

use std::time::Duration;

use quorate_core::model::text::names;
use quorate_core::model::{Job, ObjectEdit, ObjectRef, Offer, Op, Recipe, Step};

use super::webhook_probe::{self, Answer};
use super::{steps, webhooks};
use crate::request::WithOptions;
use crate::run::{Halt, Run};
use crate::work::Work;
use crate::{Env, Request, edit};

/// Routes take seconds to return, and a new pod rarely more than this.
const WAIT: Duration = Duration::from_secs(60);

/// `None` if `bypass` is some other action, or cannot be planned. The plan then stays blocked, and says why.
pub async fn around(env: &Env, recipe: &Recipe, bypass: &Offer) -> Option<Recipe> {
    let (Job::Objects { .. }, Ok(Request::Webhook(WithOptions { action, .. }))) =
        (&recipe.job, Request::parse(&bypass.arguments))
    else {
        return None;
    };
    let bypass = webhooks::recipe(env, &action).await.ok()?;
    let edits: Vec<_> = super::edits(&bypass).into_iter().map(|edit| (edit, webhooks::changed_by(edit))).collect();
    let listed = names(edits.iter().flat_map(|(_, webhooks)| webhooks), 3);
    let each = |step: &dyn Fn(&ObjectEdit, &[String], String) -> Step| {
        edits.iter().map(|(edit, webhooks)| step(edit, webhooks, names(webhooks, 3))).collect::<Vec<_>>()
    };
    let all = [
        each(&|edit, _, listed| Step::new(format!("Bypass the dead webhook {listed}"), Op::Edit(edit.clone()))),
        recipe.steps.clone(),
        each(&|edit, webhooks, listed| {
            let op = Op::AwaitWebhooks { object: edit.object.clone(), webhooks: webhooks.into() };
            Step::new(format!("Wait up to {} s for {listed} to answer", WAIT.as_secs()), op)
        }),
        each(&|edit, _, listed| Step::new(format!("Restore the webhook {listed}"), Op::Edit(edit::inverse(edit)))),
    ];
    let mut whole = Recipe { steps: all.concat(), ..recipe.clone() };
    whole.diff.extend(bypass.diff.iter().filter(|it| !it.contains("quorate/")).map(|it| format!("{it}, and back")));
    whole
        .blast_radius
        .push(format!("Until the last step, a write that {listed} does not answer in 1 s passes unchecked."));
    (!edits.is_empty()).then_some(whole)
}

/// Each step that a later one takes back, with that later one.
pub fn pairs(recipe: &Recipe) -> Vec<(usize, usize)> {
    let is_webhooks = |edit: &&ObjectEdit| crate::admission::KINDS.contains(&edit.object.kind.as_str());
    let edits = recipe.steps.iter().enumerate().filter_map(|(i, step)| Some((i, step.op.edit().filter(is_webhooks)?)));
    let pair = |(i, edit)| Some((i, edits.clone().find(|(j, later)| *j > i && **later == edit::inverse(edit))?.0));
    edits.clone().filter_map(pair).collect()
}

/// A webhook looks the same before its bypass and after its restoring. The steps between tell which it is.
pub fn correct(recipe: &Recipe, in_effect: &mut [bool]) {
    let pairs = pairs(recipe);
    let is_frame = |i: usize| pairs.iter().any(|pair| [pair.0, pair.1].contains(&i)) || is_wait(&recipe.steps[i].op);
    let is_written = (0..in_effect.len()).all(|i| in_effect[i] || is_frame(i));
    for (bypass, restore) in &pairs {
        in_effect[*restore] &= is_written;
        in_effect[*bypass] |= in_effect[*restore];
    }
    let is_restored = pairs.iter().all(|(_, restore)| in_effect[*restore]);
    recipe.steps.iter().zip(in_effect).filter(|(step, _)| is_wait(&step.op)).for_each(|(_, it)| *it = is_restored);
}

fn is_wait(op: &Op) -> bool {
    matches!(op, Op::AwaitWebhooks { .. })
}

/// The objects that the plan writes. One of them is what the webhook held up.
fn written(recipe: &Recipe) -> Vec<&ObjectRef> {
    recipe.steps.iter().filter_map(|step| steps::object_of(&step.op).ok()).collect()
}

/// The webhook is restored either way, so that no check stays off unasked.
pub async fn wait(work: &Work<'_>, object: &ObjectRef, webhooks: &[String], run: &mut Run) -> Result<String, Halt> {
    let listed = names(webhooks, 3);
    loop {
        let probed = webhook_probe::probe_all(work.env, object, webhooks, &written(work.recipe)).await?;
        let is_late = run.waited() > WAIT.min(run.step_timeout / 2);
        if is_late || probed.iter().all(|(answer, _)| *answer != Answer::No) {
            return Ok(probed.into_iter().map(|(_, told)| told).collect::<Vec<_>>().join(" "));
        }
        run.wait(&format!("{listed} to answer")).await?;
    }
}

/// For the end of a run: how each webhook that was restored does now.
pub async fn outcome(work: &Work<'_>) -> String {
    let mut told = String::new();
    for step in &work.recipe.steps {
        let Op::AwaitWebhooks { object, webhooks } = &step.op else { continue };
        let probed = webhook_probe::probe_all(work.env, object, webhooks, &written(work.recipe)).await;
        told += " The bypass has ended.";
        probed.into_iter().flatten().for_each(|(_, sentence)| told += &format!(" {sentence}"));
    }
    told
}

#[cfg(test)]
mod tests {
    use quorate_core::model::Field;

    use super::*;

    #[test]
    fn a_webhook_that_is_not_bypassed_counts_as_restored_only_once_the_rest_is_written() {
        let mut recipe = quorate_core::fixtures::plan(Vec::new()).recipe;
        let object = ObjectRef::of(crate::admission::API, crate::admission::KINDS[0], None, "policy");
        let fields =
            vec![Field { pointer: "/webhooks/0/failurePolicy".into(), before: "Fail".into(), after: "Ignore".into() }];
        let bypass = ObjectEdit { object: object.clone(), uid: "u".into(), fields };
        let last = [Op::AwaitWebhooks { object, webhooks: Vec::new() }, Op::Edit(edit::inverse(&bypass))];
        recipe.steps.insert(0, Step::new("", Op::Edit(bypass)));
        recipe.steps.extend(last.map(|op| Step::new("", op)));
        let corrected = |is_bypassed: bool, is_written: bool| {
            let mut in_effect = [is_bypassed, is_written, true, !is_bypassed];
            correct(&recipe, &mut in_effect);
            in_effect
        };
        assert_eq!(corrected(false, false), [false; 4]);
        assert_eq!(corrected(true, false), [true, false, false, false]);
        assert_eq!(corrected(true, true), [true, true, false, false]);
        assert_eq!(corrected(false, true), [true; 4]);
    }
}
