//! What a database's spec says, and what is asked of its operator.

use quorate_core::model::Shift;
use serde_json::Value;

use crate::etcd::capacity;

pub const CONTAINER: &str = "etcd";

/// A request's type with its block, and what the plan says of it.
pub struct OpsSpec {
    pub verb: &'static str,
    pub kind: &'static str,
    pub block: Value,
    pub change: Option<Shift>,
    pub diff: Vec<String>,
    pub effect: String,
    pub losses: Vec<String>,
}

impl OpsSpec {
    pub fn new(verb: &'static str, kind: &'static str, block: Value, effect: impl Into<String>) -> Self {
        Self { verb, kind, block, change: None, diff: Vec::new(), effect: effect.into(), losses: Vec::new() }
    }
}

pub fn replicas(database: &Value) -> Value {
    database["spec"]["replicas"].as_u64().unwrap_or(3).into()
}

pub fn size(database: &Value) -> &Value {
    capacity::resources_of(&database["spec"]["podTemplate"]["spec"]["containers"], CONTAINER)
}
