//! The other edges: an HTTPRoute on the real API server, the stand-in cloud's backend group, a command and a person.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{
    Lab, PATIENCE, QUORATE, Running, User, assert_holds, blockers, guard, signal, text, until, within,
};

/// With a real Gateway there would be more; the weights and the status are all that we touch.
fn install_httproute(lab: &Lab) {
    let group = "gateway.networking.k8s.io";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    lab.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("httproutes.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": "httproutes", "kind": "HTTPRoute"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    }));
    within(PATIENCE, || lab.try_kubectl(&["get", "httproutes"]).then_some(()).ok_or("not served".into()));
    let rules = json!([{"backendRefs": [{"name": "front"}]}, {"backendRefs": [{"name": "edge", "port": 80}, {"name": "front", "weight": 0}]}]);
    lab.create(&json!({
        "apiVersion": format!("{group}/v1"), "kind": "HTTPRoute", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"parentRefs": [{"name": "outer"}, {"name": "inner"}], "rules": rules},
    }));
}

/// What the gateways would write: each one's name, its `Accepted`, and the generation that it saw.
fn report_accepted(lab: &Lab, statuses: &[(&str, &str, u32)]) {
    let parent = |(name, status, generation): &(&str, &str, u32)| {
        let condition = json!({"type": "Accepted", "status": status, "observedGeneration": generation});
        json!({"parentRef": {"name": name, "namespace": "shop"}, "conditions": [condition]})
    };
    let status = json!({"status": {"parents": statuses.iter().map(parent).collect::<Value>()}});
    lab.change(&format!("patch httproute web -n shop --subresource status --type merge -p '{status}'"));
}

fn an_httproute_takes_all_weights_in_one_write(lab: &Lab, user: &User) {
    install_httproute(lab);
    let route = "--httproute shop/web --live front --standby edge --confirm web";
    let rules = || lab.get("httproute web -n shop")["spec"]["rules"].take();
    let up = format!("traffic set web 35 {route}");
    let edge = || {
        let guard = guard(&user.plan(&up), "edge").clone();
        format!("{}: {}", text(&guard["verdict"]), text(&guard["detail"]))
    };
    assert_holds(&edge(), &["unknown: ", "outer has not accepted"]);
    for (statuses, seen) in [
        (vec![("outer", "True", 1), ("inner", "Unknown", 1)], ["unknown: ", "inner says Accepted is Unknown"]),
        (vec![("outer", "True", 1), ("other", "True", 1)], ["unknown: ", "inner has not accepted"]),
        (vec![("outer", "True", 1), ("inner", "True", 0)], ["unknown: ", "inner has not accepted"]),
        (vec![("outer", "False", 1), ("inner", "True", 1)], ["fail: ", "outer says Accepted is False"]),
        (vec![("outer", "True", 1), ("inner", "True", 1), ("removed", "False", 1)], ["pass: ", "It answers"]),
    ] {
        report_accepted(lab, &statuses);
        assert_holds(&edge(), &seen);
    }
    let (mut process, mut lines) = user.start(&up);
    until(&mut lines, "Waiting for the gateway");
    report_accepted(lab, &[("outer", "True", 2), ("inner", "True", 2)]);
    assert_holds(
        &std::io::read_to_string(process.0.stdout.take().unwrap()).unwrap(),
        &["DONE: web reads back at 35%."],
    );
    let weighted = json!([{"name": "edge", "port": 80, "weight": 13}, {"name": "front", "weight": 7}]);
    assert_eq!(rules(), json!([{"backendRefs": [{"name": "front"}]}, {"backendRefs": weighted}]));

    let refused =
        json!({"type": "ResolvedRefs", "status": "False", "reason": "BackendNotFound", "observedGeneration": 2});
    let status = json!({"status": {"parents": [{"parentRef": {"name": "outer"}, "conditions": [refused]}]}});
    lab.change(&format!("patch httproute web -n shop --subresource status --type merge -p '{status}'"));
    assert_eq!(blockers(&user.plan(&format!("traffic set web 55 {route}"))), ["edge"]);
    // A step down is written whatever the gateways say, but it is not done until they accept it.
    let (code, answer) = user.ask("undo --confirm web --step-timeout 1");
    assert!(code == 1 && text(&answer["detail"]).contains("The weights are set, but the gateway"), "{answer:#}");
    assert_eq!(rules()[1]["backendRefs"][1]["weight"], 0);
}

