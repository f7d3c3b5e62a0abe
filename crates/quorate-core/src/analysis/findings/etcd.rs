//! What is wrong with etcd.

use std::collections::BTreeSet;

use crate::analysis::quorum::{EtcdCluster, EtcdMember, MemberState, Quorum, needed};
use crate::model::text::{age, bytes, clock, names};
use crate::model::{Finding, NOSPACE, Offer, Severity, Time, World, seconds_between};

const EXPIRY_WARNING_SECONDS: f64 = 30.0 * 86_400.0;
const REWIND_SHOWN_SECONDS: f64 = 3_600.0;

pub fn all(world: &World, clusters: &[EtcdCluster], now: Time) -> Vec<Finding> {
    let split = split(clusters);
    let mut findings: Vec<_> = split.iter().cloned().collect();
    for cluster in clusters {
        let own =
            [quorum(world, cluster), rewind(cluster, now), foreign(world, cluster), space(cluster), versions(cluster)];
        for mut finding in own.into_iter().flatten().chain(alarms(cluster)) {
            if matches!(finding.code, "etcd-member-down" | "etcd-revision-rewound") {
                finding.caused_by = split.as_ref().map(|cause| cause.id.clone());
            }
            findings.push(finding);
        }
    }
    findings.extend(certificates(world, clusters, now));
    findings
}

/// The summary's first `etcd` becomes the cluster's title.
fn about(cluster: &EtcdCluster, code: &'static str, severity: Severity, summary: String) -> Finding {
    Finding::new(code, severity, format!("Etcd/{}", cluster.name), summary.replacen("etcd", &cluster.title(), 1))
}

fn split(clusters: &[EtcdCluster]) -> Option<Finding> {
    let answering = |cluster: &&EtcdCluster| cluster.members.iter().any(|member| member.status.is_some());
    let live: Vec<_> = clusters.iter().filter(answering).collect();
    let first = live.first().filter(|first| live.len() > 1 || first.diverged)?;
    let evidence = live.iter().flat_map(|cluster| &cluster.members).filter_map(|member| {
        let status = member.status.as_ref()?;
        let leader = status.leader.map_or("none".into(), |id| format!("{id:x}"));
        Some(format!(
            "{} ({}) is in cluster {:x}, leader {leader}.",
            member.name,
            member.url.as_deref()?,
            status.cluster_id
        ))
    });
    let summary = format!("etcd is split: its endpoints answer as {} separate clusters", live.len().max(2));
    Some(about(first, "etcd-split", Severity::Critical, summary).evidence(evidence).fix(
        "If these endpoints should be one cluster, stop the API servers, keep the part with the right data and rejoin the other members to it.",
    ))
}

fn quorum(world: &World, cluster: &EtcdCluster) -> Option<Finding> {
    let unwell: Vec<_> = cluster.members.iter().filter(|member| member.id.is_some() && !member.is_well()).collect();
    let states = |members: &[&EtcdMember]| {
        names(&members.iter().map(|member| format!("{} {}", member.name, member.state_word())).collect::<Vec<_>>(), 5)
    };
    let evidence = unwell.iter().map(|member| match &member.failure {
        Some(failure) => format!("{}: {}.", member.name, failure.detail),
        None => format!("{}: no endpoint of ours answers as this member.", member.name),
    });
    match cluster.quorum {
        Quorum::Lost => Some(
            about(cluster, "etcd-quorum-lost", Severity::Critical, format!("etcd has lost quorum: {}", states(&unwell)))
                .evidence(evidence)
                .evidence([format!("No member served a linearizable read, and {} of {} voters are needed.", needed(cluster.voters), cluster.voters)])
                .fix("Start the stopped members again with their data. Restore a snapshot only if a majority cannot come back.")
                .offer(recovery(world, cluster)),
        ),
        Quorum::Held if !unwell.is_empty() => {
            let only_unseen = unwell.iter().all(|member| member.state == MemberState::Unseen);
            let fix = if only_unseen {
                "Check those members from a control-plane node: from here they may only be out of reach."
            } else {
                "Bring those members back before you restart or upgrade any other."
            };
            let summary = format!("{} {}: {}", cluster.title(), cluster.standing(), states(&unwell));
            // One member away is how a request does its work.
            let expected = unwell.len() == 1 && cluster.database.as_ref().is_some_and(|key| world.kubedb.running(key).is_some());
            let severity = if expected { Severity::Info } else { Severity::Warning };
            let namespace = cluster.database.as_ref().and_then(|key| key.split_once('/')).map(|(it, _)| format!("{it}/"));
            let keys: Vec<_> = unwell.iter().map(|it| format!("{}{}", namespace.as_deref().unwrap_or_default(), it.name)).collect();
            let finding = Finding::new("etcd-member-down", severity, format!("EtcdMember/{}", keys[0]), summary);
            Some(finding.also_about("EtcdMember", keys).evidence(evidence).fix(fix))
        }
        _ => None,
    }
}

/// KubeDB's recovery deletes the other members' volumes, though their pods may only be restarting.
fn recovery(world: &World, cluster: &EtcdCluster) -> Option<Offer> {
    let needs = if world.hosts.is_empty() { " (it needs --ssh)" } else { "" };
    cluster.database.is_none().then(|| cluster.offer(format!("Get quorum back{needs}"), &["recover"]))
}

