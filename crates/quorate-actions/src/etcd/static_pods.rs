//! Scaling and restarting etcd in static pods: one manifest at a time, over ssh.

use quorate_backends::host::{Manifest, State};
use quorate_core::model::resources::{self, amount};
use quorate_core::model::text::{bytes, names};
use quorate_core::model::{
    EtcdSetup, Failure, Guard, Job, Machine, Op, Recipe, RunRecord, Runner, Shift, StaticPod, Step, Undo,
};
use serde_json::Value;

use super::link::{EtcdView, id_of};
use super::rebuild::commands::{Commands, DONE};
use super::rebuild::on_host::OnHost;
use super::rebuild::recipe::new_token;
use super::rebuild::record::{self, ANNOTATION};
use super::rebuild::survey::{Survey, host};
use super::{guards, handover, resized};
use crate::etcd::CONTROL_PLANE;
use crate::request::{Mode, Size};
use crate::run::{Halt, Run};
use crate::work::{Assessment, Work};
use crate::{Env, invalid};

/// Followed by the ID of the process that the new manifest replaces.
const REPLACED: &str = "replaced-";

fn pod_of(machine: &Machine) -> Option<(&EtcdSetup, &StaticPod)> {
    let etcd = machine.etcd.as_ref()?;
    if let Runner::Pod(pod) = &etcd.runner { Some((etcd, pod)) } else { None }
}

async fn manifest(env: &Env, machine: &Machine) -> Result<Manifest, Failure> {
    let facts = host(env, &machine.host)?.fresh_facts().await?;
    let missing =
        || invalid(format!("{} has no readable manifest for etcd", machine.host), "Look in its manifests folder.");
    facts.manifest("etcd").map(|(_, manifest)| manifest).ok_or_else(missing)
}

fn step(machine: &Machine, member: String, resources: Option<Shift>) -> Step {
    let verb = if resources.is_some() { "Resize" } else { "Restart" };
    Step::new(
        format!("{}: {verb} etcd, after a handover if it leads", machine.host),
        Op::Rewrite { host: machine.host.clone(), member, resources },
    )
}

fn diff(steps: &[Step]) -> Vec<String> {
    let lines = |step: &Step| match &step.op {
        Op::Rewrite { host, resources: Some(shift), .. } => {
            resources::differences(&shift.before, &shift.after).iter().map(|line| format!("{host} {line}")).collect()
        }
        _ => Vec::new(),
    };
    steps.iter().flat_map(lines).collect()
}

/// Without a size, the members are only restarted.
pub async fn recipe(env: &Env, size: Option<&Size>) -> Result<Recipe, Failure> {
    if size.is_some_and(|size| size.replicas.is_some() || size.mode == Mode::InPlace) {
        return Err(invalid(
            "a static pod can only be replaced, and members are added with `kubeadm join`",
            "Pass only --requests and --limits.",
        ));
    }
    let Survey { mut machines, live, .. } = Survey::of(env, &[]).await?;
    machines.retain(|machine| pod_of(machine).is_some());
    let view = live.view.ok_or_else(|| invalid("etcd cannot be asked", "See `quorate doctor`."))?;
    view.silence().map_or(Ok(()), Err)?;
    let mut members: Vec<_> = view.voters().collect();
    members.sort_by_key(|member| view.turn(&id_of(member)));
    let (mut steps, mut unreached) = (Vec::new(), Vec::new());
    for member in members {
        let Some(machine) = machines.iter().find(|it| pod_of(it).is_some_and(|(etcd, _)| etcd.name == member.name))
        else {
            unreached.push(&member.name);
            continue;
        };
        let before = manifest(env, machine).await?.resources();
        let shift = size.map(|size| resized(&before, size)).transpose()?.map(|after| Shift { before, after });
        steps.extend(
            shift
                .as_ref()
                .is_none_or(|it| !resources::same(&it.before, &it.after))
                .then(|| step(machine, id_of(member), shift)),
        );
    }
    if !unreached.is_empty() {
        let detail = format!("no host that answers runs {} as a static pod", names(&unreached, 6));
        return Err(invalid(detail, "Name every member's node in --ssh. A system service is not scaled or restarted."));
    }
    Ok(Recipe {
        title: format!("{} the control plane's etcd", if size.is_some() { "Scale" } else { "Restart" }),
        target: CONTROL_PLANE.into(),
        confirm: "etcd".into(),
        cluster: env.world().cluster_id(),
        job: Job::StaticPods { token: new_token(), cluster_id: view.id(), machines },
        diff: diff(&steps),
        steps,
        blast_radius: vec![
            "One member is down at a time, and with it the API server that uses only that one.".into(),
            "A manifest loses its comments. Its earlier text stays beside the manifests folder.".into(),
        ],
        undo: if size.is_some() {
            Undo::by("`undo` writes the earlier resources back, in the same way.")
        } else {
            Undo::none("A restart cannot be undone.")
        },
        undoes: None,
    })
}

