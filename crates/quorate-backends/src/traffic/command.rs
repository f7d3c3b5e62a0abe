//! Any other edge, through the user's own commands. No shell comes between.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use quorate_core::model::text::percent;
use quorate_core::model::{Failure, Instance, Route, SIDES, Server, invalid, parse_percent, sides};

use super::WeightChange;
use crate::gate::Permit;
use crate::process::Group;
use crate::transport;

const READ_TIMEOUT: Duration = Duration::from_secs(15);

/// What a command prints may hold secrets, and a failure's text goes into the journal and the feed.
fn save_privately(stderr: &[u8]) -> Option<std::path::PathBuf> {
    (!stderr.is_empty()).then_some(())?;
    let mut file = tempfile::Builder::new().prefix("quorate-").suffix(".stderr").tempfile().ok()?;
    file.write_all(stderr).ok()?;
    file.into_temp_path().keep().ok()
}

async fn run(words: &[String], route: &Route, share: Option<&str>, limit: Duration) -> Result<String, Failure> {
    let mut words = words.iter().map(|word| share.map_or(word.clone(), |share| word.replace("{percent}", share)));
    let program = words.next().unwrap_or_default();
    let mut command = tokio::process::Command::new(&program);
    command.args(words).env("QUORATE_ROUTE", &route.name).envs(share.map(|share| ("QUORATE_PERCENT", share)));
    // In a group of its own, Ctrl-C does not cut a write in half.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let unrunnable = |error| invalid(format!("{program} cannot be run: {error}"), "Check the command.");
    let child = command.spawn().map_err(unrunnable)?;
    let group = Group::led_by(&child);
    let too_slow = |_| transport::too_slow(&program, limit);
    let output = tokio::time::timeout(limit, child.wait_with_output()).await.map_err(too_slow)?;
    group.release();
    let output = output.map_err(unrunnable)?;
    if !output.status.success() {
        // The get command is polled, and is safe to run again.
        let next_step = match share.and_then(|_| save_privately(&output.stderr)) {
            Some(path) => format!("Its error output is in {}, which only you can read.", path.display()),
            None => "Run it by hand to see why.".into(),
        };
        return Err(invalid(format!("{program} failed ({})", output.status), next_step));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub async fn read(words: &[String], route: &Route) -> Result<Instance, Failure> {
    let said = run(words, route, None, READ_TIMEOUT).await?;
    let next_step = "Run it by hand. It must print only the live side's share.";
    let share = parse_percent(&said).map_err(|_| invalid("the get command did not print a percentage", next_step))?;
    let servers = sides(share).into_iter().map(|(side, weight)| (side, Server { weight, ..Server::default() }));
    Ok(Instance { servers: servers.collect(), ..Instance::default() })
}

pub async fn write(_: &Permit, words: &[String], route: &Route, change: &WeightChange<'_>) -> Result<(), Failure> {
    let live = change.writes.iter().find(|(side, _)| side == SIDES[0]);
    let (_, hundredths) = live.ok_or_else(|| invalid("no share was calculated", "Report this as a bug."))?;
    run(words, route, Some(percent(f64::from(*hundredths) / 100.0).trim_end_matches('%')), change.limit).await.map(drop)
}
