//! The lab's objects as manifests, at any multiple of its size.

use std::io::{BufWriter, Write};
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::setup::Setup;

const CALICO: &str = "/apis/crd.projectcalico.org/v1";

/// Image lists and field managers are left out, or 50,000 nodes would be past the limit on files.
pub fn write(setup: &Setup, path: &Path, times: u32, is_mesh: bool) -> Result<()> {
    let mut file = BufWriter::new(std::fs::File::create(path)?);
    let mut kinds = vec![("/api/v1/nodes".to_owned(), times), ("/apis/apps/v1/deployments".to_owned(), times)];
    let of_calico = if is_mesh { &["ippools"][..] } else { &["ippools", "bgppeers", "bgpconfigurations"] };
    kinds.extend(of_calico.iter().map(|plural| (format!("{CALICO}/{plural}"), 1)));
    let mut address = Ipv4Addr::new(127, 200, 0, 1).to_bits();
    for (collection, times) in kinds {
        let mut list = setup.get(&collection)?;
        let (version, kind) =
            (list["apiVersion"].clone(), list["kind"].as_str().unwrap_or_default().replace("List", ""));
        for object in list["items"].as_array_mut().context("a list has items")? {
            (object["apiVersion"], object["kind"]) = (version.clone(), kind.as_str().into());
            for (parent, field) in [("metadata", "managedFields"), ("status", "images")] {
                object.get_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(field));
            }
            let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            let reflector = "/metadata/annotations/projectcalico.org~1RouteReflectorClusterID";
            let copies = if object.pointer(reflector).is_some() { 1 } else { times };
            object.pointer_mut(reflector).filter(|_| is_mesh).map(Value::take);
            for copy in 0..copies {
                if copy > 0 {
                    address += 1;
                    object["metadata"]["name"] = format!("{name}-{copy}").into();
                    let own = object.pointer_mut("/metadata/annotations/projectcalico.org~1IPv4Address");
                    own.into_iter().for_each(|own| *own = json!(format!("{}/8", Ipv4Addr::from_bits(address))));
                }
                writeln!(file, "{object}")?;
            }
        }
    }
    Ok(file.flush()?)
}