pub fn reversal(run: &RunRecord, cluster_id: &str, machines: &[Machine]) -> Recipe {
    let back = |i: &usize| match &run.recipe.steps.get(*i)?.op {
        Op::Rewrite { host, member, resources: Some(Shift { before, after }) } => {
            let shift = Shift { before: after.clone(), after: before.clone() };
            Some(step(machines.iter().find(|it| it.host == *host)?, member.clone(), Some(shift)))
        }
        _ => None,
    };
    let steps: Vec<_> = run.attempted.iter().filter_map(back).collect();
    let job = Job::StaticPods { token: new_token(), cluster_id: cluster_id.into(), machines: machines.into() };
    Recipe { diff: diff(&steps), steps, job, ..run.recipe.clone() }
}

struct Rewrite<'a> {
    machine: &'a Machine,
    pod: &'a StaticPod,
    member: &'a str,
    shift: Option<&'a Shift>,
    token: &'a str,
}

impl<'a> Rewrite<'a> {
    fn of(job: &'a Job, op: &'a Op) -> Option<Self> {
        let (Job::StaticPods { token, machines, .. }, Op::Rewrite { host, member, resources }) = (job, op) else {
            return None;
        };
        let machine = machines.iter().find(|machine| machine.host == *host)?;
        Some(Self { machine, pod: pod_of(machine)?.1, member, shift: resources.as_ref(), token })
    }

    fn is_written(&self, manifest: &Manifest) -> bool {
        manifest.annotation(ANNOTATION) == Some(self.token)
    }

