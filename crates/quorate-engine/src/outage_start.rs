//! Finds the start time of an outage that began before we were watching, from the logs of the former reflectors.

use std::collections::HashSet;
use std::time::Duration;

use quorate_backends::host::Host;
use quorate_backends::kubernetes::Api;
use quorate_backends::{Sink, bird, logs};
use quorate_core::analysis::Analysis;
use quorate_core::analysis::cause::Cause;
use quorate_core::model::{Event, Failure, Pod, PodRole, Time, World};
use tokio::task::JoinSet;

use super::etcd_fallback::api_is_down;

const MAX_NODES: usize = 3;

pub struct OutageDater {
    api: Option<Api>,
    hosts: Vec<Host>,
    sink: Sink,
    searches: JoinSet<()>,
    searched: HashSet<String>,
}

impl OutageDater {
    pub fn new(api: Option<Api>, hosts: Vec<Host>, sink: Sink) -> Self {
        Self { api, hosts, sink, searches: JoinSet::new(), searched: HashSet::new() }
    }

    pub fn reap(&mut self) {
        while self.searches.try_join_next().is_some() {}
    }

    pub fn is_busy(&self) -> bool {
        !self.searches.is_empty()
    }

    pub fn reconcile(&mut self, world: &World, analysis: &Analysis) {
        let Some(Cause::Inferred { former, .. }) = &analysis.network.cause else { return self.searched.clear() };
        let api = self.api.clone().filter(|_| !api_is_down(world));
        for node in former {
            if self.searched.len() == MAX_NODES || self.searched.contains(node) {
                continue;
            }
            let is_there = |host: &&Host| host.facts().is_some_and(|it| it.summary.has_logs_of(node));
            let pod = world.pods_of(PodRole::Calico).find(|pod| pod.node.as_ref() == Some(node));
            if let Some(host) = self.hosts.iter().find(is_there).cloned() {
                self.search(node.clone(), async move { logs::sessions_removed_on_host(&host).await });
            } else if let Some((api, pod)) = api.clone().zip(pod.cloned()) {
                self.search(node.clone(), async move { through_api(&api, &pod).await });
            }
        }
    }

    fn search(&mut self, node: String, search: impl Future<Output = Result<Option<Time>, Failure>> + Send + 'static) {
        self.searched.insert(node.clone());
        let sink = self.sink.clone();
        self.searches.spawn(async move {
            let at =
                search.await.inspect_err(|why| tracing::warn!("earlier logs of {node}: {}", why.detail)).ok().flatten();
            sink.send(Event::SessionsRemoved { node, at }).await;
        });
    }
}

async fn through_api(api: &Api, pod: &Pod) -> Result<Option<Time>, Failure> {
    let container = pod.container(bird::CONTAINER);
    match logs::sessions_removed_at(api, &container, pod.restarts > 0).await {
        Err(failure) if failure.problem.is_transient() => {
            api.pause(Duration::from_secs(2)).await;
            logs::sessions_removed_at(api, &container, pod.restarts > 0).await
        }
        outcome => outcome,
    }
}
