//! The flags, feature gates and admission plugins that Kubernetes' programs are given, wherever they are written.

use quorate_core::analysis::upgrade::{KUBEADM, data};
use quorate_core::model::program::{API_SERVER, CONTROLLER_MANAGER, ETCD, KUBELET, PROXY, SCHEDULER};
use quorate_core::model::text::clean;
use quorate_core::model::{Feature, group_of};
use serde_json::Value;

use super::children;
use crate::documents;

/// Each with the pointer of its field.
pub type Features = Vec<(Feature, String)>;

/// Each program, with the keys of its section in the files of kubeadm, Talos, kOps and RKE.
const SECTIONS: [(&str, &[&str]); 6] = [
    (API_SERVER, &["apiServer", "kubeAPIServer", "kube-api"]),
    (CONTROLLER_MANAGER, &["controllerManager", "kubeControllerManager", "kube-controller"]),
    (SCHEDULER, &["scheduler", "kubeScheduler"]),
    (KUBELET, &["kubelet", "nodeRegistration", "masterKubelet", "controlPlaneKubelet"]),
    (PROXY, &["proxy", "kubeProxy", "kubeproxy"]),
    (ETCD, &["etcd"]),
];

/// The program at that path, if it is one of these.
pub fn program(path: &str) -> Option<&'static str> {
    SECTIONS.iter().map(|(program, _)| *program).find(|program| path.rsplit('/').next() == Some(program))
}

/// Whether objects of this API configure the programs.
pub fn is_config_api(api_version: &str) -> bool {
    let group = group_of(api_version);
    ["kubeadm.k8s.io", "audit.k8s.io", "apiserver.k8s.io", "kind.x-k8s.io", "kops.k8s.io"].contains(&group)
        || (group.ends_with(".config.k8s.io") && !group.starts_with("kustomize"))
        || ["controlplane.cluster.x-k8s.io", "bootstrap.cluster.x-k8s.io"].contains(&group)
}

/// Whether a document without an API version is the configuration of Talos, k3s, RKE2 or RKE.
pub fn is_platform_config(json: &Value) -> bool {
    json.as_object().is_some_and(|fields| fields.keys().any(|key| is_passed_on(key)))
        || json["machine"]["kubelet"].is_object()
        || (json["version"] == "v1alpha1" && json["machine"].is_object())
        || ["apiServer", "controllerManager", "scheduler"]
            .iter()
            .any(|key| json["cluster"][key]["extraArgs"].is_object())
        || json["services"]["kube-api"].is_object()
}

/// A setting of k3s or RKE2 that holds flags of one of the programs. With a `+`, it adds to an earlier file's.
fn is_passed_on(key: &str) -> bool {
    let key = key.trim_end_matches('+');
    key == "node-label" || key.strip_suffix("-arg").and_then(program).is_some()
}

fn flag(program: &str, name: &str, value: &str, pointer: &str) -> Features {
    let name = clean(&name.trim_start_matches('-').trim_end_matches('+').replace('_', "-"));
    // k3s and RKE2 pass these on.
    if let Some(program) = name.strip_suffix("-arg").and_then(self::program) {
        let (name, value) = value.split_once('=').unwrap_or((value, ""));
        return if name.ends_with("-arg") { Vec::new() } else { flag(program, name, value, pointer) };
    } else if name == "node-label" {
        return flag(KUBELET, "node-labels", value, pointer);
    }
    let listed = value.split(',').map(str::trim).filter(|item| !item.is_empty());
    let features = match name.as_str() {
        "feature-gates" => listed.filter_map(|it| it.split_once('=')).map(|(it, on)| gate(program, it, on)).collect(),
        "enable-admission-plugins" | "disable-admission-plugins" | "admission-control" => {
            listed.map(|plugin| Feature::AdmissionPlugin(clean(plugin))).collect()
        }
        "runtime-config" => {
            let api = |item: &str| Some(clean(&item.split(['=', '/']).take(2).collect::<Vec<_>>().join("/")));
            listed.map(|item| Feature::Flag { program: program.into(), name: name.clone(), value: api(item) }).collect()
        }
        _ => {
            let value = data().flag_values.contains_key(&name).then(|| clean(value));
            vec![Feature::Flag { program: program.into(), name, value }]
        }
    };
    features.into_iter().map(|feature| (feature, pointer.into())).collect()
}

fn gate(program: &str, name: &str, value: &str) -> Feature {
    let is_on = ["true", "t", "1"].iter().any(|word| value.trim().eq_ignore_ascii_case(word));
    Feature::Gate { program: program.into(), name: clean(name.trim()), is_on }
}

