//! Who fills the API server's priority levels, from the dumps of API Priority and Fairness.

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_core::analysis::Facts;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, LastChange, Time, World, json};
use quorate_core::sources::api_load::{CROWD, Client, FlowSchema, PriorityLevel};
use quorate_core::sources::throttles::THROTTLE_PREFIX;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::rejections::RareRejections;
use super::{Access, Answers, Poll, seconds};
use crate::kubernetes::Api;

const SAMPLES: usize = 4;
const LISTS_OF_EACH: usize = 4;
/// A busy cluster always has many requests in flight.
const LOOK_AT_BUSY_EVERY: Duration = seconds(60);

#[derive(Default)]
pub struct ApiLoad {
    /// By priority level.
    rejected: Option<BTreeMap<String, usize>>,
    rare: RareRejections,
    found: BTreeMap<String, Time>,
    found_nothing_at: Option<Instant>,
}

/// A line of a dump, by its columns' titles.
type Row = BTreeMap<String, String>;

fn field<'a>(row: &'a Row, title: &str) -> &'a str {
    row.get(title).map_or("", String::as_str)
}

fn number(row: &Row, title: &str) -> usize {
    field(row, title).parse().unwrap_or(0)
}

async fn dump(api: &Api, name: &str) -> Result<Vec<Row>, Failure> {
    let page = api.get(&format!("/debug/api_priority_and_fairness/{name}")).await?;
    let page = String::from_utf8_lossy(&page);
    let mut lines = page.lines().map(|line| line.split(',').map(|cell| clean(cell.trim())));
    let titles: Vec<_> = lines.next().into_iter().flatten().collect();
    let rows = lines.map(|cells| titles.iter().cloned().zip(cells).collect());
    // A throttled client waits because someone wants it to, and has a finding of its own.
    Ok(rows.filter(|row| !field(row, "PriorityLevelName").starts_with(THROTTLE_PREFIX)).collect())
}

fn rejections(levels: &[Row]) -> BTreeMap<String, usize> {
    levels.iter().map(|row| (field(row, "PriorityLevelName").into(), number(row, "RejectedRequests"))).collect()
}

impl Poll for ApiLoad {
    type Answer = PriorityLevel;
    type Question = ();

    fn question(&mut self, _: &Facts) -> Option<()> {
        Some(())
    }

    fn pause(&self, _: &Facts, _: Duration) -> Duration {
        seconds(if self.rare.is_undecided() { 1 } else { 5 })
    }

    fn is_undecided(&self, _: &Facts) -> bool {
        self.found.is_empty() && self.rare.is_undecided()
    }

