use super::prelude::*;

pub static EMERGENCY_CHANGES: Source = Source {
    name: "emergency-changes",
    reads: "Every FlowSchema and ValidatingAdmissionPolicyBinding, for those that quorate has made or changed. Watched.",
    via: Via::ApiServer,
    watches: &[
        Kind::new("FlowSchemas", "flowschemas.flowcontrol.apiserver.k8s.io", throttle),
        Kind::new("Policy bindings", "validatingadmissionpolicybindings.admissionregistration.k8s.io", suspension),
    ],
    may_be_hidden: true,
    ..Source::DEFAULT
};

/// The names of the FlowSchemas and priority levels of `quorate throttle` begin with this.
pub const THROTTLE_PREFIX: &str = "quorate-throttle-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmergencyChange {
    pub name: String,
    pub what: What,
    pub made: Option<LastChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    Throttled { user: String },
    Suspended { policy: String },
}

impl Kept for EmergencyChange {
    const SOURCE: &'static Source = &EMERGENCY_CHANGES;
}

fn keep(object: &Value, annotation: &str, what: What) -> Option<Fields> {
    let mark: Value = object["metadata"]["annotations"][annotation].as_str()?.parse().unwrap_or_default();
    let made = json::time(&mark["at"]).map(|at| LastChange { at, by: json::text(&mark["by"]) });
    Some(Fields::of(EmergencyChange { name: json::key(object), what, made }))
}

fn throttle(schema: &Value) -> Option<Fields> {
    let user = json::text(&schema["spec"]["rules"][0]["subjects"][0]["user"]["name"])?;
    keep(schema, THROTTLED_ANNOTATION, What::Throttled { user })
}

fn suspension(binding: &Value) -> Option<Fields> {
    let denies = json::items(&binding["spec"]["validationActions"]).iter().any(|action| action == "Deny");
    let policy = json::text(&binding["spec"]["policyName"]).filter(|_| !denies)?;
    keep(binding, SUSPENDED_ANNOTATION, What::Suspended { policy })
}

pub const THROTTLED_ANNOTATION: &str = "quorate/throttled";
pub const SUSPENDED_ANNOTATION: &str = "quorate/suspended";
