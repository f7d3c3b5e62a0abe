//! One etcd cluster of pods: its addresses, certificates and flags.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::member::{CLIENT_PORT, Instance, Member, PEER_PORT};
use crate::dir::LabDir;
use crate::{http, pki};

pub const NAMESPACE: &str = "data";
/// Addresses are set aside for this many members, so that the server certificate covers those that join later.
pub const MAX_MEMBERS: usize = 7;
const FIRST_HOST: usize = 101;
const MAX_CLUSTERS: usize = (255 - FIRST_HOST) / MAX_MEMBERS;

#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub empty_dir: bool,
    pub tls: bool,
    pub ordered: bool,
    pub kubedb: bool,
}

/// What differs between the flags in a pod's spec and those of the process behind it.
pub struct MemberConfig<'a> {
    pub name: &'a str,
    pub address: &'a str,
    pub volume: &'a str,
    /// The CA's certificate, the server's certificate and its key.
    pub tls_files: [String; 3],
    pub joins: bool,
}

pub struct EtcdCluster {
    pub name: String,
    pub shape: Shape,
    pub slots: Vec<Rc<Member>>,
    /// How many of the slots are members of etcd.
    pub size: Cell<usize>,
    /// Whether all members have been healthy together.
    pub formed: Cell<bool>,
    /// Members are stopped in turn, so that of two deleted together the second sees the first as down.
    pub stopping: Mutex<()>,
}

impl EtcdCluster {
    /// Its addresses are in the same /24 as `subnet`. `index` is the number of clusters before it.
    pub fn new(dir: &LabDir, subnet: Ipv4Addr, index: usize, name: &str, size: usize, shape: Shape) -> Result<Self> {
        ensure!(index < MAX_CLUSTERS, "a lab has addresses for {MAX_CLUSTERS} clusters only");
        let [a, b, c, _] = subnet.octets();
        let hosts = (FIRST_HOST + index * MAX_MEMBERS..).take(MAX_MEMBERS);
        let addresses: Vec<_> = hosts.map(|host| Ipv4Addr::new(a, b, c, host as u8)).collect();
        let mut tls = None;
        if shape.tls {
            let mut names = vec![format!("*.{name}-pods.{NAMESPACE}.svc")];
            names.extend(addresses.iter().map(Ipv4Addr::to_string));
            let folder = format!("{NAMESPACE}/{name}");
            pki::generate_for_pods(dir, &folder, name, names)?;
            tls = Some(pki::connector(dir, &format!("{folder}/ca"), Some(&format!("{folder}/client")))?);
        }
        let member = |(ordinal, address)| Rc::new(Member::new(format!("{name}-{ordinal}"), address, tls.clone()));
        Ok(Self {
            name: name.to_owned(),
            shape,
            slots: addresses.into_iter().enumerate().map(member).collect(),
            size: Cell::new(size),
            formed: Cell::new(false),
            stopping: Mutex::new(()),
        })
    }

    pub fn members(&self) -> &[Rc<Member>] {
        &self.slots[..self.size.get()]
    }

    /// The members that can elect a leader, if one of the killed was a member.
    pub fn survivors_of(&self, killed: &[Rc<Instance>]) -> Vec<&http::Client> {
        let mut instances = self.members().iter().filter_map(|member| member.instance());
        let can_elect = instances.any(|own| killed.iter().any(|it| it.uid == own.uid)) && self.majority_runs();
        self.members().iter().filter(|member| can_elect && member.runs()).map(|member| &member.client).collect()
    }

    pub fn majority_runs(&self) -> bool {
        self.members().iter().filter(|member| member.runs()).count() > self.size.get() / 2
    }

    /// The paths of the CA's certificate, and of the certificate and key of `server` or `client`.
    pub fn tls_files(&self, dir: &LabDir, role: &str) -> [String; 3] {
        let files = ["ca.crt".to_owned(), format!("{role}.crt"), format!("{role}.key")];
        files.map(|file| dir.pki(&format!("{NAMESPACE}/{}/{file}", self.name)))
    }

    /// What etcdctl needs to reach the members directly.
    pub fn access(&self, dir: &LabDir) -> Value {
        let endpoints: Vec<_> = self.members().iter().map(|member| member.client_url()).collect();
        if !self.shape.tls {
            return json!({"endpoints": endpoints});
        }
        let [cacert, cert, key] = self.tls_files(dir, "client");
        json!({"endpoints": endpoints, "cacert": cacert, "cert": cert, "key": key})
    }

    pub fn flags(&self, config: MemberConfig) -> Vec<String> {
        let MemberConfig { name, address, volume, tls_files: [ca, cert, key], joins } = config;
        let scheme = if self.shape.tls { "https" } else { "http" };
        let peers: Vec<_> = self.members().iter().map(|peer| format!("{}={}", peer.name, peer.peer_url())).collect();
        let mut flags = vec![
            format!("--name={name}"),
            format!("--data-dir={volume}/data"),
            format!("--listen-client-urls={scheme}://{address}:{CLIENT_PORT}"),
            format!("--advertise-client-urls={scheme}://{address}:{CLIENT_PORT}"),
            format!("--listen-peer-urls=http://{address}:{PEER_PORT}"),
            format!("--initial-advertise-peer-urls=http://{address}:{PEER_PORT}"),
            format!("--initial-cluster={}", peers.join(",")),
            format!("--initial-cluster-state={}", if joins { "existing" } else { "new" }),
            format!("--initial-cluster-token={}", self.name),
            "--logger=zap".to_owned(),
        ];
        if self.shape.tls {
            flags.extend([
                format!("--trusted-ca-file={ca}"),
                format!("--cert-file={cert}"),
                format!("--key-file={key}"),
            ]);
            flags.push("--client-cert-auth=true".to_owned());
        }
        flags
    }
}
