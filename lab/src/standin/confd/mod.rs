//! Stands in for Calico's confd: follows the API and keeps each node's BIRD configured.

mod config;
mod node_status;
mod peering;
mod selector;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use rustix::process::Signal;
use serde_json::Value;
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_local;

use crate::api::{Api, Mirror, name_of};
use crate::daemon::State;
use crate::objects::calico::API_PATH;
use crate::real::bird::Bird;
use crate::{dir, journal, wait};
use config::Plan;
use peering::Topology;

const CONFIG_IN_POD: &str = "/etc/calico/confd/config/bird.cfg";

/// For each node, the nodes whose pod block its BIRD has learned.
pub type Reach = BTreeMap<String, Vec<String>>;

/// Nodes, BGPPeers and BGPConfigurations.
pub type Inputs = [Vec<Value>; 3];

pub struct Confd {
    pub birds: Rc<[Bird]>,
    default_port: u16,
    mirrors: [Rc<Mirror>; 3],
    inputs: RefCell<Inputs>,
    plans: RefCell<BTreeMap<String, Plan>>,
    /// Held while a BIRD starts: a SIGHUP would kill it before it has set its handler.
    reloads: Mutex<()>,
    /// A real node's address, and those of the nodes that peer just as it does.
    synthetic_peers: OnceCell<(Ipv4Addr, Rc<[Ipv4Addr]>)>,
}

impl Confd {
    /// Configures the BIRDs from the objects about to be created, so sessions come up while the API server boots.
    pub fn new(birds: Vec<Bird>, default_port: u16, seed: Inputs) -> Result<Rc<Self>> {
        let (mirrors, inputs, plans, reloads, synthetic_peers) = Default::default();
        let confd = Self { birds: birds.into(), default_port, mirrors, inputs, plans, reloads, synthetic_peers };
        confd.log_everywhere("INFO", "confd/run.go", "Starting calico-confd");
        confd.configure(&seed)?;
        confd.inputs.replace(seed);
        Ok(Rc::new(confd))
    }

    pub async fn start_birds(&self, birds: impl IntoIterator<Item = &Bird>) -> Result<()> {
        let _no_reloads = self.reloads.lock().await;
        let start = async |bird: &Bird| {
            bird.daemon.ensure_running()?;
            bird.daemon.wait_for(async || bird.ask("show status").await.map(drop)).await
        };
        try_join_all(birds.into_iter().map(start)).await.map(drop)
    }

    pub fn follow(self: &Rc<Self>, api: &Api) {
        let changed = Rc::new(Notify::new());
        let paths = ["/api/v1/nodes".into(), format!("{API_PATH}/bgppeers"), format!("{API_PATH}/bgpconfigurations")];
        for (mirror, path) in self.mirrors.iter().zip(paths) {
            spawn_local(mirror.clone().follow(api.clone(), path, changed.clone()));
        }
        spawn_local(node_status::report(self.birds.clone(), api.clone()));
        let confd = self.clone();
        spawn_local(async move {
            loop {
                changed.notified().await;
                if confd.is_watching()
                    && let Err(error) = confd.reconcile().await
                {
                    journal::note(format!("confd: {error:#}"));
                }
                // Gathers a burst of changes into one reload.
                tokio::time::sleep(wait::POLL).await;
            }
        });
    }

    pub async fn add_synthetic_peers(&self, model: Ipv4Addr, synthetic_peers: Rc<[Ipv4Addr]>) -> Result<()> {
        let _turn = self.reloads.lock().await;
        self.synthetic_peers.get_or_init(|| (model, synthetic_peers));
        self.configure(&self.inputs.borrow())
    }

    /// Where that node's BIRD listens for the synthetic nodes, if it does.
    pub fn synthetic_peer_port(&self, node: &str) -> Option<u16> {
        let (plans, (model, _)) = (self.plans.borrow(), self.synthetic_peers.get()?);
        plans.get(node).filter(|plan| plan.sessions.iter().any(|it| it.address == *model)).map(|plan| plan.port)
    }

    fn is_watching(&self) -> bool {
        self.mirrors.iter().all(|mirror| mirror.is_watching())
    }

    /// Returns once the BIRDs' configuration reflects Nodes of which `expected` holds.
    pub async fn catch_up(&self, expected: impl Fn(&Value) -> bool) -> Result<()> {
        wait::until("confd", async || {
            ensure!(self.is_watching(), "it cannot watch Nodes, BGPPeers and BGPConfigurations");
            ensure!(self.mirrors[0].objects().iter().all(&expected), "it has not seen the change to the Nodes");
            self.reconcile().await
        })
        .await
    }

    async fn reconcile(&self) -> Result<()> {
        let _turn = self.reloads.lock().await;
        let inputs = self.mirrors.each_ref().map(|mirror| mirror.objects());
        let causes = causes(&self.inputs.borrow(), &inputs);
        if causes.is_empty() {
            return Ok(());
        }
        for cause in causes {
            self.log_everywhere("INFO", "confd/client.go", &format!("Recompute BGP peerings: {cause}"));
        }
        self.configure(&inputs)?;
        self.inputs.replace(inputs);
        Ok(())
    }

