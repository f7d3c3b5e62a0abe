//! Dates the marks of a plan, such as a bypass, by when it runs. It may have been planned long before.

use quorate_backends::kubernetes::marks::StoredMark;
use quorate_core::model::{Op, Recipe, Saved};
use serde_json::Value;

const ANNOTATIONS: &str = "/metadata/annotations/quorate~1";

fn dated_now(annotation: &Value) -> Option<Value> {
    let mark: StoredMark = serde_json::from_str(annotation.as_str()?).ok()?;
    Some(StoredMark::new(&mark.by, mark.original).annotation())
}

pub fn date(recipe: &mut Recipe) {
    let mut new: Vec<(Value, Value)> = Vec::new();
    for step in &mut recipe.steps {
        match &mut step.op {
            Op::Edit(edit) => {
                for field in edit.fields.iter_mut().filter(|field| field.pointer.starts_with(ANNOTATIONS)) {
                    // A later step may remove the mark again.
                    if let Some((_, dated)) = new.iter().find(|(planned, _)| *planned == field.before) {
                        field.before = dated.clone();
                    } else if let Some(dated) = dated_now(&field.after).filter(|_| field.before.is_null()) {
                        new.push((std::mem::replace(&mut field.after, dated.clone()), dated));
                    }
                }
            }
            Op::Create { saved: Saved::Plan { object }, .. } => {
                let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
                for (_, mark) in annotations.into_iter().flatten().filter(|(key, _)| key.starts_with("quorate/")) {
                    *mark = dated_now(mark).unwrap_or(mark.take());
                }
            }
            _ => {}
        }
    }
}
