use super::prelude::*;

pub static CONTROL_PLANE_PODS: Source = Source {
    name: "control-plane-pods",
    reads: "The pods in kube-system with the label `tier=control-plane`. Watched.",
    via: Via::ApiServerOrEtcd,
    permissions: &["{apiGroups: [''], resources: [pods], verbs: [get, list, watch]}"],
    status,
    ..Source::DEFAULT
};

fn status(facts: &Facts, status: &mut Status) {
    let pods = facts.world.pods.iter().find(|(query, _)| query.role == PodRole::ControlPlane).map(|(_, pods)| pods);
    status.gap("Control-plane pods", pods.and_then(|pods| facts.failure_of(pods)));
    status.loading("the control plane", pods.is_some_and(|pods| facts.is_loading(pods)));
    status.require(
        pods.is_some_and(Watched::is_answered) && !facts.world.is_offline(),
        "the control plane's pods were not read",
    );
}
