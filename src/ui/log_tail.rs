//! The merged log: bounded, in time order, with repeats folded.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use quorate_core::model::{Level, LogLine, Time, seconds_between};

const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;
const FOLD_WITHIN_SECONDS: f64 = 10.0;

#[derive(Clone)]
struct Entry {
    serial: u64,
    /// Its time, unless a fast clock put that in the future, where it would sit on the last row.
    order: Time,
    line: Arc<LogLine>,
}

#[derive(Default)]
pub struct LogTail {
    entries: VecDeque<Entry>,
    bytes: usize,
    received: u64,
    /// What was there at the pause, and how many lines had come by then.
    frozen: Option<(VecDeque<Entry>, u64)>,
    pub level: Level,
    pub wrap: bool,
    pub unfolded: bool,
    /// The last answer of `groups`, which most frames can use again.
    grouped: RefCell<Option<(Grouping, Rc<[Group]>)>>,
}

/// The lines received, the level, whether unfolded, and the search.
type Grouping = (u64, Level, bool, String);

/// Lines that say the same thing at about the same time.
pub struct Group {
    pub serial: u64,
    pub lines: Vec<Arc<LogLine>>,
}

impl LogTail {
    /// Empty, and set up as the other is.
    pub fn like(other: &Self) -> Self {
        Self { level: other.level, wrap: other.wrap, unfolded: other.unfolded, ..Self::default() }
    }

    pub fn push(&mut self, line: LogLine, now: Time) {
        self.received += 1;
        self.bytes += line.text.len();
        let entry = Entry { serial: self.received, order: line.time.min(now), line: Arc::new(line) };
        self.entries.insert(self.entries.partition_point(|other| other.order <= entry.order), entry);
        while self.entries.len() > MAX_LINES || self.bytes > MAX_BYTES {
            self.bytes -= self.entries.pop_front().map_or(self.bytes, |oldest| oldest.line.text.len());
        }
    }

    /// Lines that had to make room.
    pub fn evicted(&self) -> usize {
        self.received as usize - self.entries.len()
    }

    pub fn pause(&mut self, paused: bool) {
        self.frozen = paused.then(|| self.frozen.take().unwrap_or_else(|| (self.entries.clone(), self.received)));
    }

    /// While paused, the number of lines that have come since.
    pub fn waiting(&self) -> Option<usize> {
        self.frozen.as_ref().map(|(_, then)| (self.received - then) as usize)
    }

    pub fn raise_level(&mut self) {
        self.level = match self.level {
            Level::Debug => Level::Info,
            Level::Info => Level::Warning,
            Level::Warning => Level::Error,
            Level::Error => Level::Debug,
        };
    }

    pub fn groups(&self, search: &str) -> Rc<[Group]> {
        let received = self.frozen.as_ref().map_or(self.received, |(_, then)| *then);
        let grouping = (received, self.level, self.unfolded, search.to_owned());
        let mut last = self.grouped.borrow_mut();
        last.take_if(|(earlier, _)| *earlier != grouping);
        last.get_or_insert_with(|| (grouping, self.group(search).into())).1.clone()
    }

    /// The search sees every line, also those that folding would hide.
    fn group(&self, search: &str) -> Vec<Group> {
        let search = search.to_lowercase();
        let searched = |line: &LogLine| format!("{} {} {}", line.origin.source, line.origin.place, line.text);
        let found = |line: &LogLine| search.is_empty() || searched(line).to_lowercase().contains(&search);
        let is_shown = |line: &LogLine| (line.marker || line.level >= self.level) && found(line);
        let entries = self.frozen.as_ref().map_or(&self.entries, |(entries, _)| entries);
        let mut groups: Vec<Group> = Vec::new();
        let mut open = HashMap::new();
        for entry in entries.iter().filter(|entry| is_shown(&entry.line)) {
            match open.get(&entry.line.shape) {
                Some(&(i, began)) if !self.unfolded && seconds_between(began, entry.order) < FOLD_WITHIN_SECONDS => {
                    let group: &mut Group = &mut groups[i];
                    group.lines.push(entry.line.clone());
                }
                _ => {
                    open.insert(entry.line.shape, (groups.len(), entry.order));
                    groups.push(Group { serial: entry.serial, lines: vec![entry.line.clone()] });
                }
            }
        }
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_engine::log_line;

    fn push(tail: &mut LogTail, second: i64, text: &str) {
        tail.push(log_line(&Arc::default(), Time::from_second(second).unwrap(), text), Time::MAX);
    }

    fn texts(tail: &LogTail) -> Vec<String> {
        tail.groups("").iter().map(|group| format!("{}×{}", group.lines[0].text, group.lines.len())).collect()
    }

    #[test]
    fn late_lines_take_their_place_in_time_and_a_pause_holds_still() {
        let mut tail = LogTail::default();
        [(5, "b"), (1, "a"), (6, "a"), (60, "a")].into_iter().for_each(|(second, text)| push(&mut tail, second, text));
        tail.pause(true);
        push(&mut tail, 61, "c");
        assert_eq!((texts(&tail), tail.waiting()), (["a×2", "b×1", "a×1"].map(String::from).into(), Some(1)));
        tail.pause(false);
        assert_eq!(texts(&tail).last().unwrap(), "c×1");
    }

    #[test]
    fn memory_is_bounded_by_lines_and_by_bytes() {
        let line = log_line(&Arc::default(), Time::UNIX_EPOCH, "");
        for (length, kept) in [(1, MAX_LINES), (8 << 10, 1_024)] {
            let mut tail = LogTail::default();
            (0..12_000).for_each(|_| tail.push(LogLine { text: "x".repeat(length), ..line.clone() }, Time::MAX));
            assert_eq!((tail.entries.len(), tail.evicted()), (kept, 12_000 - kept));
        }
    }
}
