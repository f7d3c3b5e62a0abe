//! Responders' notes for the timeline: one file of JSON Lines, which every process on this machine shares.

use std::path::Path;

use quorate_backends::secrets::hide_secrets;
use quorate_core::model::text::clean;
use quorate_core::model::{ClusterId, Failure, Note, Time, invalid};
use serde::{Deserialize, Serialize};

use crate::lines_file::{LinesFile, Stamp};

const VERSION: u32 = 1;
const MAX_NOTE: usize = 2_000;

/// Add fields with a default, but never rename or remove one.
#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    at: Time,
    who: String,
    /// `None` if it was written without a kubeconfig.
    cluster: Option<ClusterId>,
    text: String,
}

#[derive(Clone)]
pub struct NotesFile {
    file: LinesFile,
    cluster: Option<ClusterId>,
}

impl NotesFile {
    pub fn new(state: Option<&Path>, cluster: Option<ClusterId>) -> Self {
        Self { file: LinesFile::new(state, "notes.jsonl"), cluster }
    }

    pub fn add(&self, who: &str, text: &str) -> Result<(), Failure> {
        let text = text.trim();
        if text.is_empty() || text.chars().count() > MAX_NOTE {
            return Err(invalid("a note must have 1 to 2,000 characters", "Write a line or two."));
        }
        let (who, cluster) = (who.into(), self.cluster.clone());
        let line = Line { version: VERSION, at: Time::now(), who, cluster, text: hide_secrets(text).into() };
        self.file.append(&line).map_err(|error| {
            let next_step = "Make room in the state folder, or set XDG_STATE_HOME to another.";
            invalid(format!("the note cannot be kept: {error}"), next_step)
        })
    }

    pub(crate) fn stamp(&self) -> Stamp {
        self.file.stamp()
    }

    /// Those about this cluster, or about none in particular.
    pub fn since(&self, time: Time) -> Vec<Note> {
        let lines =
            self.file.read().into_iter().flatten().filter_map(|(_, line)| serde_json::from_slice::<Line>(&line).ok());
        let is_ours = |theirs: &ClusterId| self.cluster.as_ref().is_some_and(|ours| ours.is(theirs));
        let ours = lines.filter(|it| it.version <= VERSION && it.at >= time && it.cluster.as_ref().is_none_or(is_ours));
        ours.map(|it| Note { at: it.at, who: clean(&it.who), text: clean(&it.text) }).collect()
    }
}
