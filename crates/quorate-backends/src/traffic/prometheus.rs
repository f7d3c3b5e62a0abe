//! Instant queries. Anything but one fresh, finite number is not an answer.

use std::sync::LazyLock;
use std::time::Duration;

use quorate_core::model::{Failure, Problem, Prometheus, invalid};
use regex::Regex;
use serde_json::Value;

use crate::http;
use crate::json::items;
use crate::kubernetes::encode;
use crate::text_file::read_text;

const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SAMPLE_AGE_SECONDS: f64 = 120.0;
const OPERATORS: [&str; 12] =
    ["and", "or", "unless", "bool", "offset", "atan2", "group_left", "group_right", "inf", "nan", "Inf", "NaN"];

/// Only its group is a selector. The other branches step over strings, ranges, label lists, calls and numbers.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let string = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"#;
    let (name, matchers) = ("[a-zA-Z_:][a-zA-Z0-9_:]*", format!(r#"\{{(?:{string}|[^}}"'`])*\}}"#));
    let labels = format!(r"(?:{name}\s+)?(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)");
    Regex::new(&format!(
        r"{string}|\[[^\]]*\]|{labels}|{name}\s*\(|[0-9.][0-9a-zA-Z_.]*|({name}(?:\s*{matchers})?|{matchers})"
    ))
    .ok()
});

fn no_data(detail: impl AsRef<str>) -> Failure {
    Failure::new(Problem::NoData, detail, "Try the query in Prometheus.")
}

pub async fn value(source: &Prometheus, query: &str) -> Result<f64, Failure> {
    let token = source.token_file.as_deref().map(read_text).transpose()?;
    let bearer = token.map(|token| format!("Bearer {}", token.trim()));
    let headers = Vec::from_iter(bearer.as_deref().map(|bearer| ("authorization", bearer)));
    // A proxy in front of it may want a key in the query.
    let (base, own) = source.url.split_once('?').unwrap_or((source.url.as_str(), ""));
    let separator = if own.is_empty() { "" } else { "&" };
    let url = format!("{}/api/v1/query?query={}{separator}{own}", base.trim_end_matches('/'), encode(query));
    let (status, body) = http::get("Prometheus", &url, &headers, REPLY_TIMEOUT).await?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    if answer["status"] != "success" {
        let problem = if status >= 500 { Problem::Unreachable } else { Problem::Unreadable };
        let said = answer["error"].as_str().unwrap_or("that is not its API");
        let detail = format!("Prometheus answers {status}: {said}");
        return Err(Failure::new(problem, detail, "Check the URL and the query."));
    }
    let result = &answer["data"]["result"];
    let sample = match (answer["data"]["resultType"].as_str(), items(result)) {
        (Some("scalar"), _) => result,
        (Some("vector"), [only]) => &only["value"],
        (Some("vector"), []) => return Err(no_data("the query matches nothing")),
        (Some("vector"), several) => return Err(no_data(format!("the query gives {} series, not one", several.len()))),
        _ => return Err(invalid("the query gives a range, not a number", "Wrap it in rate().")),
    };
    let spelled = sample[1].as_str().unwrap_or_default();
    let number = spelled.parse::<f64>().ok().filter(|value| value.is_finite());
    number.ok_or_else(|| no_data(format!("the query gives {spelled}")))
}

pub fn selectors(query: &str) -> Vec<&str> {
    let found = TOKEN.iter().flat_map(|token| token.captures_iter(query)).filter_map(|it| Some(it.get(1)?.as_str()));
    found.filter(|name| !OPERATORS.contains(name)).collect()
}

/// A result is always stamped "now", even one from samples that are minutes old. So we ask of the series under it,
/// on Prometheus' own clock. One that does not exist says nothing: an error counter may be born with the first error.
pub async fn check_freshness(source: &Prometheus, step_began: Duration) -> Result<(), Failure> {
    let (seconds, mut exists) = (step_began.as_secs_f64(), false);
    for selector in selectors(&source.query) {
        let age = match value(source, &format!("time() - max(timestamp({selector}))")).await {
            Err(failure) if failure.problem == Problem::NoData => continue,
            age => age?,
        };
        if age > (seconds / 2.0).clamp(1.5, MAX_SAMPLE_AGE_SECONDS) {
            return Err(no_data(format!("the newest sample of {selector} is {age:.0} s old")));
        }
        let since = format!("max(count_over_time({selector}[{}ms])) or vector(0)", step_began.as_millis().max(1));
        if value(source, &since).await? < 2.0 {
            return Err(no_data(format!("{selector} has fewer than 2 samples since this step began")));
        }
        exists = true;
    }
    exists.then_some(()).ok_or_else(|| no_data("no series under the query has a current sample"))
}

#[cfg(test)]
mod tests {
    use super::selectors;

    #[test]
    fn the_series_under_a_query_are_found() {
        let ratio = r#"sum by (job) (rate(http_total{code=~"5..", p="a}b"}[1m] offset 5m)) / on(job) group_left() sum(x:y) by (job)"#;
        assert_eq!(selectors(ratio), [r#"http_total{code=~"5..", p="a}b"}"#, "x:y"]);
        assert_eq!(selectors(r#"label_replace({job='a'}, "b", "c", "d", "e") > bool 1e3 or vector(0)"#), ["{job='a'}"]);
        assert_eq!(selectors("online_users unless on (a) by_zone"), ["online_users", "by_zone"]);
    }
}
