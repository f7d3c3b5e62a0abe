//! Reads a folder's balancers and everything between them and the VMs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use quorate_core::model::text::clean;
use quorate_core::model::{
    Attachment, Balancer, Cloud, Failure, IngressRule, Interface, Listener, Node, NodeRoute, Objects, Problem,
    ProviderId, Subnet, Target, TargetGroup, TargetState, Time, Vm,
};
use tokio::time::Instant;

use super::Client;
use super::api::compute::v1 as compute;
use super::api::loadbalancer::v1::{self as nlb, health_check::Options as Check};
use super::api::vpc::v1::{self as vpc, security_group_rule as rule, static_route};
use crate::json::known;

const PAGE: i64 = 1_000;
const MAX_CONCURRENT: usize = 4;
/// Of each kind that is read one by one.
const MAX_LOOKUPS: usize = 200;
const NETWORKS_KEPT: Duration = Duration::from_secs(300);
const ROUTE_LABEL: &str = "yandex.cpi.flant.com/node-role";

pub struct Surveyor {
    client: Client,
    /// Subnets and networks hardly change, so they are kept from one survey to the next.
    earlier: Option<(Instant, Cloud)>,
}

impl Surveyor {
    pub fn new(client: Client) -> Self {
        Self { client, earlier: None }
    }

    /// Fails only without balancers or groups. Whatever else is unread is named in the result.
    pub async fn read(&mut self, nodes: &Objects<Node>) -> Result<Cloud, Failure> {
        let (client, access) = (&self.client, self.client.access());
        let folder = access.folder.clone().ok_or_else(|| {
            Failure::new(Problem::NotConfigured, "no Yandex Cloud folder is named", "Pass --yandex-folder.")
        })?;
        let (balancers, groups, vms) =
            tokio::join!(balancers(client, &folder), groups(client, &folder), vms(client, &folder));
        // A folder that does not exist is a mistake, not an absence.
        let wrong = |why: Failure| match why.problem {
            Problem::NotInstalled => Failure { problem: Problem::Unreadable, ..why },
            _ => why,
        };
        let (balancers, groups) = (balancers.map_err(wrong)?, groups.map_err(wrong)?);
        let mut cloud =
            Cloud { folder, cluster_name: access.cluster_name.clone(), balancers, groups, ..Cloud::default() };
        cloud.vms = vms.map_err(|why| cloud.unread.push((Cloud::VMS.into(), wrong(why)))).ok();
        read_health(client, &mut cloud).await;
        find_other_vms(client, &mut cloud, nodes).await;

        self.earlier.take_if(|(at, _)| at.elapsed() > NETWORKS_KEPT);
        let (_, kept) = self.earlier.get_or_insert_with(|| (Instant::now(), Cloud::default()));
        (cloud.subnets, cloud.default_groups) = (kept.subnets.clone(), kept.default_groups.clone());
        read_networks(client, &mut cloud, nodes).await;
        (kept.subnets, kept.default_groups) = (cloud.subnets.clone(), cloud.default_groups.clone());
        Ok(cloud)
    }
}

/// What fails is left out, and reported once under `what`.
async fn each<K: Clone + Ord, T, Read: Future<Output = Result<T, Failure>>>(
    what: &str,
    keys: BTreeSet<K>,
    unread: &mut Vec<(String, Failure)>,
    read: impl Fn(K) -> Read,
) -> BTreeMap<K, T> {
    let too_many =
        Failure::new(Problem::NoData, format!("only the first {MAX_LOOKUPS} are read"), "Check the rest with yc.");
    let (mut found, mut failure) = (BTreeMap::new(), (keys.len() > MAX_LOOKUPS).then_some(too_many));
    let keys: Vec<_> = keys.into_iter().take(MAX_LOOKUPS).collect();
    let reads: Vec<_> = keys.iter().cloned().map(read).collect();
    let mut outcomes = futures::stream::iter(reads).buffered(MAX_CONCURRENT).zip(futures::stream::iter(keys));
    while let Some((outcome, key)) = outcomes.next().await {
        match outcome {
            Ok(value) => drop(found.insert(key, value)),
            // It was deleted while we read.
            Err(why) if why.problem == Problem::NotInstalled => {}
            Err(why) => {
                let is_in_trouble = why.problem.is_transient();
                failure = Some(why);
                if is_in_trouble {
                    break;
                }
            }
        }
    }
    unread.extend(failure.map(|why| (what.into(), why)));
    found
}

fn port(number: i64) -> u16 {
    number.clamp(0, u16::MAX.into()) as u16
}

fn target(subnet: &str, address: &str) -> Target {
    Target { subnet: clean(subnet), address: clean(address) }
}

async fn balancers(client: &Client, folder: &str) -> Result<Vec<Balancer>, Failure> {
    let ask =
        |page_token| nlb::ListNetworkLoadBalancersRequest { folder_id: folder.into(), page_size: PAGE, page_token };
    let all =
        client.list(&nlb::NETWORKLOADBALANCER_LIST, ask, |page| (page.network_load_balancers, page.next_page_token));
    Ok(all.await?.iter().map(balancer).collect())
}

