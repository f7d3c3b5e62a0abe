//! One file for each kind of finding. CONTRIBUTING.md shows how to add one.

/// Declares the rule of a file. `runs` names its functions, as in `Rule`'s fields; the default is `[check]`.
/// `check = shared` calls `shared(cx, CODE)` instead. The file must also have `scenarios`, which become its test.
macro_rules! rule {
    (@run $input:ident, $own:ident) => { $own($input) };
    (@run $input:ident, $own:ident = $shared:path) => { $shared($input, CODE) };
    (@checks) => { Rule { check: Some(|cx| check(cx).into_iter().collect()), ..Rule::DEFAULT } };
    (@checks $($check:ident $(= $shared:path)?),+) => {
        Rule { $($check: Some(|it| rule!(@run it, $check $(= $shared)?).into_iter().collect()),)+ ..Rule::DEFAULT }
    };
    (
        $(#[doc = $explanation:literal])+
        code: $code:literal,
        $(needs: [$($need:ident),+ $(,)?],)?
        $(also_reads: [$($also:ident),+ $(,)?],)?
        $(caused_by: [$($($cause:ident)::+),* $(,)?] $(+ $($more:ident)::+)? if $follows:expr,)?
        $(runs: [$($runs:tt)+],)?
    ) => {
        pub const CODE: Code = Code::declare($code);

        $(#[doc = $explanation])+
        pub static RULE: Rule = Rule {
            code: CODE,
            text: concat!($($explanation, "\n"),+),
            $(needs: &[$(&crate::sources::$need),+],)?
            $(also_reads: &[$(&crate::sources::$also),+],)?
            $(caused_by: &[&[$($($cause)::+::CODE),*] $(, $($more)::+)?], follows: $follows,)?
            ..rule!(@checks $($($runs)+)?)
        };

        #[test]
        fn scenarios_hold() {
            Scenarios::run(&RULE, scenarios);
        }
    };
}

/// Lists a folder's rules. Among equally severe causes, the finding of the earlier rule comes first.
macro_rules! area {
    ($title:literal: $($rule:ident,)+) => {
        $(pub mod $rule;)+
        pub static AREA: crate::rules::Area = crate::rules::Area { title: $title, rules: &[$(&$rule::RULE),+] };
    };
}

pub mod admission;
pub mod api_server;
pub mod balancers;
mod causes;
mod context;
pub mod controllers;
pub mod deletions;
pub mod dns;
pub mod etcd;
pub mod hosts;
pub mod kubedb;
pub mod leftovers;
mod links;
pub mod network;
mod network_outage;
pub mod nodes;
mod preceding_changes;
pub mod routes;
#[cfg(test)]
mod scenarios;
pub mod selectors;
pub mod sessions;
#[cfg(test)]
mod tests;
pub mod traffic;
pub mod upgrade;
pub mod what_if;
pub mod without_api_server;

pub use causes::{link, order};
pub use context::Context;

use crate::analysis::what_if::{Shift, Upgrade, WhatIf};
use crate::model::{Code, Finding};
use crate::sources::Source;

/// Among equally severe causes, the earlier area comes first. The hosts lead, and then etcd, since all else rests on them.
pub static AREAS: &[&Area] = &[
    &hosts::AREA,
    &etcd::AREA,
    &routes::AREA,
    &selectors::AREA,
    &api_server::AREA,
    &controllers::AREA,
    &deletions::AREA,
    &nodes::AREA,
    &sessions::AREA,
    &admission::AREA,
    &network::AREA,
    &dns::AREA,
    &kubedb::AREA,
    &leftovers::AREA,
    &balancers::AREA,
    &traffic::AREA,
    &what_if::AREA,
    &upgrade::AREA,
];

/// What a rule's file needs. Each area passes it on, so the file says only `use super::*`.
mod prelude {
    #[cfg(test)]
    pub use super::scenarios::Scenarios;
    pub use super::{Context, Rule};
    #[cfg(test)]
    pub use crate::fixtures::*;
    pub use crate::model::Severity::{Critical, Info, Warning};
    pub use crate::model::text::{age, clock, count, kubectl, names, number, shell_word, spoken};
    pub use crate::model::*;
}

pub struct Area {
    pub title: &'static str,
    pub rules: &'static [&'static Rule],
}

type Findings = Vec<Finding>;
type CheckShift = fn((&WhatIf, &Shift)) -> Findings;

pub struct Rule {
    pub code: Code,
    /// A sentence that says what it means, then details, then a paragraph that begins `What to do:`.
    text: &'static str,
    /// It runs only if all of these have data. A gap in any of them leaves it unchecked.
    pub needs: &'static [&'static Source],
    /// It can run without these, but a gap in any of them still leaves it unchecked.
    pub also_reads: &'static [&'static Source],
    /// The rules whose findings may explain its own, the likeliest first.
    caused_by: &'static [&'static [Code]],
    /// Whether the evidence links a symptom, the first finding, to a cause.
    follows: fn(&Context, &Finding, &Finding) -> bool,
    /// Judges the cluster as it is.
    pub check: Option<fn(&Context) -> Findings>,
    /// Judges what a proposed change does to one selector. Only the first rule that finds something is heard.
    pub check_shift: Option<CheckShift>,
    /// Judges one step of a proposed change as a whole.
    pub check_step: Option<fn(&WhatIf) -> Findings>,
    /// Judges a proposed upgrade, apart from its changes to labels and taints.
    pub check_upgrade: Option<fn(&Upgrade) -> Findings>,
}

impl Rule {
    const DEFAULT: Self = Self {
        code: Code::declare(""),
        text: "",
        needs: &[],
        also_reads: &[],
        caused_by: &[],
        follows: |_, _, _| false,
        check: None,
        check_shift: None,
        check_step: None,
        check_upgrade: None,
    };

    pub fn sources(&self) -> impl Iterator<Item = &'static Source> {
        self.needs.iter().chain(self.also_reads).copied()
    }

    pub fn causes(&self) -> impl Iterator<Item = Code> {
        self.caused_by.iter().copied().flatten().copied()
    }

    pub fn paragraphs(&self) -> impl Iterator<Item = String> {
        self.text.split("\n\n").map(|lines| lines.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    pub fn summary(&self) -> String {
        self.paragraphs().next().unwrap_or_default()
    }
}

impl Area {
    pub fn has(&self, code: Code) -> bool {
        self.rules.iter().any(|rule| rule.code == code)
    }
}

pub fn all() -> impl Iterator<Item = &'static Rule> + Clone {
    AREAS.iter().flat_map(|area| area.rules.iter().copied())
}

pub fn find(code: &str) -> Option<&'static Rule> {
    all().find(|rule| rule.code.as_str() == code)
}

/// `Did you mean etcd-alarm? `, or nothing.
pub fn suggestion(typed: &str) -> String {
    let typed = typed.to_lowercase();
    let shared =
        |code: &Code| code.as_str().split('-').filter(|word| typed.contains(word)).map(str::len).sum::<usize>();
    let nearest = all().map(|rule| rule.code).max_by_key(shared).filter(|code| shared(code) > 0);
    nearest.map(|code| format!("Did you mean {code}? ")).unwrap_or_default()
}
