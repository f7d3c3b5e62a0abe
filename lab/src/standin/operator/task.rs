//! One request, from `Running` to `Successful` or `Failed`.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::SignedDuration;
use serde_json::Value;
use tokio::time::sleep;

use super::database::Database;
use super::{TICK, maintenance, membership, recover, restore, roll, status};
use crate::api::{name_of, text};
use crate::cli::Mode;
use crate::data::member::Member;
use crate::objects::kubedb::REQUESTS;
use crate::wait;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

pub struct Task<'a> {
    pub database: &'a Database,
    pub spec: &'a Value,
    name: &'a str,
    /// For each step.
    timeout: Duration,
}

impl<'a> Task<'a> {
    pub fn new(database: &'a Database, request: &'a Value) -> Self {
        let timeout = text(request, "/spec/timeout").parse().map_or(DEFAULT_TIMEOUT, SignedDuration::unsigned_abs);
        Self { database, spec: &request["spec"], name: name_of(request), timeout }
    }

    pub fn mode(&self) -> Mode {
        self.database.operator.mode.get()
    }

    /// The request as it is now, where `spec` is as it was at the start.
    pub fn current(&self) -> Option<Rc<Value>> {
        self.database.operator.requests.get(self.name)
    }

    pub fn require_timeout(&self) -> Result<()> {
        ensure!(!text(self.spec, "/timeout").is_empty(), "spec.timeout is required for {}", text(self.spec, "/type"));
        Ok(())
    }

    pub async fn run(&self) -> Result<()> {
        let kind = text(self.spec, "/type");
        let pauses = matches!(kind, "VerticalScaling" | "Restart" | "Restore" | "RecoverFromQuorumLoss")
            || matches!(self.mode(), Mode::Stall | Mode::LeakPause);
        self.enter("Progressing", "Running", &format!("Etcd ops-request has started {kind}")).await?;
        if pauses {
            self.database.set_paused(Some(self.name)).await?;
        }
        self.hold_while_stalled().await;
        let outcome = self.carry_out(kind).await;
        // Before the verdict, so that whoever sees the request end sees the database resumed.
        if pauses && self.mode() != Mode::LeakPause {
            self.database.set_paused(None).await?;
        }
        match outcome {
            Ok(()) => self.enter("Successful", "Successful", &format!("Successfully completed {kind}")).await,
            Err(error) => self.enter("Failed", "Failed", &format!("{error:#}")).await,
        }
    }

    async fn carry_out(&self, kind: &str) -> Result<()> {
        // These have no first member to fail after.
        if matches!(kind, "MoveLeader" | "Compact" | "HorizontalScaling" | "Restore" | "RecoverFromQuorumLoss") {
            self.fail_if_told()?;
        }
        match kind {
            "VerticalScaling" => roll::scale_vertically(self).await,
            "Restart" => roll::restart(self).await,
            "MoveLeader" => maintenance::move_leader(self).await,
            "Defragment" => maintenance::defragment(self).await,
            "Compact" => maintenance::compact(self).await,
            "HorizontalScaling" => membership::scale(self).await,
            "Restore" => restore::run(self).await,
            "RecoverFromQuorumLoss" => recover::run(self).await,
            _ => bail!("the lab's operator does not carry out {kind}"),
        }
    }

    pub fn fail_if_told(&self) -> Result<()> {
        ensure!(self.mode() != Mode::Fail, "the lab's operator was told to fail");
        Ok(())
    }

    async fn hold_while_stalled(&self) {
        while self.mode() == Mode::Stall {
            sleep(TICK).await;
        }
    }

    async fn write(&self, change: impl Fn(&mut Value)) -> Result<()> {
        let (api, path) = (&self.database.data().api, format!("{REQUESTS}/{}", self.name));
        wait::until("the request's status", async || status::update(api, &path, &change).await).await
    }

    async fn enter(&self, phase: &str, kind: &str, message: &str) -> Result<()> {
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
    pub async fn awaits(&self, kind: &str, message: &str) -> Result<()> {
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
