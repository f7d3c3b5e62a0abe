//! Label selectors, in Calico's syntax and in Kubernetes'.

mod calico;
mod kubernetes;
mod rewrite;
mod structured;
#[cfg(test)]
mod tests;

use std::fmt;

use winnow::Parser;
use winnow::error::{ContextError, ErrMode, ModalResult, StrContext};

use crate::model::{Node, text};

/// A parsed label selector.
///
/// ```
/// let selector = quorate::Selector::calico("has(rack) && zone != 'a'")?;
/// assert!(selector.matches(|key| (key == "rack").then_some("r1")));
/// # Ok::<(), quorate::SelectorError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    expr: Expr,
    /// It is Calico's, and so sees the labels that only Calico stores.
    calico: bool,
}

/// Why a text is not a selector.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{reason}", if *.column == 0 { String::new() } else { format!("at column {}: ", .column) })]
pub struct SelectorError {
    /// 0 for a selector that is not a text.
    column: usize,
    reason: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
enum Expr {
    All,
    Label(String, Test),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Present,
    Equals(String),
    Differs(String),
    Contains(String),
    StartsWith(String),
    EndsWith(String),
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    /// Parses Calico's syntax, such as `has(rack) && zone in {'a', 'b'}`.
    pub fn calico(text: &str) -> Result<Self, SelectorError> {
        parse(calico::selector, text).map(|expr| Self { expr, calico: true })
    }

    /// Parses the syntax of `kubectl -l`, such as `rack,zone in (a,b)`.
    pub fn kubernetes(text: &str) -> Result<Self, SelectorError> {
        parse(kubernetes::selector, text).map(|expr| Self { expr, calico: false })
    }

    /// Whether an object matches. `label` returns the object's value for a key.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.expr.holds(&label)
    }

    #[doc(hidden)]
    pub fn selects(&self, node: &Node) -> bool {
        self.matches(|key| self.label_of(node, key))
    }

    #[doc(hidden)]
    pub fn label_of<'a>(&self, node: &'a Node, key: &str) -> Option<&'a str> {
        match key {
            structured::NAME_FIELD if !self.calico => Some(&node.name),
            _ if self.calico => node.calico_label(key),
            _ => node.labels.get(key),
        }
    }

    /// The terms that keep a node out: the first that fails in an `&&`, all of them in an `||`.
    #[doc(hidden)]
    pub fn ruled_out_by(&self, node: &Node) -> Vec<String> {
        let mut terms = Vec::new();
        self.expr.failing_terms(&|key| self.label_of(node, key), &mut terms);
        terms
    }

    /// Each label that the selector asks for, with a value that would satisfy it.
    #[doc(hidden)]
    pub fn wanted_labels(&self) -> Vec<(&str, &str)> {
        let mut wanted = Vec::new();
        self.expr.wanted_labels(true, &mut wanted);
        wanted
    }

    /// `!all()`: matching nothing is what its author meant.
    #[doc(hidden)]
    pub fn is_never(&self) -> bool {
        matches!(&self.expr, Expr::Not(inner) if **inner == Expr::All)
    }
}

impl SelectorError {
    #[doc(hidden)]
    pub fn column(&self) -> usize {
        self.column
    }
}

fn parse(mut grammar: fn(&mut &str) -> ModalResult<Expr>, text: &str) -> Result<Expr, SelectorError> {
    grammar.parse(text).map_err(|error| {
        let reason = error.inner().context().find_map(|context| match context {
            StrContext::Label(reason) => Some(*reason),
            _ => None,
        });
        let column = text.get(..error.offset()).map_or(0, |before| before.chars().count()) + 1;
        SelectorError { column, reason: reason.unwrap_or("this does not belong here") }
    })
}

fn refuse<T>(reason: &'static str) -> ModalResult<T> {
    let mut error = ContextError::new();
    error.push(StrContext::Label(reason));
    Err(ErrMode::Cut(error))
}

type Lookup<'f, 'a> = &'f dyn Fn(&str) -> Option<&'a str>;

impl Expr {
    fn holds(&self, label: Lookup) -> bool {
        match self {
            Self::All => true,
            Self::Label(key, test) => test.passes(label(key)),
            Self::Not(inner) => !inner.holds(label),
            Self::And(terms) => terms.iter().all(|term| term.holds(label)),
            Self::Or(terms) => terms.iter().any(|term| term.holds(label)),
        }
    }

