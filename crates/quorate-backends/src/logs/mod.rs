//! Log lines from pods, nodes, cluster Events and local files.

mod cursor;
mod events;
pub mod file;
pub mod host;
pub mod journal;
pub mod line;
mod period;
mod pod;
mod removal;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

pub use cursor::Cursors;
pub use events::follow_events;
pub use file::follow_file;
pub use host::{ON_HOSTS, follow_host, previous_on_host, sessions_removed_on_host};
pub use journal::follow_journal;
pub use line::{line, marker};
pub use pod::{follow_container, last_lines, previous_container, scan, sessions_removed_at};

use super::Sink;
use quorate_core::model::{Event, Failure, LogLine, LogOrigin, LogSourceState, Time, text};

const MAX_LINE: usize = 8 << 10;

/// How much of each source to read.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub tail: usize,
    /// Earlier lines are left out.
    pub since: Option<Time>,
    pub follow: bool,
    /// Read each container's previous run instead.
    pub previous: bool,
    /// Lines a second from one source. The rest are dropped, and the drop is marked.
    pub rate_limit: Option<usize>,
}

/// Where one source sends its lines and its state.
pub struct LogSink {
    name: String,
    extent: Extent,
    lines: mpsc::Sender<LogLine>,
    sink: Sink,
    window: (Instant, usize),
    dropped: Option<(Arc<LogOrigin>, usize, Time)>,
    own_traces: line::OwnTraces,
    keys: line::KeyFilter,
    period: Option<period::Period>,
}

impl LogSink {
    pub fn new(name: String, extent: Extent, lines: mpsc::Sender<LogLine>, sink: Sink) -> Self {
        let (own_traces, keys) = Default::default();
        let period = extent.since.map(|since| period::Period::new(since, extent.tail));
        Self { name, extent, lines, sink, window: (Instant::now(), 0), dropped: None, own_traces, keys, period }
    }

    async fn line(&mut self, line: LogLine) {
        if !line.marker && !self.is_in_period(&line.origin, line.time).await {
            // The next line may be the end of a key that begins here.
            self.keys.apply(line);
        } else if self.has_room(&line.origin, line.time).await {
            let _ = self.lines.send(self.keys.apply(line)).await;
        }
    }

    /// A line that is dropped is not looked into, so a flood costs little.
    async fn text(&mut self, origin: &Arc<LogOrigin>, time: Time, text: &str) {
        let (is_wanted, is_own) = (self.is_in_period(origin, time).await, self.own_traces.holds(text));
        if is_wanted && !is_own && self.has_room(origin, time).await {
            let _ = self.lines.send(self.keys.apply(line(origin, time, text))).await;
        }
    }

    async fn is_in_period(&mut self, origin: &Arc<LogOrigin>, time: Time) -> bool {
        let Some(period) = &mut self.period else { return true };
        if let Some(cut) = period.count(origin, time) {
            let _ = self.lines.send(cut).await;
        }
        period.includes(time)
    }

    async fn has_room(&mut self, origin: &Arc<LogOrigin>, time: Time) -> bool {
        if self.window.0.elapsed() > Duration::from_secs(1) {
            self.window = (Instant::now(), 0);
            self.report_dropped().await;
        }
        self.window.1 += 1;
        let is_over = self.extent.rate_limit.is_some_and(|limit| self.window.1 > limit.max(self.extent.tail));
        if is_over {
            let earlier = self.dropped.take().map_or(0, |(_, count, _)| count);
            self.dropped = Some((origin.clone(), earlier + 1, time));
        }
        !is_over
    }

    /// Marks the lines dropped so far. Sources call it when they fall quiet, too.
    async fn report_dropped(&mut self) {
        if let Some((origin, count, at)) = self.dropped.take() {
            let note = format!("{} dropped: too many a second", text::count(count, "line"));
            let _ = self.lines.send(marker(&origin, at, &note)).await;
        }
    }

    async fn mark(&mut self, origin: &Arc<LogOrigin>, note: &str) {
        self.report_dropped().await;
        let _ = self.lines.send(marker(origin, Time::now(), note)).await;
    }

    /// How a source that is not followed has ended.
    async fn finish(&self, outcome: Result<(), Failure>) {
        self.state(outcome.map_or_else(LogSourceState::Failed, |()| LogSourceState::Finished)).await;
    }

    async fn state(&self, state: LogSourceState) {
        self.sink.send(Event::LogSource(self.name.clone(), state)).await;
    }
}
