//! A URL's login and query and a command's arguments may hold secrets, so they are never shown or stored.
//!
//! A short digest takes their place. It tells two routes apart, and finds the same value in the settings again.

use super::{Edge, Gates, Prometheus, Route};
use crate::model::text::hex;

const MARK: &str = "[hidden:";

fn mark(text: &str) -> String {
    format!("{MARK}{}]", hex(&ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref()[..4]))
}

pub fn is_redacted(text: &str) -> bool {
    text.contains(MARK)
}

/// Without its login, query and fragment.
pub fn public_url(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let host_end = rest.find('/').unwrap_or(rest.len());
    format!("{scheme}{}", &rest[rest[..host_end].rfind('@').map_or(0, |at| at + 1)..])
}

pub fn redact_url(url: &str) -> String {
    match public_url(url) {
        public if public == url || is_redacted(url) => url.into(),
        public => format!("{public}?{}", mark(url)),
    }
}

pub fn redact_command(words: &[String]) -> Vec<String> {
    match words {
        [program, arguments @ ..] if arguments.iter().any(|word| word != "{percent}" && !is_redacted(word)) => {
            vec![program.clone(), mark(&arguments.join("\0"))]
        }
        _ => words.into(),
    }
}

impl Edge {
    pub fn redacted(&self) -> Self {
        match self {
            Self::Command { set, get } => {
                Self::Command { set: redact_command(set), get: get.as_deref().map(redact_command) }
            }
            Self::Haproxy { .. } | Self::YandexAlb { .. } | Self::Httproute { .. } | Self::Manual => self.clone(),
        }
    }
}

impl Route {
    pub fn redacted(&self) -> Self {
        let standby_probe = self.standby_probe.as_deref().map(redact_url);
        Self { edge: self.edge.redacted(), standby_probe, ..self.clone() }
    }
}

impl Gates {
    pub fn redacted(&self) -> Self {
        let prometheus = self.prometheus.clone().map(|it| Prometheus { url: redact_url(&it.url), ..it });
        Self { prometheus, probe: self.probe.as_deref().map(redact_url), ..self.clone() }
    }
}
