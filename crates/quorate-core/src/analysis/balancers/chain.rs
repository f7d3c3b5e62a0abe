//! The links that one Service's traffic depends on.

use super::groups::Comparison;
use super::link::Link;
use super::link::LinkState::{Broken, Fine, Suspect, Unread};
use super::nodes::Eligible;
use super::{Scene, computed_name};
use crate::model::text::{count, names, shell_word};
use crate::model::{Balancer, Finding, Listener, Service, ServicePort, Severity, seconds_between};

/// The time that a controller gets for a new Service.
const PENDING_SECONDS: f64 = 180.0;
const MAX_LISTENERS: usize = 10;

pub struct Chain<'a> {
    pub scene: &'a Scene<'a>,
    pub service: &'a Service,
}

/// `others` are the findings about the controller, the nodes and the target groups.
pub fn links(
    scene: &Scene,
    service: &Service,
    bound: Option<(&Balancer, &str)>,
    groups: &[Comparison],
    others: &[Finding],
    outage: Option<&Finding>,
) -> Vec<Link> {
    if let Some(class) = &service.class {
        return vec![Link::new(
            "service",
            Unread,
            format!("its loadBalancerClass is {class}, so another controller serves it"),
        )];
    }
    let chain = Chain { scene, service };
    let lacks_balancer = bound.is_none() && (scene.cloud.is_some() || service.addresses.is_empty());
    let weight = if lacks_balancer { Broken } else { Suspect };
    let other = |codes: &[&str]| others.iter().find(|it| codes.iter().any(|code| it.code.starts_with(code)));
    let mut links = Vec::from_iter(match (other(&["controller-"]), &scene.exposure.controller) {
        (Some(finding), _) => Some(Link::told_by("controller", weight, finding)),
        (None, Some(it)) => Some(Link::new("controller", Fine, format!("{} runs", it.subject))),
        (None, None) => None,
    });
    let halted = other(&["vm-stopped"])
        .filter(|_| chain.depends_on(|node| scene.fleet.vm(node).is_some_and(|(vm, _)| vm.is_halted())));
    links.push(match halted {
        Some(finding) => Link::told_by("nodes", Broken, finding),
        None => {
            chain.nodes(other(&["node-uninitialized", "node-provider-id", "vm-gone", "vm-stopped"]), lacks_balancer)
        }
    });
    let mut exists = chain.balancer(bound, links.iter().any(|link| link.state == Broken));
    exists.cause = links.iter().find(|link| link.state == Broken).and_then(|link| link.cause.clone());
    links.push(exists);
    if let Some((balancer, _)) = bound {
        links.extend([
            chain.listeners(balancer),
            chain.absentees(balancer, groups, others).unwrap_or_else(|| chain.group(balancer)),
        ]);
        links.extend(chain.zones(balancer));
        links.push(chain.firewall(balancer));
    }
    links.extend(chain.target_ports());
    links.push(chain.endpoints());
    let is_about_nodes = |link: &&Link| link.state == Broken && ["nodes", "target group"].contains(&link.name);
    let cause = links.iter().find(is_about_nodes).and_then(|link| link.cause.clone());
    links.extend(bound.map(|(balancer, _)| Link { cause, ..chain.health(balancer) }));
    links.extend(outage.map(|finding| Link {
        detail: "the pod network is down; health checks do not cross it, so healthy targets prove little".into(),
        ..Link::told_by(Link::POD_NETWORK, Broken, finding)
    }));
    links
}

