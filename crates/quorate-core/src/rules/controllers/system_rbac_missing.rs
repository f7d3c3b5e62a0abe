use super::*;
use crate::sources::api_servers;
use crate::sources::system_rbac::{AUTOUPDATE, BINDINGS, DEFAULTS, Grant, ROLES};

rule! {
    /// A default ClusterRole or ClusterRoleBinding of the scheduler or of a controller is missing, or has lost a
    /// permission that they cannot work without.
    ///
    /// It is critical. Admins notice nothing, since their own access still works. A cluster that has none of these
    /// does not use RBAC, and raises nothing.
    ///
    /// What to do: restart one API server, which creates the defaults again, unless their annotation
    /// `rbac.authorization.kubernetes.io/autoupdate` is false.
    code: "system-rbac-missing",
    needs: [SYSTEM_RBAC],
}

const MISSING: &str = "is missing";

fn check(cx: &Context) -> Option<Finding> {
    cx.world.all::<Grant>().find(|grant| !grant.approves_renewals)?;
    let kinds = [("ClusterRoleBinding", BINDINGS, true), ("ClusterRole", ROLES, false)];
    let mut faults = Vec::new();
    for (kind, _, is_binding) in
        kinds.into_iter().filter(|(_, store, _)| cx.world.kinds.get(*store).is_some_and(|it| it.value.is_some()))
    {
        for (name, user, _) in DEFAULTS {
            let grant = cx.world.all::<Grant>().find(|it| it.name == name && it.is_binding == is_binding);
            let fault = grant.map_or(Some(MISSING), |it| it.fault.as_deref());
            faults.extend(fault.map(|state| (kind, name, user, state)));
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
            .map(|(kind, name, _, state)| format!("{kind} {name} {state}. It is a default of Kubernetes.")),
    )
    .affects(faults.iter().filter_map(|(_, name, ..)| name.strip_prefix("system:")).map(links::lease_of))
    .affects(faults.iter().any(|(_, name, ..)| name.ends_with("-scheduler")).then_some(links::SCHEDULING))
    .affects(stops_replicas.then_some(links::REPLICAS));
    let missing = faults.iter().filter(|(.., state)| *state == MISSING).take(8);
    let offers: Vec<_> = missing.map(|(kind, name, ..)| Offer::undelete(&format!("{kind}/{name}"))).collect();
    let finding = finding.fix(fix(cx));
    Some(match offers.len() {
        0 | 1 => finding.offer(offers),
        several => finding.offer_together(format!("Undelete {several} RBAC objects"), offers),
    })
}

fn fix(cx: &Context) -> String {
    let restart = match cx.world.all::<Grant>().any(|it| it.is_pinned && it.fault.is_some()) {
        true => format!("set its annotation {AUTOUPDATE} to true, and restart"),
        false => "restart".into(),
    };
    let risk = match api_servers::direct_routes(cx.world).filter(|route| route.is_ready()).count() {
        0 | 1 => " If it is the only one, the API is down until it is back.",
        _ => "",
    };
    format!(
        "Apply a copy from a cluster of the same version. Or {restart} one API server, which repairs the defaults.{risk}"
    )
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
    let pinned = test.fires(Critical, "the ClusterRole system:kube-scheduler lacks a rule", |world| {
        keep_all_but(world, "");
        let mut grants: Vec<_> = world.all::<Grant>().cloned().collect();
        for role in grants.iter_mut().filter(|it| it.name == "system:kube-scheduler" && !it.is_binding) {
            (role.fault, role.is_pinned) = (Some("lacks a rule".into()), true);
        }
        world.keep(grants);
    });
    assert!(pinned.fix.contains(AUTOUPDATE) && pinned.affects.contains(links::SCHEDULING));
    test.quiet("all are there", |world| keep_all_but(world, ""));
    test.quiet("the cluster does not use RBAC", |world| world.keep::<Grant>([]));
}
