use super::*;

rule! {
    /// A Service's port has no listener, or its listener does not send to its nodePort.
    ///
    /// It is critical, or a warning if only the health checks go to the wrong port.
    ///
    /// What to do: change any annotation of the Service, which makes the controller sync it again.
    code: "lb-listener",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    runs: [check = chain::findings],
}

pub(super) fn link(chain @ Chain { service, .. }: &Chain, Balancer { listeners, attached, .. }: &Balancer) -> Link {
    let fault = |ServicePort { port, protocol, node_port, .. }: &ServicePort| match (
        listeners.iter().find(|it| (&it.port, &it.protocol) == (port, protocol)).map(|it| it.target_port),
        *node_port,
    ) {
        (None, _) => Some(format!("the balancer has no listener for {port}/{protocol}")),
        (_, None) => Some(format!("port {port} has no nodePort, which is where the balancer sends")),
        (Some(target), Some(own)) => (target != own)
            .then(|| format!("the listener for port {port} sends to {target}, but the nodePort is {own}")),
    };
    let health_ports = service.health_check_port.zip(attached.iter().find_map(|it| it.check_port));
    match (service.ports.iter().find_map(fault), health_ports) {
        (Some(why), _) => Link::new("listeners", Broken, why).raising(CODE, Critical, chain.resync()),
        (None, Some((own, checked))) if service.is_local && own != checked => {
            let why = format!("health checks go to port {checked}, but the healthCheckNodePort is {own}");
            Link::new("listeners", Suspect, why).raising(CODE, Warning, chain.resync())
        }
        _ => Link::new("listeners", Fine, names(listeners.iter().map(ToString::to_string), 4)),
    }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "sends to 30080, but the nodePort is 31000", |world| {
        world.edit_service(|service| service.ports[0].node_port = Some(31_000));
    });
    test.quiet("a spare listener does no harm", |world| {
        world.edit_balancer(|it| it.listeners.push(Listener { port: 8_080, ..it.listeners[0].clone() }));
    });
}
