use super::prelude::*;
use crate::analysis::install::Programmer;
use crate::analysis::network::Network;

pub static ROUTE_REACH: Source = Source {
    name: "route-reach",
    reads: "Nothing of its own. It is which node learns whose routes, worked out from the Nodes and Calico.",
    via: Via::ApiServerOrEtcd,
    status,
    doctor: Some(|_| Vec::new()),
    ..Source::DEFAULT
};

pub const LABEL: &str = "Route reach";

fn status(&Facts { world, network, .. }: &Facts, status: &mut Status) {
    let no_peers =
        || Failure::new(Problem::NotConfigured, "the files hold no BGPPeer or BGPConfiguration", "Add them.");
    let why = why_unknown(network).or_else(|| network.peers_may_be_elsewhere(world).then(no_peers));
    // Without BIRD, there are no sessions to predict routes from.
    let hides_nothing = !world.runs_bird() && why.as_ref().is_some_and(|why| why.problem.is_absence());
    status.gap(LABEL, why);
    status.why_incomplete.take_if(|_| hides_nothing);
}

pub fn why_unknown(network: &Network) -> Option<Failure> {
    let routing = network.routing.as_ref()?;
    let not_configured = |detail: &str, next_step| Some(Failure::new(Problem::NotConfigured, detail, next_step));
    for pool in routing.pools.values().filter(|pool| pool.for_workloads) {
        if let Programmer::Unknown(why) = routing.programmer(pool) {
            return Some(why);
        }
    }
    if !routing.install.runs_bird() {
        return not_configured("Calico runs without BGP here", "Nothing to do.");
    }
    if network.planes.is_empty() {
        return not_configured(
            "no node has a Calico BGP address",
            "If Calico should use BGP, check the calico-node pods.",
        );
    }
    let unknowable = network.planes.iter().map(|plane| Some(plane.reach.as_ref()?.unknowable)).sum();
    match (unknowable, routing.peers.values().filter(|peer| peer.has_filters).count()) {
        (None, _) => {
            let detail = "the nodes peer in too many different ways to work out their routes";
            Some(Failure::new(Problem::Unreadable, detail, "Check the observed sessions instead."))
        }
        (Some(0), 0) => None,
        (Some(0), filtered) => not_configured(
            &format!("BGPFilters on {} may hold routes back", count(filtered, "BGPPeer")),
            "Check the observed route counts instead.",
        ),
        (Some(pairs), _) => not_configured(
            &format!("routes for {} node pairs depend on routers outside the cluster", text::number(pairs)),
            "Check the observed sessions and route counts instead.",
        ),
    }
}