    fn configure(&self, [nodes, peers, configurations]: &Inputs) -> Result<()> {
        let topology = Topology::new(nodes, peers, configurations);
        for selector in topology.broken_selectors() {
            self.log_everywhere("ERROR", "confd/client.go", &format!("Couldn't parse selector: {selector:?}"));
        }
        let mut plans = self.plans.borrow_mut();
        for bird in self.birds.iter() {
            let mut plan = Plan::new(&topology, &bird.node, self.default_port);
            self.synthetic_peers
                .get()
                .into_iter()
                .for_each(|(model, synthetic_peers)| plan.add_synthetic_peers(*model, synthetic_peers));
            let render = |plan: &Plan| plan.render(bird.version, &bird.node.pod_block);
            let config = render(&plan);
            if plans.get(&bird.node.name).is_some_and(|current| render(current) == config) {
                continue;
            }
            // BIRD rejects such a file, and confd then keeps the old one.
            if plan.sessions.iter().any(|session| session.remote_as == 0) {
                log(bird, "ERROR", "confd/resource.go", "Error from checkcmd: Remote AS number must be set");
                continue;
            }
            dir::write(&bird.config_file, config)?;
            plans.insert(bird.node.name.clone(), plan);
            log(bird, "INFO", "confd/resource.go", &format!("Target config {CONFIG_IN_POD} has been updated"));
            if bird.daemon.state() != State::Dead {
                bird.daemon.signal(Signal::HUP)?;
            }
        }
        Ok(())
    }

    fn log_everywhere(&self, level: &str, source: &str, message: &str) {
        self.birds.iter().for_each(|bird| log(bird, level, source, message));
    }

    /// How many pairs of nodes have a session that both ends call established, and how many are configured to.
    pub async fn sessions(&self) -> (usize, usize) {
        let mut ends = Vec::new();
        for bird in self.birds.iter() {
            let established = bird.established().await;
            ends.extend(self.plans.borrow().get(&bird.node.name).map(|plan| (plan.clone(), established)));
        }
        let (mut established, mut configured) = (0, 0);
        for (index, (here, here_sees)) in ends.iter().enumerate() {
            for (there, there_sees) in ends[..index].iter().filter(|(there, _)| here.pairs_with(there)) {
                configured += 1;
                established += usize::from(here_sees.contains(&there.address) && there_sees.contains(&here.address));
            }
        }
        (established, configured)
    }

    /// A BIRD that does not answer has learned nothing.
    pub async fn reach(&self) -> Reach {
        let mut reach = Reach::new();
        for bird in self.birds.iter() {
            let routes = bird.routes().await.unwrap_or_default();
            let others = self.birds.iter().map(|other| &other.node).filter(|other| other.name != bird.node.name);
            let learned = others.filter(|other| routes.iter().any(|route| route.destination == other.pod_block));
            reach.insert(bird.node.name.clone(), learned.map(|other| other.name.clone()).collect());
        }
        reach
    }

    /// Waits for every session that can come up, then for the routes.
    pub async fn wait_until_converged(&self) -> Result<()> {
        // An edited topology may never carry every route; there, it is enough that the routes have stopped changing.
        const STEADY_POLLS: u32 = 40;
        let (mut last, mut steady) = (Reach::new(), 0);
        wait::until("BGP", async || {
            let (established, configured) = self.sessions().await;
            ensure!(established == configured, "{established} of {configured} sessions are established");
            let reach = self.reach().await;
            let complete = reach.values().all(|learned| learned.len() == self.birds.len() - 1);
            steady = if reach == last { steady + 1 } else { 0 };
            last = reach;
            ensure!(complete || steady >= STEADY_POLLS, "routes are still spreading");
            Ok(())
        })
        .await
    }
}

/// What changed, in confd's words.
fn causes(before: &Inputs, after: &Inputs) -> Vec<String> {
    let changed = |kind: usize, parts: &[&str]| {
        let [before, after] = [before, after].map(|inputs| {
            let relevant = |object: &Value| parts.iter().map(|part| object.pointer(part).cloned()).collect::<Vec<_>>();
            inputs[kind].iter().map(|it| (name_of(it).to_owned(), relevant(it))).collect::<BTreeMap<_, _>>()
        });
        let names = after.keys().chain(before.keys().filter(|name| !after.contains_key(*name)));
        names.filter(|name| before.get(*name) != after.get(*name)).cloned().collect::<Vec<_>>()
    };
    let nodes = changed(0, &["/metadata/labels", "/metadata/annotations"]);
    let mut causes: Vec<_> = nodes.iter().map(|node| format!("{node} updated")).collect();
    causes.extend(changed(1, &["/spec"]).first().map(|_| "BGP peer updated or deleted".to_owned()));
    causes.extend(changed(2, &["/spec"]).first().map(|_| "BGP config updated or deleted".to_owned()));
    causes
}

fn log(bird: &Bird, level: &str, source: &str, message: &str) {
    let time = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S%.3f");
    bird.daemon.container.log(format!("{time} [{level}][71] {source} 290: {message}"));
}
