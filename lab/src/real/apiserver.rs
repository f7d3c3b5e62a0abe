//! kube-apiserver.

use std::cell::RefCell;

use anyhow::Result;
use serde_json::{Value, json};

use crate::access::{TOKEN_FILE, USERS};
use crate::api::{self, Api};
use crate::daemon::{Daemon, Launch, Role};
use crate::dir::{self, LabDir};
use crate::network::{Network, SERVICE_NETWORK};
use crate::tools;

pub struct ApiServer {
    pub daemon: Daemon,
    api: Api,
    minor_version: RefCell<String>,
}

impl ApiServer {
    pub fn new(dir: &LabDir, network: &Network, version: &str, etcd_endpoints: &[String], api: Api) -> Result<Self> {
        let node = network.api_node();
        let policy = dir.on_node(&node.name, "audit-policy.json");
        dir::write(&policy, audit_policy().to_string())?;
        let mut arguments = vec![
            format!("--advertise-address={}", node.address),
            format!("--bind-address={}", node.address),
            format!("--secure-port={}", network.ports.api),
            "--allow-privileged=true".to_owned(),
            // Blocking, so that a request is in the log before it has any effect.
            "--audit-log-mode=blocking".to_owned(),
            format!("--audit-log-path={}", dir.path(dir::AUDIT_LOG)),
            format!("--audit-policy-file={policy}"),
            "--authorization-mode=Node,RBAC".to_owned(),
            format!("--client-ca-file={}", dir.pki("ca.crt")),
            // Both wait for controllers that the lab does not run.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition".to_owned(),
            // Endpoints may not hold a loopback address.
            "--endpoint-reconciler-type=none".to_owned(),
            format!("--etcd-cafile={}", dir.pki("etcd/ca.crt")),
            format!("--etcd-certfile={}", dir.pki("apiserver-etcd-client.crt")),
            format!("--etcd-keyfile={}", dir.pki("apiserver-etcd-client.key")),
            format!("--etcd-servers={}", etcd_endpoints.join(",")),
            format!("--kubelet-certificate-authority={}", dir.pki("ca.crt")),
            format!("--kubelet-client-certificate={}", dir.pki("apiserver-kubelet-client.crt")),
            format!("--kubelet-client-key={}", dir.pki("apiserver-kubelet-client.key")),
            "--kubelet-preferred-address-types=InternalIP".to_owned(),
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local".to_owned(),
            format!("--service-account-key-file={}", dir.pki("sa.pub")),
            format!("--service-account-signing-key-file={}", dir.pki("sa.key")),
            format!("--service-cluster-ip-range={SERVICE_NETWORK}"),
            format!("--tls-cert-file={}", dir.pki("apiserver.crt")),
            format!("--tls-private-key-file={}", dir.pki("apiserver.key")),
            format!("--token-auth-file={}", dir.pki(TOKEN_FILE)),
        ];
        if version == "1.34" {
            // These turn WebSockets into SPDY, which the stand-in kubelet does not speak.
            let gates = "TranslateStreamCloseWebsocketRequests=false,PortForwardWebsockets=false";
            arguments.push(format!("--feature-gates={gates}"));
        }
        let launch = Launch::new(tools::find(&format!("kube-apiserver-{version}"))?, arguments);
        let daemon = Daemon::new("api".into(), launch, Role::Main, dir.on_node(&node.name, "kube-apiserver.log"));
        Ok(Self { daemon, api, minor_version: RefCell::new(version.to_owned()) })
    }

    pub fn minor_version(&self) -> String {
        self.minor_version.borrow().clone()
    }

    /// The version it reports, such as `v1.23.6`.
    pub async fn release(&self) -> Result<String> {
        Ok(api::text(&self.api.get("/version").await?, "/gitVersion").to_owned())
    }

    pub async fn wait_until_ready(&self) -> Result<()> {
        self.daemon.wait_for(async || self.api.ready().await).await
    }

    /// Sets the minor version of the next start.
    pub fn select(&self, version: &str) -> Result<()> {
        self.daemon.launch.borrow_mut().program = tools::find(&format!("kube-apiserver-{version}"))?;
        self.minor_version.replace(version.to_owned());
        Ok(())
    }

    pub async fn replace_with(&self, version: &str) -> Result<()> {
        self.select(version)?;
        self.daemon.kill().await?;
        self.daemon.ensure_running()?;
        self.wait_until_ready().await
    }
}

fn audit_policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy",
        "rules": [{"level": "Metadata", "users": USERS.map(|(user, _)| user)}],
    })
}
