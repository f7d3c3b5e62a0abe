use super::*;
use crate::sources::namespaces::Namespace;

rule! {
    /// Three or more namespaces were deleted within a minute.
    ///
    /// It is critical for 15 minutes, and then info. Namespaces for CI and previews do not count: those under a week
    /// old with a word such as `ci`, `pr`, `e2e` or `preview` in their name, and those under a day old in a cluster
    /// that is over a week old.
    ///
    /// What to do: stop the automation, set their volumes to `Retain`, and run `quorate undelete` for each. etcd keeps
    /// their objects for 5 to 10 minutes, and after that you need a snapshot. Only the audit log says who deleted them.
    code: "namespaces-deleted",
    needs: [NAMESPACES],
}

const TEMPORARY_WORDS: [&str; 12] =
    ["ci", "pr", "mr", "e2e", "test", "tests", "tmp", "temp", "preview", "review", "ephemeral", "sandbox"];
const DAY: f64 = 86_400.0;

/// Each takes a search of etcd's history, which does not last.
const MAX_TOGETHER: usize = 20;

fn check(cx: &Context) -> Option<Finding> {
    let all = cx.world.all::<Namespace>();
    let is_old_cluster =
        all.clone().any(|it| it.name == "kube-system" && it.created.is_some_and(|at| cx.seconds_since(at) > 7.0 * DAY));
    let is_temporary = |it: &Namespace| {
        let life = it.created.zip(it.deleted).map_or(f64::MAX, |(from, to)| seconds_between(from, to));
        (life < DAY && is_old_cluster)
            || (life < 7.0 * DAY && it.name.split('-').any(|word| TEMPORARY_WORDS.contains(&word)))
    };
    let mut deleted: Vec<_> =
        all.filter(|it| !is_temporary(it)).filter_map(|it| Some((it.deleted?, &it.name, it.is_gone))).collect();
    deleted.retain(|(at, ..)| cx.seconds_since(*at) < 4.0 * URGENT_SECONDS);
    deleted.sort();
    let is_dense =
        |wave: &&[(Time, _, _)]| wave.windows(3).any(|three| seconds_between(three[0].0, three[2].0) <= 60.0);
    let whole = deleted.chunk_by(|a, b| seconds_between(a.0, b.0) <= 60.0).rfind(is_dense)?;
    let is_back = |name: &String| cx.world.all::<Namespace>().any(|it| it.is_undeleted && it.name == *name);
    let wave: Vec<_> = whole.iter().filter(|(_, name, _)| !is_back(name)).collect();
    let (since, names_of) = (wave.first()?.0, || wave.iter().map(|(_, name, _)| name));
    let severity = if cx.seconds_since(wave[wave.len() - 1].0) < URGENT_SECONDS { Critical } else { Info };
    let deleted =
        format!("{} were deleted in a row, from {}", count(whole.len(), "namespace"), clock(whole[0].0, cx.now));
    let still = if wave.len() < whole.len() { ". Not yet back" } else { "" };
    let summary = format!("{deleted}{still}: {}", names(names_of(), 5));
    let undelete = |name| Offer::undelete(&format!("Namespace/{name}"));
    let together = || names_of().take(MAX_TOGETHER);
    let finding = Finding::new(CODE, severity, format!("Namespace/{}", wave[0].1), summary)
        .evidence([format!(
            "Still Terminating: {}. Only the audit log says who deleted them.",
            wave.iter().filter(|it| !it.2).count()
        )])
        .offer(names_of().take(MAX_OFFERS).map(undelete))
        .offer_together(
            format!("Undelete the namespaces {}", names(together(), 6)),
            together().map(undelete).filter(|_| wave.len() > 1),
        )
        .fix_after(
            "Stop whatever deletes namespaces",
            format!("bring each back {}.", way_back(&format!("Namespace/{}", wave[0].1))),
        );
    Some(finding.also_about("Namespace", names_of()).since(Some(since)))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let delete = |start: &'static str, seconds: [i64; 3]| {
        let namespace = move |second: i64| Namespace {
            name: format!("{start}{second}"),
            created: Some(at(-200_000)),
            deleted: Some(at(second)),
            ..Namespace::default()
        };
        move |world: &mut World| world.keep(seconds.map(namespace))
    };
    test.fires(
        Critical,
        "3 namespaces were deleted in a row, from 18:59:30Z: shop-30, shop-29, shop-10",
        delete("shop", [-30, -29, -10]),
    );
    test.fires(Info, "3 namespaces", delete("shop", [-1_002, -1_001, -1_000]));
    test.quiet("they went one by one", delete("shop", [-500, -300, -10]));
    test.quiet("they were previews", delete("preview", [-30, -29, -10]));
}