    fn faults(&self, manifest: &Manifest, state: &State) -> [(&'static str, Option<String>); 4] {
        let (host, present) = (&self.machine.host, manifest.resources());
        let is_other =
            |shift: &&Shift| !resources::same(&present, &shift.before) && !resources::same(&present, &shift.after);
        let wanted = |name: &str| {
            self.shift.and_then(|it| amount(&resources::defaulted(&it.after)["requests"][name])).unwrap_or(0) / 1_000
        };
        let too_small = match (state.memory_bytes, state.cores) {
            (Some(memory), _) if wanted("memory") >= memory.into() => Some(bytes(memory)),
            (_, Some(cores)) if wanted("cpu") >= cores.into() => Some(format!("{cores} cores")),
            _ => None,
        };
        [
            (
                "unchanged",
                self.shift.filter(is_other).map(|_| format!("The resources on {host} have changed since the plan.")),
            ),
            ("runtime", (!state.kubelet_runs()).then(|| format!("No kubelet runs on {host}."))),
            ("fit", too_small.map(|all| format!("{host} has {all} in all, so the kubelet would refuse the pod."))),
            (
                "alone",
                state.open_runs.first().map(|token| format!("The run {token} began on {host} and has not ended.")),
            ),
        ]
    }
}

pub async fn assess(
    work: &mut Work<'_>,
    cluster_id: &str,
    finished: &[bool],
    whole: bool,
) -> Result<Assessment, Failure> {
    let (env, recipe, view) = (work.env, work.recipe, work.link().await?.look().await?);
    let due = recipe.steps.iter().enumerate().filter(|(i, _)| !finished[*i]);
    let (mut found, mut faults, mut turns) =
        (Assessment { in_effect: finished.into(), ..Assessment::default() }, Vec::new(), Vec::new());
    let mut states = Vec::new();
    for (i, rewrite) in due.filter_map(|(i, step)| Some((i, Rewrite::of(&recipe.job, &step.op)?))) {
        let (manifest, state) = (
            manifest(env, rewrite.machine).await?,
            host(env, &rewrite.machine.host)?.state(rewrite.machine, rewrite.token).await?,
        );
        found.in_effect[i] = rewrite.is_written(&manifest);
        // One that is written already is seen through first. Leadership may have moved, so the rest is decided now.
        turns.push((!found.in_effect[i], view.turn(rewrite.member), i, rewrite.member));
        faults.extend(rewrite.faults(&manifest, &state));
        states.push((rewrite.machine, state));
    }
    found.guards.extend(record::rival(work, &states).await);
    let is_resize = recipe.steps.iter().any(|step| matches!(step.op, Op::Rewrite { resources: Some(_), .. }));
    let unsized_host = states.iter().find(|(_, state)| is_resize && state.memory_bytes.and(state.cores).is_none());
    found.guards.extend([guards::identity(&view, Some(cluster_id)), guards::corrupt(&view.cluster)]);
    if let Some((is_due, _, i, member)) = turns.into_iter().min() {
        found.next = Some(i);
        found.guards.extend(
            [guards::without(&view, Some(member)), guards::members(&view, Some(member))]
                .into_iter()
                .filter(|_| is_due || !whole),
        );
    }
    let fine = [
        ("unchanged", "The manifests hold what the plan starts from."),
        ("runtime", "Every kubelet runs."),
        ("fit", "Every node is large enough."),
        ("alone", "No restore has begun on these hosts."),
    ];
    for (name, fine) in fine {
        let fault = faults.iter().find_map(|(own, fault)| fault.as_ref().filter(|_| *own == name));
        let guard = match (fault, unsized_host.filter(|_| name == "fit")) {
            (Some(fault), _) => Guard::fail(name, fault),
            (None, Some((it, _))) => Guard::unknown(name, format!("{} does not say how large it is.", it.host)),
            (None, None) => Guard::pass(name, fine),
        };
        found.guards.push(if name == "unchanged" { guard.absolute() } else { guard });
    }
    Ok(found)
}

fn is_back(view: &EtcdView, member: &str, applied: u64) -> bool {
    view.is_well(member)
        && view.member(member).and_then(|it| it.status.as_ref()).is_some_and(|it| it.applied_index >= applied)
}

pub async fn perform(work: &mut Work<'_>, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let (env, recipe) = (work.env, work.recipe);
    let rewrite =
        Rewrite::of(&recipe.job, op).ok_or_else(|| Halt::failed("This step belongs to another kind of action."))?;
    let on = OnHost::new(env, rewrite.token, rewrite.machine)?;
    let (mut manifest, mut applied) = (manifest(env, rewrite.machine).await?, 0);
    if !rewrite.is_written(&manifest) {
        // The hosts still to come must show that this run is under way.
        for machine in
            recipe.job.machines().iter().filter(|it| host(env, &it.host).is_ok_and(|it| it.facts().is_some()))
        {
            record::note(work, machine, run).await?;
        }
        let running = on.state().await?.processes_of(rewrite.pod);
        let view = handover::hand_over(work.link().await?, rewrite.member, run).await?;
        applied = view.voters().filter_map(|it| Some(it.status.as_ref()?.applied_index)).max().unwrap_or(0);
        manifest.annotate(ANNOTATION, rewrite.token);
        rewrite.shift.iter().for_each(|shift| manifest.set_resources(&shift.after));
        let (text, commands): (_, &Commands) = (manifest.text(), &on.commands);
        let mut all = vec![commands.claim(), commands.touch(DONE), commands.keep_a_copy(rewrite.pod)];
        all.extend(running.iter().map(|pid| commands.touch(&format!("{REPLACED}{pid}"))));
        on.run(
            &format!("write {}", rewrite.pod.file),
            &[all, commands.install(rewrite.pod, &text)].concat(),
            &text,
            run,
        )
        .await?;
    }
    loop {
        let state = on.state().await?;
        let running = state.processes_of(rewrite.pod);
        let is_new =
            !running.is_empty() && running.iter().all(|pid| !state.marks.contains(&format!("{REPLACED}{pid}")));
        if is_new && is_back(&handover::look(work.link().await?, run).await?, rewrite.member, applied) {
            return Ok(format!("{} has a new process, which serves and is caught up", rewrite.machine.host));
        }
        run.wait(&format!("etcd on {} to {}", rewrite.machine.host, if is_new { "serve" } else { "be replaced" }))
            .await?;
    }
}

pub async fn verify(work: &mut Work<'_>, run: &mut Run) -> Result<String, Halt> {
    let state = handover::read_back(&handover::await_quorum(work.link().await?, run).await?);
    for rewrite in work.recipe.steps.iter().filter_map(|step| Rewrite::of(&work.recipe.job, &step.op)) {
        let manifest = manifest(work.env, rewrite.machine).await?;
        if !rewrite.is_written(&manifest)
            || rewrite.shift.is_some_and(|it| !resources::same(&manifest.resources(), &it.after))
        {
            return Err(Halt::failed(format!(
                "etcd's manifest on {} has been changed again since its step.",
                rewrite.machine.host
            )));
        }
    }
    let sized = |step: &Step| Some(Rewrite::of(&work.recipe.job, &step.op)?.shift?.after.clone());
    let Some(resources): Option<Value> = work.recipe.steps.iter().find_map(sized) else { return Ok(state) };
    let patch = serde_json::json!({ "spec": { "containers": [{ "name": "etcd", "resources": resources }] } });
    Ok(format!(
        "{state} `kubeadm upgrade` will undo this, unless each node has DIR/etcd+strategic.json with {patch} and the upgrade is run with --patches DIR."
    ))
}
