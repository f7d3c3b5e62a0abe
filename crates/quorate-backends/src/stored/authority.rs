//! The objects that tell which cluster it is.

use quorate_core::model::Authority;
use quorate_core::model::text::{clean, hex};
use ring::digest;
use serde_json::Value;
use x509_parser::pem::Pem;

pub const KUBE_SYSTEM: &str = "namespaces/kube-system";
/// The first is what pods trust the API server by. The second is the clients' CA, which under kubeadm is the same.
pub const AUTHORITIES: [(&str, &str); 2] =
    [("kube-root-ca.crt", "ca.crt"), ("extension-apiserver-authentication", "client-ca-file")];

pub fn authority(config_map: &Value, (from, field): (&'static str, &str)) -> Option<Authority> {
    let first = Pem::iter_from_buffer(config_map["data"][field].as_str()?.as_bytes()).next()?.ok()?;
    let subject = clean(&first.parse_x509().ok()?.subject().to_string());
    Some(Authority { subject, sha256: hex(digest::digest(&digest::SHA256, &first.contents).as_ref()), from })
}
