//! What the nodes show over ssh.

use crate::model::text::names;
use crate::model::{Finding, Job, Severity, World};

/// Without a kubeconfig, nothing else would show that the API server is dead.
pub fn api_server_down(world: &World) -> Option<Finding> {
    let down = world.reached_hosts().filter(|(_, facts)| facts.api_server_listens == Some(false));
    let down: Vec<_> = down.map(|(_, facts)| &facts.hostname).collect();
    let summary = format!("kube-apiserver is not running on {}", names(&down, 5));
    let finding = Finding::new("api-server-down", Severity::Warning, format!("Node/{}", down.first()?), summary);
    let evidence = "The node has its manifest, but nothing listens on its port.".to_owned();
    Some(
        finding
            .evidence([evidence])
            .fix("Read its last lines in the Logs pane, and check etcd's quorum and the kubelet."),
    )
}

/// Whoever starts its stopped members by hand may mix the old data with the new, so this goes before their findings.
pub fn restore_open(world: &World, findings: &mut Vec<Finding>) {
    let open: Vec<_> =
        world.reached_hosts().filter_map(|(_, it)| Some((&it.hostname, it.open_restore.as_ref()?))).collect();
    let Some((first, folder)) = open.first() else { return };
    let hosts = names(&open.iter().map(|(name, _)| name).collect::<Vec<_>>(), 5);
    let summary = format!("A restore of etcd has begun on {hosts} and has not ended");
    let runs = world.runs().rev().filter(|run| matches!(run.recipe.job, Job::Rebuild(_)) && run.is_unfinished());
    let finding = Finding::new("restore-open", Severity::Critical, format!("Node/{first}"), summary)
        .evidence([format!("The manifests that it moved away are in {folder}.")])
        .fix("Start nothing by hand. Whoever began it can resume it or roll it back. A host that was fenced from it must be wiped.")
        .offer(runs.take(1).flat_map(|run| run.offers()));
    let follows = ["etcd-quorum-lost", "etcd-member-down", "api-server-down"];
    for symptom in findings.iter_mut().filter(|it| follows.contains(&it.code) && it.caused_by.is_none()) {
        (symptom.caused_by, symptom.actions) = (Some(finding.id.clone()), Vec::new());
    }
    findings.insert(0, finding);
}
