//! One node, and what can be wrong with it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use jiff::SignedDuration;

use crate::network::Node;

const RELEASE: &str = "v1.34.3";
const KERNEL: &str = "6.1.0-18-amd64";

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Working,
    /// It sends nothing to the API server.
    Silent,
    RuntimeStalled,
}

pub struct Machine {
    pub node: Node,
    pub health: Cell<Health>,
    pub clock_offset: Cell<SignedDuration>,
    pub kubelet_version: Cell<&'static str>,
    pub kernel: Cell<&'static str>,
    /// The network plugin's pod is crashing, and has taken its configuration away.
    pub(super) lacks_network: Cell<bool>,
    pub(super) renewed: Cell<Option<Instant>>,
}

impl Machine {
    pub fn new(node: Node) -> Rc<Self> {
        let (clock_offset, lacks_network, renewed) = Default::default();
        let (health, kubelet_version, kernel) = (Cell::new(Health::Working), Cell::new(RELEASE), Cell::new(KERNEL));
        Rc::new(Self { node, health, clock_offset, kubelet_version, kernel, lacks_network, renewed })
    }

    pub fn repair(&self) {
        self.health.set(Health::Working);
        self.clock_offset.take();
        self.kubelet_version.set(RELEASE);
        self.kernel.set(KERNEL);
    }
}
