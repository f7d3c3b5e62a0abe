//! When findings came and went.

use serde::Serialize;

use super::{Finding, Time, seconds_between};

/// A finding's first words may change while its evidence arrives. Later on, they follow the repair.
const SETTLES_WITHIN_SECONDS: f64 = 5.0;

/// One unbroken stretch of a finding.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Episode {
    /// With the wording that it had at the start.
    #[serde(flatten)]
    pub finding: Finding,
    pub from: Time,
    /// `None` while it is still there.
    pub until: Option<Time>,
    #[serde(skip)]
    pub end: EpisodeEnd,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EpisodeEnd {
    #[default]
    Cleared,
    /// It went with its source, so it may still be there.
    Unseen,
    /// It cleared at some time before a console was opened again.
    Unwatched,
    /// It goes on as a more severe episode of the same subject.
    Worsened,
}

impl Episode {
    /// The episodes that begin, end or change now. `end` says how one ended whose finding is gone.
    pub fn changes<'a>(
        known: &[Self],
        findings: impl IntoIterator<Item = &'a Finding>,
        at: Time,
        end: impl Fn(&Finding) -> EpisodeEnd,
    ) -> Vec<Self> {
        let all: Vec<_> = findings.into_iter().collect();
        let (mut new, mut changes) = (all.clone(), Vec::new());
        for open in known.iter().filter(|it| it.until.is_none()) {
            let is_new = |it: &&Finding| known.iter().all(|old| old.until.is_some() || old.finding.id != it.id);
            let same = new.iter().position(|it| it.id == open.finding.id);
            let Some(i) = same.or_else(|| new.iter().position(|it| open.goes_on_as(it) && is_new(it))) else {
                let is_worse =
                    |it: &&Finding| it.subject == open.finding.subject && it.severity < open.finding.severity;
                let is_replaced = all.iter().any(|it| is_worse(it) && is_new(it));
                let end = if is_replaced { EpisodeEnd::Worsened } else { end(&open.finding) };
                changes.push(Self { until: Some(at), end, ..open.clone() });
                continue;
            };
            let is_young = seconds_between(open.from, at) < SETTLES_WITHIN_SECONDS;
            if new[i].severity < open.finding.severity && !is_young {
                changes.push(Self { until: Some(at), end: EpisodeEnd::Worsened, ..open.clone() });
                continue;
            }
            let now = new.remove(i);
            if is_young && same.is_some() && now.severity <= open.finding.severity && *now != open.finding {
                changes.push(Self { finding: now.clone(), ..open.clone() });
            }
        }
        let begun = |it: &Finding| Self { finding: it.clone(), from: at, until: None, end: EpisodeEnd::default() };
        changes.into_iter().chain(new.into_iter().map(begun)).collect()
    }

    /// A finding about several objects is named after the first, so its ID changes as they come back one by one.
    fn goes_on_as(&self, rest: &Finding) -> bool {
        (rest.code, rest.severity) == (self.finding.code, self.finding.severity)
            && rest.since.is_some_and(|since| seconds_between(self.from, since) < SETTLES_WITHIN_SECONDS)
    }

    pub fn merge(known: &mut Vec<Self>, changes: Vec<Self>) {
        for change in changes {
            match known.iter_mut().rfind(|it| (it.from, &it.finding.id) == (change.from, &change.finding.id)) {
                Some(earlier) => *earlier = change,
                None => known.push(change),
            }
        }
    }
}
