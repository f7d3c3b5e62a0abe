//! A manifest as a list of named fields: to compare two of them, and to keep one without its secrets.

use std::collections::{BTreeMap, BTreeSet};

use quorate_core::model::text::clean;
use serde_json::Value;

use super::Manifest;
use crate::objects::escaped;
use crate::secrets::{HIDDEN, hide_secrets};

struct Field {
    pointer: String,
    value: Value,
    /// `--name=`, if the value is a flag.
    flag: String,
    is_secret: bool,
}

/// By name. List entries go by their own names and flags by theirs, so their order does not count.
#[derive(Default)]
struct Fields(BTreeMap<String, Field>);

pub struct Difference {
    /// `name: before → after`, without any secret.
    pub text: String,
    /// Only the tag of the first container's image differs, as after any upgrade.
    pub is_release: bool,
}

impl Field {
    fn shown(&self) -> String {
        match self.value.as_str() {
            _ if self.is_secret => HIDDEN.into(),
            Some(text) => text.strip_prefix(&self.flag).unwrap_or(text).into(),
            None => self.value.to_string(),
        }
    }

    fn hidden(&self) -> Value {
        format!("{}{HIDDEN}", self.flag).into()
    }
}

impl Fields {
    fn of(manifest: &Manifest) -> Self {
        let mut fields = Self::default();
        fields.walk("", "", &manifest.0);
        fields
    }

    fn walk(&mut self, name: &str, pointer: &str, value: &Value) {
        let below = |part: &str| if name.is_empty() { part.to_owned() } else { format!("{name}.{part}") };
        match value {
            Value::Null => {}
            Value::Object(map) => {
                map.iter().for_each(|(key, it)| self.walk(&below(key), &format!("{pointer}/{}", escaped(key)), it))
            }
            Value::Array(words) if name.ends_with(".command") || name.ends_with(".args") => {
                // A word that is not a flag is named after the flag before it, whose value it may be.
                let mut last_flag = "";
                for (i, word) in words.iter().enumerate() {
                    let (text, mut flag) = (word.as_str().unwrap_or_default(), String::new());
                    if text.starts_with('-') {
                        last_flag = text.split('=').next().unwrap_or_default();
                        flag.extend(text.contains('=').then(|| format!("{last_flag}=")));
                    }
                    self.add(format!("{name} {last_flag}").trim_end(), format!("{pointer}/{i}"), word, flag);
                }
            }
            Value::Array(items) => {
                for (i, item) in items.iter().enumerate() {
                    let part = item["name"].as_str().map_or_else(|| i.to_string(), Into::into);
                    self.walk(&below(&part), &format!("{pointer}/{i}"), item);
                }
            }
            _ => self.add(name, pointer.into(), value, String::new()),
        }
    }

    fn add(&mut self, name: &str, pointer: String, value: &Value, flag: String) {
        let is_secret = value.as_str().is_some_and(|text| {
            let key = name.rsplit(['.', ' ']).next().unwrap_or_default();
            let assignment = if flag.is_empty() { format!("{key}={text}") } else { text.into() };
            let is_variable = key == "value" && (pointer.contains("/env/") || pointer.contains("/httpHeaders/"));
            text != key && (is_variable || hide_secrets(&assignment) != assignment)
        });
        let mut name = name.strip_prefix("spec.containers.").unwrap_or(name).to_owned();
        while self.0.contains_key(&name) {
            name.push('+');
        }
        self.0.insert(name, Field { pointer, value: value.clone(), flag, is_secret });
    }
}

fn repository(image: &Value) -> Option<&str> {
    let name = image.as_str()?.split('@').next()?;
    Some(name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository))
}

impl Manifest {
    /// Hides every environment value and probe header, and whatever else looks like a secret.
    pub fn without_secrets(mut self) -> Self {
        for field in Fields::of(&self).0.values().filter(|field| field.is_secret) {
            self.0.pointer_mut(&field.pointer).into_iter().for_each(|value| *value = field.hidden());
        }
        self
    }

