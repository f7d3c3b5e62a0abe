//! The last pass over a frame: the theme's own background, and ASCII where nothing else can be shown.

use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::ui_config::UiConfig;
use crate::config::theme::Tone;

/// Each pair is a symbol and its ASCII replacement. That of a state is used for nothing else.
const IN_ASCII: &str = "·.×x…~→>←<─-│|┌.┐.└`┘'├|▁_▂_▃-▄-▅=▆=▇#█#░.✔+✖X▲^◌%○o★*−-≥>≤<";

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

#[test]
fn no_state_shares_its_ascii_symbol() {
    let theme = UiConfig::load(None, None, "".as_ref()).theme;
    let pairs: Vec<_> = IN_ASCII.chars().step_by(2).zip(IN_ASCII.chars().skip(1).step_by(2)).collect();
    use Tone::*;
    for tone in [Fine, Warning, Critical, Unknown, Stale, Loading, Absent, Info, Accent] {
        let symbol = theme.symbol(tone).chars().next().unwrap();
        let ascii = pairs.iter().find(|pair| pair.0 == symbol).map_or(symbol, |pair| pair.1);
        assert!(ascii.is_ascii() && pairs.iter().all(|pair| pair.1 != ascii || pair.0 == symbol), "{tone:?}");
    }
}
