//! Every action: print the plan, ask, run, report.

mod recovery;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use quorate_actions::request::ActionOptions;
use quorate_actions::{Controls, Request};
use quorate_backends::gate::Consent;
use quorate_core::analysis::briefing::{self, Weight, blocked_by};
use quorate_core::model::text::{clean, clock, meter, shell_word};
use quorate_core::model::{
    Ending, Failure, Guard, Job, Locking, Nudge, Outcome, Overrides, Pace, Plan, Problem, Step, Time, Verdict,
    blocking, invalid,
};
use quorate_engine::{Engine, EngineCommand};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::signals::{Listener, Received};
use super::wait::{engine_stopped, settle};
use super::{Exit, Stop, output};
use crate::setup::Sources;

pub async fn run(sources: &Sources, request: Request) -> Result<Exit, Stop> {
    overrides(&request)?;
    let (engine, _) = settle(sources, sources.for_request(&request).await?, drop).await?;
    execute(sources, &engine, &request, None, drop).await
}

fn overrides(request: &Request) -> Result<Overrides, Failure> {
    request.how().overrides().map_err(|why| invalid(why, "Pass --override GUARD --reason TEXT."))
}

/// `typed` is stdin, if someone reads it already. `began` receives the run's ID, or that none is needed.
pub async fn execute(
    sources: &Sources,
    engine: &Engine,
    request: &Request,
    typed: Option<&mut mpsc::Receiver<String>>,
    began: impl FnOnce(Option<String>),
) -> Result<Exit, Stop> {
    let (how, overrides) = (request.how(), overrides(request)?);
    let (mut signals, called_off) = (Listener::for_a_run()?, || invalid("it was cancelled", "Nothing was changed."));
    let plan = tokio::select! {
        plan = engine.remote.plan(request) => plan.map_err(unplanned)?,
        _ = signals.next() => return Err(Stop(Exit::Critical, called_off())),
    };
    let mut hosts = sources.global.ssh_option();
    let mut answer = plan_json(&plan, &overrides);
    let finish = |answer: &Value, text: String, exit| output::answer(sources, answer, text).map(|_| exit);
    if plan.recipe.steps.is_empty() {
        began(None);
        answer["outcome"] = "unneeded".into();
        let text = clean(&format!("{}: already in that state. Nothing was changed.", plan.recipe.title));
        return finish(&answer, text, Exit::Fine);
    }
    let is_save = plan.recipe.job.is_save();
    let before = engine.views.borrow().clone();
    let text = plan_text(&plan, &overrides)
        + &if how.dry_run && !plan.recipe.job.is_manual() { runbook(&plan) } else { String::new() };
    if let Some(guards) = blocked_by(&plan, &overrides) {
        answer["outcome"] = "blocked".into();
        let hint = next_step_hint(&plan, &overrides, &hosts);
        let why = |guard: &&Guard| format!("\n  {}: {}", guard.name, guard.detail);
        let why: String = blocking(&plan.guards, &overrides).iter().map(why).collect();
        return finish(
            &answer,
            format!("BLOCKED by {guards}. Nothing was changed.{why}{hint}\n\n{text}"),
            Exit::Critical,
        );
    } else if how.dry_run {
        answer["outcome"] = "planned".into();
        let confirm = shell_word(&plan.recipe.confirm);
        let how = if is_save { String::new() } else { format!("\nTo run it without being asked: --confirm {confirm}") };
        let verdict = format!("READY: no guard blocks it. Nothing was changed.\n{}", briefing::stakes(&plan.recipe));
        return finish(&answer, format!("{verdict}{how}\n\n{text}"), Exit::Fine);
    }

    if matches!(plan.recipe.job, Job::Request { .. }) {
        engine.remote.send_command(EngineCommand::KubeDb).await;
    }
    if is_save {
        plan.warnings.iter().for_each(|warning| output::note(clean(warning)));
    } else {
        output::note(format!("{text}\n"));
    }
    let traffic = plan.recipe.job.traffic();
    // A pipe may answer for a person, but it never confirms.
    let is_piped = how.confirm.is_some() && traffic.is_some_and(|traffic| traffic.needs_a_person());
    let mut own = (typed.is_none() && (is_piped || (std::io::stdin().is_terminal() && !is_save))).then(typed_lines);
    let mut lines = typed.filter(|_| !is_save).or(own.as_mut());
    let keys = match traffic.filter(|it| it.gates.is_some() || it.needs_a_person()) {
        Some(_) => " Type `advance` or `back`. Enter holds, and Ctrl-C stops where it is.",
        None => " Enter pauses between steps, and Ctrl-C aborts.",
    };
    let confirmed = tokio::select! {
        biased;
        _ = signals.next() => Err(called_off()),
        typed = confirmation(how, &plan, lines.as_deref_mut()) => typed,
    };
    let started = confirmed.and_then(|typed| {
        engine.remote.start(plan.clone(), &Consent { typed, overrides }, Duration::from_secs(how.step_timeout))
    });
    let controls = match started {
        Ok(controls) => controls,
        Err(failure) => {
            (answer["outcome"], answer["detail"]) = ("unconfirmed".into(), failure.detail.clone().into());
            sources.wants_json().then(|| output::print_json(&answer)).transpose()?;
            return Err(Stop(Exit::Critical, failure));
        }
    };
    let id = controls.progress.borrow().run.clone();
    began(Some(id.clone()));
    let Ending { outcome, detail, next, .. } = show_progress(controls, lines, keys, signals).await?;
    answer["run"] = json!(id);
    answer["outcome"] = json!(outcome);
    answer["detail"] = json!(detail);
    answer["next"] = json!(next);
    if let Job::Rebuild(rebuild) = &plan.recipe.job {
        hosts.extend(rebuild.fenced.iter().map(|name| format!(" --fenced {}", shell_word(name))));
    }
    let next: String = next.iter().map(|offer| format!("\n  quorate {}{hosts}", offer.words())).collect();
    let lead = if outcome == Outcome::Done { "To undo it:" } else { "To resume or undo:" };
    let next = if next.is_empty() { next } else { format!("\n{lead}{next}") };
    let mut text = format!("{}: {detail}{next}", outcome.word().to_uppercase());
    if matches!(request, Request::Fix(_)) && outcome == Outcome::Done {
        let (is_over, state) = recovery::wait(sources, &before).await;
        (answer["recovered"], answer["state"]) = (is_over.into(), state.clone().into());
        text += &format!("\n\n{state}");
    }
    finish(&answer, text, if outcome == Outcome::Done { Exit::Fine } else { Exit::Critical })
}

