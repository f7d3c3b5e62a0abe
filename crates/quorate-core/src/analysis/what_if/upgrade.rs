//! What an upgrade breaks apart from labels and taints: APIs, skew, runtimes and etcd.

use std::collections::BTreeMap;

use crate::analysis::Analysis;
use crate::analysis::findings::selectors::about;
use crate::analysis::selector_uses::SelectorUse;
use crate::analysis::upgrade::{Release, Route, RuntimeRule, data};
use crate::model::text::{count, names};
use crate::model::{About, Failure, Finding, Node, Problem, Severity, Unchecked, Version, World};

const CLUSTER: &str = "Cluster/kubernetes";

pub fn findings(world: &World, analysis: &Analysis, uses: &[SelectorUse], route: &Route) -> Vec<Finding> {
    let mut introduced = removed_apis(world, route);
    introduced.extend(skew(world, route));
    for release in data().releases(&route.minors()) {
        introduced.extend(release.runtimes.iter().filter_map(|rule| runtime(world, release, rule)));
    }
    introduced.extend(notes(route));
    introduced.iter_mut().for_each(|finding| finding.introduced = true);
    introduced
        .into_iter()
        .chain(etcd_floors(analysis, route))
        .chain(unowned(world))
        .chain(deprecated_labels(uses))
        .collect()
}

pub fn gaps(world: &World, route: &Route) -> Vec<Unchecked> {
    let (oldest, newest) = (data().oldest, data().newest);
    let no_data = |detail: String| {
        Unchecked::new(
            About::Other,
            "Upgrade",
            &Failure::new(Problem::NoData, detail, "Read the release notes: no data does not mean safe."),
        )
    };
    let mut gaps = Vec::new();
    if route.to.major > 1 || route.to.minor > newest {
        gaps.push(no_data(format!("there is no data past 1.{newest}, and the target is {}", route.to)));
    }
    if route.from.map_or(route.to.minor, |from| from.minor.saturating_add(1)) < oldest && route.to.major == 1 {
        gaps.push(no_data(format!("there is no data before 1.{oldest}")));
    }
    if route.from.is_none() {
        let detail = format!("the current version is not known, so every release from 1.{oldest} is walked");
        gaps.push(Unchecked::new(
            About::Other,
            "Current version",
            &Failure::new(Problem::NotConfigured, detail, "Pass --upgrade-from."),
        ));
    }
    if let Some(mark) = route.other_installer {
        let detail = format!("the version has `{mark}` in it, so kubeadm's label and taint changes are not applied");
        gaps.push(Unchecked::new(
            About::Other,
            "Node labels",
            &Failure::new(Problem::NotInstalled, detail, "Check your distribution's notes, and try --remove-label."),
        ));
    }
    let metric =
        world.inventory.value.as_ref().and_then(|inventory| inventory.deprecated_calls.as_ref()?.as_ref().err());
    gaps.extend(metric.map(|failure| Unchecked::new(About::Other, "Calls to removed APIs", failure)));
    gaps
}

