//! Whether kubeadm can begin an upgrade, and what it would erase.

use std::collections::BTreeMap;

use quorate_backends::host::Manifest;
use quorate_backends::json::text;
use quorate_core::analysis::upgrade::Route;
use quorate_core::model::Judgement::{Fails, Holds, Unknown, Warns};
use quorate_core::model::text::names;
use quorate_core::model::{Judged, Proposal, Version, tag_version};
use serde_json::Value;

use super::{Judge, Verdict, asking, listed};
use crate::walkthrough::evidence::{Answer, Question};
use crate::walkthrough::hand_edits;

/// From this minor on, kubeadm lets a kubelet be three minors behind instead of one.
const WIDER_SKEW_SINCE: u32 = 29;

/// A kubelet, or a static pod that has Kubernetes' version.
struct Component {
    name: String,
    version: Version,
    is_on_control_plane: bool,
}

fn describe<'a>(components: impl Iterator<Item = &'a Component>) -> Option<String> {
    let all: Vec<_> = components.map(|it| format!("{} is at {}", it.name, it.version)).collect();
    (!all.is_empty()).then(|| names(&all, 3))
}

impl Judge<'_> {
    fn components(&self) -> Result<Vec<Component>, Judged> {
        let unknown = |name: &str| Judged::new(Unknown, format!("The version of {name} is not known."));
        let mut all = Vec::new();
        for pod in self.objects(&Question::StaticPods)? {
            let (Some(component), Some(node)) = (text(&pod["metadata"]["labels"]["component"]), node_of(pod)) else {
                continue;
            };
            if component != "etcd" {
                let name = format!("{component} on {node}");
                let tag = text(&pod["spec"]["containers"][0]["image"]).and_then(|image| tag_version(&image));
                let version = tag.as_deref().and_then(Version::parse).ok_or_else(|| unknown(&name))?;
                all.push(Component { name, version, is_on_control_plane: true });
            }
        }
        for node in self.ctx.world.nodes.iter() {
            let (name, is_on_control_plane) = (format!("the kubelet on {}", node.name), node.is_control_plane());
            match node.kubelet.as_deref().and_then(Version::parse) {
                Some(version) => all.push(Component { name, version, is_on_control_plane }),
                None if is_on_control_plane => return Err(unknown(&name)),
                None => {}
            }
        }
        Ok(all)
    }

    /// The API server that answers may be the only part that is upgraded, so every part is looked at.
    pub(super) fn next_minor(&self, to: Version) -> Verdict {
        self.current(&self.ctx.world.nodes)?;
        let route = Route::of(self.ctx.world, &Proposal { upgrade_to: Some(to), ..Proposal::default() });
        let (from, platform) = route.and_then(|it| Some((it.from?, it.platform))).ok_or_else(asking)?;
        if !platform.upgrades_with_kubeadm {
            let why =
                format!("The version has `{}` in it, so kubeadm did not install this cluster.", platform.version_mark);
            return Ok(Judged::new(Fails, why));
        } else if from.major != to.major || to.minor.checked_sub(from.minor).is_none_or(|step| step > 1) {
            return Ok(Judged::new(Fails, format!("From {from}, kubeadm goes only to the next minor, not to {to}.")));
        }
        let components = self.components()?;
        let is_too_old = |it: &&Component| {
            let allowed = if it.is_on_control_plane || to.minor < WIDER_SKEW_SINCE { 1 } else { 3 };
            to.minor.saturating_sub(it.version.minor) > allowed
        };
        let behind = describe(components.iter().filter(|it| it.version.minor < from.minor));
        let has_begun = from.minor == to.minor && behind.is_some()
            || from.minor < to.minor && components.iter().any(|it| it.version.minor >= to.minor);
        Ok(match (describe(components.iter().filter(is_too_old)), behind) {
            (Some(old), _) if from.minor < to.minor => {
                let unfinished = Version { patch: None, ..from };
                let fix = format!("Finish it first, with to={unfinished}.");
                Judged::new(Fails, format!("The upgrade to {unfinished} is not finished: {old}. {fix}"))
            }
            (Some(old), _) => Judged::new(Fails, format!("Too old for {to}: {old}. Upgrade those first.")),
            _ if has_begun => Judged {
                more: vec![
                    "A snapshot that is saved now does not lead back to the old version. Keep the earlier one.".into(),
                ],
                ..Judged::new(Warns, format!("The upgrade to {to} has already begun, and this continues it."))
            },
            (None, Some(behind)) => Judged::new(Warns, format!("From {from} to {to}, but {behind}.")),
            (None, None) => Judged::new(Holds, format!("From {from} to {to}.")),
        })
    }

    /// From the manifests where ssh reads them, and elsewhere from the copies that the kubelets publish.
    pub(super) fn hand_edits(&self) -> Verdict {
        let Answer::Manifests(hosts) = self.answer(&Question::Manifests)? else {
            return Err(asking());
        };
        self.current(&self.ctx.world.nodes)?;
        let unchecked = |why: &str| Judged::new(Unknown, format!("Hand edits to static pods are not checked: {why}."));
        let config =
            self.objects(&Question::KubeadmConfig)?.first().ok_or_else(|| unchecked("there is no kubeadm-config"))?;
        let mut unread = self.ctx.nodes_where(|it| it.is_control_plane());
        let mut by_edit: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let mut is_any_read = false;
        let mut check = |place: &str, component: &str, manifest: &Manifest| {
            is_any_read = true;
            for edit in hand_edits::of(component, manifest, config) {
                by_edit.entry(edit).or_default().push(place.into());
            }
        };
        for (host, manifests) in hosts {
            for (component, manifest) in manifests.iter().flatten() {
                check(host, component, manifest);
                self.ctx.world.node_of_host(host).map(|node| unread.remove(&node.name));
            }
        }
        let without_ssh = unread.clone();
        if !without_ssh.is_empty() {
            for pod in self.objects(&Question::StaticPods)? {
                let node = node_of(pod).filter(|node| without_ssh.contains(node));
                if let Some((node, manifest)) = node.zip(Manifest::parse(&pod.to_string())) {
                    check(&node, pod["metadata"]["labels"]["component"].as_str().unwrap_or_default(), &manifest);
                    unread.remove(&node);
                }
            }
        }
        let more = by_edit.iter().map(|(edit, places)| format!("{}: {edit}.", names(places, 3))).collect();
        let judged = if !unread.is_empty() {
            unchecked(&format!("none was found on {}. Pass those nodes in --ssh", listed(&unread)))
        } else if !is_any_read {
            unchecked("no node has a control-plane role")
        } else if by_edit.is_empty() {
            Judged::new(Holds, "No hand edit was found in the static pods.")
        } else {
            Judged::new(Warns, "kubeadm will erase these edits, unless kubeadm-config or its --patches hold them.")
        };
        Ok(Judged { more, ..judged })
    }
}

fn node_of(pod: &Value) -> Option<String> {
    text(&pod["spec"]["nodeName"])
}
