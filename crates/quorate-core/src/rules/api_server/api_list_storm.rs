use super::*;
use crate::sources::api_load::{CROWD, PriorityLevel, is_control_plane_user};
use crate::sources::system_workloads::Workload;

rule! {
    /// One client keeps ten or more LIST requests in flight, and that is most of its priority level's load.
    ///
    /// It is critical if requests wait or are rejected, or the API server is slow. Otherwise it is a warning. The
    /// kubelets count as one client. It is not raised in the 35 s after an API server returns, when every client lists.
    ///
    /// What to do: run `quorate throttle USER`, and then stop or roll back the workload that uses that account.
    /// Throttling has no effect on members of `system:masters`.
    code: "api-list-storm",
    needs: [API_LOAD],
}

fn check(cx: &Context) -> Vec<Finding> {
    cx.world.all::<PriorityLevel>().filter_map(|level| judge(cx, level)).collect()
}

fn judge(cx: &Context, level: &PriorityLevel) -> Option<Finding> {
    let total: usize = level.clients.iter().map(|client| client.requests).sum();
    let client = level.clients.first().filter(|it| it.lists >= CROWD && it.lists * 2 > total)?;
    let is_relisting = cx.has_api_just_returned() && !client.user.starts_with("system:serviceaccount:");
    let is_harmful = level.waiting > 0
        || level.rejected_per_second > 0.0
        || !matches!(cx.world.api.freshness(cx.now), Freshness::Live);
    let subject = subject_of_user(&client.user);
    let namespace = subject.strip_prefix("ServiceAccount/").and_then(|key| key.split('/').next());
    let beside = cx.world.all::<Workload>().filter(|it| Some(it.namespace.as_str()) == namespace);
    let changed =
        beside.filter_map(|it| Some((it, it.changed.as_ref().filter(|change| cx.seconds_since(change.at) < 3_600.0)?)));
    let summary = format!(
        "A LIST storm by {} overloads the API server: {} at once to {}",
        client.user,
        count(client.lists, "request"),
        client.asks
    );
    let fix = match namespace {
        Some(name) => format!(
            "Stop or roll back the workload that uses this account. Find it with: kubectl -n {} get daemonsets,deployments",
            shell_word(name)
        ),
        None => "Stop that client.".into(),
    };
    let throttle = (!is_control_plane_user(&client.user))
        .then(|| Offer::new(format!("Throttle {}", client.user), ["throttle", &client.user]));
    let fix = throttle.iter().fold(fix, |then, offer| format!("For relief now: quorate {}. {then}", offer.words()));
    let finding = Finding::new(CODE, if is_harmful { Critical } else { Warning }, &subject, summary)
        .part(&level.name)
        .evidence([format!(
            "In the priority level {}, {} wait, and {:.0} a second are rejected.",
            level.name,
            count(level.waiting, "request"),
            level.rejected_per_second
        )])
        .evidence(
            changed
                .map(|(workload, change)| format!("{} was changed {}.", workload.subject(), change.describe(cx.now))),
        );
    (!is_relisting)
        .then(|| finding.fix(fix).offer(throttle).affects(is_harmful.then_some(ALL_LEASES)).since(Some(level.since)))
}

#[cfg(test)]
pub(super) fn crowd(world: &mut World, lists: &[usize], waiting: usize) {
    let client = |(n, lists): (usize, &usize)| crate::sources::api_load::Client {
        user: format!("system:serviceaccount:telemetry:agent-{n}"),
        requests: *lists,
        lists: *lists,
        asks: "list pods".into(),
    };
    let clients = lists.iter().enumerate().map(client).collect();
    world.keep([PriorityLevel { name: "workload-low".into(), waiting, clients, ..PriorityLevel::default() }]);
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let storm = test.fires(Critical, "90 requests at once to list pods", |world| crowd(world, &[90, 2], 40));
    assert_eq!(storm.subject, "ServiceAccount/telemetry/agent-0");
    test.fires(Warning, "A LIST storm", |world| crowd(world, &[20], 0));
    test.quiet("a busy cluster with many clients", |world| crowd(world, &[12, 11, 9], 0));
}
