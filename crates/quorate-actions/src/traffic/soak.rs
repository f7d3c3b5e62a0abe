//! Watches one step of a ramp until its gates pass, and steps back if one fails.

use std::time::Duration;

use futures::future::OptionFuture;
use quorate_backends::traffic::prometheus;
use quorate_core::analysis::traffic::how_changed;
use quorate_core::analysis::weights::is_downward;
use quorate_core::model::{
    Edge, EdgeReading, GateReading, Gates, Nudge, Outcome, RampPoint, Route, STEPPED_BACK, Split, Time, Verdict,
};
use tokio::time::Instant;

use super::gates::{self, Tally, reading};
use super::{asked, is_still_ours, set, unchanged};
use crate::Env;
use crate::run::{Halt, Run};

const POINTS_KEPT: usize = 600;
const REPORT_EVERY: Duration = Duration::from_secs(15);

pub struct Soak<'a> {
    env: &'a Env,
    route: &'a Route,
    gates: &'a Gates,
    at: &'a Split,
    back: &'a Split,
    began: Instant,
    tally: Tally,
    probe_streak: i32,
}

fn listed<'a>(gates: impl IntoIterator<Item = &'a GateReading>) -> String {
    gates.into_iter().map(|gate| format!("{}: {}", gate.name, gate.detail)).collect::<Vec<_>>().join("; ")
}

impl<'a> Soak<'a> {
    pub fn new(env: &'a Env, route: &'a Route, gates: &'a Gates, at: &'a Split, back: &'a Split) -> Self {
        Self { env, route, gates, at, back, began: Instant::now(), tally: Tally::default(), probe_streak: 0 }
    }

    pub async fn watch(mut self, run: &mut Run) -> Result<String, Halt> {
        let (soak, share) = (Duration::from_secs(self.gates.soak_seconds), asked(self.at));
        let mut told = (String::new(), Instant::now());
        loop {
            let now = self.env.edges().read(self.route).await;
            is_still_ours(self.env, self.route, run)?;
            if self.fix_reload(&now, run).await? {
                continue;
            }
            let left = soak.saturating_sub(self.began.elapsed());
            let (all, point) = self.judge(&now, left.is_zero()).await;
            let with = |verdict| all.iter().filter(move |gate| gate.verdict == verdict);
            let open = listed(with(Verdict::Unknown));
            let standing = match () {
                () if !left.is_zero() => format!("soaking at {share}, {} s left", left.as_secs() + 1),
                () if run.is_held() => format!("held at {share} by you"),
                () if open.is_empty() => format!("passed at {share}"),
                () => format!("holding at {share}"),
            };
            run.show_ramp(|ramp| {
                (ramp.gates, ramp.standing) = (all.clone(), standing.clone());
                add_point(&mut ramp.points, point);
            });
            if with(Verdict::Fail).next().is_some() {
                let why = format!("At {share} a gate failed: {}.", listed(with(Verdict::Fail)));
                return Err(self.step_back(Outcome::Failed, why, run).await);
            }
            match run.nudge() {
                Some(Nudge::Back) => {
                    return Err(self.step_back(Outcome::Aborted, format!("A person ended it at {share}."), run).await);
                }
                Some(Nudge::Advance) => {
                    let seen = listed(all.iter().filter(|gate| gate.name != "person"));
                    let soaked = self.began.elapsed().as_secs();
                    return Ok(format!("A person advanced it from {share} after {soaked} s. {seen}"));
                }
                None if !left.is_zero() || run.is_held() => run.progressed(),
                None if open.is_empty() => return Ok(format!("{share} passed{}. {}", measured(&point), listed(&all))),
                None if run.waited() > run.step_timeout => {
                    let waited = run.waited().as_secs();
                    let why = format!("It stays at {share}: after {waited} s it was still waiting on {open}.");
                    return Err(Halt::failed(why));
                }
                None => {
                    let holders: String = with(Verdict::Unknown).map(|gate| gate.name.as_str()).collect();
                    if holders != told.0 || told.1.elapsed() > REPORT_EVERY {
                        run.say(format!("Holding at {share}: {open}"));
                        told = (holders, Instant::now());
                    }
                }
            }
            if !run.rest((soak / 10).clamp(Duration::from_millis(200), Duration::from_secs(2))).await {
                return Err(Halt(Outcome::Aborted, format!("It was stopped, and stays at {share}.")));
            }
        }
    }

