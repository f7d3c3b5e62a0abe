//! The ssh command that knows the lab's nodes, and nothing of the user's own.

use anyhow::Result;

use super::keys;
use crate::dir::{self, LabDir};
use crate::network::Network;
use crate::tools;

pub const COMMAND: &str = "bin/ssh";
pub const CONFIG: &str = "config";

pub fn write(dir: &LabDir, network: &Network) -> Result<()> {
    dir::link(&dir.ssh("client"), tools::find("ssh")?)?;
    dir::write(&dir.ssh(CONFIG), config(dir, network))?;
    let script = include_str!("ssh.sh").replace("@FOLDER@", &dir.path(dir::SSH));
    dir::write_with_mode(&dir.ssh(COMMAND), script, 0o700)
}

fn config(dir: &LabDir, network: &Network) -> String {
    // Workers too: they refuse the connection, where their bare names might resolve to someone's real machines.
    let hosts = network.nodes.iter().map(|node| format!("Host {}\n  HostName {}\n", node.name, node.address));
    let hosts: String = hosts.collect();
    let (first, second, port) = (network.nodes[0].address, network.nodes[1].address, network.ports.ssh);
    let [key, locked_key, known_hosts] = [keys::USER, keys::LOCKED_USER, keys::KNOWN_HOSTS].map(|file| dir.ssh(file));
    format!(
        "\
{hosts}Host cp-2-via-cp-1
  HostName {second}
  ProxyJump cp-1
Host cp-1-locked
  HostName {first}
  IdentityFile {locked_key}
Host * !cp-1-locked
  IdentityFile {key}
Host *
  User ops
  Port {port}
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile {known_hosts}
  GlobalKnownHostsFile /dev/null
  StrictHostKeyChecking yes
  UpdateHostKeys no
  # Quicker than the post-quantum default, which a lab on loopback can do without.
  KexAlgorithms curve25519-sha256
"
    )
}
