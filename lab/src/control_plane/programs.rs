//! The flags and files of the control plane's programs.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::daemon::{Daemon, Launch, Role};
use crate::dir::{self, LabDir};
use crate::network::{Network, Node, POD_NETWORK};
use crate::standin::{nodes::Restarting, tunnel};
use crate::{access, tools};

/// For `Network::outside`.
pub const ETCD_RELAY_PORT: u16 = 60;
const ENCRYPTION: &str = "encryption.json";

/// A static pod.
pub struct Component {
    pub name: &'static str,
    pub node: Node,
    pub daemon: Rc<Daemon>,
    pub process: RefCell<Option<Rc<Restarting>>>,
}

fn component(dir: &LabDir, name: &'static str, target: String, node: &Node, launch: Launch) -> Component {
    let daemon = Daemon::new(target, launch, Role::Main, dir.on_node(&node.name, &format!("{name}.log")));
    daemon.should_run.set(false);
    Component { name, node: node.clone(), daemon: Rc::new(daemon), process: RefCell::default() }
}

/// It logs in under its own name, so that RBAC applies to it.
fn launch(dir: &LabDir, network: &Network, name: &str, mut arguments: Vec<String>) -> Result<Launch> {
    let (user, kubeconfig) = (format!("system:{name}"), dir.pki(&format!("{name}.conf")));
    dir::write(&kubeconfig, access::kubeconfig(dir, network.api(), &user, &access::token_of(dir, &user)?, "default")?)?;
    arguments.extend([format!("--kubeconfig={kubeconfig}"), "--secure-port=0".into()]);
    Ok(Launch::new(tools::find(&format!("{name}-1.34"))?, arguments))
}

pub fn scheduler(dir: &LabDir, network: &Network, node: &Node) -> Result<Component> {
    let launch = launch(dir, network, "kube-scheduler", Vec::new())?;
    Ok(component(dir, "kube-scheduler", format!("scheduler/{}", node.name), node, launch))
}

pub fn controller_manager(dir: &LabDir, network: &Network) -> Result<Component> {
    let arguments = vec![
        "--allocate-node-cidrs=true".to_owned(),
        format!("--cluster-cidr={POD_NETWORK}"),
        format!("--cluster-signing-cert-file={}", dir.pki("ca.crt")),
        format!("--cluster-signing-key-file={}", dir.pki("ca.key")),
        format!("--flex-volume-plugin-dir={}", dir.on_node("cp-1", "volume-plugins")),
        "--kube-api-burst=100".to_owned(),
        "--kube-api-qps=50".to_owned(),
        "--node-cidr-mask-size=28".to_owned(),
        // Less than half of the default, like the kubelets' interval.
        "--node-monitor-grace-period=20s".to_owned(),
        format!("--root-ca-file={}", dir.pki("ca.crt")),
        format!("--service-account-private-key-file={}", dir.pki("sa.key")),
        "--use-service-account-credentials=true".to_owned(),
    ];
    let launch = launch(dir, network, "kube-controller-manager", arguments)?;
    Ok(component(dir, "kube-controller-manager", "controller-manager".into(), network.api_node(), launch))
}

/// Like `first`, on another node.
pub fn api_server(dir: &LabDir, node: &Node, first: &Daemon, etcd: SocketAddr) -> Component {
    let first = first.launch.borrow();
    let own = |flag: &String| match flag.split('=').next().unwrap_or_default() {
        name @ ("--advertise-address" | "--bind-address") => format!("{name}={}", node.address),
        name @ "--etcd-servers" => format!("{name}=https://{etcd}"),
        _ => flag.clone(),
    };
    let launch = Launch::new(first.program.clone(), first.arguments.iter().map(own).collect());
    component(dir, "kube-apiserver", format!("api/{}", node.name), node, launch)
}

/// Writes the files that they name.
pub fn api_server_flags(dir: &LabDir) -> Result<Vec<String>> {
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": tunnel::socket(dir)}}});
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    dir::write(&dir.pki("egress.json"), egress.to_string())?;
    write_encryption_key(dir, "first")?;
    Ok(vec![
        format!("--egress-selector-config-file={}", dir.pki("egress.json")),
        "--enable-aggregator-routing=true".to_owned(),
        format!("--encryption-provider-config={}", dir.pki(ENCRYPTION)),
        "--max-mutating-requests-inflight=50".to_owned(),
        "--max-requests-inflight=100".to_owned(),
        format!("--proxy-client-cert-file={}", dir.pki("front-proxy-client.crt")),
        format!("--proxy-client-key-file={}", dir.pki("front-proxy-client.key")),
        format!("--requestheader-client-ca-file={}", dir.pki("front-proxy-ca.crt")),
        "--requestheader-group-headers=X-Remote-Group".to_owned(),
        "--requestheader-username-headers=X-Remote-User".to_owned(),
    ])
}

/// The key follows from its name, since the lab has no secret to keep.
pub fn write_encryption_key(dir: &LabDir, name: &str) -> Result<()> {
    let key = json!({"name": name, "secret": BASE64_STANDARD.encode(format!("{name:32}"))});
    let configuration = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": [key]}}]}],
    });
    dir::write(&dir.pki(ENCRYPTION), configuration.to_string())
}
