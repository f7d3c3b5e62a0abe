//! The actions that edit objects, from the console and from the command line.

use serde_json::{Value, json};

use crate::harness::{Lab, MASTER, PATIENCE, Terminal, User, assert_holds, blockers, guard, until, within};

fn finding(user: &User, code: &str) -> Option<Value> {
    user.ask("check").1["findings"].as_array().unwrap().iter().find(|finding| finding["code"] == code).cloned()
}

/// The object, less what the API server keeps for itself.
fn content(mut object: Value) -> Value {
    ["resourceVersion", "generation", "managedFields"]
        .iter()
        .for_each(|field| drop(object["metadata"].as_object_mut().unwrap().remove(*field)));
    object
}

#[test]
fn pi_day_is_fixed_by_one_plan_and_15_keys_through_a_webhook_that_holds_writes_for_30_s() {
    let lab = Lab::up(&["--webhook-timeout", "30"]);
    let user = lab.admin();
    let mut console = user.console(&[]);
    console.resize(80, 24);
    console.line(&["21 of 21 sessions up"]);
    let break_it = |how: &dyn Fn()| {
        how();
        within(PATIENCE, || {
            lab.run(&["status"]).contains("webhook not answering").then_some(()).ok_or("it still answers".into())
        });
    };
    break_it(&|| drop(lab.run(&["pi-day"])));
    let webhook = || content(lab.get("validatingwebhookconfiguration policy"));
    let original = webhook();

    let pressed = std::cell::Cell::new(0);
    let press = |console: &mut Terminal, keys: &str, expected: &[&str]| {
        pressed.set(pressed.get() + keys.len());
        console.press(keys);
        expected.iter().for_each(|text| drop(console.line(&[text])));
    };
    console.line(&["Fix: press a. Restore the label on cp-1, cp-2, cp-3."]);
    press(&mut console, "a", &["★ Restore the label on cp-1, cp-2, cp-3"]);
    press(&mut console, "\r", &["every guard passes", "1. Bypass the dead webhook", "6. Restore the webhook"]);
    press(&mut console, "\r", &["It changes 4 objects. It can be undone.", "Type practice to run this on practice"]);
    press(&mut console, "practice\r", &["done 6/6", "✔ Recovered at"]);
    // Where that line wraps depends on how long the outage took.
    console.says("Still in force: the old label");
    assert!(pressed.get() <= 15 && webhook() == original, "{pressed:?} keys, {:#}", webhook());
    assert_holds(&lab.run(&["status"]), &["21 established of 21"]);

    // Taking it back would be the outage again.
    assert_eq!(blockers(&user.plan("undo")), ["routes"]);
    break_it(&|| drop(user.act("undo --override routes --reason drill")));
    assert_eq!(webhook(), original);
    console.line(&["✖ Pod network down"]);

    // A run that dies after the bypass leaves a finding, and a later one ends with the webhook restored.
    let (process, mut lines) = user.start("fix routes-missing --confirm practice");
    until(&mut lines, "Step 1: ");
    drop(process);
    assert_holds(&finding(&lab.observer(), "webhook-bypassed").unwrap().to_string(), &["as kubernetes-admin"]);
    assert_holds(&blockers(&user.plan("webhook restore")).join(" "), &["webhook"]);
    assert_holds(&user.act("resume")["detail"].to_string(), &["validate.policy.example.com answers again"]);
    assert_eq!(webhook(), original);

    press(&mut console, "0", &["▲ BGPPeers rr-clients, rr-mesh still need the old label"]);
    press(&mut console, "a\r", &["every guard passes", "2. Edit BGPPeer/rr-mesh"]);
    press(&mut console, "\rpractice\r", &["done 2/2", "✔ No problem found"]);
    console.says("No temporary fix");
    lab.change(&format!("label node cp-1 cp-2 cp-3 {MASTER}-"));
    assert_eq!(user.ask("status bgp").1["missing_routes"], 0);

    press(&mut console, ":pods\r", &["Pods of the system's namespaces"]);
    press(&mut console, "/etcd-cp-2\r", &["Running"]);
    press(&mut console, "d", &["Node: cp-2"]);
    press(&mut console, ":events shop\r", &["newest first", "Pod/web-1"]);
    press(&mut console, "a/Scale etcd\r\r", &["control plane  3"]);
}

