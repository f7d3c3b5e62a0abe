//! Names the party that failed. A request passes a login, perhaps a proxy, the API server, and for a pod its kubelet.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use http::response::Parts;
use quorate_core::model::{Failure, Problem, invalid};

use crate::transport;

/// How the API server reports that it could not get through to a kubelet.
const KUBELET_ERRORS: [&str; 6] = [
    "error dialing backend",
    "error sending request",
    "/containerLogs/",
    "unable to upgrade connection",
    "no preferred addresses found",
    "proxy error",
];
/// How it reports that a kubelet turned its own certificate away.
const KUBELET_REFUSALS: [&str; 2] = ["resource=nodes, subresource", "asked for the client to provide credentials"];
/// From Kubernetes 1.31, the message of a 429 for a kind whose cache is not filled. From 1.34, a colon and the reason follow.
const CACHE_NOT_READY: &str = "storage is (re)initializing";
const LOG_IN_AGAIN: &str = "Log in again, or renew the kubeconfig.";

/// What requests are waiting for before they can reach the API server.
#[derive(Clone, Default)]
pub struct Waits(Arc<Mutex<Vec<Weak<Failure>>>>);

impl Waits {
    /// The wait lasts until the result is dropped.
    pub fn begin(&self, if_it_lasts: Failure) -> Arc<Failure> {
        let (wait, mut all) = (Arc::new(if_it_lasts), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        all.retain(|wait| wait.strong_count() > 0);
        all.push(Arc::downgrade(&wait));
        wait
    }

    pub fn oldest(&self) -> Option<Failure> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find_map(Weak::upgrade).map(Arc::unwrap_or_clone)
    }
}

/// The pod whose log a path asks for, as `namespace/name`.
pub fn pod_of(path: &str) -> Option<String> {
    match path.split('?').next()?.split('/').collect::<Vec<_>>()[..] {
        ["", "api", "v1", "namespaces", namespace, "pods", name, "log"] => Some(format!("{namespace}/{name}")),
        _ => None,
    }
}

/// An answer that is not a success.
pub fn of_answer(head: &Parts, body: &[u8], pod: Option<&str>) -> Failure {
    let (code, message) = (head.status.as_u16(), message(body));
    let is_status = serde_json::from_slice::<serde_json::Value>(body).is_ok_and(|it| it["kind"] == "Status")
        || super::binary::status(body).is_some();
    // For a group that it does not have, the API server answers in plain text, and an old one with no header of its own.
    if !(is_status || head.headers.contains_key("audit-id") || message.trim() == "404 page not found") {
        return from_proxy(code, &message);
    }
    pod.map_or_else(|| refusal(code, &message), |pod| about_pod(pod, code, &message))
}

fn from_proxy(code: u16, message: &str) -> Failure {
    if message.contains("HTTP request to an HTTPS server") {
        return Failure::new(Problem::Tls, "the API server requires TLS", "Write https:// in the kubeconfig's server.");
    }
    let problem = match refusal(code, message).problem {
        // It does not know what the cluster has.
        Problem::NotInstalled => Problem::Unreachable,
        problem => problem,
    };
    let said = message.lines().next().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('<'));
    let said = said.map(|line| format!(": {line}")).unwrap_or_default();
    let detail = format!("a proxy or load balancer in front of the API server answered {code}{said}");
    Failure::new(problem, detail, "Check it, and that it can reach the API server.")
}

/// The API server's answer to a request for a pod's log, exec or port-forward.
fn about_pod(pod: &str, code: u16, message: &str) -> Failure {
    let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    if says(&KUBELET_REFUSALS) {
        kubelet_refuses(pod, message)
    } else if code == 404 {
        let detail = format!("the pod {pod} was not found: {message}");
        Failure::new(Problem::NotInstalled, detail, "It may have just been deleted or evicted.")
    } else if code >= 500 && says(&KUBELET_ERRORS) {
        let detail = format!("the kubelet of the pod {pod} cannot be reached: {message}");
        Failure::new(Problem::Unreachable, detail, "Check that pod's node and its kubelet.")
    } else if code == 400 {
        invalid(format!("the pod {pod} cannot be read: {message}"), "Look at the pod's status and its Events.")
    } else {
        refusal(code, message)
    }
}

/// Our own login and role are fine, so this is neither `Unauthorized` nor `Forbidden`.
fn kubelet_refuses(pod: &str, message: &str) -> Failure {
    let detail = format!("the kubelet of the pod {pod} does not accept the API server's certificate: {message}");
    Failure::new(Problem::Unreachable, detail, "Check kube-apiserver's --kubelet-client-certificate, and its role.")
}

