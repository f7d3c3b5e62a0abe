//! A screen that is open, with what the user has done on it.

use std::collections::BTreeMap;

use quorate_backends::listing::Listing;
use quorate_core::analysis::diff::Diff;
use quorate_core::model::Failure;

use super::screen::{Planning, Screen};
use super::table::Cursor;
use crate::setup::CheckReport;

pub struct Page {
    pub screen: Screen,
    pub cursor: Cursor,
    pub filter: String,
    /// The text of a screen that has to be fetched.
    pub fetched: Option<Result<String, Failure>>,
    pub diff: Option<Result<Diff, Failure>>,
    pub listing: Option<Result<Listing, Failure>>,
    /// By context.
    pub reports: BTreeMap<String, CheckReport>,
    pub planning: Planning,
}
