use super::prelude::*;

pub static API_SERVER_LOG: Source = Source {
    name: "api-server-log",
    reads: "The end of the API server's log, for slow writes, failed webhook calls and failed lists. With `dns-and-webhooks`.",
    via: Via::ApiServer,
    permissions: &["{apiGroups: [''], resources: [pods, pods/log], verbs: [get, list, watch]}"],
    status,
    ..Source::DEFAULT
};

fn status(&Facts { world, .. }: &Facts, status: &mut Status) {
    let has_pod = world.pods_of(PodRole::ControlPlane).any(|pod| pod.app == "kube-apiserver");
    let version = world.version.as_deref().and_then(Version::parse);
    status.incomplete_unless(has_pod, "the API server's log cannot be read");
    status.incomplete_unless(version.is_some(), "the API server's version is not known");
    let why = "from Kubernetes 1.31, the API server does not log slow writes by default";
    status.incomplete_unless(version.is_none_or(|it| it.minor < 31), why);
}
