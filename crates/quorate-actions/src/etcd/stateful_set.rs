//! What a StatefulSet says about the etcd in it.

use std::collections::BTreeSet;

use quorate_backends::etcd::hosted::Pods;
use quorate_backends::json::{controller, items, text};
use quorate_backends::kubernetes::Api;
use quorate_core::model::text::names;
use quorate_core::model::{Failure, Guard, MemberPod, ObjectRef, invalid};
use serde_json::Value;

use super::guards::fail_on;

pub const REVISION_LABEL: &str = "controller-revision-hash";

pub struct StatefulSet<'a> {
    pub object: &'a Value,
    /// The place of etcd's container in the template.
    pub index: usize,
}

pub fn revision_of(pod: &Value) -> &str {
    pod["metadata"]["labels"][REVISION_LABEL].as_str().unwrap_or_default()
}

impl<'a> StatefulSet<'a> {
    pub fn new(object: &'a Value) -> Result<Self, Failure> {
        let containers = items(&object["spec"]["template"]["spec"]["containers"]);
        let holds = |field: &str, word: &str| {
            containers.iter().position(|it| it[field].as_str().is_some_and(|text| text.contains(word)))
        };
        let named = containers.iter().position(|container| container["name"] == "etcd");
        let index = named
            .or_else(|| holds("image", "etcd"))
            .or_else(|| holds("name", "etcd"))
            .or((containers.len() == 1).then_some(0));
        let none = || invalid("no container of that StatefulSet is named etcd or has an etcd image", "Check its name.");
        Ok(Self { object, index: index.ok_or_else(none)? })
    }

