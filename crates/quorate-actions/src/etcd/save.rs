//! Saving a snapshot. It changes nothing in the cluster, but it copies every Secret, so it goes through the gate.

use std::path::{Path, PathBuf};

use futures::future::join_all;
use quorate_backends::registry::Store;
use quorate_backends::snapshot::draft::{Draft, folder_of};
use quorate_backends::snapshot::{side, verify};
use quorate_backends::stored::keys;
use quorate_core::analysis::quorum::{EtcdMember, MemberState};
use quorate_core::model::text::{bytes, number};
use quorate_core::model::{
    Contents, Failure, Guard, Host, Integrity, Job, Op, Recipe, SIDE_FILE_VERSION, SavedHost, SideFile, Step, Time,
    Undo, Verdict, invalid,
};
use rustix::fs::{Access, access, statvfs};
use tokio::task::block_in_place;

use super::link::{EtcdView, Link, applied_index, id_of};
use super::{empty_recipe, foreign_step, guards};
use crate::Env;
use crate::run::{Halt, Run};
use crate::work::{Assessment, Work};

/// A follower that serves spares the leader. Without quorum, the member that has applied the most has lost the least.
fn source(view: &EtcdView) -> Result<&EtcdMember, Failure> {
    view.silence().map_or(Ok(()), Err)?;
    let rank = |member: &&EtcdMember| {
        let serves = member.state == MemberState::Serving;
        (serves, serves && !member.leads, applied_index(member))
    };
    let best = view.voters().filter(|member| member.status.is_some()).max_by_key(rank);
    best.ok_or_else(|| invalid("only a learner answers, and it gives no snapshot", "Pass a voter in --etcd-endpoints."))
}

fn size_of(member: &EtcdMember) -> u64 {
    member.status.as_ref().map_or(0, |status| status.size)
}

pub async fn recipe(env: &Env, host: Option<Host>, file: &Path) -> Result<Recipe, Failure> {
    let typed = file.to_string_lossy();
    if typed == "-" || typed.ends_with(".gz") {
        return Err(invalid(
            "a snapshot is saved as a plain file, so that it can be verified",
            "Name one, and gzip it afterwards.",
        ));
    }
    let mut path = std::path::absolute(quorate_backends::user_files::at_home(file)).ok();
    if let Some(folder) = path.as_mut().filter(|path| path.is_dir() || typed.ends_with('/')) {
        folder.push(Time::now().strftime("etcd-%Y%m%d-%H%M%S.db").to_string());
    }
    let file = path.as_deref().and_then(Path::to_str);
    let file = file.ok_or_else(|| invalid("a snapshot needs a file with a UTF-8 name", "Name one, or a folder."))?;
    let view = Link::open(env, host.as_ref()).await?.look().await?;
    let size = bytes(size_of(source(&view)?));
    let empty = empty_recipe(env, Job::Save { host, cluster_id: view.id() });
    Ok(Recipe {
        title: format!("Save a snapshot of {}", empty.title),
        steps: vec![Step::new("Fetch it, verify it and write it", Op::Save { file: file.into() })],
        diff: vec![format!("new: {file} ({size})"), format!("new: {}", side::path_beside(Path::new(file)).display())],
        blast_radius: vec!["The cluster is only read. The file holds every Secret, so only you may read it.".into()],
        undo: Undo::none("Delete the two files."),
        ..empty
    })
}

fn destination(path: &Path) -> Guard {
    let taken = [path.to_owned(), side::path_beside(path)].into_iter().find(|it| it.symlink_metadata().is_ok());
    let guard = match (taken, access(folder_of(path), Access::WRITE_OK | Access::EXEC_OK)) {
        (Some(taken), _) => Guard::fail("file", format!("{} exists, and is never overwritten.", taken.display())),
        (None, Err(error)) => Guard::fail("file", format!("Cannot write in {}: {error}.", folder_of(path).display())),
        (None, Ok(())) => Guard::pass("file", "The name is free."),
    };
    guard.absolute()
}

pub async fn assess(work: &mut Work<'_>, cluster_id: &str) -> Result<Assessment, Failure> {
    let (recipe, view) = (work.recipe, work.link().await?.look().await?);
    let member = source(&view)?;
    let mut found = Assessment { guards: vec![guards::identity(&view, Some(cluster_id))], ..Assessment::default() };
    for Step { op, .. } in &recipe.steps {
        let Op::Save { file } = op else { continue };
        let place = destination(Path::new(file));
        match statvfs(folder_of(Path::new(file))).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)) {
            Ok(free) => {
                let detail = format!("It needs {}, and {} is free.", bytes(size_of(member)), bytes(free));
                let verdict = if free > size_of(member) { Verdict::Pass } else { Verdict::Fail };
                found.guards.push(Guard::new("space", verdict, detail));
            }
            Err(error) if place.passes() => {
                found.guards.push(Guard::unknown("space", format!("The free space cannot be read: {error}.")))
            }
            Err(_) => {}
        }
        found.guards.push(place);
    }
    if member.state != MemberState::Serving {
        let name = &member.name;
        found.warnings.push(format!("No member has quorum. {name} is the furthest along of those that answer, so the file is marked possibly stale."));
    }
    if !guards::corrupt(&view.cluster).passes() {
        found.warnings.push("The CORRUPT alarm is raised: keep this file as evidence, not as a backup.".into());
    }
    Ok(found)
}