fn alarms(cluster: &EtcdCluster) -> impl Iterator<Item = Finding> {
    cluster.alarms().into_iter().map(|alarm| {
        let fix = match alarm {
            NOSPACE => "Compact, defragment each member in turn, then disarm the alarm, as `quorate etcd reclaim` does. It never clears by itself.",
            _ => "Replace the damaged member or restore the cluster, and disarm the alarm last.",
        };
        about(cluster, "etcd-alarm", Severity::Critical, format!("etcd refuses writes: its {alarm} alarm is raised"))
            .part(alarm)
            .evidence(cluster.members.iter().filter_map(usage))
            .fix(fix)
            .offer((alarm == NOSPACE).then(|| reclaim(cluster)))
    })
}

fn reclaim(cluster: &EtcdCluster) -> Offer {
    cluster.offer(format!("Reclaim space in {}", cluster.title()), &["reclaim"])
}

fn usage(member: &EtcdMember) -> Option<String> {
    let status = member.status.as_ref()?;
    let quota = member.quota.map(|quota| format!(" of {}", bytes(quota))).unwrap_or_default();
    Some(format!("{}: {}{quota}, {} in use.", member.name, bytes(status.size), bytes(status.size_in_use)))
}

fn space(cluster: &EtcdCluster) -> Option<Finding> {
    let percent = |member: &EtcdMember| member.status.as_ref()?.size.saturating_mul(100).checked_div(member.quota?);
    let fullest = cluster.members.iter().filter_map(percent).max().filter(|percent| *percent >= 80)?;
    (!cluster.alarms().contains(NOSPACE)).then(|| {
        about(cluster, "etcd-near-quota", Severity::Warning, format!("etcd's database is at {fullest}% of its quota"))
            .evidence(cluster.members.iter().filter_map(usage))
            .fix("Defragment each member in turn. If the size in use stays high, delete objects or raise the quota.")
            .offer([reclaim(cluster)])
    })
}

fn rewind(cluster: &EtcdCluster, now: Time) -> Option<Finding> {
    let rewind = cluster.rewind.filter(|rewind| seconds_between(rewind.noticed, now) < REWIND_SHOWN_SECONDS)?;
    let summary = format!(
        "etcd's revision went back from {} to {}, noticed at {}",
        rewind.from,
        rewind.to,
        clock(rewind.noticed, now)
    );
    let finding = about(cluster, "etcd-revision-rewound", Severity::Warning, summary)
        .evidence(["A restore without a revision bump does this, and watchers then keep stale caches.".into()])
        .fix("Restart the API servers, controller managers, schedulers and kubelets.");
    Some(Finding { since: Some(rewind.noticed), ..finding })
}

fn foreign(world: &World, cluster: &EtcdCluster) -> Option<Finding> {
    let (ours, theirs) = world
        .kube_system_uid
        .as_ref()
        .zip(cluster.kube_system_uid.as_ref())
        .filter(|(a, b)| a != b && cluster.database.is_none())?;
    Some(
        about(
            cluster,
            "etcd-foreign",
            Severity::Warning,
            "This etcd belongs to another cluster than the kubeconfig".into(),
        )
        .evidence([format!("kube-system has the UID {ours} in the API server and {theirs} in etcd.")])
        .fix("Check --context, --etcd-endpoints and ETCDCTL_ENDPOINTS before you act on what the etcd pane says."),
    )
}

fn versions(cluster: &EtcdCluster) -> Option<Finding> {
    let versions: BTreeSet<_> = cluster.members.iter().flat_map(|member| &member.status).map(|s| &s.version).collect();
    let versions: Vec<_> = versions.into_iter().collect();
    (versions.len() > 1).then(|| {
        about(cluster, "etcd-mixed-versions", Severity::Info, format!("etcd's members run {}", names(&versions, 5)))
            .fix("Finish the upgrade, one member at a time.")
    })
}

fn certificates(world: &World, clusters: &[EtcdCluster], now: Time) -> Option<Finding> {
    let members = clusters.iter().flat_map(|cluster| &cluster.members);
    let ours = match &clusters.first()?.database {
        None => world.etcd.value.as_ref()?.client_certificate_expires,
        Some(key) => world.kubedb.clusters.get(key)?.reading.value.as_ref()?.round.client_certificate_expires,
    };
    let mut expiring: Vec<_> = members
        .filter_map(|member| Some((member.certificate_expires?, format!("{}'s server certificate", member.name))))
        .chain(ours.map(|at| (at, "our client certificate".into())))
        .filter(|(at, _)| seconds_between(now, *at) < EXPIRY_WARNING_SECONDS)
        .collect();
    expiring.sort();
    let (soonest, whose) = expiring.first()?;
    let when = if *soonest < now { "has expired".into() } else { format!("expires in {}", age(now, *soonest)) };
    Some(
        about(clusters.first()?, "etcd-certificate-expiring", Severity::Warning, format!("etcd: {whose} {when}"))
            .evidence(expiring.iter().map(|(at, whose)| format!("{whose} is valid until {}.", clock(*at, now))))
            .fix("Renew the certificates (with kubeadm: kubeadm certs renew all) and restart one member at a time."),
    )
}
