//! The new cluster as its members show it, and its growth by one learner.

use quorate_backends::etcd::Peer;
use quorate_backends::host::Manifest;
use quorate_backends::registry::Store;
use quorate_core::model::text::{count, number};
use quorate_core::model::{CORRUPT, Failure, Rebuild, Runner};

use super::on_host::OnHost;
use super::survey::{Data, host};
use crate::Env;
use crate::etcd::handover::{await_quorum, look};
use crate::etcd::link::{Link, client_addresses};
use crate::run::{Halt, Run};

/// It remembers nothing of the cluster that was there before.
pub fn link(env: &Env, rebuild: &Rebuild) -> Result<Link, Failure> {
    Link::at(env, client_addresses(rebuild.present()))
}

pub async fn check(env: &Env, rebuild: &Rebuild, run: &mut Run) -> Result<String, Halt> {
    let mut link = link(env, rebuild)?;
    let view = loop {
        let view = look(&mut link, run).await?;
        match rebuild.founding_members().find(|(_, etcd)| !view.is_well(&etcd.name)) {
            _ if view.split => return Err(Halt::failed("The members answer as more than one cluster. Roll back.")),
            None if view.has_quorum_and_leader() => break view,
            None => run.wait("a leader").await?,
            Some((machine, _)) => {
                host(env, &machine.host)?.verdict().await?;
                run.wait(&format!("etcd on {} to serve", machine.host)).await?
            }
        }
    };
    let leader = view.leader()?;
    let reader = link.reader(leader).await?;
    let revision = reader.newest_revision().await?;
    let data = Data::of(&Store::Etcd(reader.into())).await?;
    if rebuild.expected.revision == 0 {
        // It was not known when the plan was made, and a later restore has to pass it.
        for (machine, _) in rebuild.founding_members() {
            let on = OnHost::new(env, &rebuild.token, machine)?;
            on.run("note the revision", &[on.commands.note_revision(revision)], "", run).await?;
        }
    }
    let (expected, nodes) = (&rebuild.expected, data.nodes.len());
    let wrong = match () {
        () if view.cluster.voters != rebuild.founders.len() => {
            format!("{}, not {}", count(view.cluster.voters, "voter"), rebuild.founders.len())
        }
        () if revision < rebuild.revision() => format!("revision {revision}, not {}", rebuild.revision()),
        () if view.cluster.alarms().contains(CORRUPT) => "the CORRUPT alarm".into(),
        () if data.kube_system_uid.is_none() && data.nodes.is_empty() => "no cluster in it".into(),
        () if expected.kube_system_uid.as_ref().is_some_and(|uid| data.kube_system_uid.as_ref() != Some(uid)) => {
            "another kube-system UID".into()
        }
        () if expected.nodes.is_some_and(|expected| expected != nodes) => {
            format!("{}, which is not as planned", count(nodes, "Node"))
        }
        () => {
            let (revision, nodes) = (number(revision as usize), count(nodes, "Node"));
            return Ok(format!("{} leads at revision {revision}, with {nodes}", leader.name));
        }
    };
    Err(Halt::failed(format!("The new etcd has {wrong}. No API server was started: roll back.")))
}

/// A learner does not count towards quorum, so one that never starts costs nothing.
pub async fn join(on: &OnHost<'_>, rebuild: &Rebuild, run: &mut Run) -> Result<(), Halt> {
    let Some(etcd) = &on.commands.machine.etcd else { return Ok(()) };
    let Runner::Pod(pod) = &etcd.runner else { return Ok(()) };
    let mut link = link(on.env, rebuild)?;
    loop {
        let state = on.state().await?;
        let view = await_quorum(&mut link, run).await?;
        let mut admin = link.admin(view.leader()?).await?;
        let peers = admin.peers().await?;
        let refusal = match peers.iter().find(|peer| peer.url == etcd.peer_url) {
            Some(own) if !own.learner && view.is_well(&etcd.name) => return Ok(()),
            Some(own) if !own.learner => None,
            Some(_) if !state.manifests.contains(&pod.file) => {
                let name = |peer: &Peer| if peer.url == etcd.peer_url { etcd.name.clone() } else { peer.name.clone() };
                let cluster: Vec<_> = peers.iter().map(|peer| format!("{}={}", name(peer), peer.url)).collect();
                let parked = on.commands.parked(&pod.file);
                let manifest = on.host.files(&[&parked]).await?.get(&parked).and_then(|text| Manifest::parse(text));
                let mut manifest = manifest.ok_or_else(|| Halt::failed(format!("{parked} cannot be read.")))?;
                manifest.set_flag("initial-cluster", &cluster.join(","));
                manifest.set_flag("initial-cluster-state", "existing");
                on.install(pod, &manifest.text(), run).await?;
                continue;
            }
            Some(own) if view.member(&etcd.name).is_some_and(|member| member.status.is_some()) => {
                admin.promote(&run.permit(format!("promote {}", etcd.name))?, own.id).await.err()
            }
            Some(_) => None,
            // etcd takes one learner at a time, and this one is of a host that was fenced since.
            None => match peers.iter().find(|peer| peer.learner) {
                Some(other) => {
                    let permit = run.permit(format!("remove the learner at {}", other.url))?;
                    admin.remove_member(&permit, other.id).await.err()
                }
                None => {
                    let permit = run.permit(format!("add {} as a learner", etcd.name))?;
                    admin.add_learner(&permit, &etcd.peer_url).await.err()
                }
            },
        };
        // etcd refuses both for a few seconds after the last change.
        let why = refusal.map(|why| format!(": {}", why.detail)).unwrap_or_default();
        run.wait(&format!("{} to join{why}", etcd.name)).await?;
    }
}
