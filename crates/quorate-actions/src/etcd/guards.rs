//! What may be done to an etcd cluster in the state that it is seen in.

use quorate_core::analysis::quorum::{DEFAULT_QUOTA, EtcdCluster, EtcdMember, MemberState, Quorum, needed};
use quorate_core::model::text::{bytes, clock, count, names};
use quorate_core::model::{
    CORRUPT, Guard, Host, MemberStatus, NOSPACE, Time, Verdict, Version, World, hex_id, seconds_between,
};

use super::link::{EtcdView, MemberRole};

pub fn states<'a>(members: impl Iterator<Item = &'a EtcdMember>) -> String {
    names(members.map(|member| format!("{} ({})", member.name, member.state_word())), 5)
}

/// Fails with all of the faults, and passes if there is none.
pub fn fail_on(name: &'static str, faults: impl IntoIterator<Item = String>, fine: impl AsRef<str>) -> Guard {
    let faults = Vec::from_iter(faults);
    if faults.is_empty() { Guard::pass(name, fine) } else { Guard::fail(name, faults.join(" ")) }
}

/// The writes that have queued up would take a fuller database straight back over its quota.
const MAX_PERCENT_TO_DISARM: u64 = 90;

/// `size` is what a member's database will be by then.
pub fn room_to_disarm(cluster: &EtcdCluster, size: impl Fn(&MemberStatus) -> u64) -> Guard {
    if !cluster.alarms().contains(NOSPACE) {
        return Guard::pass("space", "NOSPACE is not raised.");
    }
    let judge = |member: &EtcdMember| {
        let name = &member.name;
        let Some(size) = member.status.as_ref().map(&size) else {
            // One that is down applies no write, so it cannot raise the alarm.
            let may_write = member.state != MemberState::Down && member.id.is_some();
            let detail = format!("The size of {name} is not known: {}.", member.state_word());
            return may_write.then(|| Guard::unknown("space", detail));
        };
        let Some(quota) = member.quota else {
            let unread = format!("Its quota cannot be read; the default is {}.", bytes(DEFAULT_QUOTA));
            return Some(Guard::unknown("space", format!("{name} holds {}. {unread}", bytes(size))));
        };
        (size > quota / 100 * MAX_PERCENT_TO_DISARM).then(|| {
            let full = format!("{name} still holds {} of its {}, so the alarm would return", bytes(size), bytes(quota));
            Guard::fail("space", format!("{full}. Delete keys or raise the quota, then reclaim again."))
        })
    };
    let worst = cluster.members.iter().filter_map(judge).min_by_key(|guard| guard.verdict != Verdict::Fail);
    worst.unwrap_or_else(|| Guard::pass("space", format!("No member is above {MAX_PERCENT_TO_DISARM}% of its quota.")))
}

/// `planned` is the cluster's ID in hex, where the plan is bound to one.
pub fn identity(view: &EtcdView, planned: Option<&str>) -> Guard {
    let seen = view.cluster.id.map(hex_id);
    let guard = match (planned, &seen) {
        _ if view.split => {
            Guard::fail("identity", "The endpoints answer as more than one cluster. Name only those of one.")
        }
        (Some(planned), Some(seen)) if planned != seen => {
            Guard::fail("identity", format!("This was planned for the etcd cluster {planned}, but {seen} answers."))
        }
        (Some(_), None) => Guard::unknown("identity", "No member answers."),
        (_, Some(seen)) => Guard::pass("identity", format!("It is the etcd cluster {seen}, and only that.")),
        (None, None) => Guard::pass("identity", "It is the object that was planned for."),
    };
    guard.absolute()
}

pub fn corrupt(cluster: &EtcdCluster) -> Guard {
    let raised = "The CORRUPT alarm is raised. Replace the damaged member or restore the cluster first.";
    let fault = cluster.alarms().contains(CORRUPT).then(|| raised.into());
    fail_on("corrupt", fault, "No member reports the CORRUPT alarm.").absolute()
}

/// For what goes through Raft but takes no member away.
pub fn held(view: &EtcdView) -> Guard {
    let cluster = &view.cluster;
    let why = cluster.members.iter().find_map(|member| member.failure.as_ref()).map(|why| format!(": {why}"));
    match cluster.quorum {
        Quorum::Held if !view.cluster.roster_known => Guard::unknown("quorum", "No member has given the member list."),
        Quorum::Held => {
            Guard::pass("quorum", format!("{} of {} serve reads.", cluster.confirmed, count(cluster.voters, "voter")))
        }
        Quorum::Lost => {
            Guard::fail("quorum", format!("Quorum is lost: {}.", states(view.voters().filter(|m| !m.is_well()))))
        }
        Quorum::Unknown => Guard::unknown("quorum", format!("Quorum is unknown{}", why.unwrap_or_else(|| ".".into()))),
    }
    .absolute()
}

