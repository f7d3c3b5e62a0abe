//! An upgrade renews kubeadm's client certificates with other subjects, and binds roles to those. An older snapshot
//! lacks the bindings, which would lock out `admin.conf` and cut the API server off from the kubelets.

use futures::future::try_join_all;
use quorate_backends::snapshot::Opened;
use quorate_backends::stored::is_encrypted;
use quorate_core::model::{Failure, Op, Rebuild, Step, Time, Version};
use serde_json::json;
use x509_parser::pem::Pem;

use super::runbook;
use super::survey::{Data, host};
use crate::Env;

pub const FOLDER: &str = "clusterrolebindings/";
const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(PartialEq)]
struct Binding {
    name: &'static str,
    role: &'static str,
    kind: &'static str,
    subject: &'static str,
}

/// Since kubeadm 1.29.
const ADMINS: Binding =
    Binding { name: "kubeadm:cluster-admins", role: "cluster-admin", kind: "Group", subject: "kubeadm:cluster-admins" };
/// Where that certificate has no group.
const KUBELET_CLIENT: Binding = Binding {
    name: "kubeadm:apiserver-kubelet-client",
    role: "system:kubelet-api-admin",
    kind: "User",
    subject: "kube-apiserver-kubelet-client",
};

fn needed_by(certificate: &str) -> Option<Binding> {
    let pem = Pem::iter_from_buffer(certificate.as_bytes()).next()?.ok()?;
    let certificate = pem.parse_x509().ok()?;
    let groups: Vec<_> = certificate.subject().iter_organization().filter_map(|it| it.as_str().ok()).collect();
    let user = certificate.subject().iter_common_name().next()?.as_str().ok()?;
    if groups.contains(&ADMINS.subject) {
        return Some(ADMINS);
    }
    (groups.is_empty() && user == KUBELET_CLIENT.subject).then_some(KUBELET_CLIENT)
}

/// It is written to etcd, since no credential at hand may be allowed to create it.
fn step(rebuild: &Rebuild, opened: &Opened, binding: &Binding) -> Step {
    let (uid, now) = (uuid::Uuid::new_v4().to_string(), format!("{:.0}", Time::now()));
    let object = json!({
        "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding",
        "metadata": { "name": binding.name, "uid": uid, "creationTimestamp": now },
        "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": binding.role },
        "subjects": [{ "apiGroup": RBAC, "kind": binding.kind, "name": binding.subject }],
    });
    let (key, value) = (format!("{}{FOLDER}{}", opened.prefix(), binding.name), object.to_string());
    let (title, by_hand) =
        (format!("Create ClusterRoleBinding/{}", binding.name), runbook::of_key(rebuild, &key, &value));
    Step { by_hand, ..Step::new(title, Op::CreateKey { key, value }) }
}

/// The steps that create them, each with its line of the diff, and what has to be done by hand.
pub async fn missing(
    env: &Env,
    rebuild: &Rebuild,
    opened: &Opened,
    live: Option<&Data>,
) -> Result<(Vec<(String, Step)>, Vec<String>), Failure> {
    let hosts = rebuild.present().filter(|it| it.api_server.is_some()).map(|it| host(env, &it.host));
    let hosts: Vec<_> = hosts.collect::<Result<_, _>>()?;
    let certificates = try_join_all(hosts.into_iter().map(|host| host.client_certificates())).await?;
    let needed: Vec<_> = certificates.iter().flatten().filter_map(|pem| needed_by(pem)).collect();
    let (store, mut steps, mut by_hand) = (opened.store(), Vec::new(), Vec::new());
    let live = live.filter(|data| data.kube_system_uid == opened.facts.kube_system_uid);
    let had_admins = store.versions().await?.first().and_then(|it| Version::parse(it)).is_some_and(|it| it.minor >= 29);
    for binding in [ADMINS, KUBELET_CLIENT].iter().filter(|binding| needed.contains(binding)) {
        let Binding { name, role, kind, subject } = binding;
        // Deleting the binding is how a leaked admin.conf is revoked, and a restore must not undo that.
        let is_revoked =
            *binding == ADMINS && live.map_or(had_admins, |data| !data.bindings.iter().any(|it| it == name));
        if is_revoked || store.entry(&format!("{FOLDER}{name}")).await?.is_some() {
            continue;
        }
        // A server that encrypts them may refuse to list a plain one.
        if store.entry(&format!("{FOLDER}cluster-admin")).await?.is_some_and(|entry| is_encrypted(&entry.value)) {
            by_hand.push(format!(
                "The snapshot lacks a binding that the hosts' certificates need, and its bindings are encrypted. Afterwards run: kubectl --kubeconfig /etc/kubernetes/super-admin.conf create clusterrolebinding {name} --clusterrole {role} --{} {subject}",
                kind.to_lowercase()
            ));
        } else {
            let change =
                format!("new: ClusterRoleBinding/{name} gives {role} to {subject}, as renewed certificates need");
            steps.push((change, step(rebuild, opened, binding)));
        }
    }
    Ok((steps, by_hand))
}
