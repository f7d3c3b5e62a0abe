//! What actions have left behind: runs that did not finish, and emergency changes that are still in force.

use super::prelude::*;

area! {
    "What actions left behind":
    run_unfinished,
    webhook_bypassed,
    autoscaler_paused,
    rollout_held,
    client_throttled,
    policy_suspended,
    api_service_removed,
    peering_on_removed_label,
}

fn marks<'a>(cx: &Context<'a>, kind: MarkKind) -> impl Iterator<Item = &'a Mark> {
    cx.world.vitals.iter().flat_map(|vitals| &vitals.marks).filter(move |mark| mark.kind == kind)
}

fn subject(mark: &Mark) -> String {
    format!("{}/{}", mark.object_kind, mark.name)
}

fn about(cx: &Context, mark: &Mark, code: Code, what: String, undo: Option<Offer>) -> Finding {
    let made = mark.made.as_ref().map(|(by, at)| format!(" (by {by} at {})", clock(*at, cx.now)));
    let (made, subject) = (made.unwrap_or_default(), subject(mark));
    let (severity, summary) = match mark.in_force {
        true => (Warning, format!("{what}{made}")),
        false => (
            Info,
            format!("{subject} was changed in an emergency{made}; something has reverted that, and left the record"),
        ),
    };
    Finding::new(code, severity, subject, summary)
        .evidence([format!("Before, it had {}.", mark.original)])
        .fix(undo.iter().map(|offer| format!("quorate {}", offer.words())).collect::<String>())
        .offer(undo)
        .since(mark.made.as_ref().map(|(_, at)| *at))
}

/// `first` is what must be done before the undo, and what quorate cannot check.
fn in_force(
    cx: &Context,
    code: Code,
    subject: String,
    what: String,
    made: &Option<LastChange>,
    first: &'static str,
    undo: Offer,
) -> Finding {
    let by = made.as_ref().map(|made| format!(", {}", made.describe(cx.now).replacen("at", "since", 1)));
    Finding::new(code, Warning, subject, format!("{what}{}", by.unwrap_or_default()))
        .fix_after(first, format!("run: quorate {}", undo.words()))
        .offer([undo])
        .since(made.as_ref().map(|made| made.at))
}

#[cfg(test)]
fn marked(kind: MarkKind, in_force: bool) -> impl FnOnce(&mut World) {
    let mark =
        Mark { kind, object_kind: "Kind".into(), name: "ns/it".into(), made: None, original: "2".into(), in_force };
    move |world| world.edit_vitals(|vitals| vitals.marks.push(mark))
}
