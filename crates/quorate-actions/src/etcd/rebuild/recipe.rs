//! The steps of a restore, of a recovery, and of the way back from either.

use std::path::Path;

use futures::future::try_join_all;
use quorate_backends::compare::compare;
use quorate_backends::inventory::Origin;
use quorate_backends::registry::Store;
use quorate_backends::snapshot::Opened;
use quorate_core::analysis::diff::restore;
use quorate_core::analysis::quorum::Quorum;
use quorate_core::model::text::{clean, count, date_time, names, number, stamp};
use quorate_core::model::{
    Expected, Failure, Job, Machine, ObjectEdit, Op, Platform, Rebuild, Recipe, Source, Step, Task, Time, Undo, invalid,
};
use tokio::time::timeout;

use super::commands::Commands;
use super::survey::{Data, Survey, check_fenced, etcd_pod, host};
use super::{bindings, open, rehearsal, runbook, saved_manifests};
use crate::etcd::{by_platform, empty_recipe, no_data};
use crate::fixes::{autoscaler, webhooks};
use crate::request::{Fenced, Restore};
use crate::{Env, edit};

/// etcd's own advice. It covers a week of 1,500 writes a second that we did not see.
const MARGIN: i64 = 1_000_000_000;
const COUNT_FOR: std::time::Duration = std::time::Duration::from_secs(10);

pub fn new_token() -> String {
    format!("quorate-{}", stamp(Time::now(), fastrand::u16(..)))
}

/// A rebuild with every member as a founder.
async fn blank(env: &Env, survey: &Survey, source: Source, expected: Expected) -> Result<Rebuild, Failure> {
    let (token, mut machines) = (new_token(), survey.machines.clone());
    let examine = async |machine: &mut Machine| {
        let host = host(env, &machine.host)?;
        let revision = host.state(machine, &token).await?.restores.into_values().max().unwrap_or(0);
        if let Some(etcd) = &mut machine.etcd {
            etcd.tool = host.find_tool(etcd, &token).await?.ok();
        }
        Ok::<_, Failure>(revision)
    };
    let mut revisions = try_join_all(machines.iter_mut().map(examine)).await?;
    let memory = env.world().etcd_memory;
    revisions.extend(memory.values().flat_map(|it| [it.revision, it.rewind.map_or(0, |rewind| rewind.from)]));
    let highest = revisions.into_iter().fold(survey.live.revision, i64::max);
    Ok(Rebuild {
        token,
        source,
        founders: machines.iter().filter(|it| it.etcd.is_some()).map(|it| it.host.clone()).collect(),
        machines,
        absent: Vec::new(),
        fenced: Vec::new(),
        bump: Some(highest.saturating_sub(expected.revision).max(0).saturating_add(MARGIN)),
        expected,
        uses_saved_manifests: false,
        had_quorum: survey.live.view.as_ref().is_some_and(|view| view.cluster.quorum == Quorum::Held),
        is_rollback: false,
        afterwards: Vec::new(),
    })
}

fn found_on(rebuild: &mut Rebuild, name: &str) -> Result<(), Failure> {
    let none = || {
        invalid(format!("{name} is not an etcd member's host"), format!("There are {}.", names(&rebuild.founders, 9)))
    };
    let (machine, _) = rebuild.members().find(|(machine, _)| machine.is_named(name)).ok_or_else(none)?;
    rebuild.founders = vec![machine.host.clone()];
    Ok(())
}

fn joins(rebuild: &Rebuild, machine: &Machine) -> bool {
    etcd_pod(machine).is_some() && !rebuild.founders.contains(&machine.host)
}

