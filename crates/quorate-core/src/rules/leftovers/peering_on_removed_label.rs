use super::*;
use crate::analysis::selector::Selector;
use crate::analysis::selector_uses::SelectorUse;
use crate::analysis::upgrade::data;

rule! {
    /// A BGPPeer selects by a label that an upgrade has removed, and that someone has put back.
    ///
    /// It is a warning on the minor that removes the label, since each patch upgrade there removes it again. On a later
    /// minor it is info: the label stays, but a new control-plane node does not get it.
    ///
    /// What to do: run `quorate fix peering-on-removed-label`, which makes the BGPPeers select by the label's successor.
    code: "peering-on-removed-label",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Option<Finding> {
    let current = Version::parse(cx.world.version.as_ref()?).filter(|version| version.major == 1)?;
    Platform::of(cx.world).uses_kubeadm.then_some(())?;
    let past = data().release.iter().filter(|release| release.minor <= current.minor);
    let mut removed =
        past.flat_map(|it| it.kubeadm.iter().filter_map(|change| Some((it.minor, change.remove_label.as_deref()?))));
    removed.find_map(|(minor, label)| of_label(cx, label, minor, minor == current.minor))
}

fn of_label(cx: &Context, label: &str, minor: u32, goes_again: bool) -> Option<Finding> {
    let successor = data().successor(label)?;
    let needs_it = |usage: &&SelectorUse| {
        usage.is_peering() && usage.reads(label) && !usage.reads(successor) && usage.matches > Some(0)
    };
    let uses: Vec<_> = cx.network.selectors_on_removed_labels().filter(needs_it).collect();
    let first = uses.first()?.object().to_string();
    let labelled = || cx.world.nodes.iter().filter(|node| node.calico_label(label).is_some());
    labelled().next()?;

    let by_peer = || uses.chunk_by(|a, b| a.object() == b.object());
    let peers: Vec<_> = by_peer().map(|fields| &fields[0].object().name).collect();
    let listed = names(&peers, 3);
    let who = if peers.len() == 1 {
        format!("BGPPeer {listed} still needs")
    } else {
        format!("BGPPeers {listed} still need")
    };
    let (severity, danger) = match goes_again {
        true => (Warning, format!("The next upgrade within 1.{minor} removes it")),
        false => (Info, "A new control-plane node will lack it".into()),
    };
    let summary = format!("{who} the old label {label}. {danger}");
    let finding = Finding::new(CODE, severity, first, summary)
        .also_about("BGPPeer", &peers)
        .evidence(uses.iter().map(|usage| format!("{} is {}", usage.key(), usage.text)))
        .evidence([format!(
            "kubeadm has not set it since 1.{minor}. It is on {}.",
            names(labelled().map(|it| &it.name), 6)
        )]);

    if cx.world.nodes.iter().any(|node| node.calico_label(label) != node.calico_label(successor)) {
        return Some(
            finding.fix(format!(
                "Give those nodes a label of your own, and select by that. {successor} is on other nodes."
            )),
        );
    }
    let move_peer = |fields: &[&SelectorUse]| {
        let (peer, terms) = (&fields[0].object().name, fields.iter().flat_map(|usage| &usage.dependency.terms));
        let terms: Vec<_> = terms.map(|term| Selector::renamed(term, label, successor, false)).collect();
        Offer::set_selectors(
            format!("Move BGPPeer {peer}"),
            peer,
            terms.iter().map(|it| (it.pointer.as_str(), &it.raw)),
        )
    };
    let can_edit = cx.world.calico_store.value.is_none();
    let finding = finding.fix(format!("Select by {successor} instead. The same nodes have it."));
    Some(
        finding
            .offer_together(format!("Move {listed} to the new label"), by_peer().map(move_peer).filter(|_| can_edit)),
    )
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let runs = |version: &'static str| {
        move |world: &mut World| {
            world.version = Some(version.into());
            for name in ["cp-1", "cp-2", "cp-3"] {
                world.edit_node(name, |node| node.labels.set(CONTROL_PLANE, Some("")));
            }
        }
    };
    let found = test.fires(
        Warning,
        "the old label node-role.kubernetes.io/master. The next upgrade within 1.24 removes it",
        runs("v1.24.3"),
    );
    let moves: Vec<_> = found.fix_parts.iter().map(Offer::words).collect();
    assert!(moves.len() == 2 && moves.iter().all(|it| it.contains(CONTROL_PLANE) && !it.contains(MASTER)), "{moves:?}");
    test.fires(Info, "A new control-plane node will lack", runs("v1.30.1"));
    let other_nodes = test.fires(Warning, "still need", |world| {
        runs("v1.24.3")(world);
        world.edit_node("worker-1", |node| node.labels.set(CONTROL_PLANE, Some("")));
    });
    assert_eq!(other_nodes.actions, []);
    test.quiet("the upgrade is still ahead", runs("v1.23.6"));
    test.quiet("k3s keeps its labels", runs("v1.24.3+k3s1"));
    test.quiet("the label is gone, which is the outage itself", |world| {
        runs("v1.24.3")(world);
        world.remove_the_label();
    });
}
