//! A traffic route, as flags and as a table in the settings. The two have the same names, and a flag wins.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use quorate_backends::user_files::at_home;
use quorate_core::model::text::clean;
use quorate_core::model::{Edge, Route, SIDES, parse_percent, parse_seconds};
use serde::Deserialize;

pub type Routes = std::collections::BTreeMap<String, RouteSettings>;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Driver {
    Haproxy,
    YandexAlb,
    Httproute,
    Command,
    Manual,
}

#[derive(Clone, Debug, Default, PartialEq, Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "The route, where [traffic.NAME] in the settings does not give it")]
pub struct RouteSettings {
    /// What splits the traffic [default: what the other options imply]
    #[arg(long)]
    pub driver: Option<Driver>,
    /// The servers or backends that together get the percentage
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub live: Vec<String>,
    /// Those that get the rest
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub standby: Vec<String>,
    /// haproxy: each instance's admin socket
    #[arg(long, alias = "socket", value_name = "PATH|HOST:PORT,...", value_delimiter = ',')]
    pub sockets: Vec<String>,
    /// haproxy: the backend
    #[arg(long, value_name = "NAME")]
    pub backend: Option<String>,
    /// yandex-alb: the backend group
    #[arg(long, value_name = "ID")]
    pub backend_group: Option<String>,
    /// yandex-alb: a balancer that uses it, to ask for the backends' health
    #[arg(long, value_name = "ID")]
    pub load_balancer: Option<String>,
    /// httproute: the HTTPRoute
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub httproute: Option<String>,
    /// httproute: its rule, from 0 [default: the one with these backends]
    #[arg(long, value_name = "N")]
    pub rule: Option<usize>,
    /// command: sets the share, given as {percent} or in QUORATE_PERCENT; no shell runs it
    #[arg(long, value_name = "COMMAND")]
    pub set_command: Option<String>,
    /// command: prints the share
    #[arg(long, value_name = "COMMAND")]
    pub get_command: Option<String>,
    /// A URL that answers while the standby is alive, where the edge cannot tell
    #[arg(long, value_name = "URL")]
    pub standby_probe: Option<String>,
    /// command, manual: the edge rejects the rest itself, and has no standby
    #[arg(long)]
    pub rejects: bool,
    #[arg(skip)]
    pub ramp: RampSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "The ramp, where [traffic.NAME.ramp] in the settings does not give it")]
pub struct RampSettings {
    /// Rising percentages [default: 1,5,10,20,35,55,80,100]
    #[arg(long, value_name = "PERCENT,...", value_delimiter = ',', value_parser = parse_percent)]
    pub steps: Vec<f64>,
    /// How long each step is watched, at least [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    #[serde(deserialize_with = "seconds")]
    pub soak: Option<u64>,
    /// The live side's error rate above which a step fails [default: 2]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub max_errors: Option<f64>,
    /// The requests that the live side must have had in a step [default: 150]
    #[arg(long, value_name = "N")]
    pub min_requests: Option<u64>,
    /// Gate on --query, asked there
    #[arg(long, value_name = "URL")]
    pub prometheus: Option<String>,
    /// A bearer token for it
    #[arg(long, value_name = "FILE")]
    pub prometheus_token_file: Option<PathBuf>,
    /// The live side's error ratio, from 0 to 1; or any number, with --max
    #[arg(long, value_name = "PROMQL")]
    pub query: Option<String>,
    /// The value of --query above which a step fails
    #[arg(long, value_name = "NUMBER")]
    pub max: Option<f64>,
    /// The number of requests behind --query, compared with --min-requests
    #[arg(long, value_name = "PROMQL")]
    pub requests_query: Option<String>,
    /// The live side's share, from 0 to 1, for the chart
    #[arg(long, value_name = "PROMQL")]
    pub share_query: Option<String>,
    /// Gate on a URL of the live side answering below 400
    #[arg(long, value_name = "URL")]
    pub probe: Option<String>,
    /// Gate on a person [default: only where nothing else measures]
    #[arg(long)]
    pub ask: bool,
}

/// `60`, `"60s"` or `"2m"`.
fn seconds<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    let value = toml::Value::deserialize(from)?;
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    parse_seconds(&text).map(Some).map_err(serde::de::Error::custom)
}

fn list_or<T: Clone>(first: &[T], second: &[T]) -> Vec<T> {
    if first.is_empty() { second } else { first }.to_vec()
}

/// HAProxy's own prefixes are understood. A path comes out absolute, which is what distinguishes it from an address.
fn socket(text: &str, folder: &Path) -> String {
    let text = ["unix@", "ipv4@", "ipv6@", "unix://", "tcp://"]
        .iter()
        .fold(text.trim(), |text, it| text.trim_start_matches(it));
    if text.contains(':') && !text.contains('/') {
        return text.into();
    }
    let path = folder.join(at_home(Path::new(text)));
    std::path::absolute(&path).unwrap_or(path).to_string_lossy().into_owned()
}

impl RouteSettings {
    pub fn resolve_paths(&mut self, folder: &Path) {
        self.sockets.iter_mut().for_each(|it| *it = socket(it, folder));
        self.ramp.prometheus_token_file.iter_mut().for_each(|it| *it = folder.join(at_home(it)));
    }

