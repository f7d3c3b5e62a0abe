//! The backend weights of a Yandex Application Load Balancer.
//!
//! All weights go in one `Update`, so no mixed share ever holds. That call replaces the backends whole, so they are
//! edited as bytes: decoding them would drop every setting that `proto/` does not know.

use std::collections::BTreeMap;

use prost::Message;
use prost::encoding::{self, DecodeContext, WireType};
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Instance, Server, Weights, invalid};

use super::alb_history::History;
use super::{Conflict, WeightChange, write_conflict};
use crate::gate::Permit;
use crate::yandex::Client;
use crate::yandex::api::apploadbalancer::v1::{
    self as alb, BackendGroup, HttpBackend, backend_group::Backend as Read, http_backend::BackendType,
    target_state::Status, update_backend_group_request::Backend as Written,
};

const BACKENDS: u32 = 1;
const WEIGHT: u32 = 2;

struct Field<'a> {
    number: u32,
    whole: &'a [u8],
    content: &'a [u8],
}

fn garbled(error: prost::DecodeError) -> Failure {
    invalid(format!("the backend group cannot be decoded: {error}"), "Report this as a bug.")
}

fn fields(mut rest: &[u8]) -> Result<Vec<Field<'_>>, Failure> {
    let mut all = Vec::new();
    while !rest.is_empty() {
        let start = rest;
        let (number, kind) = encoding::decode_key(&mut rest).map_err(garbled)?;
        let value = rest;
        encoding::skip_field(kind, number, &mut rest, DecodeContext::default()).map_err(garbled)?;
        let mut content = &value[..value.len() - rest.len()];
        if kind == WireType::LengthDelimited {
            encoding::decode_varint(&mut content).map_err(garbled)?;
        }
        all.push(Field { number, whole: &start[..start.len() - rest.len()], content });
    }
    Ok(all)
}

/// Also returns the name of the field that holds the backends, and its bytes.
async fn fetch(client: &Client, id: &str) -> Result<(BackendGroup, &'static str, Vec<u8>), Failure> {
    open(client.read(&alb::BACKENDGROUP_GET, alb::GetBackendGroupRequest { backend_group_id: id.into() }).await?, id)
}

fn open(mut group: BackendGroup, id: &str) -> Result<(BackendGroup, &'static str, Vec<u8>), Failure> {
    match group.backend.take() {
        Some(Read::Http(bytes)) => Ok((group, "http", bytes)),
        Some(Read::Grpc(bytes)) => Ok((group, "grpc", bytes)),
        Some(Read::Stream(bytes)) => Ok((group, "stream", bytes)),
        None => Err(invalid(format!("the backend group {id} has no backends"), "Check its ID.")),
    }
}

fn backends(group: &[u8]) -> Result<Vec<HttpBackend>, Failure> {
    let listed = fields(group)?.into_iter().filter(|field| field.number == BACKENDS);
    listed.map(|field| HttpBackend::decode(field.content).map_err(garbled)).collect()
}

/// Where none has a weight, they share alike.
fn weight(backend: &HttpBackend) -> u32 {
    backend.backend_weight.map_or(1, |weight| weight.clamp(0, u32::MAX.into()) as u32)
}

pub async fn read(client: &Client, id: &str, load_balancer: Option<&str>) -> Result<Instance, Failure> {
    let (.., group) = fetch(client, id).await?;
    let mut instance = Instance::default();
    if fields(&group)?.iter().any(|field| (2..=4).contains(&field.number)) {
        instance.cautions.push("session affinity is off while more than one backend has a weight".into());
    }
    for backend in backends(&group)? {
        let up = match (&backend.backend_type, load_balancer) {
            (Some(BackendType::TargetGroups(groups)), Some(balancer)) => {
                let health = has_healthy_target(client, balancer, id, &groups.target_group_ids).await;
                health.map_err(|why| instance.health_unread = Some(why.detail)).ok().flatten()
            }
            // Nothing checks a bucket.
            _ => None,
        };
        instance.servers.insert(clean(&backend.name), Server { weight: weight(&backend), up, ..Server::default() });
    }
    Ok(instance)
}

