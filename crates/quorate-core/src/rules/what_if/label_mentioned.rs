use super::*;

rule! {
    /// An object of a kind that quorate does not know names a label that the change touches.
    ///
    /// It is a warning, and requires `--mentions`.
    ///
    /// What to do: check what that field means. If it is a selector, add its kind to the selectors file in the settings.
    code: "label-mentioned",
    needs: [WORKLOADS],
    runs: [check_step],
}

fn check_step(what_if: &WhatIf) -> Vec<Finding> {
    let fix = "Check what that field means. If it is a selector, add its kind to the selectors file in the settings.";
    let finding = |Mention { object, label, pointer }: &Mention| {
        Finding::new(CODE, Warning, object.to_string(), format!("{object} mentions {label} at {pointer}"))
            .part(pointer)
            .evidence(object.file.iter().map(|file| format!("It is in {file}.")))
            .fix(fix)
    };
    let mentions = what_if.world.inventory.value.iter().flat_map(|inventory| &inventory.mentions);
    mentions.filter(|mention| what_if.step().labels().any(|label| label == mention.label)).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let mentions = |label: &str| {
        let mention = Mention { label: label.into(), object: object("Widget", "it").id, pointer: "/spec/on".into() };
        move |world: &mut World| world.edit_inventory(|inventory| inventory.mentions.push(mention))
    };
    unlabel(test, "worker-1");
    test.fires(Warning, "Widget/shop/it mentions rack at /spec/on", mentions("rack"));
    test.quiet("the change does not touch that label", mentions("zone"));
}
