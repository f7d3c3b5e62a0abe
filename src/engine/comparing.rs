//! Compares a snapshot with the cluster that the engine is reading.

use super::watching::Kinds;
use super::{Catalogue, Remote};
use crate::analysis::diff::{Diff, Side};
use crate::backend::compare::compare;
use crate::backend::etcd::Address;
use crate::backend::etcd::objects::Reader;
use crate::backend::inventory::{self, Origin, Survey};
use crate::backend::registry::Store;
use crate::backend::snapshot::Opened;
use crate::model::{Event, Failure, Freshness, Problem, Time, World};

fn side(world: &World, source: &'static str, revision: Option<i64>) -> Side {
    let (snapshot, id) = (world.snapshot.as_ref(), world.cluster_id());
    Side {
        name: id.context.unwrap_or_else(|| "the cluster".into()),
        source,
        revision: snapshot.map(|it| it.revision).or(revision),
        as_of: snapshot.map_or_else(|| Some(Time::now()), |it| it.as_of),
        version: world.version.clone(),
        kube_system_uid: snapshot.map_or(id.kube_system_uid, |it| it.kube_system_uid.clone()),
    }
}

async fn world_of(opened: &Opened, catalogue: &Catalogue) -> World {
    let mut world = World::default();
    let inventory = inventory::read(&Origin::Store(opened.store.clone()), catalogue, &Survey::default()).await;
    let events = Kinds::of_the_network().in_snapshot(opened).await.into_iter().chain([Event::Inventory(inventory)]);
    events.for_each(|event| world.apply(event, Time::now()));
    world
}

impl Remote {
    /// etcd comes first where it can be read: it shows one moment, and it names the Secrets.
    async fn live_reader(&self, world: &World) -> Option<Reader> {
        let reports = world.etcd.value.iter().flat_map(|round| &round.endpoints);
        let mut ours = reports.filter(|it| it.kube_system_uid.is_some() && it.kube_system_uid == world.kube_system_uid);
        let address = Address::parse(&ours.next()?.url, true).ok()?;
        Reader::connect(&address, self.site.etcd.as_ref().ok()?).await.ok()
    }

    pub async fn diff(&self, before: &Opened) -> Result<Diff, Failure> {
        let world = (self.site.watched)().0;
        if let Freshness::Failed(why) | Freshness::Stale { why, .. } = world.source_freshness(Time::now()) {
            let mut statuses = world.etcd.value.iter().flat_map(|round| &round.endpoints).map(|it| it.status.clone());
            let of_etcd = world.etcd.failure.clone().or_else(|| statuses.find_map(Result::err));
            return Err(world.detour.failure.clone().or(of_etcd.filter(|_| world.server.is_none())).unwrap_or(why));
        } else if world.hosts_are_foreign() {
            let detail = "the hosts belong to another cluster than the kubeconfig";
            return Err(Failure::new(Problem::NoData, detail, "Check --ssh and --context."));
        }
        let reader = match self.origin()? {
            Origin::Store(Store::Etcd(reader)) => Some(*reader),
            Origin::Store(Store::Snapshot(_)) => None,
            Origin::Api(_) => self.live_reader(&world).await,
        };
        let (origin, after) = match reader {
            Some(reader) => {
                let revision = reader.newest_revision().await?;
                (Origin::Store(Store::Etcd(reader.at(revision).into())), side(&world, "etcd", Some(revision)))
            }
            None => (self.origin()?, side(&world, world.source_name(), None)),
        };
        let (earlier, comparison) = (world_of(before, &self.catalogue).await, compare(&before.store, &origin).await?);
        Ok(Diff::of([side(&earlier, "snapshot", None), after], [&earlier, &world], &comparison))
    }
}
