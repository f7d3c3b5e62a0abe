//! The steps of a change of share, with their weights.

use quorate_backends::http::parse_url;
use quorate_backends::traffic::is_haproxy_name;
use quorate_core::analysis::traffic::{is_among, last_run, left_by, meant_by, share_text, weights_text};
use quorate_core::analysis::weights::{
    choose, is_downward, nominal_share, order, share_by_weight, tolerance, why_inexact,
};
use quorate_core::model::text::{count, names, percent, shell_word};
use quorate_core::model::{
    ClusterId, Edge, EdgeReading, Failure, Gates, Instance, Job, Op, Prometheus, Recipe, Route, RunRecord, Split, Step,
    Time, Traffic, Undo, Weights, invalid, public_url, sides,
};
use quorate_core::rules::traffic::traffic_changed::drift;

use super::{answering, asked, secrets, shortfall};
use crate::Env;
use crate::request::TrafficAction;
use crate::traffic::{RampSettings, RouteSettings, Routes};

const STEPS: [f64; 8] = [1.0, 5.0, 10.0, 20.0, 35.0, 55.0, 80.0, 100.0];
const SOAK_SECONDS: u64 = 60;
const MAX_ERROR_PERCENT: f64 = 2.0;
/// No error in n requests shows a rate under about 3/n.
const MIN_REQUESTS: u64 = 150;

fn wrong(name: &str, why: impl AsRef<str>) -> Failure {
    let next_step =
        format!("Give it as flags or under [traffic.{name}] in the settings; docs/reference/traffic.md has both.");
    invalid(format!("the route {name} is not valid: {}", why.as_ref()), next_step)
}

/// Also returns its settings, with the flags laid over them.
pub fn route(routes: &Routes, name: &str, flags: &RouteSettings) -> Result<(Route, RouteSettings), Failure> {
    let settings = match routes.get(name) {
        Some(stored) => flags.or(stored),
        None if *flags == RouteSettings::default() => {
            let known = if routes.is_empty() { "none".into() } else { names(routes.keys(), 8) };
            return Err(wrong(name, format!("it is not among those in the settings ({known})")));
        }
        None => flags.clone(),
    };
    let route = settings.route(name).map_err(|why| wrong(name, why))?;
    if let Edge::Haproxy { backend, .. } = &route.edge
        && let Some(odd) = route.servers().chain([backend]).find(|name| !is_haproxy_name(name))
    {
        return Err(wrong(name, format!("`{odd}` cannot be a name in HAProxy")));
    }
    check_url(name, "standby_probe", &route.standby_probe)?;
    Ok((route, settings))
}

fn check_url(name: &str, key: &str, url: &Option<String>) -> Result<(), Failure> {
    let Some(url) = url else { return Ok(()) };
    parse_url(url).map(drop).map_err(|why| wrong(name, format!("its `{key}` is wrong: {why}")))
}

fn gates(env: &Env, route: &Route, ramp: RampSettings) -> Result<Gates, Failure> {
    let name = &route.name;
    check_url(name, "prometheus", &ramp.prometheus).and(check_url(name, "probe", &ramp.probe))?;
    let RampSettings { prometheus, query, max, requests_query, share_query, probe, .. } = ramp;
    let prometheus = match (prometheus, query) {
        _ if max.is_some_and(|max| !max.is_finite()) => return Err(wrong(name, "`max` is not a number")),
        (Some(url), Some(query)) => {
            let token_file = ramp.prometheus_token_file.map(|path| std::path::absolute(&path).unwrap_or(path));
            Some(Prometheus { url, token_file, query, max, requests_query, share_query })
        }
        (None, None) if max.is_none() && requests_query.is_none() && share_query.is_none() => None,
        _ => return Err(wrong(name, "a Prometheus gate needs both `prometheus` and `query`")),
    };
    let max_error_percent = ramp.max_errors.unwrap_or(MAX_ERROR_PERCENT);
    if !(0.0..=100.0).contains(&max_error_percent) {
        return Err(wrong(name, "`max_errors` is not a percentage"));
    }
    let is_measured = prometheus.is_some() || probe.is_some() || matches!(route.edge, Edge::Haproxy { .. });
    Ok(Gates {
        soak_seconds: ramp.soak.unwrap_or(SOAK_SECONDS),
        max_error_percent,
        min_requests: ramp.min_requests.unwrap_or(MIN_REQUESTS),
        prometheus,
        probe,
        person: ramp.ask || !is_measured,
        known_findings: super::gates::critical_findings(env).map(|all| all.into_iter().map(|it| it.id).collect()),
    })
}

