//! A walkthrough's step in words, the same for the console and a plain terminal.

use crate::model::{GuideStep, Judgement, Stage};

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Text,
    Alarm,
    Caution,
    Command,
    Condition(Judgement),
    Detail,
    /// From 1.
    Offer(usize),
    Aside,
}

pub struct Line {
    pub part: Part,
    pub text: String,
}

impl Line {
    pub fn lead(&self) -> String {
        match self.part {
            Part::Command => "  $ ".into(),
            Part::Condition(Judgement::Holds) => "yes  ".into(),
            Part::Condition(Judgement::Warns) => "warn ".into(),
            Part::Condition(Judgement::Awaited) => "...  ".into(),
            Part::Condition(Judgement::Unknown) => "?    ".into(),
            Part::Condition(Judgement::Fails) => "no   ".into(),
            Part::Detail => "     ".into(),
            Part::Offer(number) => format!("{number}) "),
            Part::Text | Part::Alarm | Part::Caution | Part::Aside => String::new(),
        }
    }
}

/// What is in the way comes first.
pub fn step_lines(step: &GuideStep) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut add = |part, text: String| lines.extend((!text.is_empty()).then_some(Line { part, text }));
    match (&step.remark, step.state) {
        (Some(why), Stage::Stopped) => add(Part::Alarm, format!("Stopped: {why}")),
        (remark, _) => add(Part::Caution, remark.clone().unwrap_or_default()),
    }
    if step.state != Stage::Stopped {
        if step.is_point_of_no_return {
            add(Part::Caution, "This is the point of no return.".into());
        }
        add(Part::Text, step.text.clone());
    }
    for (number, offer) in (1..).zip(&step.offers) {
        add(Part::Offer(number), offer.title.clone());
    }
    add(Part::Text, step.place.as_ref().map(|place| format!("On {place}:")).unwrap_or_default());
    step.commands.iter().for_each(|command| add(Part::Command, command.clone()));
    let mut conditions: Vec<_> = step.conditions.iter().collect();
    conditions.sort_by_key(|it| std::cmp::Reverse(it.verdict));
    for condition in conditions {
        add(Part::Condition(condition.verdict), condition.detail.clone());
        condition.more.iter().for_each(|line| add(Part::Detail, line.clone()));
    }
    add(Part::Aside, step.expects.as_ref().map(|it| format!("Expect: {it}")).unwrap_or_default());
    add(Part::Aside, format!("To go back: {}", step.back));
    lines
}
