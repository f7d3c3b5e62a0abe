//! The Kubernetes objects in a file's documents, with lists flattened.

use quorate_core::model::{plural_of, text};
use serde_json::Value;

use super::Read;
use super::document::{Content, Document, Origin, Take};
use super::mistakes::{check_labels, check_rendered};
use crate::documents::limits::MAX_ALIASED;
use crate::documents::{self, CORRECT_IT, Fault, Node, Part, ReadError};
use crate::manifests::render::{Rendered, Role};
use crate::manifests::sources::{Source, too_much};
use crate::objects::{helm_release, settings};

/// docs/reference/manifests.md states the same figure.
const MAX_OBJECTS: usize = 150_000;
/// A longer `apiVersion` or `kind` is not a real one, and must not be copied into every item of a list.
const MAX_TYPE_NAME: usize = 320;
/// An older support bundle says what its lists hold only by their paths.
const IN_BUNDLES: [(&str, &str); 9] = [
    ("v1", "Node"),
    ("v1", "Pod"),
    ("v1", "Service"),
    ("v1", "Namespace"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "ReplicaSet"),
    ("batch/v1", "CronJob"),
];

pub struct Collector<'a> {
    source: &'a Source,
    role: Option<Role>,
    rendered: Option<&'a Rendered>,
    read: &'a mut Read,
    take: &'a mut (dyn FnMut(Document) -> Result<(), String> + 'a),
    /// Items whose list says what they are only after them. As JSON, they take a tenth of the memory.
    untyped: Vec<(usize, String)>,
    /// Where each object began.
    pub lines: Vec<usize>,
    pub saw_template: bool,
}

/// What the items of a list such as `NodeList` are, unless they say so themselves.
#[derive(Clone, Copy, Default)]
struct ListOf<'n> {
    api_version: Option<&'n str>,
    kind: Option<&'n str>,
}

impl<'n> ListOf<'n> {
    fn new(api_version: Option<&'n str>, list_kind: Option<&'n str>) -> Option<Self> {
        let kind = list_kind?.strip_suffix("List").filter(|kind| kind.len() <= MAX_TYPE_NAME)?;
        let api_version = api_version.filter(|version| version.len() <= MAX_TYPE_NAME);
        Some(if kind.is_empty() { Self::default() } else { Self { api_version, kind: Some(kind) } })
    }
}

fn type_name<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    node.get(key)?.text().filter(|text| (1..=MAX_TYPE_NAME).contains(&text.len()))
}

impl<'a> Collector<'a> {
    pub fn new(
        source: &'a Source,
        role: Option<Role>,
        rendered: Option<&'a Rendered>,
        read: &'a mut Read,
        take: Take<'a>,
    ) -> Self {
        Self { source, role, rendered, read, take, untyped: Vec::new(), lines: Vec::new(), saw_template: false }
    }

    pub fn add_part(&mut self, part: Part) -> Result<(), ReadError> {
        match part {
            Part::Document(node) | Part::Item { item: node, .. } if self.role == Some(Role::Patch) => {
                self.give(&node, Content::Values(node.to_json()), None)
            }
            Part::Item { item, api_version, kind } => {
                let list = ListOf::new(api_version, kind).filter(|it| it.kind.is_some() == it.api_version.is_some());
                match list.or_else(|| self.implied_by_path()) {
                    None if item.get("apiVersion").is_none() || item.get("kind").is_none() => {
                        self.untyped.push((item.line, item.to_json().to_string()));
                        Ok(())
                    }
                    list => self.add_or_note(&item, Some(list.unwrap_or_default())),
                }
            }
            Part::Document(root) => {
                self.read.saw_list |= !self.source.in_folder && root.items().is_some_and(<[_]>::is_empty);
                let list = ListOf::new(type_name(&root, "apiVersion"), type_name(&root, "kind"));
                for (line, json) in std::mem::take(&mut self.untyped) {
                    documents::parse(&json.as_bytes(), &mut { MAX_ALIASED }, &mut |part| {
                        let (Part::Document(item) | Part::Item { item, .. }) = part;
                        self.add_or_note(&Node { line, ..item }, list)
                    })?;
                }
                self.add_or_note(&root, None)
            }
        }
    }