fn balancer(it: &nlb::NetworkLoadBalancer) -> Balancer {
    let listener = |it: &nlb::Listener| Listener {
        address: clean(&it.address),
        protocol: it.protocol().as_str_name().into(),
        port: port(it.port),
        target_port: port(if it.target_port == 0 { it.port } else { it.target_port }),
    };
    let attachment = |it: &nlb::AttachedTargetGroup| Attachment {
        group: clean(&it.target_group_id),
        check_port: it.health_checks.first().and_then(|check| check.options).map(|options| match options {
            Check::TcpOptions(tcp) => port(tcp.port),
            Check::HttpOptions(http) => port(http.port),
        }),
        states: None,
    };
    Balancer {
        id: clean(&it.id),
        name: clean(&it.name),
        labels: it.labels.iter().map(|(key, value)| (clean(key), clean(value))).collect(),
        status: it.status().as_str_name().into(),
        is_internal: match it.r#type() {
            nlb::network_load_balancer::Type::Unspecified => None,
            kind => Some(kind == nlb::network_load_balancer::Type::Internal),
        },
        created: it.created_at.and_then(|at| Time::from_second(at.seconds).ok()),
        listeners: it.listeners.iter().map(listener).collect(),
        attached: it.attached_target_groups.iter().map(attachment).collect(),
        disabled_zones: it.disable_zone_statuses.iter().map(|zone| clean(&zone.zone_id)).collect(),
    }
}

async fn groups(client: &Client, folder: &str) -> Result<Vec<TargetGroup>, Failure> {
    let ask = |page_token| nlb::ListTargetGroupsRequest { folder_id: folder.into(), page_size: PAGE, page_token };
    let all = client.list(&nlb::TARGETGROUP_LIST, ask, |page| (page.target_groups, page.next_page_token));
    Ok(all.await?.into_iter().map(group).collect())
}

pub(super) fn group(it: nlb::TargetGroup) -> TargetGroup {
    let targets = it.targets.iter().map(|it| target(&it.subnet_id, &it.address)).collect();
    TargetGroup { id: clean(&it.id), name: clean(&it.name), targets }
}

async fn vms(client: &Client, folder: &str) -> Result<Vec<Vm>, Failure> {
    let ask = |page_token| compute::ListInstancesRequest { folder_id: folder.into(), page_size: PAGE, page_token };
    client
        .list(&compute::INSTANCE_LIST, ask, |page| (page.instances.into_iter().map(vm).collect(), page.next_page_token))
        .await
}

fn vm(it: compute::Instance) -> Vm {
    let interface = |it: &compute::NetworkInterface| {
        Some(Interface {
            target: target(&it.subnet_id, &it.primary_v4_address.as_ref()?.address),
            security_groups: it.security_group_ids.iter().map(|id| clean(id)).collect(),
        })
    };
    Vm {
        id: clean(&it.id),
        name: clean(&it.name),
        zone: clean(&it.zone_id),
        status: it.status().as_str_name().into(),
        interfaces: it.network_interfaces.iter().filter_map(interface).collect(),
    }
}

async fn read_health(client: &Client, cloud: &mut Cloud) {
    let pair = |balancer: &Balancer, it: &Attachment| (balancer.id.clone(), it.group.clone());
    let pairs = cloud.balancers.iter().flat_map(|balancer| balancer.attached.iter().map(move |it| pair(balancer, it)));
    let read = |(network_load_balancer_id, target_group_id)| {
        let request = nlb::GetTargetStatesRequest { network_load_balancer_id, target_group_id };
        client.read(&nlb::NETWORKLOADBALANCER_GET_TARGET_STATES, request)
    };
    let mut found = each("target health", pairs.collect(), &mut cloud.unread, read).await;
    let state = |it: &nlb::TargetState| {
        let state = TargetState { status: it.status().as_str_name().into(), zone_shifted: it.zone_shifted };
        (target(&it.subnet_id, &it.address), state)
    };
    for Balancer { id, attached, .. } in &mut cloud.balancers {
        for it in attached {
            let answer = found.remove(&(id.clone(), it.group.clone()));
            it.states = answer.map(|answer| answer.target_states.iter().map(state).collect());
        }
    }
}

/// A VM that the folder does not list may be in another. Only the cloud's denial shows that it is gone.
async fn find_other_vms(client: &Client, cloud: &mut Cloud, nodes: &Objects<Node>) {
    let Some(vms) = &mut cloud.vms else { return };
    let listed: BTreeSet<_> = vms.iter().map(|vm| vm.id.as_str()).collect();
    let unlisted = nodes.values().filter_map(|node| match node.provider_id() {
        ProviderId::Instance(id) if !listed.contains(id) => Some(id.to_owned()),
        _ => None,
    });
    let read = |instance_id| async move {
        match client.read(&compute::INSTANCE_GET, compute::GetInstanceRequest { instance_id }).await {
            Err(failure) if failure.problem == Problem::NotInstalled => Ok(None),
            outcome => outcome.map(|instance| Some(vm(instance))),
        }
    };
    for (id, found) in each(Cloud::OTHER_VMS, unlisted.collect(), &mut cloud.unread, read).await {
        match found {
            Some(vm) => vms.push(vm),
            None => drop(cloud.gone_vms.insert(id)),
        }
    }
}

