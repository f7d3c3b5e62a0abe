//! What quorate says of files and settings, against what Kubernetes' own programs do with them.

use std::process::Command;

use serde_json::Value;

use crate::harness::{User, tool};

fn run(user: &User, program: &str, arguments: &[&str]) -> (bool, String) {
    let mut command = Command::new(tool(program));
    let output =
        command.env_clear().env("HOME", user.path("")).current_dir(user.path("")).args(arguments).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn the_real_programs_refuse_a_setting_on_exactly_the_releases_that_quorate_says() {
    let user = User::new();
    let of_both =
        ["--logtostderr=true", "--v=2", "--feature-gates=WarningHeaders=true", "--feature-gates=IndexedJob=false"];
    let of_server = [
        "--insecure-port=0",
        "--cloud-provider=external",
        "--disable-admission-plugins=PodSecurityPolicy",
        "--enable-admission-plugins=NodeRestriction",
    ];
    let of_kubelet = [
        "--network-plugin=cni",
        "--container-runtime=remote",
        "--node-labels=node-role.kubernetes.io/a=",
        "--node-labels=node.kubernetes.io/a=",
    ];
    // Each stops after it has checked its settings, for want of etcd or of its configuration.
    let programs = [
        (
            "kube-apiserver",
            of_server,
            "--etcd-servers must be specified",
            &["--cert-dir=certs", "--bind-address=127.0.0.1", "--advertise-address=192.0.2.1"][..],
        ),
        ("kubelet", of_kubelet, "missing.yaml", &["--config=missing.yaml"]),
    ];
    let mut verdicts = Vec::new();
    for (program, own, usual_end, basics) in programs {
        let settings = [of_both, own].concat();
        let unit = user.write(&format!("{program}.service"), &settings.join(" \\\n"));
        for minor in ["1.23", "1.24", "1.34"] {
            let (_, report) = user.json(&["check", "-f", &unit, "--upgrade-to", minor]);
            for (line, setting) in (1..).zip(&settings) {
                let (_, said) = run(&user, &format!("{program}-{minor}"), &[basics, &[setting]].concat());
                let is_refused = !said.contains(usual_end) || said.contains("is unknown");
                let is_found = report["findings"].as_array().unwrap().iter().any(|finding| finding["line"] == line);
                assert_eq!(is_found, is_refused, "{program} {minor} {setting}: {said:.400}");
                verdicts.push(is_refused);
            }
        }
    }
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}

#[test]
fn yaml_is_read_as_the_real_kubectl_reads_it() {
    let user = User::new();
    for labels in [
        "{a: -, b: x-, c: 'y'}",
        "{a: x, a: z}",
        "{a: x, <<: {a: merged, b: z}}",
        "{<<: {a: merged}, a: own}",
        "{<<: [{a: first}, {a: second, b: z}]}",
        "{a: &x v, b: *x}",
        "{a: !Ref v, b: !!str 1, c: ! w}",
        "{a: b:c, d: 'e'}",
        "\n    ? a\n    : x",
        "\n    a: >-\n      x\n      z",
        "\n    a: \"x\\\n      z\"",
        "\n    a:\tx # b: z",
        "{a: x,\nb: z\n}",
        "{a: x, b: [}",
        "\n    a: x\n     b: z",
        "\n    a: *missing",
        "\n    a: @x",
    ] {
        let file =
            user.write("a.yaml", &format!("apiVersion: v1\nkind: Node\nmetadata:\n  name: n1\n  labels: {labels}"));
        let (is_read, json) = run(&user, "kubectl-1.34", &["annotate", "--local", "-f", &file, "a=b", "-o", "json"]);
        let theirs = is_read.then(|| json.parse::<Value>().unwrap()["metadata"]["labels"].clone());
        let has = |key: &str| match theirs.as_ref().and_then(|labels| labels[key].as_str()) {
            Some(value) => format!("{key} == '{value}'"),
            None => format!("!has({key})"),
        };
        let ours = user.run(&["select", "-f", &file, &["a", "b", "c", "d"].map(has).join(" && ")]);
        assert_eq!(
            (ours.code, ours.out.as_str()),
            if is_read { (0, "n1\n") } else { (2, "") },
            "{labels}: {json}{}",
            ours.err
        );
    }
}
