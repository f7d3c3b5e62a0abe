//! The flags and settings that say where a console or `record` writes.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::Args;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, invalid};
use quorate_engine::recording::folder::RecordingFolder;
use quorate_engine::recording::{Bastion, CappedFile, Recorder, RecorderState, Stdout};
use quorate_engine::{Options, PublishOptions, RecordOptions};

use super::output;
use crate::setup::Sources;

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Recording")]
pub struct RecordFlags {
    /// Record log text too; secrets in it are hidden only as far as they are recognised
    #[arg(long)]
    pub record_logs: bool,
    /// Also keep a feed on that host, over ssh, and print the line that observers paste
    #[arg(long, value_name = "HOST[:PATH]")]
    publish: Option<String>,
    /// Let the members of this group on that host read the feed [default: only your account]
    #[arg(long, value_name = "GROUP", requires = "publish", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    publish_group: Option<String>,
}

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Recording")]
pub struct ConsoleFlags {
    /// Record to this new file [default: one in $XDG_STATE_HOME/quorate/recordings]
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Record nothing on this machine
    #[arg(long, conflicts_with = "record")]
    no_record: bool,
    #[command(flatten)]
    common: RecordFlags,
}

impl ConsoleFlags {
    /// A named file and a feed hold one cluster, so they end when the console leaves it.
    #[cfg(feature = "tui")]
    pub fn leave(&mut self) {
        (self.record, self.common.publish, self.common.publish_group) = (None, None, None);
    }

    pub fn open(&self, sources: &Sources, options: &Options) -> Result<RecordOptions, Failure> {
        if sources.reads_files() {
            let refusal = || invalid("only a live cluster is recorded", "Leave out the options for recording.");
            return (*self == Self::default() || self.no_record).then(RecordOptions::default).ok_or_else(refusal);
        } else if self.record.as_deref() == Some(Path::new("-")) {
            return Err(invalid("the console needs stdout for itself", "Use `quorate record -`."));
        }
        let is_wanted = self.record.is_some() || (!self.no_record && sources.settings.recording.enabled != Some(false));
        self.common.open(sources, options, self.record.as_deref(), is_wanted)
    }
}

impl RecordFlags {
    /// ssh may use the terminal during this call.
    pub fn open(
        &self,
        sources: &Sources,
        options: &Options,
        file: Option<&Path>,
        is_wanted: bool,
    ) -> Result<RecordOptions, Failure> {
        let (settings, cluster) = (&sources.settings.recording, &options.guide.cluster);
        let (recordings, cap) = (options.state_folder.as_deref().map(RecordingFolder::in_state), settings.cap());
        let earlier = recordings.iter().flat_map(|recordings| recordings.of(Some(cluster))).collect();
        let bastion = self.publish.as_deref().map(|place| {
            Bastion::new(sources.ssh_command()?, place, self.publish_group.clone())
                .map_err(|why| invalid(format!("--publish {} is wrong", clean(place)), format!("As for scp, {why}.")))
        });
        let (bastion, mut recorders) = (bastion.transpose()?, Vec::new());
        let path = match file {
            Some(file) if file == Path::new("-") => {
                let state = RecorderState { place: "stdout".into(), ..RecorderState::default() };
                recorders.push(Recorder::start(Stdout, cap, state));
                None
            }
            Some(file) => Some(new_file(file)?),
            None => recordings
                .filter(|_| is_wanted)
                .inspect(|recordings| recordings.prune(settings.kept()))
                .map(|it| it.new_path(cluster)),
        };
        if let Some(path) = path {
            let state = RecorderState { place: clean(&path.to_string_lossy()), ..RecorderState::default() };
            recorders.push(Recorder::start(CappedFile::at(path), cap, state));
        }
        if let Some(mut bastion) = bastion {
            let trouble = bastion.connect(std::io::stdin().is_terminal()).err().map(|error| clean(&error.to_string()));
            output::notify(bastion.readers());
            output::notify(format!("observers paste:\n{}", bastion.invitation()));
            let state = bastion.state(trouble);
            recorders.push(Recorder::start(bastion, cap, state));
        }
        let publish = sources.ssh_command().ok().map(|ssh| PublishOptions { ssh, cap });
        Ok(RecordOptions { recorders, logs: self.record_logs || settings.logs, earlier, publish })
    }
}

fn new_file(file: &Path) -> Result<PathBuf, Failure> {
    let path = std::path::absolute(file).map_err(|error| invalid(error.to_string(), "Name a new file."))?;
    if path.symlink_metadata().is_ok() {
        Err(invalid(format!("{} exists", file.display()), "Name a new file."))
    } else if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
        Err(invalid(format!("there is no folder {}", folder.display()), "Make it first."))
    } else {
        Ok(path)
    }
}
