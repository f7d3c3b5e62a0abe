use super::prelude::*;

pub static ADMISSION_POLICIES: Source = Source {
    name: "admission-policies",
    reads: "Every ValidatingAdmissionPolicyBinding, and the metadata of every ValidatingAdmissionPolicy. Watched.",
    via: Via::ApiServer,
    watches: &[
        Kind::new("Policy bindings", "validatingadmissionpolicybindings.admissionregistration.k8s.io", keep),
        Kind {
            only_metadata: true,
            ..Kind::new("Admission policies", "validatingadmissionpolicies.admissionregistration.k8s.io", keep)
        },
    ],
    may_be_hidden: true,
    ..Source::DEFAULT
};

pub const SUSPENDED_ANNOTATION: &str = "quorate/suspended";
const RECENT_SECONDS: f64 = 3_600.0;

/// A policy, or one of its bindings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub name: String,
    pub binding: Option<String>,
    pub changed: Option<LastChange>,
    pub is_suspended: bool,
    pub suspended: Option<LastChange>,
}

impl Kept for Policy {
    const SOURCE: &'static Source = &ADMISSION_POLICIES;
}

fn keep(object: &Value) -> Option<Fields> {
    let (bound, mark) =
        (json::text(&object["spec"]["policyName"]), &object["metadata"]["annotations"][SUSPENDED_ANNOTATION]);
    let denies = json::items(&object["spec"]["validationActions"]).iter().any(|action| action == "Deny");
    Some(Fields::of(Policy {
        binding: bound.is_some().then(|| json::key(object)),
        changed: LastChange::of(object, "/f:spec"),
        is_suspended: bound.is_some() && mark.is_string() && !denies,
        suspended: mark.as_str().and_then(LastChange::of_mark),
        name: bound.unwrap_or_else(|| json::key(object)),
    }))
}

/// Of the policy or of a binding of it, within the last hour.
pub fn recent_change<'a>(facts: &Facts<'a>, name: &str) -> Option<&'a LastChange> {
    let changes = facts.world.all::<Policy>().filter(|it| it.name == name).flat_map(|it| &it.changed);
    changes.max_by_key(|it| it.at).filter(|it| facts.seconds_since(it.at) < RECENT_SECONDS)
}
