use super::*;
use crate::sources::system_workloads::Workload;

rule! {
    /// The Service `kube-dns` sends queries to a port that its pods do not declare.
    ///
    /// It is a warning, since a pod can listen on a port that it does not declare.
    ///
    /// What to do: set the Service's `targetPort` to the port in the Corefile.
    code: "dns-port-mismatch",
    needs: [DNS_AND_WEBHOOKS, SYSTEM_WORKLOADS],
}

fn check(cx: &Context) -> Option<Finding> {
    let backend = cx.world.vitals.as_ref()?.dns.as_ref().filter(|it| it.ready > 0)?;
    let target = backend.udp_port?;
    let declared: Vec<_> = cx.world.all::<Workload>().filter(|it| it.is_dns()).flat_map(|it| &it.udp_ports).collect();
    let own = declared.first().filter(|_| !declared.contains(&&target))?;
    let subject = format!("Service/{}", backend.service);
    let summary = format!("The DNS Service sends queries to port {target}, but its pods declare port {own}");
    let fix = format!("Set its targetPort to {own}: {}", kubectl("edit", &subject));
    Some(Finding { inferred: true, ..Finding::new(CODE, Warning, subject, summary).fix(fix) })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let ports = |target, declared: &'static [u16]| {
        move |world: &mut World| {
            let pod_labels = json::labels(&serde_json::json!({ "k8s-app": "kube-dns" }));
            world.keep([Workload { pod_labels, udp_ports: declared.into(), ..Workload::default() }]);
            world.edit_vitals(|it| {
                it.dns = Some(Backend { udp_port: Some(target), ..backend("kube-system/kube-dns", 2) })
            });
        }
    };
    test.fires(Warning, "to port 5353, but its pods declare port 53", ports(5353, &[53]));
    test.quiet("both use another port", ports(1053, &[1053]));
    test.quiet("the pods declare none", ports(5353, &[]));
}
