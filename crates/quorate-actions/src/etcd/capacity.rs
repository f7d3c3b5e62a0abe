//! Whether Kubernetes will let a member's pod be resized or replaced: room, QoS class, support and budgets.

use std::collections::BTreeMap;

use quorate_backends::json::{is_ready, items, text};
use quorate_backends::kubernetes::Api;
use quorate_backends::objects::toleration;
use quorate_core::model::resources::{self, COMPUTE, amount, defaulted, qos_class};
use quorate_core::model::text::{bytes, names};
use quorate_core::model::{Failure, Guard, MemberPod, ObjectRef, Shift, Taint};
use serde_json::Value;

use crate::selects;

const WOULD_STAY_PENDING: &str = "The pod would stay Pending, unless another node can take it and its volume.";

/// The entry of that name in a list of containers or of their statuses, with its place.
pub fn named<'a>(list: &'a Value, name: &str) -> Option<(usize, &'a Value)> {
    items(list).iter().enumerate().find(|(_, entry)| entry["name"] == name)
}

pub fn resources_of<'a>(list: &'a Value, name: &str) -> &'a Value {
    named(list, name).map_or(&Value::Null, |(_, entry)| &entry["resources"])
}

/// What a running pod's resources become. Amounts that admission added, and the template never had, stay.
pub fn shifted(present: &Value, shift: &Shift) -> Value {
    let mut after = present.clone();
    for (part, name, _) in resources::entries(&defaulted(&shift.before)) {
        after.get_mut(part).and_then(Value::as_object_mut).map(|amounts| amounts.remove(name));
    }
    resources::entries(&defaulted(&shift.after))
        .for_each(|(part, name, value)| resources::set(&mut after, part, name, value.clone()));
    after
}

/// Whether the container is restarted even by an in-place resize.
pub fn resize_restarts(pod: &Value, container: &str, shift: &Shift) -> bool {
    let Some((_, container)) = named(&pod["spec"]["containers"], container) else { return false };
    let (before, after) = (&container["resources"], shifted(&container["resources"], shift));
    let policies =
        items(&container["resizePolicy"]).iter().filter(|policy| policy["restartPolicy"] == "RestartContainer");
    policies
        .filter_map(|policy| policy["resourceName"].as_str())
        .any(|name| resources::PARTS.iter().any(|part| amount(&before[part][name]) != amount(&after[part][name])))
}

/// The guard, and what else to know about the new size.
pub fn qos(pod_spec: &Value, container: &str, after: &Value, in_place: bool) -> (Guard, Vec<String>) {
    let all = || items(&pod_spec["containers"]).iter().chain(items(&pod_spec["initContainers"]));
    let was = qos_class(all().map(|it| &it["resources"]));
    let is = qos_class(all().map(|it| if it["name"] == container { after } else { &it["resources"] }));
    let before = resources_of(&pod_spec["containers"], container);
    let is_lowered = |name: &str| {
        amount(&after["limits"][name]).is_some_and(|new| amount(&before["limits"][name]).is_none_or(|old| new < old))
    };
    let loses_guarantee = was == "Guaranteed" && was != is && !in_place;
    let warnings = [
        (is_lowered("memory"), "The memory limit goes down. A member that needs more will be killed."),
        (is_lowered("cpu"), "The CPU limit goes down. A member that is throttled misses heartbeats."),
        (loses_guarantee, "No longer Guaranteed, the pods can be evicted when their node is low on resources."),
    ];
    let guard = if was == is {
        Guard::pass("qos", format!("The QoS class stays {is}."))
    } else if in_place {
        Guard::fail("qos", format!("The QoS class would go from {was} to {is}, which needs --mode restart."))
    } else {
        Guard::pass("qos", format!("The QoS class goes from {was} to {is}."))
    };
    (guard, warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect())
}

pub async fn resize_support(api: &Api) -> Guard {
    match api.json("/api/v1").await.map(Option::unwrap_or_default) {
        Ok(listing) if items(&listing["resources"]).iter().any(|resource| resource["name"] == "pods/resize") => {
            Guard::pass("resize", "The API server has pods/resize.")
        }
        Ok(_) => Guard::fail(
            "resize",
            "The API server has no pods/resize, which is enabled from Kubernetes 1.33. Use --mode restart.",
        ),
        Err(failure) => Guard::unread("resize", &failure),
    }
}

