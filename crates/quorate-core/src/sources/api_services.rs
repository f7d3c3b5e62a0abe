use super::prelude::*;

pub static API_SERVICES: Source = Source {
    name: "api-services",
    reads: "Every APIService. Watched.",
    via: Via::ApiServer,
    watches: &[Kind::new("APIServices", "apiservices.apiregistration.k8s.io", keep)],
    ..Source::DEFAULT
};

/// Only one that another server answers for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiService {
    pub name: String,
    /// `namespace/name`.
    pub service: String,
    pub unavailable: Option<Unavailable>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unavailable {
    pub reason: String,
    pub message: String,
    pub since: Option<Time>,
}

impl Kept for ApiService {
    const SOURCE: &'static Source = &API_SERVICES;
}

fn keep(object: &Value) -> Option<Fields> {
    let service = &object["spec"]["service"];
    let unavailable =
        json::condition(object, "Available").filter(|it| it["status"] != "True").map(|condition| Unavailable {
            reason: json::text(&condition["reason"]).unwrap_or_default(),
            message: json::message(&condition["message"]).unwrap_or_default(),
            since: json::time(&condition["lastTransitionTime"]),
        });
    let service = format!("{}/{}", json::text(&service["namespace"])?, json::text(&service["name"])?);
    Some(Fields::of(ApiService { name: json::key(object), service, unavailable }))
}

/// A backend that is replaced may be away for this long.
pub const GAP_SECONDS: f64 = 5.0;

pub fn has_just_failed(facts: &Facts) -> bool {
    let mut failed = facts.world.all::<ApiService>().filter_map(|api| api.unavailable.as_ref()?.since);
    failed.any(|at| facts.seconds_since(at) < GAP_SECONDS + 0.5)
}
