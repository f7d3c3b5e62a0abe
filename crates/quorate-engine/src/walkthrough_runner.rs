//! Runs a walkthrough beside the sources: judges each view, keeps the progress, and tells the World.

use std::time::Duration;

use quorate_core::model::text::clean;
use quorate_core::model::{Event, Failure, Guide, Moment, Problem, Severity, Stage, Time};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::inquiring::Inquirer;
use super::{Remote, View};
use crate::walkthrough::evidence::Evidence;
use crate::walkthrough::{Definition, Inputs, Keeper, Order, Scene, Task, Walk};

/// Large clusters send views many times a second.
const JUDGE_AT_MOST_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct GuideOptions {
    /// It names the cluster's folder.
    pub cluster: String,
    /// Those that lead kubectl and quorate to this cluster.
    pub flags: [Vec<String>; 2],
}

pub struct Opening {
    pub definition: Definition,
    pub inputs: Inputs,
    pub starts_over: bool,
}

enum Message {
    Order(Order, oneshot::Sender<Result<(), &'static str>>),
    Do(Vec<String>),
}

/// Dropping it closes the walkthrough.
pub struct Guiding {
    pub guide: watch::Receiver<Guide>,
    messages: mpsc::UnboundedSender<Message>,
}

impl Guiding {
    pub fn order(&self, order: Order) -> impl Future<Output = Result<(), &'static str>> + use<> {
        let (reply, answer) = oneshot::channel();
        let _ = self.messages.send(Message::Order(order, reply));
        async { answer.await.unwrap_or(Err("The walkthrough is closed")) }
    }

    /// Returns once its progress is free for another to open.
    pub async fn close(self) {
        let Self { mut guide, messages } = self;
        drop(messages);
        while guide.changed().await.is_ok() {}
    }

    /// Whether these words are a task, which the walkthrough now carries out, rather than an action.
    pub fn takes_on(&self, words: &[String]) -> bool {
        Task::of(words).is_some() && self.messages.send(Message::Do(words.into())).is_ok()
    }
}

fn scene<'a>(view: &'a View, evidence: &'a Evidence) -> Scene<'a> {
    let is_busy = view.detouring || (view.busy && view.history.is_empty());
    Scene { world: &view.world, analysis: &view.analysis, evidence, is_busy, now: view.at }
}

impl Remote {
    pub async fn guide(&self, Opening { definition, inputs, starts_over }: Opening) -> Result<Guiding, Failure> {
        let (gate, mut views) = (&self.site.gate, self.views.clone());
        let stopped = |_| Failure::new(Problem::Unreadable, "the sources have stopped", "Start again.");
        let state = gate.folder().cloned().unwrap_or_default();
        let mut keeper = Keeper::new(&state, &self.guide_options.cluster, &definition.name);
        let preview = match (&gate.read_only, gate.folder()) {
            (Some(why), _) => Some(why.clone()),
            (None, None) => Some("there is no home folder to keep its progress in".into()),
            (None, Some(_)) => keeper.take().err(),
        };
        let stored = if starts_over { None } else { keeper.read()?.filter(|it| it.finished.is_none()) };
        let (is_new, evidence) = (stored.is_none(), Evidence::default());
        let walk = loop {
            let view = views.borrow_and_update().clone();
            let scene = scene(&view, &evidence);
            if let Some(progress) = Walk::progress(&definition, stored.clone(), &inputs, &scene, keeper.folder()) {
                break Walk::new(definition, progress?, &self.guide_options.flags, &gate.who, &scene)?;
            }
            views.changed().await.map_err(stopped)?;
        };
        let kept = if is_new { keeper.set_aside().and_then(|()| keeper.write(&walk.progress)) } else { Ok(()) };
        let preview = preview.or(kept.err().map(|error| format!("its progress cannot be kept: {error}")));
        let ((publisher, guide), (messages, inbox)) =
            (watch::channel(walk.guide(preview.clone(), false)), mpsc::unbounded_channel());
        let inquirer = Inquirer::new(self.clone());
        let driver =
            Driver { remote: self.clone(), walk, keeper, preview, inquirer, tasks: JoinSet::new(), said: None };
        tokio::spawn(driver.run(inbox, publisher));
        Ok(Guiding { guide, messages })
    }

