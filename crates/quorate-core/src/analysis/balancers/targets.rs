//! The links between a balancer and the nodes: its group, zones, security groups and health checks.

use super::chain::Chain;
use super::firewall::{Firewall, HEALTH_CHECKS_FROM, is_internal};
use super::groups::Comparison;
use super::link::Link;
use super::link::LinkState::{Broken, Fine, Suspect, Unread};
use crate::model::text::{count, names, shell_word};
use crate::model::{Balancer, Finding, Listener, Severity, Target};

impl Chain<'_> {
    pub(super) fn group(&self, balancer: &Balancer) -> Link {
        let groups: Vec<_> = balancer.attached.iter().filter_map(|it| self.scene.cloud?.group(&it.group)).collect();
        let targets: usize = groups.iter().map(|group| group.targets.len()).sum();
        let all = names(&groups.iter().map(|group| &group.name).collect::<Vec<_>>(), 3);
        let broken = |detail: String, fix: String| {
            Link::new("target group", Broken, detail).raising("lb-no-targets", Severity::Critical, fix)
        };
        match (balancer.attached.len(), groups.len(), targets) {
            (0, ..) => broken("no target group is attached to its balancer".into(), self.resync()),
            (_, 0, _) => Link::new("target group", Unread, "it is in another folder"),
            (.., 0) => broken(
                format!("its target group {all} is empty"),
                "Restart the cloud controller, or: quorate lb sync".into(),
            ),
            _ => Link::new("target group", Fine, format!("{all}, with {}", count(targets, "target"))),
        }
    }

    /// Whether every node that could take its traffic is one of those.
    pub(super) fn depends_on(&self, is_one: impl Fn(&str) -> bool) -> bool {
        let nodes: Vec<_> = match self.service.endpoints.as_ref().filter(|_| self.service.is_local) {
            Some(endpoints) => endpoints.ready_nodes.iter().collect(),
            None => self.scene.fleet.nodes.keys().collect(),
        };
        !nodes.is_empty() && nodes.into_iter().all(|node| is_one(node))
    }

    pub(super) fn absentees(&self, balancer: &Balancer, groups: &[Comparison], others: &[Finding]) -> Option<Link> {
        let own = groups.iter().find(|it| balancer.attached.iter().any(|own| own.group == it.group.id))?;
        let subject = format!("TargetGroup/{}", own.group.name);
        let is_about_it =
            |it: &&Finding| it.subject == subject && ["lb-target-missing", "lb-target-claimed"].contains(&it.code);
        let finding = others.iter().find(is_about_it).filter(|_| !own.group.targets.is_empty())?;
        let absent: Vec<_> =
            own.missing.iter().chain(own.claimed.keys()).filter_map(|it| self.scene.fleet.behind(it).1).collect();
        let is_cut_off = self.depends_on(|name| absent.iter().any(|node| node.name == name));
        Some(Link::told_by("target group", if is_cut_off { Broken } else { Suspect }, finding))
    }

    pub(super) fn zones(&self, balancer: &Balancer) -> Option<Link> {
        let zones = Some(balancer.disabled_zones.join(",")).filter(|zones| !zones.is_empty())?;
        let states = || balancer.attached.iter().flat_map(|it| it.states.iter().flatten()).map(|(_, state)| state);
        let fix = format!(
            "yc load-balancer network-load-balancer enable-zones {} --zones {}",
            shell_word(&balancer.id),
            shell_word(&zones)
        );
        Some(
            match states().any(|it| it.zone_shifted)
                && !states().any(|it| it.takes_traffic())
                && states().any(|it| it.is_healthy())
            {
                true => Link::new("zones", Broken, format!("every healthy target is in a disabled zone: {zones}"))
                    .raising("lb-zone-disabled", Severity::Critical, fix),
                false => {
                    Link::new("zones", Suspect, format!("its balancer sends nothing to {zones}, which is disabled"))
                        .raising("lb-zone-disabled", Severity::Warning, fix)
                }
            },
        )
    }

    pub(super) fn firewall(&self, balancer: &Balancer) -> Link {
        let (name, mut judged, mut blocked) = ("security groups", 0, Vec::new());
        let (is_internal, mut unread, mut is_open_to_all) = (is_internal(balancer), 0, true);
        let (clients, source) = match is_internal {
            true => ("clients", "the clients' subnets"),
            false => ("clients from the Internet", "0.0.0.0/0, or from the clients' public addresses"),
        };
        // Opening the port of a wrong listener would mend nothing.
        let is_right = |it: &&Listener| self.service.ports.iter().any(|port| port.node_port == Some(it.target_port));
        for attachment in &balancer.attached {
            for target in
                self.scene.cloud.and_then(|cloud| cloud.group(&attachment.group)).iter().flat_map(|it| &it.targets)
            {
                let Some(firewall) = Firewall::of(self.scene, target) else {
                    // Only the groups of this cluster's VMs are read.
                    unread += usize::from(matches!(self.scene.fleet.behind(target), (Some(_), Some(_))));
                    continue;
                };
                is_open_to_all &= balancer.listeners.iter().filter(is_right).all(|it| firewall.admits_everyone(it));
                // A check that passes has evidently got through.
                let is_healthy =
                    attachment.states.as_ref().and_then(|it| it.get(target)).is_some_and(|it| it.is_healthy());
                let check = attachment.check_port.filter(|port| !is_healthy && !firewall.admits_health_checks(*port));
                let shut =
                    balancer.listeners.iter().filter(is_right).find(|it| !firewall.admits_clients(it, is_internal));
                let what = (check.map(|port| {
                    (
                        format!("health checks on port {port}"),
                        format!("TCP {port} from {}", HEALTH_CHECKS_FROM.join(" and ")),
                    )
                }))
                .or(shut.map(|it| {
                    (
                        format!("{clients} on port {}", it.target_port),
                        format!("{} {} from {source}", it.protocol, it.target_port),
                    )
                }));
                judged += 1;
                blocked.extend(what.map(|what| (target, names(&firewall.groups, 3), what)));
            }
        }
        let Some((_, groups, (what, rule))) = blocked.first() else {
            return if judged == 0 {
                Link::new(name, Unread, "none could be read")
            } else if unread > 0 {
                Link::new(name, Unread, format!("those of {} could not be read", count(unread, "target")))
            } else if is_open_to_all {
                Link::new(name, Fine, "they admit health checks and the nodePorts")
            } else {
                Link::new(name, Fine, "they admit health checks, and only some addresses to the nodePorts")
            };
        };
        let is_blocked = |target: &Target| blocked.iter().any(|(own, ..)| *own == target);
        let is_total = balancer.attached.iter().all(|it| it.states.is_some() && it.serving().all(is_blocked));
        let who = names(&blocked.iter().map(|(target, ..)| self.scene.fleet.describe(target)).collect::<Vec<_>>(), 2);
        let (state, severity) = if is_total && blocked.len() == judged {
            (Broken, Severity::Critical)
        } else {
            (Suspect, Severity::Warning)
        };
        Link::new(name, state, format!("the security group {groups} blocks {what} at {who}")).raising(
            "lb-security-group",
            severity,
            format!("Add an ingress rule to {groups}: {rule}."),
        )
    }

    pub(super) fn health(&self, balancer: &Balancer) -> Link {
        let (name, service, fleet) = (Link::HEALTH, self.service, &self.scene.fleet);
        if balancer.attached.iter().any(|it| it.states.is_none()) {
            return Link::new(name, Unread, "the health of its targets could not be read");
        }
        let states: Vec<_> = balancer.attached.iter().flat_map(|it| it.states.iter().flatten()).collect();
        let has_a_pod = |target: &Target| {
            fleet
                .behind(target)
                .1
                .zip(service.endpoints.as_ref())
                .is_some_and(|(node, it)| it.ready_nodes.contains(&node.name))
        };
        // Under Local, only the nodes with a pod should pass. Which those are may be unread.
        let is_selective = service.is_local && service.endpoints.is_some();
        let sick = states
            .iter()
            .filter(|(target, state)| state.status == "UNHEALTHY" && (!service.is_local || has_a_pod(target)));
        let sick: Vec<_> = sick.map(|(target, _)| fleet.describe(target)).collect();
        let healthy = states.iter().filter(|(_, state)| state.is_healthy()).count();
        let port = balancer
            .attached
            .iter()
            .find_map(|it| it.check_port)
            .map_or("its health check".into(), |port| format!("port {port}"));
        let (tally, fix) = (
            format!("{healthy} of {} healthy", states.len()),
            format!(
                "Check that {} run, and that kube-proxy there answers /healthz on {port}.",
                if sick.is_empty() { "the nodes".into() } else { names(&sick, 3) }
            ),
        );
        match healthy {
            0 if states.iter().any(|(_, state)| state.status == "INITIAL") => {
                Link::new(name, Suspect, "the first checks are still running")
            }
            0 if is_selective && !states.iter().any(|(target, _)| has_a_pod(target)) => {
                Link::new(name, Broken, "no target has a ready pod, which Local needs").raising(
                    "lb-unhealthy",
                    Severity::Critical,
                    "Run its pods on nodes that are targets, or put their nodes back: quorate lb include NODE",
                )
            }
            0 => Link::new(name, Broken, format!("no target is healthy, of {}", states.len())).raising(
                "lb-unhealthy",
                Severity::Critical,
                fix,
            ),
            _ if !sick.is_empty() => Link::new(name, Suspect, format!("{tally}; failing: {}", names(&sick, 3)))
                .raising("lb-unhealthy", Severity::Warning, fix),
            _ if service.is_local && !is_selective && healthy < states.len() => {
                Link::new(name, Unread, format!("{tally}; whether the others should be depends on its endpoints"))
            }
            _ if is_selective && healthy < states.len() => {
                Link::new(name, Fine, format!("{tally}, rightly: under Local, nodes without a pod fail the check"))
            }
            _ if service.is_local => Link::new(name, Fine, tally),
            _ => Link::new(name, Fine, format!("{tally}, which shows only that kube-proxy answers")),
        }
    }
}