pub fn requested(resources: &Value, name: &str) -> i128 {
    amount(&defaulted(resources)["requests"][name]).unwrap_or(0)
}

/// What a container has now. After a resize that is still pending, its spec says more.
pub fn granted<'a>(pod: &'a Value, container: &str) -> &'a Value {
    let reported = resources_of(&pod["status"]["containerStatuses"], container);
    if reported.is_null() { resources_of(&pod["spec"]["containers"], container) } else { reported }
}

/// What pods still lack from an earlier change and get with this one, as lines of a diff.
pub fn lagging(pods: &[(MemberPod, Value)], container: &str, shift: &Shift) -> Vec<String> {
    let line = |(pod, object): &(MemberPod, Value)| {
        let has = Some(granted(object, container)).filter(|has| !resources::covers(has, &shift.before))?;
        let [mut earlier, now] =
            [&shift.before, &shift.after].map(|size| resources::differences(has, &defaulted(size)));
        earlier.retain(|change| now.contains(change));
        (!earlier.is_empty()).then(|| format!("{} also gets what was set earlier: {}", pod.name, earlier.join(", ")))
    };
    pods.iter().filter_map(line).collect()
}

/// Whether each pod's node would take its replacement. A running pod outlasts a cordon or a taint; a new one does not.
pub async fn node(api: &Api, pods: &[&Value]) -> Guard {
    for (pod, name) in pods.iter().filter_map(|pod| Some((pod, text(&pod["spec"]["nodeName"])?))) {
        match api.object(&ObjectRef::node(&name)).await.map(|node| why_unschedulable(pod, &node.unwrap_or_default())) {
            Ok(None) => {}
            Ok(Some(why)) => return Guard::fail("node", format!("{name} {why}. {WOULD_STAY_PENDING}")),
            Err(failure) => return Guard::unread("node", &failure),
        }
    }
    Guard::pass("node", "The node is Ready, and takes the new pod.")
}

fn why_unschedulable(pod: &Value, node: &Value) -> Option<String> {
    let field = |entry: &Value, name: &str| text(&entry[name]).unwrap_or_default();
    let tolerations: Vec<_> = items(&pod["spec"]["tolerations"]).iter().map(toleration).collect();
    let taints = items(&node["spec"]["taints"]).iter().map(|it| Taint {
        key: field(it, "key"),
        value: field(it, "value"),
        effect: field(it, "effect"),
    });
    let mut repelling =
        taints.filter(|taint| taint.effect != "PreferNoSchedule" && !tolerations.iter().any(|it| it.tolerates(taint)));
    if node["spec"]["unschedulable"] == true {
        Some("is cordoned".into())
    } else if !is_ready(node) {
        Some("is not Ready".into())
    } else {
        repelling.next().map(|taint| format!("has the taint {taint}"))
    }
}

/// Whether each pod's own node has room for its growth. Its volume often ties it there.
pub async fn fit(api: &Api, pods: &[&Value], container: &str, after: &Value) -> Guard {
    let mut growth: BTreeMap<String, [i128; 2]> = BTreeMap::new();
    for (pod, node) in pods.iter().filter_map(|pod| Some((pod, text(&pod["spec"]["nodeName"])?))) {
        let (before, sums) = (granted(pod, container), growth.entry(node).or_default());
        sums.iter_mut().zip(COMPUTE).for_each(|(sum, name)| *sum += requested(after, name) - requested(before, name));
    }
    growth.retain(|_, sums| sums.iter().any(|sum| *sum > 0));
    for (node, sums) in &growth {
        let free = match room(api, node).await {
            Ok(free) => free,
            Err(failure) => return Guard::unread("fit", &failure),
        };
        if let Some(short) = (0..2).find(|i| sums[*i] > 0 && sums[*i] > free[*i]) {
            let show = |n: i128| if short == 0 { format!("{n}m") } else { bytes((n / 1_000).try_into().unwrap_or(0)) };
            let (name, free, more) = (COMPUTE[short], show(free[short].max(0)), show(sums[short]));
            let detail = format!("{node} has {free} of {name} free, and needs {more} more. {WOULD_STAY_PENDING}");
            return Guard::fail("fit", detail);
        }
    }
    match growth.is_empty() {
        true => Guard::pass("fit", "No request grows."),
        false => Guard::pass("fit", format!("There is room on {}.", names(growth.keys(), 5))),
    }
}

