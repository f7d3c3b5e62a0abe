//! Which labels a selector reads, and the same selector reading another.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Expr, Selector, Test};
use crate::model::{Syntax, Term};

impl Selector {
    /// Each label that it reads, with values that would tell its tests apart.
    #[doc(hidden)]
    pub fn labels(&self) -> BTreeMap<&str, BTreeSet<String>> {
        let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, test, _) in self.expr.tests(true) {
            labels.entry(key).or_default().extend(match test {
                Test::Present => Vec::new(),
                Test::Equals(v) | Test::Differs(v) | Test::Contains(v) | Test::StartsWith(v) | Test::EndsWith(v) => {
                    vec![v.clone()]
                }
                Test::In(set) | Test::NotIn(set) => set.clone(),
                Test::Above(bound) => vec![bound.saturating_add(1).to_string()],
                Test::Below(bound) => vec![bound.saturating_sub(1).to_string()],
            });
        }
        labels
    }

    /// Whether some node that lacks this label could match.
    #[doc(hidden)]
    pub fn can_match_without(&self, label: &str) -> bool {
        fn can_be(expr: &Expr, wanted: bool, absent: &str) -> bool {
            let can = |expr: &Expr| can_be(expr, wanted, absent);
            match expr {
                Expr::Label(key, _) if key != absent => true,
                Expr::All | Expr::Label(..) => expr.holds(&|_| None) == wanted,
                Expr::Not(inner) => can_be(inner, !wanted, absent),
                Expr::And(all) if wanted => all.iter().all(can),
                Expr::Or(all) if !wanted => all.iter().all(can),
                Expr::And(all) | Expr::Or(all) => all.iter().any(can),
            }
        }
        can_be(&self.expr, true, label)
    }

    /// The term, reading `new` where it read `old`. With `either`, Calico's go on accepting `old` too.
    #[doc(hidden)]
    pub fn renamed(term: &Term, old: &str, new: &str, either: bool) -> Term {
        let raw = match (term.syntax, term.raw.as_str()) {
            (Syntax::Calico, Some(text)) => match Self::calico(text) {
                Ok(selector) if selector.labels().contains_key(old) => {
                    selector.expr.renamed(old, new, either).to_string().into()
                }
                _ => term.raw.clone(),
            },
            (Syntax::Kubernetes, Some(text)) => {
                let rename = |part: &str| match part.trim().strip_prefix(old) {
                    Some(rest) if rest.is_empty() || rest.starts_with(['=', '!', ' ']) => format!("{new}{rest}"),
                    _ => part.to_owned(),
                };
                text.split(',').map(rename).collect::<Vec<_>>().join(",").into()
            }
            (Syntax::TopologyKey, Some(key)) if key == old => new.into(),
            _ => renamed_json(&term.raw, old, new),
        };
        Term { raw, ..term.clone() }
    }
}

impl Expr {
    fn renamed(self, old: &str, new: &str, either: bool) -> Self {
        let each = |terms: Vec<Self>| terms.into_iter().map(|term| term.renamed(old, new, either)).collect();
        match self {
            Self::Not(inner) => Self::Not(Box::new(inner.renamed(old, new, either))),
            Self::And(terms) => Self::And(each(terms)),
            Self::Or(terms) => Self::Or(each(terms)),
            Self::Label(key, test) if key == old && either => {
                let join = if test.passes(None) { Self::And } else { Self::Or };
                join(vec![Self::Label(key, test.clone()), Self::Label(new.into(), test)])
            }
            Self::Label(key, test) if key == old => Self::Label(new.into(), test),
            other => other,
        }
    }
}

fn renamed_json(raw: &Value, old: &str, new: &str) -> Value {
    match raw {
        Value::Array(items) => items.iter().map(|item| renamed_json(item, old, new)).collect(),
        Value::Object(map) => {
            let is_requirement = map.contains_key("operator") || map.get("values").is_some_and(Value::is_array);
            let entry = |(key, value): (&String, &Value)| match key.as_str() {
                "key" if is_requirement && value == old => (key.clone(), new.into()),
                _ if !is_requirement && key == old => (new.to_owned(), value.clone()),
                _ => (key.clone(), renamed_json(value, old, new)),
            };
            Value::Object(map.iter().map(entry).collect())
        }
        other => other.clone(),
    }
}
