//! What a control-plane node runs and has, as root sees it. Nothing here changes it.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_core::model::text::{clean, names};
use quorate_core::model::{EtcdSetup, Failure, Machine, Problem, Runner, StaticPod, Tool};

use super::manifest::flag_in;
use super::session::last_error;
use super::sockets::Listening;
use super::{Host, Script};
use crate::address::Address;

const SCRIPT: Script = Script { shell: "sh", text: concat!(include_str!("functions.sh"), include_str!("inspect.sh")) };
/// Every port may have a socket.
const MAX_LINES: usize = 75_000;

/// Lines of a word and its value.
#[derive(Default)]
pub(super) struct Answer(Vec<(String, String)>);

impl Answer {
    pub fn all<'a>(&'a self, word: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == word).map(|(_, value)| value.as_str())
    }

    pub fn first<'a>(&'a self, word: &'a str) -> Option<&'a str> {
        self.all(word).next()
    }

    pub fn number(&self, word: &str) -> Option<u64> {
        self.first(word)?.trim().parse().ok()
    }

    pub fn set(&self, word: &str) -> BTreeSet<String> {
        self.all(word).map(clean).collect()
    }

    /// By path.
    pub fn files(&self) -> BTreeMap<String, String> {
        self.texts("file")
    }

    /// For lines of base64 and a name.
    pub fn texts(&self, word: &str) -> BTreeMap<String, String> {
        let text = |line: &str| line.split_once(' ').map(|(text, name)| (name.to_owned(), decoded(text)));
        self.all(word).filter_map(text).collect()
    }

    /// The words of each process that may belong to a control plane, by its ID.
    pub fn processes(&self) -> BTreeMap<u64, Vec<String>> {
        processes(&decoded(&self.all("processes").collect::<String>()))
    }
}

pub(super) fn decoded(text: &str) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(text).unwrap_or_default()).into()
}

/// The words of each process, from what `grep -H` prints of the `cmdline` files. It names the file on every line.
fn processes(text: &str) -> BTreeMap<u64, Vec<String>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (pid, words) in text.lines().filter_map(|line| line.strip_prefix("/proc/")?.split_once("/cmdline:")) {
        if let Ok(pid) = pid.parse() {
            all.entry(pid).or_default().extend(words.split_terminator('\0').map(Into::into));
        }
    }
    all
}

pub struct State {
    pub hostname: String,
    /// By process ID, the words of those that may belong to a control plane.
    processes: BTreeMap<u64, Vec<String>>,
    service_pid: Option<u64>,
    service_is_enabled: bool,
    service_is_active: bool,
    pub listening: Listening,
    pub manifests: BTreeSet<String>,
    /// The files in this run's folders.
    pub marks: BTreeSet<String>,
    /// The process that last worked on this run.
    pub holder: Option<String>,
    /// The tokens of runs that began here and have not ended.
    pub open_runs: BTreeSet<String>,
    /// By the token of each restore, the revision that it started from.
    pub restores: BTreeMap<String, i64>,
    pub has_data_folder: bool,
    pub database_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub cores: Option<u64>,
}

impl State {
    /// Any process of the program counts, unless its flags show that it is another's.
    pub fn processes_of(&self, pod: &StaticPod) -> Vec<u64> {
        let is_it = |words: &[String]| {
            words.first().and_then(|path| path.rsplit('/').next()).is_some_and(|name| name.starts_with(&pod.program))
                && pod.mark.as_ref().is_none_or(|(flag, value)| flag_in(words, flag) == Some(value))
        };
        self.processes.iter().filter(|(_, words)| is_it(words)).map(|(pid, _)| *pid).collect()
    }

    /// One that uses these members and that none of the manifests accounts for, as under systemd.
    pub fn stray_api_server(&self, members: &[&String], known: &[&StaticPod]) -> Option<u64> {
        let is_member = |url: &str| {
            let Ok(used) = Address::parse(url, true) else { return false };
            let mut members = members.iter().filter_map(|url| Address::parse(url, true).ok());
            members.any(|member| member.url == used.url || (member.port == used.port && used.is_loopback()))
        };
        let is_stray = |(pid, words): &(&u64, &Vec<String>)| {
            flag_in(words, "etcd-servers").is_some_and(|urls| urls.split(',').any(is_member))
                && known.iter().all(|pod| !self.processes_of(pod).contains(pid))
        };
        self.processes.iter().find(is_stray).map(|(pid, _)| *pid)
    }

    pub fn kubelet_runs(&self) -> bool {
        let is_kubelet = |words: &Vec<String>| words.first().is_some_and(|path| path.ends_with("kubelet"));
        self.service_is_active || self.processes.values().any(is_kubelet)
    }

    /// What shows that it is not stopped permanently, if anything does.
    pub fn sign_of_life(&self, pod: &StaticPod, urls: &[&String]) -> Option<String> {
        let manifest = self.manifests.contains(&pod.file).then(|| format!("{} is in the manifests folder", pod.file));
        let process = self.processes_of(pod).first().map(|pid| format!("{} runs as process {pid}", pod.program));
        process.or(manifest).or_else(|| self.open_port(urls))
    }

