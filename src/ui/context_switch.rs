//! The context picker.

use quorate_core::model::text::clean;

use super::actions::is_busy;
use super::app::App;
use super::effect::Effect;
use super::prompt::Purpose;
use super::screen::Screen;
use crate::config::theme::Tone;

/// Goes to the context that is `typed` in full, or else lists those whose row holds it.
pub fn pick(app: &mut App, typed: &str) -> Option<Effect> {
    if app.contexts.is_empty() {
        return app.notify(Tone::Info, "No kubeconfig is being read, so there is no context to go to");
    } else if app.contexts.iter().any(|[name, ..]| name == typed) {
        return go(app, typed.into());
    }
    app.open(Screen::Contexts(app.contexts.clone()));
    let page = app.pages.last_mut()?;
    (page.filter, page.cursor.key) = (clean(typed), app.view.world.context.clone());
    Some(Effect::CheckContexts)
}

pub fn go(app: &mut App, context: String) -> Option<Effect> {
    let name = clean(&context);
    if app.view.world.context.as_ref() == Some(&name) {
        app.pages.pop_if(|page| matches!(page.screen, Screen::Contexts(_)));
        return app.notify(Tone::Fine, format!("This is {name}"));
    } else if is_busy(app) {
        return None;
    } else if app.view.recorders.iter().any(|recorder| recorder.invitation.is_some()) {
        let question = format!("Going to {name} ends the observers' feed. Enter switches, Esc cancels.");
        return app.ask(Purpose::Ask(question, Effect::SwitchContext(context)));
    }
    Some(Effect::SwitchContext(context))
}