    pub fn pod_spec(&self) -> &'a Value {
        &self.object["spec"]["template"]["spec"]
    }

    pub fn container(&self) -> &'a Value {
        &self.pod_spec()["containers"][self.index]
    }

    pub fn container_name(&self) -> String {
        text(&self.container()["name"]).unwrap_or_default()
    }

    pub fn resources(&self) -> &'a Value {
        &self.container()["resources"]
    }

    pub fn replicas(&self) -> usize {
        self.object["spec"]["replicas"].as_u64().unwrap_or(1) as usize
    }

    /// The revision that new pods get, once the controller has seen the template as it is.
    pub fn revision(&self) -> Option<&'a str> {
        let status = &self.object["status"];
        status["updateRevision"]
            .as_str()
            .filter(|_| status["observedGeneration"] == self.object["metadata"]["generation"])
    }

    /// One of etcd's settings, from a flag, a flag inside a script, or its environment variable.
    fn setting(&self, flag: &str) -> Option<String> {
        let container = self.container();
        let lines = items(&container["command"]).iter().chain(items(&container["args"])).filter_map(Value::as_str);
        let mut words =
            lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || c == '=')).filter(|word| !word.is_empty());
        let variable = format!("ETCD_{}", flag.to_uppercase().replace('-', "_"));
        let from_flag = words.find(|word| word.strip_prefix("--") == Some(flag)).and_then(|_| words.next());
        let from_variable =
            || items(&container["env"]).iter().find(|it| it["name"] == variable.as_str())?["value"].as_str();
        from_flag.or_else(from_variable).map(|value| value.trim_matches(['"', '\'']).to_owned())
    }

    pub fn pods(&self) -> Pods {
        let (metadata, spec) = (&self.object["metadata"], &self.object["spec"]);
        let urls = self.setting("listen-client-urls").unwrap_or_default();
        let url = urls.split(',').next().unwrap_or_default();
        let labels = spec["selector"]["matchLabels"].as_object().into_iter().flatten();
        let terms: Vec<_> =
            labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
        let name = text(&metadata["name"]).unwrap_or_default();
        Pods {
            namespace: text(&metadata["namespace"]).unwrap_or_default(),
            service: text(&spec["serviceName"]).unwrap_or_else(|| name.clone()),
            name,
            selector: terms.join(","),
            container: self.container_name(),
            port: url.rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(2379),
            tls: url.starts_with("https") || (!url.starts_with("http") && self.setting("cert-file").is_some()),
        }
    }

    /// A new pod starts empty unless the data is on a volume that outlives the old one.
    pub fn storage(&self) -> Guard {
        let is_claim = |name: &Value| {
            items(&self.object["spec"]["volumeClaimTemplates"]).iter().any(|it| it["metadata"]["name"] == *name)
        };
        let is_of_kind = |mount: &Value, kind: &str| {
            let volume = items(&self.pod_spec()["volumes"]).iter().find(|volume| volume["name"] == mount["name"]);
            volume.is_some_and(|it| it[kind].is_object())
        };
        let lasts = |mount: &Value| {
            is_claim(&mount["name"]) || is_of_kind(mount, "persistentVolumeClaim") || is_of_kind(mount, "hostPath")
        };
        let is_on_host = |mount: &Value| is_of_kind(mount, "hostPath") && self.pod_spec()["nodeName"].is_null();
        let mounts = items(&self.container()["volumeMounts"]);
        let path = |mount: &'a Value| mount["mountPath"].as_str().unwrap_or_default().trim_end_matches('/');
        let lost = "A member that comes back empty cannot rejoin, and its data is gone.";
        let Some(folder) = self.setting("data-dir").filter(|folder| folder.starts_with('/')) else {
            return match mounts.iter().any(lasts) {
                true => Guard::unknown(
                    "storage",
                    "The template does not say where etcd keeps its data. Check that it is on the persistent volume.",
                ),
                false => Guard::fail("storage", format!("etcd's container has no persistent volume. {lost}")),
            };
        };
        let holders = mounts.iter().filter(|mount| format!("{folder}/").starts_with(&format!("{}/", path(mount))));
        match holders.max_by_key(|mount| path(mount).len()) {
            Some(mount) if lasts(mount) && is_on_host(mount) => Guard::unknown(
                "storage",
                format!("{folder} is on a host path. Check that each pod can only return to its own node. {lost}"),
            ),
            Some(mount) if lasts(mount) => Guard::pass("storage", format!("{folder} outlives the pod.")),
            Some(mount) => {
                Guard::fail("storage", format!("{folder} is on {}, an emptyDir or similar. {lost}", mount["name"]))
            }
            None => Guard::fail("storage", format!("{folder} is not on a volume. {lost}")),
        }
    }

    pub fn owner(&self) -> Guard {
        let fault = controller(self.object)
            .map(|owner| format!("{owner} controls it, and may revert it or roll the pods in its own order."));
        fail_on("owner", fault, "No operator controls it.")
    }

    /// Under `OrderedReady` a pod is made again only while all before it are Ready, and without quorum none is.
    pub fn order(&self, pods: &[(MemberPod, Value)], replaced: &str) -> Guard {
        let place = self.pods();
        let is_in_the_way =
            |pod: &&MemberPod| place.ordinal(&pod.name) < place.ordinal(replaced) && (!pod.ready || pod.terminating);
        let earlier = pods.iter().map(|(pod, _)| pod).find(is_in_the_way);
        match earlier.filter(|_| self.object["spec"]["podManagementPolicy"] != "Parallel") {
            None => Guard::pass("order", "The controller will recreate the pod at once."),
            Some(pod) => Guard::fail(
                "order",
                format!(
                    "Under OrderedReady, {replaced} would not be recreated until {} is Ready. To lift that, delete the StatefulSet with --cascade=orphan and create it with podManagementPolicy: Parallel.",
                    pod.name
                ),
            ),
        }
    }

    /// A new pod gets the whole template, so whatever else waits in it would be rolled out unannounced.
    pub async fn pending_changes(&self, api: &Api, pods: &[(MemberPod, Value)], but_resources: bool) -> Guard {
        let Some(wanted) = self.revision() else {
            return Guard::unknown(
                "template",
                "The controller manager has not caught up with this StatefulSet. Is it running?",
            );
        };
        let behind: BTreeSet<_> = pods.iter().map(|(_, pod)| revision_of(pod)).filter(|it| *it != wanted).collect();
        let template = |revision| self.template(api, revision, but_resources);
        for revision in behind {
            let (old, new) = match tokio::try_join!(template(revision), template(wanted)) {
                Ok(both) => both,
                Err(failure) => return Guard::unread("template", &failure),
            };
            let fields = differing(&old, &new, "");
            if !fields.is_empty() {
                let detail =
                    format!("Other changes wait in the template, and would be rolled out too: {}.", names(&fields, 4));
                return Guard::fail("template", detail);
            }
        }
        Guard::pass("template", "No other change waits in the template.")
    }

    async fn template(&self, api: &Api, revision: &str, but_resources: bool) -> Result<Value, Failure> {
        let stored =
            ObjectRef::of("apps/v1", "ControllerRevision", self.object["metadata"]["namespace"].as_str(), revision);
        let detail = format!("the revision {revision} that a pod was made from is gone");
        let gone = || invalid(detail, "Compare the pods with the template.");
        let mut template = api.object(&stored).await?.ok_or_else(gone)?["data"]["spec"]["template"].clone();
        if let Some(resources) =
            template.pointer_mut(&format!("/spec/containers/{}/resources", self.index)).filter(|_| but_resources)
        {
            resources.take();
        }
        Ok(template)
    }
}

