use std::collections::BTreeMap;

use super::*;
use crate::analysis::selector::Selector;

rule! {
    /// A PodDisruptionBudget allows no eviction even when all its pods are healthy, so a drain never ends.
    ///
    /// It is a warning. A budget that an operator owns is not reported, since the operator moves its pods itself.
    ///
    /// What to do: run more replicas, or set `maxUnavailable: 1` in the budget.
    code: "budget-blocks-drain",
    also_reads: [WORKLOADS],
    runs: [check_upgrade],
}

fn check_upgrade(upgrade: &Upgrade) -> Vec<Finding> {
    let mut by_namespace: BTreeMap<_, Vec<&Object>> = BTreeMap::new();
    let detailed = upgrade.context.world.objects().filter(|object| object.detail.is_some() && object.id.kind != "Pod");
    detailed.for_each(|object| by_namespace.entry(&object.id.namespace).or_default().push(object));
    by_namespace.values().flat_map(|all| all.iter().filter_map(|object| judge(object, all))).collect()
}

fn judge(budget: &Object, neighbours: &[&Object]) -> Option<Finding> {
    let Detail::Budget { min_available, max_unavailable, expected } = budget.detail.as_deref()? else { return None };
    let pods = expected.or_else(|| replicas(budget, neighbours));
    // Kubernetes rounds a percentage up.
    let amount = |text: &String, of: usize| match text.strip_suffix('%') {
        Some(percent) => percent.parse::<usize>().ok().map(|percent| percent.saturating_mul(of).div_ceil(100)),
        None => text.parse().ok(),
    };
    let (field, value) = match (min_available, max_unavailable, pods) {
        (.., Some(0)) => return None,
        _ if budget.controller.is_some() => return None,
        (_, Some(most), _) if amount(most, 1) == Some(0) => ("maxUnavailable", most),
        (Some(least), _, Some(pods)) if amount(least, pods) >= Some(pods) => ("minAvailable", least),
        (Some(least), _, None) if least == "100%" => ("minAvailable", least),
        _ => return None,
    };
    let of = pods.map(|pods| format!(" of {}", count(pods, "pod"))).unwrap_or_default();
    let summary = format!("{} blocks every drain of its pods' nodes: {field} is {value}{of}", budget.id);
    let finding = budget.finding("/spec/selector", CODE, Warning, summary);
    Some(finding.fix("Run more replicas, or set maxUnavailable to 1 instead.").introduced())
}

/// Of the workloads that it selects. An autoscaler may go down to its minimum.
fn replicas(budget: &Object, neighbours: &[&Object]) -> Option<usize> {
    let selector = Selector::of_terms(budget.dependencies.first().map_or(&[], |it| &it.terms)).ok()?;
    let minimum = |workload: &ObjectRef| {
        neighbours.iter().find_map(|it| match (it.detail.as_deref()?, &it.features.first()?.0) {
            (Detail::Autoscaler { min_replicas }, Feature::ScaleTarget { kind, name, .. }) => {
                (*kind == workload.kind && *name == workload.name).then_some(*min_replicas)
            }
            _ => None,
        })
    };
    let selected = neighbours.iter().filter(|it| !["DaemonSet", "Job", "CronJob"].contains(&it.id.kind.as_str()));
    let counts = selected.filter_map(|it| match it.detail.as_deref()? {
        Detail::Pods { replicas, labels, .. } if selector.matches(|key| labels.get(key)) => {
            Some((it.id.to_string(), minimum(&it.id).or(*replicas).unwrap_or(1)))
        }
        _ => None,
    });
    // Several files may hold the same workload.
    counts.collect::<BTreeMap<_, _>>().into_values().reduce(usize::saturating_add)
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let budget = |min: Option<&str>, max: Option<&str>, replicas| {
        let budget =
            Detail::Budget { min_available: min.map(Into::into), max_unavailable: max.map(Into::into), expected: None };
        let pods = Detail::Pods { replicas: Some(replicas), labels: Labels::default(), image: None };
        move |world: &mut World| {
            world.add_object(Object { detail: Some(budget.into()), ..object("PodDisruptionBudget", "it") });
            world.add_object(Object { detail: Some(pods.into()), ..object("Deployment", "web") });
        }
    };
    test.propose_upgrade("1.24");
    test.fires(Warning, "minAvailable is 1 of 1 pod", budget(Some("1"), None, 1));
    test.fires(Warning, "minAvailable is 80% of 3 pods", budget(Some("80%"), None, 3));
    test.fires(Warning, "maxUnavailable is 0%", budget(None, Some("0%"), 5));
    test.quiet("one pod may go", budget(Some("1"), None, 2));
    test.quiet("a percentage is rounded up", budget(None, Some("10%"), 1));
    test.quiet("it has no pods", budget(Some("1"), None, 0));
}
