//! Deletions that take much with them.

use anyhow::Result;
use serde_json::json;

use super::incident::Incident;

pub async fn namespaces(it: &Incident<'_>) -> Result<()> {
    let names = ["billing", "catalog", "orders", "payments"];
    for name in names {
        it.create_namespace(name).await?;
        it.plane.wait_until_available(&it.deploy(&format!("{name}/server"), 1, "", "").await?).await?;
    }
    it.kubectl(&format!("delete namespaces --wait=false {}", names.join(" "))).await
}

pub async fn definition(it: &Incident<'_>) -> Result<()> {
    it.create(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: example.com/v1, kind: Database, metadata: {name: orders, namespace: shop}}",
    )
    .await?;
    it.api.delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/databases.example.com", &json!({})).await
}
