//! Answers what has changed and what is gone, from the cluster, its audit logs and earlier recordings.

use std::path::PathBuf;

use futures::future::join_all;
use quorate_backends::history::deleted::{self, Deletions};
use quorate_backends::history::{audit, changes};
use quorate_backends::snapshot::Opened;
use quorate_core::analysis::changes::{add_recorded, name_own_writes, newest_first};
use quorate_core::model::{ChangeReport, Failure, Time};
use tokio::task::block_in_place;

use super::{EngineHandle, recorders};

const MAX_RECORDINGS: usize = 5;

pub struct ChangesQuestion {
    pub since: Time,
    pub all_namespaces: bool,
    pub audit_logs: Vec<PathBuf>,
    /// Of this cluster, newest first.
    pub recordings: Vec<PathBuf>,
}

impl EngineHandle {
    /// Only a file that cannot be read makes it fail. Anything else is listed as unread.
    pub async fn changes(&self, question: &ChangesQuestion) -> Result<ChangeReport, Failure> {
        let ChangesQuestion { since, all_namespaces, .. } = *question;
        let in_files = block_in_place(|| {
            question.audit_logs.iter().map(|it| audit::read_file(it, since)).collect::<Result<Vec<_>, _>>()
        });
        let mut writes: Vec<_> = in_files?.into_iter().flatten().collect();
        let of_cluster = async {
            changes::read(
                self.env.api.as_ref().map_err(Failure::clone)?,
                &changes::Question { since, all_namespaces, helm_releases: true },
            )
            .await
        };
        let (report, on_hosts) = tokio::join!(of_cluster, join_all(self.env.hosts.iter().map(audit::read_on_host)));
        let world = self.views.borrow().world.clone();
        let mut report = match report {
            _ if world.is_recorded => ChangeReport::default(),
            Ok(report) => report,
            Err(why) => ChangeReport { unread: vec![("the cluster".into(), why)], ..ChangeReport::default() },
        };
        for (host, outcome) in self.env.hosts.iter().zip(on_hosts) {
            match outcome {
                Ok(own) => writes.extend(own.into_iter().flatten()),
                Err(why) => report.unread.push((format!("the audit log of {}", host.name()), why)),
            }
        }
        let is_recent = |path: &&PathBuf| {
            path.metadata().and_then(|it| it.modified()).is_ok_and(|at| at > std::time::SystemTime::from(since))
        };
        for path in question.recordings.iter().filter(is_recent).take(MAX_RECORDINGS) {
            let earlier = block_in_place(|| recorders::load(path, &world));
            earlier.iter().for_each(|it| add_recorded(&mut report.changes, &it.world, since));
        }
        if world.is_recorded {
            add_recorded(&mut report.changes, &world, since);
        }
        name_own_writes(&mut report.changes, &Vec::from_iter(world.runs().cloned()));
        audit::name_users(&mut report.changes, &writes);
        newest_first(&mut report.changes);
        Ok(report)
    }

    pub async fn deleted(&self, namespace: Option<&str>, snapshot: Option<&Opened>) -> Result<Deletions, Failure> {
        let api = self.env.api.as_ref().map_err(Failure::clone)?;
        match snapshot {
            Some(snapshot) => deleted::since_snapshot(api, snapshot, namespace).await,
            None => deleted::all(api, namespace).await,
        }
    }
}
