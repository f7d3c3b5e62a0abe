//! The last pass over a frame: the theme's own background, and ASCII where nothing else can be shown.

use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::ui_config::UiConfig;
use crate::config::theme::Tone;

/// Each pair is a symbol and its ASCII replacement.
const IN_ASCII: &str = "·.×x…~→>←<─-│|┌+┐+└+┘+├+▁_▂_▃-▄-▅=▆=▇#█#░.✔+✖X▲!◌~○o★*−-≥>≤<";

pub fn finish(buffer: &mut Buffer, config: &UiConfig) {
    let plain = config.theme.style(Tone::Plain);
    if plain.fg.or(plain.bg).is_some() {
        for cell in &mut buffer.content {
            for (colour, default) in [(&mut cell.fg, plain.fg), (&mut cell.bg, plain.bg)] {
                *colour = default.filter(|_| *colour == Color::Reset).unwrap_or(*colour);
            }
        }
    }
    for cell in buffer.content.iter_mut().filter(|cell| config.ascii && !cell.symbol().is_ascii()) {
        let mut from_it = IN_ASCII.chars().skip_while(|symbol| !cell.symbol().starts_with(*symbol));
        let stand_in = from_it.nth(1).filter(char::is_ascii).unwrap_or('?');
        cell.set_char(stand_in);
    }
}
