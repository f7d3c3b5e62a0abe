//! Plays a recording, or follows one that is growing, in place of the live driver. It opens no socket.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use quorate_core::model::{Failure, Job, Proposal, Time, seconds_between};
use tokio::sync::{mpsc, watch};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use super::driver::analyse;
use super::view::{PlayState, Playhead};
use super::{EngineCommand, View};
use crate::recording::source::{Feed, moment};
use crate::recording::{Cursor, Marks, Planned, RecordingBuffer};

const TICK: Duration = Duration::from_millis(100);
/// A recorder writes about twice a second.
const SILENT_AFTER: Duration = Duration::from_secs(4);
const MAX_SPEED: u32 = 64;
/// Most of the time between two captions is spent waiting.
const DEMO_SPEED: u32 = 4;
/// Findings that come within this of each other are one stop.
const ONE_WAVE_SECONDS: f64 = 1.0;

pub struct Playback {
    pub feed: Feed,
    /// It waits there. Without it a console plays from the start, and a command takes the end.
    pub at: Option<Time>,
    pub follows: bool,
    /// It pauses at each note, and shows that as a caption.
    pub is_demo: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlayerCommand {
    PauseOrPlay,
    Faster,
    Slower,
    /// A second on, or back.
    Step(bool),
    /// To the next change in the findings, or the one before.
    Jump(bool),
    To(String),
}

pub struct Player {
    buffer: RecordingBuffer,
    more: Option<mpsc::Receiver<Vec<u8>>>,
    cursor: Cursor,
    /// It runs ahead of the cursor between frames.
    clock: Time,
    /// `None` while paused.
    speed: Option<u32>,
    resumes_at: u32,
    follows: bool,
    is_demo: bool,
    /// When frames last came, and when the first of that unbroken run did.
    heard: (Instant, Instant),
    plans: (Arc<Vec<Planned>>, Option<Time>),
    proposal: Option<Proposal>,
    /// Why the feed was given up.
    refusal: Option<Failure>,
    /// What was wrong with the last key or command.
    mistake: Option<Failure>,
    checkpoints: usize,
}

impl Player {
    pub fn new(
        Playback { feed: Feed { buffer, more }, at, follows, is_demo }: Playback,
        proposal: Option<Proposal>,
    ) -> Self {
        let ends = buffer.end();
        let is_growing = !buffer.is_closed() && seconds_between(ends, Time::now()).abs() < SILENT_AFTER.as_secs_f64();
        let follows = more.is_some() && at.is_none() && (follows || is_growing);
        let first = buffer.marked(Marks::NOTE).next().filter(|_| is_demo);
        let clock = at.or(first).or(buffer.start().filter(|_| more.is_some() && !follows)).unwrap_or(ends);
        Self {
            cursor: Cursor::at(&buffer, clock),
            speed: (at.is_none() && !is_demo).then_some(1),
            heard: (Instant::now(), Instant::now()),
            resumes_at: if is_demo { DEMO_SPEED } else { 1 },
            plans: Default::default(),
            refusal: None,
            mistake: None,
            checkpoints: 0,
            buffer,
            more,
            clock,
            follows,
            is_demo,
            proposal,
        }
    }

    fn motion(&self) -> PlayState {
        let (behind, (last, first)) = (seconds_between(self.buffer.end(), Time::now()).max(0.0) as u64, self.heard);
        // Frames that are old by our clock count only if they keep coming. Otherwise they may be all that is left.
        let is_alive =
            last.elapsed() < SILENT_AFTER && (behind < SILENT_AFTER.as_secs() || last - first > SILENT_AFTER / 2);
        match self.speed {
            None => PlayState::Paused,
            Some(_) if self.follows && is_alive && !self.buffer.is_closed() => PlayState::Following(behind),
            Some(_) if self.follows => {
                PlayState::Silent { seconds: behind.max(last.elapsed().as_secs()), is_closed: self.buffer.is_closed() }
            }
            Some(_) if self.clock >= self.buffer.end() => PlayState::AtEnd,
            Some(speed) => PlayState::Playing(speed),
        }
    }

    pub fn view(&mut self, earlier: Option<&View>) -> View {
        let newest_plan = self.buffer.marked(Marks::PLAN).next_back();
        if newest_plan > self.plans.1 {
            Arc::make_mut(&mut self.plans.0).extend(self.buffer.plans(self.plans.1));
            self.plans.1 = newest_plan;
        }
        let cursor = &self.cursor;
        let mut world = cursor.world.clone();
        world.read_only = Some("this is a recording".into());
        let earlier =
            earlier.filter(|_| std::mem::replace(&mut self.checkpoints, cursor.checkpoints) == cursor.checkpoints);
        let (analysis, forecast) = analyse(&world, self.proposal.as_ref(), earlier, cursor.at);
        let failure = self.mistake.as_ref().or(self.refusal.as_ref());
        // A caption is true only of its own moment.
        let is_at_note = self.motion() == PlayState::AtEnd || self.buffer.marked(Marks::NOTE).any(|at| at == cursor.at);
        let mut plans = self.plans.0.clone();
        if self.is_demo {
            // It has one cluster after another.
            Arc::make_mut(&mut plans).retain(|it| match &it.plan.recipe.job {
                Job::Traffic(job) => world.traffic.contains_key(&job.route.name),
                _ => it.plan.recipe.cluster.is(&world.cluster_id()),
            });
        }
        let playhead = Playhead {
            name: self.buffer.name.clone(),
            span: (self.buffer.times().next().unwrap_or_default(), self.buffer.end()),
            motion: self.motion(),
            is_demo: self.is_demo,
            caption: world.notes.last().filter(|_| self.is_demo && is_at_note).map(|note| note.text.clone()),
            lines: cursor.has_logs.then(|| (cursor.lines.clone(), cursor.lines_seen)),
            jumps: cursor.jumps,
            plans,
            flaw: failure.map(ToString::to_string).or_else(|| cursor.flaw(&self.buffer)),
        };
        let (history, proposal, playhead) = (cursor.history.clone(), self.proposal.clone(), Some(playhead));
        View { history, proposal, forecast, busy: false, playhead, ..View::with(world, analysis, cursor.at) }
    }

