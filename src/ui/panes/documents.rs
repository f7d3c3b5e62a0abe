//! Screens of running text: YAML, an earlier log, and the help.

use quorate_core::model::text::clean;
use quorate_core::model::{Failure, LogOrigin, ObjectRef};

use super::render_context::Context;
use crate::config::commands::{COMMANDS, WITH_ARGUMENT};
use crate::config::theme::Tone;
use crate::ui::sheet::{Sheet, problem_tone};

type Fetched<'a> = Option<&'a Result<String, Failure>>;

pub fn document(title: String, fetched: Fetched, width: usize) -> Sheet {
    let mut sheet = Sheet::titled(title);
    match fetched {
        None => sheet.verdict(Tone::Loading, "loading"),
        Some(Ok(text)) if text.is_empty() => sheet.verdict(Tone::Absent, "empty"),
        Some(Ok(text)) => fill(&mut sheet, text, width),
        Some(Err(failure)) => {
            sheet.verdict(problem_tone(failure.problem), failure.problem.label());
            sheet.explain(failure);
        }
    }
    sheet
}

fn fill(sheet: &mut Sheet, text: &str, width: usize) {
    text.lines().for_each(|line| sheet.write(Tone::Plain, "", &clean(line), width));
    sheet.clipboard = Some(text.to_owned());
}

pub fn yaml(context: &Context, object: &ObjectRef, fetched: Fetched, width: usize) -> Sheet {
    let world = &context.view.world;
    let mut sheet = document(object.to_string(), fetched, width);
    // An API server that is slow or gone must not take away what we already know.
    let held = match (object.kind.as_str(), object.name.as_str()) {
        _ if matches!(fetched, Some(Ok(_))) || object.namespace.is_some() => None,
        ("Node", name) => world.nodes.get(name).map(serde_saphyr::to_string),
        ("BGPPeer", name) => world.bgp_peers.get(name).map(serde_saphyr::to_string),
        ("IPPool", name) => world.ip_pools.get(name).map(serde_saphyr::to_string),
        _ => None,
    };
    if world.is_recorded {
        sheet = Sheet {
            tone: Tone::Absent,
            headline: "a recording holds no YAML".into(),
            ..Sheet::titled(object.to_string())
        };
    } else if world.is_from_files() {
        sheet = Sheet::titled(object.to_string());
        sheet.preface.extend(object.file.iter().map(|file| (Tone::Plain, format!("It is in {file}."))));
    }
    if let Some(Ok(text)) = held {
        sheet.preface.push((Tone::Stale, "Below is our own summary of it, not the object itself.".into()));
        fill(&mut sheet, &text, width);
    }
    sheet
}

pub fn previous(origin: &LogOrigin, fetched: Fetched, width: usize) -> Sheet {
    let name = origin.container.as_ref().map(|container| format!("{}/{}", container.pod, container.name));
    let title = format!("Previous run of {}", name.unwrap_or_default());
    if matches!(fetched, Some(Err(failure)) if failure.detail.contains("previous terminated container")) {
        return Sheet { tone: Tone::Absent, headline: "it has not restarted".into(), ..Sheet::titled(title) };
    }
    document(title, fetched, width)
}

pub fn help(context: &Context, width: usize) -> Sheet {
    let (keymap, theme) = (&context.looks.keymap, &context.looks.theme);
    let mut sheet = Sheet::titled("Help");
    sheet.write(Tone::Heading, "", &format!("{:19}{:15}{}", "Key", "Command", "Does"), width);
    for (command, name, what) in COMMANDS {
        let keys = keymap.keys(*command).collect::<Vec<_>>().join(", ");
        sheet.write(Tone::Plain, &format!("{keys:18} {name:15}"), what, width);
    }
    sheet.section("Commands with an argument", width);
    for (name, argument, what) in WITH_ARGUMENT {
        sheet.write(Tone::Plain, &format!("{:34}", format!("{name} {argument}")), what, width);
    }
    sheet.section("Symbols", width);
    for (tone, meaning) in [
        (Tone::Fine, "checked, and fine"),
        (Tone::Warning, "a warning"),
        (Tone::Critical, "critical"),
        (Tone::Unknown, "could not be read, so it is not known to be fine"),
        (Tone::Stale, "stale or paused: true once, perhaps not now"),
        (Tone::Loading, "loading"),
        (Tone::Absent, "not configured or not installed"),
        (Tone::Accent, "etcd's leader"),
    ] {
        sheet.write(tone, &format!("{}  ", theme.symbol(tone)), meaning, width);
    }
    sheet.section("Mouse", width);
    sheet.write(
        Tone::Plain,
        "",
        "Click a pane to zoom it, a row to select it and again to open it. The right button goes back.",
        width,
    );
    sheet
}
