use super::prelude::*;

pub static YANDEX_CLOUD: Source = Source {
    name: "yandex-cloud",
    reads: "The folder's network load balancers, target groups, VMs, security groups and route tables. Every 20 s.",
    status,
    doctor: Some(doctor),
    time_out: |world, late| {
        Vec::from_iter(world.cloud.fail_if_loading(late).filter(|_| world.wants_balancers).map(Event::Cloud))
    },
    ..Source::DEFAULT
};

const LABEL: &str = "Yandex Cloud";

fn status(&Facts { world, .. }: &Facts, status: &mut Status) {
    let cloud = &world.cloud;
    status.gap(LABEL, failure(world));
    for (what, why) in cloud.value.iter().flat_map(|it| &it.unread) {
        status.gap(format!("Balancers: {what}"), Some(why.clone()));
    }
    status.loading("load balancers", world.wants_balancers && cloud.value.is_none() && cloud.failure.is_none());
    status.require(cloud.value.is_some(), "the load balancers were not read");
}

/// Where the cloud is not configured, it suggests flags from the controller's own settings.
pub fn failure(world: &World) -> Option<Failure> {
    let mut failure = world.cloud.failure.clone()?;
    if failure.problem != Problem::NotConfigured {
        return Some(failure);
    }
    let controller = world.exposure.value.as_ref().and_then(|it| it.controller.as_ref());
    let of_a_node = world.nodes.iter().find_map(|node| match node.provider_id() {
        ProviderId::Named { folder, .. } => Some(folder.to_owned()),
        _ => None,
    });
    let flag = |name: &str, value: &String| format!(" --yandex-{name} {}", text::shell_word(value));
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

fn doctor(facts: &Facts) -> Vec<Row> {
    let read =
        facts.world.cloud.value.iter().map(|it| format!("{} in {}", count(it.balancers.len(), "balancer"), it.folder));
    read.map(|detail| Row::new(LABEL, Ok(detail))).chain(YANDEX_CLOUD.gap_rows(facts)).collect()
}
