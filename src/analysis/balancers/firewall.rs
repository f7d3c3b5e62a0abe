//! What security groups let through to a target.

use ipnet::Ipv4Net;

use super::Scene;
use crate::model::{IngressRule, Target};

pub const HEALTH_CHECKS_FROM: [&str; 2] = ["198.18.235.0/24", "198.18.248.0/24"];

/// A target's security groups, with all of their rules.
pub struct Firewall<'a> {
    pub groups: Vec<&'a String>,
    rules: Vec<&'a IngressRule>,
}

impl<'a> Firewall<'a> {
    /// `None` if any part of it is unread.
    pub fn of(scene: &Scene<'a>, target: &Target) -> Option<Self> {
        let (cloud, vm) = (scene.cloud?, scene.fleet.behind(target).0?);
        let groups: Vec<_> = match &vm.interfaces.iter().find(|it| it.target == *target)?.security_groups[..] {
            [] => cloud.default_groups.get(cloud.network_of(target)?)?.iter().collect(),
            own => own.iter().collect(),
        };
        let rules: Option<Vec<_>> = groups.iter().map(|id| cloud.ingress_rules.get(*id)).collect();
        Some(Self { rules: rules?.into_iter().flatten().collect(), groups })
    }

    fn admits(&self, protocol: &str, port: u16, from: impl Fn(&IngressRule) -> bool) -> bool {
        let covers = |rule: &IngressRule| {
            rule.protocol.as_ref().is_none_or(|own| own == protocol) && (rule.ports.0..=rule.ports.1).contains(&port)
        };
        self.groups.is_empty() || self.rules.iter().any(|rule| covers(rule) && from(rule))
    }

    pub fn admits_health_checks(&self, port: u16) -> bool {
        HEALTH_CHECKS_FROM.iter().filter_map(|range| range.parse::<Ipv4Net>().ok()).all(|range| {
            let holds = |cidr: &String| cidr.parse::<Ipv4Net>().is_ok_and(|own| own.contains(&range));
            self.admits("TCP", port, |rule| rule.from_health_checks || rule.cidrs.iter().any(holds))
        })
    }

    /// The balancer keeps the client's address, and who the clients are we cannot know. So any will do.
    pub fn admits_clients(&self, protocol: &str, port: u16) -> bool {
        self.admits(protocol, port, |rule| {
            !rule.from_health_checks
                && (rule.cidrs.is_empty() || rule.cidrs.iter().any(|it| !HEALTH_CHECKS_FROM.contains(&it.as_str())))
        })
    }
}
