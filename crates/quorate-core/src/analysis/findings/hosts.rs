//! What the nodes show over ssh.

use crate::analysis::unchecked::unseen_api_servers;
use crate::model::text::names;
use crate::model::{Finding, Job, Offer, Severity, Time, World};

/// Without a kubeconfig, nothing else would show that the API server is dead.
pub fn api_server_down(world: &World, now: Time) -> Option<Finding> {
    let where_it = |listens| world.reached_hosts().filter(move |(_, facts)| facts.api_server_listens == Some(listens));
    let down: Vec<_> = where_it(false).map(|(_, facts)| &facts.hostname).collect();
    let subject = format!("Node/{}", down.first()?);
    let another_may_serve = world.api.freshness(now).is_current()
        || where_it(true).next().is_some()
        || unseen_api_servers(world, now).is_some();
    let not_running = format!("kube-apiserver is not running on {}", names(&down, 5));
    let (severity, summary) = match another_may_serve {
        true => (Severity::Warning, not_running),
        false => (Severity::Critical, format!("The Kubernetes API is down: {not_running}")),
    };
    let finding = Finding::new("api-server-down", severity, subject, summary)
        .also_about("Node", down)
        .evidence(["The node has its manifest, but nothing listens on its port.".into()])
        .fix("Read its last lines in the Logs pane or with `quorate logs`, and check etcd's quorum and the kubelet.");
    Some(finding)
}

/// Whoever starts its stopped members by hand may mix the old data with the new, so this goes before their findings.
pub fn restore_open(world: &World, findings: &mut Vec<Finding>) {
    let open: Vec<_> =
        world.reached_hosts().filter_map(|(_, it)| Some((&it.hostname, it.open_restore.as_ref()?))).collect();
    let Some((first, folder)) = open.first() else { return };
    let hosts = names(&open.iter().map(|(name, _)| name).collect::<Vec<_>>(), 5);
    let summary = format!("A restore of etcd has begun on {hosts} and has not ended");
    let mut runs = world.runs().rev().filter(|run| matches!(run.recipe.job, Job::Rebuild(_)) && run.is_unfinished());
    let of_a_colleague =
        || vec![Offer::new("Resume the restore", ["resume"]), Offer::new("Roll the restore back", ["undo"])];
    let who = world.reached_hosts().find_map(|(_, facts)| facts.open_restore_by.as_ref());
    let finding = Finding::new("restore-open", Severity::Critical, format!("Node/{first}"), summary)
        .also_about("Node", open.iter().map(|(name, _)| name))
        .evidence([format!("The manifests that it moved away are in {folder}.")])
        .evidence(who.map(|who| format!("{who} began it.")))
        .fix("Start nothing by hand. Anyone with --ssh can resume it or roll it back. A host that was fenced from it must be wiped.")
        .offer(runs.next().map_or_else(of_a_colleague, |run| run.offers()));
    let follows = ["etcd-quorum-lost", "etcd-member-down", "api-server-down"];
    for symptom in findings.iter_mut().filter(|it| follows.contains(&it.code) && it.caused_by.is_none()) {
        (symptom.caused_by, symptom.actions) = (Some(finding.id.clone()), Vec::new());
    }
    findings.insert(0, finding);
}
