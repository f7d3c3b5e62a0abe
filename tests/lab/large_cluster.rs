//! A cluster too large to read in full detail.

use crate::harness::{Lab, assert_holds, text};
use crate::hostile::text_stays_text_on_the_screen_and_on_stdout;

#[test]
fn a_busy_reflector_is_read_in_brief_and_hostile_text_stays_text() {
    let lab = Lab::up(&[]);
    lab.run(&["fill", "--nodes", "250", "--workloads", "10", "--pods", "0"]);
    let user = lab.admin();
    let mut console = user.console(&[]);
    console.line(&["744 of 744 sessions up"]);
    console.press("1G");
    console.line(&["worker-6"]);
    console.line(&["-250 of 250"]);
    console.press(":node cp-1\r/worker-2\r");
    console.line(&["worker-2", "Established", " 1/"]);
    let pods = lab.get("pods -n kube-system -l k8s-app=calico-node");
    let pods = pods["items"].as_array().unwrap().iter().filter(|it| text(&it["spec"]["nodeName"]).starts_with("cp-"));
    let pods: Vec<_> = pods.map(|it| text(&it["metadata"]["name"])).collect();
    let mut execs = lab.log("exec.log");
    execs.retain(|it| pods.iter().any(|pod| text(&it["pod"]).ends_with(pod)));
    assert!(
        execs.len() >= 3 && execs.iter().all(|it| it["command"].as_array().unwrap().last().unwrap() != "all"),
        "{execs:#?}"
    );

    // The rotation would take 20 minutes to get there.
    console.press("0");
    lab.run(&["kill", "bird/worker-5"]);
    assert!(!console.line(&["BIRD is not running on worker-5"]).contains('✖'), "graceful restart holds its routes");

    let socket = ["status", "bgp", "--no-exec", "--bird-socket", lab.fact("/nodes/0/bird_socket")];
    assert_holds(&user.run(&socket).out, &["248"]);
    let (_, whole) = user.json(&[&socket[..], &["--node", "cp-1"]].concat());
    assert_eq!(whole["sessions"].as_array().unwrap().iter().filter(|it| it["routes_imported"].is_u64()).count(), 249);

    text_stays_text_on_the_screen_and_on_stdout(&lab);
}
