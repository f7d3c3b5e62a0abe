use super::*;
use crate::sources::definitions::Definition;

rule! {
    /// A CustomResourceDefinition was deleted, and with it all its objects and what they own.
    ///
    /// It is a warning for 15 minutes, and then info, since an uninstall looks the same. It is critical for as long
    /// as its objects are still being deleted, within the hour.
    ///
    /// What to do: stop its operator, and run `quorate undelete` at once. etcd keeps the objects for 5 to 10 minutes,
    /// and after that you need a snapshot.
    code: "crds-deleted",
    needs: [DEFINITIONS],
}

fn check(cx: &Context) -> Option<Finding> {
    let is_back = |name: &String| cx.world.all::<Definition>().any(|it| it.is_undeleted && it.name == *name);
    let all = cx
        .world
        .all::<Definition>()
        .filter(|it| it.deleted.is_some() && !is_back(&it.name))
        .filter_map(|it| Some((it.deleted?, it)));
    let mut deleted: Vec<_> = all.filter(|(at, _)| cx.seconds_since(*at) < 4.0 * URGENT_SECONDS).collect();
    deleted.sort_by_key(|(at, it)| (std::cmp::Reverse(*at), &it.name));
    let (at, newest) = *deleted.first()?;
    deleted.retain(|(other, _)| seconds_between(*other, at) < URGENT_SECONDS);
    let (severity, state) = match deleted.iter().any(|(at, it)| !it.is_gone && cx.seconds_since(*at) > 3.0) {
        true => (Critical, "is being deleted"),
        false => (if cx.seconds_since(at) < URGENT_SECONDS { Warning } else { Info }, "was deleted"),
    };
    let others = if deleted.len() > 1 { format!(", like {} more", deleted.len() - 1) } else { String::new() };
    let summary = format!("The CRD {} {state} with all its objects, at {}{others}", newest.name, clock(at, cx.now));
    let subject = |name: &str| format!("CustomResourceDefinition/{name}");
    let finding = Finding::new(CODE, severity, subject(&newest.name), summary)
        .evidence(
            deleted
                .iter()
                .take(8)
                .map(|(at, it)| format!("{}: its deletion began at {}.", it.name, clock(*at, cx.now))),
        )
        .offer(deleted.iter().take(MAX_OFFERS).map(|(_, it)| Offer::undelete(&subject(&it.name))))
        .fix(format!("If that was not meant, bring it back {}.", way_back(&subject(&newest.name))));
    Some(finding.also_about("CustomResourceDefinition", deleted.iter().map(|(_, it)| &it.name)).since(Some(at)))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let delete = |second, is_gone| {
        move |world: &mut World| {
            world.keep([Definition {
                name: "a.io".into(),
                deleted: Some(at(second)),
                is_gone,
                ..Definition::default()
            }])
        }
    };
    test.fires(Critical, "The CRD a.io is being deleted", delete(-30, false));
    test.fires(Warning, "The CRD a.io was deleted with all its objects", delete(-30, true));
    test.quiet("it was undeleted", |world| {
        let gone = Definition { name: "a.io".into(), deleted: Some(at(-30)), ..Definition::default() };
        world.keep([Definition { deleted: None, is_undeleted: true, ..gone.clone() }, gone]);
    });
    test.quiet("it was uninstalled yesterday", delete(-90_000, true));
}
