//! Runs the rules, each at most once, and only if its sources have data.

use std::cell::OnceCell;
use std::ops::Deref;

use super::{Rule, balancers, causes, preceding_changes, without_api_server};
use crate::analysis::Facts;
use crate::analysis::balancers::{Binding, Bindings, Comparison, LbState, groups_of};
use crate::model::{Code, Finding};
use crate::sources::Statuses;

/// What a rule's `check` is given. It also has the fields of `Facts`, such as `world` and `now`.
pub struct Context<'a> {
    facts: Facts<'a>,
    sources: &'a Statuses,
    /// `None` until the Services and the Nodes have been read.
    pub balancers: Option<LbState<'a>>,
    target_groups: OnceCell<Vec<Comparison>>,
    services: OnceCell<Vec<Binding>>,
    found: Vec<(&'static Rule, OnceCell<Vec<Finding>>)>,
}

impl<'a> Deref for Context<'a> {
    type Target = Facts<'a>;

    fn deref(&self) -> &Facts<'a> {
        &self.facts
    }
}

impl<'a> Context<'a> {
    pub fn new(facts: Facts<'a>, sources: &'a Statuses) -> Self {
        let balancers = LbState::of(facts.world, facts.now);
        let found = super::all().map(|rule| (rule, OnceCell::new())).collect();
        Self { facts, sources, balancers, target_groups: OnceCell::new(), services: OnceCell::new(), found }
    }

    pub fn can_run(&self, rule: &Rule) -> bool {
        rule.needs.iter().all(|source| self.sources.get(source).is_some_and(|status| !status.is_empty))
    }

    /// Another rule's findings, before causes are linked. Two rules must not ask for each other's.
    pub fn found(&self, code: Code) -> &[Finding] {
        let Some((rule, found)) = self.found.iter().find(|(rule, _)| rule.code == code) else { return &[] };
        found.get_or_init(|| rule.check.filter(|_| self.can_run(rule)).map(|check| check(self)).unwrap_or_default())
    }

    pub fn first_found(&self, codes: &[Code]) -> Option<&Finding> {
        codes.iter().find_map(|code| self.found(*code).first())
    }

    /// The findings of the chosen rules, each linked to its cause.
    pub fn check(&self, is_chosen: impl Fn(&Rule) -> bool) -> Vec<Finding> {
        let chosen = super::all().filter(|rule| is_chosen(rule));
        let mut findings: Vec<_> = chosen.flat_map(|rule| self.found(rule.code).to_vec()).collect();
        causes::link(self, &mut findings);
        findings.iter_mut().for_each(|finding| preceding_changes::add(self, finding));
        without_api_server::adjust(self, &mut findings);
        findings
    }

    /// Each Service of type LoadBalancer, with its chain.
    pub fn services(&self) -> &[Binding] {
        self.services.get_or_init(|| balancers::chain::of_services(self))
    }

    /// Each of the cluster's target groups, compared with the Nodes.
    pub fn target_groups(&self) -> &[Comparison] {
        self.target_groups.get_or_init(|| self.balancers.as_ref().map(groups_of).unwrap_or_default())
    }

    pub fn into_bindings(mut self) -> Bindings {
        self.services();
        self.target_groups();
        Bindings {
            services: self.services.take().unwrap_or_default(),
            groups: self.target_groups.take().unwrap_or_default(),
        }
    }
}