pub(super) fn steps_of(rebuild: &Rebuild, task: Task) -> impl Iterator<Item = Step> {
    let step = move |machine: &Machine| {
        let (is_founder, back) = (rebuild.founders.contains(&machine.host), rebuild.is_rollback);
        let (applies, title) = match task {
            Task::Stage => (is_founder, "Restore the data beside the old"),
            Task::StopApiServer => (machine.pods().next().is_some(), "Stop the API server and the controllers"),
            Task::StopEtcd => (machine.etcd.is_some(), "Stop etcd"),
            Task::Swap if back => (machine.etcd.is_some(), "Put the old data back"),
            Task::Swap if is_founder => (true, "Move the old data aside, and the new in"),
            Task::Swap => (machine.etcd.is_some(), "Move the old data aside"),
            Task::StartEtcd => (machine.etcd.is_some() && (is_founder || back), "Start etcd"),
            Task::Join => (joins(rebuild, machine), "Join as a learner, and be promoted"),
            Task::StartApiServer if rebuild.uses_saved_manifests => {
                (machine.api_server.is_some(), "Start the saved API server")
            }
            Task::StartApiServer => (machine.api_server.is_some(), "Start the API server"),
            Task::StartControllers => (!machine.controllers.is_empty(), "Start the controllers"),
            Task::RestartKubelet => (machine.pods().next().is_some() && rebuild.bump.is_none(), "Restart the kubelet"),
            Task::Finish => (true, "Clean up"),
        };
        let op = Op::OnHost { host: machine.host.clone(), task };
        applies.then(|| Step {
            by_hand: runbook::of_task(rebuild, machine, task),
            ..Step::new(format!("{}: {title}", machine.host), op)
        })
    };
    rebuild.machines.iter().filter_map(step)
}

/// One wait for all hosts, since a kubelet gives each API server half a minute.
pub(super) fn await_stop() -> Step {
    let by_hand = vec![
        "# On every host, wait until `pgrep -a 'etcd|kube-'` and `ss -ltn` show none of their processes or ports."
            .into(),
    ];
    Step { by_hand, ..Step::new("See every member and API server stopped, by process and port", Op::AwaitStop) }
}

fn steps(rebuild: &Rebuild, edits: Vec<(String, ObjectEdit)>) -> Vec<Step> {
    use Task::*;
    let of = |tasks: &'static [Task]| tasks.iter().flat_map(|task| steps_of(rebuild, *task));
    // A snapshot is restored while everything still runs. A survivor's database is whole only once it has stopped.
    let (before, after): (&[Task], &[Task]) = match rebuild.source {
        Source::Snapshot { .. } => (&[Stage, StopApiServer, StopEtcd], &[Swap, StartEtcd]),
        Source::Survivor { .. } => (&[StopApiServer, StopEtcd], &[Stage, Swap, StartEtcd]),
    };
    let check = Step {
        by_hand: runbook::of_check(rebuild),
        ..Step::new("Verify one leader and the expected data", Op::CheckEtcd)
    };
    let mut all: Vec<_> = of(before).chain([await_stop()]).chain(of(after)).chain([check]).chain(of(&[Join])).collect();
    let no_return = all.len();
    all.extend(of(&[StartApiServer]));
    all.get_mut(no_return).into_iter().for_each(|step| step.title += " (the point of no return)");
    for (title, edit) in edits {
        all.push(Step { by_hand: runbook::of_edit(&edit), ..Step::new(title, Op::Edit(edit)) });
    }
    all.extend(of(&[StartControllers, RestartKubelet, Finish]));
    all
}

/// Without a kubeconfig, the cluster is known only by its hosts.
fn cluster_name(env: &Env, rebuild: &Rebuild) -> String {
    let first_host = || rebuild.machines.iter().map(|it| it.hostname.as_str()).min().unwrap_or("etcd");
    clean(env.world().cluster_id().short_name().unwrap_or_else(first_host))
}

/// A large cluster takes too long to compare, and a restore must not wait for that.
async fn count_losses(opened: &Opened, live: Option<&Store>) -> String {
    let Some(live) = live else { return "No etcd member answers, so they cannot be counted.".into() };
    let Ok(Ok(found)) = timeout(COUNT_FOR, compare(opened, &Origin::Store(live.clone()))).await else {
        return "`quorate diff` counts them.".into();
    };
    let [lost, reverted, back] = restore::counts(&found.changes);
    format!(
        "{} will go, {} will be reverted, and {} will come back. `quorate diff` lists them.",
        count(lost, "newer object"),
        number(reverted),
        number(back),
    )
}

