//! Prometheus' text format, cut down to the series that are asked for.

use std::collections::BTreeMap;

use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Time};

use crate::kubernetes::Api;
use crate::lines::Lines;

const STARTED: &str = "process_start_time_seconds";

/// Each value by its series, such as `requests_total{code="200"}`.
#[derive(Clone, Default)]
pub struct Metrics(BTreeMap<String, f64>);

#[derive(Clone, Copy)]
pub struct Series<'a>(&'a str);

impl<'a> Series<'a> {
    /// Empty if it has none.
    pub fn label(self, name: &str) -> &'a str {
        let mut pairs = self.0.split_once('{').unwrap_or_default().1.split("\",");
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\"")).unwrap_or_default().trim_end_matches("\"}")
    }
}

impl Metrics {
    pub async fn of_api_server(api: &Api, names: &[&str]) -> Result<Self, Failure> {
        let (mut body, mut lines, mut all) =
            (api.open("/metrics", "text/plain").await?, Lines::up_to(1_024), Self::default());
        while let Some(chunk) = body.chunk_in_time().await? {
            lines.feed(&chunk).iter().for_each(|line| all.add(line, names));
        }
        Ok(all)
    }

    pub fn parse(page: &str, names: &[&str]) -> Self {
        let mut all = Self::default();
        page.lines().for_each(|line| all.add(line, names));
        all
    }

    fn add(&mut self, line: &str, names: &[&str]) {
        let name = line.split(['{', ' ']).next().unwrap_or_default();
        if let Some((series, value)) = line.rsplit_once(' ').filter(|_| name == STARTED || names.contains(&name)) {
            self.0
                .extend(value.parse().ok().filter(|value: &f64| value.is_finite()).map(|value| (clean(series), value)));
        }
    }

    pub fn started(&self) -> Option<Time> {
        Time::from_second(*self.0.get(STARTED)? as i64).ok()
    }

    /// How much each counter has risen. `None` if another process gave the earlier sample.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let rise = |(series, value): (&String, &f64)| {
            (series.clone(), (value - earlier.0.get(series).unwrap_or(&0.0)).max(0.0))
        };
        (self.started() == earlier.started()).then(|| Self(self.0.iter().map(rise).collect()))
    }

    pub fn series<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (Series<'a>, f64)> {
        let from_name = self.0.range(name.to_owned()..).take_while(move |(series, _)| series.starts_with(name));
        from_name
            .filter(move |(series, _)| series.split('{').next() == Some(name))
            .map(|(series, value)| (Series(series), *value))
    }

    pub fn sum(&self, name: &str, counts: impl Fn(Series) -> bool) -> f64 {
        self.series(name).filter(|(series, _)| counts(*series)).fold(0.0, |sum, (_, value)| sum + value)
    }

    /// The sums above zero, by what `key` gives for each series that counts.
    pub fn by<'a, K: Ord>(&'a self, name: &'a str, key: impl Fn(Series<'a>) -> Option<K>) -> BTreeMap<K, f64> {
        let mut sums = BTreeMap::new();
        for (key, value) in self
            .series(name)
            .filter(|(_, value)| *value > 0.0)
            .filter_map(|(series, value)| Some((key(series)?, value)))
        {
            *sums.entry(key).or_default() += value;
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_are_compared_only_within_one_process() {
        let page = |start, calls| {
            let text = format!(
                "# HELP calls\n{STARTED} {start}\ncalls{{name=\"a,b\",code=\"500\"}} {calls}\ncalls_other 9\ncalls{{code=\"200\"}} NaN"
            );
            Metrics::parse(&text, &["calls", "calls_other"])
        };
        let rise = page(1, 7).since(&page(1, 5)).unwrap();
        assert_eq!(rise.by("calls", |it| Some((it.label("name"), it.label("code")))), [(("a,b", "500"), 2.0)].into());
        assert!(page(2, 7).since(&page(1, 5)).is_none());
    }
}
