//! `fix`: the actions that a finding offers, as one plan.

use futures::StreamExt;
use quorate_core::model::text::{clean, names};
use quorate_core::model::{Failure, Finding, Job, Offer, Problem, Recipe, Severity, Undo, invalid};

use super::request::{ActionOptions, FixArgs};
use super::{Env, MAX_CONCURRENT, Request};

pub enum Chosen {
    One(Box<Request>),
    Several { title: String, parts: Vec<Offer> },
}

pub fn choose(env: &Env, asked: &FixArgs, how: &ActionOptions) -> Result<Chosen, Failure> {
    if asked.finding.is_none() && how.confirm.is_some() {
        return Err(invalid("--confirm cannot confirm a fix that is not named", "Name the finding: quorate fix CODE."));
    }
    let findings = (env.findings)();
    let finding = find(&findings, asked.finding.as_deref())?;
    let no_action =
        || Failure::new(Problem::NoData, format!("quorate has no action for this: {}", finding.summary), &finding.fix);
    let offer = finding.actions.first().ok_or_else(no_action)?;
    Ok(match finding.fix_parts.is_empty() {
        true => Chosen::One(parse(offer)?.into()),
        false => Chosen::Several { title: offer.title.clone(), parts: finding.fix_parts.clone() },
    })
}

/// What the finding that offers this asks for beforehand, such as to stop whatever would cause it again.
pub fn precaution(env: &Env, request: &Request) -> Option<String> {
    let findings = (env.findings)();
    let finding = match request {
        Request::Fix(asked) => find(&findings, asked.finding.as_deref()).ok()?,
        _ => findings.iter().find(|it| it.actions.first().is_some_and(|offer| parse(offer).as_ref() == Ok(request)))?,
    };
    Some(format!("{}, or it can happen again. This plan does not do that.", finding.precaution?))
}

fn parse(offer: &Offer) -> Result<Request, Failure> {
    Request::parse(&offer.arguments).map_err(|why| invalid(why, "Report this as a bug."))
}

/// Unnamed, it is the first cause that is not silenced. To pass over that for a lesser finding would fix the wrong thing.
fn find<'a>(findings: &'a [Finding], name: Option<&str>) -> Result<&'a Finding, Failure> {
    let gone = |what: String| Failure::new(Problem::NoData, what, "`quorate check` lists what is wrong now.");
    let Some(name) = name else {
        let worst = findings.first().filter(|it| it.severity < Severity::Info);
        return worst.ok_or_else(|| gone("no finding needs a fix".into()));
    };
    let (code, _) = name.split_once(':').unwrap_or((name, ""));
    if quorate_core::rules::find(code).is_none() {
        let next_step = format!("{}`quorate rules` lists the codes.", quorate_core::rules::suggestion(code));
        return Err(invalid(format!("there is no finding code {code}"), next_step));
    }
    let named: Vec<_> = findings.iter().filter(|it| it.id == name || it.code.as_str() == name).collect();
    match named.as_slice() {
        [] => Err(gone(format!("there is no finding {name} now"))),
        [only] => Ok(only),
        several => Err(invalid(
            format!("{} findings have the code {name}", several.len()),
            format!("Name one: {}.", names(several.iter().map(|it| &it.id), 8)),
        )),
    }
}

/// A part that cannot be planned is left out, and the plan says so.
pub async fn joined(env: &Env, title: String, parts: &[Offer]) -> Result<Recipe, Failure> {
    let each: Vec<_> = parts.iter().map(async |part| super::recipe(env, &parse(part)?).await).collect();
    let each: Vec<_> = futures::stream::iter(each).buffered(MAX_CONCURRENT / 2).collect().await;
    let left_out = parts.iter().zip(&each).filter_map(|(part, recipe)| Some((part, recipe.as_ref().err()?)));
    let left_out: Vec<_> =
        left_out.map(|(part, why)| format!("Left out: {}, because {}.", part.title, why.detail)).collect();
    let first_failure = each.iter().find_map(|recipe| recipe.as_ref().err()).cloned();
    let Some(mut whole) = each.into_iter().flatten().try_fold(None, append)? else {
        return Err(first_failure.unwrap_or_else(|| invalid("this fix has no steps", "Report this as a bug.")));
    };
    whole.blast_radius.splice(..0, left_out);
    let confirm = whole.cluster.short_name().map_or(whole.confirm.clone(), clean);
    Ok(Recipe { title, confirm, ..whole })
}

fn append(whole: Option<Recipe>, part: Recipe) -> Result<Option<Recipe>, Failure> {
    let Some(mut whole) = whole else { return Ok(Some(part)) };
    if !matches!(part.job, Job::Objects { .. }) || part.job != whole.job {
        return Err(invalid("these actions do not share a lock", "Run them one by one."));
    }
    whole.steps.extend(part.steps);
    whole.diff.extend(part.diff);
    whole.losses.extend(part.losses);
    for line in part.blast_radius {
        whole.blast_radius.extend((!whole.blast_radius.contains(&line)).then_some(line));
    }
    if !part.undo.possible {
        whole.undo = Undo::none(part.undo.how);
    }
    Ok(Some(whole))
}
