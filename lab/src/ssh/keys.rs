//! The keys of the hosts and of `ops`, and the files that say whom each side trusts.

use std::fs;

use anyhow::Result;

use crate::dir::{self, LabDir};
use crate::network::Network;
use crate::{subprocess, tools};

pub const USER: &str = "id";
/// May log in, but not forward.
pub const LOCKED_USER: &str = "id-locked";
pub const AUTHORIZED: &str = "authorized_keys";
pub const KNOWN_HOSTS: &str = "known_hosts";

pub fn host_key(dir: &LabDir, node: &str) -> String {
    dir.ssh(&format!("host-{node}"))
}

pub async fn generate(dir: &LabDir, network: &Network) -> Result<()> {
    // This makes the folder, which ssh-keygen would not.
    dir::write(&dir.ssh(AUTHORIZED), "")?;
    let (user, locked) = (pair(&dir.ssh(USER)).await?, pair(&dir.ssh(LOCKED_USER)).await?);
    dir::write(&dir.ssh(AUTHORIZED), format!("{user}no-port-forwarding {locked}"))?;

    let mut known = String::new();
    for node in network.control_planes() {
        known += &format!("[{}]:{} {}", node.address, network.ports.ssh, pair(&host_key(dir, &node.name)).await?);
    }
    dir::write(&dir.ssh(KNOWN_HOSTS), known)
}

/// Returns the public key's line.
async fn pair(file: &str) -> Result<String> {
    // ssh-keygen would ask before it replaced what a failed start left.
    dir::remove(file)?;
    let arguments = ["-q", "-t", "ed25519", "-N", "", "-C", "quorate-lab", "-f", file].map(str::to_owned);
    subprocess::run(&tools::find("ssh-keygen")?, &arguments).await?;
    Ok(fs::read_to_string(format!("{file}.pub"))?)
}