fn a_backend_group_keeps_all_but_its_weights(lab: &Lab, user: &User) {
    let route = "--backend-group bg1 --live app --standby sorry --confirm shop";
    let group = || lab.cloud_state(json!({}))["backend_groups"]["bg1"].take();
    let mut expected = group();
    assert_eq!(blockers(&user.plan(&format!("traffic set shop 20 {route}"))), ["standby"]);
    user.act(&format!("traffic set shop 20 {route} --load-balancer alb1"));
    let backends = &mut expected["http"]["backends"];
    assert!(backends[0]["tls"].is_object() && backends[0]["healthchecks"].is_array());
    (backends[0]["backend_weight"], backends[1]["backend_weight"]) = ("1".into(), "4".into());
    assert_eq!(group(), expected);

    let mut theirs = expected["http"]["backends"].clone();
    (theirs[0]["port"], theirs[1]["backend_weight"]) = ("8080".into(), "77".into());
    theirs.as_array_mut().unwrap().push(json!({"name": "canary", "backend_weight": "0"}));
    lab.cloud_state(json!({"concurrent_edits": {"bg1": {"http": {"backends": theirs}}}}));
    let (code, answer) = user.ask(&format!("traffic set shop 10 {route}"));
    assert_eq!(code, 1, "{answer:#}");
    let lost = ["the port of app", "the weight 77 of sorry", "the new backend canary"];
    assert_holds(
        text(&answer["detail"]),
        &[&["reads back at 10%", "overwrote a change that colleague made"], &lost[..]].concat(),
    );
    // The write's mask leaves that alone.
    lab.cloud_state(json!({"concurrent_edits": {"bg1": {"description": "theirs"}}}));
    assert_eq!(user.act(&format!("traffic set shop 5 {route}"))["detail"], "shop reads back at 5%.");
    lab.cloud_state(
        json!({"faults": {"BackendGroupService/ListOperations": {"code": "PERMISSION_DENIED", "times": 1}}}),
    );
    assert_holds(text(&user.act(&format!("traffic set shop 1 {route}"))["detail"]), &["another change is not known"]);

    lab.cloud_state(json!({"alb_health": {"atg-sorry": "UNHEALTHY"}}));
    assert_eq!(blockers(&user.plan(&format!("traffic set shop 35 {route} --load-balancer alb1"))), ["standby"]);
    user.act(&format!("traffic set shop 0 {route} --load-balancer alb1"));
    assert_eq!(group()["http"]["backends"][0]["backend_weight"], "0");
}

fn a_new_critical_finding_takes_a_ramp_back(lab: &Lab, user: &User) {
    let share = user.write("share", "0");
    let edge = format!("--set-command \"sh -c 'echo {{percent}} > {share}'\" --get-command 'cat {share}' --rejects");
    let (mut process, mut lines) = user.start(&format!("traffic ramp any {edge} --soak 1 --steps 5 --confirm any"));
    until(&mut lines, "Holding at 5%: person");
    lab.run(&["pi-day"]);
    let result = std::io::read_to_string(process.0.stdout.take().unwrap()).unwrap();
    assert_holds(&result, &["a gate failed: findings: Pod ", "Stepped back to 0%"]);
    assert_eq!(std::fs::read_to_string(share).unwrap(), "0\n");
}

#[test]
fn the_edges_that_need_a_cluster_or_the_cloud() {
    let lab = Lab::up(&["--kubernetes", "1.24"]);
    let (_, user) = lab.cloud(&[]);
    an_httproute_takes_all_weights_in_one_write(&lab, &user);
    a_backend_group_keeps_all_but_its_weights(&lab, &user);
    a_new_critical_finding_takes_a_ramp_back(&lab, &user);

    // The health checks still pass, and must not pass for calm.
    let (code, why) = user.ask("lb why shop/front");
    assert_eq!((code, &why["first"]["name"]), (1, &json!("pod network")), "{why:#}");
    assert_holds(&why.to_string(), &["9 of 9 healthy", "healthy targets prove little"]);
}

#[test]
fn a_command_is_run_without_a_shell_and_is_read_back() {
    let user = User::new();
    let share = user.write("share", "10%\n");
    user.write("set", "echo \"$QUORATE_PERCENT\" > share; printf %s \"$1\" > argument");
    user.configure(
        "[traffic.cdn]\ndriver = 'command'\nset_command = 'sh set $(id);{percent}'\nget_command = 'cat share'",
    );
    assert_eq!(blockers(&user.plan("traffic set cdn 12.5")), ["standby"]);
    user.act("traffic set cdn 12.5% --rejects --confirm cdn");
    assert_eq!(std::fs::read_to_string(&share).unwrap(), "12.5\n");
    assert_eq!(std::fs::read_to_string(user.path("argument")).unwrap(), "$(id);12.5");
    user.act("undo --confirm cdn");
    assert_eq!(std::fs::read_to_string(share).unwrap(), "10\n");

    let (code, answer) = user.ask("traffic set cdn 1 --set-command true --confirm cdn");
    assert!(code == 1 && text(&answer["detail"]).contains("does not read back"), "{answer:#}");
    for (wrong, why) in
        [("set cdn 101", "from 0 to 100"), ("set web 5", "not among"), ("ramp cdn --steps 5,5", "must rise")]
    {
        let refused = user.run(&format!("traffic {wrong}").split(' ').collect::<Vec<_>>());
        assert!(refused.code == 2 && refused.err.contains(why), "{}", refused.err);
    }
}

