//! The system's pods and Events, and the etcd clusters that can be scaled.

use quorate_backends::listing::{ETCD_COLUMNS, EVENT_COLUMNS, Listed, Listing, POD_COLUMNS};
use quorate_core::model::Failure;
use quorate_core::model::text::{age, clean, count, names};

use super::render_context::Context;
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row};
use crate::ui::screen::Screen;

pub fn content(
    context: &Context,
    what: Listed,
    namespace: Option<&str>,
    read: Option<&Result<Listing, Failure>>,
) -> Content {
    let place = namespace.map_or("the system's namespaces".into(), clean);
    let mut content = match what {
        Listed::Pods => Content {
            clip_middle: true,
            ..Content::table(format!("Pods of {place}"), POD_COLUMNS, [3, 0, 0, 0, 0, 2, 1])
        },
        Listed::Events => {
            Content { wrap: true, ..Content::table(format!("Events of {place}"), EVENT_COLUMNS, [0, 1, 0, 0, 0]) }
        }
        Listed::Etcds => Content { wrap: true, ..Content::table("Scale etcd", ETCD_COLUMNS, [0; 4]) },
    };
    let listing = match read {
        Some(Ok(listing)) => listing,
        Some(Err(failure)) => {
            content.fail(failure);
            return content;
        }
        None => return content.with_verdict(Tone::Loading, "loading"),
    };
    for row in &listing.rows {
        let (tone, opens) = match what {
            Listed::Etcds => (Tone::Plain, Screen::Typing(format!("do etcd scale {}", row.key))),
            _ if row.is_troubled => (Tone::Warning, Screen::Describe(row.object.clone())),
            Listed::Pods => (Tone::Fine, Screen::Describe(row.object.clone())),
            Listed::Events => (Tone::Plain, Screen::Describe(row.object.clone())),
        };
        let object = Some(row.object.clone()).filter(|_| what != Listed::Etcds);
        content.rows.push(Row::new(&row.key, tone, row.cells.clone()).opening(opens).about(object));
    }
    let (all, troubled) = (listing.rows.len(), listing.rows.iter().filter(|row| row.is_troubled).count());
    match what {
        Listed::Pods if troubled > 0 => content.verdict(Tone::Warning, format!("{troubled} of {all} not ready")),
        Listed::Pods => content.headline = count(all, "pod"),
        Listed::Events => content.headline = format!("{}, newest first", count(all, "Event")),
        Listed::Etcds => content.headline = "choose one, then type its new size".into(),
    }
    content.badge = Badge::Text(Tone::Faint, format!("read {} ago", age(listing.at, context.now)));
    if !listing.cut.is_empty() {
        let (cut, key) = (names(&listing.cut, 3), context.key(Command::Refresh));
        content.note(
            Tone::Warning,
            format!("Only a part of {cut} is listed, to spare the API server. {key} reads it again."),
        );
    }
    if let Some((_, why)) = listing.unread.first() {
        content.note(
            Tone::Unknown,
            format!("Not read: {}: {}.", names(listing.unread.iter().map(|it| &it.0), 3), why.detail),
        );
    }
    content
}
