//! A watched kind. The other sources are tested through the rules that read them.

use serde_json::json;

use super::api_services::{API_SERVICES, ApiService};
use super::prelude::*;
use crate::analysis::Analysis;
use crate::fixtures::*;

fn status(world: &World) -> Status {
    API_SERVICES.status(&Analysis::default().facts(world, at(0)))
}

#[test]
fn a_watched_kind_keeps_only_its_fields_and_cleans_them() {
    let mut world = healthy();
    let spec = json!({"service": {"namespace": "shop", "name": "\u{1b}"}, "caBundle": "hunter2"});
    world.put_object("apiservices", json!({"metadata": {"name": "a"}, "spec": spec}));
    world.put_object("apiservices", json!({"metadata": {"name": "local"}}));
    assert_eq!(world.all::<ApiService>().map(|it| it.service.as_str()).collect::<Vec<_>>(), [r"shop/\u{1b}"]);
    assert!(!format!("{world:?}").contains("hunter2") && status(&world).why_incomplete.is_none());
    world.put_object("apiservices", json!({"metadata": {"name": "a"}}));
    assert_eq!(world.all::<ApiService>().count(), 0);
}

#[test]
fn a_watched_kind_is_never_fine_unread() {
    let gaps = |world: &World| status(world).gaps.into_iter().map(|gap| gap.problem).collect::<Vec<_>>();
    let (mut world, name) = (connected(), API_SERVICES.watches[0].resource);
    assert!(status(&world).is_empty && gaps(&world).is_empty());
    assert_eq!(gaps(&World { is_recorded: true, ..world.clone() }), [Problem::NotConfigured]);
    world.put(Event::KindWanted(name.into()));
    assert!(status(&world).loading.is_some());
    assert_eq!(gaps(&take_away(&world, &API_SERVICES)), [Problem::TimedOut]);
    world.put(Event::Kind(name.into(), Update::Failed(failure(Problem::Forbidden))));
    let rows = API_SERVICES.doctor(&Analysis::default().facts(&world, at(0)));
    assert_eq!(rows[0].fix.as_deref(), Some("Grant: list, watch apiservices.apiregistration.k8s.io."));
}
