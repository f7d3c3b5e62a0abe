use super::*;

rule! {
    /// A volume, a StorageClass or a pod uses a volume plugin that the release no longer contains.
    ///
    /// It is critical: no pod can mount the volume afterwards. Where a CSI driver takes the plugin's volumes over, it
    /// is reported only if that driver is not seen, and in files it is then a warning.
    ///
    /// What to do: install the CSI driver that the finding names, or move the data to another volume first.
    code: "volume-plugin-removed",
    also_reads: [WORKLOADS],
    runs: [check, check_upgrade],
}

fn check(cx: &Context) -> Vec<Finding> {
    Upgrade::staying(cx, check_upgrade)
}

fn check_upgrade(upgrade: &Upgrade) -> Vec<Finding> {
    let (world, minors) = (upgrade.context.world, upgrade.route.up_to_target());
    let drivers: Vec<_> = world.objects().filter(|it| it.id.kind == "CSIDriver").map(|it| &it.id.name).collect();
    let judge = |(object, feature, pointer): (&Object, &Feature, &str)| {
        let Feature::VolumePlugin(plugin) = feature else { return None };
        let mut removals = data().releases(&minors).flat_map(|it| it.volume_plugins.iter().map(|own| (it.minor, own)));
        let (minor, removal) = removals.find(|(_, removal)| removal.name == *plugin)?;
        let (id, is_ahead) = (&object.id, upgrade.route.is_ahead(minor));
        let (severity, what, fix) = match &removal.driver {
            Some(driver) if drivers.contains(&driver) => return None,
            Some(driver) => (
                // A class that nothing uses is often left from the installation.
                if world.is_from_files() || !is_ahead || id.kind == "StorageClass" { Warning } else { Critical },
                format!("which needs the CSI driver {driver} from 1.{minor}"),
                format!("Install the CSI driver {driver}. It takes the existing volumes over."),
            ),
            None => (
                if object.idle { Warning } else { Critical },
                format!("which 1.{minor} no longer mounts"),
                removal
                    .advice
                    .clone()
                    .unwrap_or("Move the data to a volume of another type, such as one of a CSI driver.".into()),
            ),
        };
        let finding = object.finding(pointer, CODE, severity, format!("{id} uses the volume plugin {plugin}, {what}"));
        Some(upgrade.removed_in(minor, object, finding.part(plugin).fix(fix)))
    };
    upgrade.features().filter_map(judge).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let uses = |plugin: &'static str| {
        move |world: &mut World| world.add_feature("PersistentVolume", Feature::VolumePlugin(plugin.into()))
    };
    test.propose_upgrade("1.26");
    test.fires(Critical, "glusterfs, which 1.26 no longer mounts", uses("glusterfs"));
    test.quiet("a later release removes it", uses("rbd"));
    test.fires(Critical, "needs the CSI driver file.csi.azure.com", uses("azureFile"));
    test.quiet("its driver is installed", |world| {
        uses("azureFile")(world);
        world.add_object(object("CSIDriver", "file.csi.azure.com"));
    });
}
