//! The console's loop: the only part of the UI that does I/O.

mod effects;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::EventStream;
use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::BoxStream;
use quorate_actions::Controls;
use quorate_backends::listing::Listing;
use quorate_core::analysis::diff::Diff;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, LogLine, Plan, Problem, Time};
use quorate_engine::walkthrough::Order;
use quorate_engine::{Engine, EngineCommand, GuideHandle, Opening};
use rustix::process::{self, Signal};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::app::App;
use super::screen::{Pane, Screen};
use super::terminal::Terminal;
use super::ui_config::UiConfig;
use super::{draw, header, input, trace};
use crate::config::theme::Tone;
use crate::setup::{CheckReport, Sources};

/// News is drawn at most this often. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(33);
/// On the overview of a calm cluster, only the clock is drawn in between.
const CALM_FRAME: Duration = Duration::from_secs(5);

pub enum Ended {
    ByUser,
    BySignal,
    EngineStopped,
    /// Another context was picked.
    ToSwitch(String),
}

#[derive(Default)]
pub struct Startup<'a> {
    /// Those that the console was started with, from which every context is checked.
    pub home: Option<&'a Sources>,
    pub guide: Option<Opening>,
    /// Each context's name, cluster and user.
    pub contexts: Vec<[String; 3]>,
    pub notice: Option<String>,
}

/// Why the terminal was given back.
enum Interruption {
    Ended(Ended),
    /// `told` is whether the whole job has been told to stop already.
    ToSuspend {
        told: bool,
    },
    ToLogIn,
    ToPublish(String, Option<String>),
    ToRedraw,
}

/// The words that asked for a plan, and the answer.
type Planned = (Vec<String>, Result<Arc<Plan>, Failure>);

struct Console<'a> {
    home: Option<&'a Sources>,
    /// While the list of contexts is open.
    fleet: Option<BoxStream<'static, (String, CheckReport)>>,
    app: App,
    engine: Engine,
    own_lines: tokio::sync::mpsc::Receiver<LogLine>,
    fetches: JoinSet<(Screen, Result<String, Failure>)>,
    listings: JoinSet<(Screen, Result<Listing, Failure>)>,
    plans: JoinSet<Planned>,
    diffs: JoinSet<(String, Result<Diff, Failure>)>,
    controls: Option<Controls>,
    guiding: Option<GuideHandle>,
    opening: JoinSet<Result<GuideHandle, Failure>>,
    orders: JoinSet<Result<(), &'static str>>,
    sampled: (Option<String>, Option<std::net::IpAddr>),
    proposed: Option<quorate_core::model::Proposal>,
    terminate: unix::Signal,
    hang_up: unix::Signal,
    interrupt: unix::Signal,
    stop: unix::Signal,
}

pub async fn run(
    engine: Engine,
    config: UiConfig,
    Startup { home, guide, contexts, notice }: Startup<'_>,
) -> io::Result<Ended> {
    let view = engine.views.borrow().clone();
    let mut console = Console {
        home,
        fleet: None,
        app: App { contexts, ..App::new(view, config) },
        engine,
        own_lines: trace::capture(),
        fetches: JoinSet::new(),
        listings: JoinSet::new(),
        plans: JoinSet::new(),
        diffs: JoinSet::new(),
        controls: None,
        guiding: None,
        opening: JoinSet::new(),
        orders: JoinSet::new(),
        sampled: (None, None),
        proposed: None,
        terminate: signal(SignalKind::terminate())?,
        hang_up: signal(SignalKind::hangup())?,
        interrupt: signal(SignalKind::interrupt())?,
        stop: signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?,
    };
    notice.into_iter().for_each(|text| drop(console.app.notify(Tone::Warning, text)));
    console.app.catch_up_on_lines();
    if console.engine.remote.publishes() {
        console.app.push(Screen::Recording);
    }
    guide.into_iter().for_each(|guide| console.open_guide(Ok(guide)));
    loop {
        match console.hold_terminal().await? {
            Interruption::Ended(ended) => return Ok(ended),
            Interruption::ToSuspend { told } => console.suspend(told).await?,
            Interruption::ToLogIn => console.log_in().await,
            Interruption::ToPublish(place, group) => console.publish(&place, group).await,
            Interruption::ToRedraw => {}
        }
    }
}