/// The paths at which two documents differ. Null and absent are alike: releases differ in which they write.
fn differing(a: &Value, b: &Value, path: &str) -> Vec<String> {
    match (a, b) {
        _ if a == b => Vec::new(),
        (Value::Object(left), Value::Object(right)) => {
            let keys: BTreeSet<_> = left.keys().chain(right.keys()).collect();
            keys.into_iter().flat_map(|key| differing(&a[key], &b[key], &format!("{path}.{key}"))).collect()
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            (0..left.len()).flat_map(|i| differing(&left[i], &right[i], &format!("{path}[{i}]"))).collect()
        }
        _ => vec![path.trim_start_matches('.').to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use quorate_core::model::Verdict;

    fn set(mut container: Value) -> Value {
        container["name"] = "etcd".into();
        container["volumeMounts"] =
            json!([{"name": "data", "mountPath": "/var/lib/etcd/"}, {"name": "tmp", "mountPath": "/var/lib/etcd/tmp"}]);
        json!({"metadata": {"name": "kv"}, "spec": {
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
            "template": {"spec": {"containers": [{"name": "exporter"}, container], "volumes": [{"name": "tmp", "emptyDir": {}}]}},
        }})
    }

    #[test]
    fn the_data_folder_is_found_in_every_usual_spelling() {
        for (container, verdict) in [
            (json!({"args": ["--data-dir=/var/lib/etcd"]}), Verdict::Pass),
            (json!({"command": ["etcd", "--data-dir", "/var/lib/etcd/x"]}), Verdict::Pass),
            (json!({"command": ["sh", "-c", "exec etcd \\\n  --data-dir \"/var/lib/etcd/x\""]}), Verdict::Pass),
            (json!({"env": [{"name": "ETCD_DATA_DIR", "value": "/var/lib/etcd/x"}]}), Verdict::Pass),
            (json!({"args": ["--data-dir=/var/lib/etcd/tmp/x"]}), Verdict::Fail),
            (json!({"args": ["--data-dir=/var/lib/etcd-data"]}), Verdict::Fail),
            (json!({"args": ["--data-dir=$(FOLDER)"]}), Verdict::Unknown),
        ] {
            assert_eq!(StatefulSet::new(&set(container.clone())).unwrap().storage().verdict, verdict, "{container}");
        }
    }

    #[test]
    fn the_client_port_and_tls_come_from_the_listen_urls() {
        let object =
            set(json!({"env": [{"name": "ETCD_LISTEN_CLIENT_URLS", "value": "https://0.0.0.0:12379,http://[::1]:1"}]}));
        let pods = StatefulSet::new(&object).unwrap().pods();
        assert_eq!((pods.port, pods.tls), (12_379, true));
    }
}
