use super::prelude::*;
use crate::analysis::quorum::{EtcdCluster, Quorum};

pub static ETCD_QUORUM: Source = Source {
    name: "etcd-quorum",
    reads: "Nothing of its own. It is whether etcd's answers prove that quorum is held or lost.",
    status: |facts, status| facts.etcd.iter().for_each(|cluster| status.gap("etcd quorum", why_unknown(cluster))),
    doctor: Some(|_| Vec::new()),
    ..Source::DEFAULT
};

pub(super) fn why_unknown(cluster: &EtcdCluster) -> Option<Failure> {
    (cluster.quorum == Quorum::Unknown).then_some(())?;
    let known = cluster.members.iter().filter(|member| member.id.is_some());
    let states: Vec<_> = known.map(|member| format!("{}: {}", member.name, member.state_word())).collect();
    let states = if states.is_empty() { "no member has answered".into() } else { names(&states, 5) };
    let failures = || cluster.members.iter().flat_map(|member| &member.failure);
    Some(match failures().find(|failure| !failure.problem.is_transient()).or_else(|| failures().next()) {
        Some(why) => Failure {
            detail: format!("quorum is unknown, which does not mean lost ({states}); {}", why.detail),
            ..why.clone()
        },
        None => Failure::new(
            Problem::Unreadable,
            "quorum is unknown: no voting member answers",
            "Pass a voter's URL in --etcd-endpoints.",
        ),
    })
}
