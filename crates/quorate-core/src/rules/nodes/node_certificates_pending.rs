use std::collections::BTreeSet;

use super::*;
use crate::sources::certificate_requests::CertificateRequest;
use crate::sources::system_rbac::Grant;

rule! {
    /// Kubelets have waited over 15 s for their client certificates.
    ///
    /// It is a warning, and critical through the nodes that are lost once their old certificates expire. A request
    /// counts only while its node exists and has no later certificate; that of a joining node counts for an hour.
    ///
    /// What to do: run `quorate csr approve`, and check those that it leaves by hand. A kubelet whose certificate has
    /// expired must bootstrap again.
    code: "node-certificates-pending",
    needs: [CERTIFICATE_REQUESTS],
}

const WAIT_SECONDS: f64 = 15.0;

fn check(cx: &Context) -> Option<Finding> {
    let all = cx.world.all::<CertificateRequest>().filter(|it| !it.is_for_serving);
    let is_pending = |request: &&CertificateRequest| {
        let (age, is_answered) = (cx.seconds_since(request.created), |it: &CertificateRequest| {
            it.is_issued && it.user == request.user && it.created >= request.created
        });
        let is_wanted = request
            .node()
            .map_or(age < 3_600.0, |node| cx.world.nodes.value.is_none() || cx.world.nodes.get(node).is_some());
        !request.is_issued && age > WAIT_SECONDS && is_wanted && !all.clone().any(is_answered)
    };
    let pending: Vec<_> = all.clone().filter(is_pending).collect();
    let oldest = pending.iter().min_by_key(|request| request.created)?;
    let users: BTreeSet<_> = pending.iter().map(|request| request.node().unwrap_or(&request.user)).collect();
    let has_no_approver =
        cx.world.all::<Grant>().any(|it| it.is_binding) && !cx.world.all::<Grant>().any(|it| it.approves_renewals);
    let (state, fix) = match oldest.is_approved {
        true => {
            ("approved but not signed", "Check the controller manager, and its --cluster-signing-cert-file.".into())
        }
        false if oldest.node().is_some() => {
            ("pending", "Approve those that come from the cluster's own nodes: quorate csr approve".into())
        }
        false => (
            "pending",
            format!(
                "Check each requester in `kubectl get csr`. Then: kubectl certificate approve {}",
                shell_word(&oldest.name)
            ),
        ),
    };
    let summary = format!(
        "Kubelets get no client certificates: {} of {} {} {state}",
        count(pending.len(), "CSR"),
        names(&users, 3),
        if pending.len() == 1 { "is" } else { "are" }
    );
    let finding =
        Finding::new(CODE, Warning, format!("CertificateSigningRequest/{}", oldest.name), summary)
            .evidence([format!("The oldest, {}, has waited since {}.", oldest.name, clock(oldest.created, cx.now))])
            .evidence(has_no_approver.then(|| {
                "No ClusterRoleBinding grants the role selfnodeclient, by which renewals are approved.".into()
            }))
            .affects(users.iter().map(|node| format!("Node/{node}")));
    let approve = pending.iter().any(|it| !it.is_approved && it.node().is_some());
    let approve = approve.then(|| Offer::new("Approve the CSRs of existing nodes", ["csr", "approve"]));
    Some(finding.since(Some(oldest.created)).fix(fix).offer(approve))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let request = |node: &str, second, is_issued| CertificateRequest {
        name: "csr-a".into(),
        user: format!("system:node:{node}"),
        created: at(second),
        is_issued,
        ..CertificateRequest::default()
    };
    test.fires(Warning, "1 CSR of worker-1 is pending", |world| world.keep([request("worker-1", -60, false)]));
    test.quiet("it is seconds old", |world| world.keep([request("worker-1", -5, false)]));
    test.quiet("a later one was issued", |world| {
        world.keep([request("worker-1", -60, false), request("worker-1", -30, true)])
    });
    test.quiet("its node is gone", |world| world.keep([request("worker-9", -60, false)]));
}
