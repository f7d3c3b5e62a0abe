//! An object's labels, in two allocations. As a map of strings, those of 5,000 nodes take four times the memory.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Labels {
    /// Each key and then its value, in the order of the keys.
    text: Box<str>,
    /// Where each key begins, where its value begins, and where that ends.
    bounds: Box<[[u32; 3]]>,
}

impl Labels {
    fn pair(&self, bounds: &[u32; 3]) -> (&str, &str) {
        let [key, value, end] = bounds.map(|at| at as usize);
        (&self.text[key..value], &self.text[value..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.bounds.iter().map(|bounds| self.pair(bounds))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    /// Most keys differ in length, which makes a scan faster than a binary search.
    pub fn get(&self, key: &str) -> Option<&str> {
        let as_long = self.bounds.iter().filter(|[start, end, _]| (end - start) as usize == key.len());
        as_long.map(|bounds| self.pair(bounds)).find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    /// `None` removes the label.
    pub fn set(&mut self, key: &str, value: Option<&str>) {
        *self = self.iter().filter(|(own, _)| *own != key).chain(value.map(|value| (key, value))).collect();
    }
}

/// Of two values for a key, the later one stays.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_by(|(a, _), (b, _)| a.as_ref().cmp(b.as_ref()));
        let mut text = String::with_capacity(pairs.iter().map(|(k, v)| k.as_ref().len() + v.as_ref().len()).sum());
        let mut bounds = Vec::with_capacity(pairs.len());
        for (key, value) in pairs.chunk_by(|(a, _), (b, _)| a.as_ref() == b.as_ref()).filter_map(<[_]>::last) {
            bounds.push(["", key.as_ref(), value.as_ref()].map(|part| {
                text.push_str(part);
                // No source lets an object come near 4 GiB.
                text.len() as u32
            }));
        }
        Self { text: text.into(), bounds: bounds.into() }
    }
}

impl From<BTreeMap<String, String>> for Labels {
    fn from(map: BTreeMap<String, String>) -> Self {
        map.into_iter().collect()
    }
}

impl Serialize for Labels {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_behave_as_a_map_does() {
        let mut random = fastrand::Rng::with_seed(3);
        let words = ["", "a", "b", "ab", "é", "a/b"];
        let (mut labels, mut map) = (Labels::default(), BTreeMap::new());
        for _ in 0..500 {
            let (key, value) = (random.choice(words).unwrap(), random.choice(words).filter(|_| random.bool()));
            labels.set(key, value);
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(key),
            };
            assert!(labels.iter().eq(map.clone()) && words.iter().all(|key| labels.get(key) == map.get(key).copied()));
        }
        assert_eq!(
            Labels::from_iter([("b", "1"), ("a", "2"), ("b", "3")]),
            Labels::from_iter([("a", "2"), ("b", "3")])
        );
    }
}
