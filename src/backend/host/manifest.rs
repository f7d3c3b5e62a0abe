//! A static pod's manifest.

use serde_json::Value;

use crate::backend::json::items;

pub struct Manifest(Value);

/// As `--name=value` or as `--name value`. The last one counts.
pub fn flag_in<'a>(words: &'a [String], name: &str) -> Option<&'a str> {
    let value =
        |(i, word): (usize, &'a String)| match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
            "" => words.get(i + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        };
    words.iter().enumerate().rev().find_map(value)
}

impl Manifest {
    pub fn parse(text: &str) -> Option<Self> {
        serde_saphyr::from_str(text).ok().map(Self).filter(|manifest| manifest.container().is_object())
    }

    fn container(&self) -> &Value {
        &self.0["spec"]["containers"][0]
    }

    pub fn flag(&self, name: &str) -> Option<String> {
        let words = ["command", "args"].iter().flat_map(|field| items(&self.container()[field]));
        flag_in(&words.filter_map(|word| Some(word.as_str()?.to_owned())).collect::<Vec<_>>(), name).map(Into::into)
    }

    /// Where an API server with this manifest answers.
    pub fn api_server_url(&self) -> Option<String> {
        let (address, port) = (self.flag("advertise-address")?.parse().ok()?, self.flag("secure-port"));
        Some(format!("https://{}", std::net::SocketAddr::new(address, port.map_or(Some(6443), |it| it.parse().ok())?)))
    }
}
