//! Prints `assets/kubernetes-schema.txt` from the protobuf descriptors that kube-apiserver carries.
//!
//! Usage: `cargo run -p quorate-lab --example schema -- OLDEST_API_SERVER ... NEWEST_API_SERVER`

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use anyhow::{Context, Result};
use prost::Message;

const GZIP_HEADER: &[u8] = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\xff";
/// Embedded Go structs: a message in protobuf, but no level of their own in JSON.
const INLINE: [&str; 11] = [
    "Probe.handler",
    "Volume.volumeSource",
    "PersistentVolumeSpec.persistentVolumeSource",
    "EphemeralContainer.ephemeralContainerCommon",
    "IngressRule.ingressRuleValue",
    "RuleWithOperations.rule",
    "NamedRuleWithOperations.ruleWithOperations",
    "DeviceClassConfiguration.deviceConfiguration",
    "DeviceClaimConfiguration.deviceConfiguration",
    "DeviceAllocationConfiguration.deviceConfiguration",
    ".localObjectReference",
];
const RENAMED: [(&str, &str); 5] = [
    ("aPIGroup", "apiGroup"),
    ("uID", "uid"),
    ("Webhooks", "webhooks"),
    ("Name", "name"),
    ("Expression", "expression"),
];
/// Never stored, or never read.
const LEFT_OUT: [&str; 7] =
    [".Binding", ".ComponentStatus", ".Eviction", ".Scale", ".RangeAllocation", ".Event", "Result"];
const PACKAGES_LEFT_OUT: [&str; 7] =
    ["alpha", "authentication", "authorization", "apidiscovery", "extensions", "apps.v1beta", "meta."];

#[derive(Message)]
struct File {
    #[prost(string, tag = "2")]
    package: String,
    #[prost(message, repeated, tag = "4")]
    messages: Vec<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    fields: Vec<Field>,
    #[prost(message, repeated, tag = "3")]
    map_entries: Vec<Descriptor>,
}

#[derive(Message)]
struct Field {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, tag = "3")]
    number: i32,
    #[prost(int32, tag = "4")]
    label: i32,
    #[prost(int32, tag = "5")]
    scalar: i32,
    #[prost(string, tag = "6")]
    message: String,
    #[prost(message, tag = "8")]
    options: Option<Options>,
}

#[derive(Message)]
struct Options {
    #[prost(bool, optional, tag = "65001")]
    nullable: Option<bool>,
}

/// `.k8s.io.api.core.v1.Node` as `core.v1.Node`.
fn short(name: &str) -> String {
    let parts: Vec<_> = name.split('.').collect();
    let kept = if parts.iter().any(|part| part.starts_with("v1") || part.starts_with("v2")) { 3 } else { 2 };
    parts[parts.len().saturating_sub(kept)..].join(".")
}

fn type_of(field: &Field) -> String {
    match field.scalar {
        3 | 5 => "int".into(),
        8 => "bool".into(),
        9 => "string".into(),
        12 => "bytes".into(),
        _ => short(&field.message),
    }
}

/// The field as the schema writes it, and its type.
fn describe(owner: &Descriptor, field: &Field) -> (String, String) {
    let entry = owner.map_entries.iter().find(|entry| field.message.ends_with(&format!(".{}", entry.name)));
    let (shape, kind) = match entry {
        Some(entry) => ("{}", type_of(&entry.fields[1])),
        None if field.label == 3 => ("[]", type_of(field)),
        None if field.options.as_ref().is_some_and(|options| options.nullable == Some(false)) => ("", type_of(field)),
        None => ("*", type_of(field)),
    };
    let path = format!("{}.{}", owner.name, field.name);
    let is_inline = INLINE.iter().any(|inline| path == *inline || (inline.starts_with('.') && path.ends_with(inline)));
    let renamed = RENAMED.iter().find(|(from, _)| *from == field.name).map_or(field.name.as_str(), |(_, to)| to);
    (format!("{}:{}:{shape}{kind}", field.number, if is_inline { "" } else { renamed }), kind)
}

fn main() -> Result<()> {
    // A field that a later release dropped is still in older clusters' data.
    let mut messages: BTreeMap<String, BTreeMap<i32, (String, String)>> = BTreeMap::new();
    for path in std::env::args().skip(1) {
        let program = std::fs::read(&path).with_context(|| format!("cannot read {path}"))?;
        for at in (0..program.len()).filter(|at| program[*at] == 0x1f && program[*at..].starts_with(GZIP_HEADER)) {
            let mut plain = Vec::new();
            let unpacked = flate2::bufread::GzDecoder::new(&program[at..]).read_to_end(&mut plain).ok();
            let file = unpacked.and_then(|_| File::decode(plain.as_slice()).ok()).unwrap_or_default();
            if file.package.starts_with("k8s.io.api.") || file.package.starts_with("k8s.io.apimachinery.") {
                for message in &file.messages {
                    let fields = message.fields.iter().map(|field| (field.number, describe(message, field)));
                    messages.entry(short(&format!("{}.{}", file.package, message.name))).or_default().extend(fields);
                }
            }
        }
    }
    let is_stored = |name: &str, fields: &BTreeMap<i32, (String, String)>| {
        fields.get(&1).is_some_and(|(_, kind)| kind == "meta.v1.ObjectMeta")
            && !LEFT_OUT.iter().any(|kind| name.ends_with(kind))
            && !PACKAGES_LEFT_OUT.iter().any(|package| name.contains(package))
    };
    let mut pending: Vec<_> = messages.iter().filter(|(name, it)| is_stored(name, it)).map(|(name, _)| name).collect();
    let mut reached = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if let Some(fields) = messages.get(name).filter(|_| reached.insert(name)) {
            pending.extend(fields.values().map(|(_, kind)| kind));
        }
    }
    println!("# Made by lab/examples/schema.rs. One message a line, then its fields as NUMBER:JSON_NAME:TYPE.");
    println!("# [] is a list, {{}} a map, * a field whose zero differs from its absence. No name means inlined.");
    for name in reached {
        let fields: String = messages[name].values().map(|(field, _)| format!(" {field}")).collect();
        println!("{name}{fields}");
    }
    Ok(())
}