/// Whether quorum outlasts one member's absence. `None` stands for any healthy voter.
pub fn without(view: &EtcdView, absent: Option<&str>) -> Guard {
    let (cluster, member) = (&view.cluster, absent.and_then(|key| view.member(key)));
    let name = member.map_or(absent.unwrap_or("one member"), |member| &member.name);
    if cluster.quorum != Quorum::Held {
        // Quorum cannot rest on a member that is down. If quorum is held without enough others, it is not down.
        return match absent.is_some_and(|key| view.turn(key) == MemberRole::Down) {
            true => Guard::pass("quorum", format!("{name} is already down, so nothing more is lost.")).absolute(),
            false => held(view),
        };
    }
    if !view.cluster.roster_known {
        return held(view);
    }
    let counts = absent.is_none() || member.is_some_and(|member| member.state == MemberState::Serving);
    let (left, voters) = (cluster.confirmed.saturating_sub(counts.into()), cluster.voters);
    let sum = format!("Without {name}, {left} of {} serve, and {}.", count(voters, "voter"), are_needed(voters));
    let unseen = view.voters().filter(|other| other.state == MemberState::Unseen && other.name != name).count();
    match voters {
        _ if left >= needed(voters) => Guard::pass("quorum", sum).absolute(),
        ..3 => Guard::fail("quorum", format!("{sum} With fewer than 3 voters this is an outage, until it is back.")),
        _ => {
            let verdict = if left + unseen >= needed(voters) { Verdict::Unknown } else { Verdict::Fail };
            let others = states(view.voters().filter(|other| !other.is_well()));
            Guard::new("quorum", verdict, format!("{sum} Bring back {others} first.")).absolute()
        }
    }
}

fn are_needed(voters: usize) -> String {
    format!("{} {} needed", needed(voters), if needed(voters) == 1 { "is" } else { "are" })
}

/// No healthy member is touched while another is down.
pub fn members(view: &EtcdView, touched: Option<&str>) -> Guard {
    let unwell: Vec<_> = view.voters().filter(|member| !member.is_well()).collect();
    // One that merely does not answer us may be fine, so it only goes first if it is the only one.
    let goes_first = |key: &&str| {
        let is_alone = unwell.iter().all(|other| Some(other.id) == view.member(key).map(|it| it.id));
        view.turn(key) == MemberRole::Down || (view.turn(key) == MemberRole::Unwell && is_alone)
    };
    match touched.filter(goes_first) {
        Some(key) => Guard::pass(
            "members",
            format!("{} is already unhealthy, so it goes first.", view.member(key).map_or(key, |m| &m.name)),
        ),
        None if view.cluster.voters == 0 => Guard::unknown("members", "No member answers."),
        None if unwell.is_empty() => Guard::pass("members", "Every voter is up and caught up."),
        None => {
            let verdict =
                if unwell.iter().all(|it| it.state == MemberState::Unseen) { Verdict::Unknown } else { Verdict::Fail };
            let unwell = states(unwell.into_iter());
            Guard::new("members", verdict, format!("No healthy member is touched while another is not: {unwell}."))
        }
    }
}

/// The arithmetic of taking voters out permanently, one after the other.
pub fn after_removal(view: &EtcdView, removed: &[&EtcdMember]) -> Guard {
    if !held(view).passes() {
        return held(view);
    }
    let (before, mut voters, mut serving) = (view.cluster.voters, view.cluster.voters, view.cluster.confirmed);
    for member in removed.iter().filter(|member| !member.learner) {
        (voters, serving) =
            (voters.saturating_sub(1), serving.saturating_sub((member.state == MemberState::Serving).into()));
        if serving < needed(voters) {
            let left = format!("{serving} of {} would serve", count(voters, "voter"));
            let detail = format!("Without {}, {left}, and {}.", member.name, are_needed(voters));
            return Guard::fail("quorum", detail).absolute();
        }
    }
    let (now, then) = (view.cluster.confirmed.saturating_sub(needed(before)), serving - needed(voters).min(serving));
    let detail = format!(
        "Now {} of {before} serve, {} needed: can lose {now}. Afterwards {serving} of {voters} serve, {} needed: can lose {then}.",
        view.cluster.confirmed,
        needed(before),
        needed(voters)
    );
    Guard::pass("quorum", detail).absolute()
}

/// Each is the first release of its minor without the bug.
const DEFRAGMENT_FIXES: [(u32, u32, &str); 4] = [
    (5, 6, "a crash during it can leave the member's data inconsistent"),
    (5, 17, "an error during it makes the member panic"),
    (5, 23, "a Raft snapshot arriving during it can corrupt the member"),
    (6, 5, "a Raft snapshot arriving during it can corrupt the member"),
];

const SNAPSHOT_IS_FRESH_SECONDS: f64 = 900.0;

pub fn defragment_warning(world: &World, cluster: &EtcdCluster) -> Option<String> {
    let oldest = cluster.members.iter().filter_map(|member| Version::parse(&member.status.as_ref()?.version)).min()?;
    let open = DEFRAGMENT_FIXES
        .iter()
        .filter(|(minor, patch, _)| oldest.major == 3 && oldest.minor == *minor && oldest.patch < Some(*patch));
    let bugs: Vec<_> = open.map(|(minor, patch, what)| format!("{what} (fixed in 3.{minor}.{patch})")).collect();
    (!bugs.is_empty()).then(|| {
        format!("etcd {oldest} has known defragment bugs: {}. {}", bugs.join("; "), snapshot_advice(world, cluster))
    })
}

