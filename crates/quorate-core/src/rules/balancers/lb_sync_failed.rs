use super::*;

rule! {
    /// The controller cannot keep a Service's balancer up to date.
    ///
    /// It is a warning. The finding quotes the controller's last Event on the Service.
    ///
    /// What to do: run `kubectl describe` on the Service, and fix what the controller names.
    code: "lb-sync-failed",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    caused_by: [node_uninitialized, node_provider_id, vm_gone, vm_stopped] if chain::follows,
    runs: [check = chain::findings],
}

pub(super) fn link(chain: &Chain, Balancer { name, status, .. }: &Balancer, found_by: &str) -> Link {
    let state = if matches!(status.as_str(), "ACTIVE" | "INACTIVE") { Fine } else { Suspect };
    match &chain.service.complaint {
        None => Link::new("balancer", state, format!("{name} is {status}; found by {found_by}")),
        Some(said) => {
            Link::new("balancer", Suspect, format!("the controller cannot keep its balancer up to date: {said}"))
                .raising(CODE, Warning, chain.kubectl("describe"))
        }
    }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let complain =
        |world: &mut World| world.edit_service(|service| service.complaint = Some("Quota limit exceeded".into()));
    test.fires(Warning, "up to date: Quota limit exceeded", complain);
    test.quiet("without a balancer, that is lb-missing", |world| {
        complain(world);
        world.edit_cloud(|cloud| cloud.balancers.clear());
    });
}
