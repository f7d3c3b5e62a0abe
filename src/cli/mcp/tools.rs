//! The tools. No argument names a file, a host, a command or a context: only the command line of `quorate mcp` does.

use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use quorate_core::analysis::what_if::proposal;
use quorate_core::model::{Failure, Proposal, Severity, invalid, parse_duration};
use rmcp::model::{JsonObject, ToolAnnotations};
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::plan;
use crate::cli::wait::gather;
use crate::cli::{Stop, changes, check, rules, status, timeline};
use crate::setup::{CheckReport, Checked, Sources};

type Call = dyn Fn(Sources, Value) -> LocalBoxFuture<'static, Result<Value, Stop>> + Send + Sync;

pub struct Tool {
    pub listed: rmcp::model::Tool,
    pub reads_the_cluster: bool,
    pub call: Arc<Call>,
}

pub fn all() -> Vec<Tool> {
    let built_in = |tool| Tool { reads_the_cluster: false, ..tool };
    vec![
        tool(
            "check",
            "What is wrong now, causes before symptoms. `verdict` is critical, incomplete or fine. To plan a finding's \
             whole fix, call `plan` with [\"fix\", ID].",
            async |sources, Nothing {}| findings(&sources, None).await,
        ),
        built_in(tool("explain", "What a finding means, and what to do about it.", async |_, Explain { code }| {
            Ok(rules::explained_json(rules::find(&code)?))
        })),
        built_in(tool(
            "rules",
            "The code and summary of every finding that quorate can make.",
            async |_, Nothing {}| {
                let summaries = quorate_core::rules::all().map(|rule| (rule.code.to_string(), json!(rule.summary())));
                Ok(json!({ "rules": JsonObject::from_iter(summaries) }))
            },
        )),
        tool("status", "The present state of one part of the cluster.", async |sources, Status { pane }| {
            Ok(status::answer(&sources, status::Arguments { pane: Some(pane.into()) }).await?.json)
        }),
        tool("changes", "What has changed and which program changed it, newest first.", list_changes),
        tool(
            "timeline",
            "Findings, changes, quorate's actions and responders' notes by time, newest first.",
            async |sources, Timeline { since }| {
                Ok(timeline::answer(&sources, timeline::Arguments { since: duration(since)? }).await?.json)
            },
        ),
        tool(
            "what_if",
            "What would be wrong after an upgrade or a change to nodes. Findings that it causes have `introduced`.",
            async |sources, WhatIf { change }| {
                let forms = proposal::WORDS.map(|(word, argument, _)| format!("{word} {argument}").trim().to_owned());
                let wrong = |why| invalid(why, format!("Combine these: {}.", forms.join(", ")));
                findings(&sources, Some(proposal::parse(&change).map_err(wrong)?)).await
            },
        ),
        tool(
            "plan",
            &format!(
                "A dry run of an action: its steps, effects and guards. It changes nothing, and no tool can run it. \
                 The actions are: {}.",
                plan::ACTIONS.join(", ")
            ),
            async |sources, Plan { arguments }| plan::answer(&sources, &arguments).await,
        ),
    ]
}

fn tool<A: DeserializeOwned + JsonSchema + 'static>(
    name: &'static str,
    description: &str,
    answer: impl AsyncFnOnce(Sources, A) -> Result<Value, Stop> + Copy + Send + Sync + 'static,
) -> Tool {
    let mut listed = rmcp::model::Tool::new(name, description.to_owned(), JsonObject::new())
        .with_input_schema::<A>()
        .with_annotations(ToolAnnotations::new().read_only(true).destructive(false));
    // Some clients refuse a schema without it.
    Arc::make_mut(&mut listed.input_schema).entry("properties").or_insert_with(|| json!({}));
    let call = move |sources, arguments| -> LocalBoxFuture<'static, _> {
        Box::pin(async move {
            let wrong = |error| invalid(format!("the arguments are wrong: {error}"), "Follow the tool's input schema.");
            answer(sources, serde_json::from_value(arguments).map_err(wrong)?).await
        })
    };
    Tool { listed, reads_the_cluster: true, call: Arc::new(call) }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct Explain {
    /// A finding's `code`, such as routes-missing.
    code: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct Status {
    pane: Pane,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars", inline)]
#[serde(rename_all = "kebab-case")]
enum Pane {
    ControlPlane,
    Nodes,
    Bgp,
    Selectors,
    Etcd,
    Ops,
    Lb,
    Traffic,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct Changes {
    /// How far to look back, such as 15m, 6h or 2d. The default is 1h.
    since: Option<String>,
    /// Also the objects of applications, outside the system namespaces.
    #[serde(default)]
    all_namespaces: bool,
    /// Only this namespace.
    namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct Timeline {
    /// How far to look back, such as 15m, 6h or 2d. The default is 1h, or all of a recording.
    since: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct WhatIf {
    /// Such as `upgrade 1.24`, `remove-label rack on zone=a`, `set-taint a=b:NoSchedule` or `remove-nodes on zone=a`.
    change: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
struct Plan {
    /// The words after `quorate`, such as ["fix"] or ["node", "cordon", "worker-1"].
    arguments: Vec<String>,
}

impl From<Pane> for status::Pane {
    fn from(pane: Pane) -> Self {
        match pane {
            Pane::ControlPlane => Self::ControlPlane,
            Pane::Nodes => Self::Nodes,
            Pane::Bgp => Self::Bgp { node: None },
            Pane::Selectors => Self::Selectors { all: false },
            Pane::Etcd => Self::Etcd,
            Pane::Ops => Self::Ops,
            Pane::Lb => Self::Lb,
            Pane::Traffic => Self::Traffic,
        }
    }
}

fn duration(text: Option<String>) -> Result<Option<Duration>, Failure> {
    let wrong = |how| invalid(format!("`since` is not a duration: {how}"), "Correct it, or leave it out.");
    text.map(|text| parse_duration(&text).map_err(wrong)).transpose()
}

async fn findings(sources: &Sources, proposal: Option<Proposal>) -> Result<Value, Stop> {
    let view = gather(sources, sources.for_check(proposal).await?).await?;
    Ok(check::as_json(&view.world, &CheckReport::of(&view, &Checked::of(&view)?, Severity::Critical)))
}

async fn list_changes(sources: Sources, Changes { since, all_namespaces, namespace }: Changes) -> Result<Value, Stop> {
    let since = duration(since)?.unwrap_or(timeline::DEFAULT_PERIOD);
    let arguments = changes::Arguments { since, all_namespaces, namespace, audit_log: Vec::new() };
    Ok(changes::answer(&sources, arguments).await?.json)
}
