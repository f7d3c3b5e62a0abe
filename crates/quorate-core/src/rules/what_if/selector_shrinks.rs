use super::*;

rule! {
    /// The change narrows a selector that still has nodes, or that only states a preference.
    ///
    /// It is info. It is a warning for Felix's configuration, and where the files hold no nodes.
    ///
    /// What to do: nothing, if that is what you want. Otherwise apply the patch first.
    code: "selector-shrinks",
    also_reads: [NODES, CALICO, WORKLOADS],
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let (id, nodes) = (shift.usage.object(), shift.name(&shift.unmatched));
    let (severity, what) = match Some(shift.effect()).filter(|_| !shift.unmatched.is_empty())? {
        Effect::Pool => (Info, format!("take {nodes} out of {id}")),
        Effect::Config => (Warning, format!("stop {id} applying to {nodes}")),
        Effect::Preference if shift.is_left_empty() => {
            (Info, format!("leave {} with nothing to prefer", shift.usage.key()))
        }
        Effect::Schedule | Effect::Storage => {
            (if shift.imagined { Warning } else { Info }, format!("keep {id} off {nodes}"))
        }
        _ => return None,
    };
    Some(what_if.finding(shift, CODE, severity, &what))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    unlabel(test, "worker-1");
    test.fires(Info, "keep Deployment/shop/it off worker-1", on_racks("Deployment", Effect::Schedule));
    test.fires(Warning, "applying to worker-1", on_racks("FelixConfiguration", Effect::Config));
    test.quiet("a preference that still has a node", on_racks("Deployment", Effect::Preference));
}
