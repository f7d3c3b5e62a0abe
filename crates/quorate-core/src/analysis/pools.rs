//! Which nodes take pod addresses from which IPPool.

use ipnet::IpNet;

use super::install::{Programmer, WhyNotBird};
use super::routing::Routing;
use super::selector::Selector;
use crate::model::text::shell_word;
use crate::model::{IpPool, Node, group_of};

/// A pool that pods can take addresses from.
pub struct OpenPool<'a> {
    pub pool: &'a IpPool,
    selector: Option<Selector>,
}

impl OpenPool<'_> {
    pub fn range(&self) -> Option<IpNet> {
        self.pool.cidr.as_ref()?.parse().ok()
    }

    pub fn serves(&self, node: &Node) -> bool {
        node.address(self.pool.family).is_some() && self.selector.as_ref().is_none_or(|it| it.selects(node))
    }
}

pub fn open(routing: &Routing) -> Vec<OpenPool<'_>> {
    let selector = |pool: &IpPool| Selector::calico(pool.node_selector.as_deref()?).ok();
    let open = routing.pools.values().filter(|pool| pool.for_workloads && !pool.disabled);
    open.map(|pool| OpenPool { pool, selector: selector(pool) }).collect()
}

/// The pools in use whose routes nothing programs, each with the reason and the number of its nodes.
pub fn unrouted(routing: &Routing) -> Vec<(&IpPool, WhyNotBird, usize)> {
    let unrouted = open(routing).into_iter().filter_map(|open| {
        let Programmer::Nobody(why) = routing.programmer(open.pool) else { return None };
        let in_family = || routing.nodes.values().filter(|node| node.address(open.pool.family).is_some());
        let users = in_family().filter(|node| open.serves(node)).count();
        (!open.pool.manual && users > 0 && in_family().count() > 1).then_some((open.pool, why, users))
    });
    unrouted.collect()
}

pub fn patch_command(pool: &IpPool, spec: &str) -> String {
    let group = pool.source.api_version.as_deref().map(|it| format!(".{}", group_of(it))).unwrap_or_default();
    let [kind, name] = [&format!("ippools{group}"), &pool.name].map(|word| shell_word(word));
    format!(r#"kubectl patch {kind} {name} --type=merge -p '{{"spec":{{{spec}}}}}'"#)
}
