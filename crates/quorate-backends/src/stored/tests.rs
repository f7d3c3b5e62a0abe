//! On bytes that no API server writes. `against_the_api.rs` compares the real ones.

use serde_json::json;

use super::*;

fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let (body, mut bytes) = (parts.concat(), vec![number << 3 | 2]);
    prost::encoding::encode_varint(body.len() as u64, &mut bytes);
    [bytes, body].concat()
}

fn stored(api_version: &str, kind: &str, body: &[&[u8]]) -> Vec<u8> {
    let type_meta = field(1, &[&field(1, &[api_version.as_bytes()]), &field(2, &[kind.as_bytes()])]);
    [b"k8s\0".to_vec(), type_meta, field(2, body)].concat()
}

fn metadata() -> Vec<u8> {
    let (created, label) = (field(8, &[&[8, 60]]), field(11, &[&field(1, &[b"rr"]), &field(2, &[])]));
    field(1, &[&field(1, &[b"a"]), &field(2, &[]), &created, &label])
}

fn pod() -> Vec<u8> {
    let port = field(3, &[&field(1, &[&[8, 0, 16, 80]])]);
    let container = field(2, &[&field(1, &[b"c"]), &field(10, &[&field(1, &[&port])])]);
    stored("v1", "Pod", &[&metadata(), &field(2, &[&container, &[4 << 3, 0, 11 << 3, 0]])])
}

#[test]
fn zeros_are_kept_only_where_they_mean_something() {
    let expected = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "a", "creationTimestamp": "1970-01-01T00:01:00Z", "labels": {"rr": ""}},
        "spec": {
            "containers": [{"name": "c", "livenessProbe": {"tcpSocket": {"port": 80}}}],
            "terminationGracePeriodSeconds": 0,
        },
    });
    assert_eq!(decode(&pod()), Ok(expected));
}

#[test]
fn a_kind_from_the_future_gives_its_metadata_alone() {
    let data = field(2, &[&field(1, &[b"key"]), &field(2, &[b"value"])]);
    let json = decode(&stored("apps/v9", "Deployment", &[&metadata(), &data])).unwrap();
    assert_eq!((json.as_object().unwrap().len(), &json["metadata"]["name"]), (3, &json!("a")), "{json}");
    assert_eq!(decode(b"k8s:enc:aescbc:v1:key:..."), Err(Sealed::Encrypted));
    assert_eq!(decode(b"[1]"), Err(Sealed::Undecodable));
}

#[test]
fn a_flood_of_empty_messages_is_refused() {
    let containers = field(2, &[]).repeat(500_000);
    assert_eq!(decode(&stored("v1", "Pod", &[&metadata(), &field(2, &[&containers])])), Err(Sealed::Undecodable));
}

/// `QUORATE_FUZZ_ROUNDS` makes it longer.
#[test]
fn no_mutation_panics() {
    let rounds = std::env::var("QUORATE_FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
    let (original, mut random, mut decoded) = (pod(), fastrand::Rng::with_seed(314), 0);
    for _ in 0..rounds {
        let mut bytes = original.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(4..bytes.len());
            match random.u8(..4) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => bytes[at] = random.u8(..),
                2 => bytes[at..].iter_mut().take(random.usize(..10)).for_each(|byte| *byte = 255),
                _ => bytes[at..].rotate_left(1),
            }
        }
        decoded += usize::from(Entry { key: String::new(), revision: 1, value: bytes }.object().is_ok());
    }
    assert!((rounds / 50..rounds).contains(&decoded), "{decoded} decoded");
}
