use super::*;
use crate::analysis::balancers::computed_name;

rule! {
    /// A Service of type LoadBalancer has no balancer.
    ///
    /// It is critical if the Service has an address, and otherwise a warning. A new Service gets 3 minutes. The finding
    /// quotes the controller's own error, where that left an Event.
    ///
    /// What to do: run `quorate lb why NAMESPACE/NAME`, which names the first broken link and its fix.
    code: "lb-missing",
    needs: [SERVICES, NODES],
    also_reads: [YANDEX_CLOUD],
    caused_by: [controller_unschedulable, controller_leaderless, node_uninitialized, node_provider_id, vm_gone, vm_stopped] if chain::follows,
    runs: [check = chain::findings],
}

/// The time that a controller gets for a new Service.
const PENDING_SECONDS: f64 = 180.0;
const MAX_LISTENERS: usize = 10;
/// A part of each of the controller's usual errors, and what to do about it.
const ADVICE: [(&str, &str); 5] = [
    (
        "does not exist yet",
        "Its target group is not there. Check the Service's target-group annotations against the Nodes'.",
    ),
    ("ProviderID is empty", "Give that Node its providerID, or exclude it: quorate lb exclude NODE"),
    (
        "failed to find Instance by its name",
        "A Node's name must be its VM's. Delete or exclude the Node that has none.",
    ),
    ("no Nodes provided", "Every node is excluded. Put some back: quorate lb include NODE"),
    ("Quota limit", "Delete a balancer that is not used, or have that quota raised."),
];

pub(super) fn link(chain @ &Chain { lb, service, .. }: &Chain, cannot_be_built: bool) -> Link {
    let (name, addresses, ports) = ("balancer", service.addresses.join(", "), service.ports.len());
    let (has_address, fleet) = (!addresses.is_empty(), &lb.fleet);
    let is_young = service.created.is_some_and(|at| seconds_between(at, lb.read_at) < PENDING_SECONDS);
    let (why, fix) = match (&service.complaint, lb.cloud) {
        (_, None) if has_address => {
            return Link::new(name, Unread, format!("Kubernetes says {addresses}; the cloud is not read"));
        }
        _ if ports > MAX_LISTENERS => {
            (format!("it has {ports} ports, and a balancer takes {MAX_LISTENERS}"), "Split the Service.".into())
        }
        (Some(said), _) => {
            let advice = ADVICE.iter().find(|(sign, _)| said.contains(sign));
            (format!("the controller says: {said}"), advice.map_or_else(|| chain.kubectl("describe"), |it| it.1.into()))
        }
        // The cloud may have been read before the Service got its address.
        _ if is_young && !cannot_be_built && (!has_address || lb.cloud_lags) => {
            return Link::new(name, Suspect, "the Service is new, and its balancer may be on the way");
        }
        // The wrong folder would look the same, for every Service at once.
        (_, Some(Cloud { folder, .. })) if has_address && fleet.nodes.keys().all(|it| fleet.vm(it).is_none()) => {
            let detail = format!("the folder {folder} holds neither it nor any node; is it the right one?");
            return Link::new(name, Unread, detail);
        }
        (_, Some(Cloud { folder, .. })) if has_address => {
            (format!("it shows {addresses}, but the folder {folder} has no {}", computed_name(service)), chain.resync())
        }
        _ if cannot_be_built => ("the controller cannot build one".into(), chain.kubectl("describe")),
        _ => ("no controller has taken it up".into(), "Check that a cloud controller runs, and read its log.".into()),
    };
    // One that never had an address has never had traffic to lose.
    let severity = if has_address { Critical } else { Warning };
    Link::new(name, Broken, format!("it has no balancer: {why}")).raising(CODE, severity, fix)
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let delete = |world: &mut World| world.edit_cloud(|cloud| cloud.balancers.clear());
    test.fires(Critical, "it shows 203.0.113.7, but the folder", delete);
    test.follows(controller_leaderless::CODE, |world| {
        delete(world);
        controller_leaderless::stop(world);
    });
    test.quiet("the Service is new", |world| {
        delete(world);
        world.edit_service(|service| (service.created, service.addresses) = (Some(at(-20)), Vec::new()));
    });
}
