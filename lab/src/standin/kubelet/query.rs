//! The query string of a request to the kubelet.

use anyhow::{Context, Result};
use hyper::Uri;

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(uri: &Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn flag(&self, key: &str) -> bool {
        self.all(key).any(|value| matches!(value, "1" | "true"))
    }

    pub fn parsed<T: std::str::FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.all(key).next().map(|value| value.parse().ok().with_context(|| format!("invalid {key}"))).transpose()
    }
}
