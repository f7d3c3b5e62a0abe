//! How a rule is tested: each scenario changes the healthy cluster of `fixtures::healthy`, and says what must follow.

use super::Rule;
use crate::analysis::Analysis;
use crate::analysis::what_if::{forecast, proposal};
use crate::fixtures::{at, healthy, take_away};
use crate::model::{Code, Finding, NodeEdit, Proposal, Severity, World};
use crate::sources;

pub struct Scenarios {
    rule: &'static Rule,
    proposal: Option<Proposal>,
    has_fired: bool,
    was_quiet: bool,
}

impl Scenarios {
    pub fn run(rule: &'static Rule, scenarios: fn(&mut Self)) {
        let mut test = Self { rule, proposal: None, has_fired: false, was_quiet: false };
        scenarios(&mut test);
        assert!(test.has_fired, "{} needs a scenario that fires", rule.code);
        assert!(test.was_quiet, "{} needs a look-alike that stays quiet", rule.code);
    }

    /// The following scenarios are what-ifs for this edit of the nodes that the selector matches.
    pub fn propose(&mut self, nodes: &str, edit: NodeEdit) {
        self.proposal = Some(Proposal { edits: vec![edit], nodes: Some(nodes.into()), ..Proposal::default() });
    }

    pub fn propose_upgrade(&mut self, to: &str) {
        self.proposal = proposal::upgrade_to(to).ok();
    }

    /// After `change`, the rule has a finding of that severity whose summary contains `text`.
    #[track_caller]
    pub fn fires(&mut self, severity: Severity, text: &str, change: impl FnOnce(&mut World)) -> Finding {
        self.has_fired = true;
        self.expect(change, &format!("{severity:?} {text:?}"), |it| {
            it.severity == severity && it.summary.contains(text)
        })
    }

    /// After `change`, the rule has a finding that is the symptom of one with that code.
    #[track_caller]
    pub fn follows(&mut self, cause: Code, change: impl FnOnce(&mut World)) -> Finding {
        let follows = |it: &Finding| it.caused_by.as_ref().is_some_and(|id| id.starts_with(&format!("{cause}:")));
        self.expect(change, &format!("a symptom of {cause}"), follows)
    }

    /// After `change`, which looks like the fault but is fine for that reason, the rule has no finding.
    #[track_caller]
    pub fn quiet(&mut self, reason: &str, change: impl FnOnce(&mut World)) {
        self.was_quiet = true;
        let mut world = healthy();
        change(&mut world);
        let (analysis, found) = self.judge(&world);
        assert_eq!(found.expect("the proposal makes no sense here"), [], "{reason}");
        assert!(self.rule.needs.iter().all(|it| !analysis.sources.get(it).unwrap().is_empty), "the rule did not run");
    }

    #[track_caller]
    fn expect(&self, change: impl FnOnce(&mut World), wanted: &str, is_wanted: impl Fn(&Finding) -> bool) -> Finding {
        let mut world = healthy();
        change(&mut world);
        let found = self.judge(&world).1.expect("the proposal makes no sense here");
        let finding =
            found.iter().find(|it| is_wanted(it)).unwrap_or_else(|| panic!("wanted {wanted}, found {found:#?}"));
        assert!(!finding.fix.is_empty(), "the finding has no fix");
        // Unread is never fine: whichever source is lost, the fault is still found or the rule is unchecked.
        for source in sources::ALL {
            let (analysis, found) = self.judge(&take_away(&world, source));
            let is_missed = found.is_some_and(|found| found.is_empty()) && analysis.why_unchecked(self.rule).is_none();
            assert!(!is_missed, "without {}, the fault is missed: add that source to the rule's needs", source.name);
        }
        finding.clone()
    }

    /// With the rule's own findings, unless the proposal is refused.
    fn judge(&self, world: &World) -> (Analysis, Option<Vec<Finding>>) {
        let analysis = Analysis::of(world, at(0), None);
        let all = match &self.proposal {
            Some(proposal) => forecast(world, &analysis, proposal, at(0)).ok().map(|forecast| forecast.findings),
            None => Some(analysis.findings.clone()),
        };
        (analysis, all.map(|all| all.into_iter().filter(|finding| finding.code == self.rule.code).collect()))
    }
}
