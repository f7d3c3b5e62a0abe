//! A watched kind. The other sources are tested through the rules that read them.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::prelude::*;
use super::watched::{Kind, keep};
use crate::analysis::Analysis;
use crate::fixtures::*;

#[derive(Debug, PartialEq, Deserialize, Serialize)]
struct Widget {
    size: String,
}

static WIDGETS: Source = Source {
    name: "widgets",
    via: Via::ApiServerOrEtcd,
    watches: Some(Kind {
        label: "Widgets",
        api_version: "example.com/v1",
        plural: "widgets",
        namespace: Some("shop"),
        keep: keep::<Widget>,
    }),
    ..Source::DEFAULT
};

fn status(world: &World) -> Status {
    WIDGETS.status(&Analysis::default().facts(world, at(0)))
}

#[test]
fn a_watched_kind_keeps_only_its_fields_and_cleans_them() {
    let mut world = connected();
    world.put(Event::Kind("widgets".into(), Update::Listed(Vec::new())));
    world.put_object(
        &WIDGETS,
        json!({ "metadata": { "name": "a", "namespace": "shop" }, "size": "\u{1b}", "key": "hunter2" }),
    );
    assert_eq!(WIDGETS.objects(&world).collect::<Vec<_>>(), [("shop/a", Widget { size: r"\u{1b}".into() })]);
    assert!(!format!("{world:?}").contains("hunter2") && status(&world).why_incomplete.is_none());
}

#[test]
fn a_watched_kind_is_never_fine_unread() {
    let gaps = |world: &World| status(world).gaps.into_iter().map(|gap| gap.problem).collect::<Vec<_>>();
    let mut world = connected();
    assert!(status(&world).is_empty && gaps(&world).is_empty());
    assert_eq!(gaps(&World { is_recorded: true, ..world.clone() }), [Problem::NotConfigured]);
    world.put(Event::KindWanted("widgets".into()));
    assert_eq!(status(&world).loading, Some("Widgets"));
    assert_eq!(gaps(&take_away(&world, &WIDGETS)), [Problem::TimedOut]);
    world.put(Event::Kind("widgets".into(), Update::Failed(failure(Problem::Forbidden))));
    let rows = WIDGETS.doctor(&Analysis::default().facts(&world, at(0)));
    assert_eq!(rows[0].fix.as_deref(), Some("Grant: list, watch widgets.example.com."));
}
