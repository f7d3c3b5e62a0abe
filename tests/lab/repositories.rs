//! The upgrade check on folders as people keep them, with the real kubectl and Helm.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{MASTER, User, assert_holds, tool};

const CRON_JOB: &str = "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata: {name: nightly}\n";

/// A Deployment whose pod spec goes on in line 7.
fn deployment(name: &str, pod: &str) -> String {
    format!("apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {name}\nspec:\n  template:\n    spec: {pod}\n")
}

fn on_master() -> String {
    format!("\n      nodeSelector:\n        {MASTER}: ''")
}

pub fn helm_release(namespace: &str, manifest: &str) -> Value {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    write!(packed, "{}", json!({ "name": "queue", "config": { "password": "s3cret" }, "manifest": manifest })).unwrap();
    let release = BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed.finish().unwrap()));
    let labels = json!({ "owner": "helm", "status": "deployed" });
    let metadata = json!({ "name": "sh.helm.release.v1.queue.v1", "namespace": namespace, "labels": labels });
    json!({ "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata, "data": { "release": release } })
}

/// With only those programs on the PATH.
fn repository(programs: &[(&str, &str)], files: &[(&str, &str)]) -> User {
    let user = User::new();
    std::fs::create_dir(user.path(".bin")).unwrap();
    for (name, installed) in programs {
        std::os::unix::fs::symlink(tool(installed), user.path(".bin").join(name)).unwrap();
    }
    files.iter().for_each(|(name, text)| drop(user.write(name, text)));
    let path = user.path(".bin");
    user.with("PATH", path.to_str().unwrap())
}

/// The exit code, `severity code file:line` of each finding but the notes, and the whole report.
fn check(user: &User, change: &str) -> (i32, Vec<String>, Value) {
    let (code, report) = user.json(&Vec::from_iter(["check", "-f", "."].into_iter().chain(change.split_whitespace())));
    let findings = report["findings"].as_array().unwrap().iter().filter(|it| it["code"] != "upgrade-notes");
    let line = |it: &Value| format!("{} {} {}:{}", it["severity"], it["code"], it["file"], it["line"]).replace('"', "");
    let mut lines: Vec<_> = findings.map(line).collect();
    lines.sort();
    (code, lines, report)
}

const TO_1_25: &str = "--upgrade-from 1.23 --upgrade-to 1.25";

#[test]
fn overlays_are_built_and_findings_land_where_they_are_written() {
    let patch = |selector: &str| {
        format!(
            "resources: [../base]\nnamePrefix: x-\npatches:\n- patch: |\n    {}",
            deployment("web", selector).replace('\n', "\n    ")
        )
    };
    let files = [
        ("base/kustomization.yaml", "resources: [all.yaml]"),
        ("base/all.yaml", &format!("{CRON_JOB}---\n{}", deployment("web", &on_master()))),
        ("fixed/kustomization.yaml", &patch(&format!("{{nodeSelector: {{{MASTER}: null}}}}"))),
        ("other/kustomization.yaml", "resources: [web.yaml]\npatches: [{path: place.yaml}]"),
        ("other/web.yaml", &deployment("api", "{}")),
        ("other/place.yaml", &deployment("api", &on_master())),
        ("remote/kustomization.yaml", "resources: [job.yaml, 'https://127.0.0.1:1/a.yaml']"),
        ("remote/job.yaml", CRON_JOB),
    ];
    let (code, found, report) = check(&repository(&[("kubectl", "kubectl-1.34")], &files), TO_1_25);
    let apis = ["critical api-removed base/all.yaml:1", "critical api-removed remote/job.yaml:1"];
    assert_eq!(
        (code, found),
        (
            1,
            [&apis[..], &["critical workload-unschedulable other/place.yaml:9"]]
                .concat()
                .iter()
                .map(|it| it.to_string())
                .collect()
        )
    );
    assert_eq!(
        report["rendered"],
        json!([{ "folder": "fixed", "by": "kubectl" }, { "folder": "other", "by": "kubectl" }])
    );
    assert_holds(&report["skipped"].to_string(), &["remote", "it needs the network"]);

    let (_, found, report) = check(&repository(&[], &files), TO_1_25);
    let selectors =
        ["critical workload-unschedulable other/place.yaml:8", "warning workload-unschedulable base/all.yaml:12"];
    assert_eq!(found, [apis, selectors].concat());
    assert_holds(&report["unchecked"].to_string(), &["neither kustomize nor kubectl is installed"]);
}

#[test]
fn what_cannot_be_rendered_hides_nothing_and_what_is_excluded_stays_out() {
    let to_v1 = "resources: [../base]\npatches: [{target: {kind: CronJob}, patch: '[{op: replace, path: /apiVersion, value: batch/v1}]'}]";
    let user = repository(
        &[("kubectl", "kubectl-1.34"), ("helm", "helm")],
        &[
            ("base/kustomization.yaml", "resources: [job.yaml]"),
            ("base/job.yaml", CRON_JOB),
            ("dev/kustomization.yaml", to_v1),
            ("prod/kustomization.yaml", "resources: [../base, missing.yaml]"),
            ("old/Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0\nkubeVersion: <1.25.0-0\n"),
            ("web/Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0\n"),
            ("web/templates/tests/job.yaml", CRON_JOB),
        ],
    );
    let (_, found, report) = check(&user, &format!("{TO_1_25} --exclude tests/"));
    assert_eq!(found, ["critical api-removed base/job.yaml:1"]);
    assert_holds(
        &report["skipped"].to_string(),
        &["names missing.yaml, which does not exist", "does not allow the target"],
    );
    let (_, alone) = user.json(&["check", "-f", "prod", "--upgrade-to", "1.25"]);
    assert_eq!(alone["findings"][0]["file"], "base/job.yaml");
}

#[test]
fn a_selector_that_is_broken_already_stays_a_finding_until_its_pods_can_run() {
    let pod = |label: &str, taint: &str| {
        let spec = format!(
            "{{nodeSelector: {{node-role.kubernetes.io/{label}: ''}}, tolerations: [{{key: node-role.kubernetes.io/{taint}, operator: Exists}}]}}"
        );
        let user = repository(&[], &[("a.yaml", &deployment("a", &spec))]);
        ["1.31", "1.31-eks"].map(|to| check(&user, &format!("--upgrade-from 1.30 --upgrade-to {to}")).0)
    };
    assert_eq!(
        [pod("master", "master"), pod("control-plane", "master"), pod("control-plane", "control-plane")],
        [[1, 0], [1, 0], [0, 0]]
    );
}

#[test]
fn a_chart_is_rendered_for_the_target_or_else_only_searched() {
    let by_version = "apiVersion: {{ semverCompare \">=1.25\" .Capabilities.KubeVersion.Version | ternary \"policy/v1\" \"policy/v1beta1\" }}\n\
                      kind: PodDisruptionBudget\nmetadata: {name: a}\n";
    let files = [
        ("web/Chart.yaml", "apiVersion: v2\nname: site\nversion: 1.0.0\n"),
        ("web/values.yaml", &format!("nodeSelector:\n  {MASTER}: ''\n")),
        ("web/templates/monitor.yaml", "{{- if .Capabilities.APIVersions.Has \"a/v1\" }}{{ end }}"),
        ("web/templates/off.yaml", &format!("{{{{- if .Values.on }}}}\n{CRON_JOB}{{{{- end }}}}\n")),
        ("web/templates/budget.yaml", by_version),
        ("web/templates/job.yaml", &format!("{{{{- if true }}}}\n{CRON_JOB}{{{{- end }}}}\n")),
        ("web/templates/web.yaml", &deployment("web", "\n      nodeSelector: {{ toJson .Values.nodeSelector }}")),
    ];
    let (code, found, _) = check(&repository(&[("helm", "helm")], &files), TO_1_25);
    assert_eq!(
        found,
        [
            "critical api-removed web/templates/job.yaml:2",
            "critical workload-unschedulable web/values.yaml:2",
            "warning api-removed web/templates/off.yaml:2"
        ]
    );
    assert_eq!(code, 1);
    let (code, found, report) = check(&repository(&[], &files), TO_1_25);
    assert_eq!(
        found,
        [
            "warning api-removed web/templates/job.yaml:2",
            "warning api-removed web/templates/off.yaml:2",
            "warning workload-unschedulable web/values.yaml:1"
        ]
    );
    assert_eq!(code, 3, "nothing else was there to check: {report:#}");
}

#[test]
fn selectors_and_apis_are_found_wherever_tools_keep_them() {
    let object =
        |api: &str, kind: &str, rest: &str| format!("apiVersion: {api}\nkind: {kind}\nmetadata: {{name: a}}\n{rest}\n");
    let selector = format!("nodeSelector: {{{MASTER}: ''}}");
    let files = [
        (
            "argo.yaml",
            object(
                "argoproj.io/v1alpha1",
                "Application",
                &format!("spec:\n  source:\n    helm:\n      values: |\n        a: 1\n        {selector}"),
            ),
        ),
        (
            "flux.yaml",
            object(
                "helm.toolkit.fluxcd.io/v2",
                "HelmRelease",
                &format!("spec:\n  values:\n    web:\n      {selector}"),
            ),
        ),
        (
            "hpa.yaml",
            object(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                "spec:\n  scaleTargetRef: {apiVersion: extensions/v1beta1, kind: Deployment}",
            ),
        ),
        (
            "inside.yaml",
            object(
                "helm.toolkit.fluxcd.io/v2",
                "HelmRelease",
                "spec:\n  values:\n    extraObjects:\n    - {apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: b}}",
            ),
        ),
        ("jinja.yaml.j2", deployment("{{ name }}-a", &on_master())),
        ("release.json", helm_release("shop", CRON_JOB).to_string()),
        ("set.yaml", deployment("a", &on_master()).replace("Deployment", "ReplicaSet")),
    ];
    let user = repository(&[], &files.each_ref().map(|(name, text)| (*name, text.as_str())));
    let (_, found, report) = check(&user, TO_1_25);
    let expected = [
        "critical api-removed hpa.yaml:5",
        "critical api-removed inside.yaml:7",
        "critical workload-unschedulable argo.yaml:9",
        "critical workload-unschedulable flux.yaml:7",
        "critical workload-unschedulable set.yaml:8",
        "warning api-removed release.json:1",
        "warning workload-unschedulable jinja.yaml.j2:8",
    ];
    assert_eq!(found, expected);
    assert!(!report.to_string().contains("s3cret"));

    let (_, found, report) = check(&user, "--upgrade-from 1.24 --upgrade-to 1.25");
    assert_eq!(found.iter().filter(|it| it.starts_with("critical selector-empty")).count(), 3, "{found:#?}");
    assert!(
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["code"] != "selector-empty" || it["introduced"] == false)
    );
    let (_, found, _) = check(&user, "--upgrade-from v1.23.9+k3s1 --upgrade-to v1.24.3+k3s1");
    assert_eq!(found, expected[..1]);
}

