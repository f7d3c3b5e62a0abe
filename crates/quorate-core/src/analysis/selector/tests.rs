use fastrand::Rng;

use super::*;

fn label(key: &str) -> Option<&'static str> {
    [("rack", "r12"), ("role", ""), ("in", "x"), ("has", "y"), ("cores", "8"), ("path", r"a\b")]
        .into_iter()
        .find_map(|(name, value)| (name == key).then_some(value))
}

#[test]
fn calico_selectors_mean_what_calico_means() {
    let matching = [
        "",
        " \t",
        "all()",
        "global( )",
        "has( role )",
        "role == ''",
        "!!has(rack)",
        "! ! has(rack)",
        "!rack == 'r1'",
        "gone != 'x'",
        "gone not in {'x'}",
        "gone notin {}",
        "rack in {\"r12\",}",
        "rack in{'r12'}",
        "rack starts  with 'r'",
        "rack endswith '2'",
        "rack contains '1'",
        "in in {'x'}",
        "has == 'y'",
        r"path == 'a\b'",
        "has(rack) || has(gone) && has(gone)",
        "rack contains ''",
    ];
    let other = [
        "!all()",
        "role == 'true'",
        "has(Rack)",
        "rack in {}",
        "gone contains ''",
        "gone == ''",
        "(has(rack) || has(gone)) && has(gone)",
        "!(has(gone) || has(rack))",
    ];
    for text in matching {
        assert!(Selector::calico(text).unwrap().matches(label), "{text}");
    }
    for text in other {
        assert!(!Selector::calico(text).unwrap().matches(label), "{text}");
    }
}

#[test]
fn calico_refuses_what_calico_refuses() {
    let too_long = format!("has({})", "a".repeat(513));
    let too_deep = format!("{}all(){}", "(".repeat(50_000), ")".repeat(50_000));
    for text in [
        "rack=r1",
        "rack",
        "!rack",
        "has (x)",
        "has('x')",
        "has(x)\n",
        "a == b",
        "a in ('x')",
        "a in {,}",
        "a == 'x",
        "a == 'x' & b == 'y'",
        "a == 'x' ||",
        "'x' == a",
        "()",
        "all(x)",
        "a inside {'x'}",
        "a in {'x' 'y'}",
        "has(a), has(b)",
        "é == 'x'",
        &too_long,
        &too_deep,
    ] {
        assert!(Selector::calico(text).is_err(), "{text}");
    }
    assert_eq!(Selector::calico("a == b").unwrap_err().to_string(), "at column 6: expected a value in quotes");
}

#[test]
fn kubernetes_selectors_mean_what_kubectl_means() {
    for text in [
        "",
        "rack",
        "!gone",
        "rack=r12, role=",
        "rack == r12",
        "gone!=x",
        "role in ()",
        "cores>4,cores<9",
        "gone notin (a, b)",
    ] {
        assert!(Selector::kubernetes(text).unwrap().matches(label), "{text}");
    }
    for text in ["gone", "gone=", "rack>1", "rack,!role", "rack notin (r12)"] {
        assert!(!Selector::kubernetes(text).unwrap().matches(label), "{text}");
    }
    for text in ["has(x)", "a='b'", "a,", "a in (b", "a>x", "!a=b", "A.com/x", "a b", "-a"] {
        assert!(Selector::kubernetes(text).is_err(), "{text}");
    }
}

#[test]
fn the_term_that_rules_a_node_out_is_named() {
    let node = Node { labels: [("zone", "b")].into_iter().collect(), ..Node::default() };
    let selector = Selector::calico("has(zone) && (zone == 'a' || has(edge)) && has(rack)").unwrap();
    assert_eq!(selector.ruled_out_by(&node), ["zone == 'a' (it is 'b')", "has(edge)"]);
}

