use super::*;

rule! {
    /// A Service's pods do not declare its targetPort.
    ///
    /// It is a warning for a port name. For a number it is info, because a pod may listen on it anyway.
    ///
    /// What to do: correct the targetPort, or name the port in the pods.
    code: "lb-target-port",
    needs: [SERVICES, NODES],
    runs: [check = chain::findings],
}

pub(super) fn link(chain @ Chain { service, .. }: &Chain) -> Option<Link> {
    let declared = &service.pods.as_ref().filter(|pods| pods.count > 0)?.ports;
    let undeclared = || service.ports.iter().map(|port| &port.target).filter(|target| !declared.contains(*target));
    let named = undeclared().find(|target| target.parse::<u16>().is_err());
    let (state, severity, detail) = match (named, undeclared().next()) {
        (Some(name), _) => {
            (Broken, Warning, format!("its targetPort is `{name}`, and its pods have no port of that name"))
        }
        (None, None) => return Some(Link::new(Link::TARGET_PORT, Fine, "its pods declare it")),
        _ if declared.is_empty() => return Some(Link::new(Link::TARGET_PORT, Unread, "its pods declare no ports")),
        (None, Some(number)) => {
            let declared = names(declared, 6);
            (Suspect, Info, format!("its targetPort {number} is probably wrong: its pods declare only {declared}"))
        }
    };
    Some(Link::new(Link::TARGET_PORT, state, detail).raising(CODE, severity, chain.kubectl("edit")))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let target =
        |port: &'static str| move |world: &mut World| world.edit_service(|it| it.ports[0].target = port.into());
    test.fires(Warning, "no port of that name", target("htpp"));
    assert!(test.fires(Info, "8081 is probably wrong", target("8081")).inferred);
    test.quiet("the pods declare it by number", target("8080"));
}
