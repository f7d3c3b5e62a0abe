//! What is wrong with KubeDB's requests and databases.

use crate::analysis::requests::{RequestReport, Standing};
use crate::model::text::{age, shell_word};
use crate::model::{Finding, Severity, Time, World, seconds_between};

/// How long what has ended is still reported.
const RECENT_SECONDS: f64 = 3_600.0;
/// A request ends a moment before its database is resumed.
const RESUME_SECONDS: f64 = 10.0;

pub fn all(world: &World, reports: &[RequestReport], now: Time) -> Vec<Finding> {
    let mut findings: Vec<_> = reports.iter().flat_map(|report| of_request(report, reports, now)).collect();
    for database in world.kubedb.databases.iter().filter(|_| world.kubedb.requests.value.is_some()) {
        let Some(since) = database.paused_since else { continue };
        let busy_until =
            reports.iter().filter(|it| it.request.database == database.key).filter_map(|it| Some(it.span?.1)).max();
        if seconds_between(busy_until.unwrap_or(since).max(since), now) > RESUME_SECONDS {
            let summary =
                format!("KubeDB's {} was left Paused {} ago, with no request running", database.key, age(since, now));
            let finding = Finding::new("kubedb-paused", Severity::Warning, format!("Etcd/{}", database.key), summary)
                .evidence(["While it is Paused, the operator neither repairs nor reconciles it.".into()])
                .fix(format!(
                    "Remove the Paused condition: kubectl edit --subresource=status etcds.kubedb.com {}",
                    address(&database.key)
                ));
            findings.push(Finding { since: Some(since), ..finding });
        }
    }
    findings
}

fn address(key: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    format!("{} -n {}", shell_word(name), shell_word(namespace))
}

fn of_request(report: &RequestReport, all: &[RequestReport], now: Time) -> Vec<Finding> {
    let request = &report.request;
    let about = |code, severity, what: &str| {
        Finding::new(
            code,
            severity,
            format!("EtcdOpsRequest/{}", request.key),
            format!("{} of {}: {what}", request.kind, request.database),
        )
    };
    let look = format!("kubectl describe etcdopsrequest {}", address(&request.key));
    let is_recent = report.span.is_some_and(|(_, end)| seconds_between(end, now) < RECENT_SECONDS);
    let mut findings = Vec::new();
    if let Some(first) = report.lapses.first().filter(|_| is_recent) {
        let finding = about("ops-unsafe", Severity::Warning, first)
            .evidence(report.lapses.iter().map(|text| format!("etcd showed that {text}.")))
            .evidence([format!("The operator says: {}.", request.phase)])
            .fix("A request cannot be aborted. Check that every member is back, and read the operator's log before you submit another.");
        findings.push(finding);
    }
    let is_made_good = all.iter().map(|it| &it.request).any(|later| {
        (&later.database, &later.kind) == (&request.database, &request.kind)
            && later.created > request.created
            && later.has_succeeded()
    });
    if report.standing == Standing::Stuck {
        let finding = about("ops-stuck", Severity::Warning, &report.detail)
            .evidence(["Later requests for this database wait behind it.".into()]);
        findings.push(finding.fix(format!("Check KubeDB's ops manager, and: {look}")));
    } else if request.phase == "Failed" && is_recent && !is_made_good {
        findings.push(about("ops-failed", Severity::Warning, &format!("it failed: {}", report.detail)).fix(look));
    }
    findings
}
