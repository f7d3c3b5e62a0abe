//! What a recording holds of load balancers and traffic routes.

use quorate_core::model::*;
use serde_json::Value;

use super::{read_as_in_the_journal, write_as_in_the_journal};
use crate::recording::wire::{Out, Wire, record};

record! {
    Exposure { services controller unread },
    Service { key uid created class is_local health_check_port ports addresses group_prefix group_network endpoints pods }
        hiding { complaint },
    ServicePort { protocol port node_port target },
    SelectedPods { selector count ports },
    Controller { subject minor cluster_name folder folder_secret network node_selector running has_leader }
        hiding { unschedulable },
    Cloud { folder cluster_name balancers groups vms gone_vms subnets default_groups ingress_rules routes unread },
    Balancer { id name labels status is_internal created listeners attached disabled_zones },
    Listener { address protocol port target_port },
    Attachment { group check_port states },
    TargetState { status zone_shifted },
    TargetGroup { id name targets },
    Target { subnet address },
    Vm { id name zone status interfaces },
    Interface { target security_groups },
    Subnet { network route_table },
    IngressRule { protocol ports cidrs from_health_checks },
    NodeRoute { node destination next_hop },
    Instance { servers process fails_over } hiding { flaws cautions unconfirmed inexact health_unread },
    Server { weight configured up counters },
    Counters { requests errors },

    RampProgress { points gates } hiding { standing },
    RampPoint { at asked measured errors },
    GateReading { name verdict } hiding { detail },
}

// Routes and jobs keep the journal's spelling. These patterns name every field, so a new one does not compile until it
// is listed here.

/// Of a command only the program is kept, and of a URL only the host and the path.
pub fn without_arguments(route: Route) -> Route {
    let Route { name, edge, live, standby, standby_probe, rejects } = route;
    let program = |words: Vec<String>| -> Vec<String> { words.into_iter().take(1).collect() };
    let edge = match edge {
        Edge::Command { set, get } => Edge::Command { set: program(set), get: get.map(program) },
        Edge::Haproxy { sockets: _, backend: _ }
        | Edge::YandexAlb { backend_group: _, load_balancer: _ }
        | Edge::Httproute { namespace: _, name: _, rule: _ }
        | Edge::Manual => edge,
    };
    Route { name, edge, live, standby, standby_probe: standby_probe.as_deref().map(public_url), rejects }
}

pub fn listed(traffic: &Traffic) -> Traffic {
    let Traffic { route, from, floor, gates, is_retreat, unredacted: _ } = traffic.clone();
    let split = |Split { percent, weights }: Split| Split { percent, weights };
    let source = |Prometheus { url, token_file, query, max, requests_query, share_query }: Prometheus| Prometheus {
        url: public_url(&url),
        token_file,
        query,
        max,
        requests_query,
        share_query,
    };
    let gates = gates.map(|gates| {
        let Gates { soak_seconds, max_error_percent, min_requests, prometheus, probe, person, known_findings } = gates;
        let (prometheus, probe) = (prometheus.map(source), probe.as_deref().map(public_url));
        Gates { soak_seconds, max_error_percent, min_requests, prometheus, probe, person, known_findings }
    });
    let route = without_arguments(route);
    Traffic { route, from: split(from), floor: split(floor), gates, is_retreat, unredacted: None }
}

impl Wire for Route {
    fn write(&self, out: &mut Out) {
        write_as_in_the_journal(&without_arguments(self.clone()), out);
    }

    fn read(value: &Value) -> Option<Self> {
        read_as_in_the_journal(value)
    }
}