fn random_expr(rng: &mut Rng, depth: usize) -> Expr {
    let key = rng.choice(["rack", "in", "not", "has", "a.b/c-d"]).unwrap().to_owned();
    let value = rng.choice(["", "r1", "it's", "a\"b", "&& )"]).unwrap().to_owned();
    match rng.usize(..if depth == 0 { 9 } else { 14 }) {
        0 => Expr::All,
        1 => Expr::Label(key, Test::Present),
        2 => Expr::Label(key, Test::Equals(value)),
        3 => Expr::Label(key, Test::Differs(value)),
        4 => Expr::Label(key, Test::Contains(value)),
        5 => Expr::Label(key, Test::StartsWith(value)),
        6 => Expr::Label(key, Test::EndsWith(value)),
        7 => Expr::Label(key, Test::In(vec![value; rng.usize(..3)])),
        8 => Expr::Label(key, Test::NotIn(vec![value; rng.usize(..3)])),
        9 => Expr::Not(Box::new(random_expr(rng, depth - 1))),
        10 | 11 => Expr::And((0..rng.usize(2..4)).map(|_| random_expr(rng, depth - 1)).collect()),
        _ => Expr::Or((0..rng.usize(2..4)).map(|_| random_expr(rng, depth - 1)).collect()),
    }
}

#[test]
fn any_printed_selector_parses_back_and_any_damaged_one_is_answered() {
    let mut rng = Rng::with_seed(314);
    for _ in 0..2_000 {
        let expr = random_expr(&mut rng, 4);
        let text = expr.to_string();
        assert_eq!(Selector::calico(&text), Ok(Selector { expr, calico: true }), "{text}");

        let mut damaged: Vec<char> = text.chars().collect();
        let place = rng.usize(..damaged.len());
        damaged[place] = rng.choice("é(){}'\"!,\n\0".chars().collect::<Vec<_>>()).unwrap();
        let damaged: String = damaged.into_iter().collect();
        for error in [Selector::calico(&damaged), Selector::kubernetes(&damaged)].into_iter().filter_map(Result::err) {
            assert!(error.column() <= damaged.chars().count() + 1, "{damaged}");
        }
    }
}

#[test]
fn kubernetes_text_and_structure_agree_with_a_plain_evaluation() {
    let mut rng = Rng::with_seed(2023);
    for _ in 0..2_000 {
        let (mut texts, mut expressions, mut expected) = (Vec::new(), Vec::new(), true);
        for _ in 0..rng.usize(1..4) {
            let (key, value) =
                (rng.choice(["rack", "cores", "gone", "role"]).unwrap(), rng.choice(["8", "7", "9"]).unwrap());
            let compared =
                label(key).and_then(|own| own.parse::<u8>().ok()).map(|own| own.cmp(&value.parse().unwrap()));
            let (operator, values, text, holds) = match rng.u8(..6) {
                0 => (
                    "In",
                    vec![value, "r12"],
                    format!("{key} in ({value}, r12)"),
                    [Some(value), Some("r12")].contains(&label(key)),
                ),
                1 => ("NotIn", vec![value], format!("{key}!={value}"), label(key) != Some(value)),
                2 => ("Exists", vec![], key.to_owned(), label(key).is_some()),
                3 => ("DoesNotExist", vec![], format!("! {key}"), label(key).is_none()),
                4 => ("Gt", vec![value], format!("{key}>{value}"), compared.is_some_and(|order| order.is_gt())),
                _ => ("Lt", vec![value], format!("{key} < {value}"), compared.is_some_and(|order| order.is_lt())),
            };
            texts.push(text);
            expressions.push(serde_json::json!({ "key": key, "operator": operator, "values": values }));
            expected &= holds;
        }
        let raw = serde_json::json!({ "nodeSelectorTerms": [{}, { "matchExpressions": expressions }] });
        let structured = Selector::of_terms(&[crate::model::Term {
            pointer: String::new(),
            syntax: crate::model::Syntax::NodeSelector,
            raw,
        }]);
        let text = texts.join(",");
        assert_eq!(
            [Selector::kubernetes(&text), structured].map(|selector| selector.unwrap().matches(label)),
            [expected; 2],
            "{text}"
        );
    }
}
