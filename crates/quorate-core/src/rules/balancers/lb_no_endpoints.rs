use super::*;

rule! {
    /// A Service of type LoadBalancer has no ready endpoint.
    ///
    /// It is a warning.
    ///
    /// What to do: check its selector, and the readiness of its pods.
    code: "lb-no-endpoints",
    needs: [SERVICES, NODES],
    caused_by: [lb_target_port] if chain::follows,
    runs: [check = chain::findings],
}

pub(super) fn link(chain @ Chain { service, .. }: &Chain) -> Link {
    let name = "endpoints";
    let Some(Backend { ready, unready, .. }) = service.endpoints else {
        return Link::new(name, Unread, "they could not be read");
    };
    let why = match &service.pods {
        _ if ready > 0 => return Link::new(name, Fine, format!("{ready} of {} ready", ready + unready)),
        Some(pods) if pods.count == 0 => format!(": no pod matches {}", pods.selector),
        _ if unready > 0 => format!(": {} unready", count(unready, "pod")),
        _ => String::new(),
    };
    Link::new(name, Broken, format!("it has no ready endpoint{why}")).raising(CODE, Warning, chain.kubectl("describe"))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let ready =
        |ready| move |world: &mut World| world.edit_service(|it| it.endpoints = Some(backend("shop/web", ready)));
    test.fires(Warning, "no ready endpoint: 1 pod unready", ready(0));
    test.follows(lb_target_port::CODE, |world| {
        ready(0)(world);
        world.edit_service(|service| service.ports[0].target = "htpp".into());
    });
    test.quiet("one of two is ready", ready(1));
}