    pub fn or(&self, other: &Self) -> Self {
        let text = |field: fn(&Self) -> &Option<String>| field(self).clone().or(field(other).clone());
        let has_left = |driver| self.driver.is_some_and(|own| own != driver);
        let key = |field: fn(&Self) -> &Option<String>, driver| {
            if has_left(driver) { field(self).clone() } else { text(field) }
        };
        Self {
            driver: self.driver.or(other.driver),
            live: list_or(&self.live, &other.live),
            standby: list_or(&self.standby, &other.standby),
            sockets: list_or(&self.sockets, if has_left(Driver::Haproxy) { &[] } else { &other.sockets }),
            backend: text(|it| &it.backend),
            backend_group: key(|it| &it.backend_group, Driver::YandexAlb),
            load_balancer: text(|it| &it.load_balancer),
            httproute: key(|it| &it.httproute, Driver::Httproute),
            rule: self.rule.or(other.rule),
            set_command: key(|it| &it.set_command, Driver::Command),
            get_command: text(|it| &it.get_command),
            standby_probe: text(|it| &it.standby_probe),
            rejects: self.rejects || other.rejects,
            ramp: other.ramp.clone(),
        }
    }

    fn edge(&self) -> Result<Edge, String> {
        let implied = [
            (!self.sockets.is_empty(), Driver::Haproxy),
            (self.backend_group.is_some(), Driver::YandexAlb),
            (self.httproute.is_some(), Driver::Httproute),
            (self.set_command.is_some(), Driver::Command),
        ];
        let implied: Vec<_> = implied.into_iter().filter_map(|(is_given, driver)| is_given.then_some(driver)).collect();
        let driver =
            self.driver.or(implied.first().copied().filter(|_| implied.len() == 1)).ok_or("it needs a `driver`")?;
        if implied.iter().any(|other| *other != driver) {
            return Err("it mixes the keys of several drivers".into());
        }
        let needed = |value: &Option<String>, key: &str| value.as_deref().map(clean).ok_or(format!("it needs `{key}`"));
        let words = |line: &String| match shell_words::split(line) {
            Ok(words) if words.first().is_some_and(|program| program.contains('=') && !Path::new(program).exists()) => {
                Err("one of its commands begins with NAME=VALUE, but no shell runs it; export the variable instead")
            }
            Ok(words) if !words.is_empty() => Ok(words),
            _ => Err("one of its commands is empty, or has a quote that is not closed"),
        };
        Ok(match driver {
            Driver::Haproxy if self.sockets.is_empty() => return Err("it needs `sockets`".into()),
            Driver::Haproxy => Edge::Haproxy {
                sockets: self.sockets.iter().map(|it| clean(&socket(it, Path::new("")))).collect(),
                backend: needed(&self.backend, "backend")?,
            },
            Driver::YandexAlb => Edge::YandexAlb {
                backend_group: needed(&self.backend_group, "backend_group")?,
                load_balancer: self.load_balancer.clone(),
            },
            Driver::Httproute => {
                let key = needed(&self.httproute, "httproute")?;
                let (namespace, name) = key.split_once('/').ok_or("its `httproute` is not NAMESPACE/NAME")?;
                Edge::Httproute { namespace: namespace.into(), name: name.into(), rule: self.rule }
            }
            Driver::Command => Edge::Command {
                set: words(self.set_command.as_ref().ok_or("it needs `set_command`")?)?,
                get: self.get_command.as_ref().map(words).transpose()?,
            },
            Driver::Manual => Edge::Manual,
        })
    }

    /// The error is a clause about "it", the route.
    pub fn route(&self, name: &str) -> Result<Route, String> {
        let edge = self.edge()?;
        let [live, standby] = match edge.knows_only_percent() {
            true => SIDES.map(|side| vec![side.to_owned()]),
            false => [&self.live, &self.standby].map(|side| side.iter().map(|name| clean(name.trim())).collect()),
        };
        let mut seen = std::collections::BTreeSet::new();
        if let Some(twice) = live.iter().chain(&standby).find(|name| !seen.insert(*name)) {
            return Err(format!("it names the server {twice} twice"));
        } else if live.is_empty() || standby.is_empty() {
            return Err(
                "it needs both `live` and `standby`: weights only divide traffic, so the rest must go somewhere".into(),
            );
        } else if self.rejects && !edge.knows_only_percent() {
            return Err("`rejects` is only for the drivers command and manual".into());
        }
        let standby_probe = self.standby_probe.clone();
        Ok(Route { name: clean(name), edge, live, standby, standby_probe, rejects: self.rejects })
    }
}

impl RampSettings {
    pub fn or(&self, other: &Self) -> Self {
        let text = |field: fn(&Self) -> &Option<String>| field(self).clone().or(field(other).clone());
        Self {
            steps: list_or(&self.steps, &other.steps),
            soak: self.soak.or(other.soak),
            max_errors: self.max_errors.or(other.max_errors),
            min_requests: self.min_requests.or(other.min_requests),
            prometheus: text(|it| &it.prometheus),
            prometheus_token_file: self.prometheus_token_file.clone().or(other.prometheus_token_file.clone()),
            query: text(|it| &it.query),
            // A limit belongs to its query.
            max: self.max.or(other.max.filter(|_| self.query.is_none())),
            requests_query: text(|it| &it.requests_query),
            share_query: text(|it| &it.share_query),
            probe: text(|it| &it.probe),
            ask: self.ask || other.ask,
        }
    }
}