    fn failing_terms(&self, label: Lookup, out: &mut Vec<String>) {
        match self {
            _ if self.holds(label) => {}
            Self::And(terms) => {
                terms.iter().filter(|t| !t.holds(label)).take(1).for_each(|t| t.failing_terms(label, out))
            }
            Self::Or(terms) => terms.iter().for_each(|term| term.failing_terms(label, out)),
            Self::Label(key, Test::Present) => out.push(format!("has({key})")),
            Self::Label(key, _) => out.push(match label(key) {
                Some(value) => format!("{self} (it is {})", quoted(value)),
                None => format!("{self} (no such label)"),
            }),
            _ => out.push(self.to_string()),
        }
    }

    fn wanted_labels<'a>(&'a self, positive: bool, out: &mut Vec<(&'a str, &'a str)>) {
        match self {
            Self::All => {}
            Self::Not(inner) => inner.wanted_labels(!positive, out),
            Self::And(terms) | Self::Or(terms) => terms.iter().for_each(|term| term.wanted_labels(positive, out)),
            Self::Label(key, test) => {
                let value = match (test, positive) {
                    (Test::Present, true) => Some(""),
                    (Test::Equals(v) | Test::Contains(v) | Test::StartsWith(v) | Test::EndsWith(v), true)
                    | (Test::Differs(v), false) => Some(v.as_str()),
                    (Test::In(set), true) | (Test::NotIn(set), false) => set.first().map(String::as_str),
                    _ => None,
                };
                out.extend(value.map(|value| (key.as_str(), value)));
            }
        }
    }
}

impl Test {
    fn passes(&self, value: Option<&str>) -> bool {
        let Some(value) = value else {
            // An absent label passes the negative tests, so removing one can make a selector match more.
            return matches!(self, Self::Differs(_) | Self::NotIn(_));
        };
        match self {
            Self::Present => true,
            Self::Equals(other) => value == other,
            Self::Differs(other) => value != other,
            Self::Contains(part) => value.contains(part),
            Self::StartsWith(part) => value.starts_with(part),
            Self::EndsWith(part) => value.ends_with(part),
            Self::In(set) => set.iter().any(|member| member == value),
            Self::NotIn(set) => set.iter().all(|member| member != value),
            Self::Above(bound) => value.parse().is_ok_and(|n: i64| n > *bound),
            Self::Below(bound) => value.parse().is_ok_and(|n: i64| n < *bound),
        }
    }
}

fn quoted(value: &str) -> String {
    let quote = if value.contains('\'') { '"' } else { '\'' };
    format!("{quote}{}{quote}", text::clean(value))
}

impl Selector {
    /// In Calico's syntax, which also serves to show the structured selectors of Kubernetes on one line.
    #[doc(hidden)]
    pub fn text(&self) -> String {
        self.expr.to_string()
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grouped = |term: &Self| match term {
            Self::And(_) | Self::Or(_) => format!("({term})"),
            Self::Not(_) if matches!(self, Self::Not(_)) => format!("({term})"),
            _ => term.to_string(),
        };
        let set = |values: &[String]| values.iter().map(|value| quoted(value)).collect::<Vec<_>>().join(", ");
        match self {
            Self::All => write!(f, "all()"),
            Self::Not(inner) => write!(f, "!{}", grouped(inner)),
            Self::And(terms) => write!(f, "{}", terms.iter().map(grouped).collect::<Vec<_>>().join(" && ")),
            Self::Or(terms) => write!(f, "{}", terms.iter().map(grouped).collect::<Vec<_>>().join(" || ")),
            Self::Label(key, test) => match test {
                Test::Present => write!(f, "has({key})"),
                Test::Equals(value) => write!(f, "{key} == {}", quoted(value)),
                Test::Differs(value) => write!(f, "{key} != {}", quoted(value)),
                Test::Contains(value) => write!(f, "{key} contains {}", quoted(value)),
                Test::StartsWith(value) => write!(f, "{key} starts with {}", quoted(value)),
                Test::EndsWith(value) => write!(f, "{key} ends with {}", quoted(value)),
                Test::In(values) => write!(f, "{key} in {{{}}}", set(values)),
                Test::NotIn(values) => write!(f, "{key} not in {{{}}}", set(values)),
                Test::Above(bound) => write!(f, "{key} > {bound}"),
                Test::Below(bound) => write!(f, "{key} < {bound}"),
            },
        }
    }
}
