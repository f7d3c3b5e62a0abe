//! What kubeadm leaves on a control-plane node.

use std::path::Path;

use quorate_core::model::KUBEADM_LAYOUT as LAYOUT;

use super::{Address, CredentialFiles};
use crate::host::{Manifest, endpoints_in};

pub const DEFAULT_FOLDER: &str = LAYOUT.folder;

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
    Manifest::parse(&std::fs::read_to_string(folder.join(format!("{}/{component}.yaml", LAYOUT.manifests))).ok()?)
}

fn usual_files(folder: &Path) -> Option<CredentialFiles> {
    let cacert = Some(folder.join(LAYOUT.etcd_ca)).filter(|path| path.exists())?;
    let file = |name: &str, ending: &str| folder.join(format!("{name}.{ending}"));
    let name = LAYOUT.etcd_clients.iter().find(|name| file(name, "crt").exists())?;
    Some(CredentialFiles { cacert: Some(cacert), cert: Some(file(name, "crt")), key: Some(file(name, "key")) })
}

/// The URLs in the node's static pod manifests, which need no API server.
pub fn endpoints(folder: &Path) -> Vec<Address> {
    endpoints_in(|component| manifest(folder, component))
}
