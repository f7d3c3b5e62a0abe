//! Feeds the recorders, and finds the last recording when the cluster cannot be read.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use quorate_backends::Sink;
use quorate_core::model::{Event, Freshness, LogLine, Plan, TIMELINE_REACH, Time, World, seconds_between};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::world_store::WorldStore;
use super::{PublishOptions, View};
use crate::recording::notes::NotesFile;
use crate::recording::{Cursor, Marks, Planned, Recorder, RecorderState, Turn, source};

const LINES_IN_A_TURN: usize = 2_000;
const MAX_GAP_SECONDS: f64 = 2.0;
const RECORDINGS_SEARCHED: usize = 8;
const POLL_NOTES_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RecordOptions {
    pub recorders: Vec<Recorder>,
    pub logs: bool,
    /// This cluster's earlier recordings, newest first.
    pub earlier: Vec<PathBuf>,
    /// For a feed that is started later.
    pub publish: Option<PublishOptions>,
}

/// What is recorded besides Events waits here for the next turn.
#[derive(Default)]
pub struct Recorders {
    all: Mutex<Vec<Recorder>>,
    has_logs: bool,
    next: Mutex<Turn>,
    /// Since when turns have been left out.
    gap_since: Mutex<Option<Time>>,
}

impl Recorders {
    pub fn new(all: Vec<Recorder>, has_logs: bool) -> Self {
        Self { has_logs, all: Mutex::new(all), ..Self::default() }
    }

    fn all(&self) -> MutexGuard<'_, Vec<Recorder>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It begins with a checkpoint.
    pub fn add(&self, recorder: Recorder) {
        self.all().push(recorder);
    }

    pub fn take_feeds(&self) -> Vec<Recorder> {
        self.all().extract_if(.., |it| it.state().invitation.is_some()).collect()
    }

    pub fn are_on(&self) -> bool {
        !self.all().is_empty()
    }

    pub fn states(&self) -> Vec<RecorderState> {
        self.all().iter().map(Recorder::state).collect()
    }

    pub fn close(&self) {
        self.all().iter().for_each(Recorder::close);
    }

    pub fn note_plan(&self, words: &[String], plan: &Arc<Plan>) {
        // A command's arguments may hold anything.
        let words = words.iter().take_while(|word| !word.contains("et-command")).cloned().collect();
        if let Some(mut next) = self.next.lock().ok().filter(|_| self.are_on()) {
            next.plans.push(Planned { at: Time::now(), words, plan: plan.clone() });
        }
    }

    /// Returns where log lines should be sent, so that they end up in `onward`.
    pub fn tap(self: &Arc<Self>, onward: mpsc::Sender<LogLine>) -> mpsc::Sender<LogLine> {
        if !self.has_logs {
            return onward;
        }
        let ((sender, mut lines), recorders) = (mpsc::channel::<LogLine>(64), self.clone());
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                let has_room = |next: &MutexGuard<Turn>| recorders.are_on() && next.lines.len() < LINES_IN_A_TURN;
                if let Some(mut next) = recorders.next.lock().ok().filter(has_room) {
                    next.lines.push(Arc::new(line.clone()));
                }
                let _ = onward.send(line).await;
            }
        });
        sender
    }

    pub fn record(&self, events: Option<Vec<(Event, Time)>>, view: &View, history_grew: bool) {
        let Some(mut next) = self.next.lock().ok().filter(|_| self.are_on()) else { return };
        // A number that is left out calls for a checkpoint. One is enough for all the lists of a start or a relist.
        if events.is_none() {
            next.number += 1;
        }
        if let Ok(mut gap) = self.gap_since.lock() {
            *gap = gap.or(events.is_none().then_some(view.at));
            gap.take_if(|since| view.is_settled() || seconds_between(*since, view.at) > MAX_GAP_SECONDS);
            if gap.is_some() {
                return;
            }
        }
        let (events, following) = (events.unwrap_or_default(), Turn { number: next.number + 1, ..Turn::default() });
        let turn = Arc::new(Turn {
            at: view.at,
            events,
            world: view.world.clone(),
            findings: view.analysis.unsilenced().findings.clone(),
            history: view.history.clone(),
            history_grew,
            is_settled: view.is_settled(),
            has_logs: self.has_logs,
            ..std::mem::replace(&mut *next, following)
        });
        self.all().iter().for_each(|recorder| recorder.offer(turn.clone()));
    }
}

/// Those written so far are in the World before this returns.
pub fn follow_notes(file: NotesFile, sink: Sink, world: &mut WorldStore) -> impl Future<Output = ()> + use<> {
    let (since, mut seen) = (Time::now().checked_sub(TIMELINE_REACH).unwrap_or_default(), file.stamp());
    Some(file.since(since)).filter(|it| !it.is_empty()).into_iter().for_each(|it| world.note(Event::Notes(it)));
    async move {
        loop {
            tokio::time::sleep(POLL_NOTES_EVERY).await;
            if std::mem::replace(&mut seen, file.stamp()) != seen {
                sink.send(Event::Notes(file.since(since))).await;
            }
        }
    }
}

/// It is kept apart from the World, so that no finding and no guard can rest on it.
#[derive(Default)]
pub struct LastKnown {
    candidates: Vec<PathBuf>,
    loading: JoinSet<Option<View>>,
    view: Option<Arc<View>>,
}

impl LastKnown {
    pub fn among(candidates: Vec<PathBuf>) -> Self {
        Self { candidates, ..Self::default() }
    }

    pub fn reconcile(&mut self, world: &World) -> Option<Arc<View>> {
        if world.nodes.value.is_some() {
            *self = Self::default();
        } else if matches!(world.api.freshness(Time::now()), Freshness::Failed(_)) && !self.candidates.is_empty() {
            let (candidates, live) = (std::mem::take(&mut self.candidates), world.clone());
            self.loading
                .spawn_blocking(move || candidates.iter().take(RECORDINGS_SEARCHED).find_map(|it| load(it, &live)));
        } else if let Some(Ok(view)) = self.loading.try_join_next() {
            self.view = view.map(Arc::new);
        }
        self.view.clone()
    }
}

pub fn load(path: &std::path::Path, live: &World) -> Option<View> {
    let buffer = source::open(path, false).ok()?.buffer;
    let Cursor { world, at, .. } = Cursor::at(&buffer, buffer.marked(Marks::NODES).next_back()?);
    // Clusters can share a CA.
    let is_same = match live.kubeconfig_uid().zip(world.kube_system_uid.as_ref()) {
        Some((ours, theirs)) => ours == theirs,
        None => live.server == world.server,
    };
    is_same.then(|| View::of(world, at))
}