async fn room(api: &Api, node: &str) -> Result<[i128; 2], Failure> {
    let on_it = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
    let (node, any_pod) = (ObjectRef::node(node), ObjectRef::of("v1", "Pod", None, ""));
    let (node, pods) = tokio::try_join!(api.object(&node), api.list(&any_pod, Some(("fieldSelector", &on_it))))?;
    let node = node.unwrap_or_default();
    Ok(COMPUTE.map(|name| {
        let of_pod = |pod: &Value| {
            let sidecars = items(&pod["spec"]["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
            let own = items(&pod["spec"]["containers"])
                .iter()
                .map(|it| granted(pod, it["name"].as_str().unwrap_or_default()));
            own.chain(sidecars.map(|it| &it["resources"])).map(|resources| requested(resources, name)).sum::<i128>()
        };
        amount(&node["status"]["allocatable"][name]).unwrap_or(0) - pods.iter().map(of_pod).sum::<i128>()
    }))
}

async fn budgets(api: &Api, namespace: &str) -> Result<Vec<Value>, Failure> {
    api.list(&ObjectRef::of("policy/v1", "PodDisruptionBudget", Some(namespace), ""), None).await
}

fn has_granted(budget: &Value, pod: &str) -> bool {
    budget["status"]["disruptedPods"][pod].is_string()
}

/// An eviction that is cut off may have used the budget up without deleting the pod. Another would then be refused
/// for two minutes, although this pod is the very disruption that was allowed.
pub async fn is_eviction_granted(api: &Api, namespace: &str, pod: &str) -> bool {
    budgets(api, namespace).await.is_ok_and(|all| all.iter().any(|budget| has_granted(budget, pod)))
}

/// Budgets count Ready pods, not votes, so this comes on top of the quorum guard.
pub async fn budget(api: &Api, (pod, object): &(MemberPod, Value)) -> Guard {
    let mut budgets = match budgets(api, object["metadata"]["namespace"].as_str().unwrap_or_default()).await {
        Ok(budgets) => budgets,
        Err(failure) => return Guard::unread("budget", &failure),
    };
    budgets.retain(|it| {
        !it["spec"]["selector"].is_null() && selects(&it["spec"]["selector"], &object["metadata"]["labels"])
    });
    let all: Vec<_> = budgets.iter().map(|budget| text(&budget["metadata"]["name"]).unwrap_or_default()).collect();
    let (name, pod_name) = (names(&all, 4), &pod.name);
    match budgets.as_slice() {
        [] => Guard::pass("budget", "No disruption budget covers the pods."),
        [only] if only["status"]["disruptionsAllowed"].as_u64() > Some(0) => Guard::pass(
            "budget",
            format!("The budget {name} allows {} at a time.", only["status"]["disruptionsAllowed"]),
        ),
        [only] if has_granted(only, pod_name) => {
            Guard::pass("budget", format!("The budget {name} has already allowed {pod_name} to go."))
        }
        [_] if !pod.ready => {
            Guard::pass("budget", format!("{pod_name} is not Ready, so it does not count for the budget {name}."))
        }
        [_] => Guard::fail("budget", format!("The budget {name} allows no disruption now.")),
        _ => Guard::fail("budget", format!("The budgets {name} all cover {pod_name}, so no eviction is possible.")),
    }
}

/// A condition that speaks of the pod's spec as it is now, not of an earlier resize.
pub fn condition<'a>(pod: &'a Value, kind: &str) -> Option<&'a Value> {
    let is_current = |it: &&Value| {
        it["observedGeneration"].as_u64().is_none_or(|seen| Some(seen) >= pod["metadata"]["generation"].as_u64())
    };
    items(&pod["status"]["conditions"])
        .iter()
        .filter(is_current)
        .find(|it| it["type"] == kind && it["status"] == "True")
}

/// The spec is only the wish. Kubelets that cannot resize report no resources, and there the spec is the truth.
pub fn is_resized(pod: &Value, container: &str) -> bool {
    let wish = resources_of(&pod["spec"]["containers"], container);
    let actual = resources_of(&pod["status"]["containerStatuses"], container);
    ["PodResizePending", "PodResizeInProgress"].iter().all(|kind| condition(pod, kind).is_none())
        && (actual.is_null() || resources::covers(actual, wish))
}
