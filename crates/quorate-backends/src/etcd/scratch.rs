//! An etcd of our own on loopback, for one rehearsal. It holds every Secret, so only we can reach it or its files.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Problem, invalid};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use super::objects::Reader;
use super::{Address, CredentialFiles, Credentials};
use crate::process::stderr_tail;
use crate::snapshot::Opened;

const START_TIMEOUT: Duration = Duration::from_secs(300);

fn failed(what: &str, why: impl std::fmt::Display) -> Failure {
    invalid(format!("{what}: {why}"), "Check the tools, and the room in TMPDIR.")
}

/// etcd reads its settings from variables too, and those are meant for another.
fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("ETCDCTL_API", "3");
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub struct Tools {
    etcd: PathBuf,
    restorer: PathBuf,
    version: String,
}

impl Tools {
    /// In that folder, or else on the PATH.
    pub async fn find(folder: Option<&Path>) -> Result<Self, Failure> {
        let path = |name: &str| folder.map_or_else(|| name.into(), |folder| folder.join(name));
        let has_etcd = command(&path("etcd")).arg("--version").output().await.is_ok();
        for restorer in ["etcdutl", "etcdctl"].map(path).into_iter().filter(|_| has_etcd) {
            if let Ok(said) = command(&restorer).arg("version").output().await {
                let version = clean(String::from_utf8_lossy(&said.stdout).lines().next().unwrap_or_default());
                return Ok(Self { etcd: path("etcd"), restorer, version });
            }
        }
        let detail = "a rehearsal needs etcd, and etcdutl or etcdctl, on this machine";
        let next_step = "Install those of the cluster's release, or pass their folder in --tools.";
        Err(Failure::new(Problem::NotInstalled, detail, next_step))
    }

    pub fn describe(&self) -> String {
        self.version.replace(" version:", "")
    }
}

pub struct Scratch {
    /// Before the folder, so that it is dropped first.
    process: Option<Child>,
    folder: TempDir,
    client_url: String,
    peer_url: String,
}

fn write_certificates(folder: &Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut authority = CertificateParams::new([])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "rehearsal");
    let (authority, key) = (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
    // If the snapshot has authentication on, this name is what may read it.
    let mut own = CertificateParams::new(["127.0.0.1".to_owned()])?;
    own.distinguished_name.push(rcgen::DnType::CommonName, "root");
    let files = [
        ("ca.crt", authority.pem()),
        ("own.crt", own.signed_by(&key, &authority)?.pem()),
        ("own.key", key.serialize_pem()),
    ];
    Ok(files.into_iter().try_for_each(|(name, pem)| std::fs::write(folder.join(name), pem))?)
}

impl Scratch {
    pub async fn restore(tools: &Tools, opened: &Opened) -> Result<Self, Failure> {
        let unusable = |error| failed("the scratch folder", error);
        let private = PermissionsExt::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("quorate-rehearsal-").permissions(private).tempdir().map_err(unusable)?;
        let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0"));
        let [client_url, peer_url] =
            listeners.each_ref().map(|it| Some(format!("https://{}", it.as_ref().ok()?.local_addr().ok()?)));
        let (client_url, peer_url) = client_url.zip(peer_url).ok_or_else(|| failed("loopback", "no port is free"))?;
        write_certificates(folder.path()).map_err(|error| failed("the throwaway certificates", error))?;
        tokio::task::block_in_place(|| opened.copy_to(&folder.path().join("snapshot.db"))).map_err(unusable)?;

        let mut restore = command(&tools.restorer);
        restore.current_dir(folder.path()).args(["snapshot", "restore", "snapshot.db"]);
        restore.args(["--data-dir=data", "--name=scratch"]);
        restore.arg(format!("--initial-cluster=scratch={peer_url}"));
        restore.arg(format!("--initial-advertise-peer-urls={peer_url}"));
        restore.args(opened.sha256.is_none().then_some("--skip-hash-check"));
        let output = restore.output().await.map_err(|error| failed(&tools.describe(), error))?;
        match output.status.success() {
            true => Ok(Self { process: None, folder, client_url, peer_url }),
            false => Err(failed(&tools.describe(), stderr_tail(&output.stderr))),
        }
    }

    /// Returns its URL, once it answers.
    pub async fn start(&mut self, tools: &Tools) -> Result<String, Failure> {
        let (log, began) = (self.folder.path().join("log"), Instant::now());
        let mut etcd = command(&tools.etcd);
        etcd.current_dir(self.folder.path());
        etcd.args(["--name=scratch", "--data-dir=data", "--quota-backend-bytes=68719476736"]);
        etcd.arg(format!("--listen-client-urls={}", self.client_url));
        etcd.arg(format!("--advertise-client-urls={}", self.client_url));
        etcd.arg(format!("--listen-peer-urls={}", self.peer_url));
        for side in ["", "peer-"] {
            let flags = ["cert-file=own.crt", "key-file=own.key", "trusted-ca-file=ca.crt", "client-cert-auth"];
            etcd.args(flags.map(|flag| format!("--{side}{flag}")));
        }
        etcd.stdout(Stdio::null()).stderr(std::fs::File::create(&log).map_err(|error| failed("etcd's log", error))?);
        self.process = Some(etcd.spawn().map_err(|error| failed("etcd", error))?);
        loop {
            let answer = async { self.reader().await?.newest_revision().await }.await;
            let has_ended = self.process.as_mut().is_some_and(|it| !matches!(it.try_wait(), Ok(None)));
            match answer {
                Ok(_) => return Ok(self.client_url.clone()),
                Err(_) if has_ended => {
                    return Err(failed("etcd ended", stderr_tail(&std::fs::read(&log).unwrap_or_default())));
                }
                Err(failure) if began.elapsed() > START_TIMEOUT || !failure.problem.is_transient() => {
                    return Err(failure);
                }
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    pub async fn reader(&self) -> Result<Reader, Failure> {
        let [cacert, cert, key] = ["ca.crt", "own.crt", "own.key"].map(|name| Some(self.folder.path().join(name)));
        let address =
            Address::parse(&self.client_url, true).map_err(|why| failed("the scratch etcd's address", why))?;
        Reader::connect(&address, &Credentials::load(&CredentialFiles { cacert, cert, key }, None)?).await
    }

    pub async fn remove(self) -> Result<(), Failure> {
        if let Some(mut process) = self.process {
            process.kill().await.map_err(|error| failed("stopping etcd", error))?;
        }
        let path = self.folder.path().display().to_string();
        self.folder.close().map_err(|error| failed(&format!("removing {path}"), error))
    }
}
