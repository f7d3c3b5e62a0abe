use super::*;
use crate::sources::etcd_metrics::MemberMetrics;

rule! {
    /// etcd keeps electing a new leader, though no member has restarted.
    ///
    /// It is critical after four elections in 2 minutes, or two if the members' counters show many more. Requests
    /// fail during each, while any single check may pass. A high count with no election now is info.
    ///
    /// What to do: find the member with the slow disk, the busy CPU or the bad link. Tune the timeouts last.
    code: "etcd-leader-flapping",
    needs: [ETCD],
    also_reads: [ETCD_METRICS],
    caused_by: [etcd_slow] if |_, symptom, cause| symptom.severity < Info && etcd_slow::names_a_disk(cause),
}

const WINDOW_SECONDS: f64 = 120.0;
const OVER_AFTER_SECONDS: f64 = 40.0;

fn check(cx: &Context) -> Option<Finding> {
    let members = || cx.world.all::<MemberMetrics>();
    // A member that restarts causes an election, and its counter begins again.
    let restarted = members().filter_map(|member| member.started).max();
    let is_recent = |at: Time| {
        seconds_between(at, cx.now) < WINDOW_SECONDS && restarted.is_none_or(|start| seconds_between(start, at) > 5.0)
    };
    let seen: Vec<_> = cx.world.etcd_terms.iter().skip(1).map(|(_, at)| *at).filter(|at| is_recent(*at)).collect();
    let counted =
        |seconds| members().filter(|it| it.changes_leader_every(seconds, cx.now)).max_by_key(|it| it.leader_changes);
    let goes_on =
        seen.last().is_some_and(|at| seconds_between(*at, cx.now) < OVER_AFTER_SECONDS) && restarted.is_some();
    let is_flapping =
        goes_on && (seen.len() >= 4 || (seen.len() >= 2 && counted(600.0).is_some_and(|it| it.leader_changes >= 5)));
    let total = counted(if is_flapping { f64::INFINITY } else { 120.0 });
    let history = total.and_then(|it| {
        Some(format!("{} since {}", count(it.leader_changes, "leader change"), clock(it.started?, cx.now)))
    });
    let finding = match is_flapping {
        true => Finding::new(
            CODE,
            Critical,
            "Etcd/etcd",
            "etcd's leader flaps: it keeps electing a new one, and requests fail each time",
        )
        .evidence([format!("quorate saw {} since {}.", count(seen.len(), "election"), clock(seen[0], cx.now))])
        .evidence(history.map(|history| format!("One member counts {history}.")))
        .affects([ALL_LEASES])
        .since(seen.first().copied()),
        false => Finding::new(CODE, Info, "Etcd/etcd", format!("etcd has had {}", history?)),
    };
    Some(finding.fix("Find the member with the slow disk, the busy CPU or the bad link. Tune the timeouts last."))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let elect = |elections: u64, leader_changes, started| {
        move |world: &mut World| {
            world.keep([MemberMetrics { leader_changes, started: Some(at(started)), ..MemberMetrics::default() }]);
            for term in 8..8 + elections {
                world.edit_etcd(|round| round.endpoints[0].status.as_mut().unwrap().term = term);
            }
        }
    };
    test.fires(Critical, "etcd's leader flaps", elect(4, 9, -900_000));
    test.fires(Critical, "etcd's leader flaps", elect(2, 9, -900));
    test.fires(Info, "etcd has had 9 leader changes", elect(0, 9, -900));
    test.quiet("a high but still term", elect(1, 40, -900_000));
    test.quiet("a rolling restart", elect(4, 1, -1));
}
