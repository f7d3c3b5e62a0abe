//! Edits of single fields, bound to an object's UID and to what the fields held when they were planned.

use quorate_backends::history::settings;
use quorate_backends::json::text;
use quorate_backends::kubernetes::marks::{self, StoredMark};
use quorate_backends::kubernetes::{Api, WRITE_TIMEOUT, Write};
use quorate_backends::objects::{self, escaped};
use quorate_backends::registry::Store;
use quorate_backends::stored::keys;
use quorate_core::model::{
    Failure, Field, Guard, MarkKind, ObjectEdit, ObjectRef, Outcome, group_of, plural_of, resources,
};
use serde_json::{Value, json};

use super::owners;
use super::run::{Halt, Run};

/// A busy object, such as a Node, may change in other fields between our read and our write.
pub const TRIES_ON_CONFLICT: usize = 5;

/// An edit being prepared, with the object as it was read.
pub struct Draft {
    pub edit: ObjectEdit,
    pub read: Value,
}

pub enum State {
    /// Holds the object as it is now.
    Pending(Value),
    InEffect,
    /// Says what someone else has done.
    Changed(String),
}

fn at<'a>(object: &'a Value, pointer: &str) -> &'a Value {
    object.pointer(pointer).unwrap_or(&Value::Null)
}

pub fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"]).unwrap_or_default()
}

impl Draft {
    pub fn new(api_version: &str, kind: &str, read: Value) -> Self {
        let (namespace, name) = (read["metadata"]["namespace"].as_str(), read["metadata"]["name"].as_str());
        let object = ObjectRef::of(api_version, kind, namespace, name.unwrap_or_default());
        Self { edit: ObjectEdit { object, uid: uid(&read), fields: Vec::new() }, read }
    }

    /// The edit that gives an object the settings of another version of it.
    pub fn towards(object: &ObjectRef, read: Value, wanted: &Value) -> Self {
        let pointers = settings::pointers(&read, wanted);
        let mut draft = Self { edit: ObjectEdit { object: object.clone(), uid: uid(&read), fields: Vec::new() }, read };
        pointers.iter().for_each(|pointer| draft.set(pointer, at(wanted, pointer).clone()));
        draft
    }

    /// One for each object of a kind that can be read in a store, and why the others cannot.
    pub async fn stored(store: &Store, api_version: &str, kind: &str) -> (Vec<Self>, Option<Failure>) {
        let (folder, mut all) = (keys::folder(group_of(api_version), &plural_of(kind)), Vec::new());
        let keep = |object| {
            all.push(Self::new(api_version, kind, object));
            true
        };
        let unread = store.objects(&folder, keep).await.err();
        (all, unread)
    }

    pub fn set(&mut self, pointer: impl Into<String>, after: impl Into<Value>) {
        let pointer = pointer.into();
        self.edit.fields.retain(|field| field.pointer != pointer);
        self.edit.fields.push(Field { before: at(&self.read, &pointer).clone(), after: after.into(), pointer });
    }

    /// The edit then applies only while this field stays as it is.
    pub fn pin(&mut self, pointer: String) {
        self.set(pointer.clone(), at(&self.read, &pointer).clone());
    }

    /// Leaves a mark, or with `None` takes it away.
    pub fn mark(&mut self, kind: MarkKind, mark: Option<&StoredMark>) {
        let key = escaped(marks::key(kind));
        self.set(format!("/metadata/annotations/{key}"), mark.map(StoredMark::annotation));
        if kind != MarkKind::Bypassed {
            self.set(format!("/metadata/labels/{key}"), mark.map(|_| "true"));
        }
    }

    pub fn changes_anything(&self) -> bool {
        self.edit.fields.iter().any(|field| !holds(field, &field.before, &field.after))
    }

    /// Who may put the object back as it was.
    pub fn owner_warning(&self) -> Option<String> {
        owners::warning(&self.edit.object, &self.read)
    }
}

fn holds(field: &Field, actual: &Value, expected: &Value) -> bool {
    if field.pointer.ends_with("/resources") { resources::same(actual, expected) } else { actual == expected }
}

/// `metadata.labels.zone`.
pub fn dotted_path(pointer: &str) -> String {
    objects::unescaped(&pointer.trim_start_matches('/').replace('/', "."))
}

fn shown(value: &Value) -> String {
    if value.is_null() { "none".into() } else { value.to_string() }
}

