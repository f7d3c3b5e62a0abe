//! The journal: one file of JSON Lines for each run. The running process holds a lock on its file, so a file that
//! is neither locked nor ended belongs to a run that died.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use quorate_core::model::text::secrets::hide_secrets;
use quorate_core::model::text::{clean, names};
use quorate_core::model::{
    Failure, Guard, Outcome, Overrides, Plan, Problem, Recipe, RunRecord, Time, invalid, is_run_id,
};
use serde::{Deserialize, Serialize};

use super::private_folder;

const VERSION: u32 = 1;
const MAX_FILE: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    at: Time,
    #[serde(flatten)]
    entry: Entry,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "kebab-case")]
pub(super) enum Entry {
    Begin { who: String, plan: Box<Recipe>, guards: Vec<StoredGuard>, overrides: Overrides },
    Resume { who: String, guards: Vec<StoredGuard>, overrides: Overrides },
    Lock { lease: String },
    Guards { step: usize, guards: Vec<StoredGuard> },
    Intent { step: usize, write: String },
    Step { step: usize, result: String },
    End { outcome: Outcome, detail: String },
    Dismiss { who: String },
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredGuard {
    name: String,
    verdict: String,
    detail: String,
}

pub(super) fn stored(guards: &[Guard]) -> Vec<StoredGuard> {
    let one =
        |g: &Guard| StoredGuard { name: g.name.into(), verdict: g.verdict.word().into(), detail: g.detail.clone() };
    guards.iter().map(one).collect()
}

impl Entry {
    /// Free text may quote a command's output or a URL.
    fn hide_secrets(&mut self) {
        let hide_in = |guards: &mut Vec<StoredGuard>| guards.iter_mut().for_each(|guard| hide(&mut guard.detail));
        match self {
            Self::Begin { plan, guards, overrides, .. } => {
                hide_secrets_in(plan);
                hide_in(guards);
                overrides.values_mut().for_each(hide);
            }
            Self::Resume { guards, overrides, .. } => {
                hide_in(guards);
                overrides.values_mut().for_each(hide);
            }
            Self::Guards { guards, .. } => hide_in(guards),
            Self::Intent { write: text, .. } | Self::Step { result: text, .. } | Self::End { detail: text, .. } => {
                hide(text)
            }
            Self::Lock { .. } | Self::Dismiss { .. } => {}
        }
    }
}

fn hide(text: &mut String) {
    *text = hide_secrets(text).into_owned();
}

/// Only in its words. What the steps write must stay exact, or the run could not be resumed.
pub fn hide_secrets_in(recipe: &mut Recipe) {
    let titles = recipe.steps.iter_mut().map(|step| &mut step.title).chain([&mut recipe.title, &mut recipe.undo.how]);
    titles.chain(&mut recipe.diff).chain(&mut recipe.blast_radius).for_each(hide);
}

#[derive(Clone)]
pub struct Journal {
    folder: Option<PathBuf>,
}

pub(super) struct RunLog {
    file: File,
    path: PathBuf,
}

#[derive(Default)]
pub struct Runs {
    /// Oldest first.
    pub all: Vec<RunRecord>,
    /// The files that hold no run that this release can read.
    pub unread: Vec<Failure>,
}

fn unwritable(path: &Path, error: impl std::fmt::Display) -> Failure {
    let detail = format!("the journal cannot be written at {}: {error}", path.display());
    invalid(detail, "Make room there, or set XDG_STATE_HOME to another folder.")
}

impl RunLog {
    pub(super) fn append(&mut self, entry: Entry) -> Result<(), Failure> {
        self.append_at(Time::now(), entry)
    }

    fn append_at(&mut self, at: Time, mut entry: Entry) -> Result<(), Failure> {
        entry.hide_secrets();
        let line = serde_json::to_string(&Line { version: VERSION, at, entry }).map_err(io::Error::from);
        line.and_then(|line| self.file.write_all(format!("{line}\n").as_bytes()))
            .and_then(|()| self.file.sync_data())
            .map_err(|error| unwritable(&self.path, error))
    }
}

impl Journal {
    pub fn in_folder(state: Option<&Path>) -> Self {
        Self { folder: state.map(|state| state.join("journal")) }
    }

    fn folder(&self) -> Result<&Path, Failure> {
        let folder = self.folder.as_deref().ok_or_else(|| unwritable(Path::new("~"), "there is no home folder"))?;
        private_folder(folder).map(|()| folder).map_err(|error| unwritable(folder, error))
    }