fn unplanned(failure: Failure) -> Stop {
    let exit = match failure.problem {
        Problem::Unreadable | Problem::NotConfigured | Problem::NotInstalled => Exit::BadInput,
        Problem::NoData => Exit::Critical,
        _ => Exit::Unread,
    };
    Stop(exit, failure)
}

fn plan_text(plan: &Plan, overrides: &Overrides) -> String {
    let recipe = &plan.recipe;
    let resumed = plan.resumes.as_ref().map(|run| format!("Resume {run}: ")).unwrap_or_default();
    let mut lines = vec![clean(&format!("{resumed}{}", recipe.title)), clean(&format!("On {}", recipe.cluster.name()))];
    for section in briefing::sections(plan, overrides) {
        lines.push(format!("\n{}", section.heading));
        let mark = |weight: &Weight| if *weight == Weight::Warning { "! " } else { "  " };
        lines.extend(section.lines.iter().map(|(weight, lead, text)| format!("{}{lead}{text}", mark(weight))));
    }
    lines.join("\n")
}

fn runbook(plan: &Plan) -> String {
    let due = plan.recipe.steps.iter().enumerate().filter(|(i, step)| !plan.finished[*i] && !step.by_hand.is_empty());
    let step = |(i, step): (usize, &Step)| {
        let lines: String = step.by_hand.iter().map(|line| format!("\n{}", clean(line))).collect();
        format!("\n\n## {}. {}{lines}", i + 1, clean(&step.title))
    };
    let steps: String = due.map(step).collect();
    if steps.is_empty() {
        steps
    } else {
        format!("\n\nRunbook: the same by hand. Stop at the first command that fails.{steps}")
    }
}

fn next_step_hint(plan: &Plan, overrides: &Overrides, hosts: &str) -> String {
    let in_the_way = blocking(&plan.guards, overrides);
    let can_override = |guard: &&Guard| guard.overridable && (guard.name, guard.verdict) != ("rbac", Verdict::Fail);
    match &plan.first {
        Some(offer)
            if offer.is_stopgap() && matches!(plan.recipe.job, Job::Objects { .. }) && plan.resumes.is_none() =>
        {
            "\nTo bypass the webhook for this action only, add --bypass-dead-webhooks.".into()
        }
        Some(offer) => format!("\nFirst: {}\n  quorate {}{hosts}", clean(&offer.title), clean(&offer.words())),
        None if in_the_way.iter().all(can_override) => {
            let names: Vec<_> = in_the_way.iter().map(|guard| guard.name).collect();
            format!("\nIf you are sure: --override {} --reason TEXT", names.join(","))
        }
        None => String::new(),
    }
}

