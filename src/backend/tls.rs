//! The cryptography of every TLS connection, and connections to servers that this machine's own CAs vouch for.

use std::io;
use std::sync::{Arc, LazyLock};

use rustls::NamedGroup;
use rustls::crypto::CryptoProvider;
use tokio::io::{AsyncRead, AsyncWrite};

pub const SYSTEM_ROOTS: &str = "this machine's CA certificates, or SSL_CERT_FILE";

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

static ROOTS: LazyLock<Arc<rustls::RootCertStore>> = LazyLock::new(|| {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// Offers X25519 first. A P-384 handshake is many times dearer for an API server that an older Go built.
pub fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without a C++ toolchain")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

/// With TLS unless the scheme is `http`.
pub async fn dial(uri: &http::Uri, protocol: &[u8]) -> io::Result<Box<dyn Stream>> {
    let (host, is_plain) = (uri.host().unwrap_or_default().trim_matches(['[', ']']), uri.scheme_str() == Some("http"));
    let tcp = tokio::net::TcpStream::connect((host, uri.port_u16().unwrap_or(if is_plain { 80 } else { 443 }))).await?;
    tcp.set_nodelay(true)?;
    if is_plain {
        return Ok(Box::new(tcp));
    }
    let builder =
        rustls::ClientConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions();
    let mut config = builder.map_err(io::Error::other)?.with_root_certificates(ROOTS.clone()).with_no_client_auth();
    config.alpn_protocols = vec![protocol.to_vec()];
    let name = host.to_owned().try_into().map_err(io::Error::other)?;
    Ok(Box::new(tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, tcp).await?))
}