/// `texts` are arguments or lines of a script, each with its pointer. Without `program`, they have to name it first.
pub fn of_command<'a>(mut program: Option<&'a str>, texts: impl Iterator<Item = (String, &'a str)>) -> Features {
    let split = |(pointer, text): (String, &'a str)| {
        let words = text.split(|c: char| c.is_whitespace() || c == '\\').map(|word| word.replace(['"', '\''], ""));
        words.filter(|word| !word.is_empty()).map(move |word| (pointer.clone(), word))
    };
    let (mut words, mut found) = (texts.flat_map(split).peekable(), Vec::new());
    while let Some((pointer, word)) = words.next() {
        // The first flag may be joined to a variable's name, as in `KUBELET_ARGS=--v=2`.
        let start = if word.starts_with("--") { Some(0) } else { word.find("=--").map(|at| at + 1) };
        match (program, start) {
            (Some(program), Some(start)) => {
                let own = word[start..].split_once('=').map(|(name, value)| (name, value.to_owned()));
                let mut next = || words.next_if(|(_, next)| !next.contains("--")).map(|(_, next)| next);
                let (name, value) = own.unwrap_or_else(|| (&word[start..], next().unwrap_or_default()));
                found.extend(flag(program, name, &value, &pointer));
            }
            (None, None) => program = self::program(&word),
            _ => {}
        }
    }
    found
}

/// Of a file of variables or a systemd unit. Each pointer is a line's number.
pub fn of_script(program: &str, text: &str) -> Features {
    let is_passed =
        |line: &str| !["#", ";", "ExecStartP", "ExecStop", "ExecReload"].iter().any(|it| line.starts_with(it));
    let lines = (1..).zip(text.lines()).filter(|(_, line)| is_passed(line.trim_start()));
    of_command(Some(program), lines.map(|(number, line): (usize, _)| (format!("/{number}"), line)))
}

/// Of a document that `is_config_api` or `is_platform_config`.
pub fn of_config(pointer: &str, json: &Value) -> Features {
    let mut found = Vec::new();
    walk(pointer, json, None, &mut found);
    found
}

/// Of the configurations in a text, such as a ConfigMap's.
pub fn of_text(pointer: &str, text: &str) -> Features {
    let may_hold_one = [".config.k8s.io/", "kubeadm.k8s.io/", "audit.k8s.io/"].iter().any(|api| text.contains(api));
    let documents = may_hold_one.then(|| documents::values(text.as_bytes()).ok()).flatten().unwrap_or_default();
    let configs = documents.iter().filter(|json| json["apiVersion"].as_str().is_some_and(is_config_api));
    configs.flat_map(|json| of_config(pointer, json)).collect()
}