#[test]
fn a_copy_of_a_nodes_settings_is_checked() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: kube-scheduler, namespace: kube-system}\nspec:\n  containers:\n  - command:\n    - kube-scheduler\n    - --port=0\n";
    let kubeadm = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\napiServer:\n  extraArgs:\n    feature-gates: RuntimeClass=true\n";
    let user = repository(
        &[],
        &[
            ("etc/kubernetes/audit.yaml", "apiVersion: audit.k8s.io/v1beta1\nkind: Policy\n"),
            ("etc/kubernetes/manifests/kube-scheduler.yaml", pod),
            ("etc/kubernetes/manifests/kube-scheduler.yaml.bak", &pod.replace("--port=0", "--v=2")),
            ("k3s.service", "ExecStart=/bin/k3s server \\\n  '--kubelet-arg' 'cni-bin-dir=/a'\n"),
            ("kubeadm.yaml", kubeadm),
            ("second-scheduler.yaml", &deployment("a", "{containers: [{command: [kube-scheduler, --port=0]}]}")),
            ("var/lib/kubelet/kubeadm-flags.env", "# --cni-bin-dir\nKUBELET_KUBEADM_ARGS=\"--network-plugin=cni\"\n"),
        ],
    );
    let expected = [
        "critical config-api-removed etc/kubernetes/audit.yaml:1",
        "critical setting-removed etc/kubernetes/manifests/kube-scheduler.yaml:8",
        "critical setting-removed k3s.service:2",
        "critical setting-removed kubeadm.yaml:5",
        "critical setting-removed var/lib/kubelet/kubeadm-flags.env:2",
        "warning manifest-duplicate etc/kubernetes/manifests/kube-scheduler.yaml.bak:1",
    ];
    assert_eq!(check(&user, "--upgrade-from 1.23 --upgrade-to 1.24").1, expected);
}

