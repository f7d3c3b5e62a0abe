//! What a screen shows, separate from how it is drawn.

use quorate_core::model::text::age;
use quorate_core::model::{Failure, Freshness, ObjectRef, Problem, Time};

use super::screen::Screen;
use super::text_layout::wrap;
use crate::config::theme::Tone;

#[derive(Default, PartialEq)]
pub enum Badge {
    #[default]
    None,
    /// With what follows the word `live`.
    Live(String),
    Text(Tone, String),
}

impl Badge {
    pub fn shown(&self) -> Option<(Tone, String)> {
        match self {
            Self::None => None,
            Self::Live(rest) => Some((Tone::Faint, format!("live{rest}"))),
            Self::Text(tone, text) => Some((*tone, text.clone())).filter(|_| !text.is_empty()),
        }
    }
}

#[derive(Default)]
pub struct Content {
    pub title: String,
    /// The verdict, in a symbol and a few words.
    pub tone: Tone,
    pub headline: String,
    /// How fresh it is.
    pub badge: Badge,
    /// Lines above the table.
    pub preface: Vec<(Tone, String)>,
    pub sparkline: Option<Sparkline>,
    /// Empty for running text, which scrolls but has no cursor.
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// How many more there are before `rows` and after them, too far from the cursor to be worth making.
    pub unmade: (usize, usize),
    pub hide_header: bool,
    pub wrap: bool,
    /// A cell keeps its end when it is cut.
    pub clip_middle: bool,
    /// The cursor stays on the last row.
    pub follow: bool,
    pub object: Option<ObjectRef>,
    /// What `copy` takes, if not the row.
    pub clipboard: Option<String>,
    /// Where running text is wrapped.
    pub width: usize,
}

pub struct Sparkline {
    /// What it shows, with its span and its scale.
    pub label: String,
    /// Oldest first.
    pub points: Vec<Option<usize>>,
    /// Hidden if the pane is too narrow.
    pub caption: String,
}

#[derive(Clone, Copy)]
pub struct Column {
    pub title: &'static str,
    /// On a narrow screen the highest goes first. Rank 0 always stays.
    pub rank: u8,
}

#[derive(Default)]
pub struct Row {
    /// The cursor holds on to this, not to a position.
    pub key: String,
    pub tone: Tone,
    /// A single one spans the whole table.
    pub cells: Vec<String>,
    pub opens: Option<Screen>,
    pub object: Option<ObjectRef>,
}

impl Row {
    pub fn new(key: impl Into<String>, tone: Tone, cells: impl Into<Vec<String>>) -> Self {
        Self { key: key.into(), tone, cells: cells.into(), opens: None, object: None }
    }

    pub fn opening(self, screen: impl Into<Option<Screen>>) -> Self {
        Self { opens: screen.into(), ..self }
    }

    pub fn about(self, object: impl Into<Option<ObjectRef>>) -> Self {
        Self { object: object.into(), ..self }
    }
}

/// Where a table's cursor is, and how many rows around it may be drawn.
#[derive(Clone, Copy)]
pub struct Focus<'a> {
    pub key: Option<&'a str>,
    pub index: usize,
    pub reach: usize,
}

