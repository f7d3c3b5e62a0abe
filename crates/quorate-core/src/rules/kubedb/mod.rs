//! KubeDB's databases and their EtcdOpsRequests.

use super::prelude::*;
use crate::analysis::requests::{RequestReport, Standing};

area! {
    "KubeDB":
    ops_unsafe,
    ops_stuck,
    ops_failed,
    kubedb_paused,
}

/// `NAME -n NAMESPACE`.
fn kubectl_arguments(key: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    format!("{} -n {}", shell_word(name), shell_word(namespace))
}

fn describe_command(report: &RequestReport) -> String {
    format!("kubectl describe etcdopsrequest {}", kubectl_arguments(&report.request.key))
}

fn about(RequestReport { request, .. }: &RequestReport, code: Code, what: &str) -> Finding {
    let summary = format!("{} of {}: {what}", request.kind, request.database);
    let finding = Finding::new(code, Warning, format!("EtcdOpsRequest/{}", request.key), summary);
    Finding { database: Some(request.database.clone()), ..finding }
}

/// What has ended is reported for an hour.
fn recent<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a RequestReport> {
    cx.requests.iter().filter(|report| report.span.is_some_and(|(_, end)| seconds_between(end, cx.now) < 3_600.0))
}
