//! From each Service to its balancer, targets, VMs and Nodes, against what the controller should have built.

mod chain;
mod controller;
mod firewall;
mod groups;
mod link;
mod nodes;
mod orphans;
pub mod report;
mod targets;

pub use controller::finding as controller_finding;
pub use groups::{Comparison, compare as groups_of, last_healthy};
pub use link::{Link, LinkState};
pub use nodes::Fleet;

use crate::model::{
    About, Balancer, Changed, Cloud, Edit, Exposure, Failure, Finding, Node, Objects, Problem, Service, Time,
    Unchecked, World, seconds_between,
};

/// A reading that has not been renewed for this long is stale, although nothing has failed.
const STALE_AFTER_SECONDS: f64 = 120.0;

#[derive(Clone, Debug, Default)]
pub struct Bindings {
    pub services: Vec<Binding>,
    pub groups: Vec<Comparison>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub service: Service,
    /// With the rule that ties it to the Service.
    pub balancer: Option<(Balancer, &'static str)>,
    /// Each cause before its effects.
    pub links: Vec<Link>,
}

/// What the rules are applied to.
pub struct Scene<'a> {
    pub exposure: &'a Exposure,
    pub cloud: Option<&'a Cloud>,
    pub fleet: Fleet<'a>,
    pub bound: Vec<Option<(&'a Balancer, &'static str)>>,
    now: Time,
    /// The cloud was read well before the Services.
    cloud_lags: bool,
}

/// The name that the open-source controller gives a Service's balancer.
pub fn computed_name(service: &Service) -> String {
    format!("a{}", service.uid.replace('-', "")).chars().take(32).collect()
}

fn bind<'a>(cloud: &'a Cloud, service: &Service) -> Option<(&'a Balancer, &'static str)> {
    let name = computed_name(service);
    let by = |rule, fits: &dyn Fn(&Balancer) -> bool| cloud.balancers.iter().find(|it| fits(it)).map(|it| (it, rule));
    by("the name made of its UID", &|it| it.name == name)
        .or_else(|| by("the label service-uid", &|it| it.labels.get("service-uid") == Some(&service.uid)))
        .or_else(|| by("its address only", &|it| it.listeners.iter().any(|it| service.addresses.contains(&it.address))))
}

impl<'a> Scene<'a> {
    pub fn new(exposure: &'a Exposure, cloud: Option<&'a Cloud>, nodes: &'a Objects<Node>, now: Time) -> Self {
        let bound = exposure.services.iter().map(|it| bind(cloud?, it).filter(|_| it.class.is_none())).collect();
        Self {
            exposure,
            cloud,
            fleet: Fleet::new(nodes, cloud, exposure.controller.as_ref()),
            bound,
            now,
            cloud_lags: false,
        }
    }

    pub fn balancers(&self) -> impl Iterator<Item = (&'a Service, &'a Balancer)> {
        self.exposure.services.iter().zip(&self.bound).filter_map(|(service, bound)| Some((service, (*bound)?.0)))
    }

    pub fn is_managed(&self) -> bool {
        self.exposure.controller.is_none()
            && (self.balancers().any(|(_, it)| it.labels.contains_key("service-uid") || it.name.starts_with("k8s-"))
                || self.fleet.nodes.values().any(|node| node.labels.contains_key("yandex.cloud/node-group-id")))
    }

    pub fn cluster_name(&self) -> Option<&'a String> {
        let of_controller = self.exposure.controller.as_ref().and_then(|it| it.cluster_name.as_ref());
        self.cloud.and_then(|cloud| cloud.cluster_name.as_ref()).or(of_controller)
    }
}

