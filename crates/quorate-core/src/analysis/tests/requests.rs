//! What is made of KubeDB's requests where the lab cannot time things closely enough.

use super::*;

fn warnings(world: &World) -> Vec<String> {
    analyse(world, 20).requests[0].lapses.clone()
}

fn delete(world: &mut World, ordinal: usize) {
    let mut pods = member_pods();
    pods[ordinal].terminating = true;
    world.apply(Event::HostedPods("data/kv".into(), pods), at(11));
}

#[test]
fn a_handover_between_two_looks_is_no_lapse_unless_etcd_then_shows_otherwise() {
    let mut world = with_kubedb(vec![request("Progressing", &[("MoveLeader", "kv-0", true)])]);
    delete(&mut world, 0);
    assert_eq!(warnings(&world), [""; 0]);

    let mut seen = hosted_round();
    seen.pods[0].terminating = true;
    world.apply(Event::HostedEtcd("data/kv".into(), Ok(seen)), at(12));
    assert_eq!(warnings(&world), ["the leader kv-0 was evicted without a handover at 19:00:12Z"]);
}

#[test]
fn one_follower_away_is_normal_and_so_is_anything_while_no_request_runs() {
    let mut world = with_kubedb(vec![request("Progressing", &[])]);
    delete(&mut world, 1);
    assert_eq!(causes(&world, 20), []);

    let mut world = with_kubedb(vec![request("Successful", &[])]);
    world.apply(Event::HostedPods("data/kv".into(), Vec::new()), at(11));
    assert_eq!(causes(&world, 20), []);
}

#[test]
fn a_request_that_waits_is_told_from_one_that_is_stuck() {
    let standing =
        |request: OpsRequest, second| analyse(&with_kubedb(vec![request]), second).requests[0].standing.word();
    assert_eq!([30, 100].map(|second| standing(request("", &[]), second)), ["running", "stuck"]);
    assert_eq!([500, 700].map(|second| standing(request("Progressing", &[]), second)), ["running", "stuck"]);
    assert_eq!(
        standing(request("Progressing", &[("EtcdQuorumLossAwaitingConfirmation", "kv", false)]), 9_000),
        "waiting"
    );
    assert_eq!(standing(request("WaitingForApproval", &[]), 9_000), "waiting");
}

#[test]
fn steps_that_left_no_condition_prove_no_lapse() {
    let after = |conditions: &[(&str, &str, bool)]| {
        let mut world = with_kubedb(vec![request("Progressing", conditions)]);
        delete(&mut world, 0);
        warnings(&world).len()
    };
    assert_eq!(after(&[("EvictPod", "kv-0", true), ("CheckPodReady", "kv-0", false)]), 0);
    assert_eq!(after(&[("GetLeader", "kv-0", true)]), 0, "the pod's deletion may reach us before the request's news");
    assert_eq!(after(&[("GetLeader", "kv-0", true), ("EvictPod", "kv-0", true)]), 1);
}

#[test]
fn a_member_is_done_once_the_operator_has_moved_on() {
    let done = |request| analyse(&with_kubedb(vec![request]), 20).requests[0].members_done;
    let ready =
        |last| [("CheckPodReady", "kv-1", true), ("CheckPodReady", "kv-2", true), ("CheckPodReady", "kv-0", last)];
    assert_eq!(done(request("Progressing", &ready(false))), 2);
    let mut finished = request("Progressing", &ready(true));
    finished.conditions.push(OpsCondition { step: "RestartEtcdPods".into(), holds: true, ..OpsCondition::default() });
    assert_eq!(done(finished), 3);
}
