//! The Kubernetes objects in a document, with lists flattened.

use serde_json::Value;

use super::error::{CORRECT_IT, ReadError, names_selector};
use super::sources::Source;
use super::tree::{Content, Node};
use super::{Document, Read};

/// A longer `apiVersion` or `kind` is not a real one, and must not be copied into every item of a list.
const MAX_TYPE_NAME: usize = 320;

pub struct Collector<'a> {
    pub source: &'a Source,
    pub read: &'a mut Read,
    pub saw_list: bool,
}

/// What the items of a list such as `NodeList` are, unless they say so themselves.
#[derive(Clone, Copy, Default)]
struct ListOf<'n> {
    api_version: Option<&'n str>,
    kind: Option<&'n str>,
}

impl Collector<'_> {
    pub fn add_document(&mut self, root: &Node) -> Result<(), ReadError> {
        self.saw_list |= !self.source.in_folder && root.items().is_some_and(<[_]>::is_empty);
        self.add(root, None)
    }

    fn add(&mut self, node: &Node, list: Option<ListOf>) -> Result<(), ReadError> {
        if node.is_null() || node.entries().is_some_and(<[_]>::is_empty) {
            return Ok(());
        }
        if let Some(items) = node.items() {
            return items.iter().try_for_each(|item| self.add(item, list));
        }
        let own = |key| node.get(key)?.text().filter(|text| (1..=MAX_TYPE_NAME).contains(&text.len()));
        let api_version = own("apiVersion").or(list.and_then(|list| list.api_version));
        let kind = own("kind").or(list.and_then(|list| list.kind));
        if let Some(item_kind) = own("kind").and_then(|kind| kind.strip_suffix("List"))
            && let Some(items) = list_items(node, item_kind)?
        {
            self.saw_list = true;
            let of =
                if item_kind.is_empty() { ListOf::default() } else { ListOf { api_version, kind: Some(item_kind) } };
            return items.iter().try_for_each(|item| self.add(item, Some(of)));
        }
        if api_version.is_some_and(|version| version.starts_with("kustomize.config.k8s.io/")) {
            let next_step = "Build it first: kubectl kustomize FOLDER | quorate check -f -";
            return self.skip_or_refuse(node, "a kustomization, not a Kubernetes object", next_step);
        }
        let missing = match (api_version, kind, node.get("metadata").and_then(Node::entries)) {
            (Some(api_version), Some(kind), Some(_)) => return self.keep(node, api_version, kind),
            (None, None, _) => "apiVersion and kind",
            (None, ..) => "apiVersion",
            (_, None, _) => "kind",
            _ => "metadata",
        };
        let has_any = |keys: &[&str]| keys.iter().any(|key| node.get(key).is_some());
        if list.is_some() || (has_any(&["apiVersion", "kind"]) && has_any(&["spec", "metadata", "items"])) {
            return Err(ReadError::at(node.line, format!("the object lacks a valid {missing}"), CORRECT_IT));
        }
        let next_step = "Give manifests, or the output of kubectl get with -o yaml or -o json.";
        self.skip_or_refuse(node, &format!("not a Kubernetes object, as it lacks {missing}"), next_step)
    }

    fn skip_or_refuse(&mut self, node: &Node, why: &str, next_step: &'static str) -> Result<(), ReadError> {
        if !self.source.in_folder {
            return Err(ReadError::at(node.line, why, next_step));
        }
        let note = format!("{}: {why}", self.source.name);
        // Each reason is noted once per file, and there are only a few reasons.
        if !self.read.skipped.iter().rev().take(5).any(|noted| *noted == note) {
            self.read.skipped.push(note);
        }
        Ok(())
    }

    fn keep(&mut self, node: &Node, api_version: &str, kind: &str) -> Result<(), ReadError> {
        check_labels(node)?;
        check_rendered(node)?;
        let Value::Object(mut object) = node.to_json() else { return Ok(()) };
        object.insert("apiVersion".into(), api_version.into());
        object.insert("kind".into(), kind.into());
        if kind == "Secret" {
            object.retain(|key, _| key != "data" && key != "stringData");
            // kubectl keeps a copy of the data in an annotation.
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.remove("annotations");
            }
        }
        let origin = format!("{}:{}", self.source.name, node.line);
        self.read.documents.push(Document { object: object.into(), origin });
        Ok(())
    }
}

/// `None` for an object whose kind merely ends in `List`, such as an `AccessList`.
fn list_items<'n, 't>(node: &'n Node<'t>, item_kind: &str) -> Result<Option<&'n [Node<'t>]>, ReadError> {
    let has_name = node.get("metadata").is_some_and(|metadata| metadata.get("name").is_some());
    let may_be_object = !item_kind.is_empty() && (has_name || node.get("spec").is_some());
    let items = node.get("items");
    match items.and_then(Node::items) {
        Some(items) if !may_be_object || items.iter().any(|item| item.get("metadata").is_some()) => Ok(Some(items)),
        _ if may_be_object => Ok(None),
        _ if items.is_some_and(Node::is_null) => Ok(Some(&[])),
        _ => Err(ReadError::at(node.line, "the list's items are missing or are not a sequence", CORRECT_IT)),
    }
}

fn check_labels(object: &Node) -> Result<(), ReadError> {
    let labels = object.get("metadata").and_then(|metadata| metadata.get("labels"));
    let Some(labels) = labels.filter(|labels| !labels.is_null()) else { return Ok(()) };
    let wrong = match labels.entries() {
        Some(entries) => entries.iter().find(|e| !matches!(e.value.content, Content::Scalar(_))).map(|e| e.line),
        None => Some(labels.line),
    };
    wrong.map_or(Ok(()), |line| Err(ReadError::at(line, "labels must be pairs of a name and one value", CORRECT_IT)))
}

/// A quoted `"{{ … }}"` is valid YAML, and alert rules and policies use it, so only the likely places are searched.
fn check_rendered(object: &Node) -> Result<(), ReadError> {
    let entries_of = |key| object.get(key).and_then(Node::entries).unwrap_or_default();
    let names = entries_of("metadata").iter().filter(|entry| ["name", "namespace", "labels"].contains(&&*entry.key));
    let selectors = entries_of("spec").iter().filter(|entry| names_selector(&entry.key));
    let types = ["apiVersion", "kind"].into_iter().filter_map(|key| object.get(key));
    let line = types.chain(names.chain(selectors).map(|entry| &entry.value)).find_map(template_line);
    line.map_or(Ok(()), |line| Err(ReadError::template(line)))
}

fn template_line(node: &Node) -> Option<usize> {
    match node.entries() {
        Some(entries) => entries.iter().find_map(|entry| template_line(&entry.value)),
        None => node.text()?.contains("{{").then_some(node.line),
    }
}
