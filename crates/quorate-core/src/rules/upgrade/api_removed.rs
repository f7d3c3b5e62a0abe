use super::*;

rule! {
    /// An object uses an API version that the target release no longer serves.
    ///
    /// It is critical for a manifest, and for an autoscaler whose target's API group is gone. It is a warning for a live
    /// object that was last written through that API, and for a Helm release that has stored such a manifest: after
    /// the upgrade, Helm can neither upgrade it nor roll it back.
    ///
    /// What to do: move the manifest, or the tool that writes the object, to the API that the finding names.
    code: "api-removed",
    also_reads: [WORKLOADS],
    runs: [check, check_upgrade],
}

fn check(cx: &Context) -> Vec<Finding> {
    Upgrade::staying(cx, check_upgrade)
}

fn check_upgrade(upgrade: &Upgrade) -> Vec<Finding> {
    let objects = || upgrade.context.world.objects();
    let manifests = objects().filter_map(|object| of_manifest(upgrade, object));
    let written = objects().flat_map(|object| by_writers(upgrade, object));
    let named = upgrade.features().filter_map(|(object, feature, pointer)| by_name(upgrade, object, feature, pointer));
    manifests.chain(written).chain(named).collect()
}

fn of_manifest(upgrade: &Upgrade, object: &Object) -> Option<Finding> {
    let (id @ ObjectRef { api_version: api, kind, .. }, minors) = (&object.id, &upgrade.route.up_to_target());
    let place = object.place("/apiVersion")?;
    let (minor, removal) = data().removal(api, kind, minors)?;
    let summary = format!("{id} in {place} uses {api}, which 1.{minor} no longer serves");
    let finding = Finding::new(CODE, Critical, id.to_string(), summary).at(Some(place)).part(api);
    Some(upgrade.removed_in(minor, object, finding.fix(data().advice(removal, kind, minors))))
}

/// A live object can only hint at its writer, and one that is past the removal has moved on.
fn by_writers(upgrade: &Upgrade, object: &Object) -> Vec<Finding> {
    let Object { id, written_as, .. } = object;
    // The API server moves its own objects along.
    let is_own = |by: &str| by.starts_with("api-priority-and-fairness") || by == "kube-apiserver";
    let mut written: Vec<_> =
        written_as.iter().filter(|(api, by)| !is_own(by) && (id.file.is_none() || *api != id.api_version)).collect();
    written.sort();
    let finding = |writers: &[&(String, String)]| {
        let api = &writers[0].0;
        let (minor, removal) = data().removal(api, &id.kind, &upgrade.route.minors())?;
        let by = names(writers.iter().map(|(_, by)| by), 3);
        let summary = format!("{id} was written by {by} through {api}, which 1.{minor} no longer serves");
        let advice = data().advice(removal, &id.kind, &upgrade.route.up_to_target());
        Some(object.finding("", CODE, Warning, summary).part(api).fix(advice).introduced())
    };
    written.chunk_by(|a, b| a.0 == b.0).filter_map(finding).collect()
}

fn by_name(upgrade: &Upgrade, object: &Object, feature: &Feature, pointer: &str) -> Option<Finding> {
    let (Feature::ScaleTarget { api_version: api, kind, name }
    | Feature::Released { api_version: api, kind, name }
    | Feature::Contained { api_version: api, kind, name }) = feature
    else {
        return None;
    };
    let (id, minors) = (&object.id, &upgrade.route.up_to_target());
    let (minor, removal) = data().removal(api, kind, minors)?;
    let (gone, advice) = (format!("{api}, which 1.{minor} no longer serves"), data().advice(removal, kind, minors));
    let (severity, summary, fix) = match feature {
        // The controller looks its target up by group and kind alone.
        Feature::ScaleTarget { .. } if removal.replacement.as_deref().map(group_of) == Some(group_of(api)) => {
            (Info, format!("{id} names its target by {gone}. It still finds it"), advice)
        }
        Feature::ScaleTarget { .. } => (Critical, format!("{id} cannot scale {kind} {name} through {gone}"), advice),
        Feature::Contained { .. } => (Critical, format!("{kind} {name} in {id} uses {gone}"), advice),
        _ => {
            let when = match upgrade.route.is_ahead(minor) {
                true => format!("Before 1.{minor}, upgrade the release to a chart that no longer uses it."),
                false => "Rewrite the stored manifest with Helm's mapkubeapis plugin.".into(),
            };
            let summary = format!("Helm cannot upgrade {id}: it has stored {kind} {name} as {gone}");
            (Warning, summary, format!("{when} {advice}"))
        }
    };
    let finding = object.finding(pointer, CODE, severity, summary).part(&format!("{api}/{kind}/{name}"));
    Some(upgrade.removed_in(minor, object, finding.fix(fix)))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let manifest = |api: &'static str, kind: &'static str| {
        move |world: &mut World| {
            world.read_as_files();
            let id = ObjectRef { file: Some("a.yaml:7".into()), ..ObjectRef::of(api, kind, None, "it") };
            world.add_object(Object { id, ..Object::default() });
        }
    };
    let found = test.fires(Critical, "which 1.22 no longer serves", manifest("extensions/v1beta1", "Ingress"));
    assert_eq!((found.introduced, found.file.as_deref(), found.line), (false, Some("a.yaml"), Some(7)));

    let written_as = |api: &str| {
        let object = Object { written_as: vec![(api.into(), "helm".into())], ..object("CronJob", "it") };
        move |world: &mut World| world.add_object(object)
    };
    test.propose_upgrade("1.25");
    test.fires(Warning, "was written by helm through batch/v1beta1", written_as("batch/v1beta1"));
    test.quiet("it was written through the new API", written_as("batch/v1"));
    let scales = |api: &str| {
        let target = Feature::ScaleTarget { api_version: api.into(), kind: "Deployment".into(), name: "web".into() };
        move |world: &mut World| world.add_feature("HorizontalPodAutoscaler", target)
    };
    test.fires(Critical, "cannot scale Deployment web", scales("extensions/v1beta1"));
    test.fires(Info, "It still finds it", scales("apps/v1beta2"));
    test.fires(Warning, "it has stored CronJob a as batch/v1beta1", |world| {
        let (api_version, kind, name) = ("batch/v1beta1".into(), "CronJob".into(), "a".into());
        world.add_feature("Release", Feature::Released { api_version, kind, name });
    });

    for (target, advice) in [("1.26", "v1beta2"), ("1.29", "v1"), ("1.32", "v1")] {
        test.propose_upgrade(target);
        let found = test.fires(Critical, "1.26", manifest("flowcontrol.apiserver.k8s.io/v1beta1", "FlowSchema"));
        assert_eq!(found.fix, format!("Use flowcontrol.apiserver.k8s.io/{advice}."));
    }
}
