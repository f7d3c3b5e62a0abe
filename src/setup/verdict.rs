//! What a check reads, and what it comes to.

use quorate_core::analysis::report;
use quorate_core::analysis::what_if::Forecast;
use quorate_core::model::{Failure, Finding, Problem, Proposal, Severity, Unchecked, World};
use quorate_core::rules::leftovers::run_unfinished;
use quorate_core::rules::traffic::traffic_reduced;
use quorate_core::sources::{Source, WORKLOADS, workloads};
use quorate_engine::{Options, View};

use super::{Sources, require_a_source, required};

/// What a check comes to. Only `Fine` means that nothing critical is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every source that is there was read, and no finding is critical.
    Fine,
    /// A finding is critical.
    Critical,
    /// No finding is critical, but a source could not be read.
    Incomplete,
}

pub struct Checked<'a> {
    pub findings: &'a [Finding],
    pub unchecked: Vec<Unchecked>,
    pub forecast: Option<&'a Forecast>,
    pub verdict: Verdict,
    /// The sources that answered held nothing to judge.
    pub is_empty: bool,
    /// Every source that is there or is required was read.
    pub is_complete: bool,
}

impl Sources {
    pub async fn for_check(&self, proposal: Option<Proposal>) -> Result<Options, Failure> {
        proposal.iter().flat_map(|proposal| proposal.upgrade_to).for_each(|to| _ = self.upgrade_to.set(to));
        let options = Options { proposal, ..self.everything(true).await? };
        if let (Some(_), Err(failure)) = (&options.proposal, &options.cluster)
            && !self.reads_files()
            && options.hosts.is_empty()
            && options.survey.calico_etcd.is_none()
        {
            return Err(failure.clone());
        }
        require_a_source(&options).map(|()| options)
    }
}

impl<'a> Checked<'a> {
    pub fn of(view: &'a View) -> Result<Self, Failure> {
        Self::requiring(view, &[])
    }

    /// A `required` source counts as unread even if it is not configured or not installed.
    pub fn requiring(view: &'a View, required: &[&Source]) -> Result<Self, Failure> {
        let (world, analysis) = (&view.world, &view.analysis);
        let forecast = view.forecast.as_deref().map(Result::as_ref).transpose().map_err(Failure::clone)?;
        let (findings, mut unchecked) = match forecast {
            Some(forecast) => (&forecast.findings, forecast.unchecked.clone()),
            None => (&analysis.findings, analysis.unchecked.clone()),
        };
        if forecast.is_none() && world.inventory.is_loading() && world.api.probe.value.is_some() {
            let detail = "they were not read, because the API server is slow";
            let why = Failure::new(Problem::TimedOut, detail, "Run this again when it is better.");
            unchecked.push(WORKLOADS.claim(Unchecked::new(workloads::LABEL, &why), &analysis.facts(world, view.now())));
        }
        let early = Failure::new(Problem::NoData, "the recording had no answer from it yet", "Name a later moment.");
        unchecked.extend(analysis.pending.iter().filter(|_| world.is_recorded).map(|it| Unchecked::new(*it, &early)));

        let is_empty = unchecked.iter().all(|gap| gap.problem.is_absence())
            && match forecast {
                Some(_) => world.is_from_files() && holds_no_object(world),
                None => findings.iter().all(is_from_journal) && report::all_clear(analysis).is_none(),
            };
        if is_empty {
            let why = match world.is_from_files() {
                true if holds_no_object(world) => ("the files hold no object", "Check the command that wrote them."),
                true => ("nothing in the files can be judged by itself", "Add the Nodes, or pass --upgrade-to."),
                false => ("none of what quorate checks was found", "`quorate doctor` says what each source needs."),
            };
            unchecked.push(Unchecked::new("Everything", &Failure::new(Problem::NoData, why.0, why.1)));
        }

        required.iter().for_each(|source| required::add_gap(source, view, &mut unchecked));

        // A what-if with no nodes to try it on has answered nothing, whatever the reason.
        let is_blind = forecast.is_some() && world.nodes.value.is_none() && !world.is_from_files();
        let is_complete = !is_blind && unchecked.iter().all(|gap| gap.problem.is_absence());
        let verdict = if findings.iter().any(|finding| finding.severity == Severity::Critical) {
            Verdict::Critical
        } else if !is_complete {
            Verdict::Incomplete
        } else {
            Verdict::Fine
        };
        Ok(Self { findings, unchecked, forecast, verdict, is_empty, is_complete })
    }
}

/// Such a finding does not show that anything in the cluster was checked.
fn is_from_journal(finding: &Finding) -> bool {
    finding.code == run_unfinished::CODE || (finding.code == traffic_reduced::CODE && finding.inferred)
}

fn holds_no_object(world: &World) -> bool {
    let of_calico = [world.bgp_peers.iter().count(), world.bgp_configs.iter().count(), world.ip_pools.iter().count()];
    of_calico == [0; 3] && world.nodes.iter().next().is_none() && world.objects().next().is_none()
}