#[test]
fn a_person_sets_each_step_and_judges_it() {
    let user = User::new();
    let words = "traffic ramp dns --driver manual --rejects --steps 10,100 --soak 1 --confirm dns -o json";
    let mut command = user.command(&words.split(' ').collect::<Vec<_>>());
    let mut process =
        Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let dialogue = [
        ("you to set dns to 10%", "advance"),
        ("Holding at 10%", "advance"),
        ("you to set dns to 100%", "advance"),
        ("Holding at 100%", "back"),
    ];
    for (cue, answer) in dialogue {
        lines.find(|line| line.contains(cue)).unwrap();
        writeln!(process.0.stdin.as_mut().unwrap(), "{answer}").unwrap();
    }
    let answer: Value = serde_json::from_reader(process.0.stdout.take().unwrap()).unwrap();
    assert_holds(text(&answer["detail"]), &["Set dns back to 10% by hand"]);
}

#[test]
fn a_step_down_ends_a_ramp_on_an_edge_that_cannot_be_read() {
    let user = User::new();
    let route = format!(
        "--set-command 'sh -c \"echo {{percent}} >> {}\"' --rejects --confirm web",
        user.path("told").display()
    );
    let ramp = format!("traffic ramp web --steps 35,55 --soak 60 {route}");
    let (mut process, lines) = user.start(&ramp);
    within(PATIENCE, || std::fs::read_to_string(user.path("told")).map_err(|error| error.to_string()));
    user.act(&format!("traffic set web 0 {route}"));
    lines.for_each(drop);
    assert_holds(&std::io::read_to_string(process.0.stdout.take().unwrap()).unwrap(), &["BLOCKED", "has since run"]);

    // Nor does a get command that fails hold up the way down.
    assert_eq!(blockers(&user.plan(&format!("traffic set web 50 --get-command false {route}"))), ["edge"]);
    assert_eq!(user.ask(&format!("traffic set web 0 --get-command false {route}")).0, 1);
    assert_eq!(std::fs::read_to_string(user.path("told")).unwrap(), "35\n0\n0\n");
}

#[test]
fn a_read_only_context_holds_even_if_its_cluster_cannot_be_opened() {
    let user = User::new();
    user.configure("[context.prod]\nread_only = true");
    let lacking_its_ca = "current-context: prod\ncontexts: [{name: prod, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1', certificate-authority: gone.crt}}]";
    for kubeconfig in [lacking_its_ca, "contexts: ["] {
        user.write(".kube/config", kubeconfig);
        let (code, answer) = user.ask("traffic set web 0 --set-command 'touch written' --confirm web");
        assert!(code == 1 && blockers(&answer).contains(&"read-only"), "{answer:#}");
    }
    assert!(!user.path("written").exists());
}

#[test]
fn a_command_that_times_out_leaves_no_child_to_write_later() {
    let user = User::new();
    user.write("set", "sleep 600 & echo $! >child; wait");
    let (code, answer) = user.ask("traffic set web 0 --set-command 'sh set' --step-timeout 1 --confirm web");
    assert_eq!(code, 1, "{answer:#}");
    let stat = format!("/proc/{}/stat", std::fs::read_to_string(user.path("child")).unwrap().trim());
    within(PATIENCE, || std::fs::read_to_string(&stat).ok().filter(|it| !it.contains(") Z")).map_or(Ok(()), Err));
}

#[test]
fn a_hang_up_ends_a_run_in_good_order_unless_it_runs_under_nohup() {
    let ramp = "traffic ramp web --set-command true --rejects --steps 50,100 --soak 1 --step-timeout 30 --confirm web";
    for (launcher, ending) in [("env --default-signal=HUP", "ABORTED"), ("nohup", "DONE")] {
        let (user, mut command) = (User::new(), std::process::Command::new("env"));
        command.env_clear().envs(&user.environment).args(launcher.split(' ')).arg(QUORATE).args(ramp.split(' '));
        let mut process =
            Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines();
        until(&mut lines, "Holding at 50%");
        signal(process.0.id(), rustix::process::Signal::HUP);
        if launcher == "nohup" {
            writeln!(process.0.stdin.as_mut().unwrap(), "advance").unwrap();
            until(&mut lines, "Holding at 100%");
            writeln!(process.0.stdin.as_mut().unwrap(), "advance").unwrap();
        }
        assert_holds(&std::io::read_to_string(process.0.stdout.take().unwrap()).unwrap(), &[ending]);
    }
}

#[test]
fn a_warning_from_the_journal_does_not_make_an_empty_check_pass() {
    let user = User::new();
    user.configure("[traffic.web]\nset_command = 'true'\nrejects = true");
    assert_eq!(user.run(&["check"]).code, 3);
    user.act("traffic set web 20 --confirm web");
    let check = user.run(&["check"]);
    assert_holds(&check.out, &["Nothing could be checked", "web was last set to 20%"]);
    assert_eq!(check.code, 3);
}
