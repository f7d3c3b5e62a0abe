//! From the top line to recovery on real controllers, with quorate started only after the damage.

mod deletions;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::*;

const CNI: &str = "DaemonSet/kube-system/cni";
const STORM: &str = "system:serviceaccount:telemetry:agent";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn binding(policy: &str) -> Value {
    let spec = json!({"policyName": policy, "validationActions": ["Deny"]});
    json!({"apiVersion": ADMISSION, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "all"}, "spec": spec})
}

pub fn create_a_dead_api_service(lab: &Lab) {
    let spec = json!({
        "group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "gone"},
    });
    let metadata = json!({"name": "v1.dead.example.com"});
    lab.create(
        &json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec}),
    );
    lab.change("wait apiservice v1.dead.example.com --for condition=Available=False");
}

/// A serving certificate, which no controller approves. The CSR is named after the node that it is for.
pub fn request_a_certificate(lab: &Lab, by: &str, node: &str) {
    let mut parameters = rcgen::CertificateParams::new([node.to_owned()]).unwrap();
    parameters.distinguished_name.push(rcgen::DnType::CommonName, format!("system:node:{node}"));
    parameters.distinguished_name.push(rcgen::DnType::OrganizationName, "system:nodes");
    let pem = parameters.serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let spec = json!({
        "request": BASE64_STANDARD.encode(pem), "signerName": "kubernetes.io/kubelet-serving",
        "usages": ["digital signature", "server auth"],
    });
    let request = json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": node}, "spec": spec});
    let user = format!("--as=system:node:{by}");
    lab.kubectl(
        &["create", "--validate=false", &user, "--as-group=system:masters", "--as-group=system:nodes", "-f-"],
        &request.to_string(),
    );
}

/// Returns the culprit's row, which must be among the first three.
#[track_caller]
fn culprit(user: &User, subject: &str) -> Value {
    let (_, answer) = user.ask("changes");
    let mut first = answer["changes"].as_array().unwrap().iter().take(3);
    first.find(|it| it["subject"] == subject).unwrap_or_else(|| panic!("no {subject}: {answer:#}")).clone()
}

/// Opens a console, takes the first action that it offers, and waits for the top line to change to `afterwards`.
#[track_caller]
fn recover(user: &User, top_line: &[&str], confirm: &str, afterwards: &str) {
    let began = std::time::Instant::now();
    let mut console = user.console(&[]);
    console.line(top_line);
    console.press("a");
    console.line(&["each opens a plan"]);
    console.press("\r");
    console.line(&["every guard passes"]);
    console.press("\r");
    console.line(&["Type", confirm]);
    console.press(&format!("{confirm}\r"));
    console.line(&["Read back as planned"]);
    console.press("0");
    within(2 * PATIENCE, || {
        let screen = console.screen();
        let top: String = screen.lines().skip(1).take(3).collect();
        (top.contains(afterwards) && !top.contains('✖')).then_some(()).ok_or(screen)
    });
    println!("{top_line:?}: recovered in {:.1?}", began.elapsed());
}

fn roll_out_applications(lab: &Lab, count: usize) {
    let deployment = |number: usize, image: &str| {
        let labels = json!({"app": format!("app-{number}")});
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": image}]}});
        let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels["app"], "namespace": "shop"}, "spec": spec})
    };
    for image in ["app:1", "app:2"] {
        let items: Vec<_> = (0..count).map(|number| deployment(number, image)).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        lab.kubectl(&["apply", "--server-side", "--validate=false", "-f-"], &list.to_string());
    }
}

