//! What a cluster is found to be like. Text from the cluster has no control characters in it.

use quorate_core::analysis::quorum::{MemberState, Quorum};
use quorate_core::model::{Failure, Problem, Severity};
use quorate_engine::View;

use crate::setup::{Checked, Verdict};

/// The answer to a check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Gate on this. An empty list of findings may only mean that nothing could be read.
    pub verdict: Verdict,
    /// The worst first, and each cause before what follows from it.
    pub findings: Vec<Finding>,
    /// The sources that were not read, including those that are not there.
    pub unchecked: Vec<Unchecked>,
}

/// Something that is wrong, or would be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name, such as `routes-missing`.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// `Kind/[namespace/]name`.
    pub subject: String,
    /// The file that it is written in, if it comes from one.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<usize>,
    /// One sentence.
    pub summary: String,
    /// What to do.
    pub fix: String,
    /// The upgrade would cause it; it is not so yet.
    pub introduced: bool,
    /// The actions that would fix it, the best first, each as words for [`Cluster::plan`](super::Cluster::plan).
    pub actions: Vec<Vec<String>>,
}

/// A source that a check did not read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unchecked {
    /// Its name, such as `etcd`.
    pub source: String,
    /// Why not.
    pub reason: String,
    /// What to set or grant.
    pub fix: String,
}

/// An etcd cluster, as its members describe it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Etcd {
    /// Whether it can take writes.
    pub quorum: Quorum,
    /// How many more voters may fail, if that is known.
    pub can_lose: Option<usize>,
    /// Voters and learners.
    pub members: Vec<Member>,
}

/// A member of etcd.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    /// As actions take it.
    pub name: String,
    /// It is the leader.
    pub leads: bool,
    /// It has no vote.
    pub learner: bool,
    /// It served a linearizable read, so it is caught up and part of a quorum.
    pub serving: bool,
}

/// Calico's BGP.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bgp {
    /// The ordered pairs of nodes of which the first does not learn the second's IPv4 routes, if that is known.
    pub missing_routes: Option<usize>,
    /// Each node.
    pub nodes: Vec<BgpNode>,
}

/// One node's sessions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BgpNode {
    /// The Node's name.
    pub name: String,
    /// It is a route reflector.
    pub reflector: bool,
    /// How many sessions the configuration gives it, if that could be read.
    pub expected: Option<usize>,
    /// How many are up, if its BIRD was asked.
    pub established: Option<usize>,
}

impl Report {
    pub(super) fn of(view: &View) -> Result<Self, Failure> {
        let Checked { findings, unchecked, verdict, .. } = Checked::of(view)?;
        let findings = findings.iter().cloned().map(|it| Finding {
            code: it.code.to_string(),
            severity: it.severity,
            subject: it.subject,
            file: it.file,
            line: it.line,
            summary: it.summary,
            fix: it.fix,
            introduced: it.introduced,
            actions: it.actions.into_iter().map(|offer| offer.arguments).collect(),
        });
        let unchecked = unchecked.into_iter().map(|it| Unchecked { source: it.source, reason: it.reason, fix: it.fix });
        Ok(Self { verdict, findings: findings.collect(), unchecked: unchecked.collect() })
    }
}

impl Etcd {
    pub(super) fn of(view: &View) -> Result<Self, Failure> {
        let own: Vec<_> = view.analysis.clusters().filter(|cluster| cluster.database.is_none()).collect();
        let [cluster] = own.as_slice() else {
            let what = format!("the endpoints lead to {} etcd clusters, not to one", own.len());
            return Err(view.world.etcd.failure.clone().unwrap_or_else(|| unanswered(&what)));
        };
        let members = cluster.members.iter().map(|it| Member {
            name: it.name.clone(),
            leads: it.leads,
            learner: it.learner,
            serving: it.state == MemberState::Serving,
        });
        Ok(Self { quorum: cluster.quorum, can_lose: cluster.can_lose, members: members.collect() })
    }
}

impl Bgp {
    pub(super) fn of(view: &View) -> Result<Self, Failure> {
        let (world, network, rows) = (&view.world, &view.analysis.network, &view.analysis.sessions.rows);
        if rows.is_empty() {
            let mut why =
                [&world.nodes.failure, &world.bgp_peers.failure, &world.api.probe.failure].into_iter().flatten();
            return Err(why.next().cloned().unwrap_or_else(|| unanswered("no node was found to speak BGP")));
        }
        let nodes = rows.iter().map(|row| BgpNode {
            name: row.name.clone(),
            reflector: row.reflector,
            expected: network.routing.as_ref().map(|_| row.expected),
            established: row.latest().map(|_| row.up),
        });
        Ok(Self { missing_routes: network.missing_routes(), nodes: nodes.collect() })
    }
}

fn unanswered(what: &str) -> Failure {
    Failure::new(Problem::NoData, what, "Run `quorate doctor`.")
}
