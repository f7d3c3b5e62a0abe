use super::*;
use crate::rules::etcd::restore_open;
use crate::sources::hosts::unseen_api_servers;

rule! {
    /// Nothing listens on the API server's port on a host of `--ssh`.
    ///
    /// It is critical if no API server is left, and a warning if another may still serve.
    ///
    /// What to do: read its last lines with `quorate logs`, and check etcd's quorum and the kubelet.
    code: "api-server-down",
    needs: [HOSTS],
    caused_by: [restore_open] if |_, _, _| true,
}

fn check(cx: &Context) -> Option<Finding> {
    let hosts = |listens| cx.world.reached_hosts().filter(move |(_, host)| host.api_server_listens == Some(listens));
    let down: Vec<_> = hosts(false).map(|(_, host)| &host.hostname).collect();
    let subject = format!("Node/{}", down.first()?);
    let another_may_serve =
        cx.world.api.freshness(cx.now).is_current() || hosts(true).next().is_some() || unseen_api_servers(cx).is_some();
    let not_running = format!("kube-apiserver is not running on {}", names(&down, 5));
    let (severity, summary) = match another_may_serve {
        true => (Warning, not_running),
        false => (Critical, format!("The Kubernetes API is down: {not_running}")),
    };
    let finding = Finding::new(CODE, severity, subject, summary)
        .also_about("Node", down)
        .evidence(["The node has its manifest, but nothing listens on its port.".into()])
        .fix("Read its last lines in the Logs pane or with `quorate logs`, and check etcd's quorum and the kubelet.");
    Some(finding)
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let stop = |world: &mut World, host| world.edit_host(host, |host| host.api_server_listens = Some(false));
    test.fires(Warning, "is not running on cp-1", |world| stop(world, "cp-1"));
    test.fires(Critical, "The Kubernetes API is down", |world| {
        ["cp-1", "cp-2", "cp-3"].into_iter().for_each(|host| stop(world, host));
        world.put(Event::Probe(Err(failure(Problem::Refused))));
    });
    test.follows(restore_open::CODE, |world| {
        stop(world, "cp-1");
        restore_open::begin(world);
    });
    test.quiet("a host that cannot be reached proves nothing", |world| {
        world.put(Event::Host("cp-1".into(), Err(failure(Problem::TimedOut))));
    });
}