    /// A reload that raised the share is undone, and the soak begins again. Any other change is someone's, and stays.
    async fn fix_reload(&mut self, now: &EdgeReading, run: &mut Run) -> Result<bool, Halt> {
        let (route, guard) = (self.route, unchanged(self.route, now, &[self.at]));
        if guard.passes() {
            return Ok(false);
        }
        let instances = now.iter().zip(&self.at.weights).enumerate();
        for (i, instance, ours) in instances.filter_map(|(i, (it, ours))| Some((i, it.as_ref().ok()?, ours))) {
            let was_reloaded =
                self.tally.process(i) != instance.process.as_ref() && instance.has_configured_weights(route);
            match instance.weights(route) == *ours {
                true => {}
                false if was_reloaded && is_downward(route, instance, ours) => run.say(how_changed(route, i, instance)),
                false => return Err(guard.into()),
            }
        }
        set(self.env, route, now.clone(), self.at, false, run).await?.without_conflict()?;
        *self = Self::new(self.env, route, self.gates, self.at, self.back);
        Ok(true)
    }

    async fn judge(&mut self, now: &EdgeReading, has_soaked: bool) -> (Vec<GateReading>, RampPoint) {
        let (env, gates, source) = (self.env, self.gates, self.gates.prometheus.as_ref());
        self.tally.add(self.route, now);
        let share = source.and_then(|source| Some(prometheus::value(source, source.share_query.as_ref()?)));
        let (query, share, probe) = tokio::join!(
            OptionFuture::from(source.map(|source| gates::query(source, gates, self.began.elapsed()))),
            OptionFuture::from(share),
            OptionFuture::from(gates.probe.as_deref().map(|url| gates::answers(url, &mut self.probe_streak))),
        );
        let (query, errors) = query.unzip();
        let all = [
            gates::edge(self.route, now, self.at, self.tally.share()),
            matches!(self.route.edge, Edge::Haproxy { .. }).then(|| self.tally.gate(gates, has_soaked)),
            query,
            probe,
            gates.known_findings.as_ref().map(|known| gates::findings(env, known)),
            gates.person.then(|| reading("person", Verdict::Unknown, "advance if all is well, or step back")),
        ];
        let point = RampPoint {
            at: Time::now(),
            asked: self.at.percent.unwrap_or(0.0),
            measured: self.tally.share().or(share.and_then(Result::ok).map(|ratio| ratio * 100.0)),
            errors: self.tally.error_percent().or(errors.flatten()),
        };
        (all.into_iter().flatten().collect(), point)
    }

    async fn step_back(&self, outcome: Outcome, why: String, run: &mut Run) -> Halt {
        let (route, back) = (self.route, asked(self.back));
        run.say(&why);
        run.clearance.retreat();
        if let Err(overtaken) = is_still_ours(self.env, route, run) {
            return overtaken;
        } else if route.edge == Edge::Manual {
            return Halt(outcome, format!("{why} Set {} back to {back} by hand, NOW.", route.name));
        }
        // A gate may have taken seconds, in which someone may have gone further down.
        let now = self.env.edges().read(route).await;
        let mut to = self.back.clone();
        for (instance, weights) in now.iter().zip(&mut to.weights) {
            if let Some(it) = instance.as_ref().ok().filter(|it| !is_downward(route, it, weights)) {
                *weights = it.weights(route);
            }
        }
        match set(self.env, route, now, &to, false, run).await {
            Ok(read_back) => {
                let point =
                    RampPoint { at: Time::now(), asked: to.percent.unwrap_or(0.0), measured: None, errors: None };
                run.show_ramp(|ramp| {
                    ramp.standing = format!("stepped back to {back}");
                    add_point(&mut ramp.points, point);
                });
                Halt(outcome, format!("{why}{STEPPED_BACK}{back}: {}", read_back.text))
            }
            Err(Halt(_, trouble)) => Halt::failed(format!("{why} It COULD NOT step back to {back}: {trouble}")),
        }
    }
}

fn measured(point: &RampPoint) -> String {
    point.measured.map(|share| format!(", measured at {share:.1}%")).unwrap_or_default()
}

/// A long ramp keeps its whole shape at half the detail.
fn add_point(points: &mut Vec<RampPoint>, point: RampPoint) {
    if points.len() >= POINTS_KEPT {
        *points = points.iter().copied().step_by(2).collect();
    }
    points.push(point);
}