#[test]
fn an_operator_can_make_each_fix_and_take_it_back_but_not_over_someone_elses_change() {
    let lab = Lab::up(&[]);
    let (operator, colleague) = (lab.user_with_role("operator"), lab.admin());
    let node = || content(lab.get("node worker-1"));
    let before = node();

    // Nothing happens without the right word, and a script is told which it is.
    let unconfirmed = operator.run(&["node", "cordon", "worker-1"]);
    assert_holds(&unconfirmed.err, &["--confirm worker-1"]);
    assert_eq!((unconfirmed.code, operator.ask("node cordon worker-1 --confirm worker-2").0), (1, 1));
    assert_eq!(node(), before);
    let mut terminal = Terminal::open(&operator, &[&operator.environment["QUORATE"], "node", "cordon", "worker-1"]);
    terminal.line(&["Type worker-1 to run this on practice"]);
    terminal.press("worker-1\r");
    terminal.line(&["DONE"]);
    assert_eq!(node()["spec"]["unschedulable"], true);
    assert_eq!(operator.attempt("node cordon worker-1").1["outcome"], "unneeded");
    operator.act("node uncordon worker-1");
    assert_eq!(node(), before);

    operator.act("node label -l topology.kubernetes.io/zone=zone-a rack=7 kubernetes.io/os-");
    lab.kubectl(&["label", "--overwrite", "node", "worker-1", "rack=8"], "");
    let (code, refused) = operator.attempt("undo --override unchanged --reason anyway");
    assert_eq!((code, blockers(&refused)), (1, vec!["unchanged"]));
    assert_holds(guard(&refused, "unchanged")["detail"].as_str().unwrap(), &["Node/worker-1", "rack", "\"8\""]);
    lab.kubectl(&["label", "--overwrite", "node", "worker-1", "rack=7"], "");
    operator.act("undo");
    assert_eq!(node(), before);

    let unlabel = format!("node label cp-1 cp-2 cp-3 {MASTER}-");
    assert_eq!(blockers(&operator.plan(&unlabel)), ["routes"]);
    assert_eq!(blockers(&operator.plan("bgp set-selector rr-clients --peer-selector 'has(nothing)'")), ["routes"]);
    assert_eq!(operator.run(&["bgp", "set-selector", "rr-clients", "--peer-selector", "has("]).code, 2);
    operator.act(&format!("{unlabel} --override routes --reason 'a drill'"));
    let outage = finding(&operator, "routes-missing").unwrap();
    assert_eq!(operator.run(&["fix", "--confirm", "practice"]).code, 2);
    assert!(operator.run(&["fix", "--dry-run"]).out.starts_with("READY"));
    let fixed = operator.act("fix routes-missing");
    assert!(fixed["recovered"] == true && fixed["state"].to_string().contains("the pod network"), "{fixed:#}");
    operator.act("undo --override routes --reason 'a drill'");
    for offer in &outage["actions"].as_array().unwrap()[1..] {
        operator
            .act(&shell_words::join(offer["arguments"].as_array().unwrap().iter().map(|word| word.as_str().unwrap())));
    }
    assert_eq!(operator.ask("status bgp").1["missing_routes"], 0);
    assert_holds(&operator.run(&["journal"]).out, &["done, overrides"]);

    let labels = json!({"app": "scaler"});
    lab.create(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "scaler", "namespace": "kube-system", "labels": {"kustomize.toolkit.fluxcd.io/name": "base"}},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "cluster-autoscaler:1"}]}}},
    }));
    let marked = ["deployment scaler -n kube-system", "validatingwebhookconfiguration policy"];
    let originals = marked.map(|object| content(lab.get(object)));
    assert_holds(
        &operator.act("autoscaler pause")["warnings"].to_string(),
        &["Flux manages Deployment/kube-system/scaler"],
    );
    operator.act("webhook bypass validate.policy.example.com");
    assert_eq!(lab.get(marked[0])["spec"]["replicas"], 0);
    // The colleague has no journal of these. The objects themselves know what they were.
    assert_holds(finding(&colleague, "autoscaler-paused").unwrap()["summary"].as_str().unwrap(), &["as operator"]);
    colleague.act("autoscaler resume");
    assert_holds(&colleague.act("webhook restore")["guards"].to_string(), &["answers again"]);
    assert_eq!(marked.map(|object| content(lab.get(object))), originals);

    let observer = lab.user_with_role("observer");
    assert_eq!(blockers(&observer.plan("node cordon worker-1")), ["dry-run", "rbac"]);
    let sources = observer.ask("doctor").1["sources"].take();
    let forbidden: Vec<_> = sources
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["problem"] == "forbidden")
        .map(|row| &row["source"])
        .collect();
    assert_eq!(forbidden, ["BIRD"], "{sources:#}");
    assert_eq!(operator.ask("doctor").0, 0);
}

