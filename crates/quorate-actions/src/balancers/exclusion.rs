//! Nodes leave and join by their label. A target that is removed by hand comes back when the controller next looks.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_backends::objects::escaped;
use quorate_core::analysis::balancers::{LbState, groups_of};
use quorate_core::model::text::names;
use quorate_core::model::{EXCLUDED_FROM_BALANCERS, Failure, Guard, ObjectEdit, Target};

use super::{Evidence, targets_guard};
use crate::Env;
use crate::run::Run;

const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(30);

pub fn pointer() -> String {
    format!("/metadata/labels/{}", escaped(EXCLUDED_FROM_BALANCERS))
}

/// The nodes that these edits take out, or put back.
fn moved<'a>(edits: &[&'a ObjectEdit], out: bool) -> Vec<&'a String> {
    let moves = |edit: &&&ObjectEdit| {
        let mut fields = edit.fields.iter().filter(|field| field.pointer == pointer());
        edit.object.kind == "Node" && fields.any(|field| (field.before.is_null(), field.after.is_null()) == (out, !out))
    };
    edits.iter().filter(moves).map(|edit| &edit.object.name).collect()
}

/// Without the VMs, a node is known by its address.
pub fn targets_of<'a>(lb: &LbState<'a>, is_chosen: impl Fn(&String) -> bool) -> BTreeSet<&'a Target> {
    let listed = lb.cloud.into_iter().flat_map(|cloud| &cloud.groups).flat_map(|group| &group.targets);
    // A group in another folder is not listed, but its balancer reports its targets.
    let all = listed.chain(lb.balancers().flat_map(|(_, it)| &it.attached).flat_map(|it| it.serving()));
    all.filter(|target| lb.fleet.behind(target).1.is_some_and(|node| is_chosen(&node.name))).collect()
}

/// For any edit of the label, by whichever action, in a cluster that Yandex Cloud may serve.
async fn evidence_for(env: &Env, edits: &[&ObjectEdit]) -> Option<Result<Evidence, Failure>> {
    let is_touched = !moved(edits, true).is_empty() || !moved(edits, false).is_empty();
    let is_in_yandex = || env.world().nodes.iter().any(|node| node.is_in_yandex());
    if is_touched && is_in_yandex() { Some(Evidence::read(env).await) } else { None }
}

pub async fn assess(env: &Env, edits: &[&ObjectEdit], warnings: &mut Vec<String>) -> Option<Guard> {
    let leaving = moved(edits, true);
    let evidence = match evidence_for(env, edits).await? {
        Ok(evidence) => evidence,
        Err(failure) => return (!leaving.is_empty()).then(|| Guard::unread("targets", &failure)),
    };
    let lb = evidence.state();
    let idle = lb.controller_fault();
    warnings.extend(idle.map(|it| format!("{it}. Until it is back, the label does nothing without `lb sync`.")));
    (!leaving.is_empty()).then_some(())?;
    if evidence.exposure.services.is_empty() {
        return Some(Guard::pass("targets", "No Service has a load balancer."));
    }
    let cloud = match &evidence.cloud {
        Ok(cloud) => cloud,
        Err(failure) => return Some(Guard::unread("targets", failure)),
    };
    // Those that were labelled a moment ago are still targets, and will go too.
    let is_excluded =
        |name: &String| evidence.nodes.get(name).is_some_and(|it| it.labels.contains_key(EXCLUDED_FROM_BALANCERS));
    let guard = targets_guard(&lb, None, targets_of(&lb, |name| leaving.contains(&name) || is_excluded(name)));
    let mut services = evidence.exposure.services.iter().zip(&lb.bound);
    let unbound = services.find(|(it, bound)| bound.is_none() && it.class.is_none() && !it.addresses.is_empty());
    let is_unmatched = |name: &&&String| targets_of(&lb, |other| other == **name).is_empty();
    let unmatched = leaving.iter().filter(|_| !cloud.places_every_vm()).find(is_unmatched);
    let doubt = unbound
        .map(|(it, _)| format!("The balancer of {} is not in this folder.", it.key))
        .or(unmatched.map(|name| format!("The VMs cannot be read, so the targets of {name} are not known.")));
    Some(doubt.filter(|_| guard.passes()).map_or(guard, |why| Guard::unknown("targets", why)))
}

/// What became of the targets, as a sentence to add to the result.
pub async fn await_controller(env: &Env, edits: &[&ObjectEdit], run: &mut Run) -> String {
    let nodes = [moved(edits, true), moved(edits, false)].concat();
    loop {
        let Some(evidence) = evidence_for(env, edits).await else { return String::new() };
        let Some(evidence) = evidence.ok().filter(|it| it.cloud.is_ok()) else {
            return " Could not check whether the targets changed.".into();
        };
        let (lb, leaving) = (evidence.state(), moved(edits, true));
        let groups = groups_of(&lb);
        let is_a_target = |name: &String| {
            let own = targets_of(&lb, |other| other == name);
            groups.iter().any(|it| it.group.targets.iter().any(|target| own.contains(target)))
        };
        let behind: Vec<_> = nodes.iter().filter(|name| is_a_target(name) == leaving.contains(name)).collect();
        if behind.is_empty() || groups.is_empty() {
            return if groups.is_empty() { String::new() } else { " The target groups have followed.".into() };
        } else if lb.controller_fault().is_some() || run.waited() > CONTROLLER_TIMEOUT.min(run.step_timeout) {
            return format!(" The target groups have NOT followed for {}: see `quorate status lb`.", names(&behind, 4));
        }
        run.say("Waiting for the controller to change the targets");
        if !run.rest((run.waited() / 2).max(Duration::from_secs(1))).await {
            return " quorate did not wait for the targets to change.".into();
        }
    }
}
