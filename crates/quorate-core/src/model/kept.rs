//! What a source keeps of one object, in a type that only that source and its rules know.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Update;

#[derive(Clone, Debug, PartialEq)]
pub struct KeptObject {
    pub key: String,
    pub fields: Fields,
}

/// A field that its type does not serialize is neither compared nor recorded.
#[derive(Clone, Default)]
pub struct Fields {
    /// Empty if nothing of the object is worth keeping.
    json: Box<str>,
    typed: OnceLock<Option<Arc<dyn Any + Send + Sync>>>,
}

impl Fields {
    pub fn of<T: Serialize + Send + Sync + 'static>(value: T) -> Self {
        let json = serde_json::to_string(&value).unwrap_or_default().into();
        Self { json, typed: OnceLock::from(Some(Arc::new(value) as Arc<_>)) }
    }

    pub fn from_json(json: &Value) -> Self {
        Self { json: json.to_string().into(), typed: OnceLock::new() }
    }

    pub fn to_json(&self) -> Value {
        self.json.parse().unwrap_or_default()
    }

    pub fn get<T: DeserializeOwned + Send + Sync + 'static>(&self) -> Option<&T> {
        let parse = || serde_json::from_str::<T>(&self.json).ok().map(|value| Arc::new(value) as Arc<_>);
        self.typed.get_or_init(parse).as_ref()?.downcast_ref()
    }
}

impl PartialEq for Fields {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl std::fmt::Debug for Fields {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.json)
    }
}

impl Update<KeptObject> {
    /// The whole answer of a source that is polled, in that order.
    pub fn answer<T: Serialize + Send + Sync + 'static>(all: Vec<T>) -> Self {
        let keep = |(index, value)| KeptObject { key: format!("{index:05}"), fields: Fields::of(value) };
        Self::Listed(all.into_iter().enumerate().map(keep).collect())
    }

    /// An object with nothing worth keeping counts as deleted.
    pub fn without_empty(self) -> Self {
        match self {
            Self::Listed(all) => Self::Listed(all.into_iter().filter(|it| !it.fields.json.is_empty()).collect()),
            Self::Put(object) if object.fields.json.is_empty() => Self::Deleted(object.key),
            other => other,
        }
    }
}
