//! Waiting for conditions.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

pub const POLL: Duration = Duration::from_millis(50);
/// Generous, because several labs may be starting on a small machine.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Repeats `attempt` until it succeeds. Giving up reports its last error.
pub async fn until<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    within(TIMEOUT, what, attempt).await
}

pub async fn within<T>(time_limit: Duration, what: &str, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut last = anyhow!("no answer");
    let attempts = async {
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => last = error,
            }
            sleep(POLL).await;
        }
    };
    let outcome = timeout(time_limit, attempts).await;
    outcome.map_err(|_| last.context(format!("gave up waiting for {what} after {} s", time_limit.as_secs())))
}
