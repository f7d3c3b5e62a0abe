//! The engine's World. It changes only by Events, so a recorder cannot miss one.

use quorate_core::model::{Event, Time, Update, World};

const MAX_LIST_COPIED: usize = 500;

#[derive(Default)]
pub struct WorldStore {
    world: World,
    /// `None` if nothing records.
    unrecorded: Option<Vec<(Event, Time)>>,
    /// An Event was too large to copy, so a checkpoint replaces it.
    has_gap: bool,
    /// An Event has said more than that all is as it was.
    has_news: bool,
}

impl std::ops::Deref for WorldStore {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl WorldStore {
    pub fn new(is_recorded: bool) -> Self {
        Self { unrecorded: is_recorded.then(Vec::new), ..Self::default() }
    }

    /// Applies what has just happened.
    pub fn note(&mut self, event: Event) {
        self.apply(event, Time::now());
    }

    pub fn apply(&mut self, event: Event, at: Time) {
        self.has_news |= !self.world.is_routine(&event);
        let known = |id| self.world.birds.get(id)?.value.as_ref();
        let event = match &event {
            Event::Bird(id, Ok(sample)) if known(id).is_some_and(|it| it.says_the_same(sample)) => {
                Event::BirdUnchanged(id.clone())
            }
            _ => event,
        };
        self.has_gap |= match &event {
            Event::Nodes(Update::Listed(all)) => all.len() > MAX_LIST_COPIED,
            Event::Pods(_, Update::Listed(all)) => all.len() > MAX_LIST_COPIED,
            _ => false,
        };
        self.unrecorded.iter_mut().filter(|_| !self.has_gap).for_each(|events| events.push((event.clone(), at)));
        self.world.apply(event, at);
    }

    pub fn take_has_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// `None` if only the whole World can tell what has happened, as when the first recorder has just started.
    pub fn take_unrecorded(&mut self, is_recorded: bool) -> Option<Vec<(Event, Time)>> {
        let has_gap = std::mem::take(&mut self.has_gap);
        std::mem::replace(&mut self.unrecorded, is_recorded.then(Vec::new)).filter(|_| !has_gap)
    }
}
