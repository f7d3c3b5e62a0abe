//! The weights of one rule of a Gateway API HTTPRoute.

use quorate_core::model::{Edge, Failure, Instance, ObjectRef, Route, Server, Weights, invalid};
use serde_json::{Value, json};

use super::write_conflict;
use crate::json::{items, text};
use crate::kubernetes::{Api, Write, endpoints};

struct Rule {
    id: ObjectRef,
    object: Value,
    index: usize,
}

impl Rule {
    async fn find(api: &Api, route: &Route) -> Result<Self, Failure> {
        let Edge::Httproute { namespace, name, rule } = &route.edge else {
            return Err(invalid("this route is not an HTTPRoute", "Report this as a bug."));
        };
        let id = ObjectRef::of("gateway.networking.k8s.io/v1", "HTTPRoute", Some(namespace), name);
        let absent = || invalid(format!("there is no {id}"), "Check its name, and --context.");
        let object = api.object(&id).await?.ok_or_else(absent)?;
        let holds_all =
            |rule: &Value| route.servers().all(|name| items(&rule["backendRefs"]).iter().any(|it| it["name"] == *name));
        let rules = items(&object["spec"]["rules"]).iter().enumerate();
        let fitting: Vec<_> =
            rules.filter(|(i, it)| rule.is_none_or(|rule| rule == *i) && holds_all(it)).map(|(i, _)| i).collect();
        match fitting[..] {
            [index] => Ok(Self { id, object, index }),
            [] => Err(invalid(
                format!("no such rule of {id} has all of `live` and `standby` among its backendRefs"),
                "Add the standby to the rule, with weight 0.",
            )),
            _ => Err(invalid(format!("the rules {fitting:?} of {id} all fit"), "Choose one with --rule.")),
        }
    }

    fn backends(&self) -> &[Value] {
        items(&self.object["spec"]["rules"][self.index]["backendRefs"])
    }
}

fn weight(backend: &Value) -> u32 {
    backend["weight"].as_u64().map_or(1, |weight| weight.try_into().unwrap_or(u32::MAX))
}

pub async fn read(api: &Api, route: &Route) -> Result<Instance, Failure> {
    let (rule, mut instance) = (Rule::find(api, route).await?, Instance::default());
    for backend in rule.backends() {
        let name = text(&backend["name"]).unwrap_or_default();
        let namespace = backend["namespace"].as_str().or(rule.id.namespace.as_deref()).unwrap_or_default();
        let up = match backend["kind"].as_str().unwrap_or("Service") {
            "Service" => {
                let read = endpoints::backend(api, namespace, &name).await;
                read.map_err(|why| instance.health_unread = Some(why.detail)).ok().flatten().map(|it| it.ready > 0)
            }
            _ => None,
        };
        if instance.servers.insert(name.clone(), Server { weight: weight(backend), up, ..Server::default() }).is_some()
        {
            instance.flaws.push(format!("the rule names {name} twice"));
        }
    }
    read_status(&rule, &mut instance);
    Ok(instance)
}

/// A gateway may fill in defaults, and may report on all of its listeners at once.
fn is_about(status: &Value, parent: &Value, namespace: &str) -> bool {
    let own = &status["parentRef"];
    let is_equal =
        |key: &str, default: &str| own[key].as_str().unwrap_or(default) == parent[key].as_str().unwrap_or(default);
    let covers = |key: &str| own[key].is_null() || parent[key].is_null() || own[key] == parent[key];
    is_equal("name", "")
        && is_equal("namespace", namespace)
        && is_equal("kind", "Gateway")
        && covers("sectionName")
        && covers("port")
}

/// The weights are in effect only once every parent has accepted this generation.
fn read_status(rule: &Rule, instance: &mut Instance) {
    let (object, namespace) = (&rule.object, rule.id.namespace.as_deref().unwrap_or_default());
    let statuses = items(&object["status"]["parents"]);
    // A route without parentRefs may have a default Gateway.
    let parents: Vec<_> = match items(&object["spec"]["parentRefs"]) {
        [] => statuses.iter().map(|it| &it["parentRef"]).collect(),
        named => named.iter().collect(),
    };
    let mut doubts = Vec::from_iter(parents.is_empty().then(|| "no gateway has accepted the HTTPRoute".to_owned()));
    for parent in parents {
        let gateway = text(&parent["name"]).map_or("its gateway".into(), |name| format!("the gateway {name}"));
        let own = statuses.iter().filter(|it| is_about(it, parent, namespace)).flat_map(|it| items(&it["conditions"]));
        let current: Vec<_> = own.filter(|it| it["observedGeneration"] == object["metadata"]["generation"]).collect();
        for condition in &current {
            let [kind, status, reason] =
                ["type", "status", "reason"].map(|key| text(&condition[key]).unwrap_or_default());
            let said = format!("{gateway} says {kind} is {status} ({reason})");
            match (kind.as_str(), status.as_str()) {
                ("Accepted" | "ResolvedRefs", "True") => {}
                ("Accepted" | "ResolvedRefs", "False") | ("PartiallyInvalid", "True") => instance.flaws.push(said),
                ("Accepted" | "ResolvedRefs", _) => doubts.push(said),
                _ => {}
            }
        }
        if !current.iter().any(|it| it["type"] == "Accepted" && it["status"] == "True") {
            let refusal = instance.flaws.last().cloned();
            doubts.push(refusal.unwrap_or(format!("{gateway} has not accepted this generation of the HTTPRoute")));
        }
    }
    instance.unconfirmed = doubts.into_iter().next();
}

/// All weights in one write, with the object's labels.
pub async fn patch(
    api: &Api,
    route: &Route,
    before: &Weights,
    writes: &[(String, u32)],
) -> Result<(Write, Value), Failure> {
    let (rule, mut operations) = (Rule::find(api, route).await?, Vec::new());
    for (i, backend) in rule.backends().iter().enumerate() {
        let name = backend["name"].as_str().unwrap_or_default();
        if before.get(name).is_some_and(|before| *before != weight(backend)) {
            return Err(write_conflict());
        }
        let path = format!("/spec/rules/{}/backendRefs/{i}/weight", rule.index);
        let own = writes.iter().find(|(server, _)| server == name);
        operations.extend(own.map(|(_, weight)| json!({ "op": "add", "path": path, "value": weight })));
    }
    Ok((Write::patch(&rule.id, &rule.object, operations), rule.object["metadata"]["labels"].clone()))
}
