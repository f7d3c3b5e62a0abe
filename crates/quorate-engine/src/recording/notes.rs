//! Responders' notes for the timeline: one file of JSON Lines, which every process on this machine shares.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use quorate_backends::gate::private_folder;
use quorate_backends::secrets::hide_secrets;
use quorate_core::model::text::clean;
use quorate_core::model::{ClusterId, Failure, Note, Time, invalid};
use serde::{Deserialize, Serialize};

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
    path: Option<PathBuf>,
    cluster: Option<ClusterId>,
}

impl NotesFile {
    pub fn new(state: Option<&Path>, cluster: Option<ClusterId>) -> Self {
        Self { path: state.map(|state| state.join("notes.jsonl")), cluster }
    }

    pub fn add(&self, who: &str, text: &str) -> Result<(), Failure> {
        let text = text.trim();
        if text.is_empty() || text.chars().count() > MAX_NOTE {
            return Err(invalid("a note must have 1 to 2,000 characters", "Write a line or two."));
        }
        let (who, cluster) = (who.into(), self.cluster.clone());
        let line = Line { version: VERSION, at: Time::now(), who, cluster, text: hide_secrets(text).into() };
        self.append(&line).map_err(|error| {
            let next_step = "Make room in the state folder, or set XDG_STATE_HOME to another.";
            invalid(format!("the note cannot be kept: {error}"), next_step)
        })
    }

    fn append(&self, line: &Line) -> io::Result<()> {
        let path = self.path.as_ref().ok_or_else(|| io::Error::other("there is no home folder"))?;
        path.parent().map_or(Ok(()), private_folder)?;
        // It begins with a newline, so that a torn line cannot take it along.
        let text = format!("\n{}\n", serde_json::to_string(line)?);
        File::options().append(true).create(true).mode(0o600).open(path)?.write_all(text.as_bytes())
    }

    /// It differs whenever a note has been added.
    pub fn extent(&self) -> Option<u64> {
        Some(self.path.as_ref()?.metadata().ok()?.len())
    }

    /// Those about this cluster, or about none in particular.
    pub fn since(&self, time: Time) -> Vec<Note> {
        let mut bytes = Vec::new();
        let _ = self.path.as_ref().map(|path| File::open(path)?.read_to_end(&mut bytes));
        let lines = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Line>(line).ok());
        let is_ours = |theirs: &ClusterId| self.cluster.as_ref().is_some_and(|ours| ours.is(theirs));
        let ours = lines.filter(|it| it.version <= VERSION && it.at >= time && it.cluster.as_ref().is_none_or(is_ours));
        ours.map(|it| Note { at: it.at, who: clean(&it.who), text: clean(&it.text) }).collect()
    }
}
