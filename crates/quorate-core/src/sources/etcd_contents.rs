use super::api_metrics::Largest;
use super::prelude::*;

pub static ETCD_CONTENTS: Source = Source {
    name: "etcd-contents",
    reads: "While etcd is at 80% of its quota or above: the number of keys of each resource, and the size of a few. Every minute.",
    polls: Some("What fills etcd"),
    may_be_hidden: true,
    ..Source::DEFAULT
};

impl Kept for Largest {
    const SOURCE: &'static Source = &ETCD_CONTENTS;
}

/// The URL of a member to ask, if the control plane's etcd is nearly full.
pub fn wanted(facts: &Facts) -> Option<String> {
    let members = || facts.etcd.iter().flat_map(|cluster| &cluster.members).filter(|member| !member.learner);
    let is_full = |status: &MemberStatus, quota: Option<u64>| {
        status.alarms.iter().any(|alarm| alarm == NOSPACE) || quota.is_some_and(|quota| status.size >= quota / 5 * 4)
    };
    members().find(|member| member.status.as_ref().is_some_and(|status| is_full(status, member.quota)))?.url.clone()
}
