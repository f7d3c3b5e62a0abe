//! Rejections that are too rare for one short look, as when a starved controller backs off.
//!
//! A busy cluster rejects a request now and then in its built-in levels, so only added levels count.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

const BUILT_IN: [&str; 8] = [
    "exempt",
    "catch-all",
    "system",
    "node-high",
    "leader-election",
    "workload-high",
    "workload-low",
    "global-default",
];
/// Two rises closer than this are one burst.
const APART: Duration = Duration::from_secs(3);
const OVER_AFTER: Duration = Duration::from_secs(25);
/// How long a command waits for the next rejection in a level that has had some.
const AWAIT_NEXT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RareRejections(BTreeMap<String, Level>);

struct Level {
    total: usize,
    /// The last rise, or the first look at a level that had rejected requests before.
    rose: Option<Instant>,
    is_first_look: bool,
    /// Once it has risen twice.
    per_second: Option<f64>,
}

impl RareRejections {
    pub fn note(&mut self, totals: &BTreeMap<String, usize>, now: Instant) {
        self.0.retain(|name, _| totals.contains_key(name));
        for (name, &total) in totals.iter().filter(|(name, _)| !BUILT_IN.contains(&name.as_str())) {
            let first = Level { total, rose: (total >= 2).then_some(now), is_first_look: true, per_second: None };
            let level = self.0.entry(name.clone()).or_insert(first);
            if level.rose.take_if(|at| now - *at > OVER_AFTER).is_some() {
                level.per_second = None;
            }
            let gap = level.rose.map(|at| now - at);
            if total > level.total && (level.is_first_look || gap.is_none_or(|gap| gap >= APART)) {
                level.per_second =
                    gap.map(|gap| ((total - level.total) as f64 * 10.0 / gap.max(APART).as_secs_f64()).ceil() / 10.0);
                (level.rose, level.is_first_look) = (Some(now), false);
            }
            level.total = total;
        }
    }

    pub fn per_second(&self, level: &str) -> Option<f64> {
        self.0.get(level)?.per_second
    }

    pub fn is_undecided(&self) -> bool {
        self.0.values().any(|it| it.per_second.is_none() && it.rose.is_some_and(|at| at.elapsed() < AWAIT_NEXT))
    }
}

#[test]
fn only_rejections_that_go_on_in_an_added_level_count() {
    let counts = |level: &str, looks: &[(u64, usize)]| {
        let (mut all, began) = (RareRejections::default(), Instant::now());
        looks.iter().for_each(|(second, total)| {
            all.note(&[(level.into(), *total)].into(), began + Duration::from_secs(*second))
        });
        all.per_second(level).is_some()
    };
    assert!(counts("jail", &[(0, 38), (1, 39)]) && counts("jail", &[(0, 0), (5, 4), (10, 4), (15, 8)]));
    assert!(!counts("jail", &[(0, 38), (9, 38)]), "they were long ago");
    assert!(!counts("jail", &[(0, 0), (5, 4), (6, 9)]), "one burst");
    assert!(!counts("jail", &[(0, 38), (1, 39), (40, 39)]), "they have ended");
    assert!(!counts("workload-low", &[(0, 38), (5, 39)]));
}