#[test]
fn a_run_can_be_paused_locks_others_out_and_survives_its_own_death_and_the_api_servers() {
    let lab = Lab::up(&["--no-calico"]);
    let (user, colleague) = (lab.admin(), lab.admin());
    let labelled = |label: &str| lab.get(&format!("nodes -l {label}"))["items"].as_array().unwrap().len();
    let all = "-l kubernetes.io/os";

    let deaths = user.act_through_kills(&format!("node label {all} killed=yes"));
    assert!(deaths.len() >= 9 && labelled("killed=yes") == 9, "{deaths:#?}");

    // A 429 proves that nothing was written, so it is the one refusal that is retried.
    lab.run(&["slow", "--latency", "0"]);
    assert_eq!(user.ask("node label cp-1 throttled=yes --confirm cp-1").1["outcome"], "done");

    // Each request now takes a moment, so that a key can land between two steps.
    lab.run(&["slow", "--latency", "0.1", "--reject-every", "0"]);
    let mut console = user.console(&[]);
    console.line(&["9 nodes"]);
    console.press(&format!(":do node label {all} step=one\r"));
    console.line(&["every guard passes"]);
    console.press("\r9-nodes\r");
    console.line(&["Step 1: "]);
    console.press(" ");
    console.line(&["ACTION PAUSED"]);
    let so_far = labelled("step=one");
    let locked = colleague.plan("node cordon worker-1");
    assert_eq!(blockers(&locked), ["lock"]);
    assert_holds(guard(&locked, "lock")["detail"].as_str().unwrap(), &["as kubernetes-admin is running: Label"]);
    assert_eq!(blockers(&user.plan("node cordon worker-1")), ["lock"]);
    assert!(blockers(&colleague.plan("webhook bypass policy")).is_empty());
    console.press("q");
    console.line(&["An action is running"]);
    console.press("x");
    console.line(&["Run", "aborted"]);
    assert!((1..9).contains(&so_far) && labelled("step=one") == so_far);
    assert!(blockers(&colleague.plan("node cordon worker-1")).is_empty());

    // The next start finds it, and rolls back what it did, but not what someone else has done since.
    lab.kubectl(&["label", "node", "worker-6", "step=one"], "");
    let from_the_lease = colleague.plan("undo");
    assert_eq!(from_the_lease["steps"].as_array().unwrap().len(), so_far, "{from_the_lease:#}");
    assert_holds(&from_the_lease["warnings"].to_string(), &["as kubernetes-admin began the run"]);
    drop(console);
    let mut console = user.console(&[]);
    console.line(&["An action did not finish: Label"]);
    console.line(&["9 nodes", "API live"]);
    console.press("aj\r");
    console.line(&["Roll back: Label"]);
    console.line(&["every guard passes"]);
    console.press("\r9-nodes\r");
    console.line(&[&format!("done {so_far}/{so_far}")]);
    assert_eq!((labelled("step"), finding(&user, "run-unfinished")), (1, None));

    // A run whose Lease was taken over stops, even if the other is long done.
    console.press(&format!(":do node label {all} step=taken\r"));
    console.line(&["every guard passes"]);
    console.press("\r9-nodes\r");
    console.line(&["Step 1: "]);
    console.press(" ");
    console.line(&["ACTION PAUSED"]);
    colleague.act("node cordon worker-1 --override lock --reason urgent");
    console.press(" ");
    console.line(&["lock: Someone has taken the Lease over"]);
    let taken_over = user.ask("journal").1["runs"].as_array().unwrap().last().unwrap()["id"].clone();
    assert_eq!(user.run(&["journal", taken_over.as_str().unwrap(), "--dismiss"]).code, 0);
    assert_eq!(finding(&user, "run-unfinished"), None);

    let (mut process, mut lines) = user.start(&format!("node label {all} stage=two --step-timeout 2"));
    until(&mut lines, "Step 2: ");
    lab.run(&["kill", "api"]);
    lines.for_each(drop);
    assert_eq!(process.0.wait().unwrap().code(), Some(1));
    lab.run(&["heal"]);
    assert!(finding(&user, "run-unfinished").is_some());
    colleague.act("resume --override lock --reason died --confirm 9-nodes");
    assert_eq!(labelled("stage=two"), 9);
    // The journal has this step as finished, and the cluster does not.
    lab.kubectl(&["label", "node", "cp-1", "stage-"], "");
    user.act("resume");
    assert_eq!((labelled("stage=two"), lab.get("leases -n kube-system")["items"].take()), (9, json!([])));
}