    /// Every round of it, with nothing judged, kept or run.
    pub fn whole_guide(&self, Opening { definition, inputs, .. }: Opening, view: &View) -> Result<Guide, Failure> {
        let state = self.site.gate.folder().cloned().unwrap_or_default();
        let (keeper, evidence) =
            (Keeper::new(&state, &self.guide_options.cluster, &definition.name), Evidence::default());
        let (stored, scene) = (keeper.read()?.filter(|it| it.finished.is_none()), scene(view, &evidence));
        let late = || Failure::new(Problem::TimedOut, "the cluster was not read in time", "Try a longer --timeout.");
        let progress = Walk::progress(&definition, stored, &inputs, &scene, keeper.folder()).ok_or_else(late)??;
        Ok(Walk::new(definition, progress, &self.guide_options.flags, "", &scene)?.guide(None, true))
    }
}

struct Driver {
    remote: Remote,
    walk: Walk,
    keeper: Keeper,
    preview: Option<String>,
    inquirer: Inquirer,
    tasks: JoinSet<Result<(), Failure>>,
    /// How the task of this step stands.
    said: Option<(String, String)>,
}

impl Driver {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>, publisher: watch::Sender<Guide>) {
        let (mut views, mut kept, mut has_told) = (self.remote.views.clone(), self.walk.progress.clone(), false);
        loop {
            let view = views.borrow_and_update().clone();
            self.walk.advance(&scene(&view, self.inquirer.evidence()));
            self.inquirer.pursue(self.walk.questions(), &view);
            if kept != self.walk.progress {
                kept = self.walk.progress.clone();
                let trouble = self.keeper.write(&kept).err();
                self.walk
                    .news
                    .extend(trouble.map(|error| (Severity::Warning, format!("its progress was not kept: {error}"))));
            }
            let guide = self.guide();
            for (severity, text) in std::mem::take(&mut self.walk.news).into_iter().filter(|_| self.preview.is_none()) {
                let text = clean(&format!("{}: {text}", guide.name));
                self.remote.sink.send(Event::Remark(Moment { at: Time::now(), topic: "guide", severity, text })).await;
            }
            if !std::mem::replace(&mut has_told, true) || guide != *publisher.borrow() {
                self.remote.sink.send(Event::Guide(Some(guide.clone()))).await;
                publisher.send_replace(guide);
            }
            tokio::select! {
                message = inbox.recv() => match message {
                    Some(Message::Order(order, reply)) => drop(reply.send(self.walk.obey(order, Time::now()))),
                    Some(Message::Do(words)) => self.start(&words, &publisher.borrow()),
                    None => {
                        drop(self.keeper);
                        return self.remote.sink.send(Event::Guide(None)).await;
                    }
                },
                Some(Ok(outcome)) = self.tasks.join_next() => {
                    self.said = self.said.take().zip(outcome.err()).map(|((step, _), why)| (step, why.to_string()));
                    self.inquirer.forget();
                }
                () = self.inquirer.answered() => {}
                changed = async { tokio::time::sleep(JUDGE_AT_MOST_EVERY).await; views.changed().await } => {
                    if changed.is_err() {
                        return;
                    }
                }
            }
        }
    }

    fn guide(&self) -> Guide {
        let mut guide = self.walk.guide(self.preview.clone(), false);
        let due = guide.current.and_then(|at| guide.steps.get_mut(at));
        if let Some((due, (_, said))) = due.zip(self.said.as_ref()).filter(|(due, (step, _))| due.id == *step) {
            due.remark = Some(said.clone());
            if !self.tasks.is_empty() {
                (due.state, due.offers) = (Stage::Waiting, Vec::new());
            }
        }
        guide
    }

    fn start(&mut self, words: &[String], guide: &Guide) {
        let Some((task, step)) = self.walk.task(words).zip(guide.step()).filter(|_| self.tasks.is_empty()) else {
            return;
        };
        let refusal = self.preview.as_ref().map(|why| format!("A preview runs nothing: {why}."));
        if refusal.is_none() {
            self.tasks.spawn(perform(self.remote.clone(), task));
        }
        self.said = Some((step.id.clone(), refusal.unwrap_or("It is running.".into())));
    }
}

async fn perform(remote: Remote, task: Task) -> Result<(), Failure> {
    match task {
        Task::Export(file) => {
            let export = remote.export(false).await?;
            export.unread.clone().map_or_else(|| export.save(file.as_ref()), Err)
        }
        Task::Rehearse(file) => {
            let rehearsal = remote.rehearse(file.as_ref(), None).await?;
            let failed = rehearsal.steps.iter().find(|step| !step.passed);
            failed
                .map_or(Ok(()), |it| Err(Failure::new(Problem::Unreadable, format!("{}: {}", it.title, it.detail), "")))
        }
    }
}