/// A route's current state.
struct Start {
    route: Route,
    reading: EdgeReading,
    from: Split,
    /// The weights are those that our last run left.
    is_ours: bool,
    /// Every instance that can be read has answered, and its weights are in effect.
    is_confirmed: bool,
    /// The lowest share that the journal allows for.
    at_least: f64,
}

impl Start {
    async fn read(env: &Env, route: Route) -> Result<Self, Failure> {
        let (mut reading, world) = (env.edges().read(&route).await, env.world());
        let is_confirmed = reading.iter().all(|it| it.as_ref().is_ok_and(|it| it.unconfirmed.is_none()));
        match reading.first().filter(|_| reading.iter().all(Result::is_err)) {
            // The set command may still work, and the `edge` guard stops a step up.
            Some(Err(_)) if route.edge.knows_only_percent() => reading.clear(),
            Some(Err(failure)) => return Err(failure.clone()),
            _ => {}
        }
        let last = last_run(world.runs(), &route);
        let left = last.map(meant_by).unwrap_or_default();
        let at_least =
            last.into_iter().flat_map(left_by).map(|it| it.percent.unwrap_or(0.0)).reduce(f64::min).unwrap_or(0.0);
        let is_ours = !left.is_empty() && answering(&reading).all(|(i, it)| is_among(&route, i, it, &left));
        let from = match left[..] {
            [only] if reading.is_empty() => only.clone(),
            _ if reading.is_empty() => Split { percent: None, weights: vec![Weights::new()] },
            _ => {
                let share = |it: &Instance| nominal_share(&route, it, &it.weights(&route)).unwrap_or(0.0);
                let weights =
                    reading.iter().map(|it| it.as_ref().map(|it| it.weights(&route)).unwrap_or_default()).collect();
                let as_asked = left.iter().find(|split| split.weights == weights).and_then(|split| split.percent);
                Split { percent: as_asked.or(reading.iter().flatten().map(share).reduce(f64::max)), weights }
            }
        };
        // After a run that did not finish, 100% is more likely a reload's doing than ours.
        let is_ours = is_ours && (from.percent < Some(100.0) || last.is_some_and(|run| run.is_done()));
        Ok(Self { route, reading, from, is_ours, is_confirmed, at_least })
    }

    fn first(&self) -> Option<&Instance> {
        self.reading.iter().flatten().next()
    }

    /// An instance that does not answer is taken to be like the first that does.
    fn split(&self, share: f64) -> Split {
        let weights = (0..self.from.weights.len()).map(|i| {
            let instance = self.reading.get(i).and_then(|it| it.as_ref().ok()).or(self.first());
            instance.map_or_else(|| sides(share), |instance| choose(&self.route, instance, share))
        });
        Split { percent: Some(share), weights: weights.collect() }
    }

    fn step(&self, before: &Split, split: Split) -> Step {
        let (route, mut title) = (&self.route, asked(&split));
        if let Some((instance, weights)) =
            self.first().zip(split.weights.first()).filter(|_| !route.edge.knows_only_percent())
        {
            let real = match why_inexact(route, instance, weights) {
                Some(_) => "an unknown share".into(),
                None => share_by_weight(route, instance, weights).map_or("no server any traffic".into(), percent),
            };
            let gives = if real == title { String::new() } else { format!(", which gives {real}") };
            title += &format!(": {}{gives}", weights_text(weights));
        }
        let mut by_hand = Vec::new();
        if let Edge::Haproxy { sockets, backend } = &route.edge {
            for ((socket, before), after) in sockets.iter().zip(&before.weights).zip(&split.weights) {
                let address =
                    shell_word(&format!("{}:{socket}", if socket.starts_with('/') { "UNIX-CONNECT" } else { "TCP" }));
                let line =
                    |(server, weight)| format!("echo 'set weight {backend}/{server} {weight}' | socat stdio {address}");
                by_hand.extend(order(route, before, after).into_iter().map(line));
            }
        }
        Step { title, by_hand, op: Op::Share(split) }
    }