pub fn plan_json(plan: &Plan, overrides: &Overrides) -> Value {
    let recipe = &plan.recipe;
    let step = |(i, step): (usize, &Step)| json!({ "title": step.title, "done": plan.finished[i] || plan.in_effect[i], "by_hand": step.by_hand });
    let guard = |guard: &Guard| {
        let mut fields = json!(guard);
        fields["overridden"] = json!(guard.overridden(overrides));
        fields
    };
    json!({
        "title": recipe.title,
        "target": recipe.target,
        "confirm": recipe.confirm,
        "context": recipe.cluster.context,
        "server": recipe.cluster.server,
        "steps": recipe.steps.iter().enumerate().map(step).collect::<Vec<_>>(),
        "diff": recipe.diff,
        "blast_radius": recipe.blast_radius,
        "losses": recipe.losses,
        "warnings": plan.warnings,
        "guards": plan.guards.iter().map(guard).collect::<Vec<_>>(),
        "blocked": blocked_by(plan, overrides).is_some(),
        "first": plan.first,
        "lock": match &plan.lock {
            Locking::Lease(lease) => json!({ "kind": "lease", "detail": lease }),
            Locking::None => json!({ "kind": "none", "detail": "it conflicts with nothing" }),
            Locking::Local(why) => json!({ "kind": "local", "detail": why }),
        },
        "undo": { "possible": recipe.undo.possible, "how": recipe.undo.how },
        "run": plan.resumes,
    })
}

/// On a plain thread, because a read from the terminal cannot be called off.
pub fn typed_lines() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(8);
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
    });
    lines
}

async fn confirmation(
    how: &ActionOptions,
    plan: &Plan,
    lines: Option<&mut mpsc::Receiver<String>>,
) -> Result<String, Failure> {
    let (recipe, word) = (&plan.recipe, shell_word(&plan.recipe.confirm));
    match (&how.confirm, lines) {
        (Some(typed), _) => Ok(typed.clone()),
        // It changes nothing, and belongs in scripts and timers.
        (None, _) if recipe.job.is_save() => Ok(recipe.confirm.clone()),
        (None, None) => {
            Err(invalid("it is not confirmed, and there is no terminal to ask on", format!("Pass --confirm {word}.")))
        }
        (None, Some(lines)) => {
            let place = recipe.cluster.context.as_ref().unwrap_or(&recipe.cluster.server);
            let question = clean(&format!("Type {} to run this on {place}: ", recipe.confirm));
            let _ = write!(std::io::stderr(), "{}\n{question}", briefing::stakes(recipe));
            Ok(lines.recv().await.unwrap_or_default())
        }
    }
}

/// Prints progress until the run ends. A signal stops it between steps, and a second one at once.
async fn show_progress(
    controls: Controls,
    mut lines: Option<&mut mpsc::Receiver<String>>,
    keys: &str,
    mut signals: Listener,
) -> Result<Ending, Stop> {
    let (mut progress, pace) = (controls.progress.clone(), &controls.pace);
    let keys = if lines.is_some() { keys } else { "" };
    output::note(format!("Run {}.{keys}", progress.borrow().run));
    let (mut printed, mut metered) = (0, None);
    loop {
        let now = progress.borrow_and_update().clone();
        let has_news = now.log.len() > printed || now.ending.is_some();
        if has_news && metered.take().is_some() {
            output::overwrite(&now.meter.map(|(done, total)| meter(done, total) + "\n").unwrap_or_default());
        }
        now.log[printed..].iter().for_each(|(at, text)| output::note(format!("{} {text}", clock(*at, Time::now()))));
        printed = now.log.len();
        if let Some(ending) = now.ending {
            return Ok(ending);
        }
        if let Some((done, total)) = now.meter.filter(|(done, total)| done < total) {
            output::overwrite(metered.insert(meter(done, total)));
        }
        let asked = *pace.borrow();
        let (next, told) = tokio::select! {
            changed = progress.changed() => {
                changed.map_err(|_| engine_stopped())?;
                continue;
            }
            Some(line) = async { lines.as_mut()?.recv().await }, if asked != Pace::Abort => match asked {
                _ if now.ramp.is_some() && !line.trim().is_empty() => {
                    let is_taken = Nudge::named(&line).is_some_and(|nudge| controls.nudge(None, nudge));
                    (!is_taken).then(|| output::note(format!("That did nothing.{keys}")));
                    continue;
                }
                Pace::Go if now.ramp.is_some() => (Pace::Pause, "It holds at this step, and its gates still watch. Enter continues."),
                Pace::Go => (Pace::Pause, "It pauses after this step. Enter continues."),
                _ => (Pace::Go, "Going on."),
            },
            heard = signals.next() => {
                // One hang-up can come twice: from the shell, and from the kernel.
                if asked == Pace::Abort && heard == Received::Stop {
                    let next_step = match now.meter {
                        Some(_) => "Delete the .partial file that it leaves.".into(),
                        None => format!("Continue it with `quorate resume {}`.", now.run),
                    };
                    return Err(Stop(Exit::Critical, invalid("the run was cut off in the middle of a step", next_step)));
                }
                (Pace::Abort, "Aborting once no write is in flight. A second signal stops it now.")
            }
        };
        pace.send_replace(next);
        output::note(told);
    }
}