    /// Writes something for real, since a full disk still lets files be created.
    pub(super) fn check(&self) -> Result<(), Failure> {
        let folder = self.folder()?;
        let probe = folder.join(format!(".probe-{:x}", fastrand::u64(..)));
        let written = std::fs::write(&probe, [b'\n'; 4_096]);
        let _ = std::fs::remove_file(&probe);
        written.map_err(|error| unwritable(folder, error))
    }

    /// `Problem::Refused` if another process is at work on that run.
    fn lock(&self, run: &str, new: bool) -> Result<RunLog, Failure> {
        let folder = self.folder()?;
        let path = folder.join(format!("{run}.jsonl"));
        let failed = |error| unwritable(&path, error);
        let mut file =
            OpenOptions::new().read(true).append(true).create_new(new).mode(0o600).open(&path).map_err(failed)?;
        // A reader holds a shared lock for an instant, to see whether the run is alive.
        let taken = (0..20).find_map(|_| match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(Duration::from_millis(5));
                None
            }
            outcome => Some(outcome),
        });
        let busy =
            || Failure::new(Problem::Refused, format!("another process is running {run}"), "Wait for it, or stop it.");
        taken.ok_or_else(busy)?.map_err(|error| failed(error.into()))?;
        let mut text = Vec::new();
        file.read_to_end(&mut text).map_err(failed)?;
        // A crash may have torn the last line, which must not take the next one with it.
        if text.last().is_some_and(|byte| *byte != b'\n') {
            file.write_all(b"\n").map_err(failed)?;
        }
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
        Ok(RunLog { file, path })
    }

    /// Copies a run that was begun with another journal, unless another process has just done so.
    fn adopt(&self, run: &RunRecord) -> Result<(), Failure> {
        if self.read_one(&run.id).is_some() {
            return Ok(());
        }
        let mut log = self.lock(&run.id, !self.folder()?.join(format!("{}.jsonl", run.id)).exists())?;
        let (who, plan) = (run.who.clone(), Box::new(run.recipe.clone()));
        log.append_at(run.began, Entry::Begin { who, plan, guards: Vec::new(), overrides: Overrides::new() })?;
        // It may have begun its first step, even if no effect shows.
        let steps = run.attempted.iter().copied().chain(run.attempted.is_empty().then_some(0));
        steps
            .map(|step| (step, format!("take step {}, with another journal", step.saturating_add(1))))
            .try_for_each(|(step, write)| log.append_at(run.began, Entry::Intent { step, write }))
    }

    pub(super) fn open(&self, run: &str, who: &str, plan: &Plan, overrides: &Overrides) -> Result<RunLog, Failure> {
        plan.adopted.iter().try_for_each(|run| self.adopt(run))?;
        let mut log = self.lock(run, plan.resumes.is_none())?;
        let (who, guards, overrides) = (who.to_owned(), stored(&plan.guards), overrides.clone());
        log.append(match plan.resumes {
            Some(_) => Entry::Resume { who, guards, overrides },
            None => Entry::Begin { who, plan: Box::new(plan.recipe.clone()), guards, overrides },
        })?;
        Ok(log)
    }

    /// Stops an unfinished run from being reported. The cluster is not touched.
    pub fn dismiss(&self, run: &RunRecord, who: &str) -> Result<(), Failure> {
        self.lock(&run.id, false)?.append(Entry::Dismiss { who: who.into() })
    }

    fn files(&self, newest: usize) -> Vec<PathBuf> {
        let entries = self.folder.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let mut paths: Vec<_> =
            entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == "jsonl")).collect();
        paths.sort();
        paths.split_off(paths.len().saturating_sub(newest))
    }

    /// It differs whenever a line has been added to the `newest` runs.
    pub fn extent(&self, newest: usize) -> Vec<u64> {
        self.files(newest).iter().flat_map(std::fs::metadata).map(|file| file.len()).collect()
    }

    pub fn read_one(&self, run: &str) -> Option<RunRecord> {
        is_run_id(run).then_some(())?;
        read_run(&self.folder.as_ref()?.join(format!("{run}.jsonl"))).ok()?
    }

    /// The `newest` runs, of every cluster.
    pub fn read(&self, newest: usize) -> Runs {
        let mut runs = Runs::default();
        if let Some(folder) = &self.folder
            && let Err(error) = std::fs::read_dir(folder)
            && error.kind() != io::ErrorKind::NotFound
        {
            let detail = format!("the journal at {} cannot be read: {error}", folder.display());
            runs.unread.push(invalid(detail, "Make it a folder that you can read, or move it away."));
        }
        for path in &self.files(newest) {
            match read_run(path) {
                Ok(run) => runs.all.extend(run),
                Err(why) => runs.unread.push(invalid(
                    format!("{} cannot be read: {why}", path.display()),
                    "Use the release that wrote it, or read it as text and then move it away.",
                )),
            }
        }
        runs.all.sort_by_key(|run| run.began);
        settle(&mut runs.all);
        runs
    }
}