pub async fn perform(work: &mut Work<'_>, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let Op::Save { file } = op else { return Err(foreign_step()) };
    let (env, is_hosted, link) = (work.env, work.recipe.job.host().is_some(), work.link().await?);
    let view = link.look().await?;
    let (member, path) = (source(&view)?, PathBuf::from(file));
    let mut admin = link.admin(member).await?;
    let permit = run.permit(format!("copy the data of {} to {file}", member.name))?;
    let (mut draft, mut download) = (Draft::of(&permit, &path)?, admin.snapshot(&permit).await?);
    let mut received = 0;
    while let Some((part, left)) = download.next().await? {
        block_in_place(|| draft.write(&part))?;
        received += part.len() as u64;
        run.measure(received, received.saturating_add(left))?;
    }
    run.say("Verifying its SHA-256 and its pages");
    let (sha256, contents) = match block_in_place(|| verify(draft.file.path()))?.integrity {
        Integrity::Proven { sha256, contents } => (sha256, contents),
        Integrity::Unproven(_) => return Err(Halt::failed("The download has no digest. Nothing was kept.")),
        Integrity::Damaged(damage) => return Err(Halt::failed(format!("The download {damage}. Nothing was kept."))),
    };
    let mut facts = describe(&view, member, sha256, &contents);
    if !is_hosted {
        add_nodes(env, link, member, &mut facts).await;
    }
    facts.version = side::version_for(&facts.hosts);
    for saved in &mut facts.members {
        if let Some(member) = view.member(&saved.id).filter(|member| member.status.is_some()) {
            saved.certificate = link.certificate(member).await.as_deref().and_then(side::certificate_names);
        }
    }
    let mut side_file = Draft::of(&permit, &side::path_beside(&path))?;
    side_file.write(format!("{:#}\n", serde_json::json!(facts)).as_bytes())?;
    block_in_place(|| draft.finish().and_then(|()| side_file.finish()))?;

    let unread = facts.hosts.iter().filter_map(|(name, host)| Some((name, host.error.as_ref()?)));
    let unread: String = unread.map(|(name, why)| format!(" Without the manifests of {name}: {why}.")).collect();
    let stale = if facts.possibly_stale { " It is possibly stale: there was no quorum." } else { "" };
    let (revision, name, size) = (number(contents.revision as usize), &member.name, bytes(received));
    Ok(format!("{file} holds revision {revision} from {name} ({size}), and its SHA-256 matches.{stale}{unread}"))
}

fn describe(view: &EtcdView, member: &EtcdMember, sha256: String, contents: &Contents) -> SideFile {
    let mut members = contents.roster.clone();
    for saved in members.iter_mut().filter(|saved| saved.client_urls.is_empty()) {
        // A member's name and client URLs are published after it was stored.
        if let Some(live) = view.cluster.members.iter().find(|live| id_of(live) == saved.id) {
            (saved.name, saved.client_urls) = (live.name.clone(), live.url.iter().cloned().collect());
        }
    }
    SideFile {
        version: SIDE_FILE_VERSION,
        saved_at: Time::now(),
        sha256,
        revision: contents.revision,
        possibly_stale: member.state != MemberState::Serving,
        member: member.name.clone(),
        node: None,
        etcd_cluster_id: view.id(),
        etcd_version: member.status.as_ref().map(|status| status.version.clone()).unwrap_or_default(),
        kubernetes_versions: Vec::new(),
        kube_system_uid: contents.cluster().and_then(|cluster| cluster.kube_system_uid.clone()),
        members,
        hosts: Default::default(),
    }
}

/// What cannot be read is noted or left out, since the snapshot matters more.
async fn add_nodes(env: &Env, link: &Link, member: &EtcdMember, facts: &mut SideFile) {
    let world = env.world();
    if let Ok(reader) = link.reader(member).await {
        let store = Store::Etcd(reader.into());
        facts.kubernetes_versions = store.versions().await.unwrap_or_default();
        // kubeadm names a member after its node.
        let node = store.entry(&format!("{}{}", keys::folder("", "nodes"), member.name)).await;
        facts.node = node.ok().flatten().map(|_| member.name.clone());
    }
    if facts.kubernetes_versions.is_empty() {
        facts.kubernetes_versions.extend(world.version.clone());
    }
    let serves_it = |urls: &[String]| urls.len() == 1 && urls.first() == member.url.as_ref();
    let on_host = world
        .reached_hosts()
        .find(|(_, it)| serves_it(&it.etcd_urls) && it.manifests.iter().any(|name| name.starts_with("etcd.")));
    facts.node = facts.node.take().or(on_host.map(|(_, it)| it.hostname.clone()));
    let read = join_all(env.hosts.iter().map(|host| host.fresh_facts())).await;
    for (host, outcome) in env.hosts.iter().zip(read) {
        let unread = |failure: Failure| SavedHost { error: Some(failure.detail), ..SavedHost::default() };
        facts.hosts.insert(host.name().into(), outcome.map_or_else(unread, |read| side::of_host(&read)));
    }
}
