//! Adds, lists and ends silences. They are in one file, which every process on this machine shares.
//!
//! To silence a finding, pass its [`scope`] to [`SilencesFile::add`].

use std::path::Path;
use std::time::Duration;

use quorate_backends::secrets::hide_secrets;
pub use quorate_core::analysis::silences::scope;
use quorate_core::model::text::{clean, clean_json, stamp};
use quorate_core::model::{
    ClusterId, Event, Failure, Problem, Silence, SilenceScope, TIMELINE_REACH, Time, World, invalid,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lines_file::{LinesFile, Stamp};
use crate::{EngineCommand, EngineHandle};

const VERSION: u64 = 1;
const MAX_REASON: usize = 500;
pub const MAX_DURATION: Duration = Duration::from_secs(30 * 86_400);

/// A later line with the same ID replaces an earlier one. Add fields with a default, but never rename or remove one.
#[derive(Serialize, Deserialize)]
struct Line {
    version: u64,
    cluster: ClusterId,
    #[serde(flatten)]
    silence: Silence,
}

/// Each method is about the cluster of the `World` that it is given.
#[derive(Clone)]
pub struct SilencesFile(LinesFile);

fn cluster_of(world: &World) -> ClusterId {
    ClusterId { kube_system_uid: world.known_uid(), ..world.cluster_id() }
}

/// Stricter than `ClusterId::is`, because clusters can share a CA.
fn are_one_cluster(a: &ClusterId, b: &ClusterId) -> bool {
    match a.kube_system_uid.as_ref().zip(b.kube_system_uid.as_ref()) {
        Some((a, b)) => a == b,
        None => !a.server.is_empty() && (&a.server, &a.ca_fingerprint) == (&b.server, &b.ca_fingerprint),
    }
}

impl SilencesFile {
    pub fn new(state_folder: Option<&Path>) -> Self {
        Self(LinesFile::new(state_folder, "silences.jsonl"))
    }

    /// It replaces an earlier silence of the same finding.
    pub fn add(
        &self,
        world: &World,
        scope: SilenceScope,
        who: &str,
        duration: Duration,
        reason: &str,
    ) -> Result<Silence, Failure> {
        let (cluster, reason, at) = (cluster_of(world), reason.trim(), Time::now());
        if world.is_offline() || world.is_recorded {
            return Err(invalid("only a live cluster's finding can be silenced", "Use [[accept]] in the settings."));
        } else if !are_one_cluster(&cluster, &cluster) {
            return Err(invalid("a silence belongs to a cluster, and this one is unknown", "Pass --kubeconfig."));
        } else if reason.is_empty() || reason.chars().count() > MAX_REASON {
            return Err(invalid("a silence requires a reason of up to 500 characters", "Say why it can wait."));
        }
        let until = at.checked_add(duration).ok().filter(|_| duration <= MAX_DURATION).ok_or_else(|| {
            invalid("a silence can last up to 30 days", "For longer, use [[accept]] in the settings.")
        })?;
        let replaced = self.list(world)?.into_iter().filter(|it| it.scope.finding == scope.finding);
        replaced.into_iter().try_for_each(|it| self.end(world, &it.id, who).map(drop))?;
        let hidden = |text: &str| clean(&hide_secrets(text));
        let scope = SilenceScope { summary: hidden(&scope.summary), ..scope };
        let id = stamp(at, fastrand::u16(..));
        self.append(cluster, Silence { id, at, until, who: clean(who), reason: hidden(reason), scope, ended: None })
    }

    /// Those in force, oldest first.
    pub fn list(&self, world: &World) -> Result<Vec<Silence>, Failure> {
        let now = Time::now();
        Ok(self.read(&cluster_of(world))?.into_iter().map(|it| it.silence).filter(|it| it.is_in_force(now)).collect())
    }

    pub fn end(&self, world: &World, id: &str, who: &str) -> Result<Silence, Failure> {
        let now = Time::now();
        let found = self.read(&cluster_of(world))?.into_iter().find(|it| it.silence.id == id);
        let Line { cluster, silence, .. } = found.filter(|it| it.silence.is_in_force(now)).ok_or_else(|| {
            invalid(format!("no silence {} is in force on this cluster", clean(id)), "It may have ended already.")
        })?;
        self.append(cluster, Silence { ended: Some((now, clean(who))), ..silence })
    }

    fn append(&self, cluster: ClusterId, silence: Silence) -> Result<Silence, Failure> {
        let line = Line { version: VERSION, cluster, silence };
        self.0.append(&line).map(|()| line.silence).map_err(|error| {
            let next_step = "Make room in the state folder, or set XDG_STATE_HOME to another.";
            invalid(format!("the silence cannot be saved: {error}"), next_step)
        })
    }

    /// One bad line fails all, because it may be the one that ended a silence.
    fn read(&self, cluster: &ClusterId) -> Result<Vec<Line>, Failure> {
        let path = || clean(&self.0.path().unwrap_or(Path::new("")).to_string_lossy());
        let unreadable = |detail: String, next_step: &str| {
            Failure::new(Problem::Unreadable, detail, format!("{next_step} Until then, no silence applies."))
        };
        let lines = self.0.read().map_err(|error| unreadable(format!("{}: {error}", path()), "Fix or remove it."))?;
        let mut all: Vec<Line> = Vec::new();
        for (number, bytes) in lines {
            let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            if json["version"].as_u64() > Some(VERSION) {
                let detail = format!("line {number} of {} was written by a later release", path());
                return Err(unreadable(detail, "Upgrade quorate, or remove that line."));
            }
            let line: Line = serde_json::from_value(clean_json(&json))
                .map_err(|_| unreadable(format!("line {number} of {} is damaged", path()), "Remove that line."))?;
            all.retain(|earlier| earlier.silence.id != line.silence.id);
            all.extend(are_one_cluster(cluster, &line.cluster).then_some(line));
        }
        Ok(all)
    }
}

/// Keeps the World's silences as the file has them.
pub(crate) struct SilenceFollower {
    file: SilencesFile,
    seen: Option<(Stamp, ClusterId)>,
}

impl SilenceFollower {
    pub fn new(state_folder: Option<&Path>) -> Self {
        Self { file: SilencesFile::new(state_folder), seen: None }
    }

    /// It is asked before each analysis, so that even the first view has them.
    pub fn news(&mut self, world: &World) -> Option<Event> {
        let now = (self.file.0.stamp(), cluster_of(world));
        if world.is_offline() || self.seen.replace(now.clone()).as_ref() == Some(&now) {
            return None;
        }
        let since = Time::now().checked_sub(TIMELINE_REACH).unwrap_or_default();
        let is_recent = |it: &Silence| it.ended.as_ref().map_or(it.until, |(at, _)| *at) > since;
        let all =
            self.file.read(&now.1).map(|all| Vec::from_iter(all.into_iter().map(|it| it.silence).filter(is_recent)));
        let known = world.silences_unread.as_ref().map_or(Ok(&*world.silences), Err);
        (all.as_ref() != known).then_some(Event::Silences(all))
    }
}

impl EngineHandle {
    /// In the user's name, on the cluster that this engine reads.
    pub async fn silence(&self, scope: SilenceScope, duration: Duration, reason: &str) -> Result<Silence, Failure> {
        let view = self.views.borrow().clone();
        let silence = self.silences_file.add(&view.world, scope, &self.env.gate.who, duration, reason);
        self.send_command(EngineCommand::Wake).await;
        silence
    }

    pub async fn end_silence(&self, id: &str) -> Result<Silence, Failure> {
        let view = self.views.borrow().clone();
        let silence = self.silences_file.end(&view.world, id, &self.env.gate.who);
        self.send_command(EngineCommand::Wake).await;
        silence
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3_600);
    const FORMAT_1: &str = r#"{"version":1,"cluster":{"context":"prod","server":"https://a","ca_fingerprint":"ca","kube_system_uid":"1"},"id":"20230314-190000-ab12","at":"2023-03-14T19:00:00Z","until":"2999-03-14T20:00:00Z","who":"ops@jump","reason":"known","finding":"dns-down:Service/dns","summary":"DNS is down","covers":[{"code":"dns-down","parts":[],"subjects":["Service/dns"],"critical":true,"affected":0}],"ended":null}"#;

    fn cluster(server: &str, uid: Option<&str>) -> World {
        let (server, ca_fingerprint) = (Some(format!("https://{server}")), Some("ca".into()));
        World { server, ca_fingerprint, kube_system_uid: uid.map(Into::into), ..World::default() }
    }

    fn stored(text: &str) -> (tempfile::TempDir, SilencesFile) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("silences.jsonl"), text).unwrap();
        let file = SilencesFile::new(Some(folder.path()));
        (folder, file)
    }

    #[test]
    fn a_silence_of_format_1_belongs_to_one_cluster_and_can_be_replaced_and_ended() {
        let (_folder, file) = stored(FORMAT_1);
        let clusters = [("a", None), ("b", Some("1")), ("b", None), ("a", Some("2"))];
        assert_eq!(clusters.map(|(server, uid)| file.list(&cluster(server, uid)).unwrap().len()), [1, 1, 0, 0]);

        let world = cluster("a", Some("1"));
        let scope = file.list(&world).unwrap().remove(0).scope;
        assert!(file.add(&world, scope.clone(), "me", HOUR, " ").is_err());
        assert!(file.add(&world, scope.clone(), "me", MAX_DURATION + HOUR, "long").is_err());
        let new = file.add(&world, scope, "me", HOUR, "password=hunter2").unwrap();
        assert_eq!((file.list(&world).unwrap(), &new.reason[..]), (vec![new.clone()], "password=[hidden]"));
        assert!(file.end(&cluster("b", None), &new.id, "me").is_err());
        file.end(&world, &new.id, "me").unwrap();
        assert_eq!(file.list(&world).unwrap(), []);
    }

    #[test]
    fn a_line_that_cannot_be_read_is_reported_and_lifts_every_silence() {
        for (line, why) in [("{\"torn", "is damaged"), ("{\"version\":2}", "a later release")] {
            let ((folder, file), mut world) = (stored(FORMAT_1), cluster("a", None));
            let mut follower = SilenceFollower { file, seen: None };
            world.apply(follower.news(&world).unwrap(), Time::now());
            assert!(world.silences.len() == 1 && follower.news(&world).is_none());
            std::fs::write(folder.path().join("silences.jsonl"), format!("{FORMAT_1}\n{line}")).unwrap();
            world.apply(follower.news(&world).unwrap(), Time::now());
            let view = crate::View::of(world, Time::now());
            let gap = view.analysis.unchecked.iter().find(|gap| gap.source == "Silences").unwrap();
            assert!(view.world.silences.is_empty() && gap.reason.starts_with("line 2") && gap.reason.contains(why));
        }
    }
}
