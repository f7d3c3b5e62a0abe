//! Whatever is missing is named, with what to do about it.

use crate::harness::{Lab, PATIENCE, User, assert_holds};

#[test]
fn no_calico_no_etcd_credentials_and_a_narrow_role() {
    let lab = Lab::up(&["--no-calico"]);
    let user = lab.observer();
    let check = user.run(&["check"]);
    assert_eq!(check.code, 0, "{}", check.out);
    assert_holds(
        &check.out,
        &[
            "No problem found in the API server or nodes",
            "no Calico bgppeers",
            "3 endpoints, but no credentials",
            "or --etcd-cacert",
        ],
    );
    assert!(user.json(&["status", "bgp"]).1["missing_routes"].is_null());
    let mut console = user.console(&[]);
    console.title_within(PATIENCE, "1 BGP", "not installed");
    console.title_within(PATIENCE, "3 etcd", "not configured");
    console.press("3");
    console.line(&["or --etcd-cacert"]);
    let careful = lab.admin();
    careful.configure("context.practise.read_only = true\ncontext.'prac*'.ui.mouse = false");
    let doctor = careful.run(&["doctor"]);
    assert!(doctor.err.contains(r#"[context."practise"] in the settings matches no"#) && !doctor.err.contains("prac*"));
    assert_eq!((doctor.code, doctor.out.matches("serves reads").count()), (0, 3), "{}", doctor.out);

    let narrow = User::new().with("KUBECONFIG", lab.fact("/namespace_kubeconfig"));
    let doctor = narrow.run(&["doctor"]);
    assert_holds(&doctor.out, &["forbidden", "Grant: list, watch nodes."]);
    assert_eq!([doctor.code, narrow.run(&["check"]).code, narrow.run(&["select", "all()"]).code], [3; 3]);
    assert_eq!(narrow.run(&["logs", "-l", "app=web"]).code, 0);
    let console = narrow.console(&[]);
    console.title_within(PATIENCE, "1 BGP", "forbidden");
    console.line(&["? Cannot check Nodes", "cannot list"]);
    console.line(&["API live"]);
    console.line(&["event", "Pod/shop/web-1"]);

    // An etcd that holds another cluster's kube-system is called out.
    let stranger = Lab::up(&["--only", "etcd"]);
    stranger.etcdctl(&["put", "/registry/namespaces/kube-system", "00000000-1111-2222-3333-444444444444"]);
    let confused = stranger.etcd_user(&stranger.endpoints()).with("KUBECONFIG", lab.fact("/kubeconfig"));
    assert_eq!(confused.json(&["check"]).1["findings"][0]["code"], "etcd-foreign");
}

#[test]
fn bad_input_exits_2_with_its_cause_and_the_next_step() {
    let user = User::new();
    let broken = user.write("broken", "users:\n- name: me\n  user: {token: s3cret\nclusters: [");
    let no_context = user.write("no-context", "contexts:\n- name: prod\n  context: {cluster: c, user: u}\n");
    let typo = user.write("typo.toml", "[etcd]\nendponts = []\n");
    let cases: [(&[&str], &[&str]); 10] = [
        (&["check"], &["no kubeconfig was found", "--kubeconfig", "--etcd-endpoints"]),
        (&[], &["needs a terminal", "quorate check"]),
        (&["check", "--kubeconfig", "gone"], &["gone", "No such file"]),
        (&["--kubeconfig", &broken, "status"], &["not valid at line"]),
        (&["check", "--kubeconfig", &no_context, "--context", "stage"], &["no context stage", "one of: prod"]),
        (&["check", "--config", &typo], &["typo.toml: line 2", "endponts", "endpoints"]),
        (&["select", "zone=a"], &["column 5", "--syntax kubernetes"]),
        (&["status", "etcd", "--etcd-endpoints", "https://root:s3cret@127.0.0.1"], &["endpoint 1", "HOST:2379"]),
        (&["status", "etcd", "--etcd-endpoints", "127.0.0.1:1", "--etcd-cacert", &typo], &["no PEM certificate"]),
        (&["logs", "-l", "a b"], &["pod selector", "app=web"]),
    ];
    for (arguments, parts) in cases {
        let outcome = user.run(arguments);
        assert_eq!((outcome.code, outcome.out.as_str()), (2, ""), "{arguments:?}: {}", outcome.err);
        assert_holds(&outcome.err, parts);
        assert!(!outcome.err.contains("s3cret"), "{}", outcome.err);
    }
    assert_holds(&user.run(&["doctor"]).out, &["not configured", "--kubeconfig", "--etcd-endpoints"]);
    let mut console = user.console(&[]);
    assert_eq!(console.child.wait().unwrap().exit_code(), 2);
    console.line(&["no kubeconfig was found"]);
}
