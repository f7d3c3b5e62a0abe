//! A value from outside, together with how far it can be trusted.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Time, seconds_between, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Problem {
    NotConfigured,
    NotInstalled,
    Forbidden,
    Unauthorized,
    /// The other side answered that nothing listens there. Unlike a timeout, that is evidence.
    Refused,
    Unreachable,
    TimedOut,
    Throttled,
    Tls,
    Unreadable,
    /// The question lies past what we know.
    NoData,
}

impl Problem {
    pub fn label(self) -> &'static str {
        match self {
            Self::NotConfigured => "not configured",
            Self::NotInstalled => "not installed",
            Self::Forbidden => "forbidden",
            Self::Unauthorized => "not logged in",
            Self::Refused => "refused",
            Self::Unreachable => "unreachable",
            Self::TimedOut => "no answer",
            Self::Throttled => "throttled",
            Self::Tls => "TLS failed",
            Self::Unreadable => "unreadable",
            Self::NoData => "no data",
        }
    }

    /// The source is not there to be read, so nothing has gone wrong.
    pub fn is_absence(self) -> bool {
        matches!(self, Self::NotConfigured | Self::NotInstalled)
    }

    /// Trying again soon may work.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Refused | Self::Unreachable | Self::TimedOut | Self::Throttled)
    }
}

/// Why a source could not be read, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub problem: Problem,
    pub detail: String,
    pub next_step: String,
}

impl Failure {
    pub fn new(problem: Problem, detail: impl AsRef<str>, next_step: impl AsRef<str>) -> Self {
        let detail: String =
            text::secrets::hide_secrets(detail.as_ref()).trim().trim_end_matches('.').chars().take(600).collect();
        Self { problem, detail: text::clean(&detail), next_step: text::clean(next_step.as_ref()) }
    }

    pub fn stopped_by_read_only(what: impl fmt::Display) -> Self {
        Self::new(Problem::Forbidden, format!("read-only mode stopped {what}"), "Nothing was sent.")
    }
}

/// What was typed, stored or answered cannot be used.
pub fn invalid(detail: impl AsRef<str>, next_step: impl AsRef<str>) -> Failure {
    Failure::new(Problem::Unreadable, detail, next_step)
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.detail, self.next_step)
    }
}

impl std::error::Error for Failure {}

/// The last good value outlives a failure. With neither, the source is still loading.
#[derive(Clone, Debug)]
pub struct Reading<T> {
    pub value: Option<T>,
    /// When the value was last known to be true.
    pub at: Option<Time>,
    pub failure: Option<Failure>,
}

impl<T> Default for Reading<T> {
    fn default() -> Self {
        Self { value: None, at: None, failure: None }
    }
}

impl<T> Reading<T> {
    pub fn record(&mut self, outcome: Result<T, Failure>, at: Time) {
        match outcome {
            Ok(value) => *self = Self { value: Some(value), at: Some(at), failure: None },
            Err(failure) => self.failure = Some(failure),
        }
    }

