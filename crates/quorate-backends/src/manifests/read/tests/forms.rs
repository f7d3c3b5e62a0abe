use serde_json::json;

use super::*;

fn spec(yaml: &str) -> Value {
    objects(format!("{PEER}spec: {yaml}\n"))[0]["spec"].clone()
}

#[test]
fn encodings_and_line_ends_change_neither_objects_nor_lines() {
    for clean in [format!("# é😀\n---\n{PEER}spec:\n  a: |\n    é\n    b\n"), format!("\n{NODE_JSON}\n{NODE_JSON}")]
    {
        let expected = format!("{:?}", read_file(&clean).unwrap());
        for (mark, line_end) in [("", "\n"), ("", "\r"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
            let text = format!("{mark}{}", clean.replace('\n', line_end));
            let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
            assert_eq!(format!("{:?}", read_file(&text).unwrap()), expected);
            for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                match read_file(bytes) {
                    Err(why) => assert!(mark.is_empty() && why.contains("Save the file as UTF-8"), "{why}"),
                    Ok(read) => assert_eq!((format!("{read:?}"), mark), (expected.clone(), "\u{feff}")),
                }
            }
        }
    }
}

#[test]
fn joined_files_may_keep_their_marks_and_empty_documents() {
    let text = format!("\u{feff}{PEER}\u{feff}---\n# nothing\n---\n{{}}\n---\n\u{feff}{PEER}spec:\n...\n");
    assert_eq!(outline(&text), ["f:1 projectcalico.org/v3 BGPPeer", "f:10 projectcalico.org/v3 BGPPeer"]);
    assert_eq!(objects(text)[1].get("spec"), Some(&Value::Null));
    for separator in ["", "\n", "\u{feff}", "\n---\n"] {
        assert_eq!(objects(format!("{NODE_JSON}{separator}{NODE_JSON}")).len(), 2);
    }
}

#[test]
fn lists_are_flattened_and_items_keep_their_own_lines() {
    let yaml = "kind: List\nitems:\n- apiVersion: v1\n  kind: NodeList\n  items:\n  - metadata: {}\n  - metadata: {}\n";
    assert_eq!(outline(yaml), ["f:6 v1 Node", "f:7 v1 Node"]);
    let json = "[{\n\t\"items\": [\n\t\t{\n\t\t\t\"metadata\": {}\n\t\t},\n\t\t{\"metadata\": {}}\n\t],\n\
                \t\"kind\": \"PodList\", \"apiVersion\": \"v1\"\n}]";
    assert_eq!(outline(json), ["f:3 v1 Pod", "f:6 v1 Pod"]);
    assert_eq!(outline("{apiVersion: x/v1, kind: AllowList, metadata: {name: a}, items: [b]}"), ["f:1 x/v1 AllowList"]);
}

#[test]
fn a_list_may_be_larger_than_one_object_may_be() {
    let item = json!({ "metadata": {}, "spec": vec![0; 1_000] });
    let json = json!({ "apiVersion": "v1", "items": vec![item; 600], "kind": "PodList" }).to_string();
    assert_eq!(objects(&json).len(), 600);
    assert_eq!(objects(format!("---\n{json}")).len(), 600);
}

#[test]
fn the_logs_in_a_dump_are_left_out() {
    let log =
        "==== START logs for container a of pod b/c ====\n---\n{\n\0==== END logs for container a of pod b/c ====\n";
    assert_eq!(outline(&format!("{NODE_JSON}\n{log}{NODE_JSON}")), ["f:1 v1 Node", "f:6 v1 Node"]);
}

#[test]
fn an_empty_list_is_an_answer_and_an_empty_file_is_not() {
    for list in ["kind: List\nitems: []", "apiVersion: v3\nkind: BGPPeerList\nitems: null", "[]"] {
        assert!(objects(list).is_empty());
    }
    for nothing in ["", "\n", "---\n# Source: a\n---\n", "{}", "null"] {
        assert!(read_file(nothing).unwrap_err().starts_with("f: no Kubernetes objects"), "{nothing}");
    }
}

#[test]
fn helms_report_is_left_out() {
    let pulled = "Pulled: registry.example/chart:1\nDigest: sha256:00\n";
    assert_eq!(outline(&format!("{pulled}---\n# Source: a\n{PEER}")), ["f:5 projectcalico.org/v3 BGPPeer"]);
    let release = format!(
        "{pulled}NAME: a\nSTATUS: pending-install\nCOMPUTED VALUES:\nkind: x\n\nHOOKS:\n---\n{NODE_JSON}\n\
         MANIFEST:\n---\n{PEER}\nNOTES:\n1. Run: this: {{\n---\n"
    );
    assert_eq!(outline(&release), ["f:10 v1 Node", "f:13 projectcalico.org/v3 BGPPeer"]);
    assert_eq!(objects(release.repeat(2)).len(), 4);
}

