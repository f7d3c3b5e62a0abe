//! Log lines from any source.

use std::sync::Arc;

use serde::Serialize;

use super::{Failure, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Debug,
    Info,
    Warning,
    Error,
}

impl Level {
    pub fn word(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl std::str::FromStr for Level {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        match word.to_ascii_lowercase().as_str() {
            "debug" => Ok(Self::Debug),
            "info" => Ok(Self::Info),
            "warn" | "warning" => Ok(Self::Warning),
            "error" => Ok(Self::Error),
            _ => Err("the levels are debug, info, warning and error".into()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct LogOrigin {
    /// Lines fold only within one source: `calico-node`, `event`, a file's name.
    pub source: String,
    /// The node, object or path.
    pub place: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<ContainerRef>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ContainerRef {
    pub namespace: String,
    pub pod: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogLine {
    pub time: Time,
    #[serde(flatten)]
    pub origin: Arc<LogOrigin>,
    pub level: Level,
    pub text: String,
    /// Our own note of a gap, a drop or a restart.
    pub marker: bool,
    /// Equal for lines that say the same about different addresses.
    #[serde(skip)]
    pub shape: u64,
}

/// How the name of a log source begins if it is a host's.
pub const HOST_LOGS: &str = "/var/log/pods on ";
pub const FILE_LOGS: &str = "file ";
pub const EVENT_LOGS: &str = "Events";

#[derive(Clone, Debug, PartialEq)]
pub enum LogSourceState {
    Opening,
    Following,
    /// Read to its end, as asked.
    Finished,
    Failed(Failure),
}

impl LogSourceState {
    pub fn is_unfinished(&self) -> bool {
        matches!(self, Self::Opening | Self::Following)
    }
}

impl super::Pod {
    pub fn container(&self, name: &str) -> ContainerRef {
        ContainerRef { namespace: self.namespace.clone(), pod: self.name.clone(), name: name.into() }
    }

    /// The one with a fault, or else the first.
    pub fn worst_container(&self) -> ContainerRef {
        let name = self.fault.as_ref().map(|fault| &fault.container).or(self.containers.first());
        self.container(name.map_or("", String::as_str))
    }
}
