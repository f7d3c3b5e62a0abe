//! `traffic set` and `traffic ramp`.

mod gates;
mod guards;
mod recipe;
mod soak;

pub use guards::assess;
pub use recipe::{recipe, reversal, route};

use super::Site;
use super::runner::{Halt, Run};
use super::work::Work;
use crate::analysis::traffic::{how_changed, is_among, share_text, spelled};
use crate::analysis::weights::order;
use crate::backend::traffic::Reweighing;
use crate::model::text::{names, percent};
use crate::model::{Edge, EdgeReading, Guard, Nudge, Route, Split, Traffic, Weights};

fn asked(split: &Split) -> String {
    split.percent.map_or("an unknown share".into(), percent)
}

/// Fails if some instance holds weights that are none of `splits`.
fn unchanged(route: &Route, reading: &EdgeReading, splits: &[&Split]) -> Guard {
    let mut instances = reading.iter().enumerate().filter_map(|(i, instance)| Some((i, instance.as_ref().ok()?)));
    match instances.find(|(i, it)| !is_among(route, *i, it, splits)) {
        Some((i, it)) => Guard::fail("unchanged", format!("{}. Plan afresh from there.", how_changed(route, i, it))),
        None => Guard::pass("unchanged", "The weights are still those that the step starts from."),
    }
    .absolute()
}

pub async fn perform(work: &Work<'_>, traffic: &Traffic, step: usize, run: &mut Run) -> Result<String, Halt> {
    let (site, route) = (work.site, &traffic.route);
    let to = work.recipe.steps[step].op.split().ok_or_else(|| Halt::failed("This step sets no share."))?;
    let around = work.recipe.splits_around(traffic, step);
    let reading = site.edges().read(route).await;
    let still = unchanged(route, &reading, &around);
    if !traffic.is_retreat && !still.passes() {
        return Err(Halt::blocked(&[&still]));
    }
    let read_back = set(site, route, reading, to, run).await?;
    match &traffic.gates {
        Some(gates) => soak::Soak::new(site, route, gates, to, around[0]).see_through(run).await,
        None => Ok(read_back),
    }
}

/// Writes to every instance that answers before it complains of one that does not. Returns what was read back.
async fn set(site: &Site, route: &Route, reading: EdgeReading, to: &Split, run: &mut Run) -> Result<String, Halt> {
    if route.edge == Edge::Manual {
        return set_by_hand(route, to, run).await;
    }
    let (edges, places, mut trouble) = (site.edges(), route.edge.instances(), Vec::new());
    for (instance, (place, after)) in places.iter().zip(&to.weights).enumerate() {
        let before = match reading.get(instance) {
            Some(Ok(it)) => it.weights(route),
            Some(Err(_)) => continue,
            None => Weights::new(),
        };
        let writes = order(route, &before, after);
        if !writes.is_empty() {
            let what = if route.edge.knows_only_percent() { asked(to) } else { spelled(after) };
            let permit = run.permit(format!("set {place} to {what}"))?;
            let change = Reweighing { instance, before, writes: &writes, limit: run.step_timeout };
            trouble.extend(edges.write(&permit, route, &change).await.err().map(|failure| (instance, failure)));
        }
    }
    if !route.edge.can_be_read() {
        return match trouble.pop() {
            Some((_, failure)) => Err(failure.into()),
            None => Ok(format!("{} was told {}. Without a get command it is not read back.", route.name, asked(to))),
        };
    }
    let (mut shares, mut notes) = (Vec::new(), String::new());
    // A write that failed late may still have landed, so the reading decides.
    for (i, (outcome, after)) in edges.read(route).await.into_iter().zip(&to.weights).enumerate() {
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
        return Err(Halt(outcome, format!("{why}{others}")));
    }
    shares.dedup();
    Ok(format!("{} reads back at {}.{notes}", route.name, names(&shares, 4)))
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
            Some(Nudge::Back) => return Err(Halt(crate::model::Outcome::Aborted, "The step was declined.".into())),
            None => {}
        }
    }
}