#[test]
fn metallb_stops_announcing_where_the_exclusion_label_comes() {
    let speaker = |more: &str| {
        let container = format!("{{containers: [{{image: 'quay.io/metallb/speaker:{more}}}]}}");
        let node = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\n";
        let user = repository(
            &[],
            &[("a.yaml", &deployment("speaker", &container).replace("Deployment", "DaemonSet")), ("node.yaml", node)],
        );
        check(&user, "--set-label node.kubernetes.io/exclude-from-external-load-balancers=").1
    };
    assert_eq!(speaker("v0.14.5'"), ["critical announcement-lost a.yaml:7"]);
    assert_eq!([speaker("v0.13.12'"), speaker("v0.14.5', args: [--ignore-exclude-lb]")], [[""; 0]; 2]);
}

#[test]
fn findings_of_one_name_keep_their_own_lines_in_every_format() {
    let web = deployment("web", &on_master());
    let user =
        repository(&[], &[("a, b/web.yaml", &web), ("c/web.yaml", &web), ("d.yaml", &format!("{CRON_JOB}\tspec: a"))]);
    let (code, found, report) = check(&user, TO_1_25);
    assert_eq!(found, ["a, b", "c"].map(|folder| format!("critical workload-unschedulable {folder}/web.yaml:8")));
    assert!(code == 1 && report["findings"][0]["id"] != report["findings"][1]["id"]);
    assert_eq!(check(&user, "--upgrade-from 1.22 --upgrade-to 1.23").0, 3, "a broken manifest must not pass");
    assert_eq!(check(&user, "--upgrade-from 1.22 --upgrade-to 1.23 --exclude d.yaml").0, 0);

    let printed = |format| user.run(&["check", "-f", ".", "--upgrade-to", "1.24", "-o", format]);
    let github = printed("github");
    assert_holds(
        &github.out,
        &[
            "::error file=a%2C b/web.yaml,line=8,title=workload-unschedulable::Upgrading",
            "%0AFix: ",
            "::error file=d.yaml,line=4,title=not-checked::",
        ],
    );
    assert!(github.code == 1 && github.out.lines().all(|line| line.starts_with("::")));
    let run = printed("sarif").out.parse::<Value>().unwrap()["runs"][0].take();
    let place = json!({ "artifactLocation": { "uri": "a%2C%20b/web.yaml" }, "region": { "startLine": 8 } });
    assert_eq!(
        (&run["results"][0]["level"], &run["results"][0]["locations"][0]["physicalLocation"]),
        (&json!("error"), &place)
    );
    assert_holds(&run["tool"]["driver"]["rules"].to_string(), &["workload-unschedulable"]);
    assert_eq!(user.run(&["status", "-f", ".", "-o", "sarif"]).code, 2);
}
