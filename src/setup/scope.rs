//! What an action reads: only what its guards will look at, so that nothing else can hold it up.

use quorate_actions::request::{EtcdAction, NodeAction, RunArgs, TrafficAction, WithOptions};
use quorate_actions::{Request, traffic};
use quorate_backends::gate::Journal;
use quorate_core::model::{Edge, Failure, RunRecord, invalid};
use quorate_engine::Options;

use super::{Sources, reads_a_cluster, require_a_source};

impl Sources {
    pub async fn for_request(&self, request: &Request) -> Result<Options, Failure> {
        if self.reads_files() {
            return Err(invalid(
                "an action needs a live cluster",
                "Leave out -f, --snapshot and --recording. To try a change on files, use `quorate check`.",
            ));
        }
        if matches!(request, Request::Fix(_)) {
            let options = self.everything(true).await?;
            return require_a_source(&options).map(|()| self.for_actions(options));
        } else if let Some((edge, is_ramp)) = edge_of(self, request)? {
            return for_traffic(self, &edge, is_ramp).await;
        }
        let is_lb = matches!(request, Request::Lb(_));
        let labels = is_lb || matches!(request, Request::Node(WithOptions { action: NodeAction::Label { .. }, .. }));
        let of_a_run = matches!(request, Request::Resume(_) | Request::Undo(_));
        let untaints = matches!(request, Request::Node(WithOptions { action: NodeAction::Untaint { .. }, .. }));
        // Without hosts, only the Nodes can say which platform's procedure applies.
        let needs_the_platform = self.global.ssh.is_empty()
            && matches!(
                request,
                Request::Restart(_)
                    | Request::Certs(_)
                    | Request::Etcd(WithOptions { action: EtcdAction::Restore(_) | EtcdAction::Recover { .. }, .. })
            );
        let mut options = match needs_the_platform
            || untaints
            || labels
            || of_a_run
            || matches!(request, Request::Bgp(_) | Request::Rollback(_))
        {
            true => self.calico().await?,
            false => self.cluster().await?,
        };
        options.survey.inventory = labels;
        (options.etcd, options.fallback) = (self.etcd()?, None);
        options.cloud = self.cloud(is_lb || of_a_run);
        require_a_source(&options)?;
        Ok(self.for_actions(options))
    }
}

/// The edge that the request is about, if any, and whether it ramps.
fn edge_of(sources: &Sources, request: &Request) -> Result<Option<(Edge, bool)>, Failure> {
    let of_run = |of: &RunArgs, allows: fn(&RunRecord) -> bool| {
        let runs = Journal::in_folder(sources.nothing().state_folder.as_deref()).read(usize::MAX);
        let run = of.run.as_deref().map_or_else(|| runs.all.iter().rfind(|run| allows(run)), |id| runs.find(id).ok());
        run?.recipe.job.traffic().cloned()
    };
    Ok(match request {
        Request::Traffic(WithOptions { action, .. }) => {
            let (name, flags) = action.route();
            let (route, _) = traffic::route(&sources.settings.traffic, name, flags)?;
            Some((route.edge, matches!(action, TrafficAction::Ramp { .. })))
        }
        Request::Resume(of) => of_run(of, RunRecord::is_unfinished).map(|it| (it.route.edge, it.gates.is_some())),
        Request::Undo(of) => of_run(of, RunRecord::is_next_to_undo).map(|it| (it.route.edge, false)),
        _ => None,
    })
}

/// A ramp watches the cluster for new findings. A single step waits for no cluster that it can do without.
async fn for_traffic(sources: &Sources, edge: &Edge, is_ramp: bool) -> Result<Options, Failure> {
    let whole = if is_ramp { Some(sources.everything(false).await?) } else { None };
    let options = match whole.filter(reads_a_cluster) {
        Some(whole) => whole,
        None if edge.is_in_cluster() => sources.cluster().await?,
        None => sources.nothing(),
    };
    Ok(Options { cloud: sources.cloud(matches!(edge, Edge::YandexAlb { .. })), ..sources.for_actions(options) })
}
