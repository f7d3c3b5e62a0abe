//! What kubeadm leaves on a control-plane node.

use std::path::Path;

use super::{Address, CredentialFiles};
use crate::host::{Manifest, endpoints_in};

pub const DEFAULT_FOLDER: &str = "/etc/kubernetes";

/// The certificates for etcd, if this is such a node. They may still be unreadable without root.
pub fn credential_files(folder: &Path) -> Option<CredentialFiles> {
    let named = || {
        let [cacert, cert, key] =
            manifest(folder, "kube-apiserver")?.etcd_client_files()?.map(|path| Some(path.into()));
        Some(CredentialFiles { cacert, cert, key })
    };
    // Where etcd is not a static pod, the API server's flags know better than kubeadm's defaults.
    match manifest(folder, "etcd") {
        Some(_) => usual_files(folder).or_else(named),
        None => named().or_else(|| usual_files(folder)),
    }
}

fn manifest(folder: &Path, component: &str) -> Option<Manifest> {
    Manifest::parse(&std::fs::read_to_string(folder.join(format!("manifests/{component}.yaml"))).ok()?)
}

fn usual_files(folder: &Path) -> Option<CredentialFiles> {
    let pki = folder.join("pki");
    let cacert = Some(pki.join("etcd/ca.crt")).filter(|path| path.exists())?;
    // The first is there with stacked etcd; with external etcd only the API server's is.
    ["etcd/healthcheck-client", "apiserver-etcd-client"].into_iter().find_map(|name| {
        let cert = Some(pki.join(format!("{name}.crt"))).filter(|path| path.exists())?;
        Some(CredentialFiles {
            cacert: Some(cacert.clone()),
            cert: Some(cert),
            key: Some(pki.join(format!("{name}.key"))),
        })
    })
}

/// The URLs in the node's static pod manifests, which need no API server.
pub fn endpoints(folder: &Path) -> Vec<Address> {
    endpoints_in(|component| manifest(folder, component))
}
