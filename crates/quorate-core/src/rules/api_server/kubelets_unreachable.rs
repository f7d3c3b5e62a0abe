use super::*;
use crate::analysis::common_factor;
use crate::sources::certificate_requests::CertificateRequest;
use crate::sources::kubelets::KubeletCall;

rule! {
    /// The API server cannot reach the kubelets of Ready nodes, so logs, exec and port-forward fail.
    ///
    /// It is critical if none of the sampled kubelets answers, and a warning if two or more do not. Webhooks and
    /// aggregated APIs may use the same tunnel.
    ///
    /// What to do: check the tunnel (konnectivity), the firewall for port 10250, the kubelets' serving certificates,
    /// and the API server's `apiserver-kubelet-client` certificate.
    code: "kubelets-unreachable",
    needs: [KUBELETS],
}

fn check(cx: &Context) -> Option<Finding> {
    let is_well =
        |call: &&KubeletCall| cx.node_groups.iter().flat_map(|group| &group.nodes).all(|node| node.name != call.node);
    let (failed, passed): (Vec<_>, Vec<_>) =
        cx.world.all::<KubeletCall>().filter(is_well).partition(|call| call.failure.is_some());
    let first = failed.first().filter(|_| failed.len() >= 2 || cx.world.nodes.count() == 1)?;
    let detail = &first.failure.as_ref()?.detail;
    let pending = cx.world.all::<CertificateRequest>().filter(|it| it.is_for_serving && !it.is_issued).count();
    let (why, fix) = match () {
        () if detail.contains(NO_TUNNEL) => {
            (": the tunnel has no agent", "Check the konnectivity agents and their server.".into())
        }
        () if detail.contains("does not accept") => (
            ": they reject its client certificate",
            "Renew apiserver-kubelet-client.crt, and check its role for nodes/proxy.".into(),
        ),
        () if pending > 0 && detail.contains("tls") => (
            ": they have no serving certificate",
            format!("Check and approve the {} for kubelet-serving: kubectl get csr", count(pending, "pending CSR")),
        ),
        () if detail.contains("x509") => {
            (": their certificates are not valid", "Renew the kubelets' serving certificates.".into())
        }
        () => ("", "Check the firewall or the tunnel from the control plane to port 10250 of the nodes.".into()),
    };
    let nodes = |calls: &[&KubeletCall]| {
        calls.iter().filter_map(|call| Some(&**cx.world.nodes.get(&call.node)?)).collect::<Vec<_>>()
    };
    let factor = common_factor::between(cx.world, &nodes(&failed), &nodes(&passed))
        .map(|it| format!("They are {}.", it.description));
    let (severity, which) = if passed.is_empty() { (Critical, "the") } else { (Warning, "some") };
    let finding = Finding::new(
        CODE,
        severity,
        SUBJECT,
        format!("The API server cannot reach {which} kubelets, so logs and exec fail{why}"),
    )
    .evidence([format!(
        "Of {} tried, these failed: {}.",
        count(failed.len() + passed.len(), "Ready node"),
        names(failed.iter().map(|it| &it.node), 6)
    )])
    .evidence(factor.into_iter().chain([format!("{}: {detail}.", first.node)]));
    Some(finding.since(Some(first.since)).fix(fix))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let fail = |failing: usize| {
        move |world: &mut World| {
            let failure = |n| (n < failing).then(|| Failure::new(Problem::Unreachable, NO_TUNNEL, ""));
            world.keep(NODE_NAMES.into_iter().enumerate().map(|(n, node)| KubeletCall {
                node: node.into(),
                failure: failure(n),
                since: at(0),
            }));
        }
    };
    test.fires(Critical, "the tunnel has no agent", fail(5));
    test.fires(Warning, "cannot reach some kubelets", fail(2));
    test.quiet("one node may just have gone down", fail(1));
    test.quiet("the nodes are lost", |world| {
        fail(2)(world);
        world.fail_nodes(&["cp-1", "cp-2"], "");
    });
}