fn snapshot_advice(world: &World, cluster: &EtcdCluster) -> String {
    let now = Time::now();
    let mut saves = world.runs().rev().filter(|run| run.is_done() && run.recipe.job.is_save());
    let last = saves.find(|run| run.recipe.job.host().map(Host::key) == cluster.database);
    match last.filter(|run| seconds_between(run.began, now) < SNAPSHOT_IS_FRESH_SECONDS) {
        Some(run) => format!("A snapshot was saved at {}.", clock(run.began, now)),
        None => {
            let save = cluster.offer(String::new(), &["save", "before.db"]).words();
            format!("To save a snapshot first, run `quorate {save}`, or `:do {save}` in the console.")
        }
    }
}

pub fn successor(member: Option<&EtcdMember>) -> Guard {
    match member {
        Some(member) if member.state == MemberState::Serving => {
            Guard::pass("successor", format!("{} votes and is caught up.", member.name))
        }
        // etcd does not check this itself, and takes no writes while it waits for the transfer.
        Some(member) => Guard::fail(
            "successor",
            format!("{} is not a caught-up voter: it is {}.", member.name, member.state_word()),
        ),
        None => Guard::fail("successor", "It is no longer a member."),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use quorate_core::analysis::quorum;
    use quorate_core::fixtures::{Behaviour, connected, etcd_round, plan, poll_etcd, run};
    use quorate_core::model::{Event, Job, Outcome, Problem, Recipe, RunRecord, World};

    const DEAD: Behaviour = Behaviour::Fails(Problem::Refused);

    fn view(members: &[Behaviour]) -> EtcdView {
        let mut world = World::default();
        poll_etcd(&mut world, etcd_round(&vec![Behaviour::Serves; members.len()]), 0);
        poll_etcd(&mut world, etcd_round(members), 1);
        EtcdView { cluster: quorum::clusters(&world).remove(0), split: false, pods: Vec::new() }
    }

    /// Every mix of serving, dead and silent members, and each of them as the one to be taken down.
    #[test]
    fn no_override_lets_three_or_more_voters_fall_below_quorum() {
        let kinds = [Behaviour::Serves, DEAD, Behaviour::Fails(Problem::TimedOut)];
        for size in 1..=5u32 {
            for mix in 0..3usize.pow(size) {
                let members: Vec<_> = (0..size).map(|i| kinds[mix / 3usize.pow(i) % 3]).collect();
                let view = view(&members);
                for (i, member) in view.cluster.members.iter().enumerate() {
                    let others =
                        members.iter().enumerate().filter(|(j, it)| *j != i && **it == Behaviour::Serves).count();
                    let safe = others > members.len() / 2 || (members[i] == DEAD && others == 0);
                    let guard = without(&view, Some(&member.name));
                    assert_eq!(guard.passes(), safe, "{members:?} without {i}: {}", guard.detail);
                    assert!(!guard.overridable || size < 3, "{members:?}");
                    let silent_leader = member.leads && members[i] != Behaviour::Serves;
                    assert_eq!(
                        super::members(&view, Some(&member.name)).passes(),
                        (others + 1 == members.len() && !silent_leader) || members[i] == DEAD
                    );
                }
            }
        }
    }

    #[test]
    fn only_a_recent_finished_snapshot_replaces_the_advice_to_save_one() {
        let advice = |outcome, seconds_ago| {
            let job = Job::Save { host: None, cluster_id: String::new() };
            let save = run(Recipe { job, ..plan(Vec::new()).recipe }, outcome);
            let mut world = connected();
            let began = Time::now() - Duration::from_secs(seconds_ago);
            world.put(Event::Journal(vec![RunRecord { began, ..save }]));
            snapshot_advice(&world, &view(&[Behaviour::Serves]).cluster)
        };
        assert!(advice(Outcome::Done, 60).starts_with("A snapshot was saved at"));
        assert!(advice(Outcome::Done, 3_600).contains("`quorate etcd save before.db`"));
        assert!(advice(Outcome::Failed, 60).contains("`quorate etcd save before.db`"));
    }

    #[test]
    fn removing_a_member_shows_the_arithmetic_and_never_costs_quorum() {
        let view = view(&[Behaviour::Serves, Behaviour::Serves, DEAD]);
        let [alive, _, dead] = &view.cluster.members[..] else { panic!() };
        assert_eq!(
            after_removal(&view, &[dead]).detail,
            "Now 2 of 3 serve, 2 needed: can lose 0. Afterwards 2 of 2 serve, 2 needed: can lose 0."
        );
        let guard = after_removal(&view, &[alive]);
        assert!(!guard.passes() && !guard.overridable);
    }
}
