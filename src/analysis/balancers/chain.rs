//! The links that one Service's traffic depends on.

use serde::Serialize;

use super::firewall::{Firewall, HEALTH_CHECKS_FROM};
use super::nodes::Eligible;
use super::{Binding, Scene, computed_name};
use crate::model::text::{count, names, shell_word};
use crate::model::{Balancer, Finding, Listener, Service, ServicePort, Severity, Target, seconds_between};

/// The time that a controller gets for a new Service.
const PENDING_SECONDS: f64 = 180.0;
const MOST_LISTENERS: usize = 10;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Broken,
    /// Partly broken, or only by inference.
    Suspect,
    Unread,
    Fine,
}

#[derive(Clone, Debug, Serialize)]
pub struct Link {
    pub name: &'static str,
    pub state: LinkState,
    pub detail: String,
    pub fix: Option<String>,
    /// The finding that it makes. A link that another finding tells of has none.
    #[serde(skip)]
    raises: Option<(&'static str, Severity)>,
    #[serde(skip)]
    cause: Option<String>,
}

use LinkState::{Broken, Fine, Suspect, Unread};

impl Link {
    fn new(name: &'static str, state: LinkState, detail: impl Into<String>) -> Self {
        Self { name, state, detail: detail.into(), fix: None, raises: None, cause: None }
    }

    fn raising(self, code: &'static str, severity: Severity, fix: impl Into<String>) -> Self {
        Self { raises: Some((code, severity)), fix: Some(fix.into()), ..self }
    }

    fn told_by(name: &'static str, state: LinkState, finding: &Finding) -> Self {
        Self {
            fix: Some(finding.fix.clone()),
            cause: Some(finding.id.clone()),
            ..Self::new(name, state, &finding.summary)
        }
    }
}

impl LinkState {
    pub fn word(self) -> &'static str {
        match self {
            Broken => "broken",
            Suspect => "suspect",
            Unread => "unread",
            Fine => "fine",
        }
    }
}

struct Chain<'a> {
    scene: &'a Scene<'a>,
    service: &'a Service,
}

/// `others` are the findings about the controller and the nodes.
pub fn links(
    scene: &Scene,
    service: &Service,
    bound: Option<(&Balancer, &str)>,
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
    links.push(chain.nodes(other(&["node-uninitialized", "node-provider-id", "vm-gone"]), lacks_balancer));
    let mut exists = chain.balancer(bound, links.iter().any(|link| link.state == Broken));
    exists.cause = links.iter().find(|link| link.state == Broken).and_then(|link| link.cause.clone());
    links.push(exists);
    if let Some((balancer, _)) = bound {
        links.extend([chain.listeners(balancer), chain.group(balancer)]);
        links.extend(chain.zones(balancer));
        links.push(chain.firewall(balancer));
    }
    links.extend(chain.target_ports());
    links.push(chain.endpoints());
    links.extend(bound.map(|(balancer, _)| chain.health(balancer)));
    links.extend(outage.map(|finding| Link {
        detail: "it is down, and health checks do not cross it: healthy targets prove little".into(),
        ..Link::told_by("pod network", Broken, finding)
    }));
    links
}

