//! A finding that someone has chosen not to be told about for a while.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::text::clock;
use super::{Finding, Severity, Time};

/// It is stored: add fields with a default, but never rename or remove one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub id: String,
    pub at: Time,
    pub until: Time,
    pub who: String,
    pub reason: String,
    #[serde(flatten)]
    pub scope: SilenceScope,
    /// When and by whom, if it was ended early.
    pub ended: Option<(Time, String)>,
}

/// What was on the screen when the silence was made. Nothing beyond that is silenced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SilenceScope {
    /// The finding's ID.
    pub finding: String,
    pub summary: String,
    /// The finding, and then its symptoms.
    pub covers: Vec<Covered>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Covered {
    pub code: String,
    pub parts: Vec<String>,
    pub subjects: BTreeSet<String>,
    pub critical: bool,
    /// How many objects suffered from it. Not their names, because pods are replaced.
    pub affected: usize,
}

impl Silence {
    pub fn is_in_force(&self, now: Time) -> bool {
        self.ended.is_none() && now < self.until
    }

    /// `until 21:00:00Z, by ops@bastion: the disk is being replaced`.
    pub fn terms(&self, now: Time) -> String {
        format!("until {}, by {}: {}", clock(self.until, now), self.who, self.reason)
    }
}

impl Covered {
    pub fn of(finding: &Finding) -> Self {
        Self {
            code: finding.code.to_string(),
            parts: finding.parts.clone(),
            subjects: finding.other_subjects.iter().chain([&finding.subject]).cloned().collect(),
            critical: finding.severity == Severity::Critical,
            affected: finding.affects.len(),
        }
    }

    /// The same fault, on at least one of the same subjects.
    pub fn overlaps(&self, other: &Self) -> bool {
        (&self.code, &self.parts) == (&other.code, &other.parts) && !self.subjects.is_disjoint(&other.subjects)
    }
}
