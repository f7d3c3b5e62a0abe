//! The weights of one rule of a Gateway API HTTPRoute.

use serde_json::{Value, json};

use super::{overtaken, unfit};
use crate::backend::json::{items, text};
use crate::backend::kubernetes::{Api, Write, endpoints};
use crate::model::{Edge, Failure, Instance, ObjectRef, Route, Server, Weights};

struct Rule {
    id: ObjectRef,
    object: Value,
    index: usize,
}

impl Rule {
    async fn find(api: &Api, route: &Route) -> Result<Self, Failure> {
        let Edge::Httproute { namespace, name, rule } = &route.edge else {
            return Err(unfit("this route is no HTTPRoute", "Report this as a bug."));
        };
        let id = ObjectRef::of("gateway.networking.k8s.io/v1", "HTTPRoute", Some(namespace), name);
        let absent = || unfit(format!("there is no {id}"), "Check its name, and --context.");
        let object = api.object(&id).await?.ok_or_else(absent)?;
        let holds_all =
            |rule: &Value| route.servers().all(|name| items(&rule["backendRefs"]).iter().any(|it| it["name"] == *name));
        let rules = items(&object["spec"]["rules"]).iter().enumerate();
        let fitting: Vec<_> =
            rules.filter(|(i, it)| rule.is_none_or(|rule| rule == *i) && holds_all(it)).map(|(i, _)| i).collect();
        match fitting[..] {
            [index] => Ok(Self { id, object, index }),
            [] => Err(unfit(
                format!("no such rule of {id} has all of `live` and `standby` among its backendRefs"),
                "Add the standby to the rule, with weight 0.",
            )),
            _ => Err(unfit(format!("the rules {fitting:?} of {id} all fit"), "Choose one with --rule.")),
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
            "Service" => endpoints::backend(api, namespace, &name).await.ok().flatten().map(|it| it.ready > 0),
            _ => None,
        };
        if instance.servers.insert(name.clone(), Server { weight: weight(backend), up, ..Server::default() }).is_some()
        {
            instance.flaws.push(format!("the rule names {name} twice"));
        }
    }
    let conditions: Vec<_> =
        items(&rule.object["status"]["parents"]).iter().flat_map(|it| items(&it["conditions"])).collect();
    let is_current = |it: &&&Value| it["observedGeneration"] == rule.object["metadata"]["generation"];
    for it in conditions.iter().filter(is_current).filter(|it| it["status"] == "False") {
        if let Some(kind @ ("Accepted" | "ResolvedRefs")) = it["type"].as_str() {
            instance
                .flaws
                .push(format!("its gateway says {kind} is False: {}", text(&it["reason"]).unwrap_or_default()));
        }
    }
    if !conditions.iter().any(|it| is_current(&it)) {
        instance.unconfirmed = Some("no gateway has accepted this generation of the HTTPRoute".into());
    }
    Ok(instance)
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
            return Err(overtaken());
        }
        let path = format!("/spec/rules/{}/backendRefs/{i}/weight", rule.index);
        let own = writes.iter().find(|(server, _)| server == name);
        operations.extend(own.map(|(_, weight)| json!({ "op": "add", "path": path, "value": weight })));
    }
    Ok((Write::patch(&rule.id, &rule.object, operations), rule.object["metadata"]["labels"].clone()))
}