pub fn diff(edit: &ObjectEdit) -> Vec<String> {
    let lines = |field: &Field| match dotted_path(&field.pointer) {
        _ if holds(field, &field.before, &field.after) => Vec::new(),
        name if name.starts_with("metadata.labels.quorate/") => Vec::new(),
        name if name.starts_with("metadata.annotations.quorate/") => {
            let what = if field.after.is_null() { "removed" } else { "who, when and the original value" };
            vec![format!("{name}: {what}")]
        }
        name if name.ends_with(".resources") => resources::differences(&field.before, &field.after),
        name => vec![format!("{name}: {} → {}", shown(&field.before), shown(&field.after))],
    };
    edit.fields.iter().flat_map(lines).map(|line| format!("{} {line}", edit.object)).collect()
}

pub fn inverse(edit: &ObjectEdit) -> ObjectEdit {
    let mut inverse = edit.clone();
    inverse.fields.iter_mut().for_each(|field| std::mem::swap(&mut field.before, &mut field.after));
    inverse
}

pub fn state(edit: &ObjectEdit, object: Option<Value>) -> State {
    let Some(object) = object else { return State::Changed(format!("{} no longer exists.", edit.object)) };
    if uid(&object) != edit.uid {
        return State::Changed(format!("{} was deleted and recreated.", edit.object));
    }
    let is = |field: &Field, expected: &Value| holds(field, at(&object, &field.pointer), expected);
    match edit.fields.iter().find(|field| !is(field, &field.before) && !is(field, &field.after)) {
        Some(field) => State::Changed(format!(
            "{} {} has changed: it is {}, not {}.",
            edit.object,
            dotted_path(&field.pointer),
            shown(at(&object, &field.pointer)),
            shown(&field.before)
        )),
        None if edit.fields.iter().all(|field| is(field, &field.after)) => State::InEffect,
        None => State::Pending(object),
    }
}

pub async fn look(api: &Api, edit: &ObjectEdit) -> Result<State, Failure> {
    Ok(state(edit, api.object(&edit.object).await?))
}

/// What was confirmed is these fields of this object, so no override could make it apply to others.
pub fn unchanged<'a>(states: impl IntoIterator<Item = &'a State>) -> Guard {
    for state in states {
        if let State::Changed(what) = state {
            return Guard::fail("unchanged", what).absolute();
        }
    }
    Guard::pass("unchanged", "The fields still hold what the diff starts from.").absolute()
}

pub fn write(edit: &ObjectEdit, present: &Value) -> Write {
    let (mut operations, mut made) = (Vec::new(), Vec::new());
    for field in edit.fields.iter().filter(|field| !holds(field, at(present, &field.pointer), &field.after)) {
        if field.after.is_null() {
            operations.push(json!({ "op": "remove", "path": field.pointer }));
            continue;
        }
        for parent in field.pointer.match_indices('/').skip(1).map(|(end, _)| &field.pointer[..end]) {
            if at(present, parent).is_null() && !made.contains(&parent) {
                operations.push(json!({ "op": "add", "path": parent, "value": {} }));
                made.push(parent);
            }
        }
        operations.push(json!({ "op": "add", "path": field.pointer, "value": field.after }));
    }
    Write::patch(&edit.object, present, operations)
}

/// Makes the edit and reads it back. Returns whether a write was needed.
pub async fn apply(api: &Api, edit: &ObjectEdit, run: &mut Run) -> Result<bool, Halt> {
    for _ in 0..TRIES_ON_CONFLICT {
        let present = match look(api, edit).await? {
            State::InEffect => return Ok(false),
            State::Pending(present) => present,
            changed => return Err(unchanged([&changed]).into()),
        };
        let permit = run.permit(format!("patch {}", edit.object))?;
        let written = api.write(&permit, &write(edit, &present), WRITE_TIMEOUT).await;
        if written.as_ref().is_err_and(|rejection| rejection.code() == Some(409)) {
            continue;
        }
        // A write that failed late may still have landed.
        return match (look(api, edit).await, written) {
            (Ok(State::InEffect), _) => Ok(true),
            (Err(failure), _) => {
                Err(Halt(Outcome::Interrupted, format!("The write could not be read back: {failure}")))
            }
            (_, Err(rejection)) if rejection.code().is_some() => Err(Halt::failed(rejection.failure().to_string())),
            (_, Err(rejection)) => Err(rejection.failure().into()),
            (_, Ok(_)) => Err(Halt::failed(format!(
                "{} accepted the write but does not show the change. Something reverts it.",
                edit.object
            ))),
        };
    }
    Err(Halt::failed(format!("{} kept changing under the write.", edit.object)))
}
