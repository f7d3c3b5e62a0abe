use super::prelude::*;

pub static CERTIFICATE_REQUESTS: Source = Source {
    name: "certificate-requests",
    reads: "Every CertificateSigningRequest. Watched.",
    via: Via::ApiServer,
    watches: &[Kind::new("CSRs", "certificatesigningrequests.certificates.k8s.io", keep)],
    ..Source::DEFAULT
};

/// Only a kubelet's that was not denied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CertificateRequest {
    pub name: String,
    pub user: String,
    /// Otherwise it is for the kubelet as a client of the API server.
    pub is_for_serving: bool,
    pub created: Time,
    pub is_approved: bool,
    pub is_issued: bool,
}

impl Kept for CertificateRequest {
    const SOURCE: &'static Source = &CERTIFICATE_REQUESTS;
}

fn keep(object: &Value) -> Option<Fields> {
    let is_for_serving = match object["spec"]["signerName"].as_str()? {
        "kubernetes.io/kubelet-serving" => true,
        "kubernetes.io/kube-apiserver-client-kubelet" => false,
        _ => return None,
    };
    json::condition(object, "Denied").is_none().then_some(())?;
    Some(Fields::of(CertificateRequest {
        name: json::key(object),
        user: json::text(&object["spec"]["username"])?,
        is_for_serving,
        created: json::time(&object["metadata"]["creationTimestamp"])?,
        is_approved: json::condition(object, "Approved").is_some(),
        is_issued: object["status"]["certificate"].is_string(),
    }))
}

impl CertificateRequest {
    /// `None` for a node that is joining, which asks under a bootstrap token.
    pub fn node(&self) -> Option<&str> {
        self.user.strip_prefix("system:node:")
    }
}
