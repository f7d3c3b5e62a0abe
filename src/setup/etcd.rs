//! Which etcd to ask, and with what credentials.

use std::path::{Path, PathBuf};

use quorate_backends::text_file::read_text;
use quorate_core::model::Failure;
use quorate_engine::{Address, CalicoEtcd, CredentialFiles, Credentials, EtcdOptions, Options, Seeds, kubeadm};

use super::{Sources, bad_input};

impl Sources {
    /// The cluster's `etcd` is asked for only if the settings name none for Calico.
    pub(super) async fn calico_beside(
        &self,
        etcd: impl FnOnce() -> Result<Option<EtcdOptions>, Failure>,
    ) -> Result<Options, Failure> {
        let mut options = Options { calico: true, ..self.cluster().await? };
        let own = &self.settings.calico.etcd;
        options.survey.calico_etcd = if self.reads_files() {
            None
        } else if own.endpoints.is_empty() {
            etcd()?.and_then(|etcd| {
                Some(CalicoEtcd { credentials: etcd.credentials.ok()?, addresses: etcd.given?.addresses, named: false })
            })
        } else {
            let files = CredentialFiles { cacert: own.cacert.clone(), cert: own.cert.clone(), key: own.key.clone() };
            let password = own.password_file.as_deref().map(read_password).transpose()?;
            let addresses = seeds("[calico.etcd]", &own.endpoints, !files.is_empty())?.addresses;
            Some(CalicoEtcd {
                credentials: Credentials::load(&files, own.user.clone().zip(password))?,
                addresses,
                named: true,
            })
        };
        Ok(options)
    }

    pub fn etcd(&self) -> Result<Option<EtcdOptions>, Failure> {
        if self.reads_files() {
            return Ok(None);
        }
        let (flags, settings) = (&self.global, &self.settings.etcd);
        // The environment and the settings describe a way in from this machine, perhaps to another cluster.
        let from_here = flags.ssh.is_empty();
        let file = |flag: &Option<PathBuf>, name, setting: &Option<PathBuf>| {
            flag.clone().or(self
                .local_variable(name)
                .map(PathBuf::from)
                .or_else(|| setting.clone())
                .filter(|_| from_here))
        };
        let named = CredentialFiles {
            cacert: file(&flags.etcd_cacert, "ETCDCTL_CACERT", &settings.cacert),
            cert: file(&flags.etcd_cert, "ETCDCTL_CERT", &settings.cert),
            key: file(&flags.etcd_key, "ETCDCTL_KEY", &settings.key),
        };
        let usual = Some(Path::new(kubeadm::DEFAULT_FOLDER)).filter(|_| !self.is_visited);
        let folder = settings.kubeadm_folder.as_deref().or(usual);
        let found = folder.and_then(kubeadm::credential_files).filter(|_| named.is_empty() && from_here);
        let files = found.as_ref().unwrap_or(&named);
        let user = self.etcd_user()?;
        let has_credentials = !files.is_empty() || (user.is_some() && from_here);

        let lists = [
            ("--etcd-endpoints", flags.etcd_endpoints.clone()),
            ("ETCDCTL_ENDPOINTS", self.local_variable("ETCDCTL_ENDPOINTS").into_iter().collect()),
            ("the settings", settings.endpoints.clone()),
        ];
        let list = lists.into_iter().take(if from_here { 3 } else { 1 }).find(|(_, urls)| !urls.is_empty());
        let given = list.map(|(origin, urls)| seeds(origin, &urls, !files.is_empty() || !from_here)).transpose()?;
        // Files that were only found may be unreadable without that being the user's mistake.
        let credentials = match Credentials::load(files, user) {
            Err(failure) if found.is_none() => return Err(failure),
            Err(_) if given.as_ref().is_some_and(|seeds| seeds.addresses.iter().all(|address| !address.tls)) => {
                Credentials::load(&named, self.etcd_user()?)
            }
            outcome => outcome,
        };
        let credentials = credentials.map(|credentials| credentials.through(self.connections.hosts.clone()));
        let on_this_node = folder.map(kubeadm::endpoints).unwrap_or_default();
        Ok(Some(EtcdOptions { credentials, has_credentials, given, on_this_node }))
    }

    fn etcd_user(&self) -> Result<Option<(String, String)>, Failure> {
        let settings = &self.settings.etcd;
        let Some(user) = self
            .global
            .etcd_user
            .clone()
            .or_else(|| self.local_variable("ETCDCTL_USER"))
            .or_else(|| settings.user.clone())
        else {
            return Ok(None);
        };
        let pair = match (self.local_variable("ETCDCTL_PASSWORD"), user.split_once(':'), &settings.password_file) {
            (_, Some((name, password)), _) => (name.to_owned(), password.to_owned()),
            (Some(password), ..) => (user, password),
            (None, None, Some(file)) => (user, read_password(file)?),
            (None, None, None) => {
                return Err(bad_input(
                    format!("the etcd user {user} has no password"),
                    "Set ETCDCTL_PASSWORD, or etcd.password_file in the settings.",
                ));
            }
        };
        Ok(Some(pair))
    }
}

fn read_password(file: &Path) -> Result<String, Failure> {
    Ok(read_text(file)?.trim_end_matches(['\r', '\n']).to_owned())
}

fn seeds(origin: &str, lists: &[String], tls: bool) -> Result<Seeds, Failure> {
    let mut addresses = Vec::new();
    let wrong = |why: String| bad_input(why, "Write each endpoint as https://HOST:2379, with commas between.");
    for (i, url) in lists.iter().flat_map(|list| list.split(',')).filter(|url| !url.trim().is_empty()).enumerate() {
        // The text is not repeated, because it may hold a password.
        let address = Address::parse(url, tls)
            .map_err(|why| wrong(format!("etcd endpoint {} in {origin} is wrong: {why}", i + 1)))?;
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    if addresses.is_empty() {
        return Err(wrong(format!("{origin} names no endpoint")));
    }
    Ok(Seeds { origin: origin.into(), addresses })
}
