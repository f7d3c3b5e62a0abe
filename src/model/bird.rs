//! What a BIRD daemon says about its sessions.

use std::net::IpAddr;

use super::{Family, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BirdId {
    Pod {
        node: String,
        family: Family,
    },
    /// By the name that ssh was given.
    Host {
        host: String,
        family: Family,
    },
    Socket(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BirdSample {
    pub router_id: Option<IpAddr>,
    /// The families this daemon speaks for. A session of another family is unseen, not absent.
    pub families: Vec<Family>,
    pub sessions: Vec<Session>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub peer: IpAddr,
    pub state: String,
    pub since: Option<Time>,
    pub last_error: Option<String>,
    pub imported: Option<u32>,
    pub exported: Option<u32>,
    /// Graceful restart is holding on to the peer's routes.
    pub holding_routes: bool,
}

impl Session {
    pub fn new(peer: IpAddr, state: impl Into<String>) -> Self {
        let state = state.into();
        Self { peer, state, since: None, last_error: None, imported: None, exported: None, holding_routes: false }
    }

    pub fn is_established(&self) -> bool {
        self.state == "Established"
    }
}
