use super::*;

rule! {
    /// A Service's balancer is stopped.
    ///
    /// It is critical. The controller never starts one.
    ///
    /// What to do: start it with `yc load-balancer network-load-balancer start`.
    code: "lb-stopped",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    caused_by: [node_uninitialized, node_provider_id, vm_gone, vm_stopped] if chain::follows,
    runs: [check = chain::findings],
}

pub(super) fn link(Balancer { id, name, status, .. }: &Balancer) -> Option<Link> {
    matches!(status.as_str(), "STOPPED" | "STOPPING").then(|| {
        let fix =
            format!("The controller never starts one: yc load-balancer network-load-balancer start {}", shell_word(id));
        Link::new("balancer", Broken, format!("its balancer {name} is {status}")).raising(CODE, Critical, fix)
    })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let status = |status: &'static str| move |world: &mut World| world.edit_balancer(|it| it.status = status.into());
    test.fires(Critical, "is STOPPED", status("STOPPED"));
    test.quiet("it is starting", status("STARTING"));
}
