//! Finds the way into Yandex Cloud: in flags, the environment, the settings and yc's profile, in that order.

use std::path::{Path, PathBuf};

use clap::Args;
use quorate_backends::text_file::read_text;
use quorate_backends::user_files::at_home;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Problem};
use quorate_engine::{Access, Identity, Profile};

use crate::config::YandexSettings;

const METADATA_ADDRESS: &str = "169.254.169.254";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Yandex Cloud")]
pub struct Flags {
    /// The folder of the cluster's VMs and balancers [default: YC_FOLDER_ID, then the profile's]
    #[arg(long, global = true, value_name = "ID")]
    yandex_folder: Option<String>,
    /// A service account's authorized key [default: YC_SERVICE_ACCOUNT_KEY_FILE, YC_TOKEN, then the profile]
    #[arg(long, global = true, value_name = "FILE", conflicts_with_all = ["yandex_profile", "yandex_metadata"])]
    yandex_key: Option<PathBuf>,
    /// Use this profile of yc [default: its current one, if a folder is named]
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "yandex_metadata")]
    yandex_profile: Option<String>,
    /// Use this VM's service account
    #[arg(long, global = true)]
    yandex_metadata: bool,
    /// The controller's YANDEX_CLUSTER_NAME [default: read from its workload]
    #[arg(long, global = true, value_name = "NAME")]
    yandex_cluster: Option<String>,
    /// The endpoint for API discovery [default: YC_ENDPOINT, then the public cloud]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    yandex_endpoint: Option<String>,
}

impl Flags {
    /// The environment does not count: it may be there for Terraform, and for another cluster.
    pub fn are_given(&self, settings: &YandexSettings) -> bool {
        let named = [&self.yandex_folder, &self.yandex_profile, &self.yandex_cluster].iter().any(|flag| flag.is_some());
        named || self.yandex_key.is_some() || self.yandex_metadata || *settings != YandexSettings::default()
    }

    /// It reads files, and dials nothing. `wanted` lets yc's current profile be used although no folder is named.
    pub fn access(
        &self,
        settings: &YandexSettings,
        wanted: bool,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Access, Failure> {
        let folder = self.yandex_folder.clone().or_else(|| variable("YC_FOLDER_ID")).or(settings.folder.clone());
        let of_this_vm = || Ok(Identity::Metadata(variable("YC_METADATA_ADDR").unwrap_or(METADATA_ADDRESS.into())));
        let in_environment = || {
            let of_key = variable("YC_SERVICE_ACCOUNT_KEY_FILE").map(|it| match it.trim_start().starts_with('{') {
                true => Identity::of_key(&it, "YC_SERVICE_ACCOUNT_KEY_FILE"),
                false => key(Path::new(&it)),
            });
            let of_token = || variable("YC_TOKEN").map(|token| Ok(Identity::of_token(&token)));
            of_key
                .or_else(of_token)
                .or_else(|| settings.key_file.as_deref().map(key))
                .or_else(|| settings.metadata.then(of_this_vm))
        };
        let direct = self.yandex_key.as_deref().map(key).or_else(|| self.yandex_metadata.then(of_this_vm));
        let direct = direct.or_else(|| in_environment().filter(|_| self.yandex_profile.is_none())).transpose()?;

        let name = self.yandex_profile.as_ref().or(settings.profile.as_ref());
        let file = at_home(Path::new("~/.config/yandex-cloud/config.yaml"));
        let profile = match name.is_some() || (direct.is_none() && (wanted || folder.is_some()) && file.exists()) {
            true => Profile::find(&read_text(&file)?, &file, name.map(String::as_str))?,
            false => Profile::default(),
        };
        let identity = direct.map_or_else(|| profile.identity(), |it| Ok(Some(it)))?.ok_or_else(|| {
            let next_step = "Pass --yandex-key FILE, or: export YC_TOKEN=$(yc iam create-token).";
            Failure::new(Problem::NotConfigured, "no credentials for Yandex Cloud are given", next_step)
        })?;
        let endpoint = self.yandex_endpoint.clone().or_else(|| variable("YC_ENDPOINT")).or(settings.endpoint.clone());
        Ok(Access {
            identity,
            endpoint: Access::endpoint(endpoint.or(profile.endpoint).as_deref())?,
            folder: folder.or(profile.folder_id).map(|id| clean(id.trim())),
            cluster_name: self.yandex_cluster.as_ref().or(settings.cluster_name.as_ref()).map(|name| clean(name)),
            writable: false,
        })
    }
}

fn key(file: &Path) -> Result<Identity, Failure> {
    Identity::of_key(&read_text(file)?, &file.display().to_string())
}