    fn recipe(self, env: &Env, title: String, splits: Vec<Split>, gates: Option<Gates>) -> Recipe {
        let befores = [&self.from].into_iter().chain(&splits);
        let steps: Vec<_> = befores.zip(&splits).map(|(before, split)| self.step(before, split.clone())).collect();
        let starts_downward = splits.first().is_some_and(|to| {
            goes_down(&self.route, &self.reading, to) && (!self.reading.is_empty() || to.percent <= Some(self.at_least))
        });
        let floor = if starts_downward || self.from.percent.is_none() { self.split(0.0) } else { self.from.clone() };
        let (route, from, last) = (&self.route, asked(&self.from), splits.last().map(asked).unwrap_or_default());
        let places = route.edge.instances().into_iter().enumerate();
        let diff = places.map(|(i, place)| match self.reading.get(i) {
            Some(Ok(it)) if route.edge.knows_only_percent() => format!("{place}: {} → {last}", share_text(route, it)),
            Some(Ok(it)) => {
                format!("{place}: {} ({}) → {last}", share_text(route, it), weights_text(&it.weights(route)))
            }
            Some(Err(_)) => format!("{place}: unread → {last}"),
            None => format!("{place}: {from}, according to the journal → {last}"),
        });
        let mut blast_radius = vec![match route.edge.knows_only_percent() {
            true => format!("All traffic of {}. Open connections stay where they are.", route.name),
            false => format!(
                "The share goes to {}, and the rest to {}. Open and sticky connections stay where they are.",
                names(&route.live, 6),
                names(&route.standby, 6)
            ),
        }];
        blast_radius.extend(gates.iter().map(|gates| describe(route, gates)));
        let is_lowered = |to: &&Split| gates.is_some() && starts_downward && to.weights != self.from.weights;
        if let Some(first) = splits.first().filter(is_lowered) {
            blast_radius.insert(0, format!("It begins by LOWERING the share from {from} to {}.", asked(first)));
        }
        if matches!(route.edge, Edge::Haproxy { .. }) {
            blast_radius
                .push("A reload of HAProxy puts its configured weights back, unless it keeps a state file.".into());
        }
        let is_known = self.from.weights.iter().all(|weights| !weights.is_empty());
        let traffic = Traffic {
            route: route.redacted(),
            from: self.from.clone(),
            floor,
            gates: gates.as_ref().map(Gates::redacted),
            is_retreat: gates.is_none() && starts_downward,
            unredacted: Some((route.clone(), gates)),
        };
        let has_commands = secrets::from_settings(env, Traffic { gates: None, ..traffic.clone() }).is_ok();
        Recipe {
            title,
            target: route.subject(),
            losses: Vec::new(),
            confirm: route.name.clone(),
            cluster: match route.edge.is_in_cluster() {
                true => env.world().cluster_id(),
                false => ClusterId { server: names(route.edge.instances(), 3), ..ClusterId::default() },
            },
            steps,
            diff: diff.collect(),
            blast_radius,
            undo: match is_known {
                true if !has_commands => Undo::none(format!(
                    "The journal does not keep a command's arguments. To go back to {from}, run `traffic set` with the same options."
                )),
                true => Undo::by(format!("`undo` puts the weights for {from} back in one step.")),
                false => Undo::none("The present share is not known everywhere. `traffic set` sets any."),
            },
            undoes: None,
            job: Job::Traffic(Box::new(traffic)),
        }
    }
}

/// On every instance that answers.
pub fn goes_down(route: &Route, reading: &EdgeReading, to: &Split) -> bool {
    reading.iter().zip(&to.weights).all(|(it, weights)| it.iter().all(|it| is_downward(route, it, weights)))
}