/// An exec or a port-forward that did not open.
pub fn of_stream(pod: &str, error: kube::Error) -> Failure {
    match error {
        // Here the API server passes on the kubelet's answer as it is, which is plain text.
        kube::Error::Api(answer) if answer.reason == "Failed to parse error data" => match answer.code {
            401 => kubelet_refuses(pod, &answer.message),
            403 if !answer.message.contains(KUBELET_REFUSALS[0]) => from_proxy(403, &answer.message),
            429 | 502..=504 => from_proxy(answer.code, &answer.message),
            code @ 500.. => Failure::new(
                Problem::Unreachable,
                format!("the kubelet of the pod {pod} answered {code}: {}", answer.message),
                "Check that pod's node, its kubelet and its container runtime.",
            ),
            code => about_pod(pod, code, &answer.message),
        },
        kube::Error::Api(status) => about_pod(pod, status.code, &status.message),
        kube::Error::UpgradeConnection(cause) => Failure::new(
            Problem::Unreachable,
            format!("the stream to the pod {pod} did not open: {cause}"),
            "Check that any proxy in front of the API server passes WebSockets.",
        ),
        other => broken(Some(pod), other),
    }
}

/// A failed connection. Once the API server has accepted one for a pod, either it or the kubelet may have ended it.
pub fn broken(pod: Option<&str>, error: kube::Error) -> Failure {
    let never_connected = transport::find(&error).is_some_and(hyper_util::client::legacy::Error::is_connect);
    let cause = transport::root_cause(&error);
    match (pod, failure(error)) {
        (Some(pod), Failure { problem: Problem::Unreachable, .. }) if !never_connected => Failure::new(
            Problem::Unreachable,
            format!("the stream from the pod {pod} was interrupted: {cause}"),
            "If the API server still answers, check that pod and its node's kubelet.",
        ),
        (_, failure) => failure,
    }
}

/// `pod` is set if the answer was to come from its kubelet.
pub fn too_slow(pod: Option<&str>) -> Failure {
    let Some(pod) = pod else {
        let next_step = "Check kube-apiserver on the control-plane nodes, and etcd's quorum.";
        return Failure::new(Problem::TimedOut, "the API server did not answer in time", next_step);
    };
    let next_step = "If the API server answers other requests, check that pod's node and its kubelet.";
    Failure::new(Problem::TimedOut, format!("the kubelet of the pod {pod} did not answer in time"), next_step)
}

pub fn message(body: &[u8]) -> String {
    let status = serde_json::from_slice::<serde_json::Value>(body).ok().or_else(|| super::binary::status(body));
    let status = status.unwrap_or_default();
    status["message"].as_str().map_or_else(|| String::from_utf8_lossy(body).chars().take(200).collect(), str::to_owned)
}

/// Whether asking again in a moment may help, though the API server is not throttling.
pub fn is_filling_cache(body: &[u8]) -> bool {
    message(body).strip_prefix(CACHE_NOT_READY).is_some_and(|reason| !reason.contains("failed to list"))
}

pub fn refusal(code: u16, message: &str) -> Failure {
    if message.starts_with(CACHE_NOT_READY) {
        let detail = format!("the API server's cache of that kind is not ready: {message}");
        return Failure::new(Problem::Unreachable, detail, "If it lasts, look for `cacher` in the API server's log.");
    }
    let (problem, next_step) = match code {
        401 => (Problem::Unauthorized, LOG_IN_AGAIN),
        403 => (Problem::Forbidden, "Use a context with a wider role; `quorate doctor` lists the permissions needed."),
        404 => (Problem::NotInstalled, "It may have just been deleted."),
        410 => (Problem::NoData, "Try again."),
        429 => (Problem::Throttled, "Wait: they are retried."),
        500.. => (Problem::Unreachable, "Check what that message names, and etcd's quorum."),
        _ => (Problem::Unreadable, "Check the request."),
    };
    let detail = match code {
        401 => "the API server does not accept our credentials",
        403 | 404 => message,
        429 => "the API server is throttling requests (429)",
        _ => &format!("the API server answered {code}: {message}"),
    };
    Failure::new(problem, detail, next_step)
}

pub fn failure(error: kube::Error) -> Failure {
    match error {
        kube::Error::Api(status) => refusal(status.code, &status.message),
        _ if transport::find::<kube::client::AuthError>(&error).is_some() => Failure::new(
            Problem::Unauthorized,
            format!("the kubeconfig's auth-provider failed: {}", transport::root_cause(&error)),
            LOG_IN_AGAIN,
        ),
        other => {
            transport::failure(&other, "the API server", "the server, CA and client certificate in the kubeconfig")
        }
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> Failure {
    let next_step = "Check that the kubeconfig's server is a Kubernetes API server.";
    invalid(format!("the API server's answer cannot be read: {cause}"), next_step)
}

#[test]
fn a_cache_that_is_not_ready_is_not_throttling() {
    let broken = format!("{CACHE_NOT_READY}: failed to list *core.Pod: illegal base64 data");
    let judge = |message: &str| (refusal(429, message).problem, is_filling_cache(message.as_bytes()));
    assert_eq!(
        [CACHE_NOT_READY, &broken, "Too many requests"].map(judge),
        [(Problem::Unreachable, true), (Problem::Unreachable, false), (Problem::Throttled, false)]
    );
}
