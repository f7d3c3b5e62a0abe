use super::*;

rule! {
    /// The change makes a selector, often a negative one, match more nodes.
    ///
    /// It is a warning. It is info if a taint still keeps its pods off, or if it matched nothing and gets the label
    /// that it was waiting for.
    ///
    /// What to do: nothing, if that is what you want. Otherwise apply the patch first.
    code: "selector-starts-matching",
    also_reads: [NODES, CALICO, WORKLOADS],
    caused_by: [routes_missing, routes_in_doubt] if came_through,
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let (key, gained) = (shift.usage.key(), shift.name(&shift.gained));
    let (severity, what) = match shift.effect() {
        Effect::Preference | Effect::Pod => return None,
        Effect::Peering if !what_if.disturbs_peering(shift) => return None,
        _ if !shift.gained.is_empty() && shift.is_fixed(what_if) => (Info, format!("give {key} {gained}")),
        _ if !shift.gained.is_empty() => (Warning, format!("make {key} start to match {gained}")),
        _ if !shift.nearly_gained.is_empty() => (
            Info,
            format!("make {key} start to match {}, where only a taint keeps it off", shift.name(&shift.nearly_gained)),
        ),
        Effect::Daemon if !shift.admitted.is_empty() => {
            (Info, format!("start pods of {} on {}", shift.usage.object(), shift.name(&shift.admitted)))
        }
        _ => return None,
    };
    Some(what_if.finding(shift, CODE, severity, &what))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let off_racks = |effect| move |world: &mut World| world.add_workload("Deployment", effect, "!rack");
    unlabel(test, "worker-1");
    test.fires(Warning, "start to match worker-1", off_racks(Effect::Schedule));
    test.quiet("it is only a preference", off_racks(Effect::Preference));
}