    pub fn sign_of_etcd(&self, etcd: &EtcdSetup) -> Option<String> {
        let urls = [&etcd.client_url, &etcd.peer_url];
        match (&etcd.runner, self.service_pid) {
            (Runner::Pod(pod), _) => self.sign_of_life(pod, &urls),
            (Runner::Service { .. }, Some(0)) => self.open_port(&urls),
            (Runner::Service { unit, .. }, Some(pid)) => Some(format!("{unit} runs as process {pid}")),
            (Runner::Service { unit, .. }, None) => Some(format!("systemd does not say whether {unit} runs")),
        }
    }

    /// Whether it has a process. `None` if systemd does not say.
    pub fn runs_etcd(&self, etcd: &EtcdSetup) -> Option<bool> {
        let listens = self.open_port(&[&etcd.client_url, &etcd.peer_url]).is_some();
        match &etcd.runner {
            Runner::Pod(pod) => Some(listens || !self.processes_of(pod).is_empty()),
            Runner::Service { .. } => self.service_pid.map(|pid| listens || pid != 0),
        }
    }

    /// Nothing would start it, also after a reboot.
    pub fn etcd_is_disabled(&self, etcd: &EtcdSetup) -> bool {
        match &etcd.runner {
            Runner::Pod(pod) => !self.manifests.contains(&pod.file),
            Runner::Service { .. } => self.service_pid == Some(0) && !self.service_is_enabled,
        }
    }

    pub fn sign_of_api_server(&self, machine: &Machine) -> Option<String> {
        let api = machine.api_server.as_ref()?;
        self.sign_of_life(&api.pod, &Vec::from_iter(&api.url))
    }

    fn open_port(&self, urls: &[&String]) -> Option<String> {
        urls.iter().find(|url| self.listening.serves(url)).map(|url| format!("something listens at {url}"))
    }
}

/// The command lines that may run one of etcd's tools: the node's own, then the one in etcd's image.
fn ways_to_run(tool: &str, etcd: &EtcdSetup, token: &str) -> Vec<Vec<String>> {
    let Runner::Pod(StaticPod { image, .. }) = &etcd.runner else { return vec![vec![tool.into()]] };
    let data = &etcd.data;
    let (mount, volume) = (format!("type=bind,src={data},dst={data},options=rbind:rw"), format!("{data}:{data}"));
    let ways: [&[&str]; 4] = [
        &[tool],
        &["ctr", "-n", "k8s.io", "run", "--rm", "--mount", &mount, image, token, tool],
        &["docker", "run", "--rm", "--pull=never", "--network=none", "-v", &volume, "--entrypoint", tool, image],
        &["podman", "run", "--rm", "--pull=never", "--network=none", "-v", &volume, "--entrypoint", tool, image],
    ];
    ways.map(|words| words.iter().map(|word| word.to_string()).collect()).into()
}

impl Host {
    pub(super) async fn inspect(&self, question: &str, arguments: &[&str]) -> Result<Answer, Failure> {
        self.inspect_with(self.needs_sudo().await?, question, arguments).await
    }

    pub(super) async fn inspect_with(&self, sudo: bool, question: &str, arguments: &[&str]) -> Result<Answer, Failure> {
        self.ask(&SCRIPT, &[&[question], arguments].concat(), sudo).await
    }

    pub(super) async fn ask(&self, script: &Script, arguments: &[&str], sudo: bool) -> Result<Answer, Failure> {
        let session = self.start(script, arguments, sudo).await?;
        let lines = self.answer(session, MAX_LINES, 3 * super::REPLY_TIMEOUT).await?;
        let pairs = lines.iter().map(|line| line.split_once(' ').unwrap_or((line, "")));
        Ok(Answer(pairs.map(|(word, value)| (word.into(), value.into())).collect()))
    }

    pub(super) fn denial(&self, answer: &Answer) -> Option<Failure> {
        let denied = Some(answer.set("denied")).filter(|denied| !denied.is_empty())?;
        let detail = format!("only root may read {} on {}", names(&denied, 2), self.name());
        Some(Failure::new(Problem::Forbidden, detail, "Log in as root."))
    }

    pub async fn listening(&self) -> Result<Listening, Failure> {
        let answer = self.in_time(self.inspect_with(false, "sockets", &[])).await?;
        Ok(Listening::of(answer.all("socket")))
    }

