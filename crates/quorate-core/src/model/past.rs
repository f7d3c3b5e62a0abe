//! Changes that the cluster remembers, from before quorate was started too.

use serde::{Deserialize, Serialize};

use super::text::{clock, number, spoken};
use super::{Failure, Offer, Time, json};

/// Recordings hold it as it serializes, so its field names are fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PastChange {
    pub time: Time,
    /// The object does not record the time, so it was taken from the writes around it.
    pub time_inferred: bool,
    /// `Kind/[namespace/]name`.
    pub subject: String,
    /// The other objects that got the same change at the same time.
    pub others: Vec<String>,
    pub kind: ChangeKind,
    pub what: String,
    /// Each field with its values before and after, if those are still known.
    pub fields: Vec<String>,
    /// The field manager. It is a program, not a person.
    pub by: Option<String>,
    /// From an audit log.
    pub user: Option<String>,
    /// The arguments of the action that takes it back.
    pub way_back: Option<Vec<String>>,
    /// It orders the changes of one second.
    pub revision: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Created,
    Deleted,
    #[default]
    #[serde(other)]
    Edited,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeReport {
    /// Newest first.
    pub changes: Vec<PastChange>,
    /// Each by what users call it.
    pub unread: Vec<(String, Failure)>,
    /// From when on etcd has the old values.
    pub history_since: Option<Time>,
}

/// The field manager of quorate's own writes.
pub const OWN_MANAGER: &str = "quorate";

/// Whether `quorate undelete` has brought it back. If something else has created it again, it may be empty.
pub fn is_undeleted(object: &serde_json::Value) -> bool {
    let is_ours = json::items(&object["metadata"]["managedFields"]).iter().any(|it| it["manager"] == OWN_MANAGER);
    is_ours && object["metadata"]["deletionTimestamp"].is_null()
}

impl PastChange {
    pub fn subjects(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.subject).chain(&self.others)
    }

    /// `Node/a and 3 more`.
    pub fn objects(&self) -> String {
        match self.others.len() {
            0 => self.subject.clone(),
            more => format!("{} and {} more", self.subject, number(more)),
        }
    }

    /// `alice with kubectl-edit`, or the part that is known.
    pub fn author(&self) -> Option<String> {
        let both = self.user.as_ref().zip(self.by.as_ref()).map(|(user, by)| format!("{user} with {by}"));
        both.or_else(|| self.user.clone()).or_else(|| self.by.clone())
    }

    /// `at 19:01:10Z by argocd`.
    pub fn when_and_who(&self, now: Time) -> String {
        let by = self.author().map(|author| format!(" by {author}")).unwrap_or_default();
        format!("at {}{}{by}", if self.time_inferred { "about " } else { "" }, clock(self.time, now))
    }

    /// Only a way back that is not about this one object holds for others with the same change.
    pub fn shared_way_back(&self) -> Option<Vec<String>> {
        self.way_back.clone().filter(|words| words.starts_with(&["node".into(), "untaint".into()]))
    }

    pub fn offer(&self) -> Option<Offer> {
        let title = match self.kind {
            ChangeKind::Deleted => "Undelete",
            ChangeKind::Created => "Suspend",
            ChangeKind::Edited => "Take back that edit of",
        };
        self.way_back.as_ref().map(|words| Offer::new(format!("{title} {}", spoken(&self.objects())), words))
    }
}
