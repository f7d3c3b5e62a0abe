use super::*;
use crate::analysis::balancers::firewall::{Firewall, HEALTH_CHECKS_FROM, is_internal};

rule! {
    /// No security group rule admits the health checks to an unhealthy target, or any client to a nodePort.
    ///
    /// It is critical if that blocks every target, and otherwise a warning. For an external balancer, only a public
    /// address range counts as clients. For an internal one, a private range or a security group does too.
    ///
    /// What to do: add the ingress rule that the finding gives.
    code: "lb-security-group",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    runs: [check = chain::findings],
}

pub(super) fn link(&Chain { lb, service, .. }: &Chain, balancer: &Balancer) -> Link {
    let (name, is_internal) = ("security groups", is_internal(balancer));
    let (clients, source) = match is_internal {
        true => ("clients", "the clients' subnets"),
        false => ("clients from the Internet", "0.0.0.0/0, or from the clients' public addresses"),
    };
    // Opening the port of a wrong listener would fix nothing.
    let listeners =
        balancer.listeners.iter().filter(|it| service.ports.iter().any(|port| port.node_port == Some(it.target_port)));
    let (mut judged, mut unread, mut is_open_to_all, mut blocked) = (0, 0, true, Vec::new());
    for attachment in &balancer.attached {
        for target in lb.cloud.and_then(|cloud| cloud.group(&attachment.group)).iter().flat_map(|it| &it.targets) {
            let Some(firewall) = Firewall::of(lb, target) else {
                // Only the groups of this cluster's VMs are read.
                unread += usize::from(matches!(lb.fleet.behind(target), (Some(_), Some(_))));
                continue;
            };
            judged += 1;
            is_open_to_all &= listeners.clone().all(|it| firewall.admits_everyone(it));
            // A check that passes has evidently got through.
            let is_healthy =
                attachment.states.as_ref().and_then(|it| it.get(target)).is_some_and(TargetState::is_healthy);
            let check = attachment.check_port.filter(|port| !is_healthy && !firewall.admits_health_checks(*port));
            let (what, rule) = match (check, listeners.clone().find(|it| !firewall.admits_clients(it, is_internal))) {
                (Some(port), _) => (
                    format!("health checks on port {port}"),
                    format!("TCP {port} from {}", HEALTH_CHECKS_FROM.join(" and ")),
                ),
                (_, Some(Listener { protocol, target_port, .. })) => {
                    (format!("{clients} on port {target_port}"), format!("{protocol} {target_port} from {source}"))
                }
                _ => continue,
            };
            blocked.push((target, names(&firewall.groups, 3), what, rule));
        }
    }
    let (groups, what, rule) = match blocked.first() {
        Some((_, groups, what, rule)) => (groups, what, rule),
        None if judged == 0 => return Link::new(name, Unread, "none could be read"),
        None if unread > 0 => {
            return Link::new(name, Unread, format!("those of {} could not be read", count(unread, "target")));
        }
        None if is_open_to_all => return Link::new(name, Fine, "they admit health checks and the nodePorts"),
        None => return Link::new(name, Fine, "they admit health checks, and only some addresses to the nodePorts"),
    };
    let is_blocked = |target: &Target| blocked.iter().any(|(own, ..)| *own == target);
    let is_total = blocked.len() == judged
        && balancer.attached.iter().all(|it| it.states.is_some() && it.serving().all(is_blocked));
    let who = names(blocked.iter().map(|(target, ..)| lb.fleet.describe(target)), 2);
    let (state, severity) = if is_total { (Broken, Critical) } else { (Suspect, Warning) };
    let link = Link::new(name, state, format!("the security group {groups} blocks {what} at {who}"));
    link.raising(CODE, severity, format!("Add an ingress rule to {groups}: {rule}."))
}

#[cfg(test)]
pub(super) fn admit_only(world: &mut World, cidr: &str) {
    let rule = IngressRule { ports: (0, 65_535), cidrs: vec![cidr.into()], ..IngressRule::default() };
    world.edit_cloud(|cloud| cloud.ingress_rules = [("sg".into(), vec![rule])].into());
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "blocks clients from the Internet on port 30080", |world| admit_only(world, "10.0.0.0/8"));
    test.quiet("it admits the office's public range", |world| admit_only(world, "198.51.100.0/24"));
}
