//! Where to look, and the questions that can be asked there.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::Parser;
use quorate_core::analysis::what_if::proposal;
use quorate_core::model::{Failure, invalid};
use quorate_engine::{Options, View};

use super::{Bgp, Error, Etcd, Plan, Report};
use crate::setup::{Global, Sources, Worker, require_a_source};

/// A cluster, or manifests that stand for one.
///
/// What is not named is found as the `quorate` command finds it: in the environment, the user's settings and the
/// kubeconfig. So `QUORATE_READ_ONLY` and a read-only context hold here too. Each question opens a new connection.
#[derive(Clone, Default)]
#[must_use]
pub struct Cluster {
    options: Vec<OsString>,
}

#[derive(Parser)]
#[command(name = "quorate", no_binary_name = true, disable_help_flag = true, args_override_self = true)]
struct Line {
    #[command(flatten)]
    global: Global,
}

impl Cluster {
    /// The kubeconfig's current context.
    pub fn new() -> Self {
        Self::default()
    }

    /// This kubeconfig, in place of `KUBECONFIG` and `~/.kube/config`.
    pub fn kubeconfig(self, file: impl AsRef<Path>) -> Self {
        self.option("kubeconfig", file.as_ref())
    }

    /// This context of the kubeconfig.
    pub fn context(self, name: &str) -> Self {
        self.option("context", name)
    }

    /// A file or a folder of manifests, in place of a live cluster. It may be called again for more.
    pub fn manifests(self, path: impl AsRef<Path>) -> Self {
        self.option("filename", path.as_ref())
    }

    /// Any global option of the command line that takes a value, without its dashes, such as `ssh`, `snapshot`,
    /// `etcd-endpoints`, `config` or `timeout`. A wrong one is the error of the next question.
    pub fn option(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.options.push([format!("--{name}=").as_ref(), value.as_ref()].join(OsStr::new("")));
        self
    }

    /// Plans can be made, and none can run.
    pub fn read_only(mut self) -> Self {
        self.options.push("--read-only".into());
        self
    }

    /// What is wrong now, as `quorate check` reports it.
    pub fn check(&self) -> Result<Report, Error> {
        self.ask(async |sources| sources.for_check(None).await, Report::of)
    }

    /// What would be wrong after kubeadm had upgraded the cluster to a version such as `1.24`.
    pub fn check_upgrade(&self, version: &str) -> Result<Report, Error> {
        let proposal = proposal::upgrade_to(version).map_err(|why| Error::of(invalid(why, "Write it as in 1.24.")))?;
        self.ask(async |sources| sources.for_check(Some(proposal)).await, Report::of)
    }

    /// The control plane's etcd.
    pub fn etcd(&self) -> Result<Etcd, Error> {
        self.ask(async |sources| Ok(Options { etcd: sources.etcd()?, ..sources.cluster().await? }), Etcd::of)
    }

    /// Calico's sessions and the reach of its routes.
    pub fn bgp(&self) -> Result<Bgp, Error> {
        self.ask(async |sources| Ok(Options { bird: sources.bird(true, None), ..sources.calico().await? }), Bgp::of)
    }

    /// Plans an action, given in the words of the command line, as in `["etcd", "move-leader", "--to", "cp-2"]`. The words
    /// may include `--override GUARD`, `--reason TEXT` and `--step-timeout SECONDS`. Nothing is changed.
    pub fn plan(&self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Plan, Error> {
        let words: Vec<String> = words.into_iter().map(|word| word.as_ref().into()).collect();
        self.sources().and_then(|sources| Plan::make(sources, &words)).map_err(Error::of)
    }

    fn sources(&self) -> Result<Sources, Failure> {
        let wrong = |error: clap::Error| {
            let text = error.to_string();
            let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            invalid(cause, "`quorate --help` lists the global options.")
        };
        Sources::new(Line::try_parse_from(&self.options).map_err(wrong)?.global)
    }

    fn ask<T: Send>(
        &self,
        options: impl AsyncFnOnce(&Sources) -> Result<Options, Failure> + Send,
        answer: fn(&View) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let asking = async || {
            let sources = self.sources()?;
            let options = options(&sources).await?;
            require_a_source(&options)?;
            let (_engine, view) = sources.settle(options, drop).await?;
            answer(&view)
        };
        Worker::new().and_then(|worker| worker.wait(asking)).flatten().map_err(Error::of)
    }
}
