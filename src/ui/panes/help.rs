//! The help. Its first page has the keys of the screen that it was opened from, and the symbols.

use super::render_context::Context;
use crate::config::commands::{COMMANDS, Command, WITH_ARGUMENT};
use crate::config::theme::Tone;
use crate::ui::content::Content;
use crate::ui::text_layout::pad;

const LEGEND: [(Tone, &str); 9] = [
    (Tone::Fine, "fine"),
    (Tone::Warning, "warning"),
    (Tone::Critical, "critical"),
    (Tone::Unknown, "could not be read"),
    (Tone::Stale, "old data"),
    (Tone::Loading, "not known yet"),
    (Tone::Absent, "not there"),
    (Tone::Info, "for information"),
    (Tone::Accent, "do this next"),
];
const EVERYWHERE: [(Command, &str); 3] =
    [(Command::Overview, "overview"), (Command::Prompt, "command"), (Command::Quit, "quit")];
const CELL_WIDTH: usize = 24;

fn grid(content: &mut Content, heading: &str, cells: &[String]) {
    content.write(Tone::Heading, "", heading);
    for row in cells.chunks((content.width / CELL_WIDTH).max(1)) {
        content
            .add_line(Tone::Plain, format!("  {}", row.iter().map(|cell| pad(cell, CELL_WIDTH)).collect::<String>()));
    }
}

pub fn content(context: &Context, keys: &[(Command, &str)], width: usize) -> Content {
    let (keymap, theme) = (&context.config.keymap, &context.config.theme);
    let mut content = Content::text("Help", width);
    let others = EVERYWHERE.iter().filter(|(command, _)| keys.iter().all(|(own, _)| own != command));
    let keys = keys
        .iter()
        .chain(others)
        .filter_map(|(command, does)| Some(format!("{:5} {does}", context.config.key(*command)?)));
    let panes = format!("{}-{}", context.key(Command::Bgp), context.key(Command::Nodes));
    grid(&mut content, "Keys on this screen", &Vec::from_iter(keys.chain([format!("{panes:5} open a pane")])));
    grid(&mut content, "Symbols", &LEGEND.map(|(tone, meaning)| format!("{} {meaning}", theme.symbol(tone))));

    content.section(&format!("{:19}{:15}{}", "Every key", "Command", "Does"));
    for (command, name, what) in COMMANDS {
        let keys = keymap.keys(*command).collect::<Vec<_>>().join(", ");
        content.write(Tone::Plain, &format!("{keys:18} {name:15}"), what);
    }
    content.section("Commands with an argument");
    for (name, argument, what) in WITH_ARGUMENT {
        content.write(Tone::Plain, &format!("{:34}", format!("{name} {argument}")), what);
    }
    content.section("Mouse");
    let mouse = "Click a pane to zoom it, a row to select it and again to open it. The right button goes back.";
    content.write(Tone::Plain, "", mouse);
    content
}
