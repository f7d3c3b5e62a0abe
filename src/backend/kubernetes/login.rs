//! Credential plugins. We run them ourselves, because kube gives them the terminal and no time limit.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use http::header::{HeaderValue, USER_AGENT};
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use tokio::time::timeout;

use super::Target;
use super::client::Clients;
use crate::backend::process::{Group, last_words};
use crate::backend::transport;
use crate::model::text::clean;
use crate::model::{Failure, Problem, Time};

/// A blank terminal for longer would look like our own hang.
const SILENT_FOR: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Login {
    pub clients: Clients,
    pub expires: Option<Time>,
}

#[derive(Deserialize)]
struct Answer {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

/// With `terminal`, a plugin may ask the user questions.
pub async fn log_in(target: &Target, terminal: bool) -> Result<Login, Failure> {
    let mut config = target.config.clone();
    // So that an audit log, or a rule of flow control, can tell us from others.
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("quorate/", env!("CARGO_PKG_VERSION")))));
    let mut expires = None;
    if let Some(plugin) = config.auth_info.exec.take() {
        let credential = run(&plugin, terminal).await?;
        let encoded = |pem: String| base64::engine::general_purpose::STANDARD.encode(pem);
        expires = credential.expiration_timestamp;
        config.auth_info.token = credential.token.map(Into::into);
        if let Some((certificate, key)) = credential.client_certificate_data.zip(credential.client_key_data) {
            config.auth_info.client_certificate_data = Some(encoded(certificate));
            config.auth_info.client_key_data = Some(encoded(key).into());
        }
    }
    // kube takes the process's. One that the calling program has installed stays.
    let _ = crate::backend::tls::provider().install_default();
    let clients = Clients::new(&config, target.writable).map_err(|error| {
        let cause = match transport::root_cause(&*error) {
            cause if cause.contains("UnsupportedCertVersion") => {
                "its client certificate is X.509 v1; kubectl accepts that, but we need v3".into()
            }
            cause => cause,
        };
        Failure::new(
            Problem::Unauthorized,
            format!("the kubeconfig cannot be used: {cause}"),
            "Check its user and its cluster.",
        )
    })?;
    Ok(Login { clients, expires })
}

async fn run(plugin: &ExecConfig, terminal: bool) -> Result<Credential, Failure> {
    let program = plugin.command.as_deref().unwrap_or_default();
    let failed = |what: String| {
        let next_step = "Log in again; in the console, the `login` command does that.";
        Failure::new(Problem::Unauthorized, format!("the credential plugin {program} {what}"), next_step)
    };
    let interactive =
        terminal && std::io::stdin().is_terminal() && plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut spec = serde_json::json!({ "interactive": interactive });
    if plugin.provide_cluster_info {
        spec["cluster"] = serde_json::to_value(&plugin.cluster).unwrap_or_default();
    }
    let request = serde_json::json!({ "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec });
    let mut command = tokio::process::Command::new(program);
    // In the background, it cannot take the console's keys even by opening the terminal itself.
    if !terminal {
        command.process_group(0);
    }
    let child = command
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(if terminal { Stdio::inherit() } else { Stdio::piped() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| failed(format!("could not be started: {error}")))?;
    let limit = Duration::from_secs(if interactive { 120 } else { 20 });
    let group = (!terminal).then(|| Group::led_by(&child));
    let mut ended = std::pin::pin!(child.wait_with_output());
    let output = match timeout(SILENT_FOR, &mut ended).await {
        Err(_) if terminal && std::io::stderr().is_terminal() => {
            eprintln!("\nquorate: waiting up to {} s for the credential plugin {}", limit.as_secs(), clean(program));
            timeout(limit - SILENT_FOR, &mut ended).await
        }
        Err(_) => timeout(limit - SILENT_FOR, &mut ended).await,
        in_time => in_time,
    };
    let output = output
        .map_err(|_| failed(format!("did not finish in {} s", limit.as_secs())))?
        .map_err(|error| failed(format!("failed: {error}")))?;
    group.into_iter().for_each(Group::release);
    if !output.status.success() {
        // On a terminal, it has spoken for itself.
        let said = if terminal { String::new() } else { last_words(&output.stderr) };
        return Err(failed(format!("ended with {}. {said}", output.status)));
    }
    // Its output is a secret, so a parse error must not quote it.
    let answer: Answer =
        serde_json::from_slice(&output.stdout).map_err(|_| failed("printed no ExecCredential".into()))?;
    Ok(answer.status)
}
