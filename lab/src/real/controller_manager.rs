//! kube-controller-manager, with just the controllers that StatefulSets, their budgets and their claims need.

use anyhow::Result;

use crate::api::Api;
use crate::daemon::{Daemon, Launch, Role};
use crate::dir::{self, LabDir};
use crate::{access, tools};

const NODE: &str = "cp-1";

pub fn prepare(dir: &LabDir, api: &Api, server_version: &str) -> Result<Daemon> {
    // A controller manager may be one minor version behind its API server.
    let version = if server_version == "1.24" { "1.23" } else { server_version };
    let kubeconfig = dir.on_node(NODE, "controller-manager.conf");
    dir::write(&kubeconfig, access::kubeconfig(dir, api.client.address, "quorate-lab", &api.token, "default")?)?;
    let arguments = vec![
        // Without pvc-protection, a deleted claim would keep its finalizer.
        "--controllers=statefulset,disruption,pvc-protection".to_owned(),
        "--kube-api-burst=400".to_owned(),
        "--kube-api-qps=200".to_owned(),
        format!("--kubeconfig={kubeconfig}"),
        // Renewing a lease would keep etcd's revision moving.
        "--leader-elect=false".to_owned(),
        "--secure-port=0".to_owned(),
    ];
    let launch = Launch::new(tools::find(&format!("kube-controller-manager-{version}"))?, arguments);
    Ok(Daemon::new("controller-manager".into(), launch, Role::Main, dir.on_node(NODE, "kube-controller-manager.log")))
}