fn finish(env: &Env, mut rebuild: Rebuild, title: String, edits: Vec<(String, ObjectEdit)>) -> Recipe {
    let tools = rebuild.founders.iter().filter_map(|host| rebuild.machine(host)?.etcd.as_ref()?.tool.as_ref());
    let mut blast_radius = vec!["The API server is down meanwhile. Pods keep running.".to_owned()];
    if let Some(version) = tools.filter(|tool| !tool.can_bump).map(|tool| tool.version.clone()).next() {
        rebuild.bump = None;
        blast_radius.push(format!("etcd {version} cannot bump the revision, so it goes back, and watchers keep stale caches until they restart."));
        rebuild.afterwards.insert(0, "Restart the kubelet on every other node, then kube-proxy, the network's pods and every operator: their caches are stale.".into());
    }
    let left_out = rebuild.members().filter(|(it, _)| !rebuild.founders.contains(&it.host) && !joins(&rebuild, it));
    let left_out: Vec<_> = left_out.map(|(_, etcd)| etcd.name.clone()).collect();
    if !left_out.is_empty() {
        let how = "`etcdctl member add --learner`, its printed settings, start, `member promote`";
        rebuild.afterwards.push(format!("Join {} one at a time: {how}.", names(&left_out, 6)));
    }
    if !rebuild.fenced.is_empty() {
        let fenced = names(&rebuild.fenced, 6);
        rebuild.afterwards.push(format!(
            "Keep {fenced} off. To bring one back, wipe it with `kubeadm reset`, then `kubeadm join --control-plane`."
        ));
    }
    let members: Vec<_> =
        rebuild.members().map(|(_, etcd)| etcd.name.clone()).filter(|name| !left_out.contains(name)).collect();
    let mut diff = vec![
        format!("etcd: a new cluster of {}", names(&members, 9)),
        match rebuild.expected.revision as usize {
            0 => format!("revision: raised by {}", number(rebuild.revision() as usize)),
            own => format!("revision: the data of {}, numbered {}", number(own), number(rebuild.revision() as usize)),
        },
    ];
    diff.extend(rebuild.members().map(|(it, etcd)| {
        format!("{}: {data}/member → {data}/{}/old-member", it.host, rebuild.token, data = etcd.data)
    }));
    diff.extend(edits.iter().flat_map(|(_, edit)| edit::diff(edit)));
    rebuild.afterwards.push(format!(
        "The old data is in {}/old-member of each data folder. Delete it once you are sure.",
        rebuild.token
    ));
    Recipe {
        title,
        confirm: cluster_name(env, &rebuild),
        steps: steps(&rebuild, edits),
        diff,
        blast_radius,
        undo: Undo::by(
            "Until an API server has been started, `undo` puts the old data back. After that, undo is not possible.",
        ),
        ..empty_recipe(env, Job::Rebuild(rebuild.into()))
    }
}

/// The snapshot undoes emergency changes, so they are made again before any controller runs.
/// Also returns what it could not find out.
async fn calm_steps(
    env: &Env,
    opened: &Opened,
    live: Option<&Data>,
    asked: &Restore,
) -> Result<(Vec<(String, ObjectEdit)>, Vec<String>), Failure> {
    let (drafts, webhooks_unread) = webhooks::stored(&opened.store()).await;
    let (autoscalers, deployments_unread) = autoscaler::stored(&opened.store()).await;
    let is_blind = live.is_none_or(|data| data.webhooks_unread.is_some()) && !drafts.is_empty() && !asked.no_bypass;
    let notes = [
        is_blind.then(|| "etcd does not say which webhooks are bypassed now. Name any in --bypass.".into()),
        webhooks_unread.map(|why| format!("Some webhooks cannot be bypassed in this run: {}.", why.detail)),
        deployments_unread.map(|why| format!("An autoscaler may be left running: {}.", why.detail)),
    ];
    let again = live.iter().flat_map(|data| &data.bypassed).filter(|_| !asked.no_bypass);
    let again = again.filter(|name| drafts.iter().any(|draft| webhooks::has_hook(draft, name)));
    let hooks: Vec<_> = again.chain(&asked.bypass).cloned().collect();
    let bypasses = webhooks::bypass(env, drafts, &hooks)?.drafts.into_iter().map(|draft| ("Bypass", draft));
    let pauses = autoscalers.into_iter().map(|draft| ("Pause", autoscaler::paused(env, draft)));
    let edits = bypasses.chain(pauses).filter(|(_, draft)| draft.changes_anything());
    let edits = edits.map(|(verb, draft)| (format!("{verb} {}", draft.edit.object), draft.edit));
    Ok((edits.collect(), notes.into_iter().flatten().collect()))
}