    pub fn has_hidden_values(&self) -> bool {
        Fields::of(self).0.values().any(|field| field.value == field.hidden())
    }

    /// Takes each hidden value from `other`. The error names one that it does not have.
    pub fn with_secrets_of(mut self, other: &Self) -> Result<Self, String> {
        let theirs = Fields::of(other).0;
        for (name, field) in Fields::of(&self).0.iter().filter(|(_, field)| field.value == field.hidden()) {
            let known = theirs.get(name).ok_or_else(|| clean(name))?;
            self.0.pointer_mut(&field.pointer).into_iter().for_each(|value| value.clone_from(&known.value));
        }
        Ok(self)
    }

    /// Every field that would change if `after` took its place.
    pub fn differences(&self, after: &Self) -> Vec<Difference> {
        let (before, after) = (Fields::of(self).0, Fields::of(after).0);
        let difference = |name: &String| {
            let (old, new) = (before.get(name), after.get(name));
            if old.map(|it| &it.value) == new.map(|it| &it.value) {
                return None;
            }
            let is_release = old.zip(new).is_some_and(|(old, new)| {
                new.pointer == "/spec/containers/0/image" && repository(&old.value) == repository(&new.value)
            });
            let [old, new] = [old, new].map(|field| field.map_or("none".into(), Field::shown));
            Some(Difference { text: clean(&format!("{name}: {old} → {new}")), is_release })
        };
        before.keys().chain(after.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(difference).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: &str = "
spec:
  containers:
  - name: api
    image: registry.k8s.io/kube-apiserver:v1.28.1
    command: [kube-apiserver, --etcd-servers=https://a:2379, --v, '2', --password, hunter2]
    env: [{name: HTTPS_PROXY, value: 'http://proxy'}, {name: PLAIN, value: s3cret}]
  volumes: [{name: certs, hostPath: {path: /etc/ssl}}]";

    fn edited(edits: &[(&str, &str)]) -> Manifest {
        Manifest::parse(&edits.iter().fold(SAVED.to_owned(), |text, (old, new)| text.replace(old, new))).unwrap()
    }

    #[test]
    fn every_edit_is_a_difference_but_the_order_of_flags_is_not() {
        let told = |edits: &[(&str, &str)]| {
            edited(edits).differences(&edited(&[])).into_iter().map(|it| (it.text, it.is_release)).collect::<Vec<_>>()
        };
        let one = |text: &str| vec![(text.to_owned(), false)];
        assert_eq!(told(&[(", --v, '2'", ""), ("[kube-apiserver", "[kube-apiserver, --v, '2'")]), []);
        assert_eq!(told(&[("//a:", "//b:")]), one("api.command --etcd-servers: https://b:2379 → https://a:2379"));
        assert_eq!(told(&[("/etc/ssl", "/ssl")]), one("spec.volumes.certs.hostPath.path: /ssl → /etc/ssl"));
        assert_eq!(told(&[("s3cret", "0ther")]), one("api.env.PLAIN.value: [hidden] → [hidden]"));
        assert!(told(&[("v1.28.1", "v1.29.0")])[0].1 && !told(&[("registry.k8s.io", "mirror:5000")])[0].1);
    }

    #[test]
    fn hidden_values_come_back_from_another_manifest_or_are_named() {
        let text = edited(&[]).without_secrets().text();
        assert!(["s3cret", "http://proxy", "hunter2"].iter().all(|secret| !text.contains(secret)), "{text}");
        let hidden = Manifest::parse(&text).unwrap();
        let filled = hidden.clone().with_secrets_of(&edited(&[("v1.28.1", "v1.29.0")])).unwrap();
        assert_eq!(filled.0, edited(&[]).0);
        assert_eq!(hidden.with_secrets_of(&edited(&[("PLAIN", "OTHER")])).err().unwrap(), "api.env.PLAIN.value");
    }
}
