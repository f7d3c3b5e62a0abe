//! The links that one Service's traffic depends on. Each is judged in the file of the rule that it raises.

use super::*;
use crate::analysis::balancers::{Binding, LinkState};
use crate::rules::routes::routes_missing;

pub struct Chain<'a> {
    pub cx: &'a Context<'a>,
    pub lb: &'a LbState<'a>,
    pub service: &'a Service,
    /// How bad a fault of the controller or the nodes is: without a balancer, none can be built.
    pub weight: LinkState,
}

pub fn of_services(cx: &Context) -> Vec<Binding> {
    let Some(lb) = &cx.balancers else { return Vec::new() };
    let binding = |(service, bound): (&Service, &Option<(&Balancer, &'static str)>)| {
        let lacks_balancer = bound.is_none() && (lb.cloud.is_some() || service.addresses.is_empty());
        let links = Chain { cx, lb, service, weight: if lacks_balancer { Broken } else { Suspect } }.links(*bound);
        Binding { links, service: service.clone(), balancer: bound.map(|(balancer, rule)| (balancer.clone(), rule)) }
    };
    lb.exposure.services.iter().zip(&lb.bound).map(binding).collect()
}

/// The findings of the links that raise this code.
pub fn findings(cx: &Context, code: Code) -> Vec<Finding> {
    let finding = |binding: &Binding| {
        let (link, severity) = raising(binding, code)?;
        let severity = earlier_cause(binding, code).map_or(severity, |(_, of_cause)| severity.max(of_cause));
        let key = &binding.service.key;
        let finding = Finding::new(code, severity, format!("Service/{key}"), format!("Service {key}: {}", link.detail))
            .evidence(binding.links.iter().map(|it| format!("{}: {}.", it.name, it.detail)))
            .fix(link.fix.clone().unwrap_or_default());
        Some(Finding { inferred: severity == Info, ..finding })
    };
    cx.services().iter().filter_map(finding).collect()
}

pub fn follows(cx: &Context, symptom: &Finding, cause: &Finding) -> bool {
    let binding = cx.services().iter().find(|it| symptom.subject.strip_prefix("Service/") == Some(&it.service.key));
    binding.is_some_and(|binding| match earlier_cause(binding, symptom.code) {
        Some((code, _)) => (code, &symptom.subject) == (cause.code, &cause.subject),
        None => raising(binding, symptom.code).is_some_and(|(link, _)| link.cause.as_ref() == Some(&cause.id)),
    })
}

fn raising(binding: &Binding, code: Code) -> Option<(&Link, Severity)> {
    binding.links.iter().find_map(|link| Some((link, link.raises.filter(|(own, _)| *own == code)?.1)))
}

/// Unhealthy targets and missing endpoints follow from an earlier link that explains them.
fn earlier_cause(binding: &Binding, code: Code) -> Option<(Code, Severity)> {
    let (link, _) = raising(binding, code)?;
    let explains = |earlier: &&Link| match (code, earlier.raises.map(|(code, _)| code)) {
        (lb_unhealthy::CODE, Some(lb_security_group::CODE)) => earlier.state <= link.state,
        (lb_unhealthy::CODE, Some(lb_no_endpoints::CODE)) => binding.service.is_local,
        (lb_unhealthy::CODE, Some(lb_stopped::CODE | lb_no_targets::CODE))
        | (lb_no_endpoints::CODE, Some(lb_target_port::CODE)) => earlier.state == Broken,
        _ => false,
    };
    binding.links.iter().find(explains)?.raises
}

impl Chain<'_> {
    fn links(&self, bound: Option<(&Balancer, &str)>) -> Vec<Link> {
        if let Some(class) = &self.service.class {
            let detail = format!("its loadBalancerClass is {class}, so another controller serves it");
            return vec![Link::new("service", Unread, detail)];
        }
        let mut links = Vec::from_iter(self.controller());
        let nodes = lb_no_nodes::link(self);
        let mut cause = Some(&nodes).filter(|link| link.state == Broken).and_then(|link| link.cause.clone());
        links.push(nodes);
        let first_broken = links.iter().find(|link| link.state == Broken);
        let exists = match bound {
            None => lb_missing::link(self, first_broken.is_some()),
            Some((balancer, found_by)) => {
                lb_stopped::link(balancer).unwrap_or_else(|| lb_sync_failed::link(self, balancer, found_by))
            }
        };
        links.push(Link { cause: first_broken.and_then(|link| link.cause.clone()), ..exists });
        if let Some((balancer, _)) = bound {
            let group = targets::absent_link(self, balancer).unwrap_or_else(|| lb_no_targets::link(self, balancer));
            cause = cause.or(group.cause.clone().filter(|_| group.state == Broken));
            links.extend([lb_listener::link(self, balancer), group]);
            links.extend(lb_zone_disabled::link(balancer));
            links.push(lb_security_group::link(self, balancer));
        }
        links.extend(lb_target_port::link(self));
        links.push(lb_no_endpoints::link(self));
        links.extend(bound.map(|(balancer, _)| Link { cause, ..lb_unhealthy::link(self, balancer) }));
        links.extend(self.cx.found(routes_missing::CODE).first().map(|outage| Link {
            detail: "the pod network is down; health checks do not cross it, so healthy targets prove little".into(),
            ..Link::explained_by(Link::POD_NETWORK, Broken, outage)
        }));
        links
    }

    fn controller(&self) -> Option<Link> {
        let subject = &self.lb.exposure.controller.as_ref()?.subject;
        Some(match self.cx.first_found(&[controller_unschedulable::CODE, controller_leaderless::CODE]) {
            Some(finding) => Link::explained_by("controller", self.weight, finding),
            None => Link::new("controller", Fine, format!("{subject} runs")),
        })
    }

    pub fn kubectl(&self, verb: &str) -> String {
        let (namespace, name) = self.service.key.split_once('/').unwrap_or_default();
        format!("kubectl -n {} {verb} service {}", shell_word(namespace), shell_word(name))
    }

    pub fn resync(&self) -> String {
        let annotate = self.kubectl("annotate");
        format!("Any change of the Service makes the controller look again: {annotate} --overwrite resync=$(date +%s)")
    }

    /// Whether every node that could take its traffic is one of those.
    pub fn depends_on(&self, is_one: impl Fn(&str) -> bool) -> bool {
        let nodes: Vec<_> = match self.service.endpoints.as_ref().filter(|_| self.service.is_local) {
            Some(endpoints) => endpoints.ready_nodes.iter().collect(),
            None => self.lb.fleet.nodes.keys().collect(),
        };
        !nodes.is_empty() && nodes.into_iter().all(|node| is_one(node))
    }
}
