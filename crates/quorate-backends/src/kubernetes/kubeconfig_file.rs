//! One kubeconfig file and its entries, read as kubectl reads them. No error quotes a value, which may be a secret.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_core::model::{Failure, invalid};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::documents;
use crate::json::items;

const MAX_BYTES: u64 = 64 << 20;

pub struct File {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub documents: Vec<Value>,
}

/// A cluster, a user or a context.
#[derive(Clone, Default)]
pub struct Entry {
    pub name: String,
    /// The file that defines it.
    pub file: PathBuf,
    kind: &'static str,
    /// Without those that are null or empty, which kubectl takes as not set.
    pub fields: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: String,
    pub user: Option<String>,
    pub namespace: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub proxy_url: Option<String>,
    pub disable_compression: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    pub auth_provider: Option<Provider>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Provider {
    pub name: String,
    pub config: HashMap<String, String>,
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    invalid(format!("the kubeconfig {} {cause}", path.display()), "Correct it, or pass another with --kubeconfig.")
}

impl File {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| unusable(path, format!("cannot be read: {error}")))? as u64 > MAX_BYTES {
            return Err(unusable(path, "is larger than 64 MiB"));
        }
        let documents = documents::values(&bytes).map_err(|why| unusable(path, why))?;
        for document in documents.iter().filter(|document| !document.is_null()) {
            if !document.is_object() || document["kind"].as_str().is_some_and(|kind| !["", "Config"].contains(&kind)) {
                return Err(unusable(path, "is not a kubeconfig (kind: Config)"));
            }
            if let Some(list) = ["clusters", "users", "contexts"].iter().find(|list| !is_named_list(&document[list])) {
                return Err(unusable(path, format!("is not valid: {list} must be a list, with names that are text")));
            }
        }
        Ok(Self { path: path.into(), bytes, documents })
    }

    pub fn current_context(&self) -> Option<&str> {
        self.documents.iter().find_map(|document| document["current-context"].as_str().filter(|name| !name.is_empty()))
    }

    /// `kind` is `cluster`, `user` or `context`.
    pub fn entries(&self, kind: &'static str) -> impl Iterator<Item = Entry> {
        self.documents.iter().flat_map(move |document| items(&document[format!("{kind}s")])).map(move |named| {
            let name = named["name"].as_str().unwrap_or_default().into();
            let mut fields = if named[kind].is_null() { json!({}) } else { named[kind].clone() };
            drop_unset(&mut fields);
            Entry { name, file: self.path.clone(), kind, fields }
        })
    }
}

fn is_named_list(list: &Value) -> bool {
    let is_named = |entry: &Value| entry["name"].is_string() || (entry.is_object() && entry["name"].is_null());
    list.is_null() || list.as_array().is_some_and(|all| all.iter().all(is_named))
}

fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            // A plugin's variable may be set to nothing, and an extension is not ours to change.
            fields.retain(|key, value| !value.is_null() && (value != "" || key == "value"));
            fields.iter_mut().filter(|(key, _)| *key != "extensions").for_each(|(_, value)| drop_unset(value));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

impl Entry {
    pub fn invalid(&self, cause: impl std::fmt::Display) -> Failure {
        unusable(&self.file, format!("cannot be used: in its {} {}, {cause}", self.kind, self.name))
    }

    pub fn parse<T: DeserializeOwned + Default>(&self) -> Result<T, Failure> {
        if self.fields.is_null() {
            return Ok(T::default());
        }
        T::deserialize(&self.fields).map_err(|_| {
            let mut fields = self.fields.as_object().into_iter().flatten();
            let wrong = fields.find(|(key, value)| T::deserialize(&json!({ *key: value })).is_err());
            let key = wrong.map_or(self.kind, |(key, _)| key);
            self.invalid(format!("{key} has a value of the wrong type; a number or yes/no needs quotes to be text"))
        })
    }

    /// Relative paths start at the kubeconfig.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }

    /// What `KEY-data` holds, or else the file that `KEY` names.
    pub fn bytes(&self, key: &str) -> Result<Option<Vec<u8>>, Failure> {
        match (&self.fields[format!("{key}-data")], &self.fields[key]) {
            (Value::Null, Value::Null) => Ok(None),
            (Value::Null, Value::String(path)) => {
                let path = self.path(path);
                let unread = |error| self.invalid(format!("{key} {} cannot be read: {error}", path.display()));
                std::fs::read(&path).map(Some).map_err(unread)
            }
            (Value::Null, _) => Err(self.invalid(format!("{key} is not a path"))),
            (data, _) => match data.as_str().and_then(base64) {
                None => Err(self.invalid(format!("{key}-data is not base64"))),
                bytes => Ok(bytes),
            },
        }
    }
}

/// It may be wrapped over lines.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).ok()
}
