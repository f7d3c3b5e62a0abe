//! Screens of running text: YAML, an object's description, and an earlier log.

use quorate_core::model::text::clean;
use quorate_core::model::{Failure, LogOrigin, ObjectRef};

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::content::Content;

type Fetched<'a> = Option<&'a Result<String, Failure>>;

pub fn document(title: String, fetched: Fetched, width: usize) -> Content {
    let mut content = Content::text(title, width);
    match fetched {
        None => content.verdict(Tone::Loading, "loading"),
        Some(Ok(text)) if text.is_empty() => content.verdict(Tone::Absent, "empty"),
        Some(Ok(text)) => fill(&mut content, text),
        Some(Err(failure)) => content.fail(failure),
    }
    content
}

fn fill(content: &mut Content, text: &str) {
    text.lines().for_each(|line| content.write(Tone::Plain, "", &clean(line)));
    content.clipboard = Some(text.to_owned());
}

pub fn yaml(context: &Context, object: &ObjectRef, fetched: Fetched, width: usize) -> Content {
    let world = &context.view.world;
    let mut content = document(object.to_string(), fetched, width);
    // An API server that is slow or gone must not take away what we already know.
    let held = match (object.kind.as_str(), object.name.as_str()) {
        _ if matches!(fetched, Some(Ok(_))) || object.namespace.is_some() => None,
        ("Node", name) => world.nodes.get(name).map(serde_saphyr::to_string),
        ("BGPPeer", name) => world.bgp_peers.get(name).map(serde_saphyr::to_string),
        ("IPPool", name) => world.ip_pools.get(name).map(serde_saphyr::to_string),
        _ => None,
    };
    if world.is_recorded {
        content = Content::text(object.to_string(), width).with_verdict(Tone::Absent, "a recording holds no YAML");
    } else if world.is_from_files() {
        content = Content::text(object.to_string(), width);
        content.preface.extend(object.file.iter().map(|file| (Tone::Plain, format!("It is in {file}."))));
    }
    if let Some(Ok(text)) = held {
        content.note(Tone::Stale, "Below is our own summary of it, not the object itself.");
        fill(&mut content, &text);
    }
    content
}

pub fn describe(context: &Context, object: &ObjectRef, fetched: Fetched, width: usize) -> Content {
    let (world, title) = (&context.view.world, object.to_string());
    let content = match world.is_recorded || world.is_offline() {
        true => Content::text(title, width).with_verdict(Tone::Absent, "its Events and logs need a live cluster"),
        false => document(title, fetched, width),
    };
    Content { object: Some(object.clone()), ..content }
}

pub fn previous(origin: &LogOrigin, fetched: Fetched, width: usize) -> Content {
    let name = origin.container.as_ref().map(|container| format!("{}/{}", container.pod, container.name));
    let title = format!("Previous run of {}", name.unwrap_or_default());
    if matches!(fetched, Some(Err(failure)) if failure.detail.contains("previous terminated container")) {
        return Content::titled(title).with_verdict(Tone::Absent, "it has not restarted");
    }
    document(title, fetched, width)
}
