//! The etcd pane, and one member in full.

use quorate_core::analysis::quorum::{EtcdCluster, EtcdMember, MemberState, Quorum};
use quorate_core::analysis::{Analysis, report};
use quorate_core::model::text::{age, bytes, clock, names};
use quorate_core::model::{Failure, Freshness, Problem, hex_id, pod_at, seconds_between};
use quorate_core::rules::etcd::{AREA, etcd_member_down, etcd_quorum_lost};
use quorate_core::sources::{ETCD_QUORUM, kubedb_etcd};

use super::render_context::{Context, severity_tone};
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row};
use crate::ui::screen::Screen;

/// A round in which every question times out still ends sooner.
const STALE_AFTER_SECONDS: f64 = 15.0;

fn key(cluster: &EtcdCluster, member: &EtcdMember) -> String {
    format!("{}/{}", cluster.name, member.name)
}

fn tone(member: &EtcdMember) -> Tone {
    match member.state {
        MemberState::Serving | MemberState::Learning => Tone::Fine,
        MemberState::NotServing | MemberState::NoLeader => Tone::Warning,
        MemberState::Down => Tone::Critical,
        MemberState::Unseen => Tone::Unknown,
    }
}

fn qualify(content: &mut Content, context: &Context) {
    let (etcd, now) = (&context.view.world.etcd, context.now);
    match (&etcd.failure, etcd.at) {
        (Some(failure), _) => content.fail(failure),
        (None, None) => content.qualify(&Freshness::Loading, now),
        (None, Some(since)) if seconds_between(since, now) > STALE_AFTER_SECONDS => {
            content.qualify(&Freshness::Stale { since, why: Failure::new(Problem::TimedOut, "", "") }, now);
        }
        (None, Some(at)) => content.badge = Badge::Live(format!(" {}", age(at, now))),
    }
}

pub fn pane(context: &Context) -> Content {
    let analysis = &context.view.analysis;
    let mut content = Content::table("etcd", report::MEMBER_COLUMNS, [0, 0, 3, 2, 1, 6, 4, 5]);
    for cluster in analysis.clusters() {
        for member in &cluster.members {
            let mut cells = report::member_cells(member, context.now);
            if analysis.etcd.len() > 1 && cluster.database.is_none() {
                cells[0] = key(cluster, member);
            } else if let Some((namespace, _)) = cluster.database.as_ref().and_then(|key| key.split_once('/')) {
                cells[0] = format!("{namespace}/{}", member.url.as_deref().map_or(member.name.as_str(), pod_at));
            }
            let key = key(cluster, member);
            content.rows.push(Row::new(&key, tone(member), cells).opening(Screen::Member(key)));
        }
    }
    let unknown = analysis.clusters().any(|cluster| cluster.quorum == Quorum::Unknown);
    let tone = context.worst(|code| AREA.has(code)).unwrap_or(if unknown { Tone::Unknown } else { Tone::Fine });
    match analysis.etcd.as_slice() {
        [only] => content.verdict(
            tone,
            only.standing() + &only.alarms().iter().map(|alarm| format!(", {alarm}")).collect::<String>(),
        ),
        several => content.verdict(tone, format!("{} separate clusters", several.len())),
    }
    // The headline and the rows already report quorum and the members that are down.
    let told = [etcd_quorum_lost::CODE, etcd_member_down::CODE];
    let notes = analysis.findings_of(&AREA).filter(|finding| !told.contains(&finding.code));
    content.preface.extend(notes.map(|finding| (severity_tone(finding.severity), finding.summary.clone())));
    let doubt = analysis.gap(&ETCD_QUORUM);
    content.preface.extend(doubt.map(|gap| (Tone::Unknown, gap.reason.clone())));
    qualify(&mut content, context);
    add_hosted(&mut content, context, tone);
    content
}

/// The headline and the badge are the control plane's. The clusters in pods follow, or replace it if it is not read.
fn add_hosted(content: &mut Content, context: &Context, worst: Tone) {
    let (world, analysis) = (&context.view.world, &context.view.analysis);
    let all = world.kubedb.watched().count();
    if all == 0 {
        return;
    }
    let held = analysis.hosted.iter().filter(|cluster| cluster.quorum == Quorum::Held).count();
    if analysis.etcd.is_empty() {
        content.headline = format!("control plane: {}", content.headline);
        content.tone = if worst == Tone::Fine { content.tone } else { worst };
    }
    let kind = if world.kubedb.watched().all(|it| world.kubedb.manages(&it.key)) { "KubeDB" } else { "in pods" };
    content.headline = format!("{}; {kind} {held}/{all} held", content.headline);
    for database in world.kubedb.watched() {
        let gap = kubedb_etcd::gap(analysis, &database.key);
        if content.tone == Tone::Fine && gap.is_some_and(|gap| !gap.problem.is_absence()) {
            content.tone = Tone::Unknown;
        }
        content.preface.extend(gap.map(|gap| (Tone::Unknown, format!("{}: {}.", database.key, gap.reason))));
    }
}

pub fn find_member<'a>(analysis: &'a Analysis, wanted: &str) -> Option<(&'a EtcdCluster, &'a EtcdMember)> {
    let mut members =
        analysis.clusters().flat_map(|cluster| cluster.members.iter().map(move |member| (cluster, member)));
    members.find(|(cluster, member)| key(cluster, member) == wanted)
}

pub fn member(context: &Context, wanted: &str, width: usize) -> Content {
    let mut content = Content::text(wanted, width);
    let Some((cluster, member)) = find_member(&context.view.analysis, wanted) else {
        return content.with_verdict(Tone::Absent, "no longer a member");
    };
    content.verdict(tone(member), member.state_word());
    member.failure.iter().for_each(|failure| content.explain(failure));
    let status = member.status.as_ref();
    let origin = match &cluster.database {
        Some(key) if context.view.world.kubedb.manages(key) => Some("KubeDB, by a port-forward".into()),
        Some(_) => Some("its StatefulSet, by a port-forward".into()),
        None => context.view.world.etcd.value.as_ref().map(|round| round.origin.clone()),
    };
    let facts = [
        ("Cluster", Some(cluster.standing())),
        ("Cluster ID", cluster.id.map(hex_id)),
        ("Revision", cluster.revision.map(|revision| revision.to_string())),
        ("Member ID", member.id.map(hex_id)),
        ("Endpoint", member.url.clone()),
        ("Found through", origin),
        ("Votes", member.id.map(|_| if member.learner { "no, it is a learner" } else { "yes" }.into())),
        ("Version", status.map(|status| status.version.clone())),
        ("Term", status.map(|status| status.term.to_string())),
        ("Raft index", status.map(|status| format!("{}, applied {}", status.index, status.applied_index))),
        ("Lag", member.lag.map(|lag| format!("{lag} entries"))),
        ("Size", status.map(|status| format!("{}, of which {} in use", bytes(status.size), bytes(status.size_in_use)))),
        ("Quota", status.map(|_| member.quota.map_or("not reported".into(), bytes))),
        (
            "Alarms",
            status.map(|status| if status.alarms.is_empty() { "none".into() } else { names(&status.alarms, 9) }),
        ),
        ("Certificate", member.certificate_expires.map(|at| format!("valid until {}", clock(at, context.now)))),
    ];
    for (name, fact) in facts {
        content.write(Tone::Plain, &format!("{name:15}"), fact.as_deref().unwrap_or("unknown"));
    }
    if cluster.database.is_none() {
        qualify(&mut content, context);
    }
    content
}