pub async fn restore(env: &Env, file: &Path, asked: &Restore) -> Result<Recipe, Failure> {
    let path = std::path::absolute(quorate_backends::user_files::at_home(file)).ok();
    let file = path.as_deref().and_then(Path::to_str);
    let file = file.ok_or_else(|| invalid("the snapshot needs a UTF-8 name", "Rename it."))?;
    let (opened, fenced) = (open(file).await?, &asked.fenced.fenced);
    if let Some(platform) = Platform::found(&env.world()).filter(|platform| !platform.uses_kubeadm) {
        return by_platform::recipe(env, platform, Some(&opened), asked.onto.as_deref(), fenced).await;
    }
    let (survey, saved) = (Survey::of(env, fenced).await?, Data::of(&opened.store()).await?);
    let source = Source::Snapshot { file: file.into(), sha256: opened.sha256.clone(), bytes: opened.bytes };
    let expected = Expected {
        revision: opened.facts.revision,
        kube_system_uid: saved.kube_system_uid.clone(),
        nodes: Some(saved.nodes.len()),
    };
    let mut rebuild = blank(env, &survey, source, expected).await?;
    rebuild.absent = survey.absent(Some((&opened.members, &saved)));
    check_fenced(env, fenced, &rebuild.absent, &[])?;
    (rebuild.fenced, rebuild.uses_saved_manifests) = (fenced.clone(), asked.saved_manifests);
    asked.onto.iter().try_for_each(|name| found_on(&mut rebuild, name))?;

    let live = survey.live.data.as_ref();
    let missing_from =
        |all: &[String], other: &[String]| all.iter().filter(|it| !other.contains(it)).cloned().collect::<Vec<_>>();
    let todo = &mut rebuild.afterwards;
    if let Some(live) = live {
        let (new, gone) = (missing_from(&live.nodes, &saved.nodes), missing_from(&saved.nodes, &live.nodes));
        if !new.is_empty() {
            todo.push(format!("Restart the kubelet on {}, which the snapshot does not know.", names(&new, 8)));
        }
        if !gone.is_empty() {
            todo.push(format!("Delete the Nodes {}, which no longer exist.", names(&gone, 8)));
        }
    } else {
        todo.push("Compare the Nodes with the machines that exist.".into());
    }
    todo.extend(
        asked.saved_manifests.then(|| "If that took the API server back a release, take the kubelets back too.".into()),
    );
    let (mut edits, unknown) = calm_steps(env, &opened, live, asked).await?;
    let titles = names(edits.iter().map(|(title, _)| title), 4);
    let unreachable = (env.api.is_err() && !edits.is_empty())
        .then(|| format!("No kubeconfig was found, so this is left to you: {titles}."));
    if unreachable.is_some() {
        edits.clear();
    } else if !edits.is_empty() {
        todo.push(
            "Once it is stable: `quorate webhook restore` and `quorate autoscaler resume`, if they apply.".into(),
        );
    }
    todo.extend(unreachable.clone());

    let (created, by_hand) = bindings::missing(env, &rebuild, &opened, live).await?;
    rebuild.afterwards.extend(by_hand.iter().cloned());
    let replaced = saved_manifests::compare(env, &rebuild, &opened).await?.changes;

    let name = Path::new(file).file_name().unwrap_or_default().to_string_lossy();
    let mut recipe = finish(env, rebuild, format!("Restore the control plane's etcd from {name}"), edits);
    recipe.diff.extend(created.iter().map(|(change, _)| change.clone()).chain(replaced.into_iter().map(|it| it.text)));
    // The recipe does not keep how the file is packed.
    let by_hand_lines = recipe.steps.iter_mut().flat_map(|step| &mut step.by_hand);
    by_hand_lines.for_each(|line| *line = line.replacen(&runbook::unpack_command(file), &opened.unpack_command, 1));
    let checked = recipe.steps.iter().position(|step| step.op == Op::CheckEtcd).map_or(0, |i| i + 1);
    recipe.steps.splice(checked..checked, created.into_iter().map(|(_, step)| step));
    // Without a side file, the last Lease in it is the closest time that is known.
    let saved_at = opened.side.as_ref().filter(|side| !side.possibly_stale).map(|side| side.saved_at);
    let since = saved_at.or(opened.facts.as_of).map_or("the snapshot".into(), |at| format!("about {}", date_time(at)));
    recipe.losses =
        vec![format!("Every change since {since} is lost."), count_losses(&opened, survey.live.store.as_ref()).await];
    recipe.blast_radius.insert(0, recipe.losses.join(" "));
    recipe.blast_radius.extend(unreachable.into_iter().chain(unknown).chain(by_hand));
    recipe.blast_radius.push(rehearsal::last(env, saved.kube_system_uid.as_deref(), opened.sha256.as_deref()));
    Ok(recipe)
}

