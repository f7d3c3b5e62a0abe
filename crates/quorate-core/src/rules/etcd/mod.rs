//! The control plane's etcd, and those in pods.

use super::links::{self, ALL_LEASES};
use super::prelude::*;
use crate::analysis::quorum::{EtcdCluster, EtcdMember, Quorum};
use crate::model::text::bytes;
use crate::sources::api_metrics::{ApiMetrics, Largest};

area! {
    "etcd":
    restore_open,
    etcd_split,
    etcd_quorum_lost,
    etcd_member_isolated,
    etcd_slow,
    etcd_leader_flapping,
    etcd_member_down,
    etcd_revision_rewound,
    etcd_foreign,
    etcd_near_quota,
    etcd_mixed_versions,
    etcd_alarm,
    etcd_writes_failing,
    etcd_certificate_expiring,
}

fn clusters<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a EtcdCluster> {
    cx.etcd.iter().chain(cx.hosted)
}

/// The control plane's etcd, then each database. A split one has several parts.
fn by_database<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a [EtcdCluster]> {
    std::iter::once(cx.etcd).chain(cx.hosted.chunk_by(|a, b| a.database == b.database))
}

fn about(cluster: &EtcdCluster, code: Code, severity: Severity, summary: String) -> Finding {
    let finding = Finding::new(code, severity, format!("Etcd/{}", cluster.name), summary);
    Finding { database: cluster.database.clone(), ..finding.affects(cluster.database.is_none().then_some(ALL_LEASES)) }
}

fn same_etcd(_: &Context, symptom: &Finding, cause: &Finding) -> bool {
    symptom.database == cause.database
}

/// Whether a fault on a host has taken one of the control plane's members away.
fn stops_a_member(cx: &Context, symptom: &Finding, cause: &Finding) -> bool {
    let mut members = cx.etcd.iter().flat_map(unwell).filter(|_| symptom.database.is_none());
    members.any(|member| cause.affects.contains(&format!("EtcdMember/{}", member.name)))
}

fn unwell(cluster: &EtcdCluster) -> Vec<&EtcdMember> {
    cluster.members.iter().filter(|member| member.id.is_some() && !member.is_well()).collect()
}

fn states(members: &[&EtcdMember]) -> String {
    names(members.iter().map(|member| format!("{} {}", member.name, member.state_word())), 5)
}

fn why_unwell(member: &&EtcdMember) -> String {
    let why = member.failure.as_ref().map_or("no endpoint of ours answers as this member", |why| &why.detail);
    format!("{}: {why}.", member.name)
}

fn disk_usage(member: &EtcdMember) -> Option<String> {
    let status = member.status.as_ref()?;
    let quota = member.quota.map(|quota| format!(" of {}", bytes(quota))).unwrap_or_default();
    Some(format!("{}: {}{quota}, {} in use.", member.name, bytes(status.size), bytes(status.size_in_use)))
}

fn reclaim(cluster: &EtcdCluster) -> Offer {
    cluster.offer(format!("Reclaim space in {}", cluster.title()), &["reclaim"])
}

/// The resource that takes most of the control plane's etcd, if one does.
fn largest<'a>(cx: &Context<'a>) -> Option<&'a Largest> {
    cx.world.all::<Largest>().chain(cx.world.all::<ApiMetrics>().flat_map(|it| &it.largest)).next()
}

/// A sentence to end a summary with.
fn what_fills(cx: &Context) -> String {
    largest(cx).map(|it| format!(". Most of it is {}", it.describe())).unwrap_or_default()
}
