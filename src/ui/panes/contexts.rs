//! The kubeconfig's contexts.

use quorate_core::model::text::clean;

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::content::{Content, Row};
use crate::ui::screen::Screen;

pub fn list(context: &Context, all: &[[String; 3]]) -> Content {
    let mut content = Content::table("Contexts", ["NAME", "CLUSTER", "USER"], [0, 1, 2]);
    content.headline = "each reconnects; the kubeconfig is not changed".into();
    for row @ [name, ..] in all {
        let tone = if context.view.world.context == Some(clean(name)) { Tone::Accent } else { Tone::Plain };
        let cells = row.each_ref().map(|cell| clean(cell));
        content.rows.push(Row::new(clean(name), tone, cells).opening(Screen::SwitchContext(name.clone())));
    }
    content
}
