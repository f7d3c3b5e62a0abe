//! The connections to the API server. kube's own builder has neither HTTP/2 nor a keepalive.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::ConfigExt;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::fence;
use crate::backend::transport::root_cause;
use crate::model::{Failure, Problem};

const CONNECT_WITHIN: Duration = Duration::from_secs(15);
const TCP_KEEPALIVE: Duration = Duration::from_secs(20);
/// Together they find a silent connection within 5 s.
const PING_AFTER: Duration = Duration::from_millis(1_200);
const PONG_WITHIN: Duration = Duration::from_secs(3);

/// Neither retries, since kube's retries would repeat writes too.
#[derive(Clone)]
pub struct Clients {
    /// HTTP/1.1, which exec needs, and on which a large answer holds up nothing else.
    pub requests: kube::Client,
    /// HTTP/2 if the other end has it, whose pings tell a dead watch from a quiet one.
    pub watches: kube::Client,
}

type Dialler = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<tokio::net::TcpStream>>, BoxError>;

impl Clients {
    pub fn new(config: &kube::Config, writable: bool) -> Result<Self, BoxError> {
        let (dialler, tls, credentials) = (dialler(config)?, config.rustls_client_config()?, config.auth_layer()?);
        let credentials = ServiceBuilder::new().option_layer(credentials);
        let client = |is_for_watches: bool| {
            let mut https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
            if let Some(name) = config.tls_server_name.clone() {
                https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
            }
            let connector = match is_for_watches {
                true => https.enable_all_versions().wrap_connector(dialler.clone()),
                false => https.enable_http1().wrap_connector(dialler.clone()),
            };
            let pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .pool_max_idle_per_host(4)
                .http2_keep_alive_interval(PING_AFTER)
                .http2_keep_alive_timeout(PONG_WITHIN)
                .build::<_, kube::client::Body>(connector);
            let service = ServiceBuilder::new()
                .filter(move |request| if writable { Ok(request) } else { fence::read_only(request) })
                .layer(config.base_uri_layer())
                .layer(DecompressionLayer::new().gzip(!config.disable_compression))
                .layer(&credentials)
                .layer(config.extra_headers_layer()?)
                .map_err(BoxError::from)
                .service(pool);
            Ok::<_, BoxError>(kube::Client::new(service, &config.default_namespace))
        };
        Ok(Self { requests: client(false)?, watches: client(true)? })
    }
}

fn dialler(config: &kube::Config) -> Result<Dialler, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_WITHIN));
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    tcp.set_keepalive_interval(Some(TCP_KEEPALIVE / 4));
    let Some(proxy) = config.proxy_url.clone() else {
        return Ok(Dialler::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let authority = proxy.authority().map_or("", |authority| authority.as_str());
    let (login, address) = authority.rsplit_once('@').map_or((None, authority), |(login, rest)| (Some(login), rest));
    let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login =
        login.map(|it| it.split_once(':').unwrap_or((it, ""))).map(|(user, word)| (decoded(user), decoded(word)));
    let dialler = match proxy.scheme_str() {
        Some("socks5" | "socks5h") => {
            let socks =
                login.into_iter().fold(SocksV5::new(proxy.clone(), tcp), |it, (user, word)| it.with_auth(user, word));
            Dialler::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
        }
        Some("http" | "https") => {
            let mut tunnel = Tunnel::new(proxy.clone(), config.rustls_https_connector_with_connector(tcp)?);
            if let Some((user, word)) = login {
                tunnel =
                    tunnel.with_auth(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{word}"))).parse()?);
            }
            Dialler::new(tunnel.map_err(BoxError::from))
        }
        _ => return Err(format!("its proxy {address} is not http, https or socks5").into()),
    };
    // A proxy that refuses us is no evidence that the API server is down.
    let address = address.to_owned();
    Ok(Dialler::new(dialler.map_err(move |error: BoxError| {
        let detail = format!("the proxy {address} does not connect us to the API server: {}", root_cause(&*error));
        Failure::new(Problem::Unreachable, detail, "Check the proxy, and that it can reach the API server.").into()
    })))
}
