//! Gets back the parts of a route that the journal does not keep.

use quorate_core::model::{Edge, Failure, Traffic, invalid, is_redacted, redact_command, redact_url};

use crate::Env;
use crate::traffic::RouteSettings;

/// `stored`, or the value in the settings that it was redacted from. The error is the key.
fn url(stored: &str, setting: &Option<String>, key: &'static str) -> Result<String, &'static str> {
    match is_redacted(stored) {
        true => setting.clone().filter(|it| redact_url(it) == stored).ok_or(key),
        false => Ok(stored.into()),
    }
}

fn command(stored: &[String], setting: &Option<String>, key: &'static str) -> Result<Vec<String>, &'static str> {
    let words = setting.as_deref().and_then(|line| shell_words::split(line).ok());
    match stored.iter().any(|word| is_redacted(word)) {
        true => words.filter(|it| redact_command(it) == stored).ok_or(key),
        false => Ok(stored.into()),
    }
}

fn fill(mut traffic: Traffic, settings: &RouteSettings) -> Result<Traffic, &'static str> {
    if let Edge::Command { set, get } = &mut traffic.route.edge {
        *set = command(set, &settings.set_command, "set_command")?;
        *get = get.as_deref().map(|get| command(get, &settings.get_command, "get_command")).transpose()?;
    }
    let probe = traffic.route.standby_probe.as_deref().map(|it| url(it, &settings.standby_probe, "standby_probe"));
    let Some(gates) = &mut traffic.gates else {
        // A step down must not wait for it. A step up then needs other evidence of the standby.
        traffic.route.standby_probe = probe.and_then(Result::ok);
        return Ok(traffic);
    };
    traffic.route.standby_probe = probe.transpose()?;
    gates.probe = gates.probe.as_deref().map(|it| url(it, &settings.ramp.probe, "ramp.probe")).transpose()?;
    if let Some(source) = &mut gates.prometheus {
        source.url = url(&source.url, &settings.ramp.prometheus, "ramp.prometheus")?;
    }
    Ok(traffic)
}

/// As a later process would: from the journal and the settings.
pub fn from_settings(env: &Env, traffic: Traffic) -> Result<Traffic, Failure> {
    let name = traffic.route.name.clone();
    fill(traffic, &env.routes.get(&name).cloned().unwrap_or_default()).map_err(|key| {
        let flag = key.trim_start_matches("ramp.").replace('_', "-");
        invalid(
            format!("the journal does not keep all of --{flag}, because it may hold a secret"),
            format!(
                "Put the same value in the settings as `traffic.{name}.{key}`, or run `quorate traffic` again with the same options. A ramp continues from its present share."
            ),
        )
    })
}

/// The job with its whole URLs and commands. Use it to make calls, and never store it.
pub fn unredacted(env: &Env, traffic: &Traffic) -> Result<Traffic, Failure> {
    match traffic.unredacted.clone() {
        Some((route, gates)) => Ok(Traffic { route, gates, ..traffic.clone() }),
        None => from_settings(env, traffic.clone()),
    }
}
