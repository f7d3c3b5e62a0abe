//! The watches of the kinds that only rules read. A custom kind is watched once its CRD is seen.

use std::collections::BTreeSet;

use quorate_backends::Sink;
use quorate_backends::kubernetes::{self, Api};
use quorate_core::model::{Event, Update};
use quorate_core::sources::definitions::{self, Definition};
use quorate_core::sources::kept;
use tokio::task::JoinSet;

use super::world_store::WorldStore;

#[derive(Default)]
pub struct KindWatches {
    watches: JoinSet<()>,
    started: BTreeSet<&'static str>,
}

impl KindWatches {
    pub fn reconcile(&mut self, api: &Api, sink: &Sink, world: &mut WorldStore) {
        for (_, kind) in kept::kinds() {
            if !world.kinds.contains_key(kind.resource) {
                world.note(Event::KindWanted(kind.resource.into()));
            }
            if self.started.contains(kind.resource) {
                continue;
            }
            let definitions = world.kinds.get(definitions::RESOURCE).cloned().unwrap_or_default();
            // Where the CRDs may not be listed, only the watch itself can tell.
            let may_exist = (definitions.value.is_none() && !definitions.is_loading())
                || world.all::<Definition>().any(|it| it.name == kind.resource && !it.is_gone);
            if !kind.is_custom || may_exist {
                self.started.insert(kind.resource);
                self.watches.spawn(kubernetes::watch_kind(api.clone(), kind, sink.clone()));
            } else if definitions.value.is_some() && world.kinds.get(kind.resource).is_some_and(|it| it.value.is_none())
            {
                world.note(Event::Kind(kind.resource.into(), Update::Listed(Vec::new())));
            }
        }
    }
}
