//! The filled lab, and the three consoles on it.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::terminal::Terminal;

pub const NODES: usize = 5_000;

#[derive(clap::Args)]
pub struct Setup {
    /// The folder of a running lab that has been filled
    #[arg(long)]
    lab: PathBuf,
    #[arg(long)]
    lab_program: PathBuf,
    #[arg(long)]
    pub quorate: String,
    /// The folder with k9s and sofka
    #[arg(long)]
    peers: PathBuf,
}

pub struct Console {
    pub name: &'static str,
    pub first_frame: &'static str,
    /// The text on the screen once the first view is complete.
    pub complete: &'static [&'static str],
}

pub const CONSOLES: [Console; 3] = [
    Console {
        name: "quorate",
        first_frame: "1 BGP",
        complete: &["14,994 of 14,994 sessions up", "in use, none empty", "; workloads "],
    },
    Console { name: "sofka", first_frame: "nodes", complete: &["[5000]"] },
    Console { name: "k9s", first_frame: "Context:", complete: &["[5,000]"] },
];

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{:?} failed", command.get_program());
    Ok(output.stdout)
}

impl Setup {
    pub fn run_lab(&self, words: &[&str]) -> Result<String> {
        Ok(String::from_utf8(output(Command::new(&self.lab_program).arg("--dir").arg(&self.lab).args(words))?)?)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.lab.join("kubeconfig")
    }

    fn manifest(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&std::fs::read(self.lab.join("lab.json"))?)?)
    }

    pub fn open(&self, name: &str, arguments: &[&str]) -> Result<Terminal> {
        let peer = self.peers.join(name).to_string_lossy().into_owned();
        let words = match name {
            "k9s" => vec![&peer, "--splashless", "--command", "nodes"],
            "sofka" => vec![&peer, "nodes"],
            _ => vec![self.quorate.as_str()],
        };
        let manifest = self.manifest()?;
        let places = [
            ("KUBECONFIG", "/kubeconfig"),
            ("ETCDCTL_CACERT", "/etcd/cacert"),
            ("ETCDCTL_CERT", "/etcd/cert"),
            ("ETCDCTL_KEY", "/etcd/key"),
        ];
        let field = |at| manifest.pointer(at).and_then(Value::as_str).unwrap_or_default().to_owned();
        let files = [
            (".config/quorate/config.toml", "etcd.kubeadm_folder = '~/none'\nbgp.sockets = []"),
            (".config/k9s/config.yaml", "k9s:\n  skipLatestRevCheck: true"),
            (".config/sofka/config.toml", "update_check = false"),
        ];
        let words: Vec<_> = words.iter().chain(arguments).map(|word| (*word).to_owned()).collect();
        Terminal::open(&words, &places.map(|(name, at)| (name.into(), field(at))), &files)
    }

    pub fn started(&self, console: &Console) -> Result<Terminal> {
        let mut terminal = self.open(console.name, &[])?;
        terminal.press("\r")?;
        terminal.shows(console.complete)?;
        Ok(terminal)
    }

    /// A request to the API server, to which the caller can add options.
    pub fn curl(&self, path: &str) -> Result<Command> {
        let kubeconfig: Value = serde_saphyr::from_str(&std::fs::read_to_string(self.kubeconfig())?)?;
        let text = |at| kubeconfig.pointer(at).and_then(Value::as_str).context("the lab's kubeconfig has changed");
        let mut curl = Command::new("curl");
        curl.env_clear().args(["--silent", "--show-error", "--fail", "--cacert"]).arg(self.lab.join("pki/ca.crt"));
        curl.args([
            "--oauth2-bearer",
            text("/users/0/user/token")?,
            &format!("{}{path}", text("/clusters/0/cluster/server")?),
        ]);
        Ok(curl)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&output(&mut self.curl(path)?)?)?)
    }

    pub fn download(&self, path: &str) -> Result<Duration> {
        let (mut curl, began) = (self.curl(path)?, Instant::now());
        output(curl.args(["--output", "/dev/null"]))?;
        Ok(began.elapsed())
    }

    /// Returns when the request began.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Instant> {
        let (mut curl, began) = (self.curl(path)?, Instant::now());
        output(curl.args([
            "-X",
            "PATCH",
            "-H",
            "content-type: application/merge-patch+json",
            "-d",
            &patch.to_string(),
        ]))?;
        Ok(began)
    }

    /// How many requests a console has sent to the API server so far.
    pub fn requests(&self, name: &str) -> Result<usize> {
        let (log, agent) = (std::fs::read_to_string(self.lab.join("audit.log"))?, format!(r#""userAgent":"{name}"#));
        Ok(log.lines().filter(|line| line.contains(r#""stage":"RequestReceived""#) && line.contains(&agent)).count())
    }

    /// From the API server to all its clients so far, with TLS.
    pub fn bytes_sent(&self) -> Result<f64> {
        let status = self.run_lab(&["status"])?;
        Ok(status
            .lines()
            .find_map(|line| line.strip_prefix("bytes sent to clients: "))
            .context("the lab counts no bytes")?
            .parse()?)
    }
}