#[test]
fn an_operator_takes_five_outages_back_from_the_console() {
    let lab = Lab::up(&["--controllers"]);
    let (operator, admin) = (lab.user_with_role("operator"), lab.observer());

    lab.change(
        "-n kube-system annotate daemonset cni argocd.argoproj.io/tracking-id=network:apps/DaemonSet:kube-system/cni",
    );
    lab.run(&["outage", "cni-rollout"]);
    roll_out_applications(&lab, 200);
    let rollout = culprit(&operator, CNI);
    assert_holds(&rollout.to_string(), &[r#""by":"gitops""#, "cni:v3 → cni:v4"]);
    assert_holds(&joined(&operator.plan(&format!("rollback {CNI}"))["warnings"]), &["argocd app set network"]);
    recover(&operator, &["cni is crashing", "by gitops"], "cni", "No problem found");
    assert_eq!(lab.get("daemonset cni -n kube-system")["spec"]["template"]["spec"]["containers"][0]["image"], "cni:v3");

    lab.run(&["outage", "dns-loop"]);
    assert_holds(text(&culprit(&operator, "ConfigMap/kube-system/coredns")["what"]), &["+ forward . 127.0.0.1"]);
    // A later, harmless edit must not hide the cause.
    lab.change("-n kube-system annotate configmap coredns note=looking");
    let mut console = operator.console(&[]);
    console.press("t");
    console.line(&["ConfigMap/kube-system/coredns Corefile: + forward"]);
    drop(console);
    recover(&operator, &["forwarding loop", "probably since an edit"], "coredns", "No problem found");
    assert_eq!(lab.get("configmap coredns -n kube-system")["metadata"]["annotations"]["note"], "looking");

    lab.change("taint nodes --all frozen=yes:NoSchedule");
    let taint = culprit(&operator, "Node/cp-1");
    assert_eq!(
        (text(&taint["what"]), taint["others"].as_array().unwrap().len()),
        ("taints: + frozen=yes:NoSchedule", 8)
    );
    let (_, named) = admin.json(&["changes", "--audit-log", lab.path("audit.log").to_str().unwrap()]);
    assert_eq!(
        (text(&named["changes"][0]["by"]), text(&named["changes"][0]["user"])),
        ("kubectl-taint", "kubernetes-admin")
    );
    recover(&operator, &["The taint frozen=yes:NoSchedule"], "9-nodes", "No problem found");
    assert_eq!(lab.get("node cp-1")["spec"]["taints"].as_array().unwrap().len(), 1);

    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let spec = json!({"matchConstraints": {"resourceRules": [pods]}, "validations": [{"expression": "false"}]});
    lab.create(&json!({"apiVersion": ADMISSION, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "no-pods"}, "spec": spec}));
    lab.create(&binding("no-pods"));
    let is_refused = || !lab.try_kubectl(&["run", "a", "--image=a", "--dry-run=server"]);
    within(PATIENCE, || is_refused().then_some(()).ok_or("the policy is not in force".into()));
    lab.change("-n shop scale deployment checkout --replicas=7");
    culprit(&operator, "ValidatingAdmissionPolicy/no-pods");
    recover(&operator, &["no-pods refuses the pods of Deployment shop/checkout"], "no-pods", "no-pods is suspended");
    lab.change("-n shop rollout status deployment checkout");
    assert_eq!(
        admin.act("policy resume")["diff"][0],
        r#"ValidatingAdmissionPolicyBinding/all spec.validationActions: ["Warn","Audit"] → ["Deny"]"#
    );
    lab.change("delete validatingadmissionpolicybinding all");

    lab.run(&["outage", "list-storm"]);
    recover(&operator, &["A LIST storm by", STORM], "agent", "is throttled");
    culprit(&admin, "ClusterRoleBinding/agent");
    let controller = "system:serviceaccount:kube-system:deployment-controller";
    for (user, why) in
        [("system:kube-scheduler", "control plane"), (controller, "controllers"), ("kubernetes-admin", "itself")]
    {
        let refused = admin.run(&["throttle", user]);
        assert!(refused.code == 2 && refused.err.contains(why), "{}", refused.err);
    }
    let lists_pods = |event: &Value| text(&event["requestURI"]).split('?').next().unwrap().ends_with("/pods");
    lab.run(&["heal"]);
    let audited = lab.log("audit.log").len();
    admin.ask("changes");
    assert!(!lab.log("audit.log")[audited..].iter().any(lists_pods));
    admin.act(&format!("unthrottle {STORM}"));
    within(Duration::from_secs(120), || {
        Some(admin.run(&["check"]).out).filter(|it| !it.contains("throttled")).map(drop).ok_or("it stays".into())
    });
}

#[test]
fn each_action_resumes_or_undoes_wherever_it_is_killed() {
    let lab = Lab::up(&["--kubernetes", "1.34", "--no-calico"]);
    let user = lab.observer();
    lab.change("create secret generic db --from-literal word=swordfish");
    lab.change(r#"patch secret db -p '{"stringData": {"word": "marlin"}}'"#);
    lab.change("taint nodes worker-1 worker-2 frozen:PreferNoSchedule");
    lab.create(&binding("strict"));
    create_a_dead_api_service(&lab);
    request_a_certificate(&lab, "worker-1", "worker-1");
    request_a_certificate(&lab, "worker-1", "worker-2");
    lab.run(&["slow", "--latency", "0.02", "--reject-every", "0"]);

    let count = |list: Value, is_it: fn(&Value) -> bool| {
        json!(list["items"].as_array().unwrap().iter().filter(|it| is_it(it)).count())
    };
    let is_ours = |it: &Value| text(&it["metadata"]["name"]).starts_with("quorate-");
    let actions: [(_, &dyn Fn() -> Value, _); 5] = [
        (
            "rollback secret/default/db",
            &|| lab.get("secret db")["data"]["word"].clone(),
            ["marlin", "swordfish"].map(|it| BASE64_STANDARD.encode(it).into()),
        ),
        ("throttle bot", &|| count(lab.get("flowschemas,prioritylevelconfigurations"), is_ours), [json!(0), json!(2)]),
        (
            "node untaint frozen",
            &|| count(lab.get("nodes worker-1 worker-2"), |it| it["spec"]["taints"].is_array()),
            [json!(2), json!(0)],
        ),
        (
            "policy suspend strict",
            &|| lab.get("validatingadmissionpolicybinding all")["spec"]["validationActions"][0].clone(),
            [json!("Deny"), json!("Warn")],
        ),
        (
            "apiservice remove v1.dead.example.com",
            &|| count(lab.get("apiservices"), |it| it["spec"]["group"] == "dead.example.com"),
            [json!(1), json!(0)],
        ),
    ];
    for (words, state, [before, after]) in actions {
        let audited = lab.log("audit.log").len();
        let (code, refused) = user.ask(&format!("{words} --read-only --confirm x"));
        assert!(code == 1 && blockers(&refused).contains(&"read-only"), "{refused:#}");
        crate::read_only::assert_no_write(&lab.log("audit.log")[audited..]);
        user.undo_after_each_kill(words, || assert_eq!(state(), before, "{words}"));
        user.act_through_kills(words);
        assert_eq!(state(), after, "{words}");
    }
    assert_holds(
        &user.run(&["check"]).out,
        &["bot is throttled", "strict is suspended", "v1.dead.example.com is removed"],
    );

    assert_holds(&joined(&user.plan("csr approve")["blast_radius"]), &["worker-2 (it asks for another identity)"]);
    user.act_through_kills("csr approve");
    let states =
        ["worker-1", "worker-2"].map(|name| lab.get(&format!("csr {name}"))["status"]["conditions"][0]["type"].clone());
    assert_eq!(states, [json!("Approved"), Value::Null]);

    lab.change("create configmap settings --from-literal harmless=swordfish");
    lab.change(r#"patch configmap settings -p '{"data": {"harmless": "marlin"}}'"#);
    user.act("rollback cm/settings -n default");
    assert_eq!(lab.get("configmap settings")["data"]["harmless"], "swordfish");
    for typo in ["node untaint frozzen", "throttle ServiceAccount/default/typo", "undelete cm/settings"] {
        assert_eq!(user.run(&typo.split(' ').collect::<Vec<_>>()).code, 2, "{typo}");
    }

    // Its API server's Lease is all that can date a deletion here.
    lab.change("delete validatingadmissionpolicybinding all");
    let host = lab.ssh_user().with("KUBECONFIG", lab.fact("/kubeconfig"));
    let (_, answer) = host.ask("changes --ssh cp-1");
    let deletion =
        answer["changes"].as_array().unwrap().iter().find(|it| it["subject"] == "ValidatingAdmissionPolicyBinding/all");
    assert_eq!(
        deletion.map(|it| [&it["kind"], &it["user"]]),
        Some([&json!("deleted"), &json!("kubernetes-admin")]),
        "{answer:#}"
    );

    // This lab does not encrypt its Secrets, so a snapshot has them.
    lab.run(&["heal"]);
    let snapshot = lab.path("before.db");
    lab.etcdctl_on_one_member(&["snapshot", "save", snapshot.to_str().unwrap()]);
    lab.change("delete secret db");
    user.act(&format!("undelete Secret/default/db --snapshot {}", snapshot.display()));
    assert_eq!(lab.get("secret db")["data"]["word"], BASE64_STANDARD.encode("swordfish"));
    deletions::assert_no_file_holds(&user, &["swordfish", "marlin"]);
}
