//! The objects that configure the network, fit to go into Git.

use std::io::Write;
use std::path::Path;

use quorate_backends::inventory;
use quorate_backends::secrets::remove_secrets;
use quorate_backends::snapshot::draft::folder_of;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Problem, World, invalid};
use serde_json::Value;

use super::EngineHandle;

pub struct Export {
    pub objects: Vec<Value>,
    /// What was left out of them.
    pub notes: Vec<String>,
    /// Why objects may be missing.
    pub unread: Option<Failure>,
}

impl EngineHandle {
    /// Without `all`, only those that nothing owns.
    pub async fn export(&self, all: bool) -> Result<Export, Failure> {
        let found = inventory::network_objects(&self.origin()?, &self.catalogue).await?;
        let objects = found.into_iter().filter(|(_, owned)| all || !owned).map(|(json, _)| json).collect();
        let mut export = Export { objects, notes: Vec::new(), unread: unread(&self.views.borrow().world) };
        for json in &mut export.objects {
            let name = clean(json["metadata"]["name"].as_str().unwrap_or_default());
            export.notes.extend(remove_secrets(json).iter().map(|path| match path.as_str() {
                "spec.password" => {
                    format!("the password of {name} is left out; put it in a Secret before you apply this")
                }
                _ => format!("{} of {name} is left out, because it may hold a secret", clean(path)),
            }));
        }
        Ok(export)
    }
}

fn unread(world: &World) -> Option<Failure> {
    if world.calico_store.value.is_some() || world.calico_settings.iter().any(|it| it.etcd_datastore) {
        let detail = "Calico keeps its objects in its own etcd, so they are not exported";
        return Some(Failure::new(Problem::NoData, detail, "Save them with `calicoctl get KIND -o yaml`."));
    }
    let detail = "the etcd member that was read has no quorum, so the last writes may be missing";
    world.fallback_may_lag().then(|| Failure::new(Problem::NoData, detail, "Export again when etcd has quorum."))
}

impl Export {
    pub fn yaml(&self) -> Result<String, Failure> {
        let documents: Result<Vec<_>, _> = self.objects.iter().map(quorate_backends::objects::as_yaml).collect();
        documents.map(|all| all.join("---\n")).map_err(|error| invalid(error.to_string(), "Try -o json."))
    }

    /// It replaces no file.
    pub fn save(&self, path: &Path) -> Result<(), Failure> {
        let notes: String = self.notes.iter().map(|note| format!("# Warning: {note}.\n")).collect();
        let text = format!("# The network objects that have no owner.\n{notes}{}", self.yaml()?);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder_of(path))?;
            file.write_all(text.as_bytes())?;
            std::io::Result::Ok(file.persist_noclobber(path).map(drop)?)
        };
        let next_step = "Make room for it, or remove what is there.";
        write().map_err(|error| invalid(format!("{}: {error}", path.display()), next_step))
    }
}
