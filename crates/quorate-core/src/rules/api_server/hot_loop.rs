use super::*;
use crate::sources::hot_objects::HotObject;

rule! {
    /// One object is rewritten three times a second or more, or a Deployment makes ReplicaSets that fast.
    ///
    /// It is a warning, and critical for ReplicaSets, which pile up. Leases, Events, endpoints and the status of
    /// workloads do not count. If the resource may not be watched, it is info and names only the resource.
    ///
    /// What to do: stop one of the controllers that undo each other's changes. For ReplicaSets, pause the Deployment,
    /// and find the mutating webhook that changes their template.
    code: "hot-loop",
    needs: [HOT_OBJECTS],
}

fn check(cx: &Context) -> Vec<Finding> {
    cx.world.all::<HotObject>().map(|hot| judge(cx, hot).since(Some(hot.since))).collect()
}

fn judge(cx: &Context, hot: &HotObject) -> Finding {
    let rate = hot.writes_per_second.round();
    let Some(subject) = &hot.subject else {
        let finding = Finding::new(
            CODE,
            Info,
            format!("Resource/{}", hot.resource),
            format!("{} are updated {rate} times a second", hot.resource),
        );
        return finding
            .fix("If that is unusual, check again with a role that may watch them, to learn which object it is.");
    };
    if hot.makes_replica_sets {
        let webhooks =
            cx.world.vitals.iter().flat_map(Vitals::all_webhooks).filter(|hook| hook.subject.starts_with("Mutating"));
        let suspects = Some(names(webhooks.map(|hook| &hook.name), 5)).filter(|all| !all.is_empty());
        return Finding::new(
            CODE,
            Critical,
            subject,
            format!("{} is in a hot loop: it makes {rate} ReplicaSets a second", spoken(subject)),
        )
        .evidence(suspects.map(|all| {
            format!("A mutating webhook that changes the template of ReplicaSets does this. The cluster has: {all}.")
        }))
        .fix(format!(
            "Pause it, then fix the webhook that changes its ReplicaSets: {}",
            kubectl("rollout pause", subject)
        ));
    }
    let by = if hot.writers.is_empty() { String::new() } else { format!(", by {}", names(&hot.writers, 3)) };
    let fix = if hot.writers.len() > 1 {
        "They undo each other's changes. Stop one of them."
    } else {
        "Stop the controller that writes it."
    };
    Finding::new(
        CODE,
        Warning,
        subject,
        format!("{} is in a hot loop: it is rewritten {rate} times a second{by}", spoken(subject)),
    )
    .evidence(["Each write is kept in etcd until the next compaction, and sent to every watcher.".into()])
    .fix(fix)
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let hot = |subject: &str, makes_replica_sets| {
        let writers = vec!["a".into(), "b".into()];
        let hot = HotObject {
            subject: Some(subject.into()),
            writes_per_second: 9.6,
            makes_replica_sets,
            writers,
            ..HotObject::default()
        };
        move |world: &mut World| world.keep([hot])
    };
    test.fires(
        Warning,
        "ConfigMap shop/routes is in a hot loop: it is rewritten 10 times a second, by a, b",
        hot("ConfigMap/shop/routes", false),
    );
    assert!(
        test.fires(Critical, "10 ReplicaSets", hot("Deployment/shop/web", true))
            .fix
            .ends_with("kubectl -n shop rollout pause deployment/web")
    );
    test.quiet("many writes, but to no single object", |world| world.keep::<HotObject>([]));
}
