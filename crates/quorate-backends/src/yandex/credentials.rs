//! Who we are to Yandex Cloud. Nothing here derives Debug, and no error repeats what it read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use quorate_core::model::text::names;
use quorate_core::model::{Failure, Time, invalid};
use ring::signature::{RSA_PSS_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;

use crate::http::parse_url;

const ENDPOINT: &str = "api.cloud.yandex.net:443";
const AUDIENCE: &str = "https://iam.api.cloud.yandex.net/iam/v1/tokens";
/// The most is an hour. The rest allows for a clock that runs ahead.
const JWT_SECONDS: i64 = 3_000;

#[derive(Clone)]
pub struct Access {
    pub identity: Identity,
    /// Where the other servers are asked for.
    pub endpoint: http::Uri,
    pub folder: Option<String>,
    pub cluster_name: Option<String>,
    pub writable: bool,
}

#[derive(Clone)]
pub enum Identity {
    Key(Arc<Key>),
    Iam(String),
    OAuth(String),
    /// The VM's service account, from the metadata server at this address.
    Metadata(String),
}

pub struct Key {
    id: String,
    account: String,
    pair: RsaKeyPair,
}

#[derive(Clone, Deserialize)]
struct StoredKey {
    id: String,
    #[serde(alias = "serviceAccountId")]
    service_account_id: String,
    #[serde(alias = "privateKey")]
    private_key: String,
}

/// One of `yc`'s.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Profile {
    token: Option<String>,
    service_account_key: Option<StoredKey>,
    pub folder_id: Option<String>,
    pub endpoint: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Profiles {
    current: String,
    profiles: BTreeMap<String, Option<Profile>>,
}

fn unusable(origin: &str, why: impl AsRef<str>) -> Failure {
    let next_step = "Make an authorized key with: yc iam key create --service-account-name NAME --output key.json";
    invalid(format!("{origin} is not an authorized key: {}", why.as_ref()), next_step)
}

impl Access {
    /// `HOST:PORT` is TLS. A token crosses the network in clear only to this machine.
    pub fn endpoint(text: Option<&str>) -> Result<http::Uri, Failure> {
        let text = text.unwrap_or(ENDPOINT).trim();
        let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
        let wrong = |why: &str| {
            invalid(format!("the Yandex Cloud endpoint is wrong: {why}"), format!("Write it as {ENDPOINT}."))
        };
        let uri = parse_url(&url).map_err(wrong)?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_here = host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
        if uri.scheme_str() == Some("http") && !is_here {
            return Err(wrong("http:// is only for loopback"));
        }
        Ok(uri)
    }
}

impl Identity {
    pub fn of_token(token: &str) -> Self {
        let token = token.trim().to_owned();
        if token.starts_with('t') && token.matches('.').count() == 2 { Self::Iam(token) } else { Self::OAuth(token) }
    }

    pub fn of_key(json: &str, origin: &str) -> Result<Self, Failure> {
        let stored = serde_json::from_str(json).map_err(|error| match error.is_data() {
            true => unusable(origin, "it needs id, service_account_id and private_key"),
            false => unusable(origin, format!("line {} is not JSON", error.line())),
        })?;
        Self::of_stored(stored, origin)
    }

    fn of_stored(StoredKey { id, service_account_id, private_key }: StoredKey, origin: &str) -> Result<Self, Failure> {
        let pair = match PrivateKeyDer::from_pem_slice(private_key.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
            _ => None,
        };
        let pair = pair.ok_or_else(|| unusable(origin, "its private_key is not an RSA key in PEM"))?;
        Ok(Self::Key(Arc::new(Key { id, account: service_account_id, pair })))
    }

    pub(super) fn how_to_renew(&self) -> &'static str {
        match self {
            Self::Key(_) => "Check that the key still exists, and this machine's clock.",
            Self::Iam(_) => "It lasts 12 hours at most. Start again with: export YC_TOKEN=$(yc iam create-token)",
            Self::OAuth(_) => "OAuth tokens are being retired. Use: export YC_TOKEN=$(yc iam create-token)",
            Self::Metadata(_) => "Check that the VM has a service account.",
        }
    }
}

impl Key {
    pub(super) fn jwt(&self, now: Time) -> Result<String, Failure> {
        let issued = now.as_second() - 60;
        let header = json!({ "typ": "JWT", "alg": "PS256", "kid": self.id });
        let claims = json!({ "iss": self.account, "aud": AUDIENCE, "iat": issued, "exp": issued + JWT_SECONDS });
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.pair.public().modulus_len()];
        self.pair
            .sign(&RSA_PSS_SHA256, &ring::rand::SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| unusable("the key", "it cannot sign"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl Profile {
    /// Unnamed, it is the current one.
    pub fn find(yaml: &str, file: &Path, name: Option<&str>) -> Result<Self, Failure> {
        let wrong = |why: String| invalid(format!("{}: {why}", file.display()), "Check `yc config profile list`.");
        let Profiles { current, profiles } =
            serde_saphyr::from_str(yaml).map_err(|_| wrong("it is not the YAML that yc writes".into()))?;
        let name = name.unwrap_or(&current);
        let known = || names(profiles.keys(), 8);
        let found = profiles.get(name).ok_or_else(|| wrong(format!("it has no profile `{name}`, only {}", known())))?;
        Ok(found.clone().unwrap_or_default())
    }

    /// `None` for a federated profile, which logs in through a browser.
    pub fn identity(&self) -> Result<Option<Identity>, Failure> {
        let key = self.service_account_key.clone().map(|key| Identity::of_stored(key, "the yc profile's key"));
        Ok(key.transpose()?.or_else(|| self.token.as_deref().map(Identity::of_token)))
    }
}
