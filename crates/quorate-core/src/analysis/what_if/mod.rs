//! What a proposed change would cause, kept apart from what is wrong already.

mod forecast;
mod imagined;
pub mod patches;
pub mod proposal;
mod routes;
mod shift;
mod steps;

use std::collections::BTreeSet;
use std::ops::Deref;

pub use forecast::{Forecast, forecast};
pub use routes::{Doubt, Outcome};
pub use shift::{Shift, is_automatic_host_endpoint};

use super::selector_uses::SelectorUse;
use super::upgrade::Route;
use crate::model::text::number;
use crate::model::{Code, Feature, Finding, Node, Object, Objects, Proposal, Severity, World};
use crate::rules::Context;
use steps::Step;

/// One step of a proposed change, with the nodes on either side of it. Its `Context` is the cluster as it is.
pub struct WhatIf<'a> {
    context: &'a Context<'a>,
    pub uses: &'a [SelectorUse],
    /// Those so far; the last is the one being taken.
    steps: &'a [Step],
    pub before: &'a Objects<Node>,
    pub after: &'a Objects<Node>,
    pub touched: &'a [shift::Pair],
    /// The selectors that the step makes a difference to.
    pub shifts: Vec<Shift<'a>>,
    /// `None` if the routes cannot be worked out.
    pub routes: Option<Outcome>,
}

pub struct Upgrade<'a> {
    pub context: &'a Context<'a>,
    pub uses: &'a [SelectorUse],
    pub route: &'a Route,
}

impl Upgrade<'_> {
    /// Judges files by the version that they show, with no upgrade proposed.
    pub fn staying(context: &Context, check: fn(&Upgrade) -> Vec<Finding>) -> Vec<Finding> {
        let uses = &context.network.selectors;
        Route::staying(context.world).map(|route| check(&Upgrade { context, uses, route: &route })).unwrap_or_default()
    }

    /// With the object that relies on it, and the pointer of the field.
    pub fn features(&self) -> impl Iterator<Item = (&Object, &Feature, &str)> {
        let objects = self.context.world.objects();
        objects.flat_map(|object| object.features.iter().map(move |(it, pointer)| (&**object, it, pointer.as_str())))
    }

    /// Completes a finding about something that this minor removes.
    pub fn removed_in(&self, minor: u32, object: &Object, finding: Finding) -> Finding {
        Finding { introduced: self.route.is_ahead(minor), ..finding }.in_doubt(object.doubt.as_ref())
    }
}

impl<'a> Deref for WhatIf<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.context
    }
}

impl WhatIf<'_> {
    pub fn step(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    /// As the subject of a sentence: `Upgrading to 1.24`.
    pub fn title(&self) -> &str {
        &self.step().title
    }

    /// With its evidence and its patch. `what` follows "would".
    pub fn finding(&self, shift: &Shift, code: Code, severity: Severity, what: &str) -> Finding {
        let severity = if shift.usage.holder.idle { severity.max(Severity::Warning) } else { severity };
        let sessions = self.routes.as_ref().filter(|_| shift.usage.is_peering()).map(|it| it.sessions().map(number));
        let evidence = sessions.map(|[before, after]| format!("BGP sessions go from {before} to {after}."));
        let finding = shift.usage.finding(code, severity, format!("{} would {what}", self.title()));
        patches::attach(finding.part("proposed").evidence(evidence).in_doubt(self.step().doubt.as_ref()), self, shift)
    }

    /// The shift is a BGPPeer's, and takes sessions away or adds some that nobody asked for.
    pub fn disturbs_peering(&self, shift: &Shift) -> bool {
        shift.changes_peering() && !shift.is_fixed(self)
    }
}

/// The label names that a proposal takes away or changes.
pub fn labels_at_stake(world: &World, proposal: &Proposal) -> Vec<String> {
    let steps = steps::all(world, proposal, Route::of(world, proposal).as_ref());
    steps.iter().flat_map(Step::labels).map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect()
}
