//! The engine's World. It changes only by Events, so a recorder cannot miss one.

use crate::model::{Event, Time, World};

#[derive(Default)]
pub struct Ledger {
    world: World,
    /// `None` if nothing records.
    unrecorded: Option<Vec<(Event, Time)>>,
}

impl std::ops::Deref for Ledger {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Ledger {
    pub fn new(is_recorded: bool) -> Self {
        Self { unrecorded: is_recorded.then(Vec::new), ..Self::default() }
    }

    pub fn apply(&mut self, event: Event, at: Time) {
        let known = |id| self.world.birds.get(id)?.value.as_ref();
        let event = match &event {
            Event::Bird(id, Ok(sample)) if known(id).is_some_and(|it| it.says_the_same(sample)) => {
                Event::BirdUnchanged(id.clone())
            }
            _ => event,
        };
        self.unrecorded.iter_mut().for_each(|events| events.push((event.clone(), at)));
        self.world.apply(event, at);
    }

    pub fn take_unrecorded(&mut self) -> Vec<(Event, Time)> {
        self.unrecorded.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
