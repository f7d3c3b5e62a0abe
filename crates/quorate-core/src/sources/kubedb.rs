use super::prelude::*;

pub static KUBEDB: Source = Source {
    name: "kubedb",
    reads: "KubeDB's Etcd databases and EtcdOpsRequests. Watched.",
    via: Via::ApiServerOrEtcd,
    permissions: &[
        "{apiGroups: [kubedb.com, ops.kubedb.com], resources: [etcds, etcdopsrequests], verbs: [get, list, watch]}",
        "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get], resourceNames: \
         [etcdopsrequests.ops.kubedb.com]}",
    ],
    status,
    doctor: Some(|facts| KUBEDB.status(facts).gaps.iter().map(|gap| Row::of_gap("KubeDB", gap)).collect()),
    time_out: |world, late| {
        Vec::from_iter(world.kubedb.requests.time_out(late).filter(|_| world.kubedb.wanted).map(Event::OpsRequests))
    },
    ..Source::DEFAULT
};

fn status(facts: &Facts, status: &mut Status) {
    let kubedb = &facts.world.kubedb;
    let failure = facts.failure_of(&kubedb.requests).or_else(|| facts.failure_of(&kubedb.databases));
    status.gap("KubeDB", failure.filter(|why| !why.problem.is_absence()).map(excuse_forbidden));
    let api_answers = facts.world.api.freshness(facts.now).is_current();
    status.loading("KubeDB", kubedb.is_installed() && kubedb.is_loading() && api_answers);
    status.require(kubedb.requests.is_answered(), "KubeDB's requests were not read");
}

/// Like etcd without credentials, what this role may not read of KubeDB is listed, but counts as not configured.
pub(super) fn excuse_forbidden(why: Failure) -> Failure {
    if why.problem == Problem::Forbidden { Failure { problem: Problem::NotConfigured, ..why } } else { why }
}
