use super::*;
use crate::analysis::upgrade::Removal;

rule! {
    /// An object uses an API version that the target release no longer serves.
    ///
    /// It is critical for a manifest, and a warning for a live object that was last written through that API.
    ///
    /// What to do: move the manifest, or the tool that writes the object, to the API that the finding names.
    code: "api-removed",
    also_reads: [WORKLOADS],
    runs: [check_upgrade],
}

fn check_upgrade(&Upgrade { context, route, .. }: &Upgrade) -> Vec<Finding> {
    // A manifest is wrong for the target whenever its API went. A live object can only hint at its writer.
    let minors = if context.world.is_from_files() { 0..=*route.minors().end() } else { route.minors() };
    let mut findings = Vec::new();
    for release in data().releases(&minors) {
        for (removal, kind) in release.removed.iter().flat_map(|it| it.kinds.iter().map(move |kind| (it, kind))) {
            let objects = context.world.objects().filter(|object| object.id.kind == *kind);
            findings.extend(objects.filter_map(|object| judge(object, removal, release.minor)));
        }
    }
    findings
}

fn judge(Object { id, written_as, .. }: &Object, removal: &Removal, minor: u32) -> Option<Finding> {
    let Removal { api, replacement, note, .. } = removal;
    let writers: Vec<_> = written_as.iter().filter(|(written, _)| written == api).map(|(_, by)| by).collect();
    let (severity, what) = match &id.file {
        Some(file) if id.api_version == *api => (Critical, format!("in {file} uses")),
        // The API server moves its own objects along.
        _ if writers.iter().all(|by| by.starts_with("api-priority-and-fairness") || *by == "kube-apiserver") => {
            return None;
        }
        _ => (Warning, format!("was written by {} through", names(&writers, 3))),
    };
    let advice: Vec<_> = replacement.iter().map(|api| format!("Use {api}.")).chain(note.clone()).collect();
    let finding =
        Finding::new(CODE, severity, id.to_string(), format!("{id} {what} {api}, which 1.{minor} no longer serves"));
    Some(finding.part(api).fix(if advice.is_empty() { "Remove it.".into() } else { advice.join(" ") }).introduced())
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let written_as = |api: &str| {
        let object = Object { written_as: vec![(api.into(), "helm".into())], ..object("CronJob", "it") };
        move |world: &mut World| world.edit_inventory(|inventory| inventory.objects.push(object.into()))
    };
    test.propose_upgrade("1.25");
    test.fires(Warning, "was written by helm through batch/v1beta1", written_as("batch/v1beta1"));
    test.quiet("it was written through the new API", written_as("batch/v1"));
}
