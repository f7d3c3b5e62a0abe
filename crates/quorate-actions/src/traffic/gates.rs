//! What judges a step. Each gate passes, fails, or does not know, and not knowing holds the ramp.

use std::time::Duration;

use quorate_backends::traffic::{probe, prometheus};
use quorate_core::analysis::weights::{is_near, share_by_weight, why_inexact};
use quorate_core::model::text::{count, names, number, percent};
use quorate_core::model::{
    Counters, EdgeReading, Finding, GateReading, Gates, Instance, Prometheus, Route, Severity, Split, Verdict,
    public_url,
};

use crate::Env;

const PROBES_IN_A_ROW: i32 = 3;

pub fn reading(name: &str, verdict: Verdict, detail: impl AsRef<str>) -> GateReading {
    GateReading { name: name.into(), verdict, detail: quorate_core::model::text::clean(detail.as_ref()) }
}

/// The requests of one step, over all instances.
#[derive(Default)]
pub struct Tally {
    live: Counters,
    all: u64,
    last: Vec<Option<Instance>>,
}

impl Tally {
    pub fn add(&mut self, route: &Route, now: &EdgeReading) {
        self.last.resize(now.len(), None);
        for (last, now) in self.last.iter_mut().zip(now) {
            let Ok(now) = now else { continue };
            let Some(last) = last.replace(now.clone()) else { continue };
            for (name, after) in now.servers.iter().filter_map(|(name, it)| Some((name, it.counters?))) {
                // A reload starts them again from zero.
                let before = last.servers.get(name).and_then(|it| it.counters).filter(|_| last.process == now.process);
                let before = before.filter(|it| it.requests <= after.requests).unwrap_or_default();
                let requests = after.requests - before.requests;
                self.all = self.all.saturating_add(requests);
                if route.live.contains(name) {
                    self.live.requests = self.live.requests.saturating_add(requests);
                    self.live.errors = self.live.errors.saturating_add(after.errors.saturating_sub(before.errors));
                }
            }
        }
    }

    pub fn process(&self, instance: usize) -> Option<&String> {
        self.last.get(instance)?.as_ref()?.process.as_ref()
    }

    pub fn share(&self) -> Option<f64> {
        (self.all > 0).then(|| 100.0 * self.live.requests as f64 / self.all as f64)
    }

    pub fn error_percent(&self) -> Option<f64> {
        (self.live.requests > 0).then(|| (100.0 * self.live.errors as f64 / self.live.requests as f64).min(100.0))
    }

    /// Before the soak is over it takes twice the limit to fail, since a cold start stumbles and then recovers.
    pub fn gate(&self, gates: &Gates, has_soaked: bool) -> GateReading {
        let Counters { requests, errors } = self.live;
        let allowed = gates.max_error_percent / 100.0 * requests.max(gates.min_requests) as f64;
        let seen = format!("{} in {}", count(errors as usize, "error"), count(requests as usize, "live request"));
        let (limit, needed) = (percent(gates.max_error_percent), gates.min_requests.max(1));
        let (verdict, more) = match errors as f64 {
            errors if errors > allowed * if has_soaked { 1.0 } else { 2.0 } => {
                (Verdict::Fail, format!(", above {limit}"))
            }
            errors if errors > allowed => (Verdict::Unknown, format!(", above {limit} so far")),
            _ if requests < needed => (Verdict::Unknown, format!(", too few: it requires {}", number(needed as usize))),
            _ => (Verdict::Pass, String::new()),
        };
        reading("haproxy", verdict, seen + &more)
    }
}

/// Where weights do not decide the share, only the counters can show it. They are noisy, so a quarter off is near enough.
fn by_measurement(asked: f64, measured: Option<f64>, why: &str) -> (Verdict, String) {
    let Some(measured) = measured else { return (Verdict::Unknown, format!("no request has come yet, and {why}")) };
    let seen = format!("the live side gets {measured:.1}% of the requests");
    match (measured - asked).abs() <= asked.min(100.0 - asked) / 4.0 {
        true => (Verdict::Pass, seen),
        false => (Verdict::Unknown, format!("{seen}, not {}: {why}", percent(asked))),
    }
}

