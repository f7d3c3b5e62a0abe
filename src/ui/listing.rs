//! `:pods`, `:events` and `d`, as k9s has them.

use quorate_backends::listing::{Listed, Listing};
use quorate_core::model::{Failure, ObjectRef, Time, seconds_between};

use super::app::App;
use super::diagnosis::diagnose;
use super::effect::Effect;
use super::screen::Screen;
use crate::config::theme::Tone;

const REFRESH_SECONDS: f64 = 5.0;

impl App {
    pub fn deliver_listing(&mut self, screen: &Screen, listing: Result<Listing, Failure>) {
        if let Some(page) = self.pages.iter_mut().rfind(|page| page.screen == *screen) {
            page.listing = Some(listing);
        }
    }

    /// The listing on screen, if it is due again. One that is large, or comes from a server in trouble, waits for `r`.
    pub fn outdated_listing(&self, now: Time) -> Option<Screen> {
        let page = self.pages.last()?;
        let listing = page.listing.as_ref()?.as_ref().ok()?;
        let is_cheap = listing.cut.is_empty() && !self.view.world.api.is_suspect(now);
        (is_cheap && seconds_between(listing.at, now) > REFRESH_SECONDS).then(|| page.screen.clone())
    }

    /// That of the page or of its row. On the overview, that of the top line.
    pub fn object_in_view(&self, now: Time) -> Option<ObjectRef> {
        let Some((content, page)) = self.content(now).zip(self.pages.last()) else {
            let Screen::Finding(id) = diagnose(&self.view.analysis).explained_by else { return None };
            return self.context(now).object_of(self.view.analysis.findings.iter().find(|it| it.id == id)?);
        };
        content.object.clone().or_else(|| page.cursor.row(&content)?.object.clone())
    }
}

/// `argument` is empty, a namespace, or `-n` and one.
pub fn open(app: &mut App, what: Listed, argument: &str) -> Option<Effect> {
    let namespace = argument.trim_start_matches("-n ").trim();
    if ["all", "-A"].contains(&namespace) {
        return app.notify(Tone::Info, "To list them all would load the API server. Name a namespace");
    }
    app.pages.retain(|page| !matches!(page.screen, Screen::Listing(..)));
    app.open(Screen::Listing(what, Some(namespace.into()).filter(|_| !namespace.is_empty())))
}

pub fn open_object(app: &mut App, screen: fn(ObjectRef) -> Screen, now: Time) -> Option<Effect> {
    match app.object_in_view(now) {
        Some(object) => app.open(screen(object)),
        None => app.notify(Tone::Info, "Select a node, a pod, a finding or another object first"),
    }
}