#[test]
fn scalars_are_yaml_1_1() {
    assert_eq!(
        spec("[y, Yes, ON, n, NO, off, yEs, 'yes', ~]").to_string(),
        r#"[true,true,true,false,false,false,"yEs","yes",null]"#
    );
    assert_eq!(
        spec("[0x1F, 0o17, 017, 0b11, 1_000, -0x10, +7, 089, 1e3, .5]"),
        json!([31, 15, 15, 3, 1000, -16, 7, 89, 1000, 0.5])
    );
    let strings = ["2023-03-14", "1:30", "10.0.0.1", "0x", "0x+1", "-inf", ".inf", "1e999", "_1"];
    assert_eq!(spec(&format!("[{}]", strings.join(", "))), json!(strings));
    assert_eq!(spec("{1: a, on: b, 1.50: c}"), json!({"1": "a", "true": "b", "1.5": "c"}));
    assert_eq!(spec("!!seq [!!str yes, !!int '7', !!float 1, !!binary aGk=]"), json!(["yes", 7, 1, "hi"]));
}

#[test]
fn labels_and_annotations_are_strings_at_any_depth() {
    let found = spec(
        "{metadata: {labels: {a: yes, b: 1.10, c: ~, d: 010, e: 1.0}, annotations: {f: 1234567.0}}, labels: {g: 1}}",
    );
    let labels = json!({"a": "true", "b": "1.1", "c": "", "d": "8", "e": "1"});
    assert_eq!(
        found,
        json!({"metadata": {"labels": labels, "annotations": {"f": "1.234567e+06"}}, "labels": {"g": 1}})
    );
    let node = &objects(NODE_JSON.replace(r#""name": "a""#, r#""labels": {"a": 1}"#))[0];
    assert_eq!(node["metadata"]["labels"]["a"], "1");
}

#[test]
fn a_merge_outweighs_the_keys_before_it_and_the_first_merge_outweighs_the_second() {
    let found = spec("[&a {selector: a, x: a}, &b {x: b, z: b}, {selector: own, <<: [*a, *b], z: own}, {'<<': *b}]");
    assert_eq!(found[2], json!({"selector": "a", "x": "a", "z": "own"}));
    assert_eq!(found[3], json!({"<<": {"x": "b", "z": "b"}}));
}

#[test]
fn harmless_duplicates_and_quoted_oddities_are_read() {
    assert_eq!(spec("{a: 1, a: 2, selector: b, selector: \"!has(x)\"}"), json!({"a": 2, "selector": "!has(x)"}));
    assert_eq!(objects([PEER.as_bytes(), b"# caf\xe9\n"].concat()).len(), 1);
    assert_eq!(
        spec("['a,!b,c', 'd !e', x!y,!!str 1, !<tag:yaml.org,2002:str> 2]"),
        json!(["a,!b,c", "d !e", "x!y", "1", "2"])
    );
    assert_eq!(spec("{summary: '{{ $labels.node }} is down'}")["summary"], "{{ $labels.node }} is down");
}

#[test]
fn secrets_and_bulk_are_dropped() {
    let secrets =
        "{apiVersion: v1, kind: SecretList, items: [{metadata: {annotations: {a: b}}, data: {}, stringData: {}}]}";
    assert_eq!(objects(secrets), [json!({"apiVersion": "v1", "kind": "Secret", "metadata": {}})]);
    let found = spec("[{images: [a], nodeInfo: 1}, {fieldsType: a, fieldsV1: {}}, {images: [a]}]");
    assert_eq!(found, json!([{"nodeInfo": 1}, {"fieldsType": "a"}, {"images": ["a"]}]));
}

fn random_value(random: &mut fastrand::Rng, depth: usize) -> Value {
    let word = |random: &mut fastrand::Rng| random.choice(["yes", "010", "!a", "é\n\"", "", "# b", "~", "<<"]).unwrap();
    match random.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i64(..).into(),
        3 => word(random).into(),
        4 => (0..random.u8(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.u8(..4)).map(|_| (word(random), random_value(random, depth - 1))).collect(),
    }
}

#[test]
fn both_parsers_return_what_was_written() {
    let mut random = fastrand::Rng::with_seed(314);
    for _ in 0..300 {
        let object = json!({"apiVersion": "v1", "kind": "A", "metadata": {}, "spec": random_value(&mut random, 4)});
        assert_eq!(objects(format!("{object:#}\n---\n{object}")), [object.clone(), object.clone()]);
        assert_eq!(objects(format!("{object:#}")), [object]);
    }
}