impl Bindings {
    /// `outage` is the finding that says the pod network is down.
    pub fn of(world: &World, outage: Option<&Finding>, now: Time) -> Self {
        let (Some(exposure), Some(nodes)) = (&world.exposure.value, &world.nodes.value) else { return Self::default() };
        // Each half is compared with the other, so an old one would make differences that are not there.
        let is_current = |at: Option<Time>, failure: &Option<Failure>| {
            at.is_some_and(|at| seconds_between(at, now) < if failure.is_some() { 0.0 } else { STALE_AFTER_SECONDS })
        };
        let is_old = world.exposure.at.is_some_and(|at| seconds_between(at, now) > STALE_AFTER_SECONDS);
        let cloud =
            world.cloud.value.as_deref().filter(|_| !is_old && is_current(world.cloud.at, &world.cloud.failure));
        let read_at = world.exposure.at.unwrap_or(now);
        let cloud_lags = world.cloud.at.is_some_and(|at| seconds_between(at, read_at) > 2.0);
        let scene = Scene { cloud_lags, ..Scene::new(exposure, cloud, nodes, read_at) };
        let (groups, controller) = (groups::compare(&scene), controller::finding(&scene));
        let mut findings = Vec::from_iter(controller.clone());
        findings.extend(nodes::findings(&scene, controller.as_ref()));
        let is_whole = is_current(world.exposure.at, &world.exposure.failure);
        let of_groups = groups.iter().filter(|_| is_whole);
        findings.extend(of_groups.flat_map(|it| groups::findings(&scene, it, world, controller.as_ref(), now)));
        let services: Vec<_> = exposure
            .services
            .iter()
            .zip(&scene.bound)
            .map(|(service, bound)| Binding {
                links: chain::links(&scene, service, *bound, &groups, &findings, outage),
                service: service.clone(),
                balancer: bound.map(|(balancer, rule)| (balancer.clone(), rule)),
            })
            .collect();
        findings.extend(services.iter().flat_map(link::findings));
        if is_whole {
            findings.extend(orphans::balancers(&scene, &groups));
            findings.extend(orphans::routes(&scene, world, now));
        }
        Self { services, groups, findings }
    }
}

impl Binding {
    /// The first that is broken, or else the first in doubt, or else the first that is unread.
    pub fn weakest(&self) -> Option<&Link> {
        self.links.iter().filter(|link| link.state != LinkState::Fine).min_by_key(|link| link.state)
    }
}

/// Those that the controller has had no time yet to follow.
fn recent_edits(world: &World, now: Time) -> impl Iterator<Item = &Edit<Node>> {
    let recent = world.changes.iter().rev().take_while(move |change| seconds_between(change.at, now) < 60.0);
    recent.filter_map(|change| if let Changed::Node(edit) = &change.what { Some(edit) } else { None })
}

fn is_settling(world: &World, node: &str, now: Time) -> bool {
    recent_edits(world, now).any(|edit| edit.name == node)
}

const SERVICES: &str = "Services with balancers";
pub const CLOUD: &str = "Yandex Cloud";

/// Where the cloud is not configured, says how: with what the controller's own settings hold.
pub fn cloud_gap(world: &World) -> Option<Failure> {
    let mut failure = world.cloud.failure.clone()?;
    if failure.problem != Problem::NotConfigured {
        return Some(failure);
    }
    let controller = world.exposure.value.as_ref().and_then(|it| it.controller.as_ref());
    let of_a_node = world.nodes.iter().find_map(|node| match node.provider_id() {
        crate::model::ProviderId::Named { folder, .. } => Some(folder.to_owned()),
        _ => None,
    });
    let flag = |name: &str, value: &String| format!(" --yandex-{name} {}", crate::model::text::shell_word(value));
    let folder = controller.and_then(|it| it.folder.clone()).or(of_a_node).map(|it| flag("folder", &it));
    let flags: String =
        folder.into_iter().chain(controller.and_then(|it| Some(flag("cluster", it.cluster_name.as_ref()?)))).collect();
    if !flags.is_empty() {
        failure.next_step += &format!(" This cluster suggests:{flags}");
    }
    if let Some((secret, key)) = controller.and_then(|it| it.folder_secret.as_ref()) {
        failure.next_step += &format!(" (the folder is under {key} in the controller's Secret {secret})");
    }
    Some(failure)
}

pub fn gaps(world: &World, api_answers: bool) -> Vec<Unchecked> {
    let of_services = world.exposure.value.iter().flat_map(|it| &it.unread).filter(|_| api_answers);
    let parts = of_services.chain(world.cloud.value.iter().flat_map(|it| &it.unread));
    let whole = [(SERVICES, world.exposure.failure.clone().filter(|_| api_answers)), (CLOUD, cloud_gap(world))];
    let whole = whole.into_iter().filter_map(|(source, why)| Some(Unchecked::new(About::Balancers, source, &why?)));
    whole.chain(parts.map(|(what, why)| Unchecked::new(About::Balancers, format!("Balancers: {what}"), why))).collect()
}
