use super::*;

rule! {
    /// A Node's zone label is not the zone of its VM.
    ///
    /// It is a warning. Volumes and topology rules then go by the wrong zone.
    ///
    /// What to do: correct the label with `quorate node label`.
    code: "node-zone",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
}

const ZONE: &str = ZONE_LABELS[0];

fn check(cx: &Context) -> Option<Finding> {
    let lb = cx.balancers.as_ref()?;
    let fault = |node: &Node| {
        let ((vm, _), label) = (lb.fleet.vm(&node.name)?, node.labels.get(ZONE)?);
        (*label != vm.zone).then(|| format!("is labelled {label}, but its VM is in {}", vm.zone))
    };
    let (finding, Node { name, .. }) = about_nodes(lb, CODE, "A zone label is wrong", fault)?;
    let label = format!("{ZONE}={}", lb.fleet.vm(name)?.0.zone);
    let relabel = Offer::new(format!("Correct the zone label of {name}"), ["node", "label", name, &label]);
    Some(finding.fix(format!("quorate {}", relabel.words())).offer([relabel]))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let labelled =
        |zone| move |world: &mut World| world.edit_node("worker-1", |node| node.labels.set(ZONE, Some(zone)));
    test.fires(Warning, "A zone label is wrong: worker-1", labelled("ru-central1-b"));
    test.quiet("the label is right", labelled("ru-central1-a"));
}
