//! How clients connect: tokens, kubeconfigs and `lab.json`.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use crate::dir::{self, LabDir};
use crate::network::Network;
use crate::pki;

pub const SHOP_USER: &str = "shop-reader";
const ADMIN: &str = "kubernetes-admin";
/// Everyone but the lab's own parts, each with a kubeconfig.
pub const USERS: [(&str, &str); 4] = [
    (ADMIN, dir::KUBECONFIG),
    (SHOP_USER, dir::SHOP_KUBECONFIG),
    ("observer", dir::OBSERVER_KUBECONFIG),
    ("operator", dir::OPERATOR_KUBECONFIG),
];
pub const TOKEN_FILE: &str = "tokens.csv";

/// The content of `lab.json`. Parts that the lab does not run are null.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub kubeconfig: Option<String>,
    pub namespace_kubeconfig: Option<String>,
    pub kubectl: Option<PathBuf>,
    pub etcdctl: PathBuf,
    pub etcd: EtcdAccess,
    pub nodes: Vec<NodeAccess>,
}

#[derive(Serialize, Deserialize)]
pub struct EtcdAccess {
    pub endpoints: Vec<String>,
    pub cacert: String,
    pub cert: String,
    pub key: String,
}

#[derive(Serialize, Deserialize)]
pub struct NodeAccess {
    pub name: String,
    pub address: String,
    pub bird_socket: Option<String>,
}

impl Manifest {
    pub fn read(dir: &LabDir) -> Result<Self> {
        let path = dir.path(dir::MANIFEST);
        Ok(serde_json::from_slice(&fs::read(&path).with_context(|| format!("cannot read {path}"))?)?)
    }

    pub fn write(&self, dir: &LabDir) -> Result<()> {
        dir::write(&dir.path(dir::MANIFEST), serde_json::to_string_pretty(self)? + "\n")
    }

    pub fn environment(self, dir: &LabDir) -> [(&'static str, String); 6] {
        [
            // Set even without an API server, so that nothing falls back to the user's real cluster.
            ("KUBECONFIG", dir.path(dir::KUBECONFIG)),
            ("ETCDCTL_ENDPOINTS", self.etcd.endpoints.join(",")),
            ("ETCDCTL_CACERT", self.etcd.cacert),
            ("ETCDCTL_CERT", self.etcd.cert),
            ("ETCDCTL_KEY", self.etcd.key),
            ("QUORATE_LAB", dir.root().to_owned()),
        ]
    }
}

/// Writes the API server's token file and the kubeconfigs. Returns the token of the lab's own parts.
pub fn create_users(dir: &LabDir, network: &Network) -> Result<String> {
    let lab = token()?;
    let mut tokens = format!("{lab},quorate-lab,1,system:masters\n");
    for (id, (user, file)) in (2..).zip(USERS) {
        let token = token()?;
        let groups = match user {
            ADMIN => ",system:masters",
            "observer" => ",quorate:observers",
            "operator" => ",quorate:operators",
            _ => "",
        };
        tokens += &format!("{token},{user},{id}{groups}\n");
        let namespace = if user == SHOP_USER { "shop" } else { "default" };
        dir::write(&dir.path(file), kubeconfig(dir, network.front, user, &token, namespace)?)?;
    }
    for user in ["system:kube-scheduler", "system:kube-controller-manager"] {
        tokens += &format!("{},{user},{user}\n", token()?);
    }
    dir::write(&dir.pki(TOKEN_FILE), tokens)?;
    Ok(lab)
}

pub fn token_of(dir: &LabDir, user: &str) -> Result<String> {
    let tokens = fs::read_to_string(dir.pki(TOKEN_FILE))?;
    let (token, _) = tokens.lines().find_map(|line| line.split_once(&format!(",{user},"))).context("no such user")?;
    Ok(token.to_owned())
}

pub fn kubeconfig(dir: &LabDir, server: SocketAddr, user: &str, token: &str, namespace: &str) -> Result<String> {
    let ca = BASE64_STANDARD.encode(fs::read(dir.pki("ca.crt"))?);
    Ok(format!(
        "\
apiVersion: v1
kind: Config
current-context: practice
clusters:
- name: practice
  cluster:
    server: https://{server}
    certificate-authority-data: {ca}
contexts:
- name: practice
  context:
    cluster: practice
    user: {user}
    namespace: {namespace}
users:
- name: {user}
  user:
    token: \"{token}\"
"
    ))
}

pub fn token() -> Result<String> {
    let mut bytes = [0; 24];
    let random = pki::crypto().secure_random;
    random.fill(&mut bytes).map_err(|_| anyhow!("cannot get random numbers from the system"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
