//! What the rules about a target group's content share.

use std::collections::BTreeSet;

use super::*;

/// The groups that can be judged. One over the limit gets no other finding, since every sync of it fails.
pub fn groups<'a>(cx: &'a Context, is_over_limit: bool) -> impl Iterator<Item = (&'a LbState<'a>, &'a Comparison)> {
    let groups = cx.target_groups().iter().filter(move |it| (it.wanted > MAX_TARGETS) == is_over_limit);
    groups.filter_map(|group| Some((cx.balancers.as_ref().filter(|lb| lb.is_current)?, group)))
}

pub fn about(it: &Comparison, code: Code, summary: String) -> Finding {
    let services = if it.services.is_empty() { "no Service".into() } else { names(&it.services, 8) };
    Finding::new(code, Warning, format!("TargetGroup/{}", it.group.name), summary)
        .evidence([format!("It serves {services}.")])
}

/// A finding for each group that has such targets. It reads "The target group NAME `verb` 2 targets`which`".
pub fn differences(
    cx: &Context,
    code: Code,
    pick: fn(&Comparison) -> &BTreeSet<Target>,
    verb: &str,
    which: &str,
) -> Vec<Finding> {
    let finding = |(lb, it): (&LbState, &Comparison)| {
        let (name, is_controller_down) = (&it.group.name, !pick(it).is_empty() && lb.controller_fault().is_some());
        let has_just_changed = |target: &Target| match lb.fleet.behind(target).1 {
            Some(node) => recent_edits(cx).any(|edit| edit.name == node.name),
            None => recent_edits(cx)
                .flat_map(|edit| &edit.before)
                .any(|it| it.cloud.internal_ip.as_ref() == Some(&target.address)),
        };
        let due = pick(it).iter().filter(|target| is_controller_down || !has_just_changed(target));
        let due: Vec<_> = due.map(|target| lb.fleet.describe(target)).collect();
        (!due.is_empty()).then_some(())?;
        let summary =
            format!("The target group {name} {verb} {}{which}: {}", count(due.len(), "target"), names(&due, 3));
        let finding = about(it, code, summary);
        Some(if lb.is_managed() {
            finding.fix("Managed Kubernetes owns this group. If it stays so, ask Yandex Cloud's support.")
        } else if is_controller_down {
            let offer = Offer::new(format!("Bring the target group {name} in line"), ["lb", "sync", name]);
            finding.fix(format!("Fix the controller; until then: quorate {}", offer.words())).offer([offer])
        } else {
            finding.fix(
                "Restart the cloud controller: it compares targets only when it starts or the set of nodes changes.",
            )
        })
    };
    groups(cx, false).filter_map(finding).collect()
}

/// The link of a Service whose group lacks some nodes.
pub fn absent_link(chain: &Chain, balancer: &Balancer) -> Option<Link> {
    let own =
        chain.cx.target_groups().iter().find(|it| balancer.attached.iter().any(|own| own.group == it.group.id))?;
    let subject = format!("TargetGroup/{}", own.group.name);
    let mut findings =
        [lb_target_missing::CODE, lb_target_claimed::CODE].into_iter().flat_map(|code| chain.cx.found(code));
    let finding = findings.find(|it| it.subject == subject && !own.group.targets.is_empty())?;
    let absent: Vec<_> =
        own.missing.iter().chain(own.claimed.keys()).filter_map(|it| chain.lb.fleet.behind(it).1).collect();
    let is_cut_off = chain.depends_on(|name| absent.iter().any(|node| node.name == name));
    Some(Link::explained_by("target group", if is_cut_off { Broken } else { Suspect }, finding))
}