impl Chain<'_> {
    fn kubectl(&self, verb: &str) -> String {
        let (namespace, name) = self.service.key.split_once('/').unwrap_or_default();
        format!("kubectl -n {} {verb} service {}", shell_word(namespace), shell_word(name))
    }

    fn resync(&self) -> String {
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
            _ if service.ports.len() > MOST_LISTENERS => (
                format!("it has {} ports, and a balancer takes {MOST_LISTENERS}", service.ports.len()),
                "Split the Service.".into(),
            ),
            (Some(said), _) => (
                format!("the controller says: {said}"),
                advice(said).map_or_else(|| self.kubectl("describe"), Into::into),
            ),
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
            _ if is_young => return Link::new(name, Suspect, "the Service is new, and its balancer may be on the way"),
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

    fn group(&self, balancer: &Balancer) -> Link {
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

    fn zones(&self, balancer: &Balancer) -> Option<Link> {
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

    fn firewall(&self, balancer: &Balancer) -> Link {
        let (name, mut judged, mut blocked) = ("security groups", 0, Vec::new());
        // Opening the port of a wrong listener would mend nothing.
        let is_right = |it: &&Listener| self.service.ports.iter().any(|port| port.node_port == Some(it.target_port));
        for attachment in &balancer.attached {
            for target in
                self.scene.cloud.and_then(|cloud| cloud.group(&attachment.group)).iter().flat_map(|it| &it.targets)
            {
                let Some(firewall) = Firewall::of(self.scene, target) else { continue };
                // A check that passes has evidently got through.
                let is_healthy =
                    attachment.states.as_ref().and_then(|it| it.get(target)).is_some_and(|it| it.is_healthy());
                let check = attachment.check_port.filter(|port| !is_healthy && !firewall.admits_health_checks(*port));
                let shut = balancer
                    .listeners
                    .iter()
                    .filter(is_right)
                    .find(|it| !firewall.admits_clients(&it.protocol, it.target_port));
                let what = (check.map(|port| {
                    (
                        format!("health checks on port {port}"),
                        format!("TCP {port} from {}", HEALTH_CHECKS_FROM.join(" and ")),
                    )
                }))
                .or(shut.map(|it| {
                    (
                        format!("clients on port {}", it.target_port),
                        format!("{} {} from the clients", it.protocol, it.target_port),
                    )
                }));
                judged += 1;
                blocked.extend(what.map(|what| (target, names(&firewall.groups, 3), what)));
            }
        }
        let Some((_, groups, (what, rule))) = blocked.first() else {
            return if judged == 0 {
                Link::new(name, Unread, "none could be read")
            } else {
                Link::new(name, Fine, "they admit health checks and the nodePorts")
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

    fn target_ports(&self) -> Option<Link> {
        let pods = self.service.pods.as_ref().filter(|pods| pods.count > 0)?;
        let declared = names(&pods.ports.iter().collect::<Vec<_>>(), 6);
        let undeclared =
            || self.service.ports.iter().map(|port| &port.target).filter(|target| !pods.ports.contains(*target));
        let fix = self.kubectl("edit");
        Some(match (undeclared().find(|target| target.parse::<u16>().is_err()), undeclared().next()) {
            (Some(name), _) => Link::new(
                "targetPort",
                Broken,
                format!("its targetPort is `{name}`, and its pods have no port of that name"),
            )
            .raising("lb-target-port", Severity::Warning, fix),
            (None, Some(_)) if pods.ports.is_empty() => Link::new("targetPort", Unread, "its pods declare no ports"),
            // A container may listen on a port that it does not declare.
            (None, Some(number)) => Link::new(
                "targetPort",
                Suspect,
                format!("its targetPort {number} is probably wrong: its pods declare only {declared}"),
            )
            .raising("lb-target-port", Severity::Info, fix),
            (None, None) => Link::new("targetPort", Fine, "its pods declare it"),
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

    fn health(&self, balancer: &Balancer) -> Link {
        let (name, service, fleet) = ("target health", self.service, &self.scene.fleet);
        if balancer.attached.iter().any(|it| it.states.is_none()) {
            return Link::new(name, Unread, "it could not be read");
        }
        let states: Vec<_> = balancer.attached.iter().flat_map(|it| it.states.iter().flatten()).collect();
        let has_a_pod = |target: &Target| {
            fleet
                .behind(target)
                .1
                .zip(service.endpoints.as_ref())
                .is_some_and(|(node, it)| it.ready_nodes.contains(&node.name))
        };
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
            format!("Check that kube-proxy answers /healthz on {port} there."),
        );
        match healthy {
            0 if states.iter().any(|(_, state)| state.status == "INITIAL") => {
                Link::new(name, Suspect, "the first checks are still running")
            }
            0 if service.is_local && sick.is_empty() => {
                Link::new(name, Broken, "no target is healthy: under Local one needs a ready pod, and none has")
                    .raising(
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
            _ if service.is_local && healthy < states.len() => {
                Link::new(name, Fine, format!("{tally}; under Local, nodes without a pod are rightly unhealthy"))
            }
            _ if service.is_local => Link::new(name, Fine, tally),
            _ => Link::new(name, Fine, format!("{tally}, which shows only that kube-proxy answers")),
        }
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

/// Unhealthy targets and missing endpoints follow from an earlier link that explains them.
pub fn findings(binding: &Binding) -> Vec<Finding> {
    let (key, mut all) = (&binding.service.key, Vec::<(Finding, LinkState)>::new());
    for link in &binding.links {
        let Some((code, severity)) = link.raises else { continue };
        let explains = |(earlier, state): &&(Finding, LinkState)| match (code, earlier.code) {
            ("lb-unhealthy", "lb-security-group") => *state <= link.state,
            ("lb-unhealthy", "lb-no-endpoints") => binding.service.is_local,
            ("lb-unhealthy", "lb-stopped" | "lb-no-targets") | ("lb-no-endpoints", "lb-target-port") => {
                *state == Broken
            }
            _ => false,
        };
        let cause = all.iter().find(explains).map(|(cause, _)| cause);
        let severity = cause.map_or(severity, |cause| severity.max(cause.severity));
        let rest = binding.links.iter().map(|it| format!("{}: {}.", it.name, it.detail));
        let finding = Finding::new(code, severity, format!("Service/{key}"), format!("Service {key}: {}", link.detail));
        let finding = Finding {
            caused_by: cause.map(|cause| cause.id.clone()).or(link.cause.clone()),
            inferred: severity == Severity::Info,
            ..finding.evidence(rest).fix(link.fix.clone().unwrap_or_default())
        };
        all.push((finding, link.state));
    }
    all.into_iter().map(|(finding, _)| finding).collect()
}