    pub async fn state(&self, machine: &Machine, token: &str) -> Result<State, Failure> {
        let (data, unit) = match &machine.etcd {
            Some(EtcdSetup { data, runner: Runner::Service { unit, .. }, .. }) => (data.as_str(), unit.as_str()),
            Some(etcd) => (etcd.data.as_str(), ""),
            None => ("", ""),
        };
        let answer = self.inspect("state", &[&machine.folder, token, data, unit]).await?;
        let restore = |line: &str| {
            line.split_once(' ').and_then(|(revision, token)| Some((clean(token), revision.parse().ok()?)))
        };
        Ok(State {
            hostname: clean(answer.first("hostname").unwrap_or_default()),
            processes: answer.processes(),
            service_pid: answer.number("service"),
            service_is_enabled: answer.first("enabled").is_some(),
            service_is_active: answer.first("kubelet").is_some(),
            listening: Listening::of(answer.all("socket")),
            manifests: answer.set("manifest"),
            marks: answer.set("mark"),
            holder: answer.first("holder").map(clean),
            open_runs: answer.set("open"),
            restores: answer.all("revision").filter_map(restore).collect(),
            has_data_folder: answer.first("data").is_some(),
            database_bytes: answer.number("database"),
            free_bytes: answer.number("free").map(|kib| kib.saturating_mul(1_024)),
            memory_bytes: answer.number("memory").map(|kib| kib.saturating_mul(1_024)),
            cores: answer.number("cores"),
        })
    }

    /// Those that exist, by path.
    pub async fn files(&self, paths: &[&str]) -> Result<BTreeMap<String, String>, Failure> {
        Ok(self.inspect("files", paths).await?.files())
    }

    /// Those of `admin.conf` and of the API server's kubelet client, in PEM.
    pub async fn client_certificates(&self) -> Result<Vec<String>, Failure> {
        let answer = self.inspect("clients", &[self.kubeadm_folder()]).await?;
        Ok(answer.all("certificate").map(|text| decoded(text.trim().trim_matches(['"', '\'']))).collect())
    }

    pub async fn has_program(&self, name: &str) -> Result<bool, Failure> {
        Ok(self.inspect("programs", &[name]).await?.first("program").is_some())
    }

    /// Whether some process holds the folder. `None` if the node cannot tell.
    pub async fn is_held(&self, folder: &str) -> Result<Option<bool>, Failure> {
        Ok(self.inspect("locked", &[folder]).await?.first("locked").map(|answer| answer == "yes"))
    }

    /// Those of the words that a file holds.
    pub async fn mentions(&self, path: &str, words: &[&str]) -> Result<BTreeSet<String>, Failure> {
        Ok(self.inspect("mentions", &[&[path], words].concat()).await?.set("mentions"))
    }

    /// One of etcd's own minor release, from the node or else from etcd's image. The error says what was tried.
    pub async fn find_tool(&self, etcd: &EtcdSetup, token: &str) -> Result<Result<Tool, String>, Failure> {
        let found = self.inspect("programs", &["etcdutl", "etcdctl", "ctr", "docker", "podman"]).await?.set("program");
        let commands = ["etcdutl", "etcdctl"].into_iter().flat_map(|tool: &str| ways_to_run(tool, etcd, token));
        let (mut tried, mut without_bump) = (Vec::new(), None);
        for words in commands.filter(|words| found.contains(&words[0])) {
            let answer = self.inspect("tool", &words.iter().map(String::as_str).collect::<Vec<_>>()).await?;
            let version_in = |line: &str| {
                let said = line.strip_prefix("etcdutl version: ").or(line.strip_prefix("etcdctl version: "))?;
                Some(clean(said.trim()))
            };
            let (version, flags) = (answer.all("said").find_map(version_in), answer.set("flag"));
            let said =
                version.as_ref().map_or_else(|| clean(last_error(answer.all("said"))), |it| format!("version {it}"));
            let minor = |version: &str| quorate_core::model::Version::parse(version).map(|it| (it.major, it.minor));
            let fits = |version: &String| {
                etcd.version.as_deref().and_then(minor).is_none_or(|own| minor(version) == Some(own))
            };
            match version.filter(fits).filter(|_| flags.contains("--initial-cluster-token")) {
                Some(version) if flags.contains("--bump-revision") => {
                    return Ok(Ok(Tool { words, version, can_bump: true }));
                }
                Some(version) => drop(without_bump.get_or_insert(Tool { words, version, can_bump: false })),
                None => tried.push(format!("{}: {said}", words[0])),
            }
        }
        Ok(without_bump.ok_or_else(|| match tried.is_empty() {
            true => "it has no etcdutl, etcdctl, ctr, docker or podman".into(),
            false => tried.join("; "),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_are_read_whether_or_not_grep_ends_a_line_at_each_word() {
        let whole = "/proc/7/cmdline:etcd\0--name\0a\0\n/proc/80/cmdline:kubelet\0\n";
        let split = "/proc/7/cmdline:etcd\n/proc/7/cmdline:--name\n/proc/7/cmdline:a\n/proc/80/cmdline:kubelet\n";
        for text in [whole, split] {
            let all = processes(text);
            assert_eq!(all.len(), 2);
            assert_eq!(all[&7], ["etcd", "--name", "a"]);
            assert_eq!(all[&80], ["kubelet"]);
        }
    }

    #[test]
    fn an_argument_cannot_pass_for_another_process() {
        let all = processes("/proc/7/cmdline:etcd\0x\n/proc/7/cmdline:/proc/8/cmdline:kubelet\0\n");
        assert_eq!(Vec::from_iter(all.keys()), [&7]);
    }
}
