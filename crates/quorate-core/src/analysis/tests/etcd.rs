//! Quorum's three values.

use Problem::{Refused, TimedOut, Unauthorized};

use super::*;
use crate::analysis::quorum::Quorum::{self, Held, Lost, Unknown};

fn after(rounds: &[&[Behaviour]]) -> (Quorum, Option<usize>) {
    let mut world = connected();
    rounds.iter().for_each(|round| poll_etcd(&mut world, etcd_round(round), 0));
    let cluster = analyse(&world, 0).etcd.remove(0);
    (cluster.quorum, cluster.can_lose)
}

#[test]
fn held_counts_only_confirmed_voters() {
    assert_eq!(after(&[&[Serves; 5]]), (Held, Some(2)));
    assert_eq!(after(&[&[Serves, Serves, Serves, Learns]]), (Held, Some(1)));
    assert_eq!(after(&[&[Serves, Serves, Fails(TimedOut)]]), (Held, Some(0)));
    assert_eq!(after(&[&[Serves, Fails(TimedOut), Fails(TimedOut)]]), (Held, Some(0)));
}

#[test]
fn lost_needs_evidence_from_a_majority() {
    assert_eq!(after(&[&[Electing, Fails(Refused), Fails(Refused)]]), (Lost, None));
    assert_eq!(after(&[&[Leaderless, Fails(Refused), Fails(TimedOut)]]), (Lost, None));
    assert_eq!(after(&[&[Serves; 3], &[Fails(Refused); 3]]), (Lost, None));

    assert_eq!(after(&[&[Electing, Electing, Fails(Refused)]]), (Unknown, None), "an election");
    assert_eq!(
        after(&[&[Leaderless, Fails(TimedOut), Fails(TimedOut)]]),
        (Unknown, None),
        "we may be the ones cut off"
    );
    assert_eq!(after(&[&[Serves; 3], &[Fails(TimedOut); 3]]), (Unknown, None));
    assert_eq!(after(&[&[Serves; 3], &[Fails(Unauthorized); 3]]), (Unknown, None));
    assert_eq!(after(&[&[Fails(Refused); 3]]), (Unknown, None), "perhaps only a wrong port");
}

#[test]
fn a_tunnel_that_closes_is_not_a_lost_quorum() {
    let mut world = connected();
    for behaviour in [Serves, Fails(Refused)] {
        let mut round = etcd_round(&[behaviour]);
        round.endpoints[0].url = "https://localhost:12379".into();
        poll_etcd(&mut world, round, 0);
    }
    assert_eq!(analyse(&world, 0).etcd[0].quorum, Unknown);
}

#[test]
fn a_restore_is_noticed_even_when_it_renames_the_cluster() {
    let mut world = connected();
    poll_etcd(&mut world, etcd_round(&[Serves; 3]), 0);
    let mut restored = etcd_round(&[Serves; 3]);
    for report in &mut restored.endpoints {
        report.status.as_mut().unwrap().cluster_id = 0xc2;
        report.read = Ok(20);
    }
    poll_etcd(&mut world, restored, 9);
    assert_eq!(causes(&world, 9), [("etcd-revision-rewound", Severity::Warning)]);
    assert_eq!(analyse(&world, 9).etcd.len(), 1);
}

#[test]
fn a_full_database_an_old_certificate_and_a_strangers_etcd_are_found() {
    let mut world = connected();
    world.apply(Event::KubeSystemUid("ours".into()), at(0));
    let mut round = etcd_round(&[Serves]);
    round.client_certificate_expires = Some(at(86_400));
    round.endpoints[0].quota = Some(350 << 20);
    round.endpoints[0].kube_system_uid = Some("theirs".into());
    poll_etcd(&mut world, round, 0);
    let codes: Vec<_> = causes(&world, 0).into_iter().map(|(code, _)| code).collect();
    assert_eq!(codes, ["etcd-foreign", "etcd-near-quota", "etcd-certificate-expiring"]);
}

#[test]
fn no_margin_is_claimed_without_a_member_list() {
    let (mut world, mut round) = (connected(), etcd_round(&[Serves; 3]));
    round.endpoints.iter_mut().for_each(|report| report.members = None);
    poll_etcd(&mut world, round, 0);
    let cluster = analyse(&world, 0).etcd.remove(0);
    assert_eq!((cluster.quorum, cluster.can_lose), (Held, None));
}
