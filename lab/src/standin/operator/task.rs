//! One running request: its spec, its retries and the conditions in its status.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use serde_json::Value;
use tokio::time::sleep;

use super::database::{Database, TICK};
use super::status;
use crate::api::{Mirror, name_of, text};
use crate::cli::Mode;
use crate::data::member::Member;
use crate::objects::kubedb::REQUESTS;
use crate::wait;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

pub struct Task<'a> {
    pub database: &'a Database,
    pub spec: &'a Value,
    pub name: &'a str,
    requests: &'a Mirror,
    /// For each step.
    timeout: Duration,
}

impl<'a> Task<'a> {
    pub fn new(database: &'a Database, requests: &'a Mirror, request: &'a Value) -> Self {
        let timeout = text(request, "/spec/timeout").parse().map_or(DEFAULT_TIMEOUT, SignedDuration::unsigned_abs);
        Self { database, spec: &request["spec"], name: name_of(request), requests, timeout }
    }

    pub fn mode(&self) -> Mode {
        self.database.mode.get()
    }

    /// The request as it is now, where `spec` is as it was at the start.
    pub fn current(&self) -> Option<Rc<Value>> {
        self.requests.get(self.name)
    }

    pub fn require_timeout(&self) -> Result<()> {
        ensure!(!text(self.spec, "/timeout").is_empty(), "spec.timeout is required for {}", text(self.spec, "/type"));
        Ok(())
    }

    pub fn fail_if_requested(&self) -> Result<()> {
        ensure!(self.mode() != Mode::Fail, "the lab's operator was told to fail");
        Ok(())
    }

    pub async fn hold_while_stalled(&self) {
        while self.mode() == Mode::Stall {
            sleep(TICK).await;
        }
    }

    async fn write(&self, change: impl Fn(&mut Value)) -> Result<()> {
        let (api, path) = (&self.database.data.api, format!("{REQUESTS}/{}", self.name));
        wait::until("the request's status", async || status::update(api, &path, &change).await).await
    }

    pub async fn enter(&self, phase: &str, kind: &str, message: &str) -> Result<()> {
        self.write(|it| {
            it["phase"] = phase.into();
            status::set(it, kind, true, Some(kind), message);
        })
        .await
    }

    /// Writes the condition of a whole step.
    pub async fn reached(&self, kind: &str, message: &str) -> Result<()> {
        self.write(|it| status::set(it, kind, true, Some(kind), message)).await
    }

    /// Writes it as False, until `reached`.
    pub async fn mark_waiting(&self, kind: &str, message: &str) -> Result<()> {
        self.write(|it| status::set(it, kind, false, Some(kind), message)).await
    }

    /// Repeats `attempt` until it succeeds or the request's timeout is over.
    pub async fn retry<T>(&self, what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        self.hold_while_stalled().await;
        wait::within(self.timeout, what, attempt).await
    }

    /// The same, under a condition that is False meanwhile.
    pub async fn step<T>(
        &self,
        step: &str,
        pod: Option<&Member>,
        attempt: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let kind = pod.map_or(step.to_owned(), |pod| format!("{step}--{}", pod.name));
        let words: String =
            step.chars().flat_map(|it| it.is_uppercase().then_some(' ').into_iter().chain([it])).collect();
        let mark = async |done: bool| {
            let verdict = if done { "True" } else { "False" };
            let mut message = format!("{}; ConditionStatus:{verdict}", words.trim().to_lowercase());
            message.extend(pod.map(|pod| format!("; PodName:{}", pod.name)));
            self.write(|it| status::set(it, &kind, done, None, &message)).await
        };
        mark(false).await?;
        let value = self.retry(&kind, attempt).await?;
        mark(true).await?;
        Ok(value)
    }
}
