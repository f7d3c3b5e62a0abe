//! The console's loop: the only part of the UI that does I/O.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::EventStream;
use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::BoxStream;
use quorate_actions::{Controls, Request};
use quorate_backends::gate::Consent;
use quorate_backends::listing::Listing;
use quorate_backends::user_files::at_home;
use quorate_core::analysis::diff::Diff;
use quorate_core::model::text::{clean, clock};
use quorate_core::model::{Failure, LogLine, Plan, Problem, Time, invalid};
use quorate_engine::walkthrough::{Order, listing};
use quorate_engine::{Earlier, Engine, EngineCommand, EngineHandle, GuideHandle, Opening};
use rustix::process::{self, Signal};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::app::App;
use super::effect::Effect;
use super::screen::{Pane, Screen};
use super::terminal::Terminal;
use super::ui_config::UiConfig;
use super::walkthrough::{listed, opening};
use super::{clipboard, draw, header, input, trace};
use crate::config::theme::Tone;
use crate::setup::{CheckReport, Criteria, Sources};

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

    async fn execute(&mut self, effect: Effect, terminal: &Terminal) -> io::Result<Option<Interruption>> {
        match effect {
            Effect::Quit => return Ok(Some(Interruption::Ended(Ended::ByUser))),
            Effect::SwitchContext(context) => return Ok(Some(Interruption::Ended(Ended::ToSwitch(context)))),
            Effect::CheckContexts => self.check_contexts(),
            Effect::Theme(choice) => {
                if let Err(failure) = self.app.config.change_theme(Path::new(&choice)) {
                    self.app.notify(Tone::Warning, failure.to_string());
                }
            }
            Effect::Suspend => return Ok(Some(Interruption::ToSuspend { told: false })),
            Effect::LogIn => return Ok(Some(Interruption::ToLogIn)),
            Effect::Redraw => return Ok(Some(Interruption::ToRedraw)),
            Effect::Mouse(on) => terminal.set_mouse(on)?,
            Effect::Copy(text) => {
                let notice = clipboard::copy(terminal, &text).await?;
                self.app.notify(Tone::Fine, notice);
            }
            Effect::Save(path, text) => self.report(clipboard::save(&path, &text)),
            Effect::Publish(place, group) => return Ok(Some(Interruption::ToPublish(place, group))),
            Effect::StopPublishing => {
                self.engine.remote.stop_publishing().await;
                self.app.notify(Tone::Fine, "The feed is closed");
            }
            Effect::Silence(scope, duration, reason) => {
                let silence = self.engine.remote.silence(scope, duration, &reason).await;
                self.report(
                    silence.map(|it| format!("Silenced until {}, or until it gets worse", clock(it.until, it.at))),
                );
            }
            Effect::EndSilence(id) => {
                let silence = self.engine.remote.end_silence(&id).await;
                self.report(silence.map(|_| "The silence has ended".into()));
            }
            Effect::EngineCommand(command) => self.engine.remote.send_command(command).await,
            Effect::Fetch(Screen::Diff(file)) => {
                self.diffs = JoinSet::new();
                self.diffs.spawn(diff(self.engine.remote.clone(), file));
            }
            Effect::Fetch(screen @ Screen::Listing(..)) => self.list(screen),
            Effect::Fetch(screen) => drop(self.fetches.spawn(fetch(self.engine.remote.clone(), screen))),
            Effect::Plan(words) if let Some(playhead) = &self.app.view.playhead => {
                let detail = "the responder did not look at this plan";
                let absent = || Failure::new(Problem::NotConfigured, detail, "A new one requires a live cluster.");
                let plan = playhead.plan(&words, self.app.view.at).map(|it| it.plan.clone()).ok_or_else(absent);
                self.app.deliver_plan(&words, &plan);
            }
            Effect::Note(text) => drop(match self.engine.remote.note(&text) {
                Ok(()) => self.app.notify(Tone::Fine, "The note is in the timeline"),
                Err(failure) => self.app.notify(Tone::Warning, failure.to_string()),
            }),
            Effect::ListGuides => drop(self.app.open(Screen::Guides(listing().into_iter().map(listed).collect()))),
            Effect::OpenGuide(words) => self.open_guide(opening(&words)),
            Effect::Order(order) => self.order(order),
            Effect::Task(words) => drop(self.guiding.as_ref().map(|guiding| guiding.start_task(&words))),
            Effect::Plan(words) => {
                // An older answer must not pass for the fresh one.
                self.plans = JoinSet::new();
                self.plans.spawn(plan(self.engine.remote.clone(), words));
            }
            Effect::Start(plan, consent, seconds) => self.start(&plan, &consent, seconds),
            Effect::Nudge(step, nudge) => {
                if !self.controls.as_ref().is_some_and(|controls| controls.nudge(step, nudge)) {
                    self.app.notify(Tone::Warning, "The ramp has left that step, so nothing was done");
                }
            }
            Effect::Pace(pace) => {
                self.controls.iter().for_each(|controls| controls.pace.send_modify(|asked| *asked = pace))
            }
        }
        Ok(None)
    }

    fn report(&mut self, outcome: Result<String, Failure>) {
        match outcome {
            Ok(text) => self.app.notify(Tone::Fine, text),
            Err(failure) => self.app.notify(Tone::Warning, failure.to_string()),
        };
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

    fn open_guide(&mut self, opening: Result<Opening, Failure>) {
        let (remote, closing) = (self.engine.remote.clone(), opening.is_ok().then(|| self.guiding.take()).flatten());
        self.app.guide.take_if(|_| closing.is_some());
        self.app.pages.retain(|page| matches!(page.screen, Screen::Recording));
        self.app.push(Screen::Guide);
        self.opening = JoinSet::new();
        self.opening.spawn(async move {
            OptionFuture::from(closing.map(GuideHandle::close)).await;
            remote.guide(opening?).await
        });
    }

    fn keep_guide(&mut self, opened: Result<GuideHandle, Failure>) {
        let name = opened.as_ref().map(|it| it.guide.borrow().name.clone()).map_err(Failure::clone);
        self.app.deliver(&Screen::Guide, &name);
        if let Ok(guiding) = opened {
            (self.guiding, self.app.guide) = (Some(guiding), name.ok());
        }
    }

    fn order(&mut self, order: Order) {
        self.guiding.iter().for_each(|guiding| drop(self.orders.spawn(guiding.order(order.clone()))));
    }

    fn start(&mut self, plan: &Plan, consent: &Consent, seconds: u64) {
        match self.engine.remote.start(plan.clone(), consent, Duration::from_secs(seconds)) {
            Ok(controls) => {
                let run = controls.progress.borrow().run.clone();
                self.controls = Some(controls);
                self.show_own_run();
                if let Some(Screen::Plan(words)) = self.app.pages.pop().map(|page| page.screen) {
                    // The plan that led here has been carried out, and must not come up as the next step.
                    self.app.pages.retain(|page| !matches!(&page.screen, Screen::Plan(led) if words.starts_with(led)));
                    self.order(Order::Ran(words, Some(run)));
                }
                self.app.pages.retain(|page| page.screen != Screen::Run);
                self.app.push(Screen::Run);
            }
            Err(failure) => drop(self.app.notify(Tone::Warning, format!("Not run: {failure}"))),
        }
    }

    /// Until the engine knows of a new run, its views still show how the last one ended.
    fn show_own_run(&mut self) {
        let Some(own) = self.controls.as_ref().map(|controls| controls.progress.borrow()) else { return };
        if self.app.view.world.run.as_ref().is_none_or(|shown| shown.began != own.began) {
            Arc::make_mut(&mut self.app.view).world.run = Some(Arc::new(own.clone()));
        }
    }

    fn check_contexts(&mut self) {
        self.app.pages.iter_mut().for_each(|page| page.reports.clear());
        match self.home.map(|home| home.check_all_contexts(None, &Criteria::default())).transpose() {
            Ok(reports) => self.fleet = reports.map(|reports| reports.fuse().boxed()),
            Err(failure) => drop(self.app.notify(Tone::Warning, failure.to_string())),
        }
    }

    fn list(&mut self, screen: Screen) {
        let (remote, Screen::Listing(what, namespace)) = (self.engine.remote.clone(), screen.clone()) else { return };
        self.listings = JoinSet::new();
        self.listings.spawn(async move { (screen, remote.list(what, namespace.as_deref()).await) });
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

async fn plan(remote: EngineHandle, words: Vec<String>) -> Planned {
    let plan = match Request::parse(&words) {
        Ok(request) => {
            remote.plan_around_webhooks(&request).await.map(Arc::new).inspect(|plan| remote.show(&words, plan))
        }
        Err(why) => Err(invalid(why, "Fix the arguments.")),
    };
    (words, plan)
}

async fn diff(remote: EngineHandle, file: String) -> (String, Result<Diff, Failure>) {
    let diff = async { remote.diff(&Earlier::open(&at_home(Path::new(&file))).await?).await }.await;
    (file, diff)
}

async fn fetch(remote: EngineHandle, screen: Screen) -> (Screen, Result<String, Failure>) {
    let dated = |line: &LogLine| format!("{} {}", clock(line.time, Time::now()), line.text);
    let text = match &screen {
        Screen::Yaml(object) => remote.yaml(object).await,
        Screen::Describe(object) => remote.describe(object).await,
        Screen::PodLog(pod) => {
            remote.pod_log(pod).await.map(|lines| lines.iter().rev().map(dated).collect::<Vec<_>>().join("\n"))
        }
        Screen::Previous(origin) => {
            remote.previous_container(origin).await.map(|lines| lines.iter().map(dated).collect::<Vec<_>>().join("\n"))
        }
        _ => Ok(String::new()),
    };
    (screen, text)
}