fn removed_apis(world: &World, route: &Route) -> Vec<Finding> {
    let mut findings = Vec::new();
    // A manifest is wrong for the target whenever its API went. A live object can only hint at its writer.
    let minors = if world.is_from_files() { 0..=*route.minors().end() } else { route.minors() };
    for release in data().releases(&minors) {
        for (removal, kind) in
            release.removed.iter().flat_map(|removal| removal.kinds.iter().map(move |kind| (removal, kind)))
        {
            let replace = removal.replacement.as_ref().map(|api| format!("Use {api}."));
            let fix = [replace, removal.note.clone()].into_iter().flatten().collect::<Vec<_>>().join(" ");
            let gone = format!("{}, which 1.{} no longer serves", removal.api, release.minor);
            for object in world.objects().filter(|object| object.id.kind == *kind) {
                let writers: Vec<_> =
                    object.written_as.iter().filter(|(api, _)| *api == removal.api).map(|(_, by)| by).collect();
                let (severity, summary) = match &object.id.file {
                    Some(file) if object.id.api_version == removal.api => {
                        (Severity::Critical, format!("{} in {file} uses {gone}", object.id))
                    }
                    // The API server moves its own objects along.
                    _ if writers.is_empty()
                        || writers
                            .iter()
                            .all(|by| by.starts_with("api-priority-and-fairness") || *by == "kube-apiserver") =>
                    {
                        continue;
                    }
                    _ => (
                        Severity::Warning,
                        format!("{} was written by {} through {gone}", object.id, names(&writers, 3)),
                    ),
                };
                let fix = if fix.is_empty() { "Remove it." } else { &fix };
                findings.push(
                    Finding::new("api-removed", severity, object.id.to_string(), summary).part(&removal.api).fix(fix),
                );
            }
        }
    }
    let calls = world.inventory.value.iter().flat_map(|inventory| &inventory.deprecated_calls).flatten().flatten();
    for call in calls.filter(|call| route.minors().contains(&call.removed_in)) {
        let summary = format!(
            "Something has called {} {}, which 1.{} no longer serves",
            call.api_version, call.resource, call.removed_in
        );
        let finding = Finding::new("api-removed-in-use", Severity::Warning, "APIServer/kube-apiserver", summary)
            .part(&format!("{}/{}", call.api_version, call.resource))
            .evidence(["The metric apiserver_requested_deprecated_apis names no caller, and covers one API server since its start.".into()])
            .fix("Find the caller in the audit log by the annotation k8s.io/removed-release. It may be the control plane itself.");
        findings.push(finding);
    }
    findings
}

fn skew(world: &World, route: &Route) -> Vec<Finding> {
    let mut by_minor: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    for node in world.nodes.iter() {
        if let Some(version) = node.kubelet.as_deref().and_then(Version::parse) {
            by_minor.entry(version.minor).or_default().push(&node.name);
        }
    }
    let finding = |(minor, nodes): (u32, Vec<&str>)| {
        let first_too_new = minor.saturating_add(if minor < 25 { 3 } else { 4 }).max(*route.minors().start());
        route.minors().contains(&first_too_new).then_some(())?;
        // Between two minors there is time to upgrade the kubelets; before the first there is none.
        let severity = if first_too_new == *route.minors().start() { Severity::Critical } else { Severity::Warning };
        let summary =
            format!("The kubelet 1.{minor} on {} is too old for an API server at 1.{first_too_new}", names(&nodes, 3));
        let fix = format!("Upgrade those kubelets before the control plane moves to 1.{first_too_new}.");
        Some(Finding::new("version-skew", severity, format!("Node/{}", nodes.first()?), summary).fix(fix))
    };
    by_minor.into_iter().filter_map(finding).collect()
}

fn runtime(world: &World, release: &Release, rule: &RuntimeRule) -> Option<Finding> {
    let socket_has = |node: &Node, part: &Option<String>| {
        node.runtime_socket.as_ref().zip(part.as_ref()).is_some_and(|(s, part)| s.contains(part))
    };
    let affected = |node: &&Node| {
        let version = node.runtime.as_ref().and_then(|runtime| runtime.strip_prefix(&rule.name)?.strip_prefix("://"));
        let too_old = |version| {
            rule.below
                .as_deref()
                .is_none_or(|floor| Version::parse(version).is_some_and(|own| Some(own) < Version::parse(floor)))
        };
        version.is_some_and(too_old) && !socket_has(node, &rule.unless_socket)
    };
    let nodes: Vec<_> = world.nodes.iter().map(|node| &**node).filter(affected).collect();
    let first = nodes.first()?;
    // cri-dockerd reports the same runtime as dockershim does, so only the socket can settle it.
    let sure = rule.sure_socket.is_none() || nodes.iter().any(|node| socket_has(node, &rule.sure_socket));
    let listed = names(&nodes.iter().map(|node| &node.name).collect::<Vec<_>>(), 3);
    let summary = format!("At 1.{} {}, and {listed} run {}", release.minor, rule.why, first.runtime.as_deref()?);
    let doubt = rule
        .unless_socket
        .as_ref()
        .filter(|_| !sure)
        .map(|shim| format!("They are fine if they use {shim}, which cannot be seen from here."));
    let finding = Finding::new(
        "runtime-unsupported",
        if sure { Severity::Critical } else { Severity::Warning },
        format!("Node/{}", first.name),
        summary,
    );
    Some(
        finding
            .part(&rule.name)
            .evidence(doubt)
            .fix(format!("Move those nodes to a supported runtime before their kubelets reach 1.{}.", release.minor)),
    )
}

