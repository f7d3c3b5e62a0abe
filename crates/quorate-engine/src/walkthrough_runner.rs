//! Runs a walkthrough beside the sources: judges each view, keeps the progress, and tells the World.

use std::time::Duration;

use quorate_core::model::text::clean;
use quorate_core::model::{Event, Failure, Guide, Moment, Problem, Severity, Stage, Time, invalid};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::evidence_source::EvidenceSource;
use super::{EngineHandle, View};
use crate::walkthrough::evidence::Evidence;
use crate::walkthrough::{
    Definition, Inputs, Order, Progress, ProgressStore, StepContext, Task, WalkthroughState, shared,
};

/// Large clusters send views many times a second.
const JUDGE_AT_MOST_EVERY: Duration = Duration::from_millis(100);
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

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
pub struct GuideHandle {
    pub guide: watch::Receiver<Guide>,
    messages: mpsc::UnboundedSender<Message>,
}

impl GuideHandle {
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
    pub fn start_task(&self, words: &[String]) -> bool {
        Task::of(words).is_some() && self.messages.send(Message::Do(words.into())).is_ok()
    }
}

fn ctx<'a>(view: &'a View, evidence: &'a Evidence) -> StepContext<'a> {
    let is_busy = view.is_falling_back || (view.busy && view.history.is_empty());
    StepContext { world: &view.world, analysis: view.analysis.unsilenced(), evidence, is_busy, now: view.at }
}

impl EngineHandle {
    fn progress_store(&self, definition: &Definition) -> ProgressStore {
        let state = self.env.gate.folder().cloned().unwrap_or_default();
        ProgressStore::new(&state, &self.guide_options.cluster, &definition.name)
    }

    pub async fn guide(&self, Opening { definition, inputs, starts_over }: Opening) -> Result<GuideHandle, Failure> {
        let (gate, mut views) = (&self.env.gate, self.views.clone());
        let stopped = |_| invalid("the sources have stopped", "Start again.");
        let mut store = self.progress_store(&definition);
        let preview = match (&gate.read_only, gate.folder()) {
            (Some(why), _) => Some(why.clone()),
            (None, None) => Some("there is no home folder to keep its progress in".into()),
            (None, Some(_)) => store.take().err(),
        };
        let stored = if starts_over { None } else { store.read()?.filter(|it| it.finished.is_none()) };
        let api = self.env.api.clone().ok().filter(|_| definition.shared);
        let (mut in_cluster, mut unread) = (None, None);
        if let Some(api) = api.as_ref().filter(|_| !starts_over) {
            in_cluster = shared::read(api, &definition.name).await.map_err(|why| unread = Some(why)).ok().flatten();
        }
        let (name, evidence) = (definition.name.clone(), Evidence::default());
        let mut walk = loop {
            let view = views.borrow_and_update().clone();
            let ctx = ctx(&view, &evidence);
            if let Some(progress) = WalkthroughState::progress(
                &definition,
                [stored.clone(), in_cluster.clone()],
                &inputs,
                &ctx,
                store.folder(),
            ) {
                break WalkthroughState::new(definition, progress?, &self.guide_options.flags, &gate.who, &ctx)?;
            }
            views.changed().await.map_err(stopped)?;
        };
        walk.news.extend(
            unread.map(|why| (Severity::Warning, format!("a colleague's progress is not known: {}", why.detail))),
        );
        let is_new = stored.as_ref().is_none_or(|it| it.began != walk.progress.began && in_cluster.is_some());
        let kept = match stored.as_ref() == Some(&walk.progress) {
            true => Ok(()),
            false => (if is_new { store.set_aside() } else { Ok(()) }).and_then(|()| store.write(&walk.progress)),
        };
        let preview = preview.or(kept.err().map(|error| format!("its progress cannot be kept: {error}")));
        let ((publisher, guide), (messages, inbox)) =
            (watch::channel(walk.guide(preview.clone(), false)), mpsc::unbounded_channel());
        let evidence_source = EvidenceSource::new(self.clone());
        let (to_cluster, mut sharing) = (watch::Sender::new(walk.progress.clone()), JoinSet::new());
        if let Some((api, permit)) = api.zip(gate.walkthrough_permit().ok()).filter(|_| preview.is_none()) {
            sharing.spawn(shared::keep(api, permit, name, to_cluster.subscribe()));
            // A new start has to replace what is there, and an earlier process may not have got through.
            to_cluster
                .send_if_modified(|_| starts_over || (walk.is_shared() && in_cluster.as_ref() != Some(&walk.progress)));
        }
        let (engine, tasks) = (self.clone(), JoinSet::new());
        let driver = Driver { engine, walk, store, to_cluster, sharing, preview, evidence_source, tasks, remark: None };
        tokio::spawn(driver.run(inbox, publisher));
        Ok(GuideHandle { guide, messages })
    }

