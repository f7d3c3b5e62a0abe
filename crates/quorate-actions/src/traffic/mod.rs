//! `traffic set` and `traffic ramp`.

mod gates;
mod guards;
mod recipe;
mod secrets;
mod settings;
mod soak;

pub use settings::{RampSettings, RouteSettings, Routes};

use std::time::Duration;

pub use guards::assess;
pub use recipe::{recipe, reversal, route};

use super::Env;
use super::run::{Halt, Run};
use super::work::Work;
use quorate_backends::traffic::{Conflict, WeightChange};
use quorate_core::analysis::traffic::{how_changed, is_among, last_run, share_text, weights_text};
use quorate_core::analysis::weights::{ceiling, order, share_by_weight, why_inexact};
use quorate_core::model::text::{names, percent};
use quorate_core::model::{Edge, EdgeReading, Guard, Instance, Nudge, Outcome, Route, Split, Traffic, Weights};

const RUNS_SEARCHED: usize = 20;
const GATEWAY_TIMEOUT: Duration = Duration::from_secs(30);

/// The edge after a write whose weights were read back.
#[derive(Default)]
struct ReadBack {
    text: String,
    reading: EdgeReading,
    /// The write overwrote someone else's change. The text says which.
    has_conflict: bool,
}

impl ReadBack {
    fn unread(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    fn without_conflict(self) -> Result<Self, Halt> {
        if self.has_conflict { Err(Halt::failed(self.text)) } else { Ok(self) }
    }
}

fn asked(split: &Split) -> String {
    split.percent.map_or("an unknown share".into(), percent)
}

/// The instances that answered, each with its index.
fn answering(reading: &EdgeReading) -> impl Iterator<Item = (usize, &Instance)> {
    reading.iter().enumerate().filter_map(|(i, instance)| Some((i, instance.as_ref().ok()?)))
}

/// Fails if some instance holds weights that are none of `splits`.
fn unchanged(route: &Route, reading: &EdgeReading, splits: &[&Split]) -> Guard {
    match answering(reading).find(|(i, it)| !is_among(route, *i, it, splits)) {
        Some((i, it)) => Guard::fail("unchanged", format!("{}. Plan again from there.", how_changed(route, i, it))),
        None => Guard::pass("unchanged", "The weights are still those that the step starts from."),
    }
    .absolute()
}

/// On an edge that cannot be read, only the journal shows that someone has stepped in since our last write.
fn is_still_ours(env: &Env, route: &Route, run: &Run) -> Result<(), Halt> {
    let runs = if route.edge.can_be_read() { Vec::new() } else { env.gate.journal.read(RUNS_SEARCHED).all };
    let has_written = runs.iter().any(|it| it.id == run.id() && !it.writes.is_empty());
    last_run(runs.iter(), route).filter(|last| has_written && last.id != run.id()).map_or(Ok(()), |last| {
        let detail = format!("{} has since run: {}. Plan again from there.", last.who, last.recipe.title);
        Err(Guard::fail("unchanged", detail).into())
    })
}

/// No guard holds up a step down, so afterwards it has to own up if it took no load off.
fn shortfall(route: &Route, reading: &EdgeReading, to: &Split) -> Option<String> {
    let most = to.percent.map(ceiling)?;
    reading.iter().flatten().find_map(|it| match share_by_weight(route, it, &it.weights(route)) {
        _ if why_inexact(route, it, &it.weights(route)).is_some() => it.inexact.clone(),
        Some(real) if real > most => {
            Some(format!("with servers down the live side gets {}, not {}", percent(real), asked(to)))
        }
        _ => Some(guards::unlisted_servers(route, it))
            .filter(|all| !all.is_empty())
            .map(|all| format!("traffic also goes to {}, which the route does not name", names(&all, 6))),
    })
}

pub async fn perform(work: &Work<'_>, traffic: &Traffic, step: usize, run: &mut Run) -> Result<String, Halt> {
    let traffic = &secrets::unredacted(work.env, traffic)?;
    let (env, route) = (work.env, &traffic.route);
    let to = work.recipe.steps[step].op.split().ok_or_else(|| Halt::failed("This step sets no share."))?;
    let around = work.recipe.splits_around(traffic, step);
    let reading = env.edges().read(route).await;
    if !traffic.is_retreat {
        let still = unchanged(route, &reading, &around);
        still.passes().then_some(()).ok_or(still)?;
        reading.iter().find_map(|it| it.as_ref().err()).map_or(Ok(()), |failure| Err(failure.clone()))?;
    }
    is_still_ours(env, route, run)?;
    // A ramp's `edge` gate waits for the gateway.
    let awaits_gateway = traffic.gates.is_none() && !run.overrides("edge");
    let ReadBack { text, reading, .. } = set(env, route, reading, to, awaits_gateway, run).await?.without_conflict()?;
    if let Some(gates) = &traffic.gates {
        return soak::Soak::new(env, route, gates, to, around[0]).watch(run).await;
    }
    let unconfirmed = reading.iter().flatten().find_map(|it| it.unconfirmed.clone()).filter(|_| awaits_gateway);
    match unconfirmed.or(shortfall(route, &reading, to).filter(|_| traffic.is_retreat)) {
        Some(why) => Err(Halt::failed(format!("The weights are set, but {why}."))),
        None => Ok(text),
    }
}

/// Writes to every instance that answers before it complains of one that does not. Returns what was read back.
async fn set(
    env: &Env,
    route: &Route,
    reading: EdgeReading,
    to: &Split,
    awaits_gateway: bool,
    run: &mut Run,
) -> Result<ReadBack, Halt> {
    if route.edge == Edge::Manual {
        return set_by_hand(route, to, run).await.map(ReadBack::unread);
    }
    let (edges, places, mut trouble) = (env.edges(), route.edge.instances(), Vec::new());
    let (mut notes, mut has_conflict) = (String::new(), false);
    let is_at = |(it, after): (&Result<Instance, _>, &Weights)| it.as_ref().is_ok_and(|it| it.weights(route) == *after);
    let is_already_so = !reading.is_empty() && reading.iter().zip(&to.weights).all(is_at);
    for (instance, (place, after)) in places.iter().zip(&to.weights).enumerate() {
        let before = match reading.get(instance) {
            Some(Ok(it)) => it.weights(route),
            Some(Err(_)) if !route.edge.knows_only_percent() => continue,
            _ => Weights::new(),
        };
        let writes = order(route, &before, after);
        let what = if route.edge.knows_only_percent() { asked(to) } else { weights_text(after) };
        if is_already_so {
            // The journal then has this share as the last word on the route.
            run.permit(format!("leave {place} set to {what}"))?;
        } else if !writes.is_empty() {
            let permit = run.permit(format!("set {place} to {what}"))?;
            let change = WeightChange { instance, before, writes: &writes, limit: run.step_timeout };
            match edges.write(&permit, route, &change).await {
                Ok(None) => {}
                Ok(Some(Conflict::Overwrote(what))) => (notes, has_conflict) = (format!("{notes} {what}"), true),
                Ok(Some(Conflict::Unchecked(why))) => {
                    // A ramp's result is that of its gates.
                    run.say(&why);
                    notes += &format!(" {why}");
                }
                Err(failure) => trouble.push((instance, failure)),
            }
        }
    }
    if !route.edge.can_be_read() {
        if let Some((_, failure)) = trouble.pop() {
            return Err(failure.into());
        }
        let text = format!("{} was told {}. Without a get command it is not read back.", route.name, asked(to));
        return Ok(ReadBack::unread(text));
    }
    let (mut shares, mut reading) = (Vec::new(), edges.read(route).await);
    let is_pending = |it: &Instance| it.unconfirmed.is_some() && it.flaws.is_empty();
    while awaits_gateway && trouble.is_empty() && reading.iter().flatten().any(is_pending) {
        run.say("Waiting for the gateway to accept the new weights");
        if run.waited() > GATEWAY_TIMEOUT.min(run.step_timeout) || !run.rest(Duration::from_millis(500)).await {
            break;
        }
        reading = edges.read(route).await;
    }
    // A write that failed late may still have landed, so the reading decides.
    for (i, (outcome, after)) in reading.iter().cloned().zip(&to.weights).enumerate() {
        let written = trouble.iter().find(|(instance, _)| *instance == i).map(|(_, failure)| failure.clone());
        let Halt(outcome, why) = match (outcome, written) {
            (Ok(it), _) if it.weights(route) == *after => {
                shares.push(share_text(route, &it));
                notes.extend(it.unconfirmed.map(|why| format!(" So far {why}.")));
                continue;
            }
            (_, Some(failure)) | (Err(failure), None) => failure.into(),
            (Ok(it), None) => Halt::failed(format!("The write does not read back: {}.", how_changed(route, i, &it))),
        };
        let others = if places.len() > 1 { " Each instance that answers was written to." } else { "" };
        return Err(Halt(outcome, format!("{why}{others}{notes}")));
    }
    shares.dedup();
    let text = format!("{} reads back at {}.{notes}", route.name, names(&shares, 4));
    Ok(ReadBack { text, reading, has_conflict })
}

async fn set_by_hand(route: &Route, to: &Split, run: &mut Run) -> Result<String, Halt> {
    run.permit(format!("ask a person to set {} to {}", route.name, asked(to)))?;
    let what = format!("you to set {} to {}, and then to advance", route.name, asked(to));
    run.progressed();
    run.show_ramp(|ramp| ramp.standing = format!("waiting for {what}"));
    loop {
        run.wait(&what).await?;
        match run.nudge() {
            Some(Nudge::Advance) => return Ok(format!("A person says that {} is at {}.", route.name, asked(to))),
            Some(Nudge::Back) => return Err(Halt(Outcome::Aborted, "The step was declined.".into())),
            None => {}
        }
    }
}
