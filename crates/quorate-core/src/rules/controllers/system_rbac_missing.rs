use super::*;
use crate::sources::system_rbac::{BINDINGS, DEFAULTS, Grant, ROLES};

rule! {
    /// A default ClusterRole or ClusterRoleBinding of the scheduler or of a controller is missing or emptied.
    ///
    /// It is critical. Admins notice nothing, since their own access still works. A cluster that has none of these
    /// does not use RBAC, and raises nothing.
    ///
    /// What to do: restart one API server, which creates the defaults again, unless their annotation
    /// `rbac.authorization.kubernetes.io/autoupdate` is false.
    code: "system-rbac-missing",
    needs: [SYSTEM_RBAC],
}

fn check(cx: &Context) -> Option<Finding> {
    cx.world.all::<Grant>().find(|grant| !grant.approves_renewals)?;
    let kinds = [("ClusterRoleBinding", BINDINGS, true), ("ClusterRole", ROLES, false)];
    let mut faults = Vec::new();
    for (kind, _, is_binding) in
        kinds.into_iter().filter(|(_, store, _)| cx.world.kinds.get(*store).is_some_and(|it| it.value.is_some()))
    {
        for (name, user, needed) in DEFAULTS {
            let state = match cx.world.all::<Grant>().find(|it| it.name == name && it.is_binding == is_binding) {
                None => "is missing".into(),
                Some(grant) if !grant.is_emptied => continue,
                Some(_) if is_binding => "has no subjects".into(),
                Some(_) => format!("no longer covers {needed}"),
            };
            faults.push((kind, name, user, state));
        }
    }
    let (kind, name, user, state) = faults.first()?;
    let more = if faults.len() > 1 { format!(", and {} more", faults.len() - 1) } else { String::new() };
    let stops_replicas =
        faults.iter().any(|(_, name, ..)| name.contains(":replicaset-") || name.contains(":deployment-"));
    let finding = Finding::new(
        CODE,
        Critical,
        format!("{kind}/{name}"),
        format!("RBAC locks {user} out: the {kind} {name} {state}{more}"),
    )
    .evidence(
        faults
            .iter()
            .take(8)
            .map(|(kind, name, _, state)| format!("{kind} {name} {state}. Kubernetes creates it by default.")),
    )
    .affects(faults.iter().filter_map(|(_, name, ..)| name.strip_prefix("system:")).map(links::lease_of))
    .affects(stops_replicas.then_some(links::REPLICAS));
    Some(finding.fix(
        "Restart one API server, which creates the default roles and bindings again. Then find what removed them.",
    ))
}

#[cfg(test)]
pub(crate) fn keep_all_but(world: &mut World, lost: &str) {
    let grants = |(name, ..): (&str, _, _)| {
        [true, false].map(|is_binding| Grant { name: name.into(), is_binding, ..Grant::default() })
    };
    world.keep(DEFAULTS.into_iter().flat_map(grants).filter(|it| !it.is_binding || it.name != lost));
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let summary =
        "RBAC locks the Job controller out: the ClusterRoleBinding system:controller:job-controller is missing";
    test.fires(Critical, summary, |world| keep_all_but(world, "system:controller:job-controller"));
    test.quiet("all are there", |world| keep_all_but(world, ""));
    test.quiet("the cluster does not use RBAC", |world| world.keep::<Grant>([]));
}
