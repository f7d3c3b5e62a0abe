//! `edge`: real HAProxy in front of a live side and a standby, under load, and real Prometheus watching it.

mod haproxy;
mod load;
mod servers;

use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use hyper::Request;
use serde_json::{Value, json};

use crate::cli::{EdgeCommand, EdgeOptions};
use crate::daemon::{Daemon, Launch, Role};
use crate::dir::{self, LabDir};
use crate::network::Network;
use crate::{http, tools, wait};
use haproxy::Haproxy;
use load::Load;
use servers::Servers;

pub struct Edge {
    proxies: Vec<Haproxy>,
    prometheus: Option<(Daemon, SocketAddr)>,
    servers: Rc<Servers>,
    load: Rc<Load>,
}

impl Edge {
    pub async fn start(dir: &LabDir, network: &Network, options: &EdgeOptions) -> Result<Self> {
        let servers = Servers::start(network, options.live, options.standby).await?;
        let proxies: Vec<_> =
            (0..options.instances).map(|i| Haproxy::new(dir, network, i, &servers)).collect::<Result<_>>()?;
        let prometheus =
            (!options.no_prometheus).then(|| prometheus(dir, network.outside(130, 0), &proxies)).transpose()?;
        let load = Load::start(proxies.iter().map(|proxy| proxy.front).collect());
        let edge = Self { proxies, prometheus, servers, load };
        edge.daemons().try_for_each(Daemon::ensure_running)?;
        for proxy in &edge.proxies {
            proxy.daemon.wait_for(async || proxy.worker().await.map(drop)).await?;
        }
        edge.load.rate.set(options.rate);
        if let Some((daemon, address)) = &edge.prometheus {
            daemon.wait_for(async || has_scraped(*address).await).await?;
        }
        Ok(edge)
    }

    pub fn daemons(&self) -> impl Iterator<Item = &Daemon> {
        self.proxies.iter().map(|proxy| &proxy.daemon).chain(self.prometheus.iter().map(|(daemon, _)| daemon))
    }

    pub fn access(&self) -> Value {
        let each = |field: fn(&Haproxy) -> String| self.proxies.iter().map(field).collect::<Vec<_>>();
        let side = |is_live| self.servers.all.iter().filter(move |server| server.is_live == is_live);
        let names = |is_live| side(is_live).map(|server| &server.name).collect::<Vec<_>>();
        let url = |is_live| side(is_live).next().map(|server| format!("http://{}/", server.address));
        json!({
            "sockets": each(|it| it.socket.clone()), "tcp_sockets": each(|it| it.tcp_socket.to_string()),
            "user_socket": self.proxies[0].user_socket, "urls": each(|it| format!("http://{}/", it.front)),
            "backend": haproxy::BACKEND, "live": names(true), "standby": names(false),
            "live_url": url(true), "standby_url": url(false),
            "prometheus": self.prometheus.as_ref().map(|(_, address)| format!("http://{address}")),
        })
    }

    pub async fn execute(&self, command: &EdgeCommand) -> Result<Option<String>> {
        match command {
            EdgeCommand::EdgeLoad { rate } => self.load.rate.set(*rate),
            EdgeCommand::EdgeMeasure { requests } => {
                let _quiet = self.load.turn.lock().await;
                self.servers.take_counts();
                self.load.send(*requests).await?;
                return Ok(Some(self.servers.take_counts().to_string()));
            }
            EdgeCommand::EdgeFragile { percent } => self.servers.collapse_above(*percent),
            EdgeCommand::EdgeReload { index } => {
                self.proxies.get(*index).context("there is no such instance")?.reload().await?
            }
            EdgeCommand::EdgeServer { name, state } => {
                let server = self.servers.all.iter().find(|server| server.name == *name);
                server.with_context(|| format!("there is no server {name}"))?.is_healthy.set(state == "up");
                for proxy in &self.proxies {
                    wait::until("the health check", async || proxy.shows(name, &state.to_uppercase()).await).await?;
                }
            }
        }
        Ok(None)
    }
}

fn prometheus(dir: &LabDir, address: SocketAddr, proxies: &[Haproxy]) -> Result<(Daemon, SocketAddr)> {
    let file = |name: &str| dir.path(&format!("{}/{name}", dir::EDGE));
    let targets: Vec<_> = proxies.iter().map(|proxy| proxy.metrics).collect();
    let job = json!({"job_name": "haproxy", "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
    dir::write(&file("prometheus.yml"), json!({"scrape_configs": [job]}).to_string())?;
    let arguments = vec![
        format!("--config.file={}", file("prometheus.yml")),
        format!("--storage.tsdb.path={}", file("samples")),
        format!("--web.listen-address={address}"),
    ];
    let launch = Launch::new(tools::find("prometheus")?, arguments);
    Ok((Daemon::new("prometheus".into(), launch, Role::Main, file("prometheus.log")), address))
}

async fn has_scraped(address: SocketAddr) -> Result<()> {
    let request = Request::get("/api/v1/query?query=min(up)").body(http::body(""))?;
    let answer = http::Client { address, tls: None }.fetch(request, wait::POLL * 40).await?;
    ensure!(
        serde_json::from_slice::<Value>(&answer)?["data"]["result"][0]["value"][1] == "1",
        "it has not scraped yet"
    );
    Ok(())
}
