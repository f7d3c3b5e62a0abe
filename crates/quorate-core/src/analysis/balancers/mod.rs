//! From each Service to its balancer, targets, VMs and Nodes, against what the controller should have built.

mod controller;
pub mod firewall;
mod groups;
mod link;
mod nodes;
pub mod report;

pub use controller::ControllerFault;
pub use groups::{Comparison, compare as groups_of, last_healthy};
pub use link::{Link, LinkState};
pub use nodes::{Eligible, Fleet};

use crate::model::{Balancer, Cloud, Exposure, Node, Objects, Reading, Service, Time, World, seconds_between};

/// A reading that has not been renewed for this long is stale, although nothing has failed.
const STALE_AFTER_SECONDS: f64 = 120.0;

#[derive(Clone, Debug, Default)]
pub struct Bindings {
    pub services: Vec<Binding>,
    pub groups: Vec<Comparison>,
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
pub struct LbState<'a> {
    pub exposure: &'a Exposure,
    pub cloud: Option<&'a Cloud>,
    pub fleet: Fleet<'a>,
    pub bound: Vec<Option<(&'a Balancer, &'static str)>>,
    /// When the Services were read.
    pub read_at: Time,
    /// The cloud was read well before the Services.
    pub cloud_lags: bool,
    /// The Services are current, so what belongs to none of them can be judged.
    pub is_current: bool,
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

impl<'a> LbState<'a> {
    pub fn new(exposure: &'a Exposure, cloud: Option<&'a Cloud>, nodes: &'a Objects<Node>, read_at: Time) -> Self {
        let bound = exposure.services.iter().map(|it| bind(cloud?, it).filter(|_| it.class.is_none())).collect();
        let fleet = Fleet::new(nodes, cloud, exposure.controller.as_ref());
        Self { exposure, cloud, fleet, bound, read_at, cloud_lags: false, is_current: true }
    }

    pub fn of(world: &'a World, now: Time) -> Option<Self> {
        fn is_current<T>(reading: &Reading<T>, now: Time) -> bool {
            reading.failure.is_none() && reading.at.is_some_and(|at| seconds_between(at, now) < STALE_AFTER_SECONDS)
        }
        let (exposure, nodes, read_at) =
            (world.exposure.value.as_ref()?, world.nodes.value.as_ref()?, world.exposure.at?);
        // Each half is compared with the other, so an old one would make differences that are not there.
        let is_old = seconds_between(read_at, now) > STALE_AFTER_SECONDS;
        let cloud = world.cloud.value.as_deref().filter(|_| !is_old && is_current(&world.cloud, now));
        let cloud_lags = world.cloud.at.is_some_and(|at| seconds_between(at, read_at) > 2.0);
        let is_current = is_current(&world.exposure, now);
        Some(Self { cloud_lags, is_current, ..Self::new(exposure, cloud, nodes, read_at) })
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

impl Binding {
    /// The first that is broken, or else the first in doubt, or else the first that is unread.
    pub fn weakest(&self) -> Option<&Link> {
        self.links.iter().filter(|link| link.state != LinkState::Fine).min_by_key(|link| link.state)
    }
}
