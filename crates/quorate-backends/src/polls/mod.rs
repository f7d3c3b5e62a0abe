//! The sources that are polled or read on suspicion. Each says what it wants to ask and how often, and the engine runs it.

mod api_load;
mod api_metrics;
mod api_servers;
mod changes;
mod conversions;
mod etcd_contents;
mod etcd_metrics;
mod host_checks;
mod hot_objects;
mod kubelets;
mod leases;
mod lookups;
mod metrics;
mod pods;
mod rejections;
mod service_ranges;
mod watch_cache;

use std::time::Duration;

use quorate_core::analysis::Facts;
use quorate_core::model::{Failure, World};
use quorate_core::sources::kept::Kept;

pub use api_load::ApiLoad;
pub use api_metrics::ApiServerMetrics;
pub use api_servers::ApiServers;
pub use changes::{Changes, SuspectChanges};
pub use conversions::Conversions;
pub use etcd_contents::EtcdContents;
pub use etcd_metrics::EtcdMetrics;
pub use host_checks::HostChecks;
pub use hot_objects::HotObjects;
pub use kubelets::Kubelets;
pub use leases::{LeaderLeases, NodeLeases};
pub use lookups::{Preemptions, StuckObjects, TaintChanges};
pub use metrics::Metrics;
pub(crate) use pods::selected;
pub use pods::{LastLogs, SuspectPods};
pub use service_ranges::ServiceRanges;
pub use watch_cache::WatchCache;

use crate::etcd::Credentials;
use crate::host::Host;
use crate::kubernetes::Api;

pub struct Access {
    pub api: Result<Api, Failure>,
    pub etcd: Result<Credentials, Failure>,
    pub hosts: Vec<Host>,
    /// The API servers' own addresses, from an earlier run.
    pub remembered_servers: Vec<String>,
}

/// What a poll asks of the API server.
#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    /// Nothing, or it wants to know why the API server is silent.
    None,
    Light,
    /// It is left out while a client overloads the API server.
    Heavy,
}

pub type Answers<T> = Result<Vec<<T as Poll>::Answer>, Failure>;

pub trait Poll: Default + Send + 'static {
    type Answer: Kept;
    /// It is read again as soon as this changes.
    type Question: Clone + PartialEq + Send + Sync;
    const LOAD: Load = Load::Light;

    /// `None` if nothing is worth reading, which makes the answer empty.
    fn question(&mut self, facts: &Facts) -> Option<Self::Question>;

    /// Before the same question is asked again. `age` is how long it has been the same.
    fn pause(&self, facts: &Facts, age: Duration) -> Duration;

    /// Another reading will soon settle a doubt, so a command that asks once waits for it.
    fn is_undecided(&self, _: &Facts) -> bool {
        false
    }

    fn read(
        &mut self,
        access: &Access,
        world: &World,
        question: &Self::Question,
    ) -> impl Future<Output = Answers<Self>> + Send;
}

impl Access {
    fn api(&self) -> Result<&Api, Failure> {
        self.api.as_ref().map_err(Failure::clone)
    }
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The longer a suspicion lasts, the less often it is looked into.
fn slowing(age: Duration, longest: Duration) -> Duration {
    (age / 8).clamp(seconds(3), longest)
}
