//! The cryptography of every TLS connection.

use rustls::NamedGroup;
use rustls::crypto::CryptoProvider;

/// Offers X25519 first. A P-384 handshake is many times dearer for an API server that an older Go built.
pub fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without a C++ toolchain")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}
