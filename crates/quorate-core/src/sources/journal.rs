use super::prelude::*;

pub static JOURNAL: Source = Source {
    name: "journal",
    reads: "The actions that were run from this machine. Every second.",
    status: |facts, status| status.gap("A run in the journal", facts.world.journal_unread.clone()),
    ..Source::DEFAULT
};
