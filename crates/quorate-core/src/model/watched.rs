//! One kind of object, kept up to date, and the edits that result.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Failure, Named, Problem, Reading, Time, Update};

pub type Objects<T> = Arc<BTreeMap<String, Arc<T>>>;
pub type Watched<T> = Reading<Objects<T>>;

#[derive(Clone, Debug)]
pub struct Edit<T> {
    pub name: String,
    pub before: Option<Arc<T>>,
    pub after: Option<Arc<T>>,
}

impl<T> Watched<T> {
    pub fn time_out(&self, late: &Failure) -> Option<Update<T>> {
        self.is_loading().then(|| Update::Failed(late.clone()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.value.iter().flat_map(|objects| objects.values())
    }

    pub fn count(&self) -> usize {
        self.value.as_ref().map_or(0, |objects| objects.len())
    }

    pub fn get(&self, name: &str) -> Option<&Arc<T>> {
        self.value.as_ref()?.get(name)
    }

    pub fn objects(&self) -> Objects<T> {
        self.value.clone().unwrap_or_default()
    }
}

impl<T: Named + PartialEq> Watched<T> {
    /// Returns what changed. The first list changes nothing: it is where knowledge starts.
    pub(super) fn update(&mut self, update: Update<T>, at: Time) -> Vec<Edit<T>> {
        let mut edits = Vec::new();
        let mut set = |objects: &mut Objects<T>, name: String, after: Option<Arc<T>>| {
            let before = objects.get(&name).cloned();
            if before != after {
                match &after {
                    Some(object) => Arc::make_mut(objects).insert(name.clone(), object.clone()),
                    None => Arc::make_mut(objects).remove(&name),
                };
                edits.push(Edit { name, before, after });
            }
        };
        match (update, &mut self.value) {
            (Update::Failed(failure), value) => {
                if failure.problem == Problem::NotInstalled {
                    *value = None;
                }
                self.failure = Some(failure);
                return edits;
            }
            (Update::Listed(all), value) => {
                let listed: BTreeMap<_, _> = all.into_iter().map(|o| (o.name().to_owned(), Arc::new(o))).collect();
                if let Some(objects) = value {
                    let gone: Vec<_> = objects.keys().filter(|name| !listed.contains_key(*name)).cloned().collect();
                    gone.into_iter().for_each(|name| set(objects, name, None));
                    listed.into_iter().for_each(|(name, object)| set(objects, name, Some(object)));
                } else {
                    *value = Some(Arc::new(listed));
                }
            }
            (Update::Put(object), Some(objects)) => set(objects, object.name().to_owned(), Some(Arc::new(object))),
            (Update::Deleted(name), Some(objects)) => set(objects, name, None),
            (Update::Resumed, _) | (_, None) => {}
        }
        self.at = Some(at);
        self.failure = None;
        edits
    }
}
