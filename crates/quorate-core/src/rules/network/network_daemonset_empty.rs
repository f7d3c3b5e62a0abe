use super::*;

rule! {
    /// The DaemonSet of the network plugin or of kube-proxy was changed, and its node selector matches no node.
    ///
    /// It is critical, for 24 hours after the change. It is not raised if another DaemonSet does the same job, for one
    /// that is meant for Windows, or for one that a provider's add-on manager keeps.
    ///
    /// What to do: roll the DaemonSet back.
    code: "network-daemonset-empty",
    needs: [SYSTEM_WORKLOADS, NODES],
}

const RECENT_SECONDS: f64 = 86_400.0;

/// Cilium and Calico can do kube-proxy's job too.
fn replaces(other: &Workload, empty: &Workload) -> bool {
    let is_one_of = |it: &Workload, words: &[&str]| words.iter().any(|word| it.name.contains(word));
    match is_one_of(empty, &["kube-proxy"]) {
        true => is_one_of(other, &["kube-proxy", "cilium", "calico-node", "kube-router", "antrea", "ovn"]),
        false => !is_one_of(other, &["kube-proxy"]),
    }
}

fn check(cx: &Context) -> Vec<Finding> {
    let all = || cx.world.all::<Workload>().filter(|it| it.is_network);
    let judge = |empty: &Workload| {
        let change = empty.changed.as_ref().filter(|it| cx.seconds_since(it.at) < RECENT_SECONDS)?;
        let is_selected =
            |node: &Node| empty.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value));
        let is_for_windows = empty.node_selector.iter().any(|(_, value)| value == "windows");
        let is_replaced = all().any(|other| other.wanted > 0 && replaces(other, empty));
        cx.world.nodes.iter().next()?;
        (!is_for_windows && !is_replaced && !cx.world.nodes.iter().any(|node| is_selected(node))).then_some(())?;
        let (subject, selector) =
            (empty.subject(), names(empty.node_selector.iter().map(|(key, value)| format!("{key}={value}")), 4));
        let summary = format!("{} runs on no node: none has the label {selector}", spoken(&subject));
        let finding = Finding::new(CODE, Critical, &subject, summary)
            .evidence([format!("It was changed {}.", change.describe(cx.now))])
            .offer([Offer::rollback(&subject)])
            .fix_after(
                "Pause whatever deploys the workload",
                format!("roll back: quorate rollback {}", shell_word(&subject)),
            );
        Some(finding.since(Some(change.at)))
    };
    all().filter(|it| it.wanted == 0 && !it.is_add_on).filter_map(judge).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let daemon_set = |name: &str, system: &str, wanted| Workload {
        kind: "DaemonSet".into(),
        namespace: "kube-system".into(),
        name: name.into(),
        node_selector: json::labels(&serde_json::json!({ "kubernetes.io/os": system })),
        changed: Some(LastChange { at: at(-60), by: None }),
        wanted,
        is_network: true,
        ..Workload::default()
    };
    test.fires(Critical, "none has the label kubernetes.io/os=Linux", |world| {
        world.keep([daemon_set("cni", "Linux", 0), daemon_set("kube-proxy", "linux", 5)])
    });
    test.quiet("it is for Windows", |world| world.keep([daemon_set("cni", "windows", 0)]));
    test.quiet("another plugin took over", |world| {
        world.keep([daemon_set("aws-node", "none", 0), daemon_set("cilium", "linux", 5)])
    });
}
