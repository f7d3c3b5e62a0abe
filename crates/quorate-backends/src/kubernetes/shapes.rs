//! The fields of Nodes and Pods that we read, in JSON and in protobuf. Others are skipped, so any server version will do.

use std::collections::BTreeMap;

use prost::Message;
use quorate_core::model::Time;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Node {
    #[prost(message, required, tag = 1)]
    pub metadata: Metadata,
    #[prost(message, required, tag = 2)]
    pub spec: NodeSpec,
    #[prost(message, required, tag = 3)]
    pub status: NodeStatus,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Pod {
    #[prost(message, required, tag = 1)]
    pub metadata: Metadata,
    #[prost(message, required, tag = 2)]
    pub spec: PodSpec,
    #[prost(message, required, tag = 3)]
    pub status: PodStatus,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Metadata {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub namespace: String,
    #[prost(string, tag = 5)]
    pub uid: String,
    #[prost(message, optional, tag = 8)]
    #[serde(rename = "creationTimestamp")]
    pub created: Option<Moment>,
    #[prost(message, optional, tag = 9)]
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<Moment>,
    #[prost(btree_map = "string, string", tag = 11)]
    pub labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = 12)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Deserialize, Message)]
#[serde(from = "Value")]
pub struct Moment {
    #[prost(int64, optional, tag = 1)]
    seconds: Option<i64>,
}

impl From<Value> for Moment {
    fn from(text: Value) -> Self {
        Self { seconds: text.as_str().and_then(|text| text.parse().ok()).map(Time::as_second) }
    }
}

impl Moment {
    pub fn time(&self) -> Option<Time> {
        Time::from_second(self.seconds?).ok()
    }
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct NodeSpec {
    #[prost(string, tag = 1)]
    #[serde(rename = "podCIDR", deserialize_with = "as_text")]
    pub pod_cidr: String,
    #[prost(string, tag = 3)]
    #[serde(rename = "providerID", deserialize_with = "as_text")]
    pub provider_id: String,
    #[prost(bool, tag = 4)]
    #[serde(deserialize_with = "is_true")]
    pub unschedulable: bool,
    #[prost(message, repeated, tag = 5)]
    pub taints: Vec<Taint>,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Taint {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    #[serde(deserialize_with = "as_text")]
    pub value: String,
    #[prost(string, tag = 3)]
    pub effect: String,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    #[prost(message, repeated, tag = 4)]
    pub conditions: Vec<Condition>,
    #[prost(message, repeated, tag = 5)]
    #[serde(deserialize_with = "or_empty")]
    pub addresses: Vec<Address>,
    #[prost(message, required, tag = 7)]
    pub node_info: NodeInfo,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Condition {
    #[prost(string, tag = 1)]
    #[serde(rename = "type")]
    pub kind: String,
    #[prost(string, tag = 2)]
    #[serde(deserialize_with = "as_text")]
    pub status: String,
    #[prost(message, optional, tag = 4)]
    #[serde(rename = "lastTransitionTime")]
    pub since: Option<Moment>,
    /// A Node's and a Pod's conditions agree in this number too.
    #[prost(string, tag = 6)]
    #[serde(deserialize_with = "as_text")]
    pub message: String,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Address {
    #[prost(string, tag = 1)]
    #[serde(rename = "type")]
    pub kind: String,
    #[prost(string, tag = 2)]
    pub address: String,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeInfo {
    #[prost(string, tag = 4)]
    #[serde(deserialize_with = "as_text")]
    pub kernel_version: String,
    #[prost(string, tag = 5)]
    pub os_image: String,
    #[prost(string, tag = 6)]
    pub container_runtime_version: String,
    #[prost(string, tag = 7)]
    pub kubelet_version: String,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[prost(message, repeated, tag = 2)]
    pub containers: Vec<Container>,
    #[prost(string, tag = 10)]
    #[serde(deserialize_with = "as_text")]
    pub node_name: String,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Container {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, repeated, tag = 3)]
    pub command: Vec<String>,
    #[prost(string, repeated, tag = 4)]
    pub args: Vec<String>,
    #[prost(message, repeated, tag = 7)]
    pub env: Vec<Variable>,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Variable {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    #[serde(deserialize_with = "as_text")]
    pub value: String,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    #[prost(string, tag = 1)]
    pub phase: String,
    #[prost(message, repeated, tag = 2)]
    pub conditions: Vec<Condition>,
    #[prost(message, repeated, tag = 8)]
    pub container_statuses: Vec<ContainerStatus>,
    #[prost(message, repeated, tag = 10)]
    pub init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub state: ContainerState,
    #[prost(message, required, tag = 3)]
    pub last_state: ContainerState,
    #[prost(bool, tag = 4)]
    pub ready: bool,
    #[prost(uint32, tag = 5)]
    pub restart_count: u32,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct ContainerState {
    #[prost(message, optional, tag = 1)]
    pub waiting: Option<Waiting>,
    #[prost(message, optional, tag = 2)]
    pub running: Option<Running>,
    #[prost(message, optional, tag = 3)]
    pub terminated: Option<Terminated>,
}

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct Waiting {
    #[prost(string, tag = 1)]
    pub reason: String,
    #[prost(string, tag = 2)]
    pub message: String,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    #[prost(message, optional, tag = 1)]
    pub started_at: Option<Moment>,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    #[prost(int32, tag = 1)]
    pub exit_code: i32,
    #[prost(string, tag = 3)]
    pub reason: String,
    #[prost(message, optional, tag = 5)]
    pub started_at: Option<Moment>,
    #[prost(message, optional, tag = 6)]
    pub finished_at: Option<Moment>,
}

/// Files may leave a number or a boolean unquoted.
fn as_text<'a, D: Deserializer<'a>>(from: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    })
}

fn is_true<'a, D: Deserializer<'a>>(from: D) -> Result<bool, D::Error> {
    Ok(Value::deserialize(from)? == true)
}

fn or_empty<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<Address>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
