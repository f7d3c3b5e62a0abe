use super::*;

#[test]
fn an_unquoted_negation_is_called_out() {
    let selectors = [
        "!has(x)",
        "!all()",
        "!(a == 'b')",
        "! has(x)",
        "!!has(x)",
        "!has(a) && b == 'c'",
        "!has(a) && !has(b)",
        "!has(a)&&b in {'c','d'}",
        "!(a in {'b', 'c'})",
        "!has(node-role.kubernetes.io/master) || all()",
        "! a == \"b: c\"",
    ];
    for selector in selectors {
        for rest in ["", "\n", "\n  peerIP: 10.0.0.1\n"] {
            assert_refused(&format!("{PEER}spec:\n  nodeSelector: {selector}{rest}"), 6, "select everything");
        }
    }
    assert_refused(&format!("{PEER}spec:\n  nodeSelector:\n    !has(x)\n  a: b\n"), 7, "select everything");
    assert_refused(&format!("{PEER}spec: {{nodeSelector: !has(x), a: b}}\n"), 5, "select everything");
}

#[test]
fn mistakes_are_named_with_their_lines() {
    for (rest, line, cause) in [
        ("spec: [!a,b]\n", 5, "invalid YAML"),
        ("spec: !!int a\n", 5, "does not fit"),
        ("spec:\n\ta: b\n", 6, "with a tab"),
        ("spec:\n\u{a0}\u{a0}a: b\n", 6, "non-breaking"),
        ("spec:\n  a:\u{a0}b\n", 6, "non-breaking"),
        ("spec:\n  a:\u{a0}b\n  c: d\n", 6, "non-breaking"),
        ("spec:\n  nodeSelector: “has(a)”\n", 6, "smart quotes"),
        ("```\n", 5, "Markdown"),
        ("// a\nspec: b\n", 5, "comments of this form"),
        ("<<<<<<< HEAD\nspec: a\n", 5, "merge conflict"),
        ("spec:\n  a: {{ .Values.a }}\n", 6, "unrendered template"),
        ("spec:\n  a: {{ .Values.a }}-b\n", 6, "unrendered template"),
        ("spec:\n  {{- toYaml .Values.a | nindent 2 }}\n  a: b\n", 6, "unrendered template"),
        ("spec:\n  nodeSelector: \"{{ .Values.a }}\"\n", 6, "unrendered template"),
        (&PEER.replace("rr", "other"), 6, "--- is missing"),
        ("spec: &a [*a]\n", 5, "contains it"),
        ("spec: {<<: a}\n", 5, "only merge mappings"),
        ("  labels:\n  - a\n", 6, "labels must be"),
        ("  labels:\n    a:\n      b: c\n", 6, "labels must be"),
        ("\0spec: a\n", 5, "not UTF-8"),
        ("---\nreplicas: 3\n", 6, "not a Kubernetes object"),
        ("---\nkind: Node\nmetadata: {}\n", 6, "valid apiVersion"),
        ("---\nkind: List\nitems: a\n", 6, "not a sequence"),
    ] {
        assert_refused(&format!("{PEER}{rest}"), line, cause);
    }
    assert_refused(&format!("```yaml\n{PEER}```\n"), 1, "Markdown");
    assert_refused(&format!("// a\n{NODE_JSON}"), 1, "comments of this form");
    assert_refused(&format!("{{{{- if .Values.a }}}}\n{PEER}"), 1, "unrendered template");
}

#[test]
fn json_mistakes_are_named_with_their_lines() {
    for (rest, line, cause) in [
        ("{\n// a\n\"a\": 1}", 3, "comments of this form"),
        ("{\"a\": 1,\n}", 3, "a comma follows"),
        ("{\"a\": [\n1", 3, "invalid JSON: EOF"),
        ("{\"a\":\n1e999}", 3, "out of range"),
        ("{\"a\": {{ .b }}}", 2, "unrendered template"),
        ("{\"a\": “b”}", 2, "smart quotes"),
    ] {
        assert_refused(&format!("{NODE_JSON}\n{rest}"), line, cause);
    }
}

#[test]
fn nesting_stops_at_a_hundred() {
    let nested = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    for prefix in ["", "--- "] {
        let object = |depth| format!("{prefix}{{\"spec\": {}, {}", nested(depth), &NODE_JSON[1..]);
        assert_eq!(objects(object(99)).len(), 1);
        assert_refused(&object(100), 1, "100 deep");
        assert_refused(&object(100_000), 1, "100 deep");
    }
    assert_refused(&"- ".repeat(100_000), 1, "100 deep");
    assert_refused(&format!("a: &a {}\nb: [*a]\n", nested(99)), 2, "100 deep");
}

#[test]
fn alias_expansion_is_bounded_in_values_and_in_bytes() {
    let laughs = |seed: &str, levels: usize| {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
        format!("{PEER}a0: &a0 {seed}\n{}", (1..=levels).map(level).collect::<String>())
    };
    assert_eq!(objects(laughs("x", 3)).len(), 1);
    assert_refused(&laughs("x", 30), 11, "one object has more than 500,000 values");
    assert_refused(&laughs(&"x".repeat(40_000), 3), 8, "aliases expand");
}

#[test]
fn one_object_is_bounded_in_values_and_in_bytes() {
    for start in ["", "--- "] {
        assert_refused(&format!("{start}{{\"a\": [{}0]}}", "0,".repeat(500_000)), 1, "one object has more than");
        assert_refused(&format!("{start}{{\"a\": \"{}\"}}", "a".repeat(17 << 20)), 1, "one object has more than");
    }
}

#[test]
fn no_mix_of_the_syntax_makes_the_parser_panic() {
    let parts = [
        "a", "b: ", "- ", "\n", " ", "|", ">", "\"", "'", "\\", "!", "!!", "!<", "a>", "%C3", "&a", "*a", "[", "{",
        ",", "?", "\r",
    ];
    let mut random = fastrand::Rng::with_seed(21);
    let text = |_| (0..random.u8(1..8)).map(|_| *random.choice(&parts).unwrap()).collect::<String>();
    let read = (0..30_000).map(text).filter(|text| documents::values(text.as_bytes()).is_ok()).count();
    assert!((1_000..29_000).contains(&read), "{read}");
}

#[test]
fn damaged_files_never_panic_and_messages_never_quote_them() {
    let samples = [
        format!(
            "{PEER}data: &a\n  hunter2: hunter2\n  b: [hunter2, 'hunter2']\nspec:\n  <<: *a\n  c: |\n    hunter2\n"
        ),
        format!("{NODE_JSON}\n{{\"hunter2\": [\"hunter2\", 1.5,\n{{\"é\": \"hunter2\"}}]}}"),
    ];
    let damage: Vec<char> = "!&*{}[]:,\"'\\\t\n -#|>%@`?é“\u{a0}\u{feff}".chars().collect();
    let mut random = fastrand::Rng::with_seed(24);
    for round in 0..3_000 {
        let mut text = samples[round % 2].clone();
        for _ in 0..random.u8(1..4) {
            text.insert(text.floor_char_boundary(random.usize(..text.len())), *random.choice(&damage).unwrap());
        }
        match read_file(&text) {
            Ok(found) => {
                assert!(found.iter().all(|d| d.object["kind"].is_string() && d.object["metadata"].is_object()))
            }
            Err(message) => assert!(message.starts_with("f:") && !message.contains("unter"), "{text}\n{message}"),
        }
    }
}