impl Console<'_> {
    async fn hold_terminal(&mut self) -> io::Result<Interruption> {
        let mut terminal = Terminal::take(&self.app.config)?;
        let mut events = EventStream::new();
        let (mut drawn, mut due, mut has_news) = (Instant::now(), Instant::now(), true);
        loop {
            tokio::select! {
                biased;
                _ = self.terminate.recv() => return Ok(Interruption::Ended(Ended::BySignal)),
                _ = self.hang_up.recv() => return Ok(Interruption::Ended(Ended::BySignal)),
                _ = self.interrupt.recv() => return Ok(Interruption::Ended(Ended::ByUser)),
                _ = self.stop.recv() => return Ok(Interruption::ToSuspend { told: true }),
                event = events.next() => {
                    let Some(event) = event.transpose()? else { return Ok(Interruption::Ended(Ended::BySignal)) };
                    // Back at its old size, it would otherwise keep the holes that the small one left.
                    if event.is_resize() {
                        terminal.repaint()?;
                    }
                    let now = self.app.view.now();
                    if let Some(effect) = input::handle(&mut self.app, &event, now)
                        && let Some(left) = self.execute(effect, &terminal).await?
                    {
                        return Ok(left);
                    }
                    due = Instant::now();
                }
                () = until(due) => {
                    let now = self.app.view.now();
                    let is_calm = self.app.pages.is_empty() && self.app.prompt.is_none() && self.app.view.is_calm();
                    if std::mem::take(&mut has_news) || !is_calm || drawn.elapsed() > CALM_FRAME {
                        terminal.draw(|frame| draw::draw(frame, &mut self.app, now))?;
                        drawn = Instant::now();
                    } else {
                        terminal.draw_top_right(&header::clock_span(&self.app, now), &self.app.config)?;
                    }
                    // Ages and the clock move even when nothing happens.
                    due = Instant::now() + Duration::from_millis(1_001 - u64::from(Time::now().subsec_millisecond().unsigned_abs()));
                    self.request_visible_data().await;
                    continue;
                }
                changed = self.engine.views.changed() => {
                    if changed.is_err() {
                        return Ok(Interruption::Ended(Ended::EngineStopped));
                    }
                    let earlier = self.app.show(self.engine.views.borrow_and_update().clone());
                    // A credential plugin may have written on the terminal meanwhile.
                    let [was, is] = [&earlier, &self.app.view].map(|view| &view.world.api.probe.failure);
                    if was != is && [was, is].into_iter().flatten().any(|it| it.problem == Problem::Unauthorized) {
                        terminal.repaint()?;
                        due = Instant::now();
                    }
                    self.show_own_run();
                    self.app.catch_up_on_lines();
                    if !self.app.view.differs_from(&earlier) {
                        continue;
                    }
                }
                Some(Ok(opened)) = self.opening.join_next() => self.keep_guide(opened),
                Some(Ok(Err(refusal))) = self.orders.join_next() => drop(self.app.notify(Tone::Warning, refusal)),
                Some(Ok((screen, text))) = self.fetches.join_next() => self.app.deliver(&screen, &text),
                Some(Some((name, report))) = OptionFuture::from(self.fleet.as_mut().map(StreamExt::next)) => {
                    let list = self.app.pages.iter_mut().rfind(|page| matches!(page.screen, Screen::Contexts(_)));
                    list.map(|page| page.reports.insert(name, report));
                }
                Some(Ok((screen, listing))) = self.listings.join_next() => self.app.deliver_listing(&screen, listing),
                Some(Ok((words, plan))) = self.plans.join_next() => {
                    if plan.as_ref().is_ok_and(|plan| plan.recipe.steps.is_empty()) {
                        self.order(Order::Ran(words.clone(), None));
                    }
                    self.app.deliver_plan(&words, &plan);
                }
                Some(Ok((file, diff))) = self.diffs.join_next() => self.app.deliver_diff(file, diff),
                Some(line) = self.own_lines.recv() => self.app.logs.push(line, Time::now()),
                Some(line) = self.engine.lines.recv() => {
                    self.app.logs.push(line, Time::now());
                    // Elsewhere a busy log would have the whole screen drawn all the time.
                    if self.app.screen() != Some(&Screen::Pane(Pane::Logs)) && self.app.view.is_settled() {
                        has_news = true;
                        continue;
                    }
                }
            }
            (due, has_news) = (due.min(drawn + FRAME), true);
        }
    }

    async fn publish(&mut self, place: &str, group: Option<String>) {
        let _ = writeln!(io::stderr(), "quorate: connecting to {}; Ctrl-C cancels", clean(place));
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => self.app.notify(Tone::Info, "Cancelled; nothing is published"),
            outcome = self.engine.remote.publish(place, group) => match outcome {
                Ok(()) => self.app.open(Screen::Recording),
                Err(failure) => self.app.notify(Tone::Warning, failure.to_string()),
            },
        };
    }

    async fn request_visible_data(&mut self) {
        self.fleet.take_if(|_| self.app.pages.iter().all(|page| !matches!(page.screen, Screen::Contexts(_))));
        if let Some(screen) = self.app.outdated_listing(Time::now()).filter(|_| self.listings.is_empty()) {
            self.list(screen);
        }
        let proposal = self.app.proposal();
        if proposal != self.proposed {
            self.proposed.clone_from(&proposal);
            self.engine.remote.send_command(EngineCommand::Propose(proposal)).await;
        }
        let watched = self.app.watched();
        if watched != self.sampled {
            self.sampled.clone_from(&watched);
            self.engine.remote.send_command(EngineCommand::Sample(watched.0, watched.1)).await;
        }
    }

    async fn suspend(&mut self, told: bool) -> io::Result<()> {
        // As after `ssh -t host quorate`: nothing would ever wake us.
        if process::getsid(None)? == process::getpgrp() {
            self.app.notify(Tone::Info, "There is no shell to go back to");
            return Ok(());
        }
        if !told {
            // Raw mode keeps Ctrl-Z from the rest of the job, such as a script that started us.
            process::kill_current_process_group(Signal::TSTP)?;
            self.stop.recv().await;
        }
        // Sent to the process, it would stop another thread first, and this one would take the terminal again.
        signal_hook::low_level::raise(Signal::STOP.as_raw())
    }

    async fn log_in(&mut self) {
        tokio::select! {
            outcome = self.engine.remote.log_in_again() => match outcome {
                Ok(()) => self.app.notify(Tone::Fine, "The credentials are renewed"),
                Err(failure) => self.app.notify(Tone::Warning, failure.detail),
            },
            _ = self.interrupt.recv() => self.app.notify(Tone::Info, "The login was cancelled"),
        };
    }
}

/// Timers run on the engine's threads, which a key must not wait for.
async fn until(due: Instant) {
    if due > Instant::now() {
        sleep_until(due).await;
    }
}