    /// The value, unless the last attempt failed.
    pub(crate) fn value_if_ok(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.failure.is_none())
    }

    pub fn problem(&self) -> Option<Problem> {
        self.failure.as_ref().map(|failure| failure.problem)
    }

    /// No verdict yet. A throttled request is still on its way.
    pub fn is_loading(&self) -> bool {
        self.value.is_none() && matches!(self.problem(), None | Some(Problem::Throttled))
    }

    /// That something is not installed is an answer too.
    pub fn is_answered(&self) -> bool {
        self.value.is_some() || self.problem() == Some(Problem::NotInstalled)
    }

    pub fn fail_if_loading<U>(&self, why: &Failure) -> Option<Result<U, Failure>> {
        self.is_loading().then(|| Err(why.clone()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Freshness {
    Loading,
    Live,
    /// Answers arrive, but late or only after retries.
    Slow {
        latency: Duration,
        throttled: bool,
    },
    /// There is a value, but nothing has confirmed it since then.
    Stale {
        since: Time,
        why: Failure,
    },
    /// There is no value.
    Failed(Failure),
}

impl Freshness {
    pub fn is_current(&self) -> bool {
        matches!(self, Self::Live | Self::Slow { .. })
    }

    pub fn failure(self) -> Option<Failure> {
        match self {
            Self::Failed(why) | Self::Stale { why, .. } => Some(why),
            _ => None,
        }
    }

    /// The less trustworthy of the two.
    pub fn worse(self, other: Self) -> Self {
        let rank = |freshness: &Self| match freshness {
            Self::Live => 0,
            Self::Slow { .. } => 1,
            Self::Loading => 2,
            Self::Stale { .. } => 3,
            Self::Failed(_) => 4,
        };
        if rank(&other) > rank(&self) { other } else { self }
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Loading => "loading",
            Self::Live => "live",
            Self::Slow { .. } => "slow",
            Self::Stale { .. } => "stale",
            Self::Failed(failure) => failure.problem.label(),
        }
    }
}

/// What the probe has learned about the API server. A dead watch is silent, so only this proves freshness.
#[derive(Clone, Debug, Default)]
pub struct ApiHealth {
    pub first_asked: Option<Time>,
    /// The latency of the last consistent read.
    pub probe: Reading<Duration>,
    pub throttled_at: Option<Time>,
    /// When a probe last failed or was slow.
    pub troubled_at: Option<Time>,
    /// When one last failed.
    pub failed_at: Option<Time>,
    /// There is no server: what was read from files stays as true as it was.
    pub offline: bool,
}

const SLOW_ABOVE: Duration = Duration::from_secs(2);
const STALE_AFTER_SECONDS: f64 = 4.0;
const THROTTLING_REMEMBERED_SECONDS: f64 = 15.0;

impl ApiHealth {
    pub fn record(&mut self, outcome: Result<Duration, Failure>, at: Time) {
        if !outcome.as_ref().is_ok_and(|latency| *latency <= SLOW_ABOVE) {
            self.troubled_at = Some(at);
        }
        self.failed_at = outcome.is_err().then_some(at).or(self.failed_at);
        self.probe.record(outcome, at);
    }

    /// A request that has just failed may have done so through the server's fault, not its target's.
    pub fn is_suspect(&self, now: Time) -> bool {
        self.freshness(now) != Freshness::Live || self.troubled_at.is_some_and(|at| seconds_between(at, now) < 10.0)
    }

    pub fn freshness(&self, now: Time) -> Freshness {
        if self.offline {
            return Freshness::Live;
        }
        let throttled = self.throttled_at.is_some_and(|at| seconds_between(at, now) < THROTTLING_REMEMBERED_SECONDS);
        let failure = self.probe.failure.clone().filter(|failure| failure.problem != Problem::Throttled);
        let (Some(latency), Some(answered)) = (self.probe.value, self.probe.at) else {
            return match (failure, self.first_asked) {
                (Some(failure), _) => Freshness::Failed(failure),
                (None, Some(asked)) if !throttled && seconds_between(asked, now) > STALE_AFTER_SECONDS => {
                    Freshness::Failed(silence(asked, now))
                }
                _ => Freshness::Loading,
            };
        };
        // A slow server gets as long as its last answer took, and a throttling one gets time for retries.
        let slow = latency > SLOW_ABOVE;
        let patience = STALE_AFTER_SECONDS
            + if slow { latency.as_secs_f64() * 1.25 } else { 0.0 }
            + if throttled { THROTTLING_REMEMBERED_SECONDS } else { 0.0 };
        match failure {
            Some(why) => Freshness::Stale { since: answered, why },
            None if seconds_between(answered, now) > patience => {
                Freshness::Stale { since: answered, why: silence(answered, now) }
            }
            None if slow || throttled => Freshness::Slow { latency, throttled },
            None => Freshness::Live,
        }
    }
}

fn silence(since: Time, now: Time) -> Failure {
    Failure::new(
        Problem::TimedOut,
        format!("the API server has not answered for {}", text::age(since, now)),
        "Check kube-apiserver on the control-plane nodes, and etcd's quorum.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(n: i64) -> Time {
        Time::from_second(n).unwrap()
    }

    fn answered(latency_ms: u64) -> ApiHealth {
        let mut health = ApiHealth { first_asked: Some(second(0)), ..ApiHealth::default() };
        health.probe.record(Ok(Duration::from_millis(latency_ms)), second(100));
        health
    }

    #[test]
    fn an_error_shows_no_secret() {
        let failure = Failure::new(Problem::Refused, "http://a:hunter2@b/?key=hunter2 was refused", "");
        assert_eq!(failure.detail, "http://a:[hidden]@b/?key=[hidden] was refused");
    }

    #[test]
    fn a_fast_server_that_falls_silent_is_stale_within_five_seconds() {
        assert_eq!(answered(5).freshness(second(103)).word(), "live");
        assert_eq!(answered(5).freshness(second(105)).word(), "stale");
    }

    #[test]
    fn a_slow_server_is_slow_between_answers_and_stale_once_it_misses_one() {
        assert_eq!(answered(8_000).freshness(second(110)).word(), "slow");
        assert_eq!(answered(8_000).freshness(second(116)).word(), "stale");
    }

    #[test]
    fn endless_throttling_turns_stale() {
        let throttled = |at| ApiHealth { throttled_at: Some(second(at)), ..answered(5) };
        assert_eq!(throttled(109).freshness(second(110)).word(), "slow");
        assert_eq!(throttled(129).freshness(second(130)).word(), "stale");
    }

    #[test]
    fn a_server_that_never_answered_is_not_loading_for_ever() {
        let health = ApiHealth { first_asked: Some(second(0)), ..ApiHealth::default() };
        assert_eq!(health.freshness(second(1)).word(), "loading");
        assert_eq!(health.freshness(second(5)).word(), "no answer");
    }
}
