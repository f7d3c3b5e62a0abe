//! What the nodes show over ssh.

use crate::model::text::names;
use crate::model::{Finding, Severity, World};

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
