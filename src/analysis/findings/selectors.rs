//! Selectors that match nothing or do not parse. On their own they are warnings.

use crate::analysis::network::Network;
use crate::analysis::selector_uses::SelectorUse;
use crate::model::text::{clock, count};
use crate::model::{Finding, Severity, Time};

pub fn all(network: &Network, now: Time, cause_of: impl Fn(&SelectorUse) -> Option<String>) -> Vec<Finding> {
    let finding = |usage: &SelectorUse| {
        let warning = |code, problem: String| {
            let summary = format!("{} {problem}: {}", usage.key(), usage.text);
            Finding::new(code, Severity::Warning, usage.object.to_string(), summary).part(usage.field)
        };
        let mut finding = match &usage.parsed {
            Err(error) => warning("selector-invalid", "does not parse, so it matches nothing".into())
                .evidence([format!("The error is {error}.")])
                .fix("Correct the selector. `quorate select` tries one out."),
            Ok(_) if usage.is_empty() => warning("selector-empty", "matches no node".into())
                .evidence(
                    usage.change.map(|c| format!("It matched {} until {}.", count(c.from, "node"), clock(c.at, now))),
                )
                .fix("Label the nodes that it is meant for, or change the selector."),
            Ok(_) => return None,
        };
        finding.since = usage.change.map(|change| change.at);
        finding.caused_by = cause_of(usage);
        Some(finding)
    };
    network.selectors.iter().filter_map(finding).collect()
}
