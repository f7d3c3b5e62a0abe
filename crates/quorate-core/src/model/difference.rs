//! How the objects of a cluster differ from those in a snapshot.

use serde::Serialize;

use super::{Failure, ObjectRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Deleted,
    /// Deleted, and made again under the same name.
    Replaced,
    Changed,
    Created,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FieldChange {
    /// Its keys, and for a list's item its name or index.
    pub path: Vec<String>,
    /// `None` for absent. A value may be cut, or hidden.
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectChange {
    pub object: ObjectRef,
    pub verb: Verb,
    /// Empty if the values are not read, or cannot be.
    pub fields: Vec<FieldChange>,
    /// A controller makes and deletes it as a matter of course.
    pub routine: bool,
    /// Before and after: whether it is a Service with a load balancer, and the address if that is known.
    pub balancer: [Option<String>; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub changes: Vec<ObjectChange>,
    /// By the name of the resource.
    pub unread: Vec<(String, Failure)>,
}

impl Verb {
    pub fn word(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Replaced => "replaced",
            Self::Changed => "changed",
            Self::Created => "created",
        }
    }
}

impl FieldChange {
    /// The key, if it is in that part of the metadata.
    pub fn key_in(&self, part: &str) -> Option<&str> {
        match self.path.as_slice() {
            [metadata, own, key] if metadata == "metadata" && own == part => Some(key),
            _ => None,
        }
    }

    pub fn name(&self) -> String {
        let in_metadata = |part: &str| Some(format!("{part} {}", self.key_in(&format!("{part}s"))?));
        in_metadata("label").or_else(|| in_metadata("annotation")).unwrap_or_else(|| self.path.join("."))
    }
}

impl std::fmt::Display for FieldChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [before, after] = [&self.before, &self.after].map(|value| match value.as_deref() {
            None => "none",
            Some("") => "\"\"",
            Some(value) => value,
        });
        match before == after {
            true => write!(f, "{}: changed ({before})", self.name()),
            false => write!(f, "{}: {before} → {after}", self.name()),
        }
    }
}
