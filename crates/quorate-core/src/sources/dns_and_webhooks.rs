use super::prelude::*;

pub static DNS_AND_WEBHOOKS: Source = Source {
    name: "dns-and-webhooks",
    reads: "The endpoints of cluster DNS and of each admission webhook, and what emergency changes have left on \
            objects. Every 30 s, 10 s during trouble, and when a watch shows a change.",
    via: Via::ApiServer,
    permissions: &[
        "{apiGroups: [admissionregistration.k8s.io], verbs: [get, list, watch], resources: \
         [validatingwebhookconfigurations, mutatingwebhookconfigurations]}",
        "{apiGroups: [''], resources: [services, endpoints], verbs: [get, list, watch]}",
        "{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}",
    ],
    status,
    doctor: Some(doctor),
    time_out,
    ..Source::DEFAULT
};

fn unread(world: &World) -> impl Iterator<Item = (&str, &Failure)> {
    world.vitals.iter().flat_map(|vitals| &vitals.unread).map(|(what, why)| (*what, why))
}

fn status(&Facts { world, .. }: &Facts, status: &mut Status) {
    status.add(Unchecked::grouped(unread(world), 3));
    status.require(world.vitals.is_some(), "DNS and the admission webhooks were not read");
}

fn doctor(facts: &Facts) -> Vec<Row> {
    let needs = "list webhook configurations and endpointslices; get services and endpoints";
    unread(facts.world).map(|(what, why)| Row::new(what, Err(why.clone())).needs(needs)).collect()
}

fn time_out(world: &World, late: &Failure) -> Vec<Event> {
    let unread = vec![("DNS and admission webhooks", late.clone())];
    Vec::from_iter(world.vitals.is_none().then(|| Event::Vitals(Vitals { unread, ..Vitals::default() })))
}
