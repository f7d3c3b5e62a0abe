use super::prelude::*;
use crate::analysis::traffic;

pub static TRAFFIC: Source = Source {
    name: "traffic",
    reads: "The weights and the servers of each route in the settings. Every 20 s, or 5 s for HAProxy.",
    permissions: &["{apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, list, watch]}"],
    status,
    doctor: Some(doctor),
    time_out,
    ..Source::DEFAULT
};

fn status(&Facts { world, .. }: &Facts, status: &mut Status) {
    let why = |outcome: &Result<Instance, Failure>| match outcome {
        Err(failure) => Some(failure.clone()),
        Ok(Instance { unconfirmed: Some(why), .. }) => {
            Some(Failure::new(Problem::NoData, why, "Check the HTTPRoute's status and the gateway's controller."))
        }
        Ok(Instance { health_unread: Some(why), .. }) => {
            Some(Failure::new(Problem::NoData, why, "Without that, the health of its servers is not known."))
        }
        Ok(_) => None,
    };
    for (route, reading) in world.traffic.values() {
        let failure = match route.edge.can_be_read() {
            true => reading.value.iter().flat_map(|instances| instances.iter()).find_map(why),
            false => Some(Failure::new(Problem::NotConfigured, "its edge cannot be read", "Check its share by hand.")),
        };
        status.gap(format!("Traffic {}", route.name), failure);
        status.loading("load balancers", reading.is_loading());
    }
    status.require(!world.traffic.is_empty(), "the settings have no route");
}

fn doctor(facts: &Facts) -> Vec<Row> {
    let read = traffic::rows(facts.world).into_iter().filter(|(is_read, _)| *is_read);
    let row = |(_, [name, place, share, ..]): (_, [String; 5])| {
        Row::new(&format!("Traffic {name}"), Ok(format!("{share} on {place}")))
    };
    TRAFFIC.gap_rows(facts).chain(read.map(row)).collect()
}

fn time_out(world: &World, late: &Failure) -> Vec<Event> {
    let loading = world.traffic.iter().filter(|(_, (_, reading))| reading.is_loading());
    let asked = world.api.first_asked.unwrap_or_default();
    loading.map(|(name, _)| Event::Route { name: name.clone(), reading: vec![Err(late.clone())], asked }).collect()
}
