//! The selectors that Kubernetes objects write as maps and lists.

use serde_json::Value;

use super::calico::joined;
use super::{Expr, Selector, SelectorError, Test};
use crate::model::{Syntax, Term};

/// `matchFields` is treated as a label under this name, which no Kubernetes label can have.
pub const NAME_FIELD: &str = ".metadata.name";

type Parsed = Result<Expr, SelectorError>;

impl Selector {
    /// All the terms together.
    #[doc(hidden)]
    pub fn of_terms(terms: &[Term]) -> Result<Self, SelectorError> {
        let calico = terms.iter().any(|term| term.syntax == Syntax::Calico);
        Ok(Self { expr: all(terms.iter().map(term))?, calico })
    }
}

fn term(Term { syntax, raw, .. }: &Term) -> Parsed {
    match syntax {
        Syntax::Calico => Ok(Selector::calico(&scalar(raw)?)?.expr),
        Syntax::Kubernetes => Ok(Selector::kubernetes(&scalar(raw)?)?.expr),
        Syntax::TopologyKey => Ok(Expr::Label(scalar(raw)?, Test::Present)),
        Syntax::LabelMap => label_map(raw),
        Syntax::LabelSelector => label_selector(raw),
        Syntax::LabelSelectors if list(raw)?.is_empty() => Ok(Expr::All),
        Syntax::LabelSelectors => any(list(raw)?.iter().map(label_selector)),
        Syntax::NodeSelector => any(list(&raw["nodeSelectorTerms"])?.iter().map(node_term)),
        Syntax::NodeSelectorTerm => node_term(raw),
        Syntax::TopologyTerms => any(list(raw)?.iter().map(|term| {
            let test = |r: &Value| Ok(Expr::Label(scalar(&r["key"])?, Test::In(values(r)?)));
            all_if_any(list(&term["matchLabelExpressions"])?.iter().map(test).collect())
        })),
    }
}

fn label_map(raw: &Value) -> Parsed {
    match raw {
        Value::Null => Ok(Expr::All),
        Value::Object(map) => {
            all(map.iter().map(|(key, value)| Ok(Expr::Label(key.clone(), Test::Equals(scalar(value)?)))))
        }
        _ => wrong("expected a map of labels"),
    }
}

fn label_selector(raw: &Value) -> Parsed {
    if !raw.is_object() {
        return wrong("expected matchLabels or matchExpressions");
    }
    let expressions = list(&raw["matchExpressions"])?.iter().map(|r| requirement(scalar(&r["key"])?, r));
    all(std::iter::once(label_map(&raw["matchLabels"])).chain(expressions))
}

/// Unlike an empty label selector, an empty term matches nothing.
fn node_term(raw: &Value) -> Parsed {
    let labels = list(&raw["matchExpressions"])?.iter().map(|r| requirement(scalar(&r["key"])?, r));
    let fields = list(&raw["matchFields"])?.iter().map(|r| match r["key"].as_str() {
        Some("metadata.name") => requirement(NAME_FIELD.into(), r),
        _ => wrong("matchFields takes only metadata.name"),
    });
    all_if_any(labels.chain(fields).collect())
}

fn requirement(key: String, raw: &Value) -> Parsed {
    let values = values(raw)?;
    let bound = || match values.as_slice() {
        [only] => only.parse().or_else(|_| wrong("Gt and Lt take a whole number")),
        _ => wrong("Gt and Lt take one value"),
    };
    let test = match raw["operator"].as_str() {
        Some("In" | "NotIn") if values.is_empty() => return wrong("In and NotIn need values"),
        Some("Exists" | "DoesNotExist") if !values.is_empty() => {
            return wrong("Exists and DoesNotExist take no values");
        }
        Some("In") => Test::In(values),
        Some("NotIn") => Test::NotIn(values),
        Some("Exists") => Test::Present,
        Some("DoesNotExist") => return Ok(Expr::Not(Box::new(Expr::Label(key, Test::Present)))),
        Some("Gt") => Test::Above(bound()?),
        Some("Lt") => Test::Below(bound()?),
        _ => return wrong("the operator is not In, NotIn, Exists, DoesNotExist, Gt or Lt"),
    };
    Ok(Expr::Label(key, test))
}

fn never() -> Expr {
    Expr::Not(Box::new(Expr::All))
}

fn all(terms: impl IntoIterator<Item = Parsed>) -> Parsed {
    let mut terms: Vec<_> = terms.into_iter().collect::<Result<_, _>>()?;
    terms.retain(|term| *term != Expr::All);
    Ok(if terms.is_empty() { Expr::All } else { joined(terms, Expr::And) })
}

fn all_if_any(terms: Vec<Parsed>) -> Parsed {
    if terms.is_empty() { Ok(never()) } else { all(terms) }
}

fn any(terms: impl Iterator<Item = Parsed>) -> Parsed {
    let terms: Vec<_> = terms.collect::<Result<_, _>>()?;
    Ok(if terms.is_empty() { never() } else { joined(terms, Expr::Or) })
}

fn values(requirement: &Value) -> Result<Vec<String>, SelectorError> {
    list(&requirement["values"])?.iter().map(scalar).collect()
}

fn list(raw: &Value) -> Result<&[Value], SelectorError> {
    match raw {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => wrong("expected a list"),
    }
}

/// Files may leave numbers and booleans unquoted.
fn scalar(raw: &Value) -> Result<String, SelectorError> {
    match raw {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(raw.to_string()),
        _ => wrong("expected a string"),
    }
}

fn wrong<T>(reason: &'static str) -> Result<T, SelectorError> {
    Err(SelectorError { column: 0, reason })
}
