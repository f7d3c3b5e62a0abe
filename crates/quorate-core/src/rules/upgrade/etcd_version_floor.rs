use super::*;
use crate::analysis::quorum::EtcdMember;
use crate::analysis::upgrade::EtcdFloor;

rule! {
    /// etcd is older than it should be for this upgrade.
    ///
    /// It is a warning. The floors are 3.4.22 and 3.5.6, and 3.5.32 before Kubernetes 1.34.
    ///
    /// What to do: upgrade etcd first, one member at a time.
    code: "etcd-version-floor",
    needs: [ETCD],
    also_reads: [ETCD_QUORUM],
    runs: [check_upgrade],
}

fn check_upgrade(&Upgrade { context, route, .. }: &Upgrade) -> Option<Finding> {
    let cluster = context.etcd.first()?;
    let finding = |floor: &EtcdFloor| {
        let lowest = Version::parse(&floor.version)?;
        let if_below = |member: &EtcdMember| {
            let text = &member.status.as_ref()?.version;
            let own = Version::parse(text)?;
            (own.minor == lowest.minor && own < lowest).then(|| format!("{} {text}", member.name))
        };
        let old: Vec<_> = cluster.members.iter().filter_map(if_below).collect();
        let summary = format!("etcd is below {lowest} on {}: {}", names(&old, 3), floor.why);
        let fix = format!("Upgrade every member to {lowest} or later first, one at a time.");
        (!old.is_empty()).then(|| Finding::new(CODE, Warning, format!("Etcd/{}", cluster.name), summary).fix(fix))
    };
    let applies = |floor: &&EtcdFloor| floor.before.is_none_or(|minor| route.minors().contains(&minor));
    data().etcd_floor.iter().rev().filter(applies).find_map(finding)
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.propose_upgrade("1.24");
    test.fires(Warning, "etcd is below 3.5.6 on cp-1 3.5.1", |world| world.etcd_runs("3.5.1"));
    test.quiet("3.4 has a floor of its own", |world| world.etcd_runs("3.4.23"));
}
