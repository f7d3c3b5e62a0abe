//! Compares a snapshot or a recording with the cluster that the engine is reading.

use std::path::Path;

use quorate_backends::compare::compare;
use quorate_backends::etcd::Address;
use quorate_backends::etcd::objects::Reader;
use quorate_backends::inventory::{self, Origin, Survey};
use quorate_backends::registry::Store;
use quorate_backends::snapshot::Opened;
use quorate_core::analysis::diff::{Diff, Side, worlds};
use quorate_core::model::{Event, Failure, Problem, Time, World};
use tokio::task::block_in_place;

use super::watches::Kinds;
use super::{Catalogue, EngineHandle, open_snapshot};
use crate::recording::{Cursor, source};

fn side(world: &World, source: &'static str, revision: Option<i64>, now: Time) -> Side {
    let (snapshot, id) = (world.snapshot.as_ref(), world.cluster_id());
    Side {
        name: id.context.unwrap_or_else(|| "the cluster".into()),
        source,
        revision: snapshot.map(|it| it.revision).or(revision),
        as_of: snapshot.map_or(Some(now), |it| it.as_of),
        version: world.version.clone(),
        kube_system_uid: snapshot.map_or(id.kube_system_uid, |it| it.kube_system_uid.clone()),
    }
}

async fn world_of(opened: &Opened, catalogue: &Catalogue) -> World {
    let mut world = World::default();
    let inventory = inventory::read(&Origin::Store(opened.store()), &[], catalogue, &Survey::default()).await;
    let events = Kinds::of_the_network().in_snapshot(opened).await.into_iter().chain([Event::Inventory(inventory)]);
    events.for_each(|event| world.apply(event, Time::now()));
    world
}

/// What the cluster is compared with.
pub enum Earlier {
    Snapshot(Box<Opened>),
    Recorded(Box<World>, Time),
}

impl Earlier {
    /// A snapshot, or a recording with perhaps `@TIME`.
    pub async fn open(argument: &Path) -> Result<Self, Failure> {
        if !source::is_recording(argument) {
            return open_snapshot(argument.into()).await.map(|opened| Self::Snapshot(opened.into()));
        }
        block_in_place(|| {
            let (path, time) = source::split(argument);
            let buffer = source::open(&path, false)?.buffer;
            let Cursor { world, at, .. } =
                Cursor::at(&buffer, source::moment(&buffer, time.as_deref().unwrap_or("end"))?);
            Ok(Self::Recorded(world.into(), at))
        })
    }

    async fn world(&self, catalogue: &Catalogue) -> (World, Time) {
        match self {
            Self::Snapshot(opened) => (world_of(opened, catalogue).await, Time::now()),
            Self::Recorded(world, at) => (World::clone(world), *at),
        }
    }
}

fn compare_recorded(before: (World, Time), after: (World, Time)) -> Diff {
    let sides = [&before, &after].map(|(world, at)| side(world, world.source_name(), None, *at));
    // Only what changed between the two may be blamed.
    let earlier = World { changes: Default::default(), ..before.0 };
    Diff::of(sides, [&earlier, &after.0], &worlds::compare([&earlier, &after.0], [before.1, after.1]))
}

impl EngineHandle {
    /// etcd comes first where it can be read: it shows one moment, and it names the Secrets.
    async fn live_reader(&self, world: &World) -> Option<Reader> {
        let reports = world.etcd.value.iter().flat_map(|round| &round.endpoints);
        let mut ours = reports.filter(|it| it.kube_system_uid.is_some() && it.kube_system_uid == world.kube_system_uid);
        let address = Address::parse(&ours.next()?.url, true).ok()?;
        Reader::connect(&address, self.env.etcd.as_ref().ok()?).await.ok()
    }

    pub async fn diff(&self, before: &Earlier) -> Result<Diff, Failure> {
        let view = self.views.borrow().clone();
        let (world, now) = (view.world.clone(), view.now());
        if world.is_recorded {
            return Ok(compare_recorded(before.world(&self.catalogue).await, (world, now)));
        } else if let Some(why) = world.source_freshness(now).failure() {
            let mut statuses = world.etcd.value.iter().flat_map(|round| &round.endpoints).map(|it| it.status.clone());
            let of_etcd = world.etcd.failure.clone().or_else(|| statuses.find_map(Result::err));
            return Err(world.fallback.failure.clone().or(of_etcd.filter(|_| world.server.is_none())).unwrap_or(why));
        } else if world.hosts_are_foreign() {
            let detail = "the hosts belong to another cluster than the kubeconfig";
            return Err(Failure::new(Problem::NoData, detail, "Check --ssh and --context."));
        }
        let Earlier::Snapshot(before) = before else {
            return Ok(compare_recorded(before.world(&self.catalogue).await, (world, now)));
        };
        let reader = match self.origin()? {
            Origin::Store(Store::Etcd(reader)) => Some(*reader),
            Origin::Store(Store::Snapshot(_)) => None,
            Origin::Api(_) => self.live_reader(&world).await,
        };
        let (origin, after) = match reader {
            Some(reader) => {
                let revision = reader.newest_revision().await?;
                (Origin::Store(Store::Etcd(reader.at(revision).into())), side(&world, "etcd", Some(revision), now))
            }
            None => (self.origin()?, side(&world, world.source_name(), None, now)),
        };
        let (earlier, comparison) = (world_of(before, &self.catalogue).await, compare(before, &origin).await?);
        Ok(Diff::of([side(&earlier, "snapshot", None, now), after], [&earlier, &world], &comparison))
    }
}