/// Of the targets and of the nodes' VMs. The folder may hold much else.
async fn read_networks(client: &Client, cloud: &mut Cloud, nodes: &Objects<Node>) {
    let ids: BTreeSet<_> =
        nodes.values().filter_map(|node| node.cloud.provider_id.as_ref()?.rsplit('/').next()).collect();
    let ours = cloud.vms.iter().flatten().filter(|vm| nodes.contains_key(&vm.name) || ids.contains(vm.id.as_str()));
    let interfaces: Vec<_> = ours.flat_map(|vm| vm.interfaces.clone()).collect();

    let targets = interfaces.iter().map(|it| &it.target).chain(cloud.groups.iter().flat_map(|group| &group.targets));
    let wanted = targets.map(|it| it.subnet.clone()).filter(|id| !cloud.subnets.contains_key(id)).collect();
    let read = |subnet_id| client.read(&vpc::SUBNET_GET, vpc::GetSubnetRequest { subnet_id });
    for (id, it) in each(Cloud::SUBNETS, wanted, &mut cloud.unread, read).await {
        cloud.subnets.insert(id, Subnet { network: clean(&it.network_id), route_table: known(&it.route_table_id) });
    }

    let bare = interfaces.iter().filter(|it| it.security_groups.is_empty());
    let networks = bare.filter_map(|it| cloud.network_of(&it.target).cloned());
    let wanted = networks.filter(|id| !cloud.default_groups.contains_key(id)).collect();
    let read = |network_id| client.read(&vpc::NETWORK_GET, vpc::GetNetworkRequest { network_id });
    for (id, it) in each("networks", wanted, &mut cloud.unread, read).await {
        cloud.default_groups.insert(id, known(&it.default_security_group_id));
    }

    let wanted = interfaces.iter().flat_map(|it| &it.security_groups).chain(cloud.default_groups.values().flatten());
    let read =
        |security_group_id| client.read(&vpc::SECURITYGROUP_GET, vpc::GetSecurityGroupRequest { security_group_id });
    for (id, it) in each("security groups", wanted.cloned().collect(), &mut cloud.unread, read).await {
        cloud.ingress_rules.insert(id, it.rules.iter().filter_map(ingress_rule).collect());
    }

    let wanted = interfaces.iter().filter_map(|it| cloud.subnets.get(&it.target.subnet)?.route_table.clone()).collect();
    let read = |route_table_id| client.read(&vpc::ROUTETABLE_GET, vpc::GetRouteTableRequest { route_table_id });
    for (id, it) in each("route tables", wanted, &mut cloud.unread, read).await {
        cloud.routes.insert(id, it.static_routes.iter().filter_map(node_route).collect());
    }
}

fn ingress_rule(it: &vpc::SecurityGroupRule) -> Option<IngressRule> {
    (it.direction() == rule::Direction::Ingress).then_some(())?;
    let protocol = match (it.protocol_name.to_uppercase().as_str(), it.protocol_number) {
        ("TCP", _) | ("", 6) => Some("TCP".into()),
        ("UDP", _) | ("", 17) => Some("UDP".into()),
        ("ANY", _) | ("", ..=0) => None,
        _ => return None,
    };
    let ports = it.ports.filter(|range| range.to_port > 0);
    let ports = ports.map_or((0, u16::MAX), |range| (port(range.from_port), port(range.to_port)));
    let (cidrs, from_health_checks) = match it.target.as_ref()? {
        // Only IPv6 ranges, and targets are IPv4.
        rule::Target::CidrBlocks(blocks) if blocks.v4_cidr_blocks.is_empty() => return None,
        rule::Target::CidrBlocks(blocks) => (blocks.v4_cidr_blocks.iter().map(|cidr| clean(cidr)).collect(), false),
        rule::Target::PredefinedTarget(name) => (Vec::new(), name == "loadbalancer_healthchecks"),
        rule::Target::SecurityGroupId(_) => (Vec::new(), false),
    };
    Some(IngressRule { protocol, ports, cidrs, from_health_checks })
}

fn node_route(it: &vpc::StaticRoute) -> Option<NodeRoute> {
    let static_route::Destination::DestinationPrefix(destination) = it.destination.as_ref()?;
    let next_hop = it.next_hop.as_ref().map(|static_route::NextHop::NextHopAddress(address)| clean(address));
    let node = clean(it.labels.get(ROUTE_LABEL)?);
    Some(NodeRoute { node, destination: clean(destination), next_hop: next_hop.unwrap_or_default() })
}