impl Chain<'_> {
    fn kubectl(&self, verb: &str) -> String {
        let (namespace, name) = self.service.key.split_once('/').unwrap_or_default();
        format!("kubectl -n {} {verb} service {}", shell_word(namespace), shell_word(name))
    }

    pub fn resync(&self) -> String {
        format!(
            "Any change of the Service makes the controller look again: {} --overwrite resync=$(date +%s)",
            self.kubectl("annotate")
        )
    }

    fn nodes(&self, flaw: Option<&Finding>, lacks_balancer: bool) -> Link {
        let fleet = &self.scene.fleet;
        let eligible = || fleet.nodes.values().filter(|node| fleet.eligible(node) != Eligible::No);
        let usable = eligible().filter(|node| node.is_in_yandex() && !node.cloud.uninitialized).count();
        match flaw {
            _ if eligible().next().is_none() => Link::new(
                "nodes",
                if lacks_balancer { Broken } else { Suspect },
                "every node is excluded from load balancers",
            )
            .raising("lb-no-nodes", Severity::Warning, "Put some back: quorate lb include NODE"),
            Some(finding) => {
                Link::told_by("nodes", if lacks_balancer || usable == 0 { Broken } else { Suspect }, finding)
            }
            None if usable == 0 => Link::new("nodes", Unread, "no node has a providerID of Yandex Cloud"),
            None => Link::new("nodes", Fine, format!("{usable} of {} can be targets", fleet.nodes.len())),
        }
    }

    fn balancer(&self, bound: Option<(&Balancer, &str)>, cannot_be_built: bool) -> Link {
        let (service, name) = (self.service, "balancer");
        if let Some((it, rule)) = bound {
            let detail = format!("{} is {}; found by {rule}", it.name, it.status);
            let start = format!(
                "The controller never starts one: yc load-balancer network-load-balancer start {}",
                shell_word(&it.id)
            );
            return match (it.status.as_str(), &service.complaint) {
                ("STOPPED" | "STOPPING", _) => Link::new(
                    name,
                    Broken,
                    format!("its balancer {} is {}", it.name, it.status),
                )
                .raising("lb-stopped", Severity::Critical, start),
                (_, Some(said)) => {
                    Link::new(name, Suspect, format!("the controller cannot keep its balancer up to date: {said}"))
                        .raising("lb-sync-failed", Severity::Warning, self.kubectl("describe"))
                }
                ("ACTIVE" | "INACTIVE", _) => Link::new(name, Fine, detail),
                _ => Link::new(name, Suspect, detail),
            };
        }
        let addresses = service.addresses.join(", ");
        let is_young = service.created.is_some_and(|at| seconds_between(at, self.scene.now) < PENDING_SECONDS);
        let (why, fix) = match (&service.complaint, self.scene.cloud) {
            (_, None) if !addresses.is_empty() => {
                return Link::new(name, Unread, format!("Kubernetes says {addresses}; the cloud is not read"));
            }
            _ if service.ports.len() > MAX_LISTENERS => (
                format!("it has {} ports, and a balancer takes {MAX_LISTENERS}", service.ports.len()),
                "Split the Service.".into(),
            ),
            (Some(said), _) => (
                format!("the controller says: {said}"),
                advice(said).map_or_else(|| self.kubectl("describe"), Into::into),
            ),
            // The cloud may have been read before the Service got its address.
            _ if is_young && !cannot_be_built && (addresses.is_empty() || self.scene.cloud_lags) => {
                return Link::new(name, Suspect, "the Service is new, and its balancer may be on the way");
            }
            // The wrong folder would look the same, for every Service at once.
            (_, Some(cloud))
                if !addresses.is_empty()
                    && self.scene.fleet.nodes.keys().all(|it| self.scene.fleet.vm(it).is_none()) =>
            {
                return Link::new(
                    name,
                    Unread,
                    format!("the folder {} holds neither it nor any node; is it the right one?", cloud.folder),
                );
            }
            (_, Some(cloud)) if !addresses.is_empty() => (
                format!("it shows {addresses}, but the folder {} has no {}", cloud.folder, computed_name(service)),
                self.resync(),
            ),
            _ if cannot_be_built => ("the controller cannot build one".into(), self.kubectl("describe")),
            _ => {
                ("no controller has taken it up".into(), "Check that a cloud controller runs, and read its log.".into())
            }
        };
        // One that never had an address has never had traffic to lose.
        let severity = if addresses.is_empty() { Severity::Warning } else { Severity::Critical };
        Link::new(name, Broken, format!("it has no balancer: {why}")).raising("lb-missing", severity, fix)
    }

    fn listeners(&self, balancer: &Balancer) -> Link {
        let wrong = |port: &ServicePort| {
            let own = balancer.listeners.iter().find(|it| (it.port, &it.protocol) == (port.port, &port.protocol));
            match (own, port.node_port) {
                (None, _) => Some(format!("the balancer has no listener for {}/{}", port.port, port.protocol)),
                (Some(_), None) => {
                    Some(format!("port {} has no nodePort, which is where the balancer sends", port.port))
                }
                (Some(it), Some(node_port)) if it.target_port != node_port => Some(format!(
                    "the listener for port {} sends to {}, but the nodePort is {node_port}",
                    port.port, it.target_port
                )),
                _ => None,
            }
        };
        let checked = balancer.attached.iter().find_map(|it| it.check_port);
        let wrong_check = self
            .service
            .health_check_port
            .zip(checked)
            .filter(|(own, checked)| self.service.is_local && own != checked);
        match (self.service.ports.iter().find_map(wrong), wrong_check) {
            (Some(why), _) => {
                Link::new("listeners", Broken, why).raising("lb-listener", Severity::Critical, self.resync())
            }
            (None, Some((own, checked))) => Link::new(
                "listeners",
                Suspect,
                format!("health checks go to port {checked}, but the healthCheckNodePort is {own}"),
            )
            .raising("lb-listener", Severity::Warning, self.resync()),
            (None, None) => {
                Link::new("listeners", Fine, names(&balancer.listeners.iter().map(spelled).collect::<Vec<_>>(), 4))
            }
        }
    }

    fn target_ports(&self) -> Option<Link> {
        let pods = self.service.pods.as_ref().filter(|pods| pods.count > 0)?;
        let declared = names(&pods.ports.iter().collect::<Vec<_>>(), 6);
        let undeclared =
            || self.service.ports.iter().map(|port| &port.target).filter(|target| !pods.ports.contains(*target));
        let fix = self.kubectl("edit");
        Some(match (undeclared().find(|target| target.parse::<u16>().is_err()), undeclared().next()) {
            (Some(name), _) => Link::new(
                Link::TARGET_PORT,
                Broken,
                format!("its targetPort is `{name}`, and its pods have no port of that name"),
            )
            .raising("lb-target-port", Severity::Warning, fix),
            (None, Some(_)) if pods.ports.is_empty() => {
                Link::new(Link::TARGET_PORT, Unread, "its pods declare no ports")
            }
            // A container may listen on a port that it does not declare.
            (None, Some(number)) => Link::new(
                Link::TARGET_PORT,
                Suspect,
                format!("its targetPort {number} is probably wrong: its pods declare only {declared}"),
            )
            .raising("lb-target-port", Severity::Info, fix),
            (None, None) => Link::new(Link::TARGET_PORT, Fine, "its pods declare it"),
        })
    }

    fn endpoints(&self) -> Link {
        let Some(it) = &self.service.endpoints else { return Link::new("endpoints", Unread, "they could not be read") };
        let why = match &self.service.pods {
            _ if it.ready > 0 => {
                return Link::new("endpoints", Fine, format!("{} of {} ready", it.ready, it.ready + it.unready));
            }
            Some(pods) if pods.count == 0 => format!(": no pod matches {}", pods.selector),
            _ if it.unready > 0 => format!(": {} unready", count(it.unready, "pod")),
            _ => String::new(),
        };
        Link::new("endpoints", Broken, format!("it has no ready endpoint{why}")).raising(
            "lb-no-endpoints",
            Severity::Warning,
            self.kubectl("describe"),
        )
    }
}

pub fn spelled(listener: &Listener) -> String {
    format!("{}:{}/{} → {}", listener.address, listener.port, listener.protocol, listener.target_port)
}

/// For the controller's usual errors.
fn advice(said: &str) -> Option<&'static str> {
    let known = [
        (
            "does not exist yet",
            "Its target group is not there. Check the Service's target-group annotations against the Nodes'.",
        ),
        ("ProviderID is empty", "Give that Node its providerID, or exclude it: quorate lb exclude NODE"),
        (
            "failed to find Instance by its name",
            "A Node's name must be its VM's. Delete or exclude the Node that has none.",
        ),
        ("no Nodes provided", "Every node is excluded. Put some back: quorate lb include NODE"),
        ("Quota limit", "Delete a balancer that is not used, or have that quota raised."),
    ];
    known.into_iter().find_map(|(sign, advice)| said.contains(sign).then_some(advice))
}
