//! Where the API server keeps each resource, below its prefix.

use quorate_core::model::ObjectRef;

use super::schema::is_built_in;

pub const SECRETS: &str = "secrets/";
pub const DEFINITIONS: &str = "apiextensions.k8s.io/customresourcedefinitions/";

/// Built-in resources whose folder is not their name.
const RENAMED: [(&str, &str); 6] = [
    ("nodes", "minions"),
    ("services", "services/specs"),
    ("endpoints", "services/endpoints"),
    ("ingresses", "ingress"),
    ("replicationcontrollers", "controllers"),
    ("podsecuritypolicies", "podsecuritypolicy"),
];

/// What the cluster writes again by itself within moments, and what is not an object.
const TRANSIENT: [&str; 8] = [
    "events/",
    "leases/",
    "masterleases/",
    "peerserverleases/",
    "ranges/",
    "services/endpoints/",
    "endpointslices/",
    "ipaddresses/",
];

/// What controllers and network plugins keep for themselves.
const ROUTINE: [&str; 10] = [
    "blockaffinities",
    "caliconodestatuses",
    "certificatesigningrequests",
    "ciliumendpoints",
    "ciliumidentities",
    "csinodes",
    "csistoragecapacities",
    "ipamblocks",
    "ipamhandles",
    "volumeattachments",
];

/// It ends in a slash.
pub fn folder(group: &str, plural: &str) -> String {
    match is_built_in(group) {
        true => format!("{}/", RENAMED.iter().find(|(name, _)| *name == plural).map_or(plural, |(_, folder)| folder)),
        false => format!("{group}/{plural}/"),
    }
}

/// Without a name, it is what the keys of that kind and namespace begin with.
pub fn of(object: &ObjectRef) -> String {
    let namespace = object.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    format!("{}{namespace}{}", folder(object.group(), &object.plural), object.name)
}

/// The folder that a key is in.
pub fn folder_of(key: &str) -> Option<&str> {
    let (first, rest) = key.split_once('/')?;
    let second = if first.contains('.') || first == "services" { rest.find('/')? + 1 } else { 0 };
    key.get(..first.len() + 1 + second)
}

pub fn plural(folder: &str) -> &str {
    let folder = folder.trim_end_matches('/');
    let renamed = RENAMED.iter().find(|(_, known)| *known == folder).map(|(name, _)| *name);
    renamed.or(folder.rsplit('/').next()).unwrap_or(folder)
}

pub fn is_routine(folder: &str) -> bool {
    ROUTINE.contains(&plural(folder))
}

pub fn is_transient(key: &str) -> bool {
    TRANSIENT.iter().any(|folder| key.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_leads_back_to_its_folder() {
        let kinds = [("", "nodes"), ("", "services"), ("apps", "deployments"), ("autoscaling.k8s.io", "pods")];
        let folders = kinds.map(|(group, plural)| folder(group, plural));
        assert_eq!(folders, ["minions/", "services/specs/", "deployments/", "autoscaling.k8s.io/pods/"]);
        for folder in folders {
            assert_eq!(folder_of(&format!("{folder}a.b/c")), Some(folder.as_str()));
        }
        assert_eq!((folder_of("health"), folder_of("services/x")), (None, None));
    }
}
