//! Selectors that match nothing, do not parse, or are about to break.

use super::prelude::*;
use super::routes::outage::came_through;
use super::routes::{routes_in_doubt, routes_missing};
use crate::analysis::selector_uses::SelectorUse;
use crate::analysis::upgrade::data;

area! {
    "Selectors":
    selector_invalid,
    selector_empty,
    label_leaves_next_upgrade,
}

fn about(usage: &SelectorUse, code: Code, severity: Severity, problem: &str) -> Finding {
    let summary = format!("{} {problem}: {}", usage.key(), usage.text);
    usage.finding(code, severity, summary).since(usage.change.map(|change| change.at))
}
