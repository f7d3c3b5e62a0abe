//! Any other edge, through the user's own commands. No shell comes between.

use std::process::Stdio;
use std::time::Duration;

use super::{Reweighing, unfit};
use crate::backend::process::{Group, last_words};
use crate::backend::transport;
use crate::gate::Permit;
use crate::model::text::percent;
use crate::model::{Failure, Instance, Route, SIDES, Server, parse_percent, sides};

const READ_WITHIN: Duration = Duration::from_secs(15);

async fn run(words: &[String], route: &Route, share: Option<&str>, limit: Duration) -> Result<String, Failure> {
    let mut words = words.iter().map(|word| share.map_or(word.clone(), |share| word.replace("{percent}", share)));
    let program = words.next().unwrap_or_default();
    let mut command = tokio::process::Command::new(&program);
    command.args(words).env("QUORATE_ROUTE", &route.name).envs(share.map(|share| ("QUORATE_PERCENT", share)));
    // In a group of its own, Ctrl-C does not cut a write in half.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let unrunnable = |error| unfit(format!("{program} cannot be run: {error}"), "Check the command.");
    let child = command.spawn().map_err(unrunnable)?;
    let group = Group::led_by(&child);
    let output = tokio::time::timeout(limit, child.wait_with_output())
        .await
        .map_err(|_| transport::too_slow(&program, limit))?;
    group.release();
    let output = output.map_err(unrunnable)?;
    if !output.status.success() {
        return Err(unfit(
            format!("{program} failed ({}): {}", output.status, last_words(&output.stderr)),
            "Run it by hand.",
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub async fn read(words: &[String], route: &Route) -> Result<Instance, Failure> {
    let said = run(words, route, None, READ_WITHIN).await?;
    let share = parse_percent(&said).map_err(|_| {
        let start: String = said.trim().chars().take(60).collect();
        unfit(format!("the get command prints `{start}`"), "It must print only the live side's percentage.")
    })?;
    let servers = sides(share).into_iter().map(|(side, weight)| (side, Server { weight, ..Server::default() }));
    Ok(Instance { servers: servers.collect(), ..Instance::default() })
}

pub async fn write(_: &Permit, words: &[String], route: &Route, change: &Reweighing<'_>) -> Result<(), Failure> {
    let live = change.writes.iter().find(|(side, _)| side == SIDES[0]);
    let (_, hundredths) = live.ok_or_else(|| unfit("no share was worked out", "Report this as a bug."))?;
    run(words, route, Some(percent(f64::from(*hundredths) / 100.0).trim_end_matches('%')), change.limit).await.map(drop)
}
