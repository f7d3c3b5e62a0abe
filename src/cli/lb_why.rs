//! `quorate lb why`.

use clap::Args;
use quorate_core::analysis::balancers::{Link, LinkState};
use quorate_core::model::invalid;
use quorate_core::model::text::{clean, names};
use quorate_core::sources::{SERVICES, YANDEX_CLOUD, is_from};
use quorate_engine::Options;
use serde_json::json;

use super::wait::gather;
use super::{Exit, Stop, output, refuse, unread};
use crate::setup::{Global, Sources};

pub const ABOUT: &str = "Name the first broken link between a Service and its clients";
pub const EXIT_CODES: &str =
    "Exit codes: 0 no link is broken, 1 one is, 2 bad usage, 3 not every link could be checked.";

#[derive(Args)]
pub struct Arguments {
    #[arg(value_name = "NAMESPACE/NAME")]
    service: String,
    #[command(flatten)]
    global: Global,
}

pub async fn run(Arguments { service, global }: Arguments) -> Result<Exit, Stop> {
    let sources = Sources::new(global)?;
    let options = Options { fallback: None, ..sources.with_balancers(sources.calico().await?)? };
    let view = gather(&sources, options).await?;
    let (world, all) = (&view.world, &view.analysis.balancers.services);
    if world.exposure.value.is_none() || world.nodes.value.is_none() {
        let why = world.exposure.failure.clone().or(world.nodes.failure.clone()).or(world.api.probe.failure.clone());
        return Err(unread(why.unwrap_or_else(|| invalid("the Services were not read", "Run `quorate doctor`."))));
    }
    let wanted = service.trim_start_matches("svc/").trim_start_matches("service/").trim_start_matches("Service/");
    let mut fitting =
        all.iter().filter(|it| it.service.key == wanted || it.service.key.split('/').nth(1) == Some(wanted));
    let (Some(binding), None) = (fitting.next(), fitting.next()) else {
        let keys: Vec<_> = all.iter().map(|it| &it.service.key).collect();
        let known = if keys.is_empty() { "none".into() } else { names(&keys, 12) };
        let detail = format!("{} does not name exactly one Service of type LoadBalancer", clean(wanted));
        return refuse(detail, format!("There are: {known}."));
    };
    let unchecked: Vec<_> =
        view.analysis.unchecked.iter().filter(|gap| is_from(gap, &[&SERVICES, &YANDEX_CLOUD])).collect();
    // The question is about the cloud, so a cloud that is not configured counts too.
    let is_incomplete = !unchecked.is_empty() || binding.links.iter().any(Link::lacks_evidence);
    let weakest = binding.weakest();
    let (key, state) = (&binding.service.key, weakest.map_or(LinkState::Fine, |link| link.state));
    if sources.wants_json() {
        let answer =
            json!({ "service": key, "state": state, "first": weakest, "links": binding.links, "unchecked": unchecked });
        output::print_json(&answer)?;
    } else {
        let verdict = match weakest {
            Some(link) if state < LinkState::Unread => {
                let fix = link.fix.as_ref().map(|fix| format!("\n  Fix: {fix}")).unwrap_or_default();
                format!("{} at {}: {}.{fix}", state.word().to_uppercase(), link.name, link.detail)
            }
            _ if is_incomplete => {
                format!("UNKNOWN: not every link of {key} could be checked. The others are not broken.")
            }
            _ => format!("No broken link found for {key}."),
        };
        let rows = binding.links.iter().map(|link| [link.name.into(), link.state.word().into(), link.detail.clone()]);
        let mut lines = vec![format!("{verdict}\n"), output::table(["LINK", "STATE", "WHAT IS SEEN"], rows)];
        lines.extend(output::unchecked_lines(unchecked));
        output::print(lines.join("\n"))?;
    }
    Ok(match state {
        LinkState::Broken => Exit::Critical,
        _ if is_incomplete => Exit::Unread,
        _ => Exit::Fine,
    })
}
