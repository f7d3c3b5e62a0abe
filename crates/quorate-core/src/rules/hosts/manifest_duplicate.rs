use std::collections::BTreeMap;

use super::*;

rule! {
    /// Two files in a node's manifests folder define the same static pod.
    ///
    /// It is a warning. The kubelet reads every file there that is not hidden, whatever its ending, and may run the
    /// copy. An edit or an upgrade of the real manifest then has no effect.
    ///
    /// What to do: move the copy out of that folder.
    code: "manifest-duplicate",
    also_reads: [HOST_CHECKS, WORKLOADS],
}

fn check(cx: &Context) -> Vec<Finding> {
    let judge = |host: &HostCheck, (pod, files): &(String, Vec<String>)| {
        let (name, folder) = (pod.rsplit('/').next()?, &host.manifests_folder);
        // A copy gets its name by adding to the original's.
        let original = files.iter().min_by_key(|file| file.len())?;
        let copies: Vec<_> = files.iter().filter(|file| *file != original).collect();
        let summary = format!(
            "{} in the manifests folder of {} is a copy that the kubelet may run instead of {original}",
            names(&copies, 2),
            host.hostname
        );
        let paths: Vec<_> = copies.iter().map(|file| shell_word(&format!("{folder}/{file}"))).collect();
        let finding = about(cx, CODE, Warning, &[host], summary)?
            .part(name)
            .evidence([format!("{} in {folder} each define the pod {pod}.", names(files, 6))])
            .affects(host.runs(name).then(|| effects(cx, &[host], name)).into_iter().flatten());
        Some(finding.fix(format!("Move it out of that folder, as root there: mv {} /root/", paths.join(" "))))
    };
    let on_hosts = hosts(cx).flat_map(|host| host.duplicate_manifests.iter().filter_map(move |it| judge(host, it)));
    on_hosts.chain(in_files(cx.world)).collect()
}

/// In a copy of a node's /etc/kubernetes.
fn in_files(world: &World) -> Vec<Finding> {
    let mut by_pod: BTreeMap<_, Vec<(&str, &Object)>> = BTreeMap::new();
    for pod in world.objects().filter(|object| world.is_from_files() && object.id.kind == "Pod") {
        let path = pod.id.file.as_ref().and_then(|place| place.rsplit_once(':')).map_or("", |(path, _)| path);
        let (folder, file) = path.rsplit_once('/').unwrap_or_default();
        if folder.ends_with("manifests") && pod.id.namespace.as_deref() == Some("kube-system") {
            by_pod.entry((folder, &pod.id.name)).or_default().push((file, pod));
        }
    }
    let mut findings = Vec::new();
    for ((folder, _), mut files) in by_pod {
        files.sort_by_key(|(file, _)| file.len());
        let original = files[0].0;
        findings.extend(files.iter().filter(|(file, _)| *file != original).map(|(copy, pod)| {
            let summary = format!("{copy} in {folder} is a copy that the kubelet may run instead of {original}");
            pod.finding("", CODE, Warning, summary).fix("Move it out of the manifests folder.")
        }));
    }
    findings
}

#[cfg(test)]
pub(super) fn copy(host: &mut HostCheck) {
    let files = ["kube-apiserver.yaml", "kube-apiserver.yaml.bak"].map(Into::into).into();
    host.duplicate_manifests = vec![("kube-system/kube-apiserver".into(), files)];
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let found = test.fires(Warning, "kube-apiserver.yaml.bak in the manifests folder of cp-2", |world| {
        world.edit_host_check("cp-2", copy)
    });
    assert!(found.fix.ends_with("mv /etc/kubernetes/manifests/kube-apiserver.yaml.bak /root/"), "{}", found.fix);
    test.quiet("each pod has one file", |_| {});
    let in_files = |paths: [&'static str; 2]| {
        move |world: &mut World| {
            world.read_as_files();
            for path in paths {
                let id = ObjectRef::of("v1", "Pod", Some("kube-system"), "etcd");
                world.add_object(Object {
                    id: ObjectRef { file: Some(format!("{path}:1")), ..id },
                    ..Object::default()
                });
            }
        }
    };
    test.fires(
        Warning,
        "etcd.yaml.bak in a/manifests",
        in_files(["a/manifests/etcd.yaml.bak", "a/manifests/etcd.yaml"]),
    );
    test.quiet("they are of two nodes", in_files(["a/manifests/etcd.yaml", "b/manifests/etcd.yaml"]));
}
