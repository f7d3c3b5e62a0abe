//! Credential plugins. We run them ourselves, because kube gives them the terminal and no time limit.

use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;
use std::time::Duration;

use kube::config::{ExecConfig, ExecInteractiveMode};
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Problem, Time};
use serde::Deserialize;
use tokio::time::{Instant, timeout, timeout_at};

use super::Target;
use super::failures::Waits;
use crate::process::{Group, stderr_tail};

/// A blank terminal for longer would look like our own hang.
const SILENT_FOR: Duration = Duration::from_secs(4);

#[derive(Deserialize)]
struct Answer {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Time>,
}

/// With `terminal`, it may ask the user questions.
pub async fn run(plugin: &ExecConfig, target: &Target, terminal: bool, waits: &Waits) -> Result<Credential, Failure> {
    let program = plugin.command.as_deref().ok_or_else(|| target.credentials.invalid("exec has no command"))?;
    let failed = |what: String| {
        let next_step = "Log in again; in the console, the `login` command does that.";
        Failure::new(Problem::Unauthorized, format!("the credential plugin {program} {what}"), next_step)
    };
    let interactive =
        terminal && std::io::stdin().is_terminal() && plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut spec = serde_json::json!({ "interactive": interactive });
    if plugin.provide_cluster_info {
        spec["cluster"] = target.cluster_info.clone();
    }
    let request = serde_json::json!({ "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec });
    let path = if program.contains('/') { target.credentials.path(program) } else { program.into() };
    let mut command = tokio::process::Command::new(path);
    // In the background, it cannot take the console's keys even by opening the terminal itself.
    if !terminal {
        command.process_group(0);
    }
    let child = command
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|it| Some((it.get("name")?, it.get("value").map_or("", |it| it)))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(if terminal { Stdio::inherit() } else { Stdio::piped() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => missing(program, plugin.install_hint.as_deref()),
            _ => failed(format!("could not be started: {error}")),
        })?;
    let _wait = waits.begin(failed("has not answered yet".into()));
    let limit = if interactive { Duration::from_secs(120) } else { target.timeout.unwrap_or(Duration::from_secs(20)) };
    let group = (!terminal).then(|| Group::led_by(&child));
    let mut ended = std::pin::pin!(child.wait_with_output());
    let deadline = Instant::now() + limit;
    let mut output = timeout(SILENT_FOR.min(limit), &mut ended).await;
    if output.is_err() {
        if terminal && limit > SILENT_FOR && std::io::stderr().is_terminal() {
            eprintln!("\nquorate: waiting up to {} s for the credential plugin {}", limit.as_secs(), clean(program));
        }
        output = timeout_at(deadline, &mut ended).await;
    }
    let output = output
        .map_err(|_| failed(format!("did not finish in {} s", limit.as_secs())))?
        .map_err(|error| failed(format!("failed: {error}")))?;
    group.into_iter().for_each(Group::release);
    if !output.status.success() {
        // On a terminal, it has spoken for itself.
        let said = if terminal { String::new() } else { stderr_tail(&output.stderr) };
        return Err(failed(format!("ended with {}. {said}", output.status)));
    }
    // Its output is a secret, so a parse error must not quote it.
    let answer: Answer =
        serde_json::from_slice(&output.stdout).map_err(|_| failed("printed no ExecCredential".into()))?;
    let Credential { token, client_certificate_data: certificate, client_key_data: key, .. } = &answer.status;
    let is_set = |value: &Option<String>| value.as_ref().is_some_and(|text| !text.is_empty());
    if is_set(certificate) != is_set(key) || !(is_set(token) || is_set(key)) {
        return Err(failed("printed no token, and no certificate with its key".into()));
    }
    Ok(answer.status)
}

fn missing(program: &str, install_hint: Option<&str>) -> Failure {
    let hint = install_hint.unwrap_or("Install it, or correct the command in the kubeconfig.");
    let hint = hint.split_whitespace().collect::<Vec<_>>().join(" ");
    Failure::new(Problem::Unauthorized, format!("the credential plugin {program} was not found"), hint)
}
