//! Turns a kubeconfig's user into clients that are logged in, choosing among its credentials as kubectl does.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, TryFutureExt};
use http::header::{HeaderValue, USER_AGENT};
use kube::config::AuthInfo;
use quorate_core::model::{Failure, Problem, Time};
use rustls::sign::CertifiedKey;

use super::client::Clients;
use super::dial::Dialler;
use super::failures::Waits;
use super::kubeconfig_file::User;
use super::proxy::Proxy;
use super::{Target, oidc, plugin};
use crate::tls::{self, Presented, Trust};
use crate::{text_file, transport};

pub const AGENT: HeaderValue = HeaderValue::from_static(concat!("quorate/", env!("CARGO_PKG_VERSION")));
/// A pod's token is replaced while it runs.
const READ_TOKEN_FILE_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Login {
    pub clients: Clients,
    pub expires: Option<Time>,
    pub connector: Arc<Connector>,
    secrets: Secrets,
}

/// All that it takes to make more clients with this login.
pub struct Connector {
    config: kube::Config,
    pub trust: Trust,
    pub identity: Option<CertifiedKey>,
    proxy: Option<Proxy>,
}

#[derive(Clone, Default, PartialEq)]
struct Secrets {
    token: Option<String>,
    certificate: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

/// With `terminal`, a plugin may ask the user questions. If nothing has changed, `earlier` keeps its connections.
pub fn log_in<'a>(
    target: &'a Target,
    terminal: bool,
    earlier: Option<&'a Login>,
    waits: &'a Waits,
) -> BoxFuture<'a, Result<Login, Failure>> {
    // The other sources still work, and the file may yet be corrected.
    let not_logged_in = |why: Failure| match why.problem {
        Problem::Unreadable => Failure { problem: Problem::Unauthorized, ..why },
        _ => why,
    };
    // Every request may log in. Without the box, each would carry this large future.
    Box::pin(log_in_as_user(target, terminal, earlier, waits).map_err(not_logged_in))
}

async fn log_in_as_user(
    target: &Target,
    terminal: bool,
    earlier: Option<&Login>,
    waits: &Waits,
) -> Result<Login, Failure> {
    let (entry, mut config) = (&target.credentials, target.config.clone());
    let mut user: AuthInfo = entry.parse()?;
    let (secrets, expires) = if config.cluster_url.scheme_str() == Some("https") {
        secrets(target, &user, terminal, earlier, waits).await?
    } else {
        // No credential is sent in the clear.
        (user.username, user.auth_provider) = (None, None);
        (Secrets::default(), None)
    };
    let trust = trust(&config);
    if let Some(earlier) = earlier.filter(|it| it.secrets == secrets && it.connector.trust == trust) {
        return Ok(Login { expires, ..earlier.clone() });
    }
    let token = secrets.token.as_deref().map(str::trim);
    if token.is_some_and(|token| token.contains(char::is_control)) {
        return Err(entry.invalid("the token has a line break or another control character inside it"));
    }
    (user.token, user.token_file, user.exec) = (token.map(|token| token.to_owned().into()), None, None);
    user.auth_provider.take_if(|provider| provider.name == "oidc");
    // kubectl's default for the gcp provider. Without it kube would take all that the command prints for a token.
    if let Some(provider) = &mut user.auth_provider {
        provider.config.entry("token-key".into()).or_insert_with(|| "{.access_token}".into());
    }
    let identity = match (&secrets.certificate, &secrets.key) {
        (Some(certificate), Some(key)) => {
            let chain = tls::certificates(certificate);
            let chain = chain.map_err(|why| entry.invalid(format!("the client certificate is not valid: {why}")))?;
            let identity = tls::identity(chain, key);
            Some(identity.map_err(|why| entry.invalid(format!("the client key is not valid: {why}")))?)
        }
        (Some(_), None) => return Err(entry.invalid("client-certificate is set without client-key")),
        (None, _) => None,
    };
    config.auth_info = user;
    // So that an audit log, or a rule of flow control, can distinguish us from others.
    config.headers.push((USER_AGENT, AGENT));
    let connector = Arc::new(Connector { config, trust, identity, proxy: target.proxy.clone() });
    let clients = connector.clients(&connector.config, waits, target.writable, None)?;
    Ok(Login { clients, connector, expires, secrets })
}

