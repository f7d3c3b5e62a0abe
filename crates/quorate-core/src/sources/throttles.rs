use super::prelude::*;

pub static THROTTLES: Source = Source {
    name: "throttles",
    reads: "Every FlowSchema, for those that `quorate throttle` has made. Watched.",
    via: Via::ApiServer,
    watches: &[Kind::new("FlowSchemas", "flowschemas.flowcontrol.apiserver.k8s.io", keep)],
    may_be_hidden: true,
    ..Source::DEFAULT
};

/// The names of its FlowSchemas and priority levels begin with this.
pub const THROTTLE_PREFIX: &str = "quorate-throttle-";
pub const THROTTLED_ANNOTATION: &str = "quorate/throttled";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Throttle {
    pub name: String,
    pub user: String,
    pub made: Option<LastChange>,
}

impl Kept for Throttle {
    const SOURCE: &'static Source = &THROTTLES;
}

fn keep(schema: &Value) -> Option<Fields> {
    let mark = schema["metadata"]["annotations"][THROTTLED_ANNOTATION].as_str()?;
    let user = json::text(&schema["spec"]["rules"][0]["subjects"][0]["user"]["name"])?;
    Some(Fields::of(Throttle { name: json::key(schema), user, made: LastChange::of_mark(mark) }))
}
