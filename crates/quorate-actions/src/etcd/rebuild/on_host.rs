//! Commands of one run on one machine.

use std::time::Duration;

use quorate_backends::host::{Change, Host, State};
use quorate_core::model::{Machine, StaticPod};

use super::commands::Commands;
use super::survey::host;
use crate::Env;
use crate::run::{Halt, Run};

pub const CHUNK_TIMEOUT: Duration = Duration::from_secs(60);

pub struct OnHost<'a> {
    pub env: &'a Env,
    pub host: &'a Host,
    pub commands: Commands<'a>,
}

impl<'a> OnHost<'a> {
    pub fn new(env: &'a Env, token: &'a str, machine: &'a Machine) -> Result<Self, Halt> {
        Ok(Self { env, host: host(env, &machine.host)?, commands: Commands { token, machine } })
    }

    pub async fn begin(&self, what: &str, commands: &[String], run: &mut Run) -> Result<Change, Halt> {
        let machine = self.commands.machine;
        let permit = run.permit(format!("{what} on {}", machine.host))?;
        // An etcd host may have no kubeadm folder.
        let lock = match &machine.etcd {
            Some(etcd) if machine.pods().next().is_none() => &etcd.data,
            _ => &machine.folder,
        };
        Ok(self.host.change(&permit, lock, commands).await?)
    }

    pub async fn run(&self, what: &str, commands: &[String], input: &str, run: &mut Run) -> Result<(), Halt> {
        let mut change = self.begin(what, commands, run).await?;
        change.feed(input.as_bytes(), CHUNK_TIMEOUT).await?;
        Ok(change.finish(run.step_timeout).await?)
    }

    pub async fn install(&self, pod: &StaticPod, text: &str, run: &mut Run) -> Result<(), Halt> {
        self.run(&format!("write {}", pod.file), &self.commands.install(pod, text), text, run).await
    }

    pub async fn state(&self) -> Result<State, Halt> {
        Ok(self.host.state(self.commands.machine, self.commands.token).await?)
    }

    pub async fn await_stop(&self, run: &mut Run) -> Result<(), Halt> {
        let machine = self.commands.machine;
        loop {
            let state = self.state().await?;
            let controller = machine.controllers.iter().find_map(|pod| state.sign_of_life(pod, &[]));
            let etcd = machine.etcd.as_ref().and_then(|etcd| state.sign_of_etcd(etcd));
            let Some(sign) = etcd.or(state.sign_of_api_server(machine)).or(controller) else { return Ok(()) };
            run.wait(&format!("a stop on {}, where {sign}", machine.host)).await?;
        }
    }
}
