use super::prelude::*;

pub static CHANGES: Source = Source {
    name: "changes",
    reads: "In the console, once a finding is critical or the timeline is opened: the metadata of the kinds that can take \
            a cluster down, now and in the past, and the old values of what has changed. Again after 5 minutes, or after \
            one if the causes are others.",
    via: Via::ApiServer,
    polls: Some("Changes"),
    is_optional: true,
    permissions: &[
        "{apiGroups: [''], resources: [limitranges, resourcequotas, serviceaccounts], verbs: [get, list, watch]}",
        "{apiGroups: [''], resources: [configmaps], resourceNames: [coredns], verbs: [get, list, watch]}",
        "{apiGroups: [apps], resources: [controllerrevisions, replicasets, statefulsets], verbs: [get, list, watch]}",
        "{apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch]}",
        "{apiGroups: [flowcontrol.apiserver.k8s.io], resources: [prioritylevelconfigurations], verbs: [get, list, watch]}",
        "{apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}",
    ],
    ..Source::DEFAULT
};

impl Kept for ChangeReport {
    const SOURCE: &'static Source = &CHANGES;
}
