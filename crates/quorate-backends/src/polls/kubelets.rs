//! Tries the way from the API server to the kubelets, with one byte of a log.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use quorate_core::analysis::Facts;
use quorate_core::model::{Failure, Freshness, Problem, Time, World, json};
use quorate_core::sources::kubelets::KubeletCall;
use tokio::time::{Instant, timeout};

use super::{Access, Answers, Load, Poll, seconds};
use crate::kubernetes::{Api, encode};

const ANSWER_TIMEOUT: Duration = seconds(3);
const LIST_EVERY: Duration = seconds(600);
const LIST_AGAIN_AFTER: Duration = seconds(30);
const FIRST_NODES: usize = 3;
const MAX_NODES: usize = 6;

#[derive(Default)]
pub struct Kubelets {
    /// The path of one log on each node.
    logs: Vec<(String, String)>,
    listed: Option<Instant>,
    failing_since: Option<Time>,
}

/// Any namespace will do if kube-system has no pods.
async fn logs(api: &Api) -> Result<Vec<(String, String)>, Failure> {
    let mut paths = BTreeMap::new();
    for scope in ["/namespaces/kube-system", ""] {
        let list = api
            .json(&format!("/api/v1{scope}/pods?limit=30&fieldSelector=status.phase%3DRunning"))
            .await?
            .unwrap_or_default();
        for pod in json::items(&list["items"]) {
            let [namespace, name, container] =
                [&pod["metadata"]["namespace"], &pod["metadata"]["name"], &pod["spec"]["containers"][0]["name"]]
                    .map(|it| encode(it.as_str().unwrap_or_default()));
            let path = format!(
                "/api/v1/namespaces/{namespace}/pods/{name}/log?container={container}&tailLines=1&limitBytes=1"
            );
            paths.extend(json::text(&pod["spec"]["nodeName"]).map(|node| (node, path)));
        }
        if !paths.is_empty() {
            break;
        }
    }
    let mut paths = Vec::from_iter(paths);
    fastrand::shuffle(&mut paths);
    Ok(paths)
}

/// `Ok(None)` if the call shows nothing about the kubelet.
async fn call(api: &Api, node: &str, path: &str, since: Time) -> Result<Option<KubeletCall>, Failure> {
    let silent = |_| {
        Err(Failure::new(
            Problem::TimedOut,
            format!("the kubelet of {node} did not answer in {} s", ANSWER_TIMEOUT.as_secs()),
            "",
        ))
    };
    let failure = match timeout(ANSWER_TIMEOUT, api.open(path, Api::JSON)).await.unwrap_or_else(silent).err() {
        Some(why) if why.problem == Problem::Forbidden => return Err(why),
        // The Node names no address, so there may be no machine behind it.
        Some(why) if !why.detail.starts_with("the kubelet of") || why.detail.contains("no preferred addresses") => {
            return Ok(None);
        }
        failure => failure,
    };
    Ok(Some(KubeletCall { node: node.into(), failure, since }))
}

impl Poll for Kubelets {
    type Answer = KubeletCall;
    type Question = ();
    const LOAD: Load = Load::Heavy;

    /// Through a slow API server, every kubelet would look silent.
    fn question(&mut self, facts: &Facts) -> Option<()> {
        (facts.world.nodes.value.is_some() && facts.world.api.freshness(facts.now) == Freshness::Live).then_some(())
    }

    fn pause(&self, _: &Facts, _: Duration) -> Duration {
        seconds(if self.failing_since.is_some() { 15 } else { 6 })
    }

    async fn read(&mut self, access: &Access, world: &World, (): &()) -> Answers<Self> {
        let (api, is_first) = (access.api()?, self.listed.is_none());
        if self
            .listed
            .is_none_or(|at| at.elapsed() > if self.logs.len() < FIRST_NODES { LIST_AGAIN_AFTER } else { LIST_EVERY })
        {
            (self.logs, self.listed) = (logs(api).await?, Some(Instant::now()));
        }
        self.logs.retain(|(node, _)| world.nodes.get(node).is_some_and(|node| node.ready));
        let since = self.failing_since.unwrap_or_else(Time::now);
        let first = if is_first { FIRST_NODES } else { 1 };
        let mut calls = Vec::new();
        for count in [first, MAX_NODES].into_iter().skip(self.failing_since.is_some().into()) {
            calls = try_join_all(self.logs.iter().take(count).map(|(node, path)| call(api, node, path, since))).await?;
            if calls.iter().flatten().all(|call| call.failure.is_none()) {
                // A pod that has gone is of no more use.
                let passed: Vec<_> = self
                    .logs
                    .drain(..calls.len())
                    .zip(&calls)
                    .filter_map(|(log, call)| call.is_some().then_some(log))
                    .collect();
                self.logs.extend(passed);
                self.failing_since = None;
                return Ok(Vec::new());
            }
        }
        // A silence is the kubelets' only if the API server itself answers.
        let is_api_quick = timeout(seconds(1), api.get("/version")).await.is_ok_and(|answer| answer.is_ok());
        self.failing_since = Some(since);
        Ok(calls.into_iter().flatten().filter(|_| is_api_quick).collect())
    }
}