impl Connector {
    fn clients(
        &self,
        config: &kube::Config,
        waits: &Waits,
        writable: bool,
        observer: Option<Presented>,
    ) -> Result<Clients, Failure> {
        let clients = || {
            let mut tls = tls::observed_client_config(
                self.trust.clone(),
                self.identity.clone(),
                observer.clone().unwrap_or_default(),
            )?;
            if observer.is_some() {
                // A resumed session would keep showing the certificate from before a renewal.
                tls.resumption = rustls::client::Resumption::disabled();
            }
            let server_name = config.tls_server_name.clone().map(TryInto::try_into).transpose();
            let server_name = server_name.map_err(|_| "tls-server-name is not a host name or an IP address")?;
            let dialler =
                Dialler { who: "the API server", proxy: self.proxy.clone(), tls, server_name, waits: waits.clone() };
            Clients::new(config, &dialler, writable)
        };
        clients().map_err(|error| {
            let detail = format!("the kubeconfig cannot be used: {}", transport::root_cause(&*error));
            Failure::new(Problem::Unauthorized, detail, "Check its user and its cluster.")
        })
    }

    /// Read-only ones that show the server's certificate. At another `address`, it must still be for the kubeconfig's host.
    pub fn observed(&self, address: Option<&str>, presented: Presented) -> Result<Clients, Failure> {
        let mut config = self.config.clone();
        if let Some(address) = address {
            let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
            config.tls_server_name.get_or_insert(host);
            config.cluster_url = format!("https://{address}").parse().map_err(super::failures::unreadable)?;
        }
        self.clients(&config, &Waits::default(), false, Some(presented))
    }
}

/// And when to look for new ones.
async fn secrets(
    target: &Target,
    info: &AuthInfo,
    terminal: bool,
    earlier: Option<&Login>,
    waits: &Waits,
) -> Result<(Secrets, Option<Time>), Failure> {
    let entry = &target.credentials;
    let user: User = entry.parse()?;
    let own =
        Secrets { token: user.token, certificate: entry.bytes("client-certificate")?, key: entry.bytes("client-key")? };
    if let Some(path) = user.token_file.map(|path| entry.path(path)) {
        let token = text_file::read_text(&path).map_err(|why| why.detail).and_then(|token| match token.trim() {
            "" => Err(format!("{}: it is empty", path.display())),
            _ => Ok(token),
        });
        // The file may have been a pipe, or have been removed on purpose.
        let token = token.or_else(|why| earlier.and_then(|it| it.secrets.token.clone()).or(own.token).ok_or(why));
        let token =
            token.map_err(|why| Failure::new(Problem::Unauthorized, format!("tokenFile {why}"), "Check that file."))?;
        return Ok((Secrets { token: Some(token), ..own }, Time::now().checked_add(READ_TOKEN_FILE_EVERY).ok()));
    }
    if own.token.is_some() || info.username.is_some() {
        return Ok((own, None));
    }
    if let Some(provider) = user.auth_provider.filter(|provider| provider.name == "oidc") {
        let (token, expires) = oidc::id_token(entry, provider.config, waits).await?;
        return Ok((Secrets { token: Some(token), ..own }, Some(expires)));
    }
    let Some(exec) = info.exec.as_ref().filter(|_| own.certificate.is_none()) else { return Ok((own, None)) };
    let given = plugin::run(exec, target, terminal, waits).await?;
    let [token, certificate, key] = [given.token, given.client_certificate_data, given.client_key_data]
        .map(|text| text.filter(|text| !text.is_empty()));
    let secrets = Secrets { token, certificate: certificate.map(Into::into), key: key.map(Into::into) };
    Ok((secrets, given.expiration_timestamp))
}

fn trust(config: &kube::Config) -> Trust {
    // In a pod, the file changes when the cluster's CA does.
    let in_file = config.root_cert_file.as_ref().and_then(|path| tls::certificates(&std::fs::read(path).ok()?).ok());
    let inline = config.root_cert.clone().map(|roots| roots.into_iter().map(Into::into).collect());
    match in_file.or(inline) {
        Some(roots) => Trust::Roots(roots),
        None if config.accept_invalid_certs => Trust::Anyone,
        None => Trust::system(),
    }
}
