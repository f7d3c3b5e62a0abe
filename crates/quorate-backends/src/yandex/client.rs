//! Calls with retries, lists over pages, and the line between reads and writes.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use quorate_core::model::{Failure, Problem, invalid};
use tonic::Code;

use super::api::operation::Operation;
use super::session::{Refusal, Session};
use super::{Access, Method};
use crate::Backoff;
use crate::gate::Permit;

const ATTEMPTS: usize = 4;
const MAX_PAGES: usize = 200;

#[derive(Clone)]
pub struct Client(pub(super) Arc<Session>);

impl Client {
    pub fn new(access: Access) -> Self {
        Self(Arc::new(Session::new(access)))
    }

    pub fn access(&self) -> &Access {
        &self.0.access
    }

    pub(crate) async fn read<Q: Message + Clone + 'static, A: Message + Default + 'static>(
        &self,
        method: &Method<Q, A>,
        request: Q,
    ) -> Result<A, Failure> {
        if !method.only_reads() {
            return Err(Failure::stopped_by_read_only(method.name()));
        }
        self.with_retries(method, request, None).await
    }

    /// `Ok` means accepted, not applied. Each attempt carries the same key, so the change is made once.
    pub(crate) async fn change<Q: Message + Clone + 'static>(
        &self,
        _: &Permit,
        method: &Method<Q, Operation>,
        request: Q,
    ) -> Result<Operation, Failure> {
        if !self.access().writable {
            return Err(Failure::stopped_by_read_only(method.name()));
        }
        self.with_retries(method, request, Some(&uuid::Uuid::new_v4().to_string())).await
    }

    async fn with_retries<Q: Message + Clone + 'static, A: Message + Default + 'static>(
        &self,
        method: &Method<Q, A>,
        request: Q,
        key: Option<&str>,
    ) -> Result<A, Failure> {
        let (mut backoff, mut attempts, mut has_renewed) = (Backoff::up_to(Duration::from_secs(4)), 1, false);
        loop {
            let Refusal(code, failure) = match self.0.attempt(method, request.clone(), key).await {
                Ok(answer) => return Ok(answer),
                Err(refusal) => refusal,
            };
            tracing::debug!("{}", failure.detail);
            if code == Code::Unauthenticated && !std::mem::replace(&mut has_renewed, true) {
                continue;
            } else if attempts == ATTEMPTS || !(code == Code::Unavailable || failure.problem == Problem::Throttled) {
                return Err(failure);
            }
            attempts += 1;
            tokio::time::sleep(backoff.step()).await;
        }
    }

    /// `ask` makes the request for a page token, and `open` gives a page's items and the next token.
    pub(crate) async fn list<Q: Message + Clone + 'static, A: Message + Default + 'static, T>(
        &self,
        method: &Method<Q, A>,
        ask: impl Fn(String) -> Q,
        open: impl Fn(A) -> (Vec<T>, String),
    ) -> Result<Vec<T>, Failure> {
        let (mut all, mut token) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            let (items, next) = open(self.read(method, ask(token)).await?);
            all.extend(items);
            if next.is_empty() {
                return Ok(all);
            }
            token = next;
        }
        Err(invalid(format!("{} has more than {MAX_PAGES} pages", method.name()), "Check the folder."))
    }
}
