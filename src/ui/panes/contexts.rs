//! The kubeconfig's contexts.

use quorate_core::model::text::clean;

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::screen::Screen;
use crate::ui::sheet::{Row, Sheet, columns};

pub fn list(context: &Context, all: &[[String; 3]]) -> Sheet {
    let mut sheet = Sheet { columns: columns(["NAME", "CLUSTER", "USER"], [0, 1, 2]), ..Sheet::titled("Contexts") };
    sheet.headline = "each opens afresh; the kubeconfig is not changed".into();
    sheet.rows.extend(all.iter().map(|row| Row {
        key: clean(&row[0]),
        tone: if context.view.world.context == Some(clean(&row[0])) { Tone::Accent } else { Tone::Plain },
        cells: row.iter().map(|cell| clean(cell)).collect(),
        opens: Some(Screen::Visiting(row[0].clone())),
        object: None,
    }));
    sheet
}