pub fn columns<const N: usize>(titles: [&'static str; N], ranks: [u8; N]) -> Vec<Column> {
    titles.into_iter().zip(ranks).map(|(title, rank)| Column { title, rank }).collect()
}

pub fn problem_tone(problem: Problem) -> Tone {
    if problem.is_absence() { Tone::Absent } else { Tone::Unknown }
}

impl Content {
    pub fn titled(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub fn table<const N: usize>(title: impl Into<String>, headings: [&'static str; N], ranks: [u8; N]) -> Self {
        Self { columns: columns(headings, ranks), ..Self::titled(title) }
    }

    pub fn text(title: impl Into<String>, width: usize) -> Self {
        Self { width, ..Self::titled(title) }
    }

    /// Makes the rows that are in reach of the cursor, or all if there is no `focus`.
    pub fn fill<T>(
        &mut self,
        items: &[T],
        focus: Option<Focus>,
        has_key: impl Fn(&T, &str) -> bool,
        row: impl Fn(&T) -> Row,
    ) {
        let made = focus.map_or(0..items.len(), |Focus { key, index, reach }| {
            let has_moved = key.filter(|key| !self.follow && !items.get(index).is_some_and(|item| has_key(item, key)));
            let found = has_moved.and_then(|key| items.iter().position(|item| has_key(item, key)));
            let centre = found.unwrap_or(if self.follow { items.len() } else { index.min(items.len()) });
            centre.saturating_sub(reach)..items.len().min(centre + reach)
        });
        self.unmade = (made.start, items.len() - made.end);
        self.rows = items[made].iter().map(row).collect();
    }

    /// With those that were not made.
    pub fn row_count(&self) -> usize {
        self.unmade.0 + self.rows.len() + self.unmade.1
    }

    pub fn row(&self, index: usize) -> Option<&Row> {
        self.rows.get(index.checked_sub(self.unmade.0)?)
    }

    pub fn verdict(&mut self, tone: Tone, headline: impl Into<String>) {
        (self.tone, self.headline) = (tone, headline.into());
    }

    pub fn with_verdict(self, tone: Tone, headline: impl Into<String>) -> Self {
        Self { tone, headline: headline.into(), ..self }
    }

    pub fn with_failure(mut self, tone: Tone, headline: &str, failure: &Failure) -> Self {
        self.explain(failure);
        self.with_verdict(tone, headline)
    }

    /// Adds a line to the preface.
    pub fn note(&mut self, tone: Tone, line: impl Into<String>) {
        self.preface.push((tone, line.into()));
    }

    pub fn explain(&mut self, failure: &Failure) {
        let mut letters = failure.detail.chars();
        // Names such as etcd, and URLs, keep their spelling.
        let plain_word = ["the ", "no ", "found "].iter().any(|word| failure.detail.starts_with(word));
        let first = letters.next().map(|c| if plain_word { c.to_ascii_uppercase() } else { c });
        self.note(Tone::Plain, format!("{}.", first.into_iter().chain(letters).collect::<String>()));
        self.note(Tone::Faint, &failure.next_step);
    }

    /// Sets the badge. Where the data cannot be trusted, that overrules the verdict.
    pub fn qualify(&mut self, freshness: &Freshness, now: Time) {
        match freshness {
            Freshness::Live => self.badge = Badge::Live(String::new()),
            Freshness::Slow { latency, throttled } => {
                let late = if latency.as_secs() > 0 { format!(" {}s", latency.as_secs()) } else { String::new() };
                self.badge =
                    Badge::Text(Tone::Warning, format!("slow{late}{}", if *throttled { ", throttled" } else { "" }));
            }
            Freshness::Stale { since, .. } => self.mark_stale(format!("stale {}", age(*since, now))),
            Freshness::Loading => self.verdict(Tone::Loading, "loading"),
            Freshness::Failed(failure) => self.fail(failure),
        }
    }

    /// The source could not be read: that is the verdict, and the preface says why.
    pub fn fail(&mut self, failure: &Failure) {
        self.verdict(problem_tone(failure.problem), failure.problem.label());
        self.explain(failure);
    }

    /// It was true once. Only what is critical keeps its weight.
    pub fn mark_stale(&mut self, badge: String) {
        self.badge = Badge::Text(Tone::Stale, badge);
        if self.tone != Tone::Critical && !self.headline.starts_with("was: ") {
            self.verdict(Tone::Stale, format!("was: {}", self.headline));
        }
        self.rows.iter_mut().filter(|row| row.tone == Tone::Fine).for_each(|row| row.tone = Tone::Stale);
    }

    /// Adds running text. Lines after the first hang under `lead`.
    pub fn write(&mut self, tone: Tone, lead: &str, text: &str) {
        let indent = lead.chars().count();
        for (i, line) in wrap(text, self.width.saturating_sub(indent)).into_iter().enumerate() {
            self.add_line(tone, format!("{:indent$}{line}", if i == 0 { lead } else { "" }));
        }
    }

    /// As it is, with its spaces.
    pub fn add_line(&mut self, tone: Tone, line: String) {
        self.rows.push(Row::new(self.rows.len().to_string(), tone, [line]));
    }

    pub fn section(&mut self, heading: &str) {
        self.write(Tone::Plain, "", "");
        self.write(Tone::Heading, "", heading);
    }
}
