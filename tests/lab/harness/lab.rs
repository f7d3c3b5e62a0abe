//! A running lab, driven through its command line.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::User;

pub struct Lab {
    supervisor: Child,
    folder: TempDir,
    facts: Value,
}

fn program() -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_quorate")).with_file_name("quorate-lab");
    assert!(path.exists(), "the lab is not built: run scripts/test, or cargo build --workspace");
    path
}

#[track_caller]
fn output_of(command: &mut Command, input: &str) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Lab {
    pub fn up(options: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        // Nobody would drain a pipe, and the lab would stop once it was full.
        let notes = tempfile::NamedTempFile::new().unwrap();
        let mut supervisor = Command::new(program())
            .args(["up", "--until-stdin-closes", "--dir"])
            .arg(folder.path())
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(notes.reopen().unwrap())
            .spawn()
            .unwrap();
        let mut ready = String::new();
        BufReader::new(supervisor.stdout.as_mut().unwrap()).read_line(&mut ready).unwrap();
        assert!(ready.trim() == "ready", "the lab did not start: {}", std::fs::read_to_string(&notes).unwrap());
        let facts = serde_json::from_slice(&std::fs::read(folder.path().join("lab.json")).unwrap()).unwrap();
        Self { supervisor, folder, facts }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A string in lab.json.
    pub fn fact(&self, pointer: &str) -> &str {
        self.facts.pointer(pointer).and_then(Value::as_str).unwrap()
    }

    /// A program that `scripts/install-tools` has fetched.
    pub fn tool(&self, name: &str) -> Command {
        Command::new(Path::new(self.fact("/etcdctl")).with_file_name(name))
    }

    pub fn endpoints(&self) -> String {
        [0, 1, 2].map(|i| self.fact(&format!("/etcd/endpoints/{i}"))).join(",")
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        output_of(Command::new(program()).arg("--dir").arg(self.folder.path()).args(arguments), "")
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str], input: &str) -> String {
        output_of(&mut self.kubectl_command(arguments), input)
    }

    /// What `kubectl get` prints, as JSON. The words are split at spaces.
    #[track_caller]
    pub fn get(&self, words: &str) -> Value {
        let arguments: Vec<_> = ["get", "-o", "json"].into_iter().chain(words.split(' ')).collect();
        serde_json::from_str(&self.kubectl(&arguments, "")).unwrap()
    }

    /// Someone with only the roles in `assets/rbac` that are meant for an `observer`, or for an `operator`.
    pub fn user_with_role(&self, name: &str) -> User {
        self.kubectl(&["auth", "reconcile", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/assets/rbac")], "");
        if name == "operator" {
            self.create(&serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "data"}}));
            let bind =
                "-n data create rolebinding quorate --clusterrole quorate-operator-etcd --group quorate:operators";
            self.kubectl(&bind.split(' ').collect::<Vec<_>>(), "");
        }
        User::new().with("KUBECONFIG", self.path(&format!("kubeconfig-{name}")).to_str().unwrap())
    }

    /// The lines of one of the lab's JSON logs.
    pub fn log(&self, name: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path(name)).unwrap();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn try_kubectl(&self, arguments: &[&str]) -> bool {
        self.kubectl_command(arguments).output().unwrap().status.success()
    }

    fn kubectl_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.fact("/kubectl"));
        command.env_clear().env("HOME", self.folder.path()).env("KUBECONFIG", self.fact("/kubeconfig"));
        command.env("GOGC", "off").args(arguments);
        command
    }

    #[track_caller]
    pub fn create(&self, object: &Value) {
        // `apply` would first load the server's whole OpenAPI document.
        self.kubectl(&["create", "--save-config", "--validate=false", "-f", "-"], &object.to_string());
    }

    #[track_caller]
    pub fn etcdctl(&self, arguments: &[&str]) -> String {
        output_of(&mut self.etcdctl_command(arguments), "")
    }

    pub fn etcdctl_on_one_member(&self, arguments: &[&str]) -> String {
        let endpoints = self.endpoints();
        output_of(self.etcdctl_command(arguments).env("ETCDCTL_ENDPOINTS", endpoints.split(',').next().unwrap()), "")
    }

    /// On the members of an etcd in pods.
    pub fn etcdctl_on_pods(&self, name: &str, arguments: &[&str]) -> String {
        let access: Value = self.run(&["etcd-pods-env", name]).parse().unwrap();
        let endpoints: Vec<_> = access["endpoints"].as_array().unwrap().iter().map(super::text).collect();
        let mut command = Command::new(self.fact("/etcdctl"));
        command.env_clear().env("PATH", "/usr/bin:/bin").env("ETCDCTL_ENDPOINTS", endpoints.join(","));
        String::from_utf8(command.args(arguments).output().unwrap().stdout).unwrap()
    }

    /// `None` if it fails.
    pub fn etcdctl_at(&self, endpoints: &str, arguments: &[&str]) -> Option<String> {
        let output = self.etcdctl_command(arguments).env("ETCDCTL_ENDPOINTS", endpoints).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    pub fn try_etcdctl(&self, arguments: &[&str]) -> bool {
        self.etcdctl_command(arguments).output().unwrap().status.success()
    }

    pub fn etcdctl_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.fact("/etcdctl"));
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .envs(self.etcd_credentials())
            .env("ETCDCTL_ENDPOINTS", self.endpoints())
            .args(arguments);
        command
    }

    fn etcd_credentials(&self) -> [(&str, &str); 3] {
        [("ETCDCTL_CACERT", "/etcd/cacert"), ("ETCDCTL_CERT", "/etcd/cert"), ("ETCDCTL_KEY", "/etcd/key")]
            .map(|(name, at)| (name, self.fact(at)))
    }

    /// Has the kubeconfig and nothing else.
    pub fn observer(&self) -> User {
        User::new().with("KUBECONFIG", self.fact("/kubeconfig"))
    }

    /// Has etcd's certificates too, and leaves its endpoints to be discovered.
    pub fn admin(&self) -> User {
        self.etcd_credentials().into_iter().fold(self.observer(), |user, (name, value)| user.with(name, value))
    }

    /// Can log in to the control-plane nodes, and has nothing else.
    pub fn ssh_user(&self) -> User {
        let access: Value = self.run(&["ssh"]).parse().unwrap();
        User::new().with("QUORATE_SSH_COMMAND", access["command"].as_str().unwrap())
    }

    /// Has no kubeconfig.
    pub fn etcd_user(&self, endpoints: &str) -> User {
        self.etcd_credentials()
            .into_iter()
            .fold(User::new().with("ETCDCTL_ENDPOINTS", endpoints), |user, (name, value)| user.with(name, value))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Waiting closes its standard input, which ends it.
        let _ = self.supervisor.wait();
    }
}
