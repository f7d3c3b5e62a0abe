//! The API servers, and the servers that they call.

use super::links::{self, ALL_LEASES};
use super::prelude::*;
use crate::sources::api_servers::{self, Route, State};

area! { "API servers":
    api_certificate_expiring,
    api_balancer_down,
    api_cache_stale,
    objects_undecryptable,
    objects_undecodable,
    api_list_storm,
    hot_loop,
    api_requests_rejected,
    api_server_down,
    api_server_unready,
    front_proxy_rejected,
    kubelets_unreachable,
    api_service_unavailable,
    conversion_webhook_failing,
}

const SUBJECT: &str = "APIServer/kube-apiserver";

/// `telemetry/agent` as a ServiceAccount, or any other name as a User.
fn subject_of_user(user: &str) -> String {
    match user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')) {
        Some((namespace, name)) => format!("ServiceAccount/{namespace}/{name}"),
        None => format!("User/{user}"),
    }
}
