//! The one way to a write. Every writing call in `backend` takes a [`Permit`], and only this module can make one.

mod journal;
mod local_lock;
mod private;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use journal::{Entry, RunLog};
pub use journal::{Journal, Runs, hide_secrets_in};
pub use local_lock::LocalLock;
pub use private::{private_folder, replace_json};

use quorate_core::model::text::{clean, stamp};
use quorate_core::model::{Failure, Guard, Outcome, Overrides, Plan, Problem, Recipe, SharedRun, Time, blocking};

const STEP_DOWN_NOTE: &str = "nothing blocks a step down";

/// Proof that a write was confirmed, has passed its guards and is in the journal.
pub struct Permit(());

#[derive(Clone)]
pub struct Gate {
    /// Why nothing may be written, if that is so.
    pub read_only: Option<String>,
    pub journal: Journal,
    pub who: String,
    folder: Option<PathBuf>,
}

/// What a person gives to a plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Consent {
    pub typed: String,
    pub overrides: Overrides,
}

/// An admitted run.
pub struct AdmittedRun {
    pub run: String,
    /// `None` only where the `journal` guard was overridden.
    log: Option<RunLog>,
    overrides: Overrides,
    /// The step whose guards have just passed.
    step: Option<usize>,
}

fn refusal(detail: impl AsRef<str>, next_step: &str) -> Failure {
    Failure::new(Problem::Forbidden, detail, next_step)
}

impl Gate {
    pub fn new(read_only: Option<String>, folder: Option<PathBuf>, cluster_user: Option<&str>) -> Self {
        let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let who =
            clean(&format!("{user}@{host}{}", cluster_user.map(|name| format!(" as {name}")).unwrap_or_default()));
        Self { read_only, journal: Journal::in_folder(folder.as_deref()), who, folder }
    }

    /// The gate's own guards, which every plan carries.
    pub fn guards(&self) -> Vec<Guard> {
        if let Some(why) = &self.read_only {
            return vec![Guard::fail("read-only", format!("Plans can be previewed but not run: {why}.")).absolute()];
        }
        vec![match self.journal.check() {
            Ok(()) => Guard::pass("journal", "Each write is recorded first."),
            Err(failure) => Guard::fail("journal", format!("{failure} Without it there is no resume or undo.")),
        }]
    }

    /// A run under way, for others to find. One that was adopted keeps the name of whoever began it.
    pub fn shared(&self, id: &str, recipe: &Recipe) -> SharedRun {
        let begun = self.journal.read_one(id).map(|run| (run.who, run.began));
        let ((who, began), mut plan) = (begun.unwrap_or_else(|| (self.who.clone(), Time::now())), recipe.clone());
        hide_secrets_in(&mut plan);
        SharedRun { version: SharedRun::VERSION, id: id.into(), who, began, plan, attempted: None }
    }

    /// Distinguishes this journal from those of other users and machines.
    pub fn journal_place(&self) -> String {
        let login = self.who.split(" as ").next().unwrap_or_default();
        format!("{login}:{}", self.folder.as_ref().map(|folder| folder.to_string_lossy()).unwrap_or_default())
    }

    pub fn folder(&self) -> Option<&PathBuf> {
        self.folder.as_ref()
    }

    /// `Ok(None)` if another process on this machine holds it.
    pub fn lock_locally(&self, name: &str) -> std::io::Result<Option<LocalLock>> {
        LocalLock::take(&self.folder.clone().ok_or(std::io::ErrorKind::NotFound)?.join("locks"), name)
    }

    /// For a walkthrough's own writes, which change nothing that runs: its progress, and kubeadm's health check.
    pub fn walkthrough_permit(&self) -> Result<Permit, Failure> {
        let refuse = |why| Err(refusal(format!("quorate is read-only: {why}"), "Nothing was changed."));
        self.read_only.as_ref().map_or(Ok(Permit(())), refuse)
    }

    pub fn admit(&self, plan: &Plan, consent: &Consent) -> Result<AdmittedRun, Failure> {
        let (typed, mut overrides) = (&consent.typed, consent.overrides.clone());
        if plan.recipe.job.is_retreat() && self.journal.check().is_err() {
            overrides.insert("journal".into(), STEP_DOWN_NOTE.into());
        }
        let refuse = |detail: String| Err(refusal(detail, "Nothing was changed."));
        if let Some(why) = &self.read_only {
            return refuse(format!("quorate is read-only: {why}"));
        }
        if let Some((name, _)) = overrides.iter().find(|(_, reason)| reason.trim().is_empty()) {
            return refuse(format!("overriding {name} needs a reason"));
        }
        if let Some(guard) = blocking(&plan.guards, &overrides).first() {
            return refuse(format!("the guard {} blocks it", guard.name));
        }
        if !plan.recipe.is_confirmed_by(typed) {
            return refuse(format!("the confirmation is `{}`, not `{}`", plan.recipe.confirm, typed.trim()));
        }
        let run = plan.resumes.clone().unwrap_or_else(|| stamp(Time::now(), fastrand::u16(..)));
        let log = match self.journal.open(&run, &self.who, plan, &overrides) {
            Err(failure) if failure.problem == Problem::Refused || !overrides.contains_key("journal") => {
                return Err(failure);
            }
            outcome => outcome.ok(),
        };
        Ok(AdmittedRun { run, log, overrides, step: None })
    }
}

impl AdmittedRun {
    pub fn overrides(&self) -> &Overrides {
        &self.overrides
    }

    /// From here on it only steps traffic down, which a failing journal must not stop.
    pub fn retreat(&mut self) {
        self.overrides.insert("journal".into(), STEP_DOWN_NOTE.into());
    }

    fn record(&mut self, entry: Entry) -> Result<(), Failure> {
        match self.log.as_mut().map(|log| log.append(entry)) {
            Some(Err(failure)) if !self.overrides.contains_key("journal") => Err(failure),
            _ => Ok(()),
        }
    }

    /// Opens a step for writes, if nothing among its guards blocks it.
    pub fn clear(&mut self, step: usize, guards: &[Guard]) -> Result<bool, Failure> {
        self.step = None;
        self.record(Entry::Guards { step, guards: journal::stored(guards) })?;
        self.step = blocking(guards, &self.overrides).is_empty().then_some(step);
        Ok(self.step.is_some())
    }

    /// Checks some guards once more. It can close an open step, but never open one.
    pub fn confirm(&mut self, guards: &[Guard]) -> Result<bool, Failure> {
        let step = self.step.ok_or_else(|| refusal("the cluster changed while the step began", "Resume the run."))?;
        self.clear(step, guards)
    }

    /// The intent is on disk before this returns.
    pub fn permit(&mut self, write: &str) -> Result<Permit, Failure> {
        let unguarded = || refusal(format!("the cluster changed under the run before it could {write}"), "Resume it.");
        self.record(Entry::Intent { step: self.step.ok_or_else(unguarded)?, write: write.into() })?;
        Ok(Permit(()))
    }

    /// For taking, renewing and releasing the run's Lease, which belong to no step.
    pub fn lease_permit(&mut self, lease: &str) -> Result<Permit, Failure> {
        self.record(Entry::Lock { lease: lease.into() }).map(|()| Permit(()))
    }

    pub fn finish_step(&mut self, step: usize, result: &str) -> Result<(), Failure> {
        self.step = None;
        self.record(Entry::Step { step, result: result.into() })
    }

    pub fn end(mut self, outcome: Outcome, detail: &str) -> Result<(), Failure> {
        self.record(Entry::End { outcome, detail: detail.into() })
    }
}
