//! The connections to the API server. kube's own builder has neither HTTP/2 nor a keepalive.

use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::dial::Dialler;
use super::fence;

/// Together they find a silent connection within 5 s. The probe comes sooner, so a live one needs no ping.
const PING_AFTER: Duration = Duration::from_millis(1_650);
const PONG_TIMEOUT: Duration = Duration::from_secs(3);

/// None retries, since kube's retries would repeat writes too.
#[derive(Clone)]
pub struct Clients {
    /// HTTP/1.1, on which a large answer holds up nothing else.
    pub requests: kube::Client,
    /// HTTP/2 if the other end has it, whose pings distinguish a dead watch from a quiet one.
    pub watches: kube::Client,
    /// For exec and port-forward. After passing on a kubelet's refusal, the API server closes the connection without
    /// notice, which would fail the next request on it. So none is used twice.
    pub streams: kube::Client,
}

impl Clients {
    pub fn new(config: &kube::Config, dialler: &Dialler, writable: bool) -> Result<Self, BoxError> {
        let credentials = ServiceBuilder::new().option_layer(config.auth_layer()?);
        let client = |with_http2: bool, idle_connections: usize| {
            let pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .pool_max_idle_per_host(idle_connections)
                .http2_keep_alive_interval(PING_AFTER)
                .http2_keep_alive_timeout(PONG_TIMEOUT)
                .build::<_, kube::client::Body>(dialler.connector(with_http2));
            let dialler = std::sync::Arc::new(dialler.clone());
            let service = ServiceBuilder::new()
                .filter(move |request| if writable { Ok(request) } else { fence::read_only(request) })
                .layer(config.base_uri_layer())
                .layer(DecompressionLayer::new().gzip(!config.disable_compression))
                .layer(&credentials)
                .layer(config.extra_headers_layer()?)
                .map_request(move |request| dialler.for_proxy(request))
                .map_err(BoxError::from)
                .service(pool);
            Ok::<_, BoxError>(kube::Client::new(service, &config.default_namespace))
        };
        // On HTTP/1.1 each watch has a connection, and is renewed on it every few seconds.
        Ok(Self { requests: client(false, 4)?, watches: client(true, 32)?, streams: client(false, 0)? })
    }
}
