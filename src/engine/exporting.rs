//! The objects that configure the network, fit to go into Git.

use std::io::Write;
use std::path::Path;

use serde_json::Value;

use super::Remote;
use crate::backend::inventory;
use crate::backend::snapshot::draft::folder_of;
use crate::model::text::clean;
use crate::model::{Failure, Problem};

pub struct Export {
    pub objects: Vec<Value>,
    /// What was left out of them.
    pub notes: Vec<String>,
}

impl Remote {
    /// Without `all`, only those that nothing owns.
    pub async fn export(&self, all: bool) -> Result<Export, Failure> {
        let found = inventory::network_objects(&self.origin()?, &self.catalogue).await?;
        let objects = found.into_iter().filter(|(_, owned)| all || !owned).map(|(json, _)| json).collect();
        let mut export = Export { objects, notes: Vec::new() };
        for json in &mut export.objects {
            // Of these kinds only MetalLB's BGPPeer can hold one in the clear. Calico's names a Secret.
            let spec = json
                .get_mut("spec")
                .and_then(Value::as_object_mut)
                .filter(|spec| spec.get("password").is_some_and(Value::is_string));
            if spec.and_then(|spec| spec.remove("password")).is_some() {
                let name = clean(json["metadata"]["name"].as_str().unwrap_or_default());
                export
                    .notes
                    .push(format!("the password of {name} is left out; put it in a Secret before you apply this"));
            }
        }
        Ok(export)
    }
}

impl Export {
    pub fn yaml(&self) -> Result<String, Failure> {
        let documents: Result<Vec<_>, _> = self.objects.iter().map(crate::backend::objects::as_yaml).collect();
        documents
            .map(|all| all.join("---\n"))
            .map_err(|error| Failure::new(Problem::Unreadable, error.to_string(), "Try -o json."))
    }

    /// It replaces no file.
    pub fn save(&self, path: &Path) -> Result<(), Failure> {
        let notes: String = self.notes.iter().map(|note| format!("# Mind: {note}.\n")).collect();
        let text = format!("# The network objects that nothing owns.\n{notes}{}", self.yaml()?);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder_of(path))?;
            file.write_all(text.as_bytes())?;
            std::io::Result::Ok(file.persist_noclobber(path).map(drop)?)
        };
        write().map_err(|error| {
            Failure::new(
                Problem::Unreadable,
                format!("{}: {error}", path.display()),
                "Make room for it, or remove what is there.",
            )
        })
    }
}
