//! `cloud`: runs the stand-in for Yandex Cloud, which is in Python so that it can use the official stubs.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::daemon::{Daemon, Launch, Role};
use crate::{dir, http, tools};

const SOURCES: [(&str, &str); 5] = [
    ("main.py", include_str!("../../cloud/main.py")),
    ("controller.py", include_str!("../../cloud/controller.py")),
    ("iam.py", include_str!("../../cloud/iam.py")),
    ("services.py", include_str!("../../cloud/services.py")),
    ("state.py", include_str!("../../cloud/state.py")),
];
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Cloud {
    pub daemon: Daemon,
    pub access: Value,
    control: http::Client,
}

impl Cloud {
    pub async fn start(cluster: &Cluster, managed: bool) -> Result<Self> {
        let (api, network) = (&cluster.writable()?.api, &cluster.network);
        let file = |name: &str| cluster.dir.path(&format!("{}/{name}", dir::CLOUD));
        SOURCES.iter().try_for_each(|(name, text)| dir::write(&file(name), text))?;
        // The stand-ins' certificate names the nodes' addresses.
        let [plain, tls, control] = [0, 1, 2].map(|port| network.outside(21, port));
        let settings = json!({
            "folder": cluster.dir.path(dir::CLOUD), "managed": managed, "plain": plain, "tls": tls, "control": control,
            "certificate": cluster.dir.pki("stand-in.crt"), "key": cluster.dir.pki("stand-in.key"),
            "ca": cluster.dir.pki("ca.crt"),
            "api": format!("https://{}", api.client.address), "api_token": api.token,
        });
        dir::write(&file("settings.json"), settings.to_string())?;
        let launch = Launch::new(tools::find("python-cloud")?, vec![file("main.py"), file("settings.json")]);
        let daemon = Daemon::new("cloud".into(), launch, Role::Main, file("output.log"));
        let control = http::Client { address: control, tls: None };
        daemon.ensure_running()?;
        daemon.wait_for(async || control.post("/access", &Value::Null, TIMEOUT).await.map(drop)).await?;
        Ok(Self { access: control.post("/access", &Value::Null, TIMEOUT).await?, daemon, control })
    }

    pub async fn patch(&self, patch: Option<&str>) -> Result<String> {
        let patch: Value = patch.unwrap_or("{}").parse().context("the patch is not JSON")?;
        if !patch.is_object() {
            bail!("the patch must be a JSON object");
        }
        Ok(format!("{:#}", self.control.post("/state", &patch, TIMEOUT).await?))
    }

    pub fn environment(&self) -> [(&'static str, String); 3] {
        [("YC_ENDPOINT", "endpoint"), ("YC_SERVICE_ACCOUNT_KEY_FILE", "key_file"), ("YC_FOLDER_ID", "folder")]
            .map(|(name, key)| (name, self.access[key].as_str().unwrap_or_default().into()))
    }
}