    fn take(&mut self, bytes: Option<Vec<u8>>) {
        let before = self.buffer.end();
        let mut next = bytes.or_else(|| self.more.take().and(None));
        while let Some(bytes) = next {
            if let Err(refusal) = self.buffer.take(&bytes) {
                (self.refusal, self.more) = (Some(refusal), None);
            }
            next = self.more.as_mut().and_then(|more| more.try_recv().ok());
        }
        if self.buffer.end() > before {
            let is_unbroken = self.heard.0.elapsed() < SILENT_AFTER;
            self.heard = (Instant::now(), if is_unbroken { self.heard.1 } else { Instant::now() });
            self.follows |= self.speed.is_some() && self.clock >= before;
        }
    }

    fn control(&mut self, control: PlayerCommand) -> Result<(), Failure> {
        let at = self.cursor.at;
        let to = match control {
            PlayerCommand::PauseOrPlay => {
                (self.speed, self.follows) = (self.speed.is_none().then_some(self.resumes_at), false);
                return Ok(());
            }
            PlayerCommand::Faster | PlayerCommand::Slower => {
                let speed = if control == PlayerCommand::Faster { self.resumes_at * 2 } else { self.resumes_at / 2 };
                self.resumes_at = speed.clamp(1, MAX_SPEED);
                self.speed = Some(self.resumes_at);
                return Ok(());
            }
            PlayerCommand::Step(true) => self.buffer.times().find(|it| seconds_between(at, *it) >= 1.0),
            PlayerCommand::Step(false) => {
                self.buffer.times().rfind(|it| seconds_between(*it, at) >= 1.0).or(self.buffer.start())
            }
            PlayerCommand::Jump(true) => self.stops().into_iter().find(|it| *it > at),
            PlayerCommand::Jump(false) => {
                let stops = self.stops();
                let first = stops.first().copied().filter(|_| self.is_demo).or(self.buffer.start());
                stops.into_iter().rfind(|it| *it < at).or(first)
            }
            PlayerCommand::To(text) => Some(moment(&self.buffer, &text)?).filter(|it| *it < self.buffer.end()),
        };
        self.clock = to.unwrap_or(self.buffer.end());
        self.speed = to.is_none().then_some(self.resumes_at);
        self.follows = to.is_none() && self.more.is_some() && !self.buffer.is_closed() && self.heard.0 > self.heard.1;
        Ok(())
    }

    /// Where a jump stops: at the last frame of each wave of findings, or in the demo at each note.
    fn stops(&self) -> Vec<Time> {
        if self.is_demo {
            return self.buffer.marked(Marks::NOTE).collect();
        }
        let changes = self.buffer.finding_changes();
        let waves = changes.chunk_by(|a, b| seconds_between(*a, *b) < ONE_WAVE_SECONDS);
        waves.filter_map(|wave| wave.last().copied()).collect()
    }

    fn play(&mut self, elapsed: Duration) {
        if self.follows {
            self.clock = self.buffer.end();
        } else if let Some(speed) = self.speed {
            let (from, ends) = (self.clock, self.buffer.end());
            let is_after_a_gap = |next: &Time| seconds_between(from, *next) > SILENT_AFTER.as_secs_f64();
            let next = self.buffer.after(self.cursor.at).filter(is_after_a_gap);
            self.clock = next.unwrap_or(from.checked_add(elapsed * speed).unwrap_or(ends)).min(ends);
            let is_passed = |at: &Time| self.is_demo && from < *at && *at <= self.clock;
            if let Some(note) = self.buffer.marked(Marks::NOTE).find(is_passed) {
                (self.clock, self.speed) = (note, None);
            }
        }
        self.cursor.seek(&self.buffer, self.clock);
    }

    pub async fn run(mut self, mut commands: mpsc::Receiver<EngineCommand>, views: watch::Sender<Arc<View>>) {
        let mut played = Instant::now();
        loop {
            let mut has_news = true;
            tokio::select! {
                Some(bytes) = OptionFuture::from(self.more.as_mut().map(mpsc::Receiver::recv)) => block_in_place(|| self.take(bytes)),
                Some(command) = commands.recv() => match command {
                    EngineCommand::Propose(proposal) => self.proposal = proposal,
                    EngineCommand::PlayerCommand(control) => {
                        self.mistake = self.control(control).err();
                        played = Instant::now();
                    }
                    _ => {}
                },
                () = sleep(TICK) => has_news = false,
            }
            let (elapsed, earlier) = (std::mem::replace(&mut played, Instant::now()).elapsed(), views.borrow().clone());
            block_in_place(|| {
                self.play(elapsed);
                let motion = earlier.playhead.as_ref().map(|it| it.motion);
                if has_news || earlier.at != self.cursor.at || motion != Some(self.motion()) {
                    views.send_replace(Arc::new(self.view(Some(&earlier))));
                }
            });
        }
    }
}
