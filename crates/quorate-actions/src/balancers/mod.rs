//! What taking targets away does to the load balancers.

pub mod exclusion;
pub mod sync;

use quorate_backends::kubernetes::exposure;
use quorate_backends::yandex::Surveyor;
use quorate_core::analysis::balancers::{LbState, last_healthy};
use quorate_core::model::text::names;
use quorate_core::model::{Cloud, Exposure, Failure, Guard, Node, Objects, Problem, Target, Time};

use super::Env;

/// Both halves, read for this one decision.
pub struct Evidence {
    pub exposure: Exposure,
    cloud: Result<Cloud, Failure>,
    nodes: Objects<Node>,
}

impl Evidence {
    pub async fn read(env: &Env) -> Result<Self, Failure> {
        let (api, world) = (env.api()?, env.world());
        let unread = || Failure::new(Problem::NoData, "the Nodes are not being read", "Run `quorate doctor`.");
        let nodes = world.nodes.value.clone().filter(|_| world.freshness(&world.nodes, Time::now()).is_current());
        let nodes = nodes.ok_or_else(unread)?;
        let cloud = async { Surveyor::new(env.cloud.clone()?).read(&nodes).await };
        let (exposure, cloud) = tokio::join!(exposure::read(api), cloud);
        Ok(Self { exposure: exposure?, cloud, nodes })
    }

    pub fn state(&self) -> LbState<'_> {
        LbState::new(&self.exposure, self.cloud.as_ref().ok(), &self.nodes, Time::now())
    }
}

/// `group` is the one that they leave; `None` for all.
fn targets_guard<'a>(lb: &LbState, group: Option<&str>, leaving: impl IntoIterator<Item = &'a Target>) -> Guard {
    match last_healthy(lb, group, &leaving.into_iter().collect()) {
        Ok(none) if none.is_empty() => Guard::pass("targets", "Each Service that has a healthy target keeps one."),
        Ok(stranded) => {
            Guard::fail("targets", format!("It removes the last healthy target of {}.", names(&stranded, 8))).absolute()
        }
        Err(service) => Guard::unknown("targets", format!("The health of the targets of {service} cannot be read.")),
    }
}
