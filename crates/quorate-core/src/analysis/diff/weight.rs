//! How much a change matters, judged by the pod routes and selectors on both sides.

use super::Difference;
use crate::analysis::cause::{Cause, Suspect};
use crate::analysis::network::Network;
use crate::analysis::planes::needed_routes_missing;
use crate::analysis::selector_uses::SelectorUse;
use crate::model::text::{count, names};
use crate::model::{
    Changed, Event, Failure, FieldChange, ObjectChange, ObjectRef, Problem, Severity, Update, Verb, Watched, World,
};

/// The two networks, the later one as if we had watched it come about.
pub struct Networks {
    before: Network,
    after: Network,
    routes_lost: usize,
}

impl Networks {
    pub fn of(before: &World, after: &World) -> Self {
        fn listed<T: Clone>(kind: &Watched<T>) -> Update<T> {
            match kind.value {
                Some(_) => Update::Listed(kind.iter().map(|it| T::clone(it)).collect()),
                None => Update::Failed(Failure::new(Problem::NotInstalled, "", "")),
            }
        }
        let mut merged = World { inventory: after.inventory.clone(), ..before.clone() };
        for event in [
            Event::Nodes(listed(&after.nodes)),
            Event::BgpPeers(listed(&after.bgp_peers)),
            Event::BgpConfigs(listed(&after.bgp_configs)),
            Event::IpPools(listed(&after.ip_pools)),
        ] {
            merged.apply(event, before.nodes.at.unwrap_or_default());
        }
        let (before, after) = (Network::of(before), Network::of(&merged));
        let routes_lost = needed_routes_missing(&after.planes).saturating_sub(needed_routes_missing(&before.planes));
        Self { before, after, routes_lost }
    }

    fn uses(&self) -> impl Iterator<Item = &SelectorUse> {
        self.before.selectors.iter().chain(&self.after.selectors)
    }

    /// Whether undoing it brings routes back.
    fn cost_routes(&self, object: &ObjectRef, field: Option<&FieldChange>) -> bool {
        let Some(Cause::Seen { suspect, changes }) = self.after.cause.as_ref().filter(|_| self.routes_lost > 0) else {
            return false;
        };
        let is_calico = |kind: &str| object.kind == kind && object.group().ends_with("projectcalico.org");
        let is_named = changes.iter().any(|change| match &change.what {
            Changed::Node(edit) => *object == ObjectRef::node(&edit.name),
            Changed::BgpPeer(edit) => is_calico("BGPPeer") && object.name == edit.name,
            Changed::BgpConfig(edit) => is_calico("BGPConfiguration") && object.name == edit.name,
            Changed::Version { .. } => false,
        });
        let annotation = field.and_then(|field| field.key_in("annotations")).unwrap_or_default();
        is_named
            && match suspect {
                Suspect::Label { key, .. } => {
                    field.and_then(|it| it.key_in("labels")) == Some(key) || annotation == "projectcalico.org/labels"
                }
                Suspect::NodeSettings => {
                    annotation.ends_with("/RouteReflectorClusterID") || annotation.ends_with("/ASNumber")
                }
                _ => field.is_none(),
            }
    }

    fn weigh(&self, objects: &[&ObjectRef], field: Option<&FieldChange>, verb: Verb) -> (Severity, Option<String>) {
        let label = field.and_then(|field| field.key_in("labels"));
        let mut readers: Vec<_> =
            self.uses().filter(|it| label.is_some_and(|key| it.reads(key))).map(|it| it.object().to_string()).collect();
        readers.sort();
        readers.dedup();
        let verb_form = if readers.len() == 1 { "selects" } else { "select" };
        let readers = (!readers.is_empty()).then(|| format!("{} {verb_form} by it", names(&readers, 3)));
        if objects.iter().any(|object| self.cost_routes(object, field)) {
            let lost = format!("It costs {}", count(self.routes_lost, "pod route"));
            return (Severity::Critical, Some(readers.map_or(lost.clone(), |readers| format!("{lost}: {readers}"))));
        }
        let Some(object) = objects.first() else { return (Severity::Info, None) };
        let is_calico_setting =
            field.and_then(|it| it.key_in("annotations")).is_some_and(|key| key.starts_with("projectcalico.org/"));
        let is_network =
            ["projectcalico.org", "cilium.io", "metallb.io", "tigera.io"].iter().any(|it| object.group().ends_with(it));
        let effect = match (object.kind.as_str(), field) {
            _ if readers.is_some() => return (Severity::Warning, readers),
            ("Node", Some(field)) if field.path.get(1).is_some_and(|it| it == "taints") => {
                "It decides where pods may run"
            }
            ("Node", None) if verb != Verb::Created => "Its pods and routes went with it",
            _ if is_network || is_calico_setting => "It configures the pod network",
            (kind, _) if kind.ends_with("WebhookConfiguration") => "It can block every write",
            ("Namespace" | "CustomResourceDefinition", _) if verb <= Verb::Replaced => "Its objects went with it",
            ("PersistentVolume" | "PersistentVolumeClaim", _) if verb <= Verb::Replaced => "Its data may be gone",
            _ => return (Severity::Info, None),
        };
        (Severity::Warning, Some(effect.into()))
    }

    pub fn difference(
        &self,
        verb: Verb,
        summary: String,
        group: &[&ObjectChange],
        field: Option<&FieldChange>,
    ) -> Difference {
        let (objects, routine) =
            (group.iter().map(|it| &it.object).collect::<Vec<_>>(), group.iter().all(|it| it.routine));
        let (severity, effect) = if routine { (Severity::Info, None) } else { self.weigh(&objects, field, verb) };
        let is_stopped = |it: &FieldChange| it.path == ["spec", "replicas"] && it.after.as_deref() == Some("0");
        let outage = match group {
            [only] if only.balancer[0].is_some() && only.balancer[1].is_none() => {
                Some("Its load balancer went with it")
            }
            [only] if only.fields.iter().any(is_stopped) => Some("It was scaled to zero"),
            _ => None,
        };
        let (severity, effect) =
            outage.filter(|_| effect.is_none()).map_or((severity, effect), |why| (Severity::Warning, Some(why.into())));
        let fields = match (field, group) {
            (Some(field), _) => vec![field.clone()],
            (None, [only]) => only.fields.clone(),
            (None, _) => Vec::new(),
        };
        let first = objects.first().map(|it| ObjectRef::clone(it));
        let objects = objects.iter().map(ToString::to_string).collect();
        Difference { severity, verb, summary, effect, objects, fields, routine, first }
    }
}