fn written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn walk(pointer: &str, json: &Value, section: Option<&'static str>, found: &mut Features) {
    if let Some(api) = json["apiVersion"].as_str().filter(|api| is_config_api(api)) {
        found.push((Feature::ConfigApi(clean(api)), format!("{pointer}/apiVersion")));
    }
    let section = match json["kind"].as_str() {
        Some("KubeletConfiguration") => Some(KUBELET),
        Some("KubeProxyConfiguration") => Some(PROXY),
        Some("KubeSchedulerConfiguration") => Some(SCHEDULER),
        Some("ClusterConfiguration") => Some(KUBEADM),
        Some("Cluster") if json["featureGates"].is_object() => Some(API_SERVER),
        _ => section,
    };
    for (pointer, key, value) in children(pointer, json) {
        let entries = || children(&pointer, value);
        // k3s takes one string in place of a list.
        let list = || entries().map(|(at, _, it)| (at, it)).chain(value.is_string().then(|| (pointer.clone(), value)));
        match (key, section) {
            _ if is_passed_on(key) => list().for_each(|(at, it)| found.extend(flag("", key, &written(it), &at))),
            ("kubeadmConfigPatches", _) => list().for_each(|(at, it)| {
                let patches = documents::values(written(it).as_bytes()).unwrap_or_default();
                patches.iter().filter(|it| it[key].is_null()).for_each(|patch| walk(&at, patch, None, found));
            }),
            ("extraArgs" | "kubeletExtraArgs" | "extra_args", Some(program)) => {
                entries().for_each(|(at, name, it)| {
                    // From v1beta4, kubeadm has a list of names and values.
                    let (name, value) = it["name"].as_str().map_or((name, it), |name| (name, &it["value"]));
                    found.extend(flag(program, name, &written(value), &at));
                })
            }
            ("mode", Some(PROXY)) => found.extend(flag(PROXY, "proxy-mode", &written(value), &pointer)),
            ("resourceLock", Some(program)) => {
                found.extend(flag(program, "leader-elect-resource-lock", &written(value), &pointer))
            }
            ("kms", ..) if value["endpoint"].is_string() && value["apiVersion"] != "v2" => {
                found.push((Feature::ConfigApi("KMS v1".into()), pointer.clone()))
            }
            ("featureGates", Some(program)) => {
                found.extend(entries().map(|(at, name, it)| (gate(program, name, &written(it)), at)))
            }
            ("enableAdmissionPlugins" | "appendAdmissionPlugins", ..) => {
                list().for_each(|(at, it)| found.extend(flag(API_SERVER, "admission-control", &written(it), &at)))
            }
            _ => {
                let own = SECTIONS.iter().find(|(_, keys)| keys.contains(&key)).map(|(program, _)| *program);
                let own = own.or((key == "clusterConfiguration").then_some(KUBEADM));
                walk(&pointer, value, own.or(section), found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(features: Features) -> Vec<String> {
        let spell = |(feature, pointer)| match feature {
            Feature::Flag { program, name, value } => {
                format!("{program} --{name} {} {pointer}", value.unwrap_or_default())
            }
            Feature::Gate { program, name, is_on } => format!("{program} {name}={is_on} {pointer}"),
            other => format!("{other:?} {pointer}"),
        };
        features.into_iter().map(spell).collect()
    }

    #[test]
    fn a_command_counts_from_its_program_and_keeps_no_secret() {
        let words = ["/go-runner", "--log-file=a", "/bin/kubelet", "--log_dir s3cret --feature-gates", "A=true, B=F"];
        let found = of_command(None, words.into_iter().enumerate().map(|(i, word)| (format!("/{i}"), word)));
        assert_eq!(spelled(found), ["kubelet --log-dir  /3", "kubelet A=true /3"]);
        let line = r#"KUBELET_ARGS="--a --cloud-provider=aws""#;
        let found = of_command(Some(KUBELET), [(String::new(), line)].into_iter());
        assert_eq!(spelled(found), ["kubelet --a  ", "kubelet --cloud-provider aws "]);
    }

    #[test]
    fn each_platform_has_its_own_place_for_them() {
        for (config, expected) in [
            (
                "apiServer: {extraArgs: {feature-gates: A=false}}",
                "kube-apiserver A=false /apiServer/extraArgs/feature-gates",
            ),
            ("scheduler: {extraArgs: [{name: a, value: b}]}", "kube-scheduler --a  /scheduler/extraArgs/0"),
            ("nodeRegistration: {kubeletExtraArgs: {a: 1}}", "kubelet --a  /nodeRegistration/kubeletExtraArgs/a"),
            ("etcd: {local: {extraArgs: {a: b}}}", "etcd --a  /etcd/local/extraArgs/a"),
            ("{kind: ClusterConfiguration, featureGates: {A: true}}", "kubeadm A=true /featureGates/A"),
            (
                "machine: {kubelet: {extraConfig: {featureGates: {A: no}}}}",
                "kubelet A=false /machine/kubelet/extraConfig/featureGates/A",
            ),
            ("kube-apiserver-arg: [enable-admission-plugins=A]", "AdmissionPlugin(\"A\") /kube-apiserver-arg/0"),
            (
                "kube-apiserver-arg: runtime-config=a/v1/b=true",
                "kube-apiserver --runtime-config a/v1 /kube-apiserver-arg",
            ),
            ("{kind: KubeProxyConfiguration, mode: ipvs}", "kube-proxy --proxy-mode ipvs /mode"),
            ("providers: [{kms: {endpoint: a}}]", "ConfigApi(\"KMS v1\") /providers/0/kms"),
            (
                "kubeadmConfigPatches: ['scheduler: {extraArgs: {a: b}}']",
                "kube-scheduler --a  /kubeadmConfigPatches/0/scheduler/extraArgs/a",
            ),
            ("kubelet-arg+: [a]", "kubelet --a  /kubelet-arg+/0"),
            ("kubelet-arg: --a=b", "kubelet --a  /kubelet-arg"),
        ] {
            assert_eq!(spelled(of_config("", &documents::values(config.as_bytes()).unwrap()[0])), [expected]);
        }
    }
}
