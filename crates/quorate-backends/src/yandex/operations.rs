//! Changes of target groups, and the wait until an operation has ended.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_core::model::{Failure, Problem, Target, TargetGroup, invalid};
use tokio::time::{Instant, sleep};

use super::Client;
use super::api::loadbalancer::v1 as nlb;
use super::api::operation::{self, GetOperationRequest, Operation, operation::Result as Ending};
use super::survey::group;
use crate::gate::Permit;

/// A new operation may be unknown for a moment.
const MAX_DENIALS: usize = 3;

fn targets(all: &BTreeSet<Target>) -> Vec<nlb::Target> {
    all.iter().map(|it| nlb::Target { subnet_id: it.subnet.clone(), address: it.address.clone() }).collect()
}

impl Client {
    pub async fn target_group(&self, id: &str) -> Result<TargetGroup, Failure> {
        self.read(&nlb::TARGETGROUP_GET, nlb::GetTargetGroupRequest { target_group_id: id.into() }).await.map(group)
    }

    pub async fn add_targets(
        &self,
        permit: &Permit,
        id: &str,
        new: &BTreeSet<Target>,
        limit: Duration,
    ) -> Result<(), Failure> {
        let request = nlb::AddTargetsRequest { target_group_id: id.into(), targets: targets(new) };
        self.await_operation(self.change(permit, &nlb::TARGETGROUP_ADD_TARGETS, request).await?, limit).await
    }

    pub async fn remove_targets(
        &self,
        permit: &Permit,
        id: &str,
        old: &BTreeSet<Target>,
        limit: Duration,
    ) -> Result<(), Failure> {
        let request = nlb::RemoveTargetsRequest { target_group_id: id.into(), targets: targets(old) };
        self.await_operation(self.change(permit, &nlb::TARGETGROUP_REMOVE_TARGETS, request).await?, limit).await
    }

    /// An error may show before the operation is done, while it is still being rolled back.
    pub(crate) async fn await_operation(&self, mut operation: Operation, limit: Duration) -> Result<(), Failure> {
        let (began, mut denials) = (Instant::now(), 0);
        let (id, what) = (operation.id.clone(), format!("the operation {}", operation.id));
        while !operation.done {
            if began.elapsed() > limit {
                let detail = format!("{what} had not ended after {} s, and may still take effect", limit.as_secs());
                return Err(Failure::new(Problem::TimedOut, detail, format!("Follow it with: yc operation get {id}")));
            }
            sleep((began.elapsed() / 2).clamp(Duration::from_millis(200), Duration::from_secs(2))).await;
            match self.read(&operation::OPERATION_GET, GetOperationRequest { operation_id: id.clone() }).await {
                Ok(now) => operation = now,
                Err(failure) if failure.problem.is_transient() => {}
                Err(failure) if failure.problem == Problem::NotInstalled && denials < MAX_DENIALS => denials += 1,
                Err(failure) => return Err(failure),
            }
        }
        match operation.result {
            None | Some(Ending::Response(_)) => Ok(()),
            Some(Ending::Error(error)) => {
                let next_step = self.0.failure(&what, error.code.into(), &error.message).next_step;
                Err(invalid(format!("{what} failed: {}", error.message), next_step))
            }
        }
    }
}