    fn implied_by_path(&self) -> Option<ListOf<'static>> {
        let (_, inside) = self.source.name.split_once("cluster-resources/")?;
        let resource = inside.split(['/', '.']).next()?;
        let (api_version, kind) = IN_BUNDLES.into_iter().find(|(_, kind)| plural_of(kind) == resource)?;
        Some(ListOf { api_version: Some(api_version), kind: Some(kind) })
    }

    /// In a folder, one wrong object does not keep the others from being checked.
    fn add_or_note(&mut self, node: &Node, list: Option<ListOf>) -> Result<(), ReadError> {
        match self.add(node, list) {
            Err(error) if !self.source.in_folder || error.fault == Fault::Limit => return Err(error),
            Err(error) if error.fault == Fault::Template || self.source.is_template() => self.saw_template = true,
            Err(error) => match self.rendered {
                Some(rendered) => self
                    .read
                    .leave_out(&rendered.place(node, ""), ReadError::whole(error.cause, error.next_step, error.fault)),
                None => self.read.leave_out(&self.source.name, error),
            },
            Ok(()) => {}
        }
        Ok(())
    }

    fn add(&mut self, node: &Node, list: Option<ListOf>) -> Result<(), ReadError> {
        if node.is_null() || node.entries().is_some_and(<[_]>::is_empty) {
            return Ok(());
        }
        if let Some(items) = node.items() {
            return items.iter().try_for_each(|item| self.add_or_note(item, list));
        }
        let api_version = type_name(node, "apiVersion").or(list.and_then(|list| list.api_version));
        let kind = type_name(node, "kind").or(list.and_then(|list| list.kind));
        if let Some(of) = ListOf::new(api_version, type_name(node, "kind"))
            && let Some(items) = list_items(node, of.kind.unwrap_or_default())?
        {
            self.read.saw_list = true;
            return items.iter().try_for_each(|item| self.add_or_note(item, Some(of)));
        }
        let has_any = |keys: &[&str]| keys.iter().any(|key| node.get(key).is_some());
        let is_kustomization = self.source.file_name().starts_with("kustomization.");
        let missing = match (api_version, kind, node.get("metadata").and_then(Node::entries)) {
            (version, ..) if version.map_or(is_kustomization, |it| it.starts_with("kustomize.config.k8s.io/")) => {
                return self.skip_or_refuse(
                    node,
                    "a kustomization, not a Kubernetes object",
                    "Name its folder instead.",
                );
            }
            _ if has_any(&["sops"]) && api_version.or(kind).is_some_and(|it| it.starts_with("ENC[")) => {
                let next_step = "Decrypt it first: sops -d FILE | quorate check -f -";
                return self.skip_or_refuse(node, "encrypted with SOPS", next_step);
            }
            (Some(api_version), Some(kind), Some(_)) => return self.keep(node, api_version, kind),
            (Some(api_version), Some(_), None) if settings::is_config_api(api_version) => {
                return self.give(node, Content::Config(node.to_json()), None);
            }
            (None, None, _) => "apiVersion and kind",
            (None, ..) => "apiVersion",
            (_, None, _) => "kind",
            _ => "metadata",
        };
        if list.is_some() || (has_any(&["apiVersion", "kind"]) && has_any(&["spec", "metadata", "items"])) {
            check_rendered(node)?;
            return Err(ReadError::at(node.line, format!("the object lacks a valid {missing}"), CORRECT_IT));
        }
        self.add_other(node)
    }

    fn add_other(&mut self, node: &Node) -> Result<(), ReadError> {
        let json = node.to_json();
        let version = ["info", "serverVersion"].iter().find_map(|key| json[key]["gitVersion"].as_str());
        if let Some(version) = version {
            self.give(node, Content::Version(version.into()), None)
        } else if settings::is_platform_config(&json) {
            self.give(node, Content::Config(json), None)
        } else if self.source.in_folder && self.source.name.contains("values") && json.is_object() {
            self.read.skip(&self.source.name, "Helm values, of which only the selectors are checked");
            self.give(node, Content::Values(json), Some("It is not known whether these values are deployed."))
        } else {
            let next_step = "Give manifests, or the output of kubectl get with -o yaml or -o json.";
            self.skip_or_refuse(node, "not a Kubernetes object", next_step)
        }
    }

    fn skip_or_refuse(&mut self, node: &Node, why: &'static str, next_step: &'static str) -> Result<(), ReadError> {
        if !self.source.in_folder {
            return Err(ReadError::at(node.line, format!("this is {why}"), next_step));
        }
        self.read.skip(&self.source.name, why);
        Ok(())
    }

    fn keep(&mut self, node: &Node, api_version: &str, kind: &str) -> Result<(), ReadError> {
        check_labels(node)?;
        match self.rendered {
            Some(rendered) if self.read.is_excluded(&rendered.place(node, "")) => return Ok(()),
            Some(_) => {}
            None => check_rendered(node)?,
        }
        let mut object = node.to_json();
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        if kind == "Secret" && !helm_release::is_release(&object) {
            // kubectl keeps a copy of the data in an annotation.
            for (parent, key) in [("", "data"), ("", "stringData"), ("/metadata", "annotations")] {
                object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(key));
            }
        }
        self.lines.push(node.line);
        let doubt = "A patch may change this, and its kustomization could not be built.";
        self.give(node, Content::Object(object), (self.role == Some(Role::Patched)).then_some(doubt))
    }

    fn give(&mut self, node: &Node, content: Content, selector_doubt: Option<&str>) -> Result<(), ReadError> {
        self.read.objects += usize::from(matches!(content, Content::Object(_) | Content::Config(_)));
        if self.read.objects > MAX_OBJECTS {
            return Err(too_much(format!("the input holds more than {} objects", text::number(MAX_OBJECTS))));
        }
        let name = &self.source.name;
        let place = &|pointer: &str| match self.rendered {
            Some(rendered) => rendered.place(node, pointer),
            None => format!("{name}:{}", node.line_of(pointer).max(node.line)),
        };
        let api_doubt = self.rendered.and_then(|rendered| rendered.api_doubt(node));
        let origin = &Origin { name, place, api_doubt, selector_doubt };
        (self.take)(Document { content, origin })
            .map_err(|why| ReadError::at(node.line, why, "Correct the file, or leave it out."))
    }
}

/// `None` for an object whose kind merely ends in `List`, such as an `AccessList`.
fn list_items<'n>(node: &'n Node, item_kind: &str) -> Result<Option<&'n [Node]>, ReadError> {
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
