//! What a container runtime would keep: the log of the current run and of the one before it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use jiff::Timestamp;
use tokio::sync::Notify;

const KEPT_LINES: usize = 200_000;

pub struct Line {
    pub time: Timestamp,
    pub text: String,
}

/// One run of a container.
pub struct Run {
    pub id: String,
    pub started: Timestamp,
    pub finished: Cell<Option<Timestamp>>,
    /// Wakes followers on a new line and at the end.
    pub changed: Notify,
    lines: RefCell<VecDeque<Line>>,
    written: Cell<usize>,
}

impl Run {
    fn new() -> Rc<Self> {
        Rc::new(Self {
            id: format!("containerd://{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..)),
            started: Timestamp::now(),
            finished: Cell::default(),
            changed: Notify::new(),
            lines: RefCell::default(),
            written: Cell::default(),
        })
    }

    /// The number of lines ever written, which is also the position of the next one.
    pub fn written(&self) -> usize {
        self.written.get()
    }

    /// Visits up to `limit` of the lines still kept from `position` on, and returns the position after them.
    pub fn read(&self, position: usize, limit: usize, visit: impl FnMut(&Line)) -> usize {
        let lines = self.lines.borrow();
        let dropped = self.written() - lines.len();
        let start = position.saturating_sub(dropped);
        let end = lines.len().min(start + limit);
        lines.range(start..end).for_each(visit);
        dropped + end
    }
}

pub struct Container {
    current: RefCell<Rc<Run>>,
    previous: RefCell<Option<Rc<Run>>>,
    pub restarts: Cell<u32>,
    pub ready: Cell<bool>,
}

impl Container {
    pub fn new() -> Rc<Self> {
        let current = RefCell::new(Run::new());
        Rc::new(Self { current, previous: RefCell::default(), restarts: Cell::new(0), ready: Cell::new(true) })
    }

    pub fn current(&self) -> Rc<Run> {
        self.current.borrow().clone()
    }

    pub fn previous(&self) -> Option<Rc<Run>> {
        self.previous.borrow().clone()
    }

    pub fn log(&self, text: impl Into<String>) {
        let run = self.current();
        let mut lines = run.lines.borrow_mut();
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(Line { time: Timestamp::now(), text: text.into() });
        run.written.update(|written| written + 1);
        run.changed.notify_waiters();
    }

    pub fn restart(&self) {
        let ended = self.current.replace(Run::new());
        ended.finished.set(Some(Timestamp::now()));
        ended.changed.notify_waiters();
        self.previous.replace(Some(ended));
        self.restarts.update(|restarts| restarts + 1);
    }
}
