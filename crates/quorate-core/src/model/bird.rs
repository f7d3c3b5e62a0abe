//! What a BIRD daemon says about its sessions.

use std::net::IpAddr;

use super::{Family, Time, seconds_between};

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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BirdSample {
    pub router_id: Option<IpAddr>,
    /// The families this daemon speaks for. A session of another family is unseen, not absent.
    pub families: Vec<Family>,
    pub sessions: Vec<Session>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub peer: IpAddr,
    pub state: String,
    pub since: Option<Time>,
    pub last_error: Option<String>,
    pub imported: Option<u32>,
    pub exported: Option<u32>,
    /// Graceful restart is holding on to the peer's routes.
    pub holding_routes: bool,
    /// From the one-line listing, which has no route counts and says nothing of graceful restart.
    pub is_brief: bool,
}

impl BirdSample {
    /// BIRD works its times out again for each listing, so they waver by a second.
    pub fn says_the_same(&self, other: &Self) -> bool {
        fn facts(it: &Session) -> impl PartialEq + '_ {
            let Session { peer, state, since, last_error, imported, exported, holding_routes, is_brief } = it;
            (peer, state, since.is_some(), last_error, imported, exported, holding_routes, is_brief)
        }
        let is_same = |(a, b): (&Session, &Session)| {
            facts(a) == facts(b) && a.since.zip(b.since).is_none_or(|(a, b)| seconds_between(a, b).abs() <= 1.0)
        };
        (self.router_id, &self.families, self.sessions.len())
            == (other.router_id, &other.families, other.sessions.len())
            && self.sessions.iter().zip(&other.sessions).all(is_same)
    }
}

impl Session {
    pub fn new(peer: IpAddr, state: impl Into<String>) -> Self {
        Self {
            peer,
            state: state.into(),
            since: None,
            last_error: None,
            imported: None,
            exported: None,
            holding_routes: false,
            is_brief: false,
        }
    }

    pub fn is_established(&self) -> bool {
        self.state == "Established"
    }
}
