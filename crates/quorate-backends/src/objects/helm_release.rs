//! The manifest that Helm has stored for a release. Only the type and the name of each object in it are kept.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use quorate_core::model::text::clean;
use quorate_core::model::{Feature, Object};
use serde::Deserialize;
use serde_json::Value;

use super::outside_the_api;
use crate::documents::limits::MAX_OBJECT;
use crate::documents::outlines;
use crate::json::text;

#[derive(Deserialize)]
struct Release {
    name: String,
    #[serde(default)]
    manifest: String,
}

/// Helm keeps one in a Secret, or in a ConfigMap if it is told to.
pub fn is_release(json: &Value) -> bool {
    let is_helms = json["type"] == "helm.sh/release.v1" || json["metadata"]["labels"]["owner"] == "helm";
    is_helms && json["data"]["release"].is_string()
}

/// `None` for an earlier revision, which stands in nothing's way.
pub fn object(json: &Value) -> Result<Option<Object>, String> {
    if json["metadata"]["labels"]["status"].as_str().is_some_and(|status| status != "deployed") {
        return Ok(None);
    }
    let release = decode(json).ok_or("the Helm release in it cannot be decoded")?;
    let mut object = outside_the_api("Release", &release.name);
    object.id.namespace = text(&json["metadata"]["namespace"]);
    let features = outlines(&release.manifest).filter_map(|it| {
        let api_version = it.plain("apiVersion").filter(|api| api.contains("alpha") || api.contains("beta"))?;
        let [api_version, kind, name] = [api_version, it.plain("kind")?, it.name().unwrap_or("unnamed")].map(clean);
        Some((Feature::Released { api_version, kind, name }, String::new()))
    });
    Ok(Some(Object { features: features.collect(), ..object }))
}

fn decode(json: &Value) -> Option<Release> {
    let mut bytes = BASE64_STANDARD.decode(json["data"]["release"].as_str()?).ok()?;
    // A Secret adds its own base64 to Helm's.
    if json["kind"] != "ConfigMap" {
        bytes = BASE64_STANDARD.decode(bytes).ok()?;
    }
    let mut unpacked = Vec::new();
    GzDecoder::new(&bytes[..]).take(2 * MAX_OBJECT.bytes as u64).read_to_end(&mut unpacked).ok()?;
    serde_json::from_slice(&unpacked).ok()
}
