//! One sshd per control-plane node, in namespaces of its own.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;

use crate::daemon::{Daemon, Launch, Role};
use crate::dir::{self, LabDir};
use crate::network::Node;
use crate::ssh::{files, keys};
use crate::{http, tools};

/// With `--kill-child`, the end of `unshare` is that of the namespace's first process, and so of all the others.
/// `/proc` stays the machine's, so that a login sees etcd and the API server.
const NAMESPACES: [&str; 6] = ["--map-root-user", "--mount", "--uts", "--pid", "--fork", "--kill-child"];

pub struct Sshd {
    pub daemon: Daemon,
    address: SocketAddr,
}

impl Sshd {
    pub fn new(dir: &LabDir, node: &Node, port: u16) -> Result<Self> {
        let (name, address) = (&node.name, node.at(port));
        let (script, config_file) = (dir.on_node(name, "boot.sh"), dir.on_node(name, "sshd_config"));
        dir::write(&script, include_str!("../ssh/boot.sh"))?;
        dir::write(&config_file, config(dir, name, address))?;

        let (sshd, root) = (tools::find("sshd")?, files::root(dir, name));
        let sshd = sshd.to_str().context("the path of sshd must be valid UTF-8")?;
        let boot = ["sh", &script, name, &root, dir.root(), sshd, "-D", "-e", "-f", &config_file];
        let arguments = NAMESPACES.into_iter().chain(boot).map(str::to_owned).collect();
        let launch = Launch::new("unshare".into(), arguments);
        let daemon = Daemon::new(format!("ssh/{name}"), launch, Role::Host, dir.on_node(name, "sshd.log"));
        Ok(Self { daemon, address })
    }

    /// Starts or thaws it, and waits for its greeting.
    pub async fn start(&self) -> Result<()> {
        self.daemon.ensure_running()?;
        let greets = async || {
            let mut greeting = [0; 4];
            http::connect(self.address).await?.read_exact(&mut greeting).await?;
            ensure!(&greeting == b"SSH-", "something else listens on {}", self.address);
            Ok(())
        };
        self.daemon.wait_for(greets).await
    }
}

fn config(dir: &LabDir, node: &str, address: SocketAddr) -> String {
    let (host_key, authorized) = (keys::host_key(dir, node), dir.ssh(keys::AUTHORIZED));
    let programs = files::PROGRAMS;
    format!(
        "\
ListenAddress {address}
HostKey {host_key}
PidFile none
AuthenticationMethods publickey
PasswordAuthentication no
KbdInteractiveAuthentication no
AllowUsers ops
AuthorizedKeysFile {authorized}
# The folders above the lab's belong to users that the namespace does not know.
StrictModes no
AllowTcpForwarding yes
MaxStartups 100
PrintLastLog no
SetEnv PATH={programs}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
Subsystem sftp internal-sftp
"
    )
}
