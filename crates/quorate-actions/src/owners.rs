//! Who will put an object back as it was, and the command that pauses them.

use quorate_backends::json::{controller, text};
use quorate_backends::objects;
use quorate_core::model::ObjectRef;
use quorate_core::model::text::shell_word;
use serde_json::Value;

fn how_to_pause(metadata: &Value) -> Option<String> {
    let mark = |key: &str| text(&metadata["labels"][key]).or_else(|| text(&metadata["annotations"][key]));
    let flux = |tool: &str, kind: &str| {
        let [name, namespace] = ["name", "namespace"].map(|part| mark(&format!("{tool}.toolkit.fluxcd.io/{part}")));
        Some(format!("Pause it first: flux -n {} suspend {kind} {}", shell_word(&namespace?), shell_word(&name?)))
    };
    let argo = || {
        // `APPLICATION:GROUP/KIND:NAMESPACE/NAME`. An application in another namespace is `NAMESPACE_NAME`.
        let tracked = mark("argocd.argoproj.io/tracking-id").and_then(|id| Some(id.split_once(':')?.0.to_owned()));
        let by_label =
            || mark("app.kubernetes.io/instance").filter(|_| objects::owner(metadata).as_deref() == Some("Argo CD"));
        let application =
            tracked.or_else(|| mark("argocd.argoproj.io/instance")).or_else(by_label)?.replacen('_', "/", 1);
        Some(format!("Pause it first: argocd app set {} --sync-policy none", shell_word(&application)))
    };
    let helm = || {
        let [name, namespace] = ["name", "namespace"].map(|part| mark(&format!("meta.helm.sh/release-{part}")));
        let release = format!("-n {} rollback {}", shell_word(&namespace?), shell_word(&name?));
        Some(format!(
            "That happens at its next upgrade, so stop what runs those. To take the release back: helm {release}"
        ))
    };
    argo().or_else(|| flux("kustomize", "kustomization")).or_else(|| flux("helm", "helmrelease")).or_else(helm)
}

pub fn warning(object: &ObjectRef, read: &Value) -> Option<String> {
    // KubeDB labels its own kinds as managed by itself.
    let tool = objects::owner(&read["metadata"]).filter(|owner| owner != object.group());
    let (owner, advice) = match (tool, controller(read)) {
        (Some(tool), _) if let Some(pause) = how_to_pause(&read["metadata"]) => (tool, pause),
        (_, Some(owner)) => (
            owner,
            "Change it there too, or stop its operator: kubectl -n NAMESPACE scale deployment OPERATOR --replicas=0"
                .into(),
        ),
        (tool, None) => (tool?, "Change it there too, or suspend it.".into()),
    };
    Some(format!("{owner} manages {object} and may revert this. {advice}"))
}

#[test]
fn each_tool_gets_its_own_command() {
    use serde_json::json;

    let flux = json!({"helm.toolkit.fluxcd.io/name": "cni", "helm.toolkit.fluxcd.io/namespace": "flux-system"});
    let helm = json!({"meta.helm.sh/release-name": "cni", "meta.helm.sh/release-namespace": "net"});
    let argo = json!({"argocd.argoproj.io/tracking-id": "infra_c ni:apps/DaemonSet:a/b"});
    let owners = json!([{"kind": "Installation", "name": "default", "controller": true}]);
    for (metadata, start, end) in [
        (json!({"annotations": argo}), "Argo CD", "argocd app set 'infra/c ni' --sync-policy none"),
        (json!({"labels": flux, "annotations": helm}), "Flux", "flux -n flux-system suspend helmrelease cni"),
        (json!({"annotations": helm}), "Helm", "helm -n net rollback cni"),
        (json!({"ownerReferences": owners}), "Installation/default", "--replicas=0"),
    ] {
        let text = warning(&ObjectRef::node("a"), &json!({ "metadata": metadata })).unwrap();
        assert!(text.starts_with(start) && text.ends_with(end), "{text}");
    }
    assert_eq!(warning(&ObjectRef::node("a"), &json!({})), None);
}