impl Runs {
    /// By its ID, or by the end of it.
    pub fn find(&self, wanted: &str) -> Result<&RunRecord, Failure> {
        let found: Vec<_> = self.all.iter().filter(|run| !wanted.is_empty() && run.id.ends_with(wanted)).collect();
        let detail = match found.as_slice() {
            [only] => return Ok(only),
            [] => format!("the journal has no run {wanted}"),
            several => {
                format!("{wanted} could be {}", names(several.iter().map(|run| &run.id), 4))
            }
        };
        Err(invalid(detail, "`quorate journal` lists the runs."))
    }
}

/// Marks the runs that a later one has undone, or has done over again.
fn settle(runs: &mut [RunRecord]) {
    // Newest first, since an undo that was itself undone no longer counts.
    for i in (0..runs.len()).rev() {
        let (run, later) = (&runs[i], || runs[i + 1..].iter().filter(|later| later.is_done()));
        let repeats = |later: &&RunRecord| {
            let (theirs, ours) = (&later.recipe, &run.recipe);
            // Any later share of a route is the last word on it.
            !run.is_done()
                && (theirs.title == ours.title || ours.job.traffic().is_some())
                && theirs.target == ours.target
                && theirs.cluster.is(&ours.cluster)
        };
        let undone = later()
            .find(|later| !later.undone && later.recipe.undoes.as_ref() == Some(&run.id))
            .map(|by| format!("undone by {}", by.id));
        let repeated = later().find(repeats).map(|by| format!("done again by {}", by.id));
        runs[i].undone = undone.is_some();
        runs[i].settled = undone.or(repeated).or(runs[i].settled.take());
    }
}

/// `None` for a run that died before its first line was whole, and so wrote nothing.
fn read_run(path: &Path) -> io::Result<Option<RunRecord>> {
    let file = File::open(path)?;
    let live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = file.unlock();
    let mut text = Vec::new();
    file.take(MAX_FILE).read_to_end(&mut text)?;
    let mut run: Option<RunRecord> = None;
    for line in text.split(|byte| *byte == b'\n') {
        let Ok(value) = serde_json::from_slice::<serde_json::Value>(line) else { continue };
        if value["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
            return Err(io::Error::other("a later release wrote it"));
        }
        let Line { at, entry, .. } = serde_json::from_value(value)?;
        match (entry, &mut run) {
            (Entry::Begin { who, plan, overrides, .. }, None) => {
                run = Some(RunRecord {
                    id: clean(&path.file_stem().unwrap_or_default().to_string_lossy()),
                    began: at,
                    who: clean(&who),
                    recipe: *plan,
                    overrides,
                    writes: Vec::new(),
                    attempted: Default::default(),
                    finished: Default::default(),
                    ended: None,
                    live,
                    settled: None,
                    undone: false,
                });
            }
            (_, None) => return Err(io::Error::other("its first line is damaged")),
            (Entry::Resume { overrides, .. }, Some(run)) => {
                run.overrides.extend(overrides);
                (run.ended, run.settled) = (None, None);
            }
            (Entry::Intent { step, write }, Some(run)) => {
                run.attempted.insert(step);
                run.writes.push((at, clean(&write)));
            }
            (Entry::Step { step, .. }, Some(run)) => drop(run.finished.insert(step)),
            (Entry::End { outcome, detail }, Some(run)) => run.ended = Some((at, outcome, clean(&detail))),
            (Entry::Dismiss { who }, Some(run)) => run.settled = Some(format!("dismissed by {}", clean(&who))),
            (Entry::Begin { .. } | Entry::Lock { .. } | Entry::Guards { .. }, Some(_)) => {}
        }
    }
    if run.is_none() && text.contains(&b'\n') {
        return Err(io::Error::other("it holds no run"));
    }
    Ok(run)
}
