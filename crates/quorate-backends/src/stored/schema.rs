//! The fields of Kubernetes' built-in kinds, from assets/kubernetes-schema.txt.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

/// The groups that the API server itself serves. Every other is a custom resource's.
const BUILT_IN_GROUPS: [&str; 18] = [
    "",
    "admissionregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];
pub const METADATA: &str = "meta.v1.ObjectMeta";

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Its zero and its absence mean the same.
    Plain,
    Optional,
    List,
    Map,
}

pub struct Field {
    pub number: u32,
    /// Empty if its fields belong to the message around it.
    pub name: &'static str,
    pub shape: Shape,
    pub kind: &'static str,
}

static MESSAGES: LazyLock<HashMap<&str, Vec<Field>>> = LazyLock::new(|| {
    let lines = include_str!("../../../../assets/kubernetes-schema.txt").lines().filter(|line| !line.starts_with('#'));
    let message = |line: &'static str| {
        let mut words = line.split(' ');
        Some((words.next()?, words.filter_map(field).collect()))
    };
    lines.filter_map(message).collect()
});

fn field(word: &'static str) -> Option<Field> {
    let (number, rest) = word.split_once(':')?;
    let (name, kind) = rest.split_once(':')?;
    let shapes = [("*", Shape::Optional), ("[]", Shape::List), ("{}", Shape::Map), ("", Shape::Plain)];
    let (kind, shape) = shapes.into_iter().find_map(|(mark, shape)| Some((kind.strip_prefix(mark)?, shape)))?;
    Some(Field { number: number.parse().ok()?, name, shape, kind })
}

pub fn is_built_in(group: &str) -> bool {
    BUILT_IN_GROUPS.contains(&group)
}

pub fn fields(message: &str) -> Option<&'static [Field]> {
    MESSAGES.get(message).map(Vec::as_slice)
}

pub fn fields_of_kind(api_version: &str, kind: &str) -> Option<&'static [Field]> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let package = group.split('.').next().filter(|label| !label.is_empty()).unwrap_or("core");
    fields(&format!("{package}.{version}.{kind}")).filter(|_| is_built_in(group))
}

pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}

/// Drops the zeros that mean nothing. Protobuf holds them all and the API server's JSON some, so both go through this.
pub fn trim(json: &mut Value, fields: &[Field]) {
    for field in fields {
        let inner = self::fields(field.kind).unwrap_or_default();
        if field.name.is_empty() {
            trim(json, inner);
            continue;
        }
        let Some(value) = json.get_mut(field.name) else { continue };
        match (field.shape, &mut *value) {
            (Shape::List, Value::Array(items)) => items.iter_mut().for_each(|item| trim(item, inner)),
            (Shape::Map, Value::Object(map)) => map.values_mut().for_each(|item| trim(item, inner)),
            (_, value) => trim(value, inner),
        }
        if value.is_null() || (field.shape != Shape::Optional && is_zero(value)) {
            json.as_object_mut().map(|object| object.remove(field.name));
        }
    }
}
