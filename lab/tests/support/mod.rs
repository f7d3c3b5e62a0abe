//! Drives the lab as a user does: through its command line and `lab.json`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;
use tempfile::TempDir;
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, WebSocket};

pub type Socket = WebSocket<StreamOwned<ClientConnection, TcpStream>>;

pub struct Lab {
    pub supervisor: Child,
    pub dir: TempDir,
    pub manifest: Value,
}

pub fn lab_command(dir: &TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quorate-lab"));
    command.arg("--dir").arg(dir.path());
    command
}

impl Lab {
    pub fn up(options: &[&str]) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let mut command = lab_command(&dir);
        command.args(["up", "--until-stdin-closes"]).args(options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut lab = Self { supervisor: command.spawn()?, dir, manifest: Value::Null };
        let mut line = String::new();
        BufReader::new(lab.supervisor.stdout.take().context("no pipe")?).read_line(&mut line)?;
        ensure!(line == "ready\n", "the lab did not come up");
        lab.manifest = serde_json::from_slice(&fs::read(lab.dir.path().join("lab.json"))?)?;
        Ok(lab)
    }

    pub fn setting(&self, pointer: &str) -> &str {
        self.manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn run(&self, line: &str) -> Result<String> {
        stdout(lab_command(&self.dir).args(line.split(' ')))
    }

    /// How many other nodes' pod blocks the nodes have learned, in all.
    pub fn route_count(&self) -> Result<usize> {
        let routes: Value = serde_json::from_str(&self.run("routes")?)?;
        Ok(routes.as_object().context("not an object")?.values().filter_map(Value::as_array).map(Vec::len).sum())
    }

    pub fn kubectl_command(&self, line: &str) -> Command {
        let mut command = Command::new(self.setting("/kubectl"));
        command.env_clear().env("HOME", self.dir.path()).env("KUBECONFIG", self.setting("/kubeconfig"));
        command.args(line.split(' '));
        command
    }

    pub fn kubectl(&self, line: &str) -> Result<String> {
        stdout(&mut self.kubectl_command(line))
    }

    pub fn etcdctl(&self, member: usize, line: &str) -> Result<String> {
        let mut command = Command::new(self.setting("/etcdctl"));
        command.env_clear().args(["--endpoints", self.setting(&format!("/etcd/endpoints/{member}"))]);
        for file in ["cacert", "cert", "key"] {
            command.arg(format!("--{file}={}", self.setting(&format!("/etcd/{file}"))));
        }
        stdout(command.args(line.split(' ')))
    }

    pub fn ssh_command(&self) -> Command {
        Command::new(self.dir.path().join("ssh/bin/ssh"))
    }

    pub fn ssh(&self, host: &str, script: &str) -> Result<String> {
        stdout(self.ssh_command().args([host, script]))
    }

    /// A login that is established and stays open.
    pub fn open_login(&self, host: &str) -> Result<Child> {
        let mut command = self.ssh_command();
        let mut login = command.args([host, "echo in; cat"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(login.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        ensure!(line == "in\n", "could not log in to {host}");
        Ok(login)
    }

    /// Opens a pod's `exec` or `portforward` through the load balancer and the API server.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, which a lab on loopback can do without")]
    pub fn websocket(&self, path: &str) -> Result<Socket> {
        let kubeconfig = fs::read_to_string(self.setting("/kubeconfig"))?;
        let field = |key| kubeconfig.lines().find_map(|line| line.trim().strip_prefix(key)).context(key);
        let (server, token) = (field("server: https://")?, field("token: ")?.trim_matches('"'));

        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.dir.path().join("pki/ca.crt"))?)?;
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let stream = TcpStream::connect(server)?;
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        let tls = ClientConnection::new(Arc::new(config), ServerName::from(stream.peer_addr()?.ip()))?;

        let request = ClientRequestBuilder::new(format!("wss://{server}/api/v1/namespaces/{path}").parse()?)
            .with_header("Authorization", format!("Bearer {token}"))
            .with_sub_protocol("v4.channel.k8s.io");
        Ok(tungstenite::client(request, StreamOwned::new(tls, stream))?.0)
    }

    /// Standard output, standard error and the status of a command in a pod.
    pub fn exec(&self, pod: &str, line: &str) -> Result<[String; 3]> {
        let command = line.replace(' ', "&command=");
        let path = format!("kube-system/pods/{pod}/exec?stdout=true&stderr=true&command={command}");
        let mut socket = self.websocket(&path)?;
        let mut channels = <[String; 3]>::default();
        while let tungstenite::Message::Binary(message) = socket.read()? {
            channels[usize::from(message[0]) - 1] += &String::from_utf8_lossy(&message[1..]);
        }
        Ok(channels)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Waiting closes its standard input, which ends it.
        let _ = self.supervisor.wait();
    }
}

pub fn stdout(command: &mut Command) -> Result<String> {
    let Output { status, stdout, stderr } = command.output()?;
    ensure!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    Ok(String::from_utf8(stdout)?)
}

#[track_caller]
pub fn assert_fails(outcome: Result<String>, message: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains(message)), "not {message:?}: {outcome:?}");
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds()? {
        ensure!(Instant::now() < deadline, "never saw {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
