use super::prelude::*;

pub static API_SERVER_LOG: Source = Source {
    name: "api-server-log",
    reads: "The end of the API server's log, for slow writes and failed webhook calls. With `dns-and-webhooks`.",
    via: Via::ApiServer,
    permissions: &["{apiGroups: [''], resources: [pods, pods/log], verbs: [get, list, watch]}"],
    status,
    ..Source::DEFAULT
};

fn status(&Facts { world, .. }: &Facts, status: &mut Status) {
    let has_pod = world.pods_of(PodRole::ControlPlane).any(|pod| pod.app == "kube-apiserver");
    let logs_slow_writes = world.version.as_deref().and_then(Version::parse).is_some_and(|it| it.minor < 31);
    status.incomplete_unless(has_pod, "the API server's log cannot be read");
    status.incomplete_unless(
        logs_slow_writes,
        "from Kubernetes 1.31, the API server does not log slow writes by default",
    );
}
