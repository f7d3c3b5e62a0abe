use super::*;
use crate::sources::events::{self, What};
use crate::sources::taint_changes::{self, TaintChange};

rule! {
    /// A taint was put on many running workers, and evicts their pods or keeps new ones off.
    ///
    /// It is critical if it is on half of the workers or more, and a warning if pods were evicted from fewer. A taint
    /// on under four in five workers counts for 15 minutes. One that nodes join with is a dedicated pool, and never counts.
    ///
    /// What to do: stop whatever sets it, and then remove it.
    code: "nodes-tainted",
    needs: [NODES, TAINT_CHANGES],
    also_reads: [EVENTS],
}

const RECENT_SECONDS: f64 = 900.0;

fn check(cx: &Context) -> Vec<Finding> {
    let judge = |TaintChange { taint, change }: &TaintChange| {
        let workers = cx.world.nodes.iter().filter(|node| !node.is_control_plane()).count();
        let (_, nodes) = taint_changes::wide_taints(cx.world).into_iter().find(|(own, _)| own == taint)?;
        let evicts = taint.ends_with("NoExecute");
        let evicted = events::recent(cx, RECENT_SECONDS)
            .filter(|it| evicts && it.what == What::EvictedByTaint && seconds_between(change.at, it.last) > -5.0)
            .count();
        let (is_half, is_nearly_all) = (nodes.len() * 2 >= workers, nodes.len() * 5 >= workers * 4);
        (cx.seconds_since(change.at) < if is_nearly_all { 86_400.0 } else { RECENT_SECONDS }
            && (is_half || evicted > 0))
            .then_some(())?;
        let effect = if evicts { "evicts the pods of" } else { "keeps new pods off" };
        let summary = format!(
            "The taint {taint} {effect} {} of {}. It was set {}",
            number(nodes.len()),
            count(workers, "worker"),
            change.describe(cx.now)
        );
        let names_of = || nodes.iter().map(|node| &node.name);
        let finding = Finding::new(
            CODE,
            if is_half { Critical } else { Warning },
            format!("Taint/{}", taint.split(['=', ':']).next()?),
            summary,
        )
        .evidence([format!("The nodes are {}.", names(names_of(), 8))])
        .evidence((evicted > 0).then(|| format!("Since then, Events show {}.", count(evicted, "evicted pod"))))
        .offer([Offer::new(format!("Remove the taint {taint}"), ["node", "untaint", taint])])
        .fix_after("Stop whatever sets the taint", format!("remove it: quorate node untaint {}", shell_word(taint)));
        Some(finding.affects(subjects(names_of())).affects([SCHEDULING]).since(Some(change.at)))
    };
    cx.world.all().filter_map(judge).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let taint = |set_at: Option<i64>| {
        move |world: &mut World| {
            let taint = Taint { key: "repair".into(), value: "now".into(), effect: "NoExecute".into() };
            ["worker-1", "worker-2"]
                .into_iter()
                .for_each(|name| world.edit_node(name, |it| it.taints = vec![taint.clone()]));
            world.keep(set_at.map(|second| TaintChange {
                taint: taint.to_string(),
                change: LastChange { at: at(second), by: Some("bot".into()) },
            }));
        }
    };
    test.fires(
        Critical,
        "The taint repair=now:NoExecute evicts the pods of 2 of 2 workers. It was set at 18:59:00Z by bot",
        taint(Some(-60)),
    );
    test.quiet("the nodes joined with it", taint(None));
    test.quiet("it was set last week", taint(Some(-600_000)));
}
