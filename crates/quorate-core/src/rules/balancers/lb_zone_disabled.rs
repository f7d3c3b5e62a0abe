use super::*;

rule! {
    /// A Service's balancer has a zone disabled.
    ///
    /// It is a warning, or critical if every healthy target is in such a zone.
    ///
    /// What to do: unless that is meant, run `yc load-balancer network-load-balancer enable-zones`.
    code: "lb-zone-disabled",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    runs: [check = chain::findings],
}

pub(super) fn link(balancer: &Balancer) -> Option<Link> {
    let zones = Some(balancer.disabled_zones.join(",")).filter(|zones| !zones.is_empty())?;
    let states = || balancer.attached.iter().flat_map(|it| it.states.iter().flatten()).map(|(_, state)| state);
    let (state, severity, detail) =
        match states().any(TargetState::is_healthy) && !states().any(TargetState::takes_traffic) {
            true => (Broken, Critical, format!("every healthy target is in a disabled zone: {zones}")),
            false => (Suspect, Warning, format!("its balancer sends nothing to {zones}, which is disabled")),
        };
    let [id, zones] = [&balancer.id, &zones].map(|word| shell_word(word));
    let fix = format!("yc load-balancer network-load-balancer enable-zones {id} --zones {zones}");
    Some(Link::new("zones", state, detail).raising(CODE, severity, fix))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let disable = |world: &mut World| world.edit_balancer(|it| it.disabled_zones.push("ru-central1-a".into()));
    test.fires(Warning, "sends nothing to ru-central1-a", disable);
    test.fires(Critical, "every healthy target is in a disabled zone", |world| {
        disable(world);
        world.edit_target_states(|_, state| state.zone_shifted = true);
    });
    test.quiet("the targets are only unhealthy", |world| {
        world.edit_target_states(|_, state| state.status = "UNHEALTHY".into())
    });
}
