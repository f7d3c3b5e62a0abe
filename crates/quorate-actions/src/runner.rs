//! Takes a plan through the gate, one step at a time.

use std::time::Duration;

use futures::future::BoxFuture;
use quorate_backends::gate::Consent;
use quorate_core::model::{Failure, Pace, Plan, StepState};

use super::Env;
use super::lock::Lock;
use super::run::{Controls, Halt, Run};
use super::work::Work;

/// Nothing has been written if this fails. The run continues for as long as the future is polled.
pub fn start(
    env: Env,
    mut plan: Plan,
    consent: &Consent,
    step_timeout: Duration,
) -> Result<(Controls, BoxFuture<'static, ()>), Failure> {
    if plan.resumes.is_none() && plan.recipe.undoes.is_none() {
        super::marks::date(&mut plan.recipe);
    }
    let clearance = env.gate.admit(&plan, consent)?;
    let (mut run, controls) = Run::new(clearance, &plan, step_timeout);
    let work = async move {
        let result = match Lock::take(&env, &plan, &mut run).await {
            Ok(lock) => {
                let result = run.all_steps(&env, &plan, &lock).await;
                lock.release(&env, &plan.recipe, result.is_ok()).await;
                result
            }
            Err(halt) => Err(halt),
        };
        run.end(&env.gate.journal, result);
    };
    Ok((controls, Box::pin(work)))
}

impl Run {
    async fn all_steps(&mut self, env: &Env, plan: &Plan, lock: &Lock) -> Result<String, Halt> {
        let (mut work, mut finished) = (Work::new(env, &plan.recipe), plan.finished.clone());
        let mut under_way = plan.resumes.is_some();
        if under_way {
            // The plan may have waited long for its confirmation.
            finished = work.confirm_finished(&finished).await;
        }
        self.progressed();
        while let Some(first) = finished.iter().position(|done| !done) {
            self.between_steps().await?;
            let (mut found, locked) = tokio::join!(work.assess(&finished, false), lock.guard(env, under_way));
            found.guards.push(locked);
            if *self.pace.borrow() != Pace::Go {
                continue;
            }
            self.step = found.next.unwrap_or(first);
            // A step that is in effect is only waited for. It gets no clearance, so it cannot write.
            if found.in_effect.get(self.step) != Some(&true) {
                if under_way && self.let_settle(&found.guards).await? {
                    continue;
                }
                let open = self.clearance.clear(self.step, &found.guards)?;
                self.continue_if(open, &found.guards)?;
            }
            self.mark(StepState::Running);
            self.progressed();
            let result = work.perform(self.step, self).await?;
            self.clearance.finish_step(self.step, &result)?;
            (finished[self.step], under_way) = (true, true);
            self.mark(StepState::Done);
            if !plan.recipe.job.is_save() {
                self.say(format!("Step {}: {result}", self.step + 1));
            }
            self.last_result = result;
            self.progressed();
        }
        work.verify(self).await
    }
}
