//! Starts and stops a feed for observers while the engine runs.

use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Problem, invalid};

use crate::recording::{Bastion, Recorder};
use crate::{EngineCommand, EngineHandle};

/// What a feed requires of the settings.
#[derive(Clone)]
pub struct PublishOptions {
    pub ssh: Vec<String>,
    pub cap: u64,
}

impl EngineHandle {
    pub fn publishes(&self) -> bool {
        self.recorders.states().iter().any(|it| it.invitation.is_some())
    }

    /// `place` is `HOST[:PATH]`. ssh may use the terminal meanwhile. Nothing is published if this fails or is dropped.
    pub async fn publish(&self, place: &str, group: Option<String>) -> Result<(), Failure> {
        let Some(PublishOptions { ssh, cap }) = self.publish_options.clone() else {
            return Err(invalid("only a live cluster is published", "Open the console on one."));
        };
        if self.publishes() {
            return Err(invalid("this console already publishes a feed", "Stop that one first."));
        }
        let mut bastion = Bastion::new(ssh, place, group).map_err(|why| {
            invalid(format!("{} is not a place for a feed", clean(place)), format!("As for scp, {why}."))
        })?;
        let connecting = tokio::task::spawn_blocking(move || bastion.connect(true).map(|()| bastion));
        let bastion = connecting.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            let detail = format!("nothing is published: {}", clean(error.to_string().trim_end_matches('.')));
            Failure::new(Problem::Unreachable, detail, "Check the host and the path, and try again.")
        })?;
        let state = bastion.state(None);
        self.recorders.add(Recorder::start(bastion, cap, state));
        self.send_command(EngineCommand::Wake).await;
        Ok(())
    }

    /// Observers are told that the feed was closed, and its file is removed.
    pub async fn stop_publishing(&self) {
        let feeds = self.recorders.take_feeds();
        tokio::task::spawn_blocking(move || feeds.iter().for_each(Recorder::close));
        self.send_command(EngineCommand::Wake).await;
    }
}