/// Whether the edge still gives the share. Servers that fall under the load leave no errors: their requests move on.
pub fn edge(route: &Route, now: &EdgeReading, at: &Split, measured: Option<f64>) -> Option<GateReading> {
    let asked = at.percent.unwrap_or(0.0);
    let judge = |(outcome, weights): (&Result<Instance, _>, _)| {
        let instance = match outcome {
            Ok(instance) => instance,
            Err(quorate_core::model::Failure { detail, .. }) => return (Verdict::Unknown, detail.clone()),
        };
        let real = share_by_weight(route, instance, weights).unwrap_or(0.0);
        let down: Vec<_> = route.servers().filter(|name| instance.is_down(name)).collect();
        match instance.flaws.first().or(instance.unconfirmed.as_ref()).or(instance.health_unread.as_ref()) {
            _ if route.live.iter().all(|name| down.contains(&name)) => {
                (Verdict::Fail, "every live server is down".into())
            }
            _ if !is_near(real, asked) && !down.is_empty() => {
                (Verdict::Unknown, format!("with {} down, the live side gets {}", names(&down, 4), percent(real)))
            }
            Some(why) => (Verdict::Unknown, why.clone()),
            None => match why_inexact(route, instance, weights) {
                Some(why) => by_measurement(asked, measured, why),
                None => (Verdict::Pass, format!("its weights give {}", percent(real))),
            },
        }
    };
    let (verdict, detail) = now.iter().zip(&at.weights).map(judge).max_by_key(|(verdict, _)| *verdict)?;
    Some(reading("edge", verdict, detail))
}

/// Also returns the query's value, if it is an error ratio, in percent.
pub async fn query(source: &Prometheus, gates: &Gates, since: Duration) -> (GateReading, Option<f64>) {
    let requests = async {
        match &source.requests_query {
            Some(query) => prometheus::value(source, query).await.map(Some),
            None => Ok(None),
        }
    };
    let (value, requests, fresh) =
        tokio::join!(prometheus::value(source, &source.query), requests, prometheus::check_freshness(source, since));
    let (scale, limit) = source.max.map_or((100.0, gates.max_error_percent), |max| (1.0, max));
    let show =
        |value: f64| if source.max.is_some() { format!("{}", (value * 1e4).round() / 1e4) } else { percent(value) };
    let unknown = |why: String| (reading("prometheus", Verdict::Unknown, why), None);
    match value.and_then(|value| Ok((value * scale, requests?, fresh?))) {
        Err(why) => unknown(why.detail),
        Ok((_, Some(requests), ())) if requests < gates.min_requests as f64 => {
            unknown(format!("{requests:.0} requests are too few"))
        }
        Ok((value, ..)) => {
            let (verdict, word) = if value > limit { (Verdict::Fail, "above") } else { (Verdict::Pass, "within") };
            let detail = format!("{}, {word} {}", show(value), show(limit));
            (reading("prometheus", verdict, detail), source.max.is_none().then_some(value))
        }
    }
}

/// `streak` counts answers in a row: good ones up from 0, bad ones down.
pub async fn answers(url: &str, streak: &mut i32) -> GateReading {
    let (is_good, said) = match probe(url).await {
        Ok(status) => (status < 400, format!("{} answers {status}", public_url(url))),
        Err(failure) => (false, failure.detail),
    };
    *streak = if is_good { (*streak).max(0) + 1 } else { (*streak).min(0) - 1 };
    let verdict = match (streak.abs() >= PROBES_IN_A_ROW, is_good) {
        (false, _) => Verdict::Unknown,
        (true, true) => Verdict::Pass,
        (true, false) => Verdict::Fail,
    };
    reading("probe", verdict, format!("{said}, {} in a row", count(streak.unsigned_abs() as usize, "time")))
}

/// `None` where no cluster is being read.
pub fn critical_findings(env: &Env) -> Option<Vec<Finding>> {
    let world = env.world();
    (world.server.is_some() || world.etcd.value.is_some() || !world.hosts.is_empty()).then_some(())?;
    Some((env.findings)().into_iter().filter(|finding| finding.severity == Severity::Critical).collect())
}

pub fn findings(env: &Env, known: &[String]) -> GateReading {
    let Some(all) = critical_findings(env) else {
        return reading("findings", Verdict::Unknown, "the cluster that the ramp began with is not being read");
    };
    let world = env.world();
    let (source, answers) = match (&world.server, &world.etcd.value) {
        (Some(_), _) => ("the API server", world.source_freshness(quorate_core::model::Time::now()).is_current()),
        (None, Some(round)) => {
            ("etcd", world.etcd.failure.is_none() && round.endpoints.iter().any(|it| it.status.is_ok()))
        }
        (None, None) => ("a host", world.hosts.values().all(|host| host.value.is_some() && host.failure.is_none())),
    };
    match all.iter().find(|finding| !known.contains(&finding.id)) {
        Some(new) => reading("findings", Verdict::Fail, &new.summary),
        None if !answers => reading("findings", Verdict::Unknown, format!("{source} does not answer")),
        None => reading("findings", Verdict::Pass, "nothing critical is new"),
    }
}
