//! The kubeconfig's contexts.

use quorate_core::model::text::clean;

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::content::{Content, Row, columns};
use crate::ui::screen::Screen;

pub fn list(context: &Context, all: &[[String; 3]]) -> Content {
    let mut content =
        Content { columns: columns(["NAME", "CLUSTER", "USER"], [0, 1, 2]), ..Content::titled("Contexts") };
    content.headline = "each reconnects; the kubeconfig is not changed".into();
    content.rows.extend(all.iter().map(|row| Row {
        key: clean(&row[0]),
        tone: if context.view.world.context == Some(clean(&row[0])) { Tone::Accent } else { Tone::Plain },
        cells: row.iter().map(|cell| clean(cell)).collect(),
        opens: Some(Screen::SwitchContext(row[0].clone())),
        object: None,
    }));
    content
}