fn describe(route: &Route, gates: &Gates) -> String {
    let errors = percent(gates.max_error_percent);
    let limit = |source: &Prometheus| source.max.map_or(errors.clone(), |max| max.to_string());
    let all = [
        matches!(route.edge, Edge::Haproxy { .. }).then(|| {
            format!("at most {errors} errors in {} or more, by HAProxy", count(gates.min_requests as usize, "request"))
        }),
        gates.prometheus.as_ref().map(|it| format!("Prometheus at most {}", limit(it))),
        gates.probe.as_ref().map(|url| format!("{} answers", public_url(url))),
        gates.known_findings.as_ref().map(|_| "no new critical finding".into()),
        gates.person.then(|| "a person".into()),
    ];
    let all: Vec<_> = all.into_iter().flatten().collect();
    format!("Each step soaks {} s, then needs: {}. A failed gate steps back.", gates.soak_seconds, all.join("; "))
}

pub async fn recipe(env: &Env, action: &TrafficAction) -> Result<Recipe, Failure> {
    let (name, flags) = action.route();
    let (route, settings) = route(&env.routes, name, flags)?;
    match action {
        TrafficAction::Set { percent: share, .. } => {
            let start = Start::read(env, route).await?;
            // Setting the share that someone else left accepts it.
            let world = env.world();
            let has_drifted = drift(&world, &start.route, &start.reading, Time::now()).is_some();
            let left = last_run(world.runs(), &start.route).and_then(|run| meant_by(run).first()?.percent);
            let ends_reduction = *share >= 100.0 && left.is_some_and(|left| left < 100.0);
            let is_so = |to: &Split| {
                let is_read = start.is_confirmed && !start.reading.is_empty();
                is_read && to.weights == start.from.weights && shortfall(&start.route, &start.reading, to).is_none()
            };
            let is_needed = |to: &Split| has_drifted || ends_reduction || !is_so(to);
            let to = Some(start.split(*share)).filter(is_needed);
            let title = format!("Set traffic {} to {}", start.route.name, percent(*share));
            Ok(start.recipe(env, title, to.into_iter().collect(), None))
        }
        TrafficAction::Ramp { ramp, .. } => {
            let ramp = ramp.or(&settings.ramp);
            let mut steps = if ramp.steps.is_empty() { STEPS.into() } else { ramp.steps.clone() };
            if !steps.is_sorted_by(|a, b| a < b) || steps.iter().any(|step| !(0.01..=100.0).contains(step)) {
                return Err(wrong(name, "its `steps` must rise, from above 0 to at most 100"));
            }
            let (gates, last) = (gates(env, &route, ramp)?, percent(steps[steps.len() - 1]));
            let start = Start::read(env, route).await?;
            // Any other share may be what a reload left, and says nothing of what the live side can take.
            let is_a_step =
                |now: &f64| steps.iter().any(|step| *step < 100.0 && (step - now).abs() <= tolerance(*step) / 4.0);
            let is_even = start.from.weights.iter().all(|weights| Some(weights) == start.from.weights.first());
            if let Some(now) = start.from.percent.filter(|now| start.is_ours || (is_even && is_a_step(now))) {
                steps.retain(|step| *step > now + tolerance(*step) / 4.0);
                // "No change is needed" needs evidence.
                if steps.is_empty() && !start.is_confirmed {
                    steps.push(now);
                }
            }
            let title = format!("Ramp traffic {} to {last}", start.route.name);
            let splits = steps.iter().map(|it| start.split(*it)).collect();
            Ok(start.recipe(env, title, splits, Some(gates)))
        }
    }
}

pub async fn reversal(env: &Env, run: &RunRecord, traffic: &Traffic) -> Result<Recipe, Failure> {
    let world = env.world();
    let standing = world.runs().filter(|it| it.id == run.id || (!it.undone && it.recipe.undoes.is_none()));
    if let Some(later) = last_run(standing, &traffic.route).filter(|last| last.id != run.id) {
        let detail = format!("the route was changed since, by {} ({})", later.id, later.recipe.title);
        return Err(invalid(detail, "Undo that first, or name a share with `quorate traffic set`."));
    }
    let start =
        Start::read(env, secrets::from_settings(env, Traffic { gates: None, ..traffic.clone() })?.route).await?;
    Ok(start.recipe(env, String::new(), vec![traffic.from.clone()], None))
}
