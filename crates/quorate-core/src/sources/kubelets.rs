use super::prelude::*;

pub static KUBELETS: Source = Source {
    name: "kubelets",
    reads: "One byte of one pod's log, through its kubelet. Every 6 s on another node; at first and after a failure, \
            on up to 6 nodes.",
    via: Via::ApiServer,
    polls: Some("Kubelets"),
    permissions: &["{apiGroups: [''], resources: [pods, pods/log], verbs: [get, list]}"],
    ..Source::DEFAULT
};

/// Kept only for a round in which one failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KubeletCall {
    pub node: String,
    pub failure: Option<Failure>,
    pub since: Time,
}

impl Kept for KubeletCall {
    const SOURCE: &'static Source = &KUBELETS;
}
