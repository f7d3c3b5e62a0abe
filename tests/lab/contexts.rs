//! Two labs in one kubeconfig, and the console going from one to the other.

use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, User, within};

/// The lab's cluster, user and context, all under that name.
pub fn entries(lab: &Lab, name: &str) -> [Value; 3] {
    let own: Value = lab.kubectl(&["config", "view", "--flatten", "--minify", "-o", "json"], "").parse().unwrap();
    [
        json!({ "name": name, "cluster": own["clusters"][0]["cluster"] }),
        json!({ "name": name, "user": own["users"][0]["user"] }),
        json!({ "name": name, "context": { "cluster": name, "user": name } }),
    ]
}

fn with_both(user: User, staging: &Lab, prod: &Lab) -> User {
    let (one, other) = (entries(staging, "staging"), entries(prod, "prod"));
    let dangling = json!({ "name": "dangling", "context": { "cluster": "gone", "user": "prod" } });
    let both = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "staging",
        "clusters": [one[0], other[0]], "users": [one[1], other[1]], "contexts": [one[2], other[2], dangling],
    });
    let path = user.write("both.json", &both.to_string());
    user.with("KUBECONFIG", &path)
}

#[test]
fn nothing_of_one_cluster_shows_or_runs_on_the_next() {
    let (staging, prod) = (Lab::up(&["--kubernetes", "1.24"]), Lab::up(&["--no-calico"]));
    let user = with_both(staging.admin().with("ETCDCTL_ENDPOINTS", &staging.endpoints()), &staging, &prod);
    user.configure(
        "traffic.edge-of-staging.driver = 'manual'\n[context.prod]\nread_only = true\nui.theme = 'production'",
    );
    user.act("node cordon worker-1");
    staging.run(&["pi-day"]);
    // The variables and flags for etcd are staging's, so prod's etcd is not read.
    let fleet = ["check", "--all-contexts", "--no-exec", "--require", "etcd", "--etcd-endpoints", &staging.endpoints()];
    let (code, fleet) = user.json(&fleet);
    let verdicts = fleet["contexts"].as_array().unwrap().iter().map(|it| json!([it["name"], it["verdict"]]));
    let expected = json!([["staging", "critical"], ["dangling", "incomplete"], ["prod", "incomplete"]]);
    assert_eq!((code, verdicts.collect::<Value>()), (1, expected), "{fleet:#}");
    assert!(fleet["contexts"][2].to_string().contains("no credentials for etcd"), "{fleet:#}");
    let log = user.write("own.log", "a line of staging\n");
    let red_band = "48;5;124";

    let mut console = user.console(&["--etcd-endpoints", &staging.endpoints()]);
    console.line(&["Pod network down"]);
    console.line(&["quorum held"]);
    console.press(&format!(":file {log}\r"));
    console.line(&["a line of staging"]);
    console.press(":do node cordon worker-2\r");
    console.line(&["Cordon", "worker-2"]);
    assert!(!console.raw().contains(red_band));

    console.press("C");
    console.line(&["? dangling", "gone", "Not checked"]);
    console.line(&["✖ staging (open)", "Pod network down"]);
    console.line(&["✔ prod", "No problem found"]);
    console.press("j\r");
    console.line(&["quorate  prod", "API live", "READ-ONLY"]);
    let mut seen = console.screen();
    for (keys, title) in [("3", "3 etcd"), ("4", "4 Logs"), ("6", "6 Load"), ("J", "0 runs"), (":trace\r", "own trace")]
    {
        console.press(keys);
        within(PATIENCE, || {
            let screen = console.screen();
            if screen.matches('┌').count() == 1 && screen.contains(title) { Ok(()) } else { Err(screen) }
        });
        seen += &console.screen();
    }
    assert!(console.raw().contains(red_band));
    let member = staging.fact("/etcd/endpoints/0").trim_start_matches("https://");
    for trace in ["staging", "Pod network", "Cordon", "quorum held", member] {
        assert!(!seen.contains(trace), "{trace} is in:\n{seen}");
    }

    // One that cannot be opened leaves the user where they were.
    console.press(":ctx dangling\r");
    console.line(&["dangling was not opened"]);
    console.line(&["quorate  prod"]);

    // Where it began, the flags hold again.
    console.press(":context staging\r");
    console.line(&["quorate  staging", "ACTIONS ON"]);
    console.line(&["quorum held"]);
    console.press("q");
    let status = within(PATIENCE, || console.child.try_wait().unwrap().ok_or_else(|| console.screen()));
    assert!(status.success() && !console.is_taken());
    assert_eq!(staging.get("node worker-2")["spec"]["unschedulable"], Value::Null);
}