    async fn read(&mut self, access: &Access, _: &World, (): &()) -> Answers<Self> {
        let api = access.api()?;
        let levels = dump(api, "dump_priority_levels").await?;
        let (before, earlier) = (rejections(&levels), self.rejected.take().unwrap_or_default());
        let risen = |level: &String, from: &BTreeMap<String, usize>, to: &BTreeMap<String, usize>| {
            to.get(level).unwrap_or(&0).saturating_sub(*from.get(level).unwrap_or(&0))
        };
        let looks_at_busy = self.found_nothing_at.is_none_or(|at| at.elapsed() > LOOK_AT_BUSY_EVERY);
        let is_crowded = |row: &Row| {
            number(row, "WaitingRequests") > 0 || (looks_at_busy && number(row, "ExecutingRequests") >= CROWD)
        };
        self.rejected = Some(before.clone());
        self.rare.note(&before, Instant::now());
        let is_calm = |level: &String| risen(level, &earlier, &before) == 0 && self.rare.per_second(level).is_none();
        if !levels.iter().any(is_crowded) && before.keys().all(is_calm) {
            self.found.clear();
            return Ok(Vec::new());
        }
        let (began, mut samples) = (Instant::now(), Vec::new());
        let requests = || dump(api, "dump_requests?includeRequestDetails=1");
        while samples.is_empty() || (samples.len() < SAMPLES - 1 && began.elapsed() < seconds(1)) {
            samples.push(tokio::join!(requests(), sleep(Duration::from_millis(600))).0?);
        }
        let (last, levels_after) = tokio::try_join!(requests(), dump(api, "dump_priority_levels"))?;
        samples.push(last);
        let after = rejections(&levels_after);
        self.rare.note(&after, Instant::now());
        let mut found = Vec::new();
        for name in after.keys() {
            let in_both = |title| {
                let own = |rows: &[Row]| {
                    rows.iter().find(|row| field(row, "PriorityLevelName") == name).map_or(0, |row| number(row, title))
                };
                own(&levels).min(own(&levels_after))
            };
            // One burst is not a pattern.
            let rejected = if risen(name, &earlier, &before) >= 2 { risen(name, &before, &after) } else { 0 };
            let level = PriorityLevel {
                name: name.clone(),
                since: self.found.get(name).copied().unwrap_or_else(Time::now),
                waiting: in_both("WaitingRequests").min(fewest(&samples, |row| is_in(row, name) && is_waiting(row))),
                rejected_per_second: ((rejected as f64 * 10.0 / began.elapsed().as_secs_f64()).ceil() / 10.0)
                    .max(self.rare.per_second(name).unwrap_or(0.0)),
                clients: clients(&samples, name, in_both("ExecutingRequests")),
                schemas: Vec::new(),
            };
            let is_notable = level.waiting > 0
                || level.rejected_per_second > 0.0
                || level.clients.first().is_some_and(|it| it.lists >= CROWD);
            found.extend(is_notable.then_some(level));
        }
        self.found = found.iter().map(|level| (level.name.clone(), level.since)).collect();
        (self.rejected, self.found_nothing_at) = (Some(after), found.is_empty().then(Instant::now));
        // A storm needs no more explaining, and each request costs.
        if found.iter().any(|level| level.clients.first().is_none_or(|it| it.lists < CROWD)) {
            let schemas = flow_schemas(api).await;
            found.iter_mut().for_each(|level| {
                level.schemas = json::items(&schemas["items"]).iter().filter_map(|it| schema(it, &level.name)).collect()
            });
        }
        Ok(found)
    }
}

fn is_in(row: &Row, level: &str) -> bool {
    field(row, "PriorityLevelName") == level
        && field(row, "Verb") != "watch"
        && !field(row, "APIPath").starts_with("/debug/")
}

fn is_waiting(row: &Row) -> bool {
    !field(row, "RequestIndexInQueue").starts_with('-')
}

fn fewest(samples: &[Vec<Row>], counts: impl Fn(&Row) -> bool) -> usize {
    samples.iter().map(|rows| rows.iter().filter(|row| counts(row)).count()).min().unwrap_or(0)
}

fn user(row: &Row) -> &str {
    Some(field(row, "UserName")).filter(|name| !name.starts_with("system:node:")).unwrap_or("system:nodes")
}

/// A client that starts, as quorate does, lists each of many resources once, and those lists pile up if etcd stalls.
fn repeated_lists<'a>(rows: impl Iterator<Item = &'a Row>) -> usize {
    let mut by_resource = BTreeMap::<_, usize>::new();
    rows.filter(|row| field(row, "Verb") == "list")
        .for_each(|row| *by_resource.entry(field(row, "Resource")).or_default() += 1);
    let all = by_resource.values().sum();
    if all >= by_resource.len() * LISTS_OF_EACH { all } else { by_resource.into_values().max().unwrap_or(0) }
}

