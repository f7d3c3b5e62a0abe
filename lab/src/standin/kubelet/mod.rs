//! Stands in for the kubelets: pod status, logs, exec, port-forward, and the life of etcd pods.

mod channels;
mod exec;
mod logs;
pub mod pod;
mod port_forward;
mod query;
mod resize;
mod status;
pub mod worker;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::{Request, Response, StatusCode, body::Incoming};

use crate::api::Api;
use crate::dir::LabDir;
use crate::http::{self, Body};
use crate::network::Network;
use crate::pki;
use pod::Pod;
use query::Query;

const STATUS_TICK: Duration = Duration::from_millis(200);

pub struct Kubelet {
    pub pods: Vec<Pod>,
    /// By `namespace/name`. They come and go, and their workers report their status.
    started_pods: RefCell<BTreeMap<String, Rc<Pod>>>,
    /// The nodes whose host is down.
    unreachable: RefCell<BTreeSet<String>>,
    dir: LabDir,
    /// Absent without Calico.
    birdcl: Option<PathBuf>,
}

impl Kubelet {
    pub async fn start(dir: &LabDir, network: &Network, pods: Vec<Pod>, birdcl: Option<PathBuf>) -> Result<Rc<Self>> {
        let (started_pods, unreachable) = Default::default();
        let kubelet = Rc::new(Self { pods, started_pods, unreachable, dir: dir.clone(), birdcl });
        let tls = pki::acceptor(dir, "stand-in", Some("ca"))?;
        for node in &network.nodes {
            let (kubelet, tls, name) = (kubelet.clone(), tls.clone(), node.name.clone());
            let serve = async move |stream| {
                if !kubelet.unreachable.borrow().contains(&name) {
                    http::serve(stream, &tls, async |it| kubelet.answer(&name, it)).await;
                }
            };
            http::listen(node.at(network.ports.kubelet), serve).await?;
        }
        Ok(kubelet)
    }

    pub fn set_reachable(&self, node: &str, reachable: bool) {
        let mut unreachable = self.unreachable.borrow_mut();
        if reachable {
            unreachable.remove(node);
        } else {
            unreachable.insert(node.to_owned());
        }
    }

    /// `None` when the pod has ended.
    pub fn serve_logs(&self, id: &str, pod: Option<Pod>) {
        match pod {
            Some(pod) => self.started_pods.borrow_mut().insert(id.into(), Rc::new(pod)),
            None => self.started_pods.borrow_mut().remove(id),
        };
    }

    /// Finds a pod by `namespace/name`.
    pub fn pod(&self, id: &str) -> Result<&Pod> {
        self.pods.iter().find(|pod| pod.id() == id).with_context(|| {
            format!("the lab has no pod {id}; it has {}", self.pods.iter().map(Pod::id).collect::<Vec<_>>().join(", "))
        })
    }

    pub async fn report_statuses(self: Rc<Self>, api: Api) {
        loop {
            tokio::time::sleep(STATUS_TICK).await;
            for pod in &self.pods {
                // What fails now is still unreported at the next tick.
                let _ = pod.report(&api).await;
            }
        }
    }

    fn answer(&self, node: &str, request: Request<Incoming>) -> Response<Body> {
        let uri = request.uri().clone();
        let query = Query::of(&uri);
        let not_found = |message: String| http::text(StatusCode::NOT_FOUND, message);
        let segments: Vec<_> = uri.path().split('/').skip(1).collect();
        let [endpoint, namespace, name, ..] = segments[..] else { return not_found("404 page not found".into()) };
        let id = format!("{namespace}/{name}");
        let started = self.started_pods.borrow().get(&id).cloned();
        let serves_synthetic = |pod: &&Pod| {
            name.starts_with(crate::objects::SYNTHETIC_CALICO_POD)
                && pod.node.name == node
                && pod.container_name() == "calico-node"
        };
        let listed = || self.pod(&id).ok().or_else(|| self.pods.iter().find(serves_synthetic));
        let Some(pod) = started.as_deref().or_else(|| listed().filter(|pod| pod.node.name == node)) else {
            return not_found(format!("pod {name:?} does not exist"));
        };
        let response = match endpoint {
            "containerLogs" => logs::serve(pod, &query),
            "exec" => exec::serve(&self.dir, self.birdcl.as_deref(), pod, &query, request),
            "portForward" => port_forward::serve(pod, &query, request),
            _ => return not_found("404 page not found".into()),
        };
        response.unwrap_or_else(|error| http::text(StatusCode::BAD_REQUEST, format!("{error:#}")))
    }
}
