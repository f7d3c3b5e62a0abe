//! The shell commands of each task. The run and the runbook both take them from here, and each can be repeated.

use quorate_core::model::text::shell_word as word;
use quorate_core::model::{EtcdSetup, Machine, Rebuild, Runner, Source, StaticPod, Task};

/// In the data folder while the old data is set aside.
pub const SET_ASIDE: &str = "set-aside";
pub const OLD_MEMBER: &str = "old-member";
/// The new data, after a rollback.
pub const ABANDONED: &str = "abandoned-member";
/// In the run's folder once an API server may have served the new data.
pub const SERVING: &str = "serving";
/// In the run's folder once the run has ended on that host.
pub const DONE: &str = "done";

/// In the run's folder: the manifest from the side file.
pub fn saved_copy(pod: &StaticPod) -> String {
    format!("saved-{}", pod.file)
}

pub struct Commands<'a> {
    pub token: &'a str,
    pub machine: &'a Machine,
}

impl Commands<'_> {
    /// Beside the manifests folder, where the kubelet does not look. It keeps the manifests as they were.
    pub fn parked(&self, file: &str) -> String {
        format!("{}/{}/{file}", self.machine.folder, self.token).trim_end_matches('/').into()
    }

    /// Within the data folder, which may be a mount: a rename cannot leave that.
    fn work(&self, etcd: &EtcdSetup, file: &str) -> String {
        word(format!("{}/{}/{file}", etcd.data, self.token).trim_end_matches('/'))
    }

    fn manifest(&self, pod: &StaticPod) -> String {
        word(&format!("{}/manifests/{}", self.machine.folder, pod.file))
    }

    pub fn claim(&self) -> String {
        format!("mkdir -p {}", word(&self.parked("")))
    }

    pub fn touch(&self, mark: &str) -> String {
        format!("touch {}", word(&self.parked(mark)))
    }

    pub fn note_revision(&self, revision: i64) -> String {
        format!("echo {revision} > {}", word(&self.parked("revision")))
    }

    pub fn keep_a_copy(&self, pod: &StaticPod) -> String {
        format!("[ -e {copy} ] || cp -p {} {copy}", self.manifest(pod), copy = word(&self.parked(&pod.file)))
    }

    fn stop(&self, pod: &StaticPod) -> [String; 2] {
        let (manifest, copy) = (self.manifest(pod), word(&self.parked(&pod.file)));
        [
            format!("[ ! -e {manifest} ] || [ -e {copy} ] || mv {manifest} {copy}"),
            format!("[ ! -e {manifest} ] || mv {manifest} {}", word(&self.parked(&format!("{}.removed", pod.file)))),
        ]
    }

    /// By a rename, so that the kubelet never sees half of it.
    fn start(&self, pod: &StaticPod, from: &str) -> String {
        let (manifest, next) = (self.manifest(pod), word(&self.parked("next")));
        format!("[ -e {manifest} ] || {{ cp -p {} {next}; mv {next} {manifest}; }}", word(&self.parked(from)))
    }

    /// A broken connection looks like the end of the input, so its length is checked.
    fn receive(path: &str, bytes: u64) -> [String; 2] {
        [format!("cat > {path}"), format!(r#"[ "$(wc -c < {path})" -eq {bytes} ]"#)]
    }

    /// `text` is their input.
    fn write(&self, path: &str, text: &str) -> Vec<String> {
        let next = word(&self.parked("next"));
        [&Self::receive(&next, text.len() as u64)[..], &[format!("mv {next} {path}")]].concat()
    }

    /// The new manifest is their input.
    pub fn install(&self, pod: &StaticPod, text: &str) -> Vec<String> {
        self.write(&self.manifest(pod), text)
    }

    /// Writes their input to a file in the run's folder.
    pub fn store(&self, file: &str, text: &str) -> Vec<String> {
        self.write(&word(&self.parked(file)), text)
    }

    pub fn note(&self, file: &str, line: &str) -> String {
        format!("printf '%s\\n' {} > {}", word(line), word(&self.parked(file)))
    }

    pub fn revive(&self, etcd: &EtcdSetup) -> String {
        match &etcd.runner {
            Runner::Pod(_) => "systemctl restart kubelet".into(),
            Runner::Service { unit, .. } => format!("systemctl start --no-block {}", word(unit)),
        }
    }

    pub fn snapshot_path(&self, etcd: &EtcdSetup) -> String {
        self.work(etcd, "snapshot.db")
    }

    fn stage(&self, etcd: &EtcdSetup, rebuild: &Rebuild) -> Vec<String> {
        let [restoring, restored] = ["restoring", "restored"].map(|name| self.work(etcd, name));
        let mut all = vec![self.claim(), format!("mkdir -p {}", self.work(etcd, ""))];
        let (file, has_digest) = match &rebuild.source {
            Source::Snapshot { sha256, bytes, .. } => {
                all.extend(Self::receive(&self.snapshot_path(etcd), *bytes));
                (self.snapshot_path(etcd), sha256.is_some())
            }
            Source::Survivor { .. } => (word(&format!("{}/member/snap/db", etcd.data)), false),
        };
        let founders = rebuild.founders.iter().filter_map(|host| rebuild.machine(host)?.etcd.as_ref());
        let cluster: Vec<_> = founders.map(|it| format!("{}={}", it.name, it.peer_url)).collect();
        let tool: Vec<_> = etcd.tool.iter().flat_map(|tool| &tool.words).map(|it| word(it)).collect();
        let mut restore = format!(
            "{} snapshot restore {file} --data-dir {restoring} --name {} --initial-advertise-peer-urls {} --initial-cluster {} --initial-cluster-token {}",
            if tool.is_empty() { "etcdutl".into() } else { tool.join(" ") },
            word(&etcd.name),
            word(&etcd.peer_url),
            word(&cluster.join(",")),
            word(self.token),
        );
        restore.extend(rebuild.bump.map(|bump| format!(" --bump-revision {bump} --mark-compacted")));
        restore.extend((!has_digest).then_some(" --skip-hash-check"));
        // A reboot leaves the last attempt's container behind.
        let is_ctr = tool.first().is_some_and(|program| program == "ctr");
        all.extend(is_ctr.then(|| format!("ctr -n k8s.io containers rm {} 2>/dev/null || true", word(self.token))));
        all.extend([
            format!("rm -rf {restoring} {restored}"),
            restore,
            format!(r#"chown -R "$(stat -c %u:%g {})" {restoring}"#, word(&etcd.data)),
            format!("mv {restoring} {restored}"),
            self.note_revision(rebuild.revision()),
        ]);
        all
    }

    fn swap(&self, etcd: &EtcdSetup, rebuild: &Rebuild) -> Vec<String> {
        let member = word(&format!("{}/member", etcd.data));
        let [mark, old, new, abandoned] =
            [SET_ASIDE, OLD_MEMBER, "restored/member", ABANDONED].map(|name| self.work(etcd, name));
        let mut all = match rebuild.is_rollback {
            true => vec![
                format!("[ ! -e {mark} ] || [ ! -e {member} ] || mv -T {member} {abandoned}"),
                format!("rm -f {mark}"),
                format!("[ ! -e {old} ] || mv -T {old} {member}"),
            ],
            false => vec![
                format!("mkdir -p {}", self.work(etcd, "")),
                format!("[ -e {mark} ] || [ ! -e {member} ] || mv -T {member} {old}"),
                format!("touch {mark}"),
            ],
        };
        if !rebuild.is_rollback && rebuild.founders.contains(&self.machine.host) {
            all.push(format!("[ -e {member} ] || mv -T {new} {member}"));
        }
        all.push(format!("sync {}", word(&etcd.data)));
        all
    }

    fn start_etcd(&self, etcd: &EtcdSetup) -> Vec<String> {
        match &etcd.runner {
            Runner::Pod(pod) => vec![self.start(pod, &pod.file)],
            Runner::Service { unit, enabled: true } => {
                vec![format!("systemctl enable {}", word(unit)), self.revive(etcd)]
            }
            Runner::Service { .. } => vec![self.revive(etcd)],
        }
    }

    /// `Join` also needs `install`.
    pub fn of(&self, task: Task, rebuild: &Rebuild) -> Vec<String> {
        let (machine, claim) = (self.machine, [self.claim()].into_iter());
        let start = |pod: &StaticPod| {
            self.start(pod, &if rebuild.uses_saved_manifests { saved_copy(pod) } else { pod.file.clone() })
        };
        match (task, &machine.etcd) {
            (Task::StopApiServer, _) => claim.chain(machine.pods().flat_map(|pod| self.stop(pod))).collect(),
            (Task::StartApiServer, _) => {
                let serving = (!rebuild.is_rollback).then(|| self.touch(SERVING));
                serving.into_iter().chain(machine.api_server.iter().map(|api| start(&api.pod))).collect()
            }
            (Task::StartControllers, _) => machine.controllers.iter().map(start).collect(),
            (Task::RestartKubelet, _) => vec!["systemctl restart kubelet".into()],
            (Task::Finish, etcd) => {
                let scratch = |etcd| ["snapshot.db", "restoring", "restored"].map(|name| self.work(etcd, name));
                let remove = etcd.iter().map(|etcd| format!("rm -rf {}", scratch(etcd).join(" ")));
                claim.chain(remove).chain([self.touch(DONE)]).collect()
            }
            (_, None) | (Task::Join, _) => Vec::new(),
            (Task::Stage, Some(etcd)) => self.stage(etcd, rebuild),
            (Task::Swap, Some(etcd)) => self.swap(etcd, rebuild),
            (Task::StartEtcd, Some(etcd)) => self.start_etcd(etcd),
            (Task::StopEtcd, Some(EtcdSetup { runner: Runner::Pod(pod), .. })) => claim.chain(self.stop(pod)).collect(),
            // Disabled, so that a reboot does not start it on whichever data is there.
            (Task::StopEtcd, Some(EtcdSetup { runner: Runner::Service { unit, .. }, .. })) => {
                claim.chain([format!("systemctl disable --now {}", word(unit))]).collect()
            }
        }
    }
}
