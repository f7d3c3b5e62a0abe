use super::*;

rule! {
    /// The Corefile uses a plugin or an option that CoreDNS has removed.
    ///
    /// It is critical if the CoreDNS beside it is a version that refuses it, since its pods then crash at their start.
    /// Otherwise it is a warning: an upgrade brings a newer CoreDNS.
    ///
    /// What to do: change the Corefile as the finding says.
    code: "dns-plugin-removed",
    also_reads: [WORKLOADS],
}

fn check(cx: &Context) -> Vec<Finding> {
    let coredns_beside = |config: &Object| {
        let neighbours = cx.world.objects().filter(|it| it.id.namespace == config.id.namespace && !it.idle);
        let images = neighbours.filter_map(|it| match it.detail.as_deref()? {
            Detail::Pods { image, .. } => image.as_deref().filter(|image| image.contains("coredns:")),
            _ => None,
        });
        images.filter_map(Version::of_image).max()
    };
    let judge = |object: &Object, (feature, pointer): &(Feature, String)| {
        let Feature::DnsPlugin(name) = feature else { return None };
        let plugin = data().dns_plugin.iter().find(|plugin| plugin.name == *name)?;
        let (id, removed_in) = (&object.id, Version::parse(&plugin.removed_in)?);
        let (severity, summary) = match coredns_beside(object).filter(|running| *running >= removed_in) {
            Some(running) => (Critical, format!("CoreDNS {running} does not start with `{name}`, which {id} uses")),
            None => (Warning, format!("{id} uses `{name}`, which CoreDNS refuses from {removed_in}")),
        };
        Some(object.finding(pointer, CODE, severity, summary).part(name).fix(&plugin.advice))
    };
    cx.world.objects().flat_map(|object| object.features.iter().filter_map(|it| judge(object, it))).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let runs = |version: &str, plugin: &'static str| {
        let image = Some(format!("registry.example/coredns:{version}"));
        let detail = Some(Detail::Pods { replicas: None, labels: Labels::default(), image }.into());
        move |world: &mut World| {
            world.add_object(Object { detail, ..object("Deployment", "coredns") });
            world.add_feature("ConfigMap", Feature::DnsPlugin(plugin.into()));
        }
    };
    test.fires(Critical, "CoreDNS 1.8.4 does not start with `proxy`", runs("v1.8.4", "proxy"));
    test.fires(Warning, "which CoreDNS refuses from 1.7.0", runs("1.6.7", "kubernetes upstream"));
    test.quiet("it still has that plugin", runs("v1.8.4", "forward"));
}