fn revival(env: &Env, machines: Vec<Machine>) -> Recipe {
    let step = |machine: &Machine| {
        let commands = Commands { token: "", machine };
        let by_hand = machine.etcd.iter().map(|etcd| commands.revive(etcd)).collect::<Vec<_>>();
        let step = Step::new(format!("{}: Start etcd again", machine.host), Op::Revive { host: machine.host.clone() });
        Step { by_hand: runbook::on_host(machine, by_hand), ..step }
    };
    Recipe {
        title: format!("Bring back {} of etcd", count(machines.len(), "stopped member")),
        steps: machines.iter().map(step).collect(),
        blast_radius: vec!["No data is touched. If quorum does not return, `etcd recover --rebuild` is next.".into()],
        ..empty_recipe(env, Job::Revive { machines })
    }
}

pub async fn recover(
    env: &Env,
    Fenced { fenced }: &Fenced,
    rebuilds: bool,
    from: Option<&str>,
) -> Result<Recipe, Failure> {
    if let Some(platform) = Platform::found(&env.world()).filter(|platform| !platform.uses_kubeadm) {
        return by_platform::recipe(env, platform, None, from, fenced).await;
    }
    let survey = Survey::of(env, fenced).await?;
    let view = survey.live.view.as_ref();
    if view.is_some_and(|view| view.cluster.quorum == Quorum::Held) {
        return Err(no_data("etcd has quorum, so there is nothing to recover", "See `quorate status etcd`."));
    }
    if let Some(why) = survey.live.refusal().filter(|_| from.is_none()) {
        return Err(Failure { detail: format!("etcd may be healthy, but cannot be asked: {}", why.detail), ..why });
    }
    let answering = |machine: &Machine| view?.member(&machine.etcd.as_ref()?.name)?.status.as_ref();
    let stopped: Vec<_> =
        survey.machines.iter().filter(|it| it.etcd.is_some() && answering(it).is_none()).cloned().collect();
    if !stopped.is_empty() && !rebuilds && from.is_none() {
        return Ok(revival(env, stopped));
    }
    let progress = |machine: &&Machine| answering(machine).filter(|it| !it.learner).map(|it| it.applied_index);
    let best = survey.machines.iter().filter(|it| progress(it).is_some()).max_by_key(progress);
    let named = |name: &str| {
        let found = survey.machines.iter().find(|it| it.etcd.is_some() && it.is_named(name));
        found.ok_or_else(|| invalid(format!("{name} is not an etcd member's host"), "Name one of --ssh in --from."))
    };
    let none = || {
        let next_step =
            "A member that was restarted without quorum does not. Choose one with --from HOST, or use `etcd restore`.";
        no_data("no member on these hosts answers, so their progress is unknown", next_step)
    };
    let survivor = from.map(named).transpose()?.or(best).ok_or_else(none)?;
    let bytes = host(env, &survivor.host)?.state(survivor, "none").await?.database_bytes;
    let empty = || no_data(format!("{} has no etcd data", survivor.host), "Choose another with --from.");
    let bytes = bytes.ok_or_else(empty)?;
    let expected = survey.live.data.as_ref().filter(|_| Some(survivor) == best).map(|data| Expected {
        revision: survey.live.revision,
        kube_system_uid: data.kube_system_uid.clone(),
        nodes: Some(data.nodes.len()),
    });
    let mut rebuild = blank(env, &survey, Source::Survivor { bytes }, expected.unwrap_or_default()).await?;
    (rebuild.absent, rebuild.fenced) = (survey.absent(None), fenced.clone());
    check_fenced(env, fenced, &rebuild.absent, &[])?;
    found_on(&mut rebuild, &survivor.host)?;

    let revision = rebuild.expected.revision;
    let seen = env.world().etcd_memory.values().map(|it| it.revision).max().filter(|seen| *seen > survey.live.revision);
    let lost =
        seen.map_or("may be lost".into(), |seen| format!("are lost: revision {} was seen", number(seen as usize)));
    let title = format!("Rebuild the control plane's etcd from the data on {}", survivor.host);
    let mut recipe = finish(env, rebuild, title, Vec::new());
    let lost = match (revision, best) {
        (0, Some(best)) => {
            format!("{} is the furthest along that answers. Writes that {} lacks are lost.", best.host, survivor.host)
        }
        (0, None) => format!("The progress of {} is unknown. Writes that it lacks are lost.", survivor.host),
        _ => format!("Writes that the others took after revision {} {lost}.", number(revision as usize)),
    };
    recipe.blast_radius.insert(0, lost.clone());
    recipe.losses.push(lost);
    Ok(recipe)
}