    /// Every round of it, with nothing judged, kept or run.
    pub fn whole_guide(&self, Opening { definition, inputs, .. }: Opening, view: &View) -> Result<Guide, Failure> {
        let (store, evidence) = (self.progress_store(&definition), Evidence::default());
        let (stored, ctx) = (store.read()?.filter(|it| it.finished.is_none()), ctx(view, &evidence));
        let late = || Failure::new(Problem::TimedOut, "the cluster was not read in time", "Try a longer --timeout.");
        let progress = WalkthroughState::progress(&definition, [stored, None], &inputs, &ctx, store.folder())
            .ok_or_else(late)??;
        Ok(WalkthroughState::new(definition, progress, &self.guide_options.flags, "", &ctx)?.guide(None, true))
    }
}

struct Driver {
    engine: EngineHandle,
    walk: WalkthroughState,
    store: ProgressStore,
    to_cluster: watch::Sender<Progress>,
    sharing: JoinSet<Option<Failure>>,
    preview: Option<String>,
    evidence_source: EvidenceSource,
    tasks: JoinSet<Result<(), Failure>>,
    /// The state of this step's task.
    remark: Option<(String, String)>,
}

impl Driver {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>, publisher: watch::Sender<Guide>) {
        let (mut views, mut kept, mut has_told) = (self.engine.views.clone(), self.walk.progress.clone(), false);
        loop {
            let view = views.borrow_and_update().clone();
            self.walk.advance(&ctx(&view, &self.evidence_source.evidence));
            self.evidence_source.refresh(self.walk.questions(), &view);
            if kept != self.walk.progress {
                kept = self.walk.progress.clone();
                if self.walk.is_shared() {
                    self.to_cluster.send_replace(kept.clone());
                }
                if let Err(error) = self.store.write(&kept) {
                    self.walk.news.push((Severity::Warning, format!("its progress was not kept: {error}")));
                }
            }
            let guide = self.guide();
            for (severity, text) in std::mem::take(&mut self.walk.news).into_iter().filter(|_| self.preview.is_none()) {
                let text = clean(&format!("{}: {text}", guide.name));
                let moment = Moment { node: None, at: Time::now(), topic: "guide", severity, text };
                self.engine.sink.send(Event::Remark(moment)).await;
            }
            if !std::mem::replace(&mut has_told, true) || guide != *publisher.borrow() {
                self.engine.sink.send(Event::Guide(Some(guide.clone()))).await;
                publisher.send_replace(guide);
            }
            tokio::select! {
                message = inbox.recv() => match message {
                    Some(Message::Order(order, reply)) => drop(reply.send(self.walk.handle_command(order, Time::now()))),
                    Some(Message::Do(words)) => self.start(&words, &publisher.borrow()),
                    None => {
                        drop((self.store, self.to_cluster));
                        let _ = tokio::time::timeout(LAST_WRITE_TIMEOUT, self.sharing.join_next()).await;
                        return self.engine.sink.send(Event::Guide(None)).await;
                    }
                },
                Some(Ok(outcome)) = self.tasks.join_next() => {
                    self.remark = self.remark.take().zip(outcome.err()).map(|((step, _), why)| (step, why.to_string()));
                    self.evidence_source.forget();
                }
                Some(Ok(Some(why))) = self.sharing.join_next() => {
                    self.walk.news.push((Severity::Warning, format!("its progress is on this machine only: {}", why.detail)));
                }
                () = self.evidence_source.answered() => {}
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
        if let Some((due, (_, remark))) = due.zip(self.remark.as_ref()).filter(|(due, (step, _))| due.id == *step) {
            due.remark = Some(remark.clone());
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
            self.tasks.spawn(perform(self.engine.clone(), task));
        }
        self.remark = Some((step.id.clone(), refusal.unwrap_or("It is running.".into())));
    }
}

async fn perform(engine: EngineHandle, task: Task) -> Result<(), Failure> {
    match task {
        Task::Export(file) => {
            let export = engine.export(false).await?;
            export.unread.clone().map_or_else(|| export.save(file.as_ref()), Err)
        }
        Task::UpgradePlan(node, file) => {
            let plan = engine.host_of(&node)?.upgrade_plan(&engine.env.gate.walkthrough_permit()?).await?;
            std::fs::write(&file, plan).map_err(|error| invalid(format!("{file} cannot be written: {error}"), ""))
        }
        Task::Rehearse(file) => {
            let rehearsal = engine.rehearse(file.as_ref(), None).await?;
            let Some(failed) = rehearsal.steps.iter().find(|step| !step.passed) else { return Ok(()) };
            Err(invalid(format!("{}: {}", failed.title, failed.detail), ""))
        }
    }
}
