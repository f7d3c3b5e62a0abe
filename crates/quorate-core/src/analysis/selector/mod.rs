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
        self.expr.failing_terms(&|key| self.label_of(node, key))
    }

    /// Each label that the selector asks for, with a value that would satisfy it.
    #[doc(hidden)]
    pub fn wanted_labels(&self) -> Vec<(&str, &str)> {
        let tests = self.expr.tests(true).into_iter();
        tests.filter_map(|(key, test, positive)| Some((key, test.wanted_value(positive)?))).collect()
    }

    /// `!all()`: matching nothing is what its author meant.
    #[doc(hidden)]
    pub fn is_never(&self) -> bool {
        matches!(&self.expr, Expr::Not(inner) if **inner == Expr::All)
    }

    /// In Calico's syntax, which also serves to show the structured selectors of Kubernetes on one line.
    #[doc(hidden)]
    pub fn text(&self) -> String {
        self.expr.to_string()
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

    fn failing_terms(&self, label: Lookup) -> Vec<String> {
        match self {
            _ if self.holds(label) => Vec::new(),
            Self::And(terms) => terms.iter().find(|t| !t.holds(label)).map_or(Vec::new(), |t| t.failing_terms(label)),
            Self::Or(terms) => terms.iter().flat_map(|term| term.failing_terms(label)).collect(),
            Self::Label(key, test) if *test != Test::Present => match label(key) {
                Some(value) => vec![format!("{self} (it is {})", quoted(value))],
                None => vec![format!("{self} (no such label)")],
            },
            _ => vec![self.to_string()],
        }
    }

    /// Each test in order, with its label and whether it is `positive`, which every `!` around it reverses.
    fn tests(&self, positive: bool) -> Vec<(&str, &Test, bool)> {
        match self {
            Self::All => Vec::new(),
            Self::Label(key, test) => vec![(key, test, positive)],
            Self::Not(inner) => inner.tests(!positive),
            Self::And(terms) | Self::Or(terms) => terms.iter().flat_map(|term| term.tests(positive)).collect(),
        }
    }
}

impl Test {
    fn wanted_value(&self, positive: bool) -> Option<&str> {
        match (self, positive) {
            (Self::Present, true) => Some(""),
            (Self::Equals(v) | Self::Contains(v) | Self::StartsWith(v) | Self::EndsWith(v), true)
            | (Self::Differs(v), false) => Some(v),
            (Self::In(set), true) | (Self::NotIn(set), false) => set.first().map(String::as_str),
            _ => None,
        }
    }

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