fn notes(route: &Route) -> Option<Finding> {
    let mut notes: Vec<_> = data()
        .releases(&route.minors())
        .flat_map(|r| r.notes.iter().map(|note| format!("1.{}: {note}.", r.minor)))
        .collect();
    let steps = route.from.map_or(0, |from| route.to.minor.saturating_sub(from.minor));
    if steps > 1 {
        notes.insert(
            0,
            format!("This is {steps} upgrades: no minor may be skipped, and the kubelets follow after each."),
        );
    }
    let summary =
        format!("{} on the way to {}, which cannot be checked from here", count(notes.len(), "note"), route.to);
    (!notes.is_empty()).then(|| {
        Finding::new("upgrade-notes", Severity::Info, CLUSTER, summary)
            .evidence(notes)
            .fix("Check each against your cluster.")
    })
}

fn etcd_floors(analysis: &Analysis, route: &Route) -> Option<Finding> {
    let cluster = analysis.etcd.first()?;
    let floors =
        data().etcd_floor.iter().rev().filter(|floor| floor.before.is_none_or(|minor| route.minors().contains(&minor)));
    floors.filter_map(|floor| Some((floor, Version::parse(&floor.version)?))).find_map(|(floor, lowest)| {
        let below = |text: &str| Version::parse(text).is_some_and(|own| own.minor == lowest.minor && own < lowest);
        let old: Vec<_> = cluster
            .members
            .iter()
            .filter_map(|m| Some(format!("{} {}", m.name, m.status.as_ref().filter(|s| below(&s.version))?.version)))
            .collect();
        let summary = format!("etcd is below {lowest} on {}: {}", names(&old, 3), floor.why);
        let fix = format!("Upgrade every member to {lowest} or later first, one at a time.");
        (!old.is_empty()).then(|| {
            Finding::new("etcd-version-floor", Severity::Warning, format!("Etcd/{}", cluster.name), summary).fix(fix)
        })
    })
}

fn unowned(world: &World) -> Option<Finding> {
    let loose: Vec<_> = world
        .objects()
        .filter(|o| o.network && o.owner.is_none() && o.id.file.is_none())
        .map(|o| o.id.to_string())
        .collect();
    let summary = format!(
        "No GitOps tool or Helm release owns {}, so there may be no copy to restore",
        count(loose.len(), "network object")
    );
    let finding = Finding::new("network-objects-unowned", Severity::Warning, loose.first()?, summary);
    Some(finding.evidence([format!("They are {}.", names(&loose, 20))]).fix("quorate export > network-objects.yaml"))
}

fn deprecated_labels(uses: &[SelectorUse]) -> impl Iterator<Item = Finding> {
    uses.iter().filter(|usage| !usage.holder.immutable).filter_map(|usage| {
        let (old, new) = data().deprecated_labels.iter().find(|(old, _)| usage.reads(old))?;
        let summary = format!("{} reads {old}, which is deprecated, though no release removes it", usage.key());
        Some(about(usage, "label-deprecated", Severity::Info, summary).fix(format!("Use {new} instead.")))
    })
}