fn clients(samples: &[Vec<Row>], level: &str, executing: usize) -> Vec<Client> {
    let mut asked: BTreeMap<&str, BTreeMap<(&str, &str), usize>> = BTreeMap::new();
    for row in samples.iter().flatten().filter(|row| is_in(row, level) && !user(row).is_empty()) {
        *asked.entry(user(row)).or_default().entry((field(row, "Verb"), field(row, "Resource"))).or_default() += 1;
    }
    let client = |(name, asks): (&str, BTreeMap<(&str, &str), usize>)| Client {
        user: name.into(),
        requests: asks.values().sum::<usize>().div_ceil(samples.len()),
        lists: samples
            .iter()
            .map(|rows| repeated_lists(rows.iter().filter(|row| is_in(row, level) && user(row) == name)))
            .min()
            .unwrap_or(0),
        asks: asks
            .into_iter()
            .max_by_key(|(_, count)| *count)
            .map(|((verb, resource), _)| format!("{verb} {resource}"))
            .unwrap_or_default(),
    };
    let mut all: Vec<_> = asked.into_iter().map(client).collect();
    all.sort_by_key(|client| std::cmp::Reverse(client.requests));
    // Older API servers list only the requests that wait. Queuing is fair, so those are of the client that fills the level.
    let (total, has_only_waiting) =
        (all.iter().map(|it| it.requests).sum(), fewest(samples, |row| is_in(row, level) && !is_waiting(row)) == 0);
    if let Some(first) =
        all.first_mut().filter(|it| has_only_waiting && it.lists >= LISTS_OF_EACH && it.requests * 2 > total)
    {
        (first.lists, first.requests) = (first.lists + executing, first.requests + executing);
    }
    all.truncate(20);
    all
}

/// They only add evidence.
async fn flow_schemas(api: &Api) -> Value {
    for version in ["v1", "v1beta3", "v1beta2", "v1beta1"] {
        match api.json(&format!("/apis/flowcontrol.apiserver.k8s.io/{version}/flowschemas?resourceVersion=0")).await {
            Ok(None) => {}
            outcome => return outcome.ok().flatten().unwrap_or_default(),
        }
    }
    Value::Null
}

fn schema(object: &Value, level: &str) -> Option<FlowSchema> {
    (object["spec"]["priorityLevelConfiguration"]["name"] == level).then_some(())?;
    let name_of = |subject: &Value| {
        let account = &subject["serviceAccount"];
        let of_account = || {
            Some(format!(
                "system:serviceaccount:{}:{}",
                json::text(&account["namespace"])?,
                json::text(&account["name"])?
            ))
        };
        json::text(&subject["user"]["name"]).or_else(|| json::text(&subject["group"]["name"])).or_else(of_account)
    };
    let subjects = json::items(&object["spec"]["rules"])
        .iter()
        .flat_map(|rule| json::items(&rule["subjects"]))
        .filter_map(name_of)
        .collect();
    let is_built_in = object["metadata"]["annotations"]["apf.kubernetes.io/autoupdate-spec"] == "true";
    Some(FlowSchema {
        name: json::key(object),
        subjects,
        changed: LastChange::of(object, "/f:spec").filter(|_| !is_built_in),
    })
}

#[test]
fn one_list_of_each_resource_is_no_storm() {
    let lists = |resources: usize, each: usize| {
        let row =
            |n: usize| Row::from([("Verb".into(), "list".into()), ("Resource".into(), (n % resources).to_string())]);
        repeated_lists(Vec::from_iter((0..resources * each).map(row)).iter())
    };
    assert_eq!([lists(20, 1), lists(1, 20), lists(5, 4)], [1, 20, 20]);
}

#[test]
fn requests_that_run_unlisted_count_for_the_client_that_waits() {
    let lists = |places: &[&str]| {
        let row = |place: &&str| {
            let cells =
                [("PriorityLevelName", "low"), ("UserName", "a"), ("Verb", "list"), ("RequestIndexInQueue", place)];
            cells.into_iter().map(|(title, cell)| (title.into(), cell.into())).collect()
        };
        clients(&[places.iter().map(row).collect()], "low", 25)[0].lists
    };
    assert_eq!([lists(&["0"; 4]), lists(&["0"]), lists(&["0", "0", "0", "-1"])], [29, 1, 4]);
}