/// `None` while the checks have no result.
async fn has_healthy_target(
    client: &Client,
    balancer: &str,
    id: &str,
    groups: &[String],
) -> Result<Option<bool>, Failure> {
    let mut is_pending = false;
    for group in groups {
        let request = alb::GetTargetStatesRequest {
            load_balancer_id: balancer.into(),
            backend_group_id: id.into(),
            target_group_id: group.clone(),
        };
        let states = client.read(&alb::LOADBALANCER_GET_TARGET_STATES, request).await?.target_states;
        for zone in states.iter().flat_map(|state| &state.status).flat_map(|status| &status.zone_statuses) {
            match zone.status() {
                Status::Healthy | Status::PartiallyHealthy => return Ok(Some(true)),
                Status::Timeout | Status::Unspecified => is_pending = true,
                Status::Unhealthy | Status::Draining => {}
            }
        }
    }
    Ok((!is_pending).then_some(false))
}

/// Every backend ends up with a weight, as the API wants of all or none.
fn with_weights(group: &[u8], weights: &Weights) -> Result<Vec<u8>, Failure> {
    let mut out = Vec::new();
    for field in fields(group)? {
        if field.number != BACKENDS {
            out.extend(field.whole);
            continue;
        }
        let backend = HttpBackend::decode(field.content).map_err(garbled)?;
        let kept = fields(field.content)?.into_iter().filter(|field| field.number != WEIGHT);
        let mut bytes: Vec<u8> = kept.flat_map(|field| field.whole).copied().collect();
        let weight = weights.get(&backend.name).copied().unwrap_or(weight(&backend));
        encoding::message::encode(WEIGHT, &i64::from(weight), &mut bytes);
        encoding::bytes::encode(BACKENDS, &bytes, &mut out);
    }
    Ok(out)
}

pub async fn write(
    permit: &Permit,
    client: &Client,
    id: &str,
    change: &WeightChange<'_>,
) -> Result<Option<Conflict>, Failure> {
    let history = History::before_read(client, id).await;
    let (BackendGroup { name, description, labels, .. }, kind, group) = fetch(client, id).await?;
    if backends(&group)?.iter().any(|it| change.before.get(&it.name).is_some_and(|before| *before != weight(it))) {
        return Err(write_conflict());
    }
    let bytes = with_weights(&group, &change.writes.iter().cloned().collect())?;
    let request = alb::UpdateBackendGroupRequest {
        backend_group_id: id.into(),
        update_mask: Some(prost_types::FieldMask { paths: vec![kind.into()] }),
        // The mask leaves these alone. They are sent so that nothing rests on that.
        name,
        description,
        labels,
        backend: Some(match kind {
            "http" => Written::Http(bytes),
            "grpc" => Written::Grpc(bytes),
            _ => Written::Stream(bytes),
        }),
    };
    let operation = client.change(permit, &alb::BACKENDGROUP_UPDATE, request).await;
    let ours = operation.as_ref().ok().map(|it| it.id.clone());
    let written = async { client.await_operation(operation?, change.limit).await }.await;
    // A write whose answer was lost may have landed too.
    match (history.conflict(ours, &group).await, written) {
        (Some(Conflict::Overwrote(what)), _) => Ok(Some(Conflict::Overwrote(what))),
        (conflict, written) => written.map(|()| conflict),
    }
}

/// Everything that a write replaces, by backend and by a name for the setting. The group's own are under "".
pub type Settings = BTreeMap<String, BTreeMap<&'static str, Vec<u8>>>;

pub fn settings(group: &[u8]) -> Result<Settings, Failure> {
    let mut all = Settings::from([(String::new(), BTreeMap::new())]);
    for field in fields(group)? {
        if field.number != BACKENDS {
            all.entry(String::new()).or_default().entry("session affinity").or_default().extend(field.whole);
            continue;
        }
        let backend = HttpBackend::decode(field.content).map_err(garbled)?;
        let own = all.entry(clean(&backend.name)).or_default();
        own.insert("weight", weight(&backend).to_string().into_bytes());
        for field in fields(field.content)? {
            let name = match field.number {
                1 | WEIGHT => continue,
                3 => "balancing settings",
                4 => "port",
                5 => "target groups",
                _ => "health checks, TLS or other settings",
            };
            own.entry(name).or_default().extend(field.whole);
        }
    }
    Ok(all)
}

pub async fn current_settings(client: &Client, id: &str) -> Result<Settings, Failure> {
    settings(&fetch(client, id).await?.2)
}

/// From an operation's response, which is the group as that operation left it.
pub fn settings_after(response: &[u8]) -> Option<Settings> {
    let packed = prost_types::Any::decode(response).ok().filter(|it| it.type_url.ends_with(".BackendGroup"))?;
    settings(&open(BackendGroup::decode(&packed.value[..]).ok()?, "").ok()?.2).ok()
}
