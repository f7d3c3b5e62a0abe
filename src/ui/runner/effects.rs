//! Carries out what a key asked for. Whatever waits for the network becomes a task, which the loop collects.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use quorate_actions::Request;
use quorate_backends::gate::Consent;
use quorate_backends::user_files::at_home;
use quorate_core::analysis::diff::Diff;
use quorate_core::model::text::clock;
use quorate_core::model::{Failure, LogLine, Plan, Problem, Time, invalid};
use quorate_engine::walkthrough::{Order, listing};
use quorate_engine::{Earlier, EngineHandle, GuideHandle, Opening};
use tokio::task::JoinSet;

use super::{Console, Ended, Interruption, Planned};
use crate::config::theme::Tone;
use crate::setup::Criteria;
use crate::ui::clipboard;
use crate::ui::effect::Effect;
use crate::ui::screen::Screen;
use crate::ui::terminal::Terminal;
use crate::ui::walkthrough::{listed, opening};

impl Console<'_> {
    pub(super) async fn execute(&mut self, effect: Effect, terminal: &Terminal) -> io::Result<Option<Interruption>> {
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

    pub(super) fn open_guide(&mut self, opening: Result<Opening, Failure>) {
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

    pub(super) fn keep_guide(&mut self, opened: Result<GuideHandle, Failure>) {
        let name = opened.as_ref().map(|it| it.guide.borrow().name.clone()).map_err(Failure::clone);
        self.app.deliver(&Screen::Guide, &name);
        if let Ok(guiding) = opened {
            (self.guiding, self.app.guide) = (Some(guiding), name.ok());
        }
    }

    pub(super) fn order(&mut self, order: Order) {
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
    pub(super) fn show_own_run(&mut self) {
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

    pub(super) fn list(&mut self, screen: Screen) {
        let (remote, Screen::Listing(what, namespace)) = (self.engine.remote.clone(), screen.clone()) else { return };
        self.listings = JoinSet::new();
        self.listings.spawn(async move { (screen, remote.list(what, namespace.as_deref()).await) });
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
