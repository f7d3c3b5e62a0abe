//! What security groups let through to a target.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::LbState;
use crate::model::{Balancer, IngressRule, Listener, Target};

pub const HEALTH_CHECKS_FROM: [&str; 2] = ["198.18.235.0/24", "198.18.248.0/24"];

/// No client on the Internet has an address in these.
const NOT_ON_THE_INTERNET: [&str; 8] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "198.18.0.0/15",
];

fn is_outside(cidr: &str, ranges: &[&str]) -> bool {
    let mut ranges = ranges.iter().filter_map(|range| range.parse::<Ipv4Net>().ok());
    cidr.parse::<Ipv4Net>().is_ok_and(|own| !ranges.any(|range| range.contains(&own)))
}

pub fn is_internal(balancer: &Balancer) -> bool {
    let is_private = |it: &Listener| it.address.parse::<Ipv4Addr>().is_ok_and(|address| address.is_private());
    balancer.is_internal.unwrap_or_else(|| balancer.listeners.iter().any(is_private))
}

/// A target's security groups, with all of their rules.
pub struct Firewall<'a> {
    pub groups: Vec<&'a String>,
    rules: Vec<&'a IngressRule>,
}

impl<'a> Firewall<'a> {
    /// `None` if any part of it is unread.
    pub fn of(lb: &LbState<'a>, target: &Target) -> Option<Self> {
        let (cloud, vm) = (lb.cloud?, lb.fleet.behind(target).0?);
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

    /// The balancer keeps the client's address. We cannot know who the clients are, so any that can reach it count.
    pub fn admits_clients(&self, listener: &Listener, is_internal: bool) -> bool {
        self.admits(&listener.protocol, listener.target_port, |rule| match &rule.cidrs[..] {
            [] => is_internal && !rule.from_health_checks,
            cidrs if is_internal => cidrs.iter().any(|cidr| is_outside(cidr, &HEALTH_CHECKS_FROM)),
            cidrs => cidrs.iter().any(|cidr| is_outside(cidr, &NOT_ON_THE_INTERNET)),
        })
    }

    pub fn admits_everyone(&self, listener: &Listener) -> bool {
        self.admits(&listener.protocol, listener.target_port, |rule| rule.cidrs.iter().any(|it| it.ends_with("/0")))
    }
}
