//! Each step as a person would take it. The lines are for a shell; those with `#` say where, and what to wait for.

use serde_json::{Value, json};

use super::commands::Commands;
use crate::model::text::{number, shell_word as word};
use crate::model::{Machine, ObjectEdit, Rebuild, Runner, Source, Task};

pub fn on_host(machine: &Machine, commands: Vec<String>) -> Vec<String> {
    [vec![format!("# On {}, as root:", machine.host)], commands].concat()
}

fn etcdctl(rebuild: &Rebuild) -> String {
    let founder = rebuild.founders.first().and_then(|host| rebuild.machine(host));
    let (pki, url) = founder.and_then(|it| Some((&it.folder, &it.etcd.as_ref()?.client_url))).unzip();
    let file = |name: &str| word(&format!("{}/pki/etcd/{name}", pki.map_or("", String::as_str)));
    let [ca, cert, key] = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"].map(file);
    format!("etcdctl --endpoints {} --cacert {ca} --cert {cert} --key {key}", word(url.map_or("", String::as_str)))
}

pub fn of_task(rebuild: &Rebuild, machine: &Machine, task: Task) -> Vec<String> {
    let commands = Commands { token: &rebuild.token, machine };
    let mut lines = commands.of(task, rebuild);
    match (task, &machine.etcd, &rebuild.source) {
        (Task::Stage, Some(etcd), Source::Snapshot { file, .. }) => {
            let copy = format!(
                "# From your machine: gzip -cdf {} | ssh {} sudo tee {} >/dev/null",
                word(file),
                machine.host,
                commands.snapshot_path(etcd)
            );
            lines.iter_mut().filter(|line| line.starts_with("cat > ")).for_each(|line| line.clone_from(&copy));
        }
        (Task::Join, Some(etcd), _) => {
            let Runner::Pod(pod) = &etcd.runner else { return Vec::new() };
            lines = vec![
                format!(
                    "{} member add {} --learner --peer-urls {}",
                    etcdctl(rebuild),
                    word(&etcd.name),
                    word(&etcd.peer_url)
                ),
                format!(
                    "# Copy {} into the manifests folder, with the --initial-cluster that was printed and --initial-cluster-state=existing.",
                    commands.parked(&pod.file)
                ),
                format!("# Repeat until it succeeds: {} member promote ID", etcdctl(rebuild)),
            ];
        }
        (Task::StartApiServer | Task::StartControllers, ..) if rebuild.uses_saved_manifests => {
            let pods = machine.pods().filter(|pod| (pod.program == "kube-apiserver") == (task == Task::StartApiServer));
            lines = pods
                .map(|pod| {
                    format!(
                        "# Write this host's {} from the snapshot's side file into {}/manifests.",
                        pod.file, machine.folder
                    )
                })
                .collect();
        }
        _ => {}
    }
    let url = machine.api_server.as_ref().and_then(|api| api.url.as_ref()).filter(|_| task == Task::StartApiServer);
    lines.extend(url.map(|url| format!("# Wait until `curl -k {url}/readyz` says ok.")));
    on_host(machine, lines)
}

pub fn of_check(rebuild: &Rebuild) -> Vec<String> {
    vec![
        format!("{} endpoint status --cluster -w json", etcdctl(rebuild)),
        format!(
            "# Expect {} with one cluster ID and one leader, at revision {} or later.",
            crate::model::text::count(rebuild.founders.len(), "member"),
            number(rebuild.revision() as usize)
        ),
    ]
}

pub fn of_edit(edit: &ObjectEdit) -> Vec<String> {
    let is_ours = |pointer: &str| pointer.starts_with("/metadata/");
    let fields = edit.fields.iter().filter(|field| field.before != field.after && !is_ours(&field.pointer));
    let patch: Value =
        fields.map(|field| json!({ "op": "add", "path": field.pointer, "value": field.after })).collect();
    let namespace = edit.object.namespace.as_ref().map(|it| format!(" -n {}", word(it))).unwrap_or_default();
    vec![format!(
        "kubectl patch {} {}{namespace} --type=json -p {}",
        edit.object.plural,
        word(&edit.object.name),
        word(&patch.to_string())
    )]
}
