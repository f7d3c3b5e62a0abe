//! What Kubernetes holds of the way from a Service to a load balancer.

use std::collections::BTreeSet;

use super::{Backend, Failure, Labels, Node, Time};

pub const EXCLUDED_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exposure {
    /// Those of type LoadBalancer.
    pub services: Vec<Service>,
    /// The open-source controller. Managed Kubernetes hides its own.
    pub controller: Option<Controller>,
    pub unread: Vec<(String, Failure)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    /// `namespace/name`.
    pub key: String,
    pub uid: String,
    pub created: Option<Time>,
    /// Another controller's business, if set.
    pub class: Option<String>,
    pub is_local: bool,
    pub health_check_port: Option<u16>,
    pub ports: Vec<ServicePort>,
    pub addresses: Vec<String>,
    pub group_prefix: String,
    pub group_network: Option<String>,
    /// `None` if they could not be read.
    pub endpoints: Option<Backend>,
    /// `None` without a selector, or if they could not be read.
    pub pods: Option<SelectedPods>,
    /// The controller's last word on it, if that was a warning.
    pub complaint: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServicePort {
    pub protocol: String,
    pub port: u16,
    pub node_port: Option<u16>,
    /// A number or a name.
    pub target: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SelectedPods {
    pub selector: String,
    /// Of the first few.
    pub count: usize,
    /// Both the numbers and the names.
    pub ports: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controller {
    /// `Kind/namespace/name`.
    pub subject: String,
    /// The minor of its image's tag, as 33 in v0.33.2.
    pub minor: Option<u32>,
    pub cluster_name: Option<String>,
    pub folder: Option<String>,
    /// The Secret and key that hold the folder instead. We do not read it.
    pub folder_secret: Option<(String, String)>,
    pub network: Option<String>,
    pub node_selector: Labels,
    pub running: usize,
    /// What the scheduler says of a pod that it cannot place.
    pub unschedulable: Option<String>,
    /// Whether its Lease was current when it was read. `None` without one.
    pub has_leader: Option<bool>,
}

/// What a cloud controller reads of a Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeInCloud {
    pub provider_id: Option<String>,
    pub internal_ip: Option<String>,
    pub pod_cidr: Option<String>,
    pub uninitialized: bool,
    /// It is being deleted, or the autoscaler is about to.
    pub leaving: bool,
    pub group_prefix: Option<String>,
}

pub enum ProviderId<'a> {
    Empty,
    Instance(&'a str),
    /// The old form.
    Named {
        folder: &'a str,
        name: &'a str,
    },
    /// Another provider's, or malformed.
    Other(&'a str),
}

impl Node {
    pub fn provider_id(&self) -> ProviderId<'_> {
        let Some(whole) = self.cloud.provider_id.as_deref() else { return ProviderId::Empty };
        let parts: Vec<_> = whole.strip_prefix("yandex://").unwrap_or_default().split('/').collect();
        match parts[..] {
            _ if parts.contains(&"") => ProviderId::Other(whole),
            [id] => ProviderId::Instance(id),
            [folder, _, name] => ProviderId::Named { folder, name },
            _ => ProviderId::Other(whole),
        }
    }

    pub fn is_in_yandex(&self) -> bool {
        self.cloud.provider_id.as_ref().is_some_and(|id| id.starts_with("yandex"))
    }
}
