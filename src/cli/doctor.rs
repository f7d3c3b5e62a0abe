//! `quorate doctor`: tries each source, and says what to set or grant.

use quorate_core::model::program::{API_SERVER, ETCD};
use quorate_core::model::{Platform, PodRole, Problem, World};
use quorate_core::sources::{ALL, Row};
use quorate_engine::{Extent, Options};
use serde_json::json;

use super::wait::settle;
use super::{Exit, Stop, output, refuse};
use crate::setup::Sources;

pub async fn run(sources: &Sources) -> Result<Exit, Stop> {
    if sources.reads_files() {
        return refuse("doctor tries a live cluster", "Use `quorate check` for files and snapshots.");
    }
    let logs = sources.logs(Extent { tail: 1, since: None, follow: false, previous: false, rate_limit: None })?;
    let options = sources.for_actions(Options { logs: Some(logs), ..sources.everything(true).await? });
    let mode = options.read_only.as_ref().map_or("on".into(), |why| format!("read-only: {why}"));
    let options = Options { read_only: Some(mode.clone()), ..options };
    let (_, view) = settle(sources, options, drop).await?;
    let facts = view.analysis.facts(&view.world, view.now());
    let rows: Vec<_> = ALL.iter().flat_map(|source| source.doctor(&facts)).collect();
    #[cfg(feature = "tui")]
    for mistake in super::ui_flags::Flags::default().config(&sources.settings).errors {
        output::notify(format!("the console will use its default instead of {mistake}"));
    }
    let contexts = sources.contexts();
    for name in sources.settings.idle_tables(&contexts.iter().map(|[name, ..]| name.as_str()).collect::<Vec<_>>()) {
        output::notify(format!("[context.{name:?}] in the settings matches no context of the kubeconfig"));
    }
    let width = rows.iter().map(|row| row.source.len()).max().unwrap_or(0).max(19);
    let describe = |row: &Row| {
        let fix = row.fix.as_ref().map(|fix| format!("\n{:width$} {:16}{fix}", "", "")).unwrap_or_default();
        format!("{:<width$} {:<16}{}{fix}", row.source, row.problem.map_or("ok", Problem::label), row.detail)
    };
    let (table, world) = (rows.iter().map(describe).collect::<Vec<_>>().join("\n"), &view.world);
    let text = format!("{table}\n\n{}\nActions are {mode}.", describe_platform(world));
    let platform = Platform::found(world).map_or("unknown", |it| &it.id);
    output::answer(sources, &json!({ "sources": rows, "actions": mode, "platform": platform }), text)?;
    let unread = rows.iter().filter_map(|row| row.problem).any(|problem| !problem.is_absence());
    Ok(if unread || rows.iter().all(|row| row.problem.is_some()) { Exit::Unread } else { Exit::Fine })
}

fn describe_platform(world: &World) -> String {
    let has_pod = |app| world.pods_of(PodRole::ControlPlane).any(|pod| pod.app == app);
    match Platform::found(world) {
        None => "The platform is not known, so kubeadm is assumed. The setting `platform` names another.".into(),
        Some(it) if world.chosen_platform.is_some() => format!("The platform is {}, by the settings.", it.name),
        Some(it) if it.uses_kubeadm && has_pod(API_SERVER) && !has_pod(ETCD) => {
            format!("The platform is {}, with external etcd.", it.name)
        }
        Some(it) => format!("The platform is {}.", it.name),
    }
}
